"""A coarse map of the training rows, by which a row of a known source shows without any column.

Support vectors will not do for that: deep inside a class, they are far from every row.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from svmtree._predict.gating import BLOCK, FARTHEST, MeasureNeighbours, Project
from svmtree._predict.plan import ONE, ROWS, Plan
from svmtree._predict.routine import Routine, apply_stages
from svmtree._predict.rows import (
    Slot,
    make_dense,
)
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

RANKS = np.array([1, 3, 32])  # Of the neighbours that are measured.


@dataclass(frozen=True)
class Neighbours:
    """Standardised training rows, or the means of a few, projected on random directions."""

    centre: Array  # Shape (n_features,).
    directions: Array  # Shape (n_features, width), with the standardising folded in.
    rows: Array  # The points, shape (n_points, width).
    pooled: bool = False  # Whether each point is a mean, and no training row.

    def project(self, X: Matrix) -> Array:
        """Return the rows' places on the map, shape (n_samples, width)."""
        return apply_stages(self._lay_out_places, X)

    def measure(self, X: Matrix) -> Array:
        """Return each row's distances from its neighbours of `RANKS`, shape (n_samples, 3)."""
        return self._routine(X)[0]

    def lay_out(self, plan: Plan, X: Slot) -> tuple[Slot]:
        return plan.share((X, id(self)), partial(self._lay_out_distances, plan, X))

    def _lay_out_distances(self, plan: Plan, X: Slot) -> tuple[Slot]:
        out = plan.space("f8", ROWS, RANKS.size)
        room = plan.space("f4", BLOCK * ONE), plan.space("f4", (self._ranks[-1] + 1) * ONE)
        plan.add(
            MeasureNeighbours(self._lay_out_places(plan, X), self._blocks, self._ranks, *room, out)
        )
        return (out,)

    def _lay_out_places(self, plan: Plan, X: Slot) -> Slot:
        width = self.directions.shape[1]
        out = plan.space("f4", ROWS, width)
        sums = plan.space("f8", width * ONE)
        plan.add(Project(make_dense(plan, X), self.centre, self.directions, sums, out))
        return out

    @cached_property
    def _routine(self) -> Routine:
        return Routine(self.lay_out)

    def to_onnx(self, X: Tensor) -> Tensor:
        """Return what `measure` does."""
        X.graph.expect(len(self.rows))
        own = ((X - self.centre) @ self.directions).clip(-FARTHEST, FARTHEST)
        points = X.graph.op("Identity", self.rows.T).cast(np.float64)
        squares = (own * own).sum() + (points * points).sum(0) - own @ points * 2.0
        nearest, _ = X.graph.ops("TopK", 2, [squares, [self._ranks[-1] + 1]], {"largest": 0})
        return nearest.columns(self._ranks).op("Max", 0.0).op("Sqrt")

    @property
    def _ranks(self) -> Array:
        return np.minimum(RANKS, len(self.rows)) - 1

    @cached_property
    def _blocks(self) -> Array:
        """The points in shape (n_blocks * width, `BLOCK`), filled up with ones beyond reach."""
        padding = ((0, -len(self.rows) % BLOCK), (0, 0))
        points = np.pad(self.rows.astype(np.float32), padding, constant_values=1e3 * FARTHEST)
        return points.reshape(-1, BLOCK, points.shape[1]).transpose(0, 2, 1).reshape(-1, BLOCK)

    def serialize(self) -> Content:
        return {name: getattr(self, name) for name in ("centre", "directions", "rows", "pooled")}

    @classmethod
    def deserialize(cls, fields: Fields, n_features: int) -> Self:
        directions = fields.array("directions", np.float64, n_features, None)
        rows = fields.array("rows", np.float16, None, directions.shape[1])
        require(rows.size, "neighbours")
        pooled = fields.has("pooled") and fields.value("pooled", bool)
        return cls(fields.array("centre", np.float64, n_features), directions, rows, pooled)
