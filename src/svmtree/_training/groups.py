"""Rows that belong together. Groups are numbered from 0, and -1 marks a row that is in none."""

import numpy as np

from svmtree._utils.arrays import Array, InputData


def group_codes(groups: InputData, weights: Array) -> Array:
    """Return each row's group, numbered in sorted order, shape (n_samples,).

    A row without weight is in no group.
    """
    if groups is None:
        return np.full(weights.size, -1)
    values = np.asarray(groups, object)
    if values.shape != weights.shape:
        raise ValueError(f"groups has shape {values.shape}, but X has {weights.size} rows.")
    names = np.array(list(map(str, values)))
    used = ~np.isin(names, ["None", "nan", "<NA>", "NaT", "", "-1", "-1.0"]) & (weights > 0)
    codes = np.full(weights.size, -1)
    codes[used] = np.unique(names[used], return_inverse=True)[1]
    return codes


def group_units(groups: Array) -> Array:
    """Return a number for each row that only the rows of its group share, shape (n_samples,)."""
    return np.where(groups >= 0, groups, -1 - np.arange(groups.size))


def pool_by_group(scores: Array, weights: Array, groups: Array) -> Array:
    """Return `scores`, shape (n_rows, k), where a group's rows all get their weighted sum."""
    sums = np.zeros((groups.max() + 2, scores.shape[1]))
    np.add.at(sums, groups, scores * weights[:, None])
    return np.where(groups[:, None] >= 0, sums[groups], scores)
