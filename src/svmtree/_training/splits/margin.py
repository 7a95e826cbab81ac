"""The default split: the paper's large-margin problem with every class kept whole.

Least squares ranks the splits. Where it is a poor guide, the SVM objective judges its best few, and
classes that the leaders leave on the wrong side are tried on the other.
"""

import numpy as np

from svmtree._training.splits import ridge as split_ridge
from svmtree._training.splits.node import Node
from svmtree._utils.arrays import Array

# A round flips each leader's worst units in turn, and so costs up to _LEADERS * _FLIPS SVMs.
_ROUNDS = 6
_LEADERS = 5
_FLIPS = 2


def split(node: Node) -> Array:
    """Return each unit's side, +1 or -1."""
    learner = node.context.learner
    sample = node.sample()
    form = split_ridge.fit_quadratic_form(sample, learner.sketch(sample.rows, sample.units))
    splits = split_ridge.best_splits(form, learner.finalists(sample.rows.size))
    if len(splits) == 1:
        return splits[0]
    values, errors = node.evaluate_splits(splits, sample)
    for _ in range(_ROUNDS):
        leaders = values.argsort(kind="stable")[:_LEADERS]
        new = _drop_tried(_flip_worst(splits[leaders], errors[leaders]), splits)
        if not len(new) or not errors[leaders[0]].any():
            break
        new_values, new_errors = node.evaluate_splits(new, sample)
        splits = np.vstack([splits, new])
        errors = np.vstack([errors, new_errors])
        values = np.append(values, new_values)
    return splits[values.argmin()]


def _flip_worst(splits: Array, errors: Array) -> Array:
    """Return copies of each split, each with one of its worst-served units on the other side."""
    worst = (-errors).argsort(1, kind="stable")[:, :_FLIPS].ravel()
    flipped = splits.repeat(_FLIPS, 0)
    flipped[np.arange(worst.size), worst] *= -1
    return flipped[np.abs(flipped.sum(1)) < splits.shape[1]]


def _drop_tried(splits: Array, tried: Array) -> Array:
    """Return the distinct splits that are not in `tried`. A split equals its mirror image."""
    splits = np.unique(splits * splits[:, :1], axis=0)
    return splits[(np.abs(splits @ tried.T) < splits.shape[1]).all(1)]
