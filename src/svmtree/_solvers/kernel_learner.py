"""The learner for kernel nodes. Small problems are solved in batches, large ones one by one."""

import math
from collections.abc import Sequence

import numpy as np

from svmtree._kernels.base import SLICE_WORK, Gram
from svmtree._kernels.derived import GramWithMean
from svmtree._solvers import block
from svmtree._solvers.base import Solver
from svmtree._solvers.learner import (
    BinarySolutions,
    Learner,
    Problems,
    Report,
    Sketch,
    Stage,
    dual_bounds,
    ignore_progress,
)
from svmtree._solvers.smo import BLOCK_SIZE, KernelSolver
from svmtree._utils.arrays import Array, offsets_from_sizes
from svmtree._utils.csr import Csr
from svmtree._utils.simd import pad_to_lanes
from svmtree._utils.workers import Workers

_LANDMARKS = 96  # A sketch's features. More follow the kernel better, but slow the split search.
WHOLE_UP_TO = 1536  # Rows. Working sets would compute more values than their whole matrix has.
_BATCH_VALUES = 1 << 17  # A batch's kernel blocks stay in the second-level cache.
_BATCH_STEPS_PER_ROW = 100  # A problem that needs more is handed to the interruptible solver.


class KernelLearner(Learner):
    """Trains kernel SVMs on the rows of one Gram matrix, by sequential minimal optimisation."""

    linear = False
    sample_size = 768

    def __init__(
        self, gram: Gram, cache_bytes: int, workers: Workers, whole_up_to: int = WHOLE_UP_TO
    ) -> None:
        """Problems of up to `whole_up_to` rows are solved on their whole kernel matrix."""
        self.gram = gram
        self.workers = workers
        # A matrix is filled in one call, which must be short for Ctrl-C.
        rows_in_one_call = int(math.sqrt(2 * SLICE_WORK / gram.cost))
        self._whole_up_to = min(whole_up_to, max(BLOCK_SIZE, rows_in_one_call))
        self._cache_bytes = cache_bytes // workers.count

    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report = ignore_progress
    ) -> list[BinarySolutions]:
        results = [_Results(problems) for _ in stages]
        sizes = problems.sizes
        efforts = problems.efforts

        def solve(batch: Array) -> None:
            small = sizes[batch[0]] <= min(self._whole_up_to, self.max_iter / _BATCH_STEPS_PER_ROW)
            unfinished = batch
            if small:
                unfinished = self._solve_together(problems, batch, stages, results)
            for k in unfinished:
                self._solve_alone(problems, k, stages, results)
            report(efforts[batch].sum())

        self.workers.map(solve, _plan_batches(sizes))
        return [result.to_solutions(self.gram.size) for result in results]

    def sketch(self, rows: Array, groups: Array) -> Sketch:
        """Return Nystrom features: the kernel values against evenly spaced landmark rows."""
        count = min(rows.size, _LANDMARKS)
        landmarks = np.arange(count) * rows.size // count
        features = self.gram.columns(rows[landmarks]).matrix(rows).astype(np.float64)
        return Sketch(features, features[landmarks], lean=0.15)

    def solver_with_mean(self, rows: Array, shares: Array, places: Array, targets: Array) -> Solver:
        gram = GramWithMean(self.gram, rows, shares, self.workers)
        return KernelSolver(gram, places, targets, self._cache_bytes, self.workers)

    def _solve_alone(
        self, problems: Problems, k: int, stages: Sequence[Stage], results: list["_Results"]
    ) -> None:
        """Solve problem k at every stage with the working-set solver, and fill in `results`."""
        span = problems.span(k)
        rows = problems.rows[span]
        signs = problems.signs[span]
        solver = KernelSolver(
            self.gram, rows, signs, self._cache_bytes, self.workers, self.max_iter
        )
        for stage, result in zip(stages, results, strict=True):
            found = solver.solve(*dual_bounds(signs, stage.costs[rows]), stage.tol)
            result.coef[span] = found.weights
            result.margins[span] = found.margins
            result.outcomes[k] = found.gap, found.bias, found.steps

    def _solve_together(
        self, problems: Problems, batch: Array, stages: Sequence[Stage], results: list["_Results"]
    ) -> Array:
        """Solve small problems in one compiled call a stage, and return those left unfinished."""
        places = problems.places(batch)
        offsets = offsets_from_sizes(problems.sizes[batch])
        rows = problems.rows[places]
        signs = problems.signs[places]
        blocks = self.gram.blocks(rows, offsets)
        coef = np.zeros(rows.size)
        margins = np.empty(rows.size)
        outcome = np.empty((batch.size, 3))
        largest = offsets[1]  # A batch begins with its largest problem.
        scratch = (np.empty(pad_to_lanes(largest)), block.allocate_scratch(largest))
        unfinished = np.zeros(batch.size, np.bool_)
        for stage, result in zip(stages, results, strict=True):
            problem = (blocks, offsets, signs, *dual_bounds(signs, stage.costs[rows]), stage.tol)
            block.solve_blocks(*problem, _BATCH_STEPS_PER_ROW, coef, margins, outcome, *scratch)
            result.coef[places] = coef
            result.margins[places] = margins
            result.outcomes[batch] = outcome
            unfinished |= outcome[:, 0] > stage.tol
        return batch[unfinished]


class _Results:
    """The arrays in which one stage's solutions are collected."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self.coef = np.empty(problems.rows.size)
        self.margins = np.empty(problems.rows.size)
        self.outcomes = np.empty((len(problems), 3))  # Gap, bias and steps.

    def to_solutions(self, n_rows: int) -> BinarySolutions:
        """Return the solutions, with sparse weights of shape (n_problems, n_rows)."""
        rows = self._problems.rows
        offsets = self._problems.offsets
        gaps, bias, steps = self.outcomes.T.copy()
        used = self.coef.nonzero()[0]
        weights = Csr(self.coef[used], rows[used].astype("u4"), used.searchsorted(offsets), n_rows)
        # The coefficients sum to zero, so the bias in the margins drops out.
        squared_norms = np.add.reduceat(self.coef * self.margins, offsets[:-1])
        return BinarySolutions(
            weights, bias, self.margins, gaps, squared_norms, int(steps.max(initial=0))
        )


def _plan_batches(sizes: Array) -> list[Array]:
    """Return batches of problem indices, largest first. One too large for a block stands alone."""
    order = (-sizes).argsort(kind="stable")
    sizes = sizes[order]
    values = np.minimum(sizes * pad_to_lanes(sizes), _BATCH_VALUES)
    batch = offsets_from_sizes(values)[:-1] // _BATCH_VALUES
    return np.split(order, (batch[1:] != batch[:-1]).nonzero()[0] + 1)
