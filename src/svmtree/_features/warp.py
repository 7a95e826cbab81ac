"""The pipeline step of the learned metric: a monotone, piecewise-linear function of each column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.routine import apply_stages
from svmtree._predict.rows import (
    Slot,
    make_dense,
)
from svmtree._predict.steps import Interpolate, RequireFinite
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor


@dataclass(frozen=True)
class Warp:
    """Maps column `columns[k]` along the line through `knots[k]` and `heights[k]`.

    Both have shape (width, n_knots), and a column with fewer knots repeats its last. The line is
    level beyond its ends. A steep stretch is a learned threshold, and a flat column is left out.
    """

    columns: Array
    knots: Array
    heights: Array

    @property
    def width(self) -> int:
        return self.columns.size

    def transform(self, X: Matrix) -> Array:
        return apply_stages(self.lay_out, X)

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        X = make_dense(plan, X)
        out = plan.space("f8", ROWS, self.width)
        plan.add(RequireFinite(X.flat(), plan.registers))
        plan.add(Interpolate(X, self.columns, self.knots, self.heights, out))
        return out

    @cached_property
    def ranges(self) -> tuple[Array, Array, Array]:
        """Each column that is read, with the lowest and the highest knot of all its curves."""
        order = self.columns.argsort(kind="stable")
        columns, firsts = np.unique(self.columns[order], return_index=True)
        low = np.minimum.reduceat(self.knots[order, 0], firsts)
        return columns, low, np.maximum.reduceat(self.knots[order, -1], firsts)

    def place_rows(self, X: Array, rng: np.random.Generator) -> None:
        own = self.columns < X.shape[1]
        drawn = rng.integers(self.knots.shape[1], size=len(X))
        X[:, self.columns[own]] = self.knots[own][:, drawn].T

    def output_names(self, names: list[str]) -> list[str]:
        return [names[column] for column in self.columns]

    def to_onnx(self, X: Tensor) -> Tensor:
        X = X.columns(self.columns).op("Max", self.knots[:, 0]).op("Min", self.knots[:, -1])
        runs = np.diff(self.knots, append=self.knots[:, -1:])
        rises = np.diff(self.heights, append=self.heights[:, -1:])
        slopes = np.divide(rises, runs, out=np.zeros(runs.shape), where=runs > 0)
        places = X.locate(self.knots)
        knot = X.graph.op("Gather", self.knots.ravel(), places)
        height = X.graph.op("Gather", self.heights.ravel(), places)
        slope = X.graph.op("Gather", slopes.ravel(), places)
        return (X - knot) * slope + height

    def serialize(self) -> Content:
        return {
            "kind": "warp",
            "columns": self.columns,
            "knots": self.knots,
            "heights": self.heights,
        }

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        columns = fields.indices("columns", width, None)
        knots = fields.array("knots", np.float64, columns.size, None)
        require(knots.size and (knots[:, 1:] >= knots[:, :-1]).all(), "knots")
        return cls(columns, knots, fields.array("heights", np.float64, *knots.shape))
