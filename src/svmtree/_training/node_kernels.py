"""Give each node its own kernel and C, where validation on the node's own rows supports that.

The options are the tree's kernel at three widths, the other distance kernel, a learned mix of those
four, and a linear function. A node leaves the tree's setting only for a gain beyond the noise, or
for a linear function that does as well, since that costs next to nothing to evaluate.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

from svmtree._kernels.base import LAPLACIAN, RBF
from svmtree._kernels.derived import MixedGram
from svmtree._model.tree import Tree
from svmtree._solvers.kernel_learner import KernelLearner
from svmtree._solvers.learner import (
    BinarySolutions,
    Learner,
    Problems,
    Report,
    Stage,
    Train,
    merge_solutions,
)
from svmtree._solvers.linear_learner import LinearLearner
from svmtree._training.kernel_data import DEFAULT_CACHE_BYTES, KernelData, guess_gamma, make_gram
from svmtree._training.trainer import node_problems
from svmtree._utils.arrays import Array, stride_for
from svmtree._utils.csr import Csr

_FOLDS = 3  # Every option is solved for each fold and C, so those are few and the solves are loose.
_TOL = 0.02
_C_FACTORS = (0.25, 1.0, 4.0)
_ALIGNMENT_ROWS = 300  # Alignment holds each kernel's whole matrix on them.
_VALIDATION_ROWS = 6000  # Of a node. They bound the cost of choosing.
_SIGNIFICANT = 2.0  # Standard errors.


class _Choice(NamedTuple):
    """One node's kernel, and the factor on its C."""

    mix: Array  # Each kernel's share. All zero for a linear node.
    C_factor: float


def choose_node_kernels(data: KernelData, tree: Tree, costs: Array) -> tuple[KernelData, Train]:
    """Return `data` with all the kernels, and a function that trains each node with its own."""
    (kernel,) = data.kernels
    other = LAPLACIAN if kernel.kind == RBF else RBF
    widths = [kernel._replace(gamma=kernel.gamma * factor) for factor in (1, 0.25, 4)]
    other_kernel = kernel._replace(kind=other, gamma=guess_gamma(other, data.X))
    data = replace(data, kernels=(*widths, other_kernel))
    nodes = _NodeTrainer(data)
    problems = node_problems(tree, data.training_set.class_offsets)
    workers = data.learner.workers
    groups = list(np.arange(len(problems))[:, None])
    alone = list(map(problems.subset, groups))
    choices = workers.spread(lambda problem: nodes.choose(problem, costs), alone)

    def train(problems: Problems, stages: Sequence[Stage], report: Report) -> list[BinarySolutions]:
        solved = workers.spread(partial(nodes.solve, stages=stages), alone, choices, report=report)
        return merge_solutions(problems, groups, solved)

    return data, train


class _NodeTrainer:
    """Chooses a kernel and C for one node at a time, and trains the node with them."""

    def __init__(self, data: KernelData) -> None:
        self._data = data
        self._workers = data.learner.workers
        self._grams = [make_gram(kernel, data.X) for kernel in data.kernels]
        self._linear = LinearLearner(data.X, False, self._workers)

    def choose(self, problem: Problems, costs: Array) -> _Choice:
        """Return the option that cross-validation on the node's rows supports."""
        step = stride_for(problem.rows.size, _VALIDATION_ROWS)
        problem = Problems.on_same_rows(problem.rows[::step], problem.signs[None, ::step])
        count = len(self._grams)
        mixes = [*np.eye(count), self._align_kernels(problem), np.zeros(count)]
        options = [_Choice(mix, factor) for mix in mixes for factor in _C_FACTORS]
        errors = np.vstack([self._cross_validate(problem, mix, costs) for mix in mixes])
        usual = _C_FACTORS.index(1.0)
        shares = costs[problem.rows] / costs[problem.rows].sum()
        changes = errors - errors[usual]
        loss = changes @ shares
        noise = np.sqrt(np.square(changes - loss[:, None]) @ np.square(shares))
        allowance = _SIGNIFICANT * noise
        best = int((loss + allowance).argmin()) if (loss < -allowance).any() else usual
        linear = len(options) - len(_C_FACTORS) + int(loss[-len(_C_FACTORS) :].argmin())
        return options[linear if loss[linear] <= loss[best] else best]

    def solve(
        self, problem: Problems, choice: _Choice, stages: Sequence[Stage]
    ) -> list[BinarySolutions]:
        """Return the node's solution at each stage, under its choice."""
        stages = [Stage(costs * choice.C_factor, tol) for costs, tol in stages]
        found = self._make_learner(choice.mix).train(problem, stages)
        return [each._replace(weights=self._widen(each.weights, choice.mix)) for each in found]

    def _make_learner(self, mix: Array) -> Learner:
        if not mix.any():
            return self._linear
        gram = self._grams[mix.argmax()] if mix.max() == 1 else MixedGram(self._grams, mix)
        return KernelLearner(gram, DEFAULT_CACHE_BYTES, self._workers)

    def _align_kernels(self, problem: Problems) -> Array:
        """Return the non-negative mix whose centred kernel matrix is closest to the labels'.

        This is centred kernel alignment.
        """
        step = stride_for(problem.rows.size, _ALIGNMENT_ROWS)
        rows = problem.rows[::step]
        signs = problem.signs[::step] - problem.signs[::step].mean()
        matrices = np.array([gram.columns(rows).matrix(rows) for gram in self._grams], float)
        matrices -= matrices.mean(1, keepdims=True)
        matrices -= matrices.mean(2, keepdims=True)
        # The diagonal would reward a kernel merely for being narrow.
        pairs = ~np.eye(rows.size, dtype=bool)
        mix, _ = nnls(matrices[:, pairs].T, np.outer(signs, signs)[pairs], maxiter=100)
        return mix / mix.sum() if mix.any() else np.eye(mix.size)[0]

    def _cross_validate(self, problem: Problems, mix: Array, costs: Array) -> Array:
        """Return each row's smoothed error under a function that has not seen it, for each C."""
        margins = np.empty((len(_C_FACTORS), problem.rows.size))
        learner = self._make_learner(mix)
        for fold in range(_FOLDS):
            without = costs.copy()
            without[problem.rows[fold::_FOLDS]] = 0
            found = learner.train(problem, [Stage(without * f, _TOL) for f in _C_FACTORS])
            margins[:, fold::_FOLDS] = [each.margins[fold::_FOLDS] for each in found]
        return expit(-5 * problem.signs * margins)

    def _widen(self, weights: Csr, mix: Array) -> Csr:
        """Return one function's weights in the columns that `KernelData` describes."""
        n, width = self._data.X.shape
        used = mix.nonzero()[0] if mix.any() else np.array([mix.size])
        values = np.outer(np.append(mix, 1.0)[used], weights.values).ravel()
        indices = np.add.outer(used * n, weights.indices).ravel().astype(np.uint32)
        return Csr(values, indices, np.array([0, values.size]), mix.size * n + width)
