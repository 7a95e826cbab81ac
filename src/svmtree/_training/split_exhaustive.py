"""Train an SVM on every split of a node's rows, and keep the one with the lowest objective."""

import numpy as np

from svmtree._training.split_node import Node
from svmtree._training.split_ridge import all_splits
from svmtree._utils.arrays import Array, batch_slices

MOST_UNITS = 12


def split(node: Node) -> Array:
    """Return each unit's side, +1 or -1, for a node of at most `MOST_UNITS` units."""
    if node.n_units > MOST_UNITS:
        raise ValueError(
            f"split='exhaustive' trains an SVM for every way to divide a node, and takes at most "
            f"{MOST_UNITS} classes, not {node.n_units}. Use split='margin', or pass a hierarchy "
            "with smaller groups."
        )
    splits = all_splits(node.n_units)
    parts = batch_slices(len(splits), 2e6 / node.whole.rows.size)
    objectives = [node.evaluate_splits(splits[part], node.whole)[0] for part in parts]
    return splits[np.concatenate(objectives).argmin()]
