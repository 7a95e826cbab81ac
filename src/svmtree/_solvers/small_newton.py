"""Newton's method as in `newton`, wholly in compiled code, for a problem of few narrow rows."""

import math

import numpy as np

from svmtree._solvers.base import relative_gaps
from svmtree._solvers.design import add_row, row_dot
from svmtree._solvers.newton import MAX_STEPS, STEEPEST, line_search, update_coefficients
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper, summing_helper


def allocate_scratch(n_rows: int, width: int) -> tuple[Array, Array, Array]:
    """Return working memory for `solve_newton`: values by row, three vectors and the Hessian."""
    return np.empty((5, n_rows)), np.empty((3, width + 1)), np.empty((width + 1, width + 1))


@summing_helper
def _dot(a: Array, b: Array, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += a[k] * b[k]
    return total


@helper
def _set_response(
    response: tuple, problem: tuple, coef: Array, squared: bool, steepness: float
) -> None:
    anchor, slope, floor, ceiling = response
    _, _, lower, upper, _ = problem
    for i in range(coef.size):
        anchor[i] = 0.0 if squared else coef[i]
        slope[i] = (2 if squared else steepness) * (upper[i] - lower[i])
        floor[i] = -np.inf if squared and lower[i] < 0 else lower[i]
        ceiling[i] = np.inf if squared and upper[i] > 0 else upper[i]


@helper
def _find_direction(
    X: tuple, rows: Array, slope: Array, free: Array, vectors: Array, H: Array
) -> None:
    """Solve for the Newton direction, by a Cholesky factorisation of the Hessian's lower half."""
    gradient = vectors[0]
    direction = vectors[1]
    z = vectors[2]
    size = len(H)
    for a in range(size):
        for b in range(a + 1):
            H[a, b] = a == b and a < size - 1
    for i in free:
        for a in range(size):
            z[a] = a == size - 1
        add_row(X, rows[i], 1.0, z)
        for a in range(size):
            factor = slope[i] * z[a]
            line = H[a]
            for b in range(a + 1):
                line[b] += factor * z[b]
    # With no free row the bias has no curvature, and the line search sets its step.
    for value in slope[: 0 if free.size else slope.size]:
        H[-1, -1] = max(H[-1, -1], value)
    for a in range(size):
        for b in range(a):
            H[a, b] = (H[a, b] - _dot(H[a], H[b], b)) / H[b, b]
        H[a, a] = math.sqrt(max(H[a, a] - _dot(H[a], H[a], a), 1e-13 * H[a, a]))
        direction[a] = (-gradient[a] - _dot(H[a], direction, a)) / H[a, a]
    for a in range(size - 1, -1, -1):
        direction[a] /= H[a, a]
        for b in range(a):
            direction[b] -= H[a, b] * direction[a]


@compiled
def solve_newton(
    X: tuple, problem: tuple, state: tuple, free: Array, squared: bool, tol: float, scratch: tuple
) -> tuple[float, int]:
    """Improve `state`, which is that of `coordinate`, and return the gap and the steps taken."""
    rows, _, lower, upper, norms = problem
    w, coef, residual, bias, _ = state
    by_row, vectors, hessian = scratch
    n = rows.size
    width = w.size
    gradient = vectors[0]
    direction = vectors[1]
    response = (by_row[0][:n], by_row[1][:n], by_row[2][:n], by_row[3][:n])
    change = by_row[4][:n]
    stiffness = (_dot(upper, norms, n) - _dot(lower, norms, n)) / n
    steepness = 300 / max(stiffness, 600)
    total = 0
    steps = 0
    gap = np.inf
    _set_response(response, problem, coef, squared, steepness)
    for _ in range(2 * MAX_STEPS):
        count = update_coefficients(response, residual, coef, free)
        for a in range(width + 1):
            gradient[a] = w[a] if a < width else 0.0
        for i in range(n):
            if coef[i] != 0:
                add_row(X, rows[i], -coef[i], gradient)
                gradient[width] -= coef[i]
        norm = _dot(w, w, width)
        mismatch = _dot(gradient, gradient, width)
        gap, unsolved = relative_gaps(
            residual, coef, lower, upper, squared, bias[0], norm, mismatch
        )
        if not gap > tol:
            break
        if steps and not squared and unsolved <= gap * 0.5:
            steepness = min(steepness * max(2, 12 / steps), STEEPEST)
            steps = 0
            _set_response(response, problem, coef, squared, steepness)
            continue
        _find_direction(X, rows, response[1], free[:count], vectors, hessian)
        for i in range(n):
            change[i] = row_dot(X, rows[i], direction) + direction[width]
        w_dw = _dot(w, direction, width)
        dw_dw = _dot(direction, direction, width)
        length = line_search(
            response, residual, change, w_dw, dw_dw, _dot(gradient, direction, width + 1)
        )
        for a in range(width):
            w[a] += length * direction[a]
        for i in range(n):
            residual[i] -= length * change[i]
        bias[0] += length * direction[width]
        total = total + 1
        steps = steps + 1
    return gap, total
