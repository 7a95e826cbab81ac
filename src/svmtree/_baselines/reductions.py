"""The baselines that are made of two-class SVMs."""

import math

import numpy as np

from svmtree._baselines.base import Baseline
from svmtree._inputs.canonical import Canonical
from svmtree._learners.base import Problems, Separators, Stage
from svmtree._prediction.descent import USUAL_BEAM, descend
from svmtree._prediction.functions import Margins
from svmtree._runtime.arrays import Array, owners, stable_order
from svmtree._training.progress import Progress
from svmtree._training.recipe import Recipe
from svmtree._training.rivals import pair_problems
from svmtree._training.space import Space
from svmtree._training.trainer import node_problems

_CODE_DRAWS = 50


def _solved(problems: Problems, space: Space, chosen: Canonical, recipe: Recipe) -> Separators:
    return space.learner.train(problems, [Stage(recipe.C * recipe.weights(chosen), recipe.tol)])[0]


def _by_code(code: Array, chosen: Canonical) -> Problems:
    """One problem for each row of `code`, which gives every class a sign."""
    classes = owners(chosen.class_starts)
    return Problems.on_same_rows(np.arange(classes.size), code[:, classes])


class OneVsAllSVM(Baseline):
    """One SVM for each class against all others. The largest margin wins."""

    def _trained(self, space: Space, chosen: Canonical, recipe: Recipe) -> Separators:
        return _solved(
            _by_code(2 * np.eye(recipe.class_factors.size) - 1, chosen), space, chosen, recipe
        )

    def _scores(self, margins: Margins, n_rows: int) -> Array:
        return self._every_margin(margins, n_rows)


class OneVsOneSVM(Baseline):
    """One SVM for each pair of classes, and a vote. A tie goes to the first class, as in `SVC`."""

    def _trained(self, space: Space, chosen: Canonical, recipe: Recipe) -> Separators:
        pairs = np.column_stack(np.triu_indices(recipe.class_factors.size, 1))
        problems = pair_problems(pairs, np.arange(chosen.rows.size), chosen.class_starts)
        return _solved(problems, space, chosen, recipe)

    def _scores(self, margins: Margins, n_rows: int) -> Array:
        found, n_classes = self._every_margin(margins, n_rows), self.classes_.size
        if n_classes == 2:
            return found * [1, -1]
        winners = (
            np.where(found > 0, *np.triu_indices(n_classes, 1))
            + n_classes * np.arange(n_rows)[:, None]
        )
        return (
            np.bincount(winners.ravel(), minlength=n_rows * n_classes)
            .reshape(n_rows, -1)
            .astype(float)
        )


class DAGSVM(OneVsOneSVM):
    """One-vs-one's SVMs as a knock-out: the first and last class left meet, and one drops out.

    A class's score is the number of rounds that it lasted.
    """

    def _scores(self, margins: Margins, n_rows: int) -> Array:
        n_classes, rows = self.classes_.size, np.arange(n_rows)
        if n_classes == 2:
            return super()._scores(margins, n_rows)
        first, last = np.zeros(n_rows, np.int64), np.full(n_rows, n_classes - 1)
        scores, stays = np.full((n_rows, n_classes), n_classes - 1.0), np.empty(n_rows, bool)
        for lasted in range(n_classes - 1):
            pairs = first * (2 * n_classes - first - 1) // 2 + last - first - 1
            order = stable_order(pairs)
            stays[order] = margins(pairs[order], order) > 0
            scores[rows, np.where(stays, last, first)] = lasted
            first, last = first + ~stays, last - stays
        return scores


class HierarchicalSVM(Baseline):
    """A tree whose nodes divide their classes by 2-means on the class means, descended greedily."""

    def _trained(self, space: Space, chosen: Canonical, recipe: Recipe) -> Separators:
        self._tree = recipe._replace(split="centroid").tree(space, chosen, Progress())
        return _solved(node_problems(self._tree, chosen.class_starts), space, chosen, recipe)

    def _scores(self, margins: Margins, n_rows: int) -> Array:
        return descend(self._tree, margins, n_rows, None, USUAL_BEAM).scores


class OutputCodeSVM(Baseline):
    """Error-correcting output codes: about 10 log2(n_classes) random divisions of the classes.

    The class whose code has the least hinge loss on a row's margins wins.
    """

    def _trained(self, space: Space, chosen: Canonical, recipe: Recipe) -> Separators:
        n_classes, rng = recipe.class_factors.size, np.random.default_rng(recipe.seed)
        self._code = max(
            (_random_code(n_classes, rng) for _ in range(_CODE_DRAWS)), key=_least_distance
        )
        return _solved(_by_code(self._code, chosen), space, chosen, recipe)

    def _scores(self, margins: Margins, n_rows: int) -> Array:
        scores = np.zeros((n_rows, self.classes_.size))
        for found, signs in zip(self._every_margin(margins, n_rows).T, self._code, strict=True):
            scores -= np.maximum(0, 1 - np.outer(found, signs))
        return scores


def _random_code(n_classes: int, rng: np.random.Generator) -> Array:
    length = math.ceil(10 * math.log2(n_classes))
    signs = rng.choice([-1.0, 1.0], (4 * length, n_classes))
    distinct = np.unique(signs * signs[:, :1], axis=0)
    return rng.permutation(distinct[distinct.min(1) < 0])[:length]


def _least_distance(code: Array) -> float:
    agreement = code.T @ code
    np.fill_diagonal(agreement, -np.inf)
    return float(len(code) - agreement.max()) / 2
