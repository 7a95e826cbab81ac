"""The baselines that are made of two-class SVMs."""

import math

import numpy as np

from svmtree._features.training_set import TrainingSet
from svmtree._model.constants import DEFAULT_CONSTANTS
from svmtree._model.descent import descend_tree
from svmtree._model.functions import Margins
from svmtree._paper.baseline import Baseline
from svmtree._solvers.learner import BinarySolutions, Problems, Stage
from svmtree._training.config import FitConfig
from svmtree._training.kernel_data import KernelData
from svmtree._training.rerankers import pair_problems
from svmtree._training.splits.induction import grow_tree
from svmtree._training.trainer import node_problems
from svmtree._utils.archive import pickled_under
from svmtree._utils.arrays import Array, segment_ids, stable_order

_CODE_DRAWS = 50  # Of this many random codes, the one that keeps classes furthest apart is used.


def _solve_all(problems: Problems, data: KernelData, config: FitConfig) -> BinarySolutions:
    stage = Stage(config.C * config.weights(data.training_set), config.tol)
    return data.learner.train(problems, [stage])[0]


def _code_problems(code: Array, training_set: TrainingSet) -> Problems:
    """Return one two-class problem for each row of `code`, which gives every class a sign."""
    classes = segment_ids(training_set.class_offsets)
    return Problems.on_same_rows(np.arange(classes.size), code[:, classes])


@pickled_under("svmtree.baselines")
class OneVsAllSVM(Baseline):
    """One SVM for each class against all others. The largest margin wins."""

    def _train(self, data: KernelData, config: FitConfig) -> BinarySolutions:
        code = 2 * np.eye(config.class_factors.size) - 1
        return _solve_all(_code_problems(code, data.training_set), data, config)

    def _score_classes(self, margins: Margins, n_rows: int) -> Array:
        return self._compute_margins(margins, n_rows)


@pickled_under("svmtree.baselines")
class OneVsOneSVM(Baseline):
    """One SVM for each pair of classes, and a vote. A tie goes to the first class, as in `SVC`."""

    def _train(self, data: KernelData, config: FitConfig) -> BinarySolutions:
        pairs = np.column_stack(np.triu_indices(config.class_factors.size, 1))
        rows = np.arange(data.training_set.rows.size)
        offsets = data.training_set.class_offsets
        return _solve_all(pair_problems(pairs, rows, offsets), data, config)

    def _score_classes(self, margins: Margins, n_rows: int) -> Array:
        found = self._compute_margins(margins, n_rows)
        n_classes = self.classes_.size
        if n_classes == 2:
            return found * [1, -1]
        winners = np.where(found > 0, *np.triu_indices(n_classes, 1))
        cells = winners + n_classes * np.arange(n_rows)[:, None]
        votes = np.bincount(cells.ravel(), minlength=n_rows * n_classes)
        return votes.reshape(n_rows, -1).astype(float)


@pickled_under("svmtree.baselines")
class DAGSVM(OneVsOneSVM):
    """One-vs-one's SVMs as a knock-out: the first and last class left meet, and one drops out.

    A class's score is the number of rounds that it lasted.
    """

    def _score_classes(self, margins: Margins, n_rows: int) -> Array:
        n_classes = self.classes_.size
        rows = np.arange(n_rows)
        if n_classes == 2:
            return super()._score_classes(margins, n_rows)
        first = np.zeros(n_rows, np.int64)
        last = np.full(n_rows, n_classes - 1)
        scores = np.full((n_rows, n_classes), n_classes - 1.0)
        stays = np.empty(n_rows, bool)
        for lasted in range(n_classes - 1):
            # The place of (first, last) in the order of `np.triu_indices`.
            pairs = first * (2 * n_classes - first - 1) // 2 + last - first - 1
            order = stable_order(pairs)
            stays[order] = margins(pairs[order], order) > 0
            scores[rows, np.where(stays, last, first)] = lasted
            first = first + ~stays
            last = last - stays
        return scores


@pickled_under("svmtree.baselines")
class HierarchicalSVM(Baseline):
    """A tree whose nodes divide their classes by 2-means on the class means, descended greedily."""

    def _train(self, data: KernelData, config: FitConfig) -> BinarySolutions:
        self._tree = grow_tree(data, config._replace(split="centroid"))
        return _solve_all(node_problems(self._tree, data.training_set.class_offsets), data, config)

    def _score_classes(self, margins: Margins, n_rows: int) -> Array:
        descent = descend_tree(self._tree, margins, n_rows, None, DEFAULT_CONSTANTS.beam)
        return descent.class_scores(self._tree)


@pickled_under("svmtree.baselines")
class OutputCodeSVM(Baseline):
    """Error-correcting output codes: about 10 log2(n_classes) random divisions of the classes.

    The class whose code has the least hinge loss on a row's margins wins.
    """

    def _train(self, data: KernelData, config: FitConfig) -> BinarySolutions:
        n_classes = config.class_factors.size
        rng = np.random.default_rng(config.seed)
        codes = (_draw_code(n_classes, rng) for _ in range(_CODE_DRAWS))
        self._code = max(codes, key=_least_distance)
        return _solve_all(_code_problems(self._code, data.training_set), data, config)

    def _score_classes(self, margins: Margins, n_rows: int) -> Array:
        scores = np.zeros((n_rows, self.classes_.size))
        for found, signs in zip(self._compute_margins(margins, n_rows).T, self._code, strict=True):
            scores -= np.maximum(0, 1 - np.outer(found, signs))
        return scores


def _draw_code(n_classes: int, rng: np.random.Generator) -> Array:
    """Return distinct random divisions of the classes as signs, shape (n_divisions, n_classes)."""
    length = math.ceil(10 * math.log2(n_classes))
    signs = rng.choice([-1.0, 1.0], (4 * length, n_classes))
    # A division and its mirror image are the same, so the first class is always made positive.
    distinct = np.unique(signs * signs[:, :1], axis=0)
    return rng.permutation(distinct[distinct.min(1) < 0])[:length]


def _least_distance(code: Array) -> float:
    """Return the least Hamming distance between two classes' code words."""
    agreement = code.T @ code
    np.fill_diagonal(agreement, -np.inf)
    return float(len(code) - agreement.max()) / 2
