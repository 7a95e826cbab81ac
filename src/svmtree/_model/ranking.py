"""A row's best few classes and their probabilities, found without a score for every class."""

from typing import NamedTuple

import numpy as np

from svmtree._model.descent import Descent
from svmtree._model.tree import Tree
from svmtree._model.tree_model import TreeModel
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled


class Ranking(NamedTuple):
    """Each row's best classes in order, and their probabilities. Both have shape (n_samples, k)."""

    classes: Array
    probabilities: Array
    own: Array  # The probability of one given class for each row, shape (n_samples,).
    # The best class's score before it is set against the others'. A row that suits no class has a
    # low one, however sure the choice among them.
    fit: Array


def rank_classes(tree: Tree, descent: Descent, k: int) -> tuple[Array, Array]:
    """Return each row's `k` best classes, and their columns in the descent. Lower ones win ties."""
    classes, places = np.empty((2, len(descent.nodes), k), np.int64)
    _select_best(descent.nodes, descent.scores, tree.lowest_classes(k), classes, places)
    return classes, places


def rank_descent(model: TreeModel, descent: Descent, k: int, given: Array) -> Ranking:
    """Return the ranking that the full rows of probabilities would give."""
    classes, places = rank_classes(model.tree, descent, k)
    odds = np.exp(model.log_odds(descent.scores))
    odds /= (odds * descent.class_counts(model.tree)).sum(1, keepdims=True)
    own = odds[np.arange(len(odds)), descent.places_of(model.tree, given)]
    fit = model.temperature * descent.scores.max(1)
    return Ranking(classes, np.take_along_axis(odds, places, 1), own, fit)


def rank_scores(scores: Array, probabilities: Array, k: int, given: Array, fit: Array) -> Ranking:
    """Return the ranking from full rows of scores and probabilities."""
    classes = scores.argmax(1)[:, None] if k == 1 else (-scores).argsort(1, kind="stable")[:, :k]
    own = probabilities[np.arange(len(scores)), given]
    return Ranking(classes, np.take_along_axis(probabilities, classes, 1), own, fit)


@compiled
def _select_best(nodes: Array, scores: Array, lowest: Array, classes: Array, places: Array) -> None:
    k = classes.shape[1]
    n_classes = (len(lowest) + 1) // 2
    for row in range(nodes.shape[0]):
        count = 0
        for place, node in enumerate(nodes[row]):
            score = scores[row, place]
            for new in lowest[node][: k if node >= 0 else 0]:
                at = count if new < n_classes else k
                while at and new < n_classes:
                    ahead = scores[row, places[row, at - 1]]
                    if ahead > score or (ahead == score and classes[row, at - 1] < new):
                        break
                    at -= 1
                    if at + 1 < k:
                        classes[row, at + 1] = classes[row, at]
                        places[row, at + 1] = places[row, at]
                if at == k:
                    break
                classes[row, at] = new
                places[row, at] = place
                count = min(k, count + 1)
