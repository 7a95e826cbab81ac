"""Constrained large-margin clustering (Liu et al., ICDM 2011) by the concave-convex procedure.

    minimise    |w|^2 / 2  +  lambda1 / n  sum_i max(0, 1 - |f_i|)
                           +  lambda2 / n  sum_{i < j in one group} max(0, -f_i f_j)
    subject to  |mean f| <= balance

Without the constraint, w = 0 and a bias of 1 would cost nothing. The pair sum equals
sum_g P_g M_g, where P_g and M_g add up the positive and negative parts of f over group g, so the
pairs are never listed. A step fixes the sign inside each |f_i| and linearises each product, which
leaves an SVM with two hinges on every row. The products are not bounded by their tangents, so the
step is shortened where it would overshoot.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmtree._solvers.learner import Learner, Problems, Stage, dual_bounds
from svmtree._utils.arrays import Array

_MAX_STEPS = 20  # Each solves an SVM.
_LEAST_GAIN = 1e-3  # Of the objective. A step that gains less ends the search.
_LENGTHS = 0.5 ** np.arange(12)  # Shares of a step. Trying them needs no further solve.


class Iterate(NamedTuple):
    """A decision function, with its margins on the problem's rows."""

    weights: Array  # One for each feature if the learner is linear, else for each row.
    bias: float
    margins: Array

    def move_towards(self, other: "Iterate", length: float) -> "Iterate":
        """Return the point that lies the share `length` of the way to `other`."""
        return Iterate(
            self.weights + length * (other.weights - self.weights),
            self.bias + length * (other.bias - self.bias),
            self.margins + length * (other.margins - self.margins),
        )


@dataclass(frozen=True)
class Clustering:
    """The clustering problem on some training rows."""

    learner: Learner
    rows: Array
    weights: Array  # A row of weight 2 counts as two rows.
    groups: Array  # -1 for a row that is in none.
    lambda1: float
    lambda2: float
    balance: float
    tol: float = 1e-3

    def iterate(self, signs: Array) -> Iterator[Iterate]:
        """Yield ever better solutions, starting with the balanced SVM of the given signs."""
        current = self.step(signs, np.zeros(signs.size))
        yield current
        value = self.objective(current)
        for _ in range(_MAX_STEPS):
            aim = self.step(np.where(current.margins >= 0, 1.0, -1.0), current.margins)
            trials = [current.move_towards(aim, length) for length in _LENGTHS]
            values = [self.objective(trial) for trial in trials]
            if not min(values) < value * (1 - _LEAST_GAIN):
                return
            current = trials[np.argmin(values)]
            yield current
            value = min(values)

    def objective(self, point: Iterate) -> float:
        """Return the value of the objective at `point`."""
        hinge = self.weights @ np.maximum(0, 1 - np.abs(point.margins))
        losses = self.lambda1 * hinge + self.lambda2 * self.pair_term(point.margins)
        dual = point.margins - point.bias
        norm = point.weights @ (point.weights if self.learner.linear else dual)
        return float(norm / 2 + losses / self.weights.sum())

    def pair_term(self, margins: Array) -> float:
        """Return the weighted sum of max(0, -f_i f_j) over the pairs within each group."""
        positive, negative = self._group_sums(margins)
        return float(positive @ negative)

    def step(self, signs: Array, margins: Array) -> Iterate:
        """Return the optimum with the signs fixed and the pair term linearised at `margins`."""
        n = signs.size
        shares = self.weights / self.weights.sum()
        sums = self._group_sums(margins)
        positive, negative = (self.lambda2 * shares * each[self.groups] for each in sums)
        lower, upper = dual_bounds(signs, self.lambda1 * shares)
        lower = np.append(lower, -negative)
        upper = np.append(upper, positive)
        # The constraint is two hinges on the mean row, at a price that no optimum would pay.
        price = (upper - lower).sum()
        lower = np.append(lower, [0, -price])
        upper = np.append(upper, [price, 0])
        targets = np.concatenate([signs, np.zeros(n), [-self.balance, self.balance]])
        places = np.concatenate([np.arange(n), np.arange(n), [n, n]])
        used = (upper > lower) | (np.arange(places.size) < n)
        solver = self.learner.solver_with_mean(self.rows, shares, places[used], targets[used])
        solution = solver.solve(lower[used], upper[used], self.tol)
        weights = solution.weights
        found = solution.margins
        if not self.learner.linear:
            by_place = np.bincount(places[used], weights, n + 1)
            weights = by_place[:n] + by_place[n] * shares
        mean = shares @ found[:n]
        shift = np.clip(mean, -self.balance, self.balance) - mean  # What the tolerance left.
        return Iterate(weights, solution.bias + shift, found[:n] + shift)

    def _group_sums(self, margins: Array) -> list[Array]:
        """Return P and M of each group, each with a last zero for the rows in no group."""
        parts = (self.weights * np.maximum(side * margins, 0) for side in (1, -1))
        return [np.append(np.bincount(self.groups + 1, part)[1:], 0) for part in parts]


def own_balance(learner: Learner, rows: Array, signs: Array, costs: Array) -> float:
    """Return |mean f| of the plain SVM for `signs`, which is the default bound on the balance.

    A tighter bound would forbid cutting off one class of many.
    """
    (found,) = learner.train(Problems.on_same_rows(rows, signs[None]), [Stage(costs, 1e-3)])
    return abs(float(np.average(found.margins, weights=costs[rows])))
