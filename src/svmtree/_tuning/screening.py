"""A quick look at many settings on one fold: the nodes alone, judged by their path scores.

One tree serves a family's every gamma, one warm-started solve serves every C, and on wide data one
matrix of distances serves every gamma.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from svmtree._features.pipeline import FeaturePipeline
from svmtree._kernels.base import KINDS, Kernel
from svmtree._kernels.stored import StoredGram
from svmtree._model.descent import Beam, descend_tree
from svmtree._model.functions import Margins
from svmtree._model.tree import Tree
from svmtree._solvers.kernel_learner import KernelLearner
from svmtree._solvers.learner import BinarySolutions, Stage, ignore_progress
from svmtree._solvers.squared_learner import SquaredKernelLearner
from svmtree._training.kernel_data import (
    DEFAULT_CACHE_BYTES,
    KernelData,
    KernelSettings,
    guess_gamma,
    make_gram,
    make_kernel_data,
)
from svmtree._training.splits.induction import grow_tree
from svmtree._training.trainer import node_problems
from svmtree._tuning.candidates import Family
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._utils.arrays import Array, batch_slices
from svmtree._utils.csr import Csr, Rows
from svmtree._utils.workers import Workers

_TOL = 0.03
_SLOPE = 4.0
_BEAM = Beam(8.0, 1, 8)
_DISTANCES_FROM_WIDTH = 64
_DISTANCES_UP_TO_ROWS = 3500
_LEAST_EXPONENT = -60.0  # Keeps slow subnormal numbers out.


class Screen:
    """Scores one family's settings on one fold, and keeps the tree and distances between calls."""

    def __init__(self, fold: Fold, family: Family, workers: Workers) -> None:
        self._fold = REPRESENTATIONS[family.metric].view(fold, workers)
        self._family = family
        self._workers = workers
        self._representation = REPRESENTATIONS[family.metric]
        self._tree: Tree | None = None
        self._distances: Array | None = None

    @cached_property
    def _settings(self) -> KernelSettings:
        return self._representation.kernel_settings(
            self._fold, self._family.kernel, None, self._workers
        )

    def score_classes(self, gamma: float | None, Cs: Sequence[float]) -> Iterator[Array]:
        """Return the validation rows' scores for each of the rising `Cs`, in batches.

        Each batch has shape (n_Cs, n_rows, n_classes).
        """
        fold = self._fold
        (data, validation) = self._prepare_rows(gamma)
        config = fold.config(Cs[len(Cs) // 2])
        if self._tree is None:
            split = "margin" if config.split in ("cccp", "exhaustive") else config.split
            self._tree = grow_tree(data, config._replace(split=split))
        weights = config.weights(fold.training)
        problems = node_problems(self._tree, fold.training.class_offsets)
        stages = [Stage(C * weights, _TOL) for C in Cs]
        found = data.learner.train(problems, stages, ignore_progress)
        return _path_scores(data, self._tree, found, validation, config.decision == "greedy")

    def _prepare_rows(self, gamma: float | None) -> tuple[KernelData, Rows]:
        """Return the kernel data of the training rows, and the validation rows in the same form."""
        fold = self._fold
        pipeline = cast(FeaturePipeline, self._settings.pipeline)
        n = fold.training.rows.size
        n_validation = fold.validation.rows.size
        few = n + n_validation <= _DISTANCES_UP_TO_ROWS
        if gamma is None or pipeline.width < _DISTANCES_FROM_WIDTH or not few:
            validation = pipeline.transform_checked(fold.X, fold.validation.rows)
            settings = self._settings._replace(gamma=gamma or 1.0)
            return make_kernel_data(fold.training, settings, self._workers, math.inf), validation
        if self._distances is None:
            self._distances = self._compute_distances(pipeline)
        values = np.multiply(self._distances, np.float32(-gamma))
        np.exp(np.maximum(values, _LEAST_EXPONENT, out=values), out=values)
        kind = SquaredKernelLearner if self._settings.loss == "squared_hinge" else KernelLearner
        learner = kind(StoredGram(values[:n]), DEFAULT_CACHE_BYTES, self._workers)
        return KernelData(fold.training, pipeline, values[:n], learner), values[n:]

    def _compute_distances(self, pipeline: FeaturePipeline) -> Array:
        """Return the distances from the training and then the validation rows to the former."""
        fold = self._fold
        kind = KINDS.index(self._family.kernel)
        both = np.append(fold.training.rows, fold.validation.rows)
        rows = pipeline.transform_checked(fold.X, both)
        gamma = guess_gamma(kind, rows)
        columns = make_gram(Kernel(kind, gamma), rows).columns(np.arange(fold.training.rows.size))
        return np.log(columns.matrix(np.arange(both.size))) * np.float32(-1 / gamma)


def _path_scores(
    data: KernelData, tree: Tree, found: list[BinarySolutions], validation: Rows, greedy: bool
) -> Iterator[Array]:
    """Yield the path scores of all the solutions, a batch of rows at a time.

    The solutions descend together, as if on copies of the rows, to share kernel values.
    """
    bias = np.concatenate([each.bias for each in found])
    functions = data.make_functions(Csr.stacked([each.weights for each in found]), bias)
    slopes = None if greedy else np.full(tree.n_inner, _SLOPE)
    for part in batch_slices(len(validation), min(functions.batch_size, 2e5 / tree.n_classes)):
        size = part.stop - part.start
        bound = functions.bind(validation[part])
        margins = functools.partial(_margins_on_copies, bound, size, tree.n_inner)
        scores = descend_tree(tree, margins, size * len(found), slopes, _BEAM).class_scores(tree)
        yield scores.reshape(len(found), size, -1)


def _margins_on_copies(
    margins: Margins, n_rows: int, n_nodes: int, nodes: Array, rows: Array
) -> Array:
    """Return margins for stacked copies of the rows, where copy k takes solution k's nodes."""
    return margins(nodes + rows // n_rows * n_nodes, rows % n_rows)
