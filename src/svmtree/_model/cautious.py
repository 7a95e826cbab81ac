"""The model for rows of new sources or later dates, and each row's share of it."""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from svmtree._model.held_out import KnownSources
from svmtree._model.members import Member, deserialize_member
from svmtree._model.neighbours import RANKS, Neighbours
from svmtree._predict.gating import LEAST_DISTANCE, SNAP, ShareByDistance
from svmtree._predict.plan import Plan, run_stage
from svmtree._predict.rows import (
    Slot,
)
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor


@dataclass(frozen=True)
class Cautious:
    """Without members of its own, it is the main model at another temperature."""

    members: tuple[Member, ...]
    temperature: float
    # Where no column tells: the weight of each log distance in a logistic curve, and its bias.
    slopes: Array | None = None

    def lay_out_shares(self, known: KnownSources, plan: Plan, X: Slot, held: Slot) -> Slot:
        """Return each row's share of this model. `held` has the features within their limits."""
        if known.gate:
            return known.gate.lay_out(plan, X)
        (distances,) = cast(Neighbours, known.neighbours).lay_out(plan, held)
        shares = plan.space("f8")
        plan.add(ShareByDistance(distances, cast(Array, self.slopes), shares))
        return shares

    def share_in_onnx(self, known: KnownSources, X: Tensor, held: Tensor) -> Tensor:
        """Return each row's share, in shape (n_samples, 1)."""
        if known.gate:
            return known.gate.to_onnx(X).op("Not").cast(np.float64)
        slopes = cast(Array, self.slopes)
        logs = (cast(Neighbours, known.neighbours).to_onnx(held) + LEAST_DISTANCE).op("Log")
        curve = (logs @ slopes[:-1, None] + slopes[-1]).op("Sigmoid")
        return ((curve - SNAP) / (1 - 2 * SNAP)).clip(0.0, 1.0)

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
    return np.log(distances + LEAST_DISTANCE)


def share_by_distance(distances: Array, slopes: Array) -> Array:
    """Return the cautious model's share, given what `Neighbours.measure` gives."""
    shares = np.empty(len(distances))
    run_stage(ShareByDistance(distances, slopes, shares))
    return shares
