"""The pipeline step that adds differences, ratios and products of pairs of numbers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.routine import apply_stages
from svmtree._predict.rows import (
    Slot,
    make_dense,
)
from svmtree._predict.steps import LARGEST_CROSSED, TINY, AppendCrosses
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

_SIGNS = (" - ", " / ", " * ")


@dataclass(frozen=True)
class Crosses:
    """Appends a column for each pair. A ratio is a / (|a| + |b|), which stays finite."""

    n_features: int
    kinds: Array
    pairs: Array  # The columns, shape (n_crosses, 2), like the next two.
    scales: Array  # With `shifts`, they give the numbers their own units again.
    shifts: Array

    @property
    def width(self) -> int:
        return self.n_features + self.kinds.size

    def cross(self, X: Array) -> Array:
        """Return only the new columns."""
        own = replace(self, n_features=X.shape[1])
        return apply_stages(own.lay_out, X)[:, X.shape[1] :]

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        out = plan.space("f8", ROWS, self.width)
        plan.add(
            AppendCrosses(
                make_dense(plan, X), self.kinds, self.pairs, self.scales, self.shifts, out
            )
        )
        return out

    def output_names(self, names: list[str]) -> list[str]:
        crossed = zip(self.kinds, self.pairs, strict=True)
        return names + [_SIGNS[kind].join([names[a], names[b]]) for kind, (a, b) in crossed]

    def to_onnx(self, X: Tensor) -> Tensor:
        a, b = (
            (X.columns(self.pairs[:, k]) * self.scales[:, k] + self.shifts[:, k]).clip(
                -LARGEST_CROSSED, LARGEST_CROSSED
            )
            for k in range(2)
        )
        every = X.graph.op("Concat", a - b, a / (a.op("Abs") + b.op("Abs") + TINY), a * b, axis=1)
        chosen = every.columns(self.kinds * self.kinds.size + np.arange(self.kinds.size))
        return X.op("Concat", chosen, axis=1)

    def serialize(self) -> Content:
        names = ("kinds", "pairs", "scales", "shifts")
        return {"kind": "crosses"} | {name: getattr(self, name) for name in names}

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        kinds = fields.indices("kinds", len(_SIGNS), None)
        require(kinds.size, "crosses")
        scales, shifts = (fields.array(n, np.float64, kinds.size, 2) for n in ("scales", "shifts"))
        return cls(width, kinds, fields.indices("pairs", width, kinds.size, 2), scales, shifts)
