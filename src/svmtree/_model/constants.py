"""The constants that decide what a fitted tree answers. Each model stores its own."""

import math
from typing import NamedTuple

import numpy as np

from svmtree._model.descent import Beam
from svmtree._utils.arrays import Array


class PredictionConstants(NamedTuple):
    """The defaults go into new models. Changing them leaves saved models as they were."""

    beam_width: float = math.log(1e4)  # How far a branch may trail the best and be followed.
    list_length: int = 8  # The most classes that enter the run-off.
    sharpness: float = 4.0  # Of the soft minimum over a class's pairwise margins.
    # A pair without a classifier gets a margin from the difference of its path scores.
    score_per_margin: float = 6.0
    largest_stand_in: float = 1.5
    tail: float = 8.0  # The log odds at which damping sets in.
    least_log_odds: float = -200.0  # Keeps every probability above zero.
    least_lead: float = 1e-9  # Keeps the winner's probability the largest after rounding.
    most_branches: int = 16  # That a row follows on one level. Zero sets no limit.
    size_cost: float = 1.0  # As in `Beam`, like the next.
    logistic: bool = False

    @property
    def beam(self) -> Beam:
        return Beam(
            self.beam_width, self.list_length, self.most_branches, self.size_cost, self.logistic
        )

    @property
    def evidence(self) -> tuple[float, float, float]:
        return self.sharpness, self.score_per_margin, self.largest_stand_in

    def damp(self, log_odds: Array) -> Array:
        """Shorten long odds: a class far behind wins more often than a softmax would allow."""
        return self.tail * np.arcsinh(log_odds / self.tail)


DEFAULT_CONSTANTS = PredictionConstants()
