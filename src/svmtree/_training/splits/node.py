"""What a split strategy sees of the training set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmtree._solvers.learner import Learner, Problems, Stage
from svmtree._utils.arrays import Array, concatenate_ranges, offsets_from_sizes

# Candidates are only compared, so their objectives need not be exact.
_RANKING_TOL = 0.01


class ClusteringSettings(NamedTuple):
    """The parameters of the `cccp` split. None stands for a default that suits the node."""

    lambda1: float | None = None
    lambda2: float | None = None
    balance: float | None = None


@dataclass(frozen=True)
class SplitContext:
    """What all nodes share. Rows are sorted by class, and stand in random order within one."""

    learner: Learner
    class_offsets: Array
    weights: Array
    C: float
    seed: int
    clustering: ClusteringSettings


class NodeSample(NamedTuple):
    """Some of a node's rows, with the unit and the cost of each."""

    rows: Array
    units: Array
    costs: Array  # Scaled up, so that each class costs what all its rows do.


class Node:
    """Classes to divide. A *unit* is a class, or a group of them that has to stay together.

    Units are numbered from 0; a split is an array that holds +1 (left) or -1 for each of them.
    """

    def __init__(self, context: SplitContext, classes: Array, units: Array) -> None:
        self.context = context
        self.classes = classes
        self.units = units
        self.n_units = int(units.max()) + 1
        self._first = context.class_offsets[classes]
        self._sizes = context.class_offsets[classes + 1] - self._first
        rows = concatenate_ranges(self._first, self._sizes)
        self.whole = NodeSample(rows, units.repeat(self._sizes), context.C * context.weights[rows])

    def sample(self) -> NodeSample:
        """Return as many rows as the learner wants to see, spread evenly over the classes."""
        sizes = self._sizes
        budget = self.context.learner.sample_size
        if self.whole.rows.size <= budget:
            return self.whole
        taken = np.minimum(sizes, max(4, budget // sizes.size))
        rows = concatenate_ranges(self._first, taken)
        costs = self.context.weights[rows]
        full = np.add.reduceat(self.whole.costs, offsets_from_sizes(sizes)[:-1])
        costs *= (full / np.add.reduceat(costs, offsets_from_sizes(taken)[:-1])).repeat(taken)
        return NodeSample(rows, self.units.repeat(taken), costs)

    def evaluate_splits(self, splits: Array, sample: NodeSample) -> tuple[Array, Array]:
        """Return each split's SVM objective over its `evenness`, and its units' error rates.

        `splits` and the error rates have shape (n_splits, n_units).
        """
        learner = self.context.learner
        costs = np.zeros(self.context.weights.size)
        costs[sample.rows] = sample.costs
        problems = Problems.on_same_rows(sample.rows, splits[:, sample.units])
        (found,) = learner.train(problems, [Stage(costs, _RANKING_TOL)])
        signed = (problems.signs * found.margins).reshape(len(splits), -1)
        power = 2 if learner.squared else 1
        losses = np.maximum(0, 1 - signed) ** power @ sample.costs
        mass = np.bincount(sample.units, sample.costs)
        wrong = np.array([np.bincount(sample.units, sample.costs * (row < 0)) for row in signed])
        objectives = found.squared_norms / 2 + losses
        return objectives / evenness(splits @ mass / mass.sum()), wrong / mass


def evenness(mean_sign: Array) -> Array:
    """Return four times the product of the two sides' shares of the weight: 1 for equal halves."""
    return np.maximum(1 - mean_sign * mean_sign, 1e-14)
