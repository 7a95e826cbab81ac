"""The solver for wide data: dual coordinate descent with shrinking (Hsieh et al., ICML 2008).

That method has no room for the equality sum(b) = 0. Here the bias is its multiplier: it moves with
each coefficient like the weight of a constant feature, and after every pass again by what the sum
still lacks, so that it ends unpenalised. Data on which the passes stall go on to Newton's method.
"""

import math

import numpy as np

from svmtree._solvers.base import Solution, relative_gaps
from svmtree._solvers.design import Design, add_row, row_dot
from svmtree._solvers.newton import NewtonSolver
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper
from svmtree._utils.workers import Workers

_MAX_PASSES = 300  # Over all rows. A problem that needs more has stalled.
_NEAR_MARGIN = 0.1  # A row this close to its margin may become a support vector within a round.
_MOST_DRIFT = 0.25  # In margins: how far the bias may move before all rows are looked at again.
BIAS_FEATURE_SHARE = 0.05  # The constant feature's square, relative to a row's squared norm.


class CoordinateSolver:
    """A linear SVM on `rows`, solved by dual coordinate descent.

    With `squared`, the loss is the squared hinge, and each row must be bounded by zero on one side.
    """

    def __init__(
        self, design: Design, rows: Array, targets: Array, squared: bool, workers: Workers
    ) -> None:
        self._design = design
        self._rows = rows
        self._targets = targets
        self._squared = squared
        self._workers = workers
        self._norms = design.squared_norms[rows]
        self._bias_rate = BIAS_FEATURE_SHARE * self._norms.sum() / rows.size
        if self._bias_rate == 0:  # Every row is zero, but the bias must still move.
            self._bias_rate = 1.0
        self._w = np.zeros(design.width)
        self._coef = np.zeros(rows.size)
        self._residual = targets.copy()
        self._bias_and_sum = np.zeros(2)
        self._seed = np.ones(1, np.uint64)
        self._newton: NewtonSolver | None = None

    def solve(self, lower: Array, upper: Array, tol: float) -> Solution:
        """Return the solution, changing for good to Newton's method if the passes stall."""
        if self._newton is None:
            solution = self._descend(lower, upper, tol)
            if solution.gap <= tol:
                return solution
            problem = (self._design, self._rows, self._targets, self._squared, self._workers)
            self._newton = NewtonSolver(*problem)
            self._newton.start_from(solution, self._coef)
        return self._newton.solve(lower, upper, tol)

    def _descend(self, lower: Array, upper: Array, tol: float) -> Solution:
        """Return the solution after passes that end at the gap `tol` or at the work limit."""
        problem = (self._rows, self._targets, lower, upper, self._norms)
        state = (self._w, self._coef, self._residual, self._bias_and_sum, self._seed)
        active = np.empty(lower.size, np.int64)
        progress = np.empty(2)
        gap = np.inf
        settings = (self._squared, self._bias_rate, self._design.rows_per_slice)
        start_rounds(progress, lower.size, self._squared, tol)
        while progress[0] > 0 and gap > tol:
            self._workers.checkpoint()
            gap = run_round(self._design.arrays, problem, state, active, settings, progress)
        margins = self._targets - self._residual
        passes = count_passes(progress, lower.size)
        return Solution(self._w.copy(), self._bias_and_sum[0], margins, gap, passes)


@compiled
def start_rounds(progress: Array, n_rows: int, squared: bool, tol: float) -> None:
    """Set the visits that are left, and the violation at which the first round ends."""
    progress[0] = _MAX_PASSES * n_rows
    progress[1] = min(6 * math.sqrt(tol), 0.3) if squared else 10 * tol


@compiled
def count_passes(progress: Array, n_rows: int) -> int:
    """Return the visits made since `start_rounds`, in passes over all rows."""
    return _MAX_PASSES - max(0, int(progress[0])) // n_rows


@compiled
def run_round(
    X: tuple, problem: tuple, state: tuple, active: Array, settings: tuple, progress: Array
) -> float:
    """Sweep the support vectors and the rows near to becoming one, and return the gap.

    `state` is updated in place. `active` is scratch, shape (n_rows,), and `progress` holds the two
    numbers that `start_rounds` sets.
    """
    rows, targets, lower, upper, _ = problem
    w, coef, residual, bias_and_sum, _ = state
    squared, bias_rate, slice_visits = settings
    count = 0
    for i in range(rows.size):
        active[count] = i
        near = (upper[i] > 0 and residual[i] > -_NEAR_MARGIN) or (
            lower[i] < 0 and residual[i] < _NEAR_MARGIN
        )
        count += near or coef[i] != 0
    most = min(int(progress[0]), max(count, slice_visits))
    visits, settled = _run_passes(
        X, problem, state, active[:count], squared, bias_rate, progress[1], most
    )
    progress[0] -= visits + rows.size
    progress[1] *= 0.5 if settled else 1.0
    bias = bias_and_sum[0]
    squared_norm = 0.0
    for i in range(rows.size):
        product = row_dot(X, rows[i], w)
        residual[i] = targets[i] - product - bias
        squared_norm += coef[i] * product
    return relative_gaps(residual, coef, lower, upper, squared, bias, squared_norm, 0.0)[0]


@helper
def _shuffle(items: Array, count: int, seed: Array) -> None:
    """Shuffle the first `count` items (Fisher-Yates, with a linear congruential generator)."""
    for k in range(count - 1, 0, -1):
        seed[0] = (seed[0] * np.uint64(1664525) + np.uint64(1013904223)) & np.uint64(0xFFFFFFFF)
        other = np.int64((seed[0] * np.uint64(k + 1)) >> np.uint64(32))
        items[k], items[other] = items[other], items[k]


@helper
def _run_passes(
    X: tuple,
    problem: tuple,
    state: tuple,
    active: Array,
    squared: bool,
    bias_rate: float,
    violation: float,
    most_visits: int,
) -> tuple[int, bool]:
    """Sweep the active rows, and return the visits made and whether `violation` was reached."""
    rows, targets, lower, upper, norms = problem
    w, coef, _, bias_and_sum, seed = state
    bias = bias_and_sum[0]
    total = bias_and_sum[1]
    count = active.size
    visits = 0
    slack = np.inf
    drift = 0.0
    settled = False
    # The rows that would stop a drifting bias may be among those set aside.
    while visits < most_visits and not settled and abs(drift) < _MOST_DRIFT:
        _shuffle(active, count, seed)
        visits += count + 1
        kept = 0
        worst = 0.0
        for i in active[:count]:
            low = lower[i]
            high = upper[i]
            softness = 0.0
            if squared:
                softness = 0.5 / (high - low) if high > low else 0.0
                low = -np.inf if low < 0 else 0.0
                high = np.inf if high > 0 else 0.0
            pull = targets[i] - row_dot(X, rows[i], w) - bias - softness * coef[i]
            curvature = norms[i] + bias_rate + softness
            moved = min(max(coef[i] + pull / curvature, low), high)
            step = moved - coef[i]
            if step != 0:
                add_row(X, rows[i], step, w)
                coef[i] = moved
                bias = bias + bias_rate * step
                total = total + step
                worst = max(worst, abs(pull))
            active[kept] = i
            kept += step != 0 or abs(pull) <= slack
        count = kept
        slack = worst / 4
        settled = max(worst, abs(bias_rate * total)) <= violation
        push = 0.0 if settled else bias_rate * total
        bias = bias + push
        drift = drift + push * (count < active.size)
    bias_and_sum[0] = bias
    bias_and_sum[1] = total
    return visits, settled
