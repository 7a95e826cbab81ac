"""The linear solver for tall or badly scaled data: Newton's method on the primal.

Each row's coefficient is a clipped linear function of its residual, b = clip(anchor + slope * r).
The squared hinge has that form as it stands. The hinge gets it from an augmented Lagrangian: solve
the smoothed problem, move the anchors to the coefficients found, steepen the slopes, and repeat.
Only rows between their bounds enter the Hessian, and feature scale does not slow the method.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import LinearOperator, cg

from svmtree._solvers.base import Solution, relative_gaps
from svmtree._solvers.design import Design
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, summing_helper
from svmtree._utils.workers import Workers

FACTOR_UP_TO_WIDTH = 600  # Wider Hessians are left to conjugate gradients.
MAX_STEPS = 400  # The work limit of one solve, in Newton steps.
# A rough direction is enough, since the line search and the next step correct it.
_MAX_CG_STEPS = 200
_CG_TOLERANCE = 1e-2
STEEPEST = 1e6  # A slope in units of its row's cost. Steeper ones make the Hessian ill-conditioned.
# The line search ends when the derivative has fallen to this share of its start, or at the limit.
_LINE_TOLERANCE = 0.01
_MAX_LINE_STEPS = 40


class _Response(NamedTuple):
    """How the coefficients follow the residuals: b = clip(anchor + slope * r, lower, upper)."""

    anchor: Array
    slope: Array
    lower: Array
    upper: Array


class NewtonSolver:
    """A linear SVM on `rows`, solved by Newton's method.

    With `squared`, the loss is the squared hinge, and each row must be bounded by zero on one side.
    """

    def __init__(
        self,
        design: Design,
        rows: Array,
        targets: Array,
        squared: bool,
        workers: Workers,
        max_steps: int = MAX_STEPS,
    ) -> None:
        self._design = design
        self._rows = rows
        self._targets = targets
        self._squared = squared
        self._workers = workers
        self._max_steps = max_steps
        self._w = np.zeros(design.width)
        self._bias = 0.0
        self._residual = targets.copy()
        self._coef = np.zeros(rows.size)
        self._steepness = 0.0

    def start_from(self, solution: Solution, coef: Array) -> None:
        """Take another solver's solution and dual coefficients as a warm start."""
        self._w = solution.weights.copy()
        self._bias = solution.bias
        self._residual = self._targets - solution.margins
        self._coef = coef.copy()

    def solve(self, lower: Array, upper: Array, tol: float) -> Solution:
        """Return the solution once the duality gap is within `tol`, or at the step limit."""
        # A large C, or large features, would make the first smoothed problem as hard as the last.
        stiffness = (upper - lower) @ self._design.squared_norms[self._rows] / lower.size
        self._steepness = max(300 / max(stiffness, 600), min(self._steepness / 16, 4.0))
        response = self._make_response(lower, upper)
        total = 0
        steps = 0  # Since the anchors last moved.
        while total < self._max_steps:
            free, gradient = self._compute_gradient(response)
            norm = float(self._w @ self._w)
            mismatch = float(gradient[:-1] @ gradient[:-1])
            state = (self._residual, self._coef, lower, upper, self._squared, self._bias)
            gap, unsolved = relative_gaps(*state, norm, mismatch)
            if not gap > tol:
                break
            if steps and not self._squared and unsolved <= gap * 0.5:
                # Steeper slopes need fewer rounds, but make each harder.
                self._steepness = min(self._steepness * max(2, 12 / steps), STEEPEST)
                response = self._make_response(lower, upper)
                steps = 0
                free, gradient = self._compute_gradient(response)
            self._take_step(response, free, gradient)
            total += 1
            steps += 1
        return Solution(self._w.copy(), self._bias, self._targets - self._residual, gap, total)

    def _make_response(self, lower: Array, upper: Array) -> _Response:
        """Return the squared hinge's exact response, or the hinge's around the current point."""
        cost = upper - lower
        if not self._squared:
            return _Response(self._coef.copy(), self._steepness * cost, lower, upper)
        floor = np.where(lower < 0, -np.inf, 0.0)
        ceiling = np.where(upper > 0, np.inf, 0.0)
        return _Response(np.zeros(cost.size), 2 * cost, floor, ceiling)

    def _compute_gradient(self, response: _Response) -> tuple[Array, Array]:
        """Update the coefficients. Return the free rows, and the gradient by w and then the bias.

        A row is free if its coefficient lies strictly between its bounds.
        """
        free = np.empty(self._rows.size, np.int64)
        count = update_coefficients(tuple(response), self._residual, self._coef, free)
        gradient = np.empty(self._w.size + 1)
        gradient[:-1] = self._w - self._design.combine_rows(self._rows, self._coef, self._workers)
        gradient[-1] = -self._coef.sum()
        return free[:count], gradient

    def _take_step(self, response: _Response, free: Array, gradient: Array) -> None:
        """Move w and the bias along the Newton direction, as far as the line search says."""
        slopes = response.slope[free]
        # With no free row the bias has no curvature, and the line search sets its step.
        damping = 1e-12 * slopes.sum() if free.size else response.slope.max()
        narrow = self._w.size <= FACTOR_UP_TO_WIDTH
        solve = self._solve_by_cholesky if narrow else self._solve_by_cg
        direction = solve(self._rows[free], slopes, damping, -gradient)
        dw = direction[:-1]
        dbias = direction[-1]
        change = self._design.times(self._rows, dw, self._workers) + dbias
        products = float(self._w @ dw), float(dw @ dw), float(gradient @ direction)
        length = line_search(tuple(response), self._residual, change, *products)
        self._w += length * dw
        self._bias += length * dbias
        self._residual -= length * change

    def _solve_by_cholesky(self, rows: Array, slopes: Array, damping: float, right: Array) -> Array:
        """Return the Newton direction, or a diagonal approximation if the factorisation fails."""
        hessian = self._design.scatter_matrix(rows, slopes, self._workers)
        diagonal = hessian.reshape(-1)[:: right.size + 1]
        diagonal[:-1] += 1 + 1e-13 * diagonal[:-1]  # Stays definite after rounding.
        diagonal[-1] += damping
        _, direction, failed = dposv(hessian, right)
        return right / diagonal if failed else direction

    def _solve_by_cg(self, rows: Array, slopes: Array, damping: float, right: Array) -> Array:
        """Return a rough Newton direction, by conjugate gradients with a Jacobi preconditioner."""

        def hessian_times(v: Array) -> Array:
            pull = slopes * (self._design.times(rows, v[:-1], self._workers) + v[-1])
            by_w = v[:-1] + self._design.combine_rows(rows, pull, self._workers)
            return np.append(by_w, pull.sum() + damping * v[-1])

        diagonal = 1 + self._design.scatter_diagonal(rows, slopes)
        shape = (right.size, right.size)
        hessian = LinearOperator(shape, hessian_times, dtype=float)
        inverse = LinearOperator(shape, lambda v: v / diagonal, dtype=float)
        return cg(hessian, right, rtol=_CG_TOLERANCE, maxiter=_MAX_CG_STEPS, M=inverse)[0]


