"""A quick look at many settings on one fold: the nodes alone, judged by their path scores.

One tree serves a family's every gamma, one warm-started solve serves every C, and on wide data one
matrix of distances serves every gamma.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from svmtree._kernels.base import KINDS, Kernel
from svmtree._kernels.stored import StoredGram
from svmtree._learners.base import Separators, Stage
from svmtree._learners.kernel import KernelLearner
from svmtree._prediction.descent import Beam, descend
from svmtree._prediction.functions import Margins
from svmtree._runtime.arrays import Array, slices
from svmtree._runtime.csr import Csr, Rows
from svmtree._runtime.workers import Workers
from svmtree._training.progress import Progress
from svmtree._training.space import USUAL_CACHE_BYTES, Space, framed, gram_of
from svmtree._training.trainer import node_problems
from svmtree._tree import Tree
from svmtree._tuning.candidates import Family, space_for
from svmtree._tuning.folds import Fold
from svmtree._tuning.widths import usual_gamma

_TOL = 0.03
_SLOPE, _BEAM = 4.0, Beam(8.0, 1)
_DISTANCES_FROM_WIDTH, _DISTANCES_UP_TO_ROWS = 64, 3500
_LEAST_EXPONENT = -60.0  # Keeps slow subnormal numbers out.


class Screen:
    def __init__(self, fold: Fold, family: Family, workers: Workers) -> None:
        self._fold, self._family, self._workers = fold, family, workers
        self._tree: Tree | None = None
        self._distances: Array | None = None

    def scores(self, gamma: float | None, Cs: Sequence[float]) -> Iterator[Array]:
        """The validation rows' scores for each of the rising `Cs`, a batch of rows at a time."""
        fold, (space, probe) = self._fold, self._space(gamma)
        recipe = fold.recipe(Cs[len(Cs) // 2])
        if self._tree is None:
            split = "margin" if recipe.split in ("cccp", "exhaustive") else recipe.split
            self._tree = recipe._replace(split=split).tree(space, fold.training, Progress())
        weights = recipe.weights(fold.training)
        problems = node_problems(self._tree, fold.training.class_starts)
        found = space.learner.train(problems, [Stage(C * weights, _TOL) for C in Cs])
        return _path_scores(space, self._tree, found, probe, recipe.decision == "greedy")

    def _space(self, gamma: float | None) -> tuple[Space, Rows]:
        """The training rows and the validation rows."""
        fold, frame = self._fold, self._fold.frame(self._family.metric)
        n, n_probe = fold.training.rows.size, fold.validation.rows.size
        few = n + n_probe <= _DISTANCES_UP_TO_ROWS
        if gamma is None or frame.width < _DISTANCES_FROM_WIDTH or not few:
            probe = framed(frame, fold.X, fold.validation.rows)
            return space_for(fold, self._family, gamma, self._workers), probe
        if self._distances is None:
            self._distances = self._all_distances()
        values = np.multiply(self._distances, np.float32(-gamma))
        np.exp(np.maximum(values, _LEAST_EXPONENT, out=values), out=values)
        learner = KernelLearner(StoredGram(values[:n]), USUAL_CACHE_BYTES, self._workers)
        return Space(replace(frame, sparse=False), values[:n], learner), values[n:]

    def _all_distances(self) -> Array:
        """From the training rows and then the validation rows, to the training rows."""
        fold, kind = self._fold, KINDS.index(self._family.kernel)
        both = np.append(fold.training.rows, fold.validation.rows)
        rows = framed(fold.frame(self._family.metric), fold.X, both)
        gamma = usual_gamma(kind, rows)
        columns = gram_of(Kernel(kind, gamma), rows).columns(np.arange(fold.training.rows.size))
        return np.log(columns.matrix(np.arange(both.size))) * np.float32(-1 / gamma)


def _path_scores(
    space: Space, tree: Tree, found: list[Separators], probe: Rows, greedy: bool
) -> Iterator[Array]:
    """All the solutions descend together, as if on copies of the rows, to share kernel values."""
    bias = np.concatenate([each.bias for each in found])
    functions = space.functions(Csr.stacked([each.weights for each in found]), bias)
    slopes = None if greedy else np.full(tree.n_inner, _SLOPE)
    for part in slices(len(probe), min(functions.batch_size, 2e5 / tree.n_classes)):
        size = part.stop - part.start
        margins = functools.partial(_on_copies, functions.on(probe[part]), size, tree.n_inner)
        scores = descend(tree, margins, size * len(found), slopes, _BEAM).scores
        yield scores.reshape(len(found), size, -1)


def _on_copies(margins: Margins, n_rows: int, n_nodes: int, nodes: Array, rows: Array) -> Array:
    return margins(nodes + rows // n_rows * n_nodes, rows % n_rows)
