"""What every solver offers."""

from typing import NamedTuple, Protocol

from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled

NO_LIMIT = 2**62  # A step count that is never reached, and still fits int64.


class Solution(NamedTuple):
    """The result of one two-class problem."""

    weights: Array  # One for each row from a kernel solver, for each feature from a linear one.
    bias: float
    margins: Array  # f on the problem's own rows.
    gap: float  # Compared with `tol`: see each solver. Above it, the work limit was reached.
    steps: int = 0


class Solver(Protocol):
    """A solver for one two-class problem. Each call starts from the previous solution."""

    def solve(self, lower: Array, upper: Array, tol: float) -> Solution:
        """Return the solution for these bounds on the coefficients, each of shape (n_rows,)."""
        ...


@compiled
def relative_gaps(
    residual: Array,
    coef: Array,
    lower: Array,
    upper: Array,
    squared: bool,
    bias: float,
    squared_norm: float,
    mismatch: float,
) -> tuple[float, float]:
    """Return the gap, and the part of it due to w and the bias not matching the coefficients.

    `residual` is t - f, `squared_norm` is |w|^2, and `mismatch` is |w - X'coef|^2.

    The coefficients sum to zero only in the limit. What remains is charged as if the bias were off
    by its own size and a whole margin more.
    """
    primal = squared_norm / 2
    gap = mismatch / 2
    total = 0.0
    for i in range(coef.size):
        r = residual[i]
        b = coef[i]
        loss = (upper[i] if r > 0 else lower[i]) * r
        if squared:
            loss *= abs(r)
            if b != 0:
                gap += b * b / (4 * (upper[i] if b > 0 else -lower[i]))
        primal += loss
        gap += loss - b * r
        total += b
    imbalance = abs(total) * (1 + abs(bias))
    if primal == 0:
        return 0.0, 0.0
    return (gap + imbalance) / primal, (mismatch / 2 + imbalance) / primal
