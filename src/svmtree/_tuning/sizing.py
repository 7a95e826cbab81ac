"""Decide whether the winner is fitted exactly, or on landmarks."""

from typing import NamedTuple

from svmtree._training import sampling
from svmtree._tuning.candidates import Candidate

USUAL_LANDMARKS = 1000
# Rows times support vectors times the cost of a kernel value: some minutes on two cores. It is
# reckoned and not timed, so that the choice is the same on every machine.
_MOST_EXACT_WORK = 1e12


class Sizing(NamedTuple):
    """The facts about the data that decide between an exact fit and landmarks."""

    wish: int | str | None  # The estimator's `n_landmarks`.
    n_rows: int
    row_length: float
    in_parts: bool  # Whether the rows must not be gathered.

    def landmarks_for(self, candidate: Candidate, support_share: float) -> int | None:
        """Return the number of landmarks, or None for an exact fit.

        `support_share` is the expected share of the rows that become support vectors.
        """
        if candidate.gamma is None:
            return None
        if not isinstance(self.wish, str):
            return self.wish
        work = support_share * self.n_rows**2 * (self.row_length + 16)
        too_slow = self.n_rows > sampling.SAMPLE_ROWS and work > _MOST_EXACT_WORK
        return USUAL_LANDMARKS if self.in_parts or too_slow else None
