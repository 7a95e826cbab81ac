"""A row's best few classes and their probabilities, found without a score for every class."""

from typing import NamedTuple

import numpy as np

from svmtree._model.tree import Tree
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.ranking import FindBest
from svmtree._predict.rows import Slot
from svmtree._utils.arrays import Array


class Ranking(NamedTuple):
    """Each row's best classes in order, and their probabilities. Both have shape (n_samples, k)."""

    classes: Array
    probabilities: Array
    own: Array  # The probability of one given class for each row, shape (n_samples,).
    # The best class's score before it is set against the others'. A row that suits no class has a
    # low one, however sure the choice among them.
    fit: Array


class Ranked(NamedTuple):
    """A ranking in a plan, or a batch's arrays from there."""

    classes: Slot
    probabilities: Slot
    fit: Slot
    nodes: Slot  # Where the search ended. An average has none.
    chances: Slot  # Of each class under each of those nodes, or else of each class.

    def with_own(self, tree: Tree, given: Array) -> Ranking:
        places = tree.find_holders(self.nodes, given) if self.nodes.shape[1] else given
        own = self.chances[np.arange(given.size), places]
        return Ranking(self.classes, self.probabilities, own, self.fit)


def lay_out_best(plan: Plan, tree: Tree, nodes: Slot, scores: Slot, k: int) -> tuple[Slot, Slot]:
    """Return each row's `k` best classes, and their columns in `scores`."""
    classes = plan.space("i8", ROWS, k)
    places = plan.space("i8", ROWS, k)
    lowest = tree.lowest_classes(k) if nodes.width else np.empty((0, 0))
    plan.add(FindBest(nodes, scores, lowest, tree.n_classes, classes, places))
    return classes, places


def rank_scores(scores: Array, probabilities: Array, k: int, given: Array, fit: Array) -> Ranking:
    """Return the ranking from full rows of scores and probabilities."""
    classes = scores.argmax(1)[:, None] if k == 1 else (-scores).argsort(1, kind="stable")[:, :k]
    own = probabilities[np.arange(len(scores)), given]
    return Ranking(classes, np.take_along_axis(probabilities, classes, 1), own, fit)
