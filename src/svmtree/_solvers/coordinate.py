"""The solver for wide data: dual coordinate descent with shrinking (Hsieh et al., ICML 2008).

That method has no room for the equality sum(b) = 0. Here the bias is its multiplier: it moves with
each coefficient like the weight of a constant feature, and after every pass again by what the sum
still lacks, so that it ends unpenalised. Data on which the passes stall go on to Newton's method.
"""

import numpy as np

from svmtree._solvers.base import Solution
from svmtree._solvers.design import Design, add_row, row_dot
from svmtree._solvers.duality import relative_gaps
from svmtree._solvers.newton import NewtonSolver
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper
from svmtree._utils.workers import Workers

_MAX_PASSES = 300
_BIAS_FEATURE_SHARE = 0.05  # The constant feature's square, relative to a row's squared norm.


class CoordinateSolver:
    """A linear SVM on `rows`, solved by dual coordinate descent.

    With `squared`, the loss is the squared hinge, and each row must be bounded by zero on one side.
    """

    def __init__(
        self, design: Design, rows: Array, targets: Array, squared: bool, workers: Workers
    ) -> None:
        self._design, self._rows, self._targets = design, rows, targets
        self._squared, self._workers = squared, workers
        self._norms = design.squared_norms[rows]
        self._bias_rate = _BIAS_FEATURE_SHARE * self._norms.sum() / rows.size or 1.0
        self._w, self._coef = np.zeros(design.width), np.zeros(rows.size)
        self._residual = targets.copy()
        self._bias_and_sum, self._seed = np.zeros(2), np.ones(1, np.uint64)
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
        w, coef, residual = self._w, self._coef, self._residual
        problem = (self._rows, self._targets, lower, upper, self._norms)
        state = (w, coef, residual, self._bias_and_sum, self._seed)
        violation = min(6 * np.sqrt(tol), 0.3) if self._squared else 10 * tol
        visits_left, gap = _MAX_PASSES * coef.size, np.inf
        while visits_left > 0 and gap > tol:
            active = self._find_active(lower, upper)
            most = min(visits_left, max(active.size, self._design.rows_per_slice))
            settings = (self._squared, self._bias_rate, violation, most)
            visits, settled = _run_passes(self._design.arrays, problem, state, active, *settings)
            visits_left -= visits + coef.size
            products, bias = self._design.times(self._rows, w, self._workers), self._bias_and_sum[0]
            margins = products + bias
            np.subtract(self._targets, margins, out=residual)
            point = (residual, coef, lower, upper, self._squared, bias)
            gap, _ = relative_gaps(*point, float(coef @ products), 0.0)
            violation *= 0.5 if settled else 1.0
        return Solution(w.copy(), self._bias_and_sum[0], margins, gap)

    def _find_active(self, lower: Array, upper: Array) -> Array:
        """Return the positions of the support vectors and of rows within 0.1 of becoming one."""
        near = np.where(upper > 0, self._residual > -0.1, False)
        near |= (lower < 0) & (self._residual < 0.1)
        return (near | (self._coef != 0)).nonzero()[0]


@helper
def _shuffle(items: Array, count: int, seed: Array) -> None:
    """Shuffle the first `count` items (Fisher-Yates, with a linear congruential generator)."""
    for k in range(count - 1, 0, -1):
        seed[0] = (seed[0] * np.uint64(1664525) + np.uint64(1013904223)) & np.uint64(0xFFFFFFFF)
        other = np.int64((seed[0] * np.uint64(k + 1)) >> np.uint64(32))
        items[k], items[other] = items[other], items[k]


@compiled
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
    bias, total = bias_and_sum[0], bias_and_sum[1]
    count, visits, slack, drift, settled = active.size, 0, np.inf, 0.0, False
    # The rows that would stop a drifting bias may be among those set aside.
    while visits < most_visits and not settled and abs(drift) < 0.25:
        _shuffle(active, count, seed)
        visits += count + 1
        kept, worst = 0, 0.0
        for i in active[:count]:
            low, high, softness = lower[i], upper[i], 0.0
            if squared:
                softness = 0.5 / (high - low) if high > low else 0.0
                low, high = -np.inf if low < 0 else 0.0, np.inf if high > 0 else 0.0
            pull = targets[i] - row_dot(X, rows[i], w) - bias - softness * coef[i]
            curvature = norms[i] + bias_rate + softness
            moved = min(max(coef[i] + pull / curvature, low), high)
            step = moved - coef[i]
            if step != 0:
                add_row(X, rows[i], step, w)
                coef[i] = moved
                bias, total = bias + bias_rate * step, total + step
                worst = max(worst, abs(pull))
            active[kept] = i
            kept += step != 0 or abs(pull) <= slack
        count, slack = kept, worst / 4
        settled = max(worst, abs(bias_rate * total)) <= violation
        push = 0.0 if settled else bias_rate * total
        bias, drift = bias + push, drift + push * (count < active.size)
    bias_and_sum[0], bias_and_sum[1] = bias, total
    return visits, settled
