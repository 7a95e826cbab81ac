"""Crammer and Singer's joint problem (JMLR 2001), the one solver here that sees many classes.

    minimise  1/2 sum_m |w_m|^2  +  sum_i C_i max_m ([m != y_i] + f_m(x_i) - f_{y_i}(x_i))

Every row has a constant feature of 1. In the dual, w_m = sum_i a_im x_i, where each row's
coefficients sum to zero, and none is above zero except a_{i, y_i} <= C_i. A step solves exactly for
one row's coefficients. The gap is primal less dual objective, relative to the primal.
"""

from typing import NamedTuple

import numpy as np

from svmtree._solvers.design import Design, add_row, row_dot
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper
from svmtree._utils.workers import Workers

_MAX_ROUNDS = 300  # The work limit.
_PASSES_PER_ROUND = 20  # At most. Measuring the gap reads every row, so it is not done each pass.
_SLICE_WORK = 5e7  # Multiply-adds in one compiled call, so that Ctrl-C is prompt.


class JointSolution(NamedTuple):
    """Each class's weights and bias, and the relative duality gap."""

    weights: Array  # A row for each class.
    bias: Array
    gap: float


def solve_linear(
    design: Design, classes: Array, costs: Array, tol: float, workers: Workers
) -> JointSolution:
    """Return the linear solution, whose weights have shape (n_classes, n_features).

    `classes` holds each row's class index, in rising order, and `costs` each row's C.
    """
    rows = np.arange(classes.size)
    W = np.zeros((classes[-1] + 1, design.width + 1))
    state = _State(classes, costs)
    for _ in range(_MAX_ROUNDS):
        for visits in state.plan_visits(design.row_length * len(W), workers):
            _run_linear_steps(design.arrays, design.squared_norms, state.arrays, visits, W)
        state.scores[:] = np.transpose([design.times(rows, w, workers) + w[-1] for w in W])
        gap = state.measure_gap()
        if gap <= tol:
            break
    return JointSolution(W[:, :-1], W[:, -1].copy(), gap)


def solve_kernel(
    K: Array, classes: Array, costs: Array, tol: float, workers: Workers
) -> JointSolution:
    """Return the solution on the kernel matrix K, whose weights have shape (n_classes, n_samples).

    `classes` and `costs` are as for `solve_linear`.
    """
    state = _State(classes, costs)
    by_class = np.zeros(state.scores.shape[::-1])
    for _ in range(_MAX_ROUNDS):
        for visits in state.plan_visits(2.0 * classes.size, workers):
            _run_kernel_steps(K, state.arrays, visits, by_class)
        state.scores[:] = by_class.T
        gap = state.measure_gap()
        if gap <= tol:
            break
    return JointSolution(state.coef.T, state.coef.sum(0), gap)


class _State:
    """The dual coefficients and the scores, each of shape (n_samples, n_classes)."""

    def __init__(self, classes: Array, costs: Array) -> None:
        n_classes = classes[-1] + 1
        self.coef = np.zeros((classes.size, n_classes))
        self.scores = np.zeros((classes.size, n_classes))
        self.arrays = (classes, costs, self.coef, np.empty(n_classes))
        self._own = (np.arange(classes.size), classes)
        self._costs = costs
        self._row_gaps = np.ones(classes.size)
        self._rng = np.random.default_rng(0)
        self._passes = 1

    def plan_visits(self, work_per_visit: float, workers: Workers) -> list[Array]:
        """Return a round's shuffled passes over the rows that are off their optimum or soon may be.

        They come in slices short enough to keep Ctrl-C prompt.
        """
        n_off_bounds = (self.coef < 0).sum(1) + (self.coef[self._own] < self._costs)
        between = n_off_bounds > 1
        active = (between | (self._row_gaps > 1e-9 * self._costs)).nonzero()[0]
        visits = self._rng.permuted(np.tile(active, (self._passes, 1)), axis=1).ravel()
        self._passes = min(self._passes + 2, _PASSES_PER_ROUND)
        workers.checkpoint()
        return np.array_split(visits, 1 + int(visits.size * work_per_visit / _SLICE_WORK))

    def measure_gap(self) -> float:
        """Return the relative duality gap, and keep each row's part of it for `plan_visits`."""
        slack = self.scores + 1
        slack[self._own] -= 1
        losses = self._costs * (slack.max(1) - self.scores[self._own])
        self._row_gaps = losses + (self.coef * slack).sum(1)
        return float(self._row_gaps.sum() / ((self.coef * self.scores).sum() / 2 + losses.sum()))


@helper
def _solve_row(state: tuple, i: int, curvature: float) -> None:
    """Solve for row i. The scratch array holds its scores before, and the change made after."""
    classes, costs, coef, values = state
    # The room under the bounds is a point on a simplex, found by Michelot's projection.
    for m in range(values.size):
        own = m == classes[i]
        values[m] = costs[i] * own - coef[i, m] + (values[m] + 1 - own) / curvature
    level = -np.inf
    count = 0
    for _ in range(values.size):
        total = -costs[i]
        above = 0
        for value in values:
            total += value * (value > level)
            above += value > level
        if above == count or above == 0:
            break
        level = total / above
        count = above
    for m in range(values.size):
        room = costs[i] if count == 1 and values[m] > level else max(values[m] - level, 0.0)
        new = costs[i] * (m == classes[i]) - room
        values[m] = new - coef[i, m]
        coef[i, m] = new


@compiled
def _run_linear_steps(X: tuple, norms: Array, state: tuple, visits: Array, W: Array) -> None:
    """Solve for each visited row in turn, keeping the weights W up to date."""
    values = state[3]
    for i in visits:
        for m in range(values.size):
            values[m] = row_dot(X, i, W[m]) + W[m, -1]
        _solve_row(state, i, norms[i] + 1)
        for m in range(values.size):
            if values[m] != 0:
                add_row(X, i, values[m], W[m])
                W[m, -1] += values[m]


@compiled
def _run_kernel_steps(K: Array, state: tuple, visits: Array, by_class: Array) -> None:
    """Solve for each visited row in turn, keeping all rows' scores `by_class` up to date."""
    values = state[3]
    for i in visits:
        for m in range(values.size):
            values[m] = by_class[m, i]
        _solve_row(state, i, K[i, i] + 1.0)
        for m in range(values.size):
            change = values[m]
            row = K[i]
            scores = by_class[m]
            for j in range(scores.size if change != 0 else 0):
                scores[j] += change * (row[j] + 1.0)
