"""Ways to divide a node's classes in two. Each takes a `Node` and gives every unit a side."""

from collections.abc import Callable

import numpy as np

from svmtree._training.splits import margin as split_margin
from svmtree._training.splits import ridge as split_ridge
from svmtree._training.splits.cccp import Clustering, own_balance
from svmtree._training.splits.node import Node
from svmtree._training.splits.ridge import all_splits
from svmtree._utils.arrays import Array, batch_slices

Split = Callable[[Node], Array]


MOST_UNITS = 12  # For `split_exhaustive`, which then trains 2,047 SVMs.


def split_cccp(node: Node) -> Array:
    """The paper's split: constrained large-margin clustering, started from the `margin` split.

    Return each unit's side. If clustering leaves a side empty, the `margin` split stands.
    """
    context = node.context
    rows = node.whole.rows
    units = node.whole.units
    settings = context.clustering
    weights = context.weights[rows]
    # By default a row costs what it does in the SVM, and as much again against its whole class.
    lambda1 = context.C * weights.sum() if settings.lambda1 is None else settings.lambda1
    lambda2 = context.C * node.n_units if settings.lambda2 is None else settings.lambda2
    start = split_margin.split(node)
    balance = settings.balance
    if balance is None:
        balance = own_balance(context.learner, rows, start[units], context.C * context.weights)
    problem = Clustering(context.learner, rows, weights, units, lambda1, lambda2, balance)
    found = list(problem.iterate(start[units]))[-1]
    # A class goes to the side on which its hinge loss is lower.
    excess = np.maximum(0, 1 + found.margins) - np.maximum(0, 1 - found.margins)
    sides = np.where(np.bincount(units, weights * excess) >= 0, 1.0, -1.0)
    return sides if abs(sides.sum()) < sides.size else start


def split_centroid(node: Node) -> Array:
    """The hierarchical SVM's split: 2-means on the class means, in the kernel's feature space.

    Return each unit's side, +1 or -1.
    """
    sample = node.sample()
    sketch = node.context.learner.sketch(sample.rows, sample.units)
    shares = sample.costs / np.bincount(sample.units, sample.costs)[sample.units]
    means = split_ridge.unit_sums(sample, sketch.features * shares[:, None])
    means = split_ridge.whiten(means - means.mean(0), sketch.metric)
    # 2-means maximises the scatter between the sides, which is what this form explains.
    mass = np.full(len(means), 1 / len(means))
    scatter = np.sqrt(np.square(means).sum() * len(means)) or 1.0
    return split_ridge.best_splits(split_ridge.QuadraticForm(mass, means / scatter), 1)[0]


def split_exhaustive(node: Node) -> Array:
    """Train an SVM on every split of a node's rows, and keep the one with the lowest objective.

    Return each unit's side, +1 or -1, for a node of at most `MOST_UNITS` units.
    """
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


def split_random(node: Node) -> Array:
    """A split into random halves: the baseline that shows what learning the order is worth.

    Return each unit's side, +1 or -1.
    """
    # Seeded by the node's classes, so the order in which threads reach the nodes does not matter.
    rng = np.random.default_rng([node.context.seed, node.classes.min(), node.classes.size])
    return 1.0 - 2.0 * (rng.permutation(node.n_units) % 2)


SPLITS: dict[str, Split] = {
    "margin": split_margin.split,
    "cccp": split_cccp,
    "exhaustive": split_exhaustive,
    "centroid": split_centroid,
    "random": split_random,
}
