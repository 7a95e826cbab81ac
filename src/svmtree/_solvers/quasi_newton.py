"""The solver for rows that it never sees: preconditioned L-BFGS on the squared hinge's primal.

It asks for the loss and its gradient at one point after another, so one pass over the rows can
serve many solvers. The gap is the gain that it expects of its next step, relative to the objective.
"""

from collections import deque
from collections.abc import Callable, Generator

import numpy as np

from svmtree._solvers.design import add_row, row_dot
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled

HISTORY = 12  # Steps remembered. Each costs two vectors as long as w, for every problem.
_MOST_PASSES = 200  # The work limit: each evaluation reads all the rows.

# Yields w with the bias appended, and is sent the loss's gradient with the loss appended.
Steps = Generator[Array, Array, None]


class QuasiNewton:
    """L-BFGS for one problem. `point` is the best w so far, with the bias appended."""

    def __init__(self, start: Array, precondition: Callable[[Array], Array]) -> None:
        self.point = start
        self.gap = np.inf
        self._precondition = precondition
        self._history: deque[tuple[Array, Array, float]] = deque(maxlen=HISTORY)

    def steps(self, tol: float) -> Steps:
        """Yield the points to evaluate, until the gap is within `tol` or the passes run out.

        A point has shape (n_features + 1,).
        Send back its `add_losses` totals, shape (n_features + 2,).
        """
        value, gradient = _add_penalty(self.point, (yield self.point))
        length = 1.0
        for _ in range(_MOST_PASSES):
            direction = self._find_direction(gradient)
            self.gap = -float(gradient @ direction) / 2 / value if value else 0.0
            if not self.gap > tol:
                return
            trial = self.point + length * direction
            new_value, new_gradient = _add_penalty(trial, (yield trial))
            # The objective is convex, so even a step that overshoots shows true curvature.
            self._record_step(trial - self.point, new_gradient - gradient)
            if new_value < value:
                self.point = trial
                value = new_value
                gradient = new_gradient
                length = 1.0
            else:
                length /= 2

    def _record_step(self, step: Array, change: Array) -> None:
        """Add a step and its change of gradient to the history, if the curvature is positive."""
        curvature = float(step @ change)
        if curvature > 0:
            self._history.append((step, change, curvature))

    def _find_direction(self, gradient: Array) -> Array:
        """Return the search direction, by the two-loop recursion."""
        direction = -gradient
        shares = []
        for step, change, curvature in reversed(self._history):
            shares.append(step @ direction / curvature)
            direction = direction - shares[-1] * change
        direction = self._precondition(direction)
        if self._history:
            _, change, curvature = self._history[-1]
            direction *= curvature / (change @ self._precondition(change))
        for (step, change, curvature), share in zip(self._history, reversed(shares), strict=True):
            direction += (share - change @ direction / curvature) * step
        return direction


def _add_penalty(point: Array, totals: Array) -> tuple[float, Array]:
    """Return the objective and its gradient: the loss's totals with |w|^2 / 2 added."""
    w = point[:-1]
    return float(totals[-1] + w @ w / 2), totals[:-1] + np.append(w, 0)


@compiled
def add_losses(X: tuple, rows: Array, costs: Array, w: Array, bias: float, totals: Array) -> None:
    """Add the rows' squared hinge to `totals`: the gradient by w, by the bias, and then the loss.

    `totals` has shape (n_features + 2,), and `costs` carry their rows' signs.
    """
    for k in range(rows.size):
        sign = 1.0 if costs[k] > 0 else -1.0
        short = 1 - sign * (row_dot(X, rows[k], w) + bias)
        if not short <= 0:
            add_row(X, rows[k], -2 * costs[k] * short, totals)
            totals[-2] -= 2 * costs[k] * short
            totals[-1] += sign * costs[k] * short * short
