"""The kernel solver: working-set SMO with shrinking, warm starts and a kernel cache.

A round picks a few hundred coefficients, solves for them on their own kernel block (see `block`,
which also defines the gap), and updates every residual in one pass. Coefficients that look settled
at a bound are set aside, and checked again before a solution is accepted.
"""

import itertools

import numpy as np

from svmtree._kernels.base import Gram
from svmtree._kernels.cache import CACHE_FROM_COST, KernelMatrix, add_rows
from svmtree._solvers import block
from svmtree._solvers.base import NO_LIMIT, Solution
from svmtree._solvers.working_set import WorkingSet
from svmtree._utils.arrays import Array
from svmtree._utils.simd import aligned_empty, pad_to_lanes
from svmtree._utils.workers import Workers

BLOCK_SIZE = 384  # A working set's kernel block takes 576 KiB, and so stays near the processor.
_CACHED_ROWS = 7500  # Up to here, a costly kernel's row cache is preferred to shrinking.
# The work limit. Well-scaled problems need under ten steps for each row.
STEPS_PER_ROW = 4000
# Solving a block, or the rows left by shrinking, far below the whole problem's gap is wasted.
_BLOCK_GAP_SHARE = 0.1
_SHRUNK_GAP_SHARE = 0.1
_MOST_SLACK = 0.3  # In margins. A bound coefficient further than this from moving is settled.
# Steps for each row of a block. The limit keeps a round short, and the least charge against the
# work limit stands for the round's kernel values.
_MOST_ROUND_STEPS = 100
_LEAST_ROUND_CHARGE = 25


class _State:
    """The solver's state on some of the problem's rows."""

    def __init__(self, members: Array, residual: Array, coef: Array, bounds: Array) -> None:
        self.members = members
        self.coef = coef
        self.lower, self.upper = bounds
        self.padded_residual = aligned_empty(pad_to_lanes(members.size), np.float64)
        self.residual = self.padded_residual[: members.size]
        self.residual[:] = residual
        self.padded_residual[members.size :] = 0
        self.matrix: KernelMatrix | None = None

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.residual, self.coef, self.lower, self.upper

    def take_rows(self, places: Array) -> "_State":
        """Return a copy of the state at the given positions."""
        bounds = np.array([self.lower[places], self.upper[places]])
        return _State(self.members[places], self.residual[places], self.coef[places], bounds)

    def find_unsettled(self, bias: float, gap: float) -> Array:
        """Return a mask of the coefficients that can move, or could if residuals shift a bit."""
        slack = min(_MOST_SLACK, gap / 2)
        rising = (self.coef < self.upper) & (self.residual > bias - slack)
        falling = (self.coef > self.lower) & (self.residual < bias + slack)
        return rising | falling


class KernelSolver:
    """A kernel SVM on the given rows of a Gram matrix, solved by working-set SMO."""

    def __init__(
        self,
        gram: Gram,
        rows: Array,
        targets: Array,
        cache_bytes: int,
        workers: Workers,
        max_iter: int = NO_LIMIT,
    ) -> None:
        self._gram = gram
        self._targets = targets
        self._max_iter = max_iter
        self._cache_bytes = cache_bytes
        self._workers = workers
        self._all = _State(rows, targets, np.zeros(rows.size), np.zeros((2, rows.size)))
        self._scratch = block.allocate_scratch(BLOCK_SIZE)
        self._work_left = 0
        self._steps = 0

    def solve(self, lower: Array, upper: Array, tol: float) -> Solution:
        """Return the solution, starting from the last one if it lies within the new bounds."""
        state = self._all
        state.lower = lower
        state.upper = upper
        if ((state.coef < lower) | (state.coef > upper)).any():
            state.coef[:] = 0
            state.residual[:] = self._targets
        self._work_left = STEPS_PER_ROW * lower.size
        self._steps = 0
        self._descend(state, tol)
        gap, bias = block.gap_and_bias(*state.arrays)
        margins = self._targets - state.residual + bias
        return Solution(state.coef.copy(), bias, margins, gap, self._steps)

    def _descend(self, state: _State, tol: float) -> None:
        """Run rounds until the gap is within `tol` or the work limit is reached."""
        size = state.coef.size
        working = WorkingSet(size, BLOCK_SIZE)
        whole = size <= BLOCK_SIZE
        # Shrinking would drop a cache that makes later rounds cheap. The rule ignores the budget,
        # which depends on the number of threads, because the solution must not.
        shrinks = not whole and (self._gram.cost < CACHE_FROM_COST or size > _CACHED_ROWS)
        for turn in itertools.count():
            gap, bias = block.gap_and_bias(*state.arrays)
            if not gap > tol or self._work_left <= 0 or self._steps >= self._max_iter:
                return
            if shrinks and turn % 2:
                unsettled = state.find_unsettled(bias, gap)
                if np.count_nonzero(unsettled) < size / 2:
                    self._descend_shrunk(state, unsettled, max(tol, gap * _SHRUNK_GAP_SHARE))
                    continue
            aim = max(block.AIM_SHARE * tol, 0.0 if whole else gap * _BLOCK_GAP_SHARE)
            self._run_round(state, working.renew(*state.arrays), bias, aim)

    def _descend_shrunk(self, state: _State, active: Array, tol: float) -> None:
        """Solve for the `active` coefficients alone, then update the other rows' residuals."""
        kept = active.nonzero()[0]
        rest = (~active).nonzero()[0]
        inner = state.take_rows(kept)
        outer = state.take_rows(rest)
        state.matrix = None  # One cache at a time stays within the budget.
        self._descend(inner, tol)
        change = state.coef[kept] - inner.coef
        moved = change.nonzero()[0]
        columns = self._gram.columns(outer.members)
        add_rows(columns, inner.members[moved], change[moved], outer.padded_residual, self._workers)
        state.coef[kept] = inner.coef
        state.residual[kept] = inner.residual
        state.residual[rest] = outer.residual

    def _run_round(self, state: _State, places: Array, bias: float, tol: float) -> None:
        """Improve the coefficients of one working set, and update every residual."""
        if state.matrix is None:
            state.matrix = KernelMatrix(self._gram, state.members, self._cache_bytes, self._workers)
        residual, coef, lower, upper = (array[places] for array in state.arrays)
        K = state.matrix.block(places)
        most_steps = min(_MOST_ROUND_STEPS * places.size, self._max_iter - self._steps)
        steps = block.improve(K, residual, coef, lower, upper, bias, tol, most_steps, self._scratch)
        self._steps += steps
        self._work_left -= max(steps, _LEAST_ROUND_CHARGE * places.size)
        change = state.coef[places] - coef
        state.coef[places] = coef
        moved = change.nonzero()[0]
        state.matrix.add_rows(places[moved], change[moved], state.padded_residual)
        self._workers.checkpoint()
