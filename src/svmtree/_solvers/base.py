"""What every solver offers."""

from typing import NamedTuple, Protocol

from svmtree._utils.arrays import Array

NO_LIMIT = 2**62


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
