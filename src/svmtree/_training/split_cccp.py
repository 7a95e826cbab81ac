"""The paper's split: constrained large-margin clustering, started from the `margin` split."""

import numpy as np

from svmtree._training import split_margin
from svmtree._training.cccp import Clustering, own_balance
from svmtree._training.split_node import Node
from svmtree._utils.arrays import Array


def split(node: Node) -> Array:
    """Return each unit's side. If clustering leaves a side empty, the `margin` split stands."""
    context, (rows, units, _) = node.context, node.whole
    settings, weights = context.clustering, context.weights[rows]
    # By default a row costs what it does in the SVM, and as much again against its whole class.
    lambda1 = context.C * weights.sum() if settings.lambda1 is None else settings.lambda1
    lambda2 = context.C * node.n_units if settings.lambda2 is None else settings.lambda2
    start = split_margin.split(node)
    if (balance := settings.balance) is None:
        balance = own_balance(context.learner, rows, start[units], context.C * context.weights)
    problem = Clustering(context.learner, rows, weights, units, lambda1, lambda2, balance)
    *_, found = problem.iterate(start[units])
    # A class goes to the side on which its hinge loss is lower.
    excess = np.maximum(0, 1 + found.margins) - np.maximum(0, 1 - found.margins)
    sides = np.where(np.bincount(units, weights * excess) >= 0, 1.0, -1.0)
    return sides if abs(sides.sum()) < sides.size else start
