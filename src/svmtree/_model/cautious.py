"""The model for rows of new sources or later dates, and each row's share of it."""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from svmtree._model.held_out import KnownSources
from svmtree._model.members import Member, deserialize_member
from svmtree._model.neighbours import RANKS, Neighbours
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

_LEAST_DISTANCE = 0.05  # In standard deviations. The map's rounding lies well below it.
_SNAP = 0.03  # A share so near to 0 or 1 becomes that, which spares the row one of the models.


@dataclass(frozen=True)
class Cautious:
    """Without members of its own, it is the main model at another temperature."""

    members: tuple[Member, ...]
    temperature: float
    # Where no column tells: the weight of each log distance in a logistic curve, and its bias.
    slopes: Array | None = None

    def share_rows(self, known: KnownSources, X: Matrix) -> Array:
        """Return each row's share of this model, shape (n_samples,)."""
        if known.gate:
            return 1.0 - known.gate.mark_known(X)
        distances = cast(Neighbours, known.neighbours).measure(X)
        return share_by_distance(distances, cast(Array, self.slopes))

    def share_in_onnx(self, known: KnownSources, X: Tensor) -> Tensor:
        """Return what `share_rows` does, in shape (n_samples, 1)."""
        if known.gate:
            return known.gate.to_onnx(X).op("Not").cast(np.float64)
        slopes = cast(Array, self.slopes)
        logs = (cast(Neighbours, known.neighbours).to_onnx(X) + _LEAST_DISTANCE).op("Log")
        curve = (logs @ slopes[:-1, None] + slopes[-1]).op("Sigmoid")
        return ((curve - _SNAP) / (1 - 2 * _SNAP)).clip(0.0, 1.0)

    def serialize(self) -> Content:
        members = [member.serialize() for member in self.members]
        return {"members": members, "temperature": self.temperature, "slopes": self.slopes}

    @classmethod
    def deserialize(
        cls, fields: Fields, known: KnownSources | None, n_classes: int, n_features: int
    ) -> Self:
        entries = fields.sections("members")
        members = tuple(deserialize_member(entry, n_classes, n_features) for entry in entries)
        temperature = fields.number("temperature", 1e-3, 1e3)
        if known and known.gate:
            return cls(members, temperature)
        slopes = fields.array("slopes", np.float64, RANKS.size + 1)
        require(known and known.neighbours and np.abs(slopes).max() < 1e6, "cautious model")
        return cls(members, temperature, slopes)


def log_distances(distances: Array) -> Array:
    return np.log(distances + _LEAST_DISTANCE)


def share_by_distance(distances: Array, slopes: Array) -> Array:
    """Return the cautious model's share, given what `Neighbours.measure` gives."""
    odds = (log_distances(distances) * slopes[:-1]).sum(1) + slopes[-1]
    curve = (1 + np.tanh(odds / 2)) / 2
    return np.clip((curve - _SNAP) / (1 - 2 * _SNAP), 0, 1)