@compiled
def update_coefficients(response: tuple, residual: Array, coef: Array, free: Array) -> int:
    """Set `coef` from the residuals, list the free rows in `free`, and return their number."""
    anchor, slope, lower, upper = response
    count = 0
    for i in range(coef.size):
        b = anchor[i] + slope[i] * residual[i]
        coef[i] = min(max(b, lower[i]), upper[i])
        free[count] = i
        count += (lower[i] < b) & (b < upper[i])
    return count


@summing_helper
def _loss_derivatives(
    response: tuple, residual: Array, change: Array, length: float
) -> tuple[float, float]:
    """Return the loss's first and second derivative along a step."""
    anchor, slope, lower, upper = response
    first = second = 0.0
    for i in range(change.size):
        b = anchor[i] + slope[i] * (residual[i] - length * change[i])
        first -= min(max(b, lower[i]), upper[i]) * change[i]
        second += slope[i] * change[i] * change[i] * ((lower[i] < b) & (b < upper[i]))
    return first, second


@compiled
def line_search(
    response: tuple, residual: Array, change: Array, w_dw: float, dw_dw: float, start: float
) -> float:
    """Return the step length at which the derivative is zero, by Newton's method in a bracket.

    A step of length 1 lowers the residuals by `change`, shape (n_rows,), and moves w by dw. `w_dw`
    and `dw_dw` are dot products, and `start` is the derivative at length 0.
    """
    low = 0.0
    high = np.inf
    length = 1.0
    for _ in range(_MAX_LINE_STEPS):
        first, second = _loss_derivatives(response, residual, change, length)
        first = first + w_dw + length * dw_dw
        second = second + dw_dw
        if abs(first) <= _LINE_TOLERANCE * abs(start):
            return length
        low, high = (length, high) if first < 0 else (low, length)
        length -= first / second
        if not low < length < high:
            length = 4 * low if high == np.inf else (low + high) / 2
    return low
