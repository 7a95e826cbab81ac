"""The pipeline step that adds differences, ratios and products of pairs of numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, to_dense
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

DIFFERENCE, RATIO, PRODUCT = range(3)
TINY = 1e-100  # Keeps a ratio of zeros finite.
LARGEST = 1e70  # Of a number that is crossed, so that no product is refused as too large.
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
        with np.errstate(over="ignore", invalid="ignore"):
            own = np.clip(X[:, self.pairs] * self.scales + self.shifts, -LARGEST, LARGEST)
        a, b = own[..., 0], own[..., 1]
        return np.choose(self.kinds, [a - b, a / (np.abs(a) + np.abs(b) + TINY), a * b])

    def transform(self, X: Matrix) -> Array:
        X = to_dense(X)
        return np.hstack([X, self.cross(X)])

    def output_names(self, names: list[str]) -> list[str]:
        crossed = zip(self.kinds, self.pairs, strict=True)
        return names + [_SIGNS[kind].join([names[a], names[b]]) for kind, (a, b) in crossed]

    def to_onnx(self, X: Tensor) -> Tensor:
        a, b = (
            (X.columns(self.pairs[:, k]) * self.scales[:, k] + self.shifts[:, k]).clip(
                -LARGEST, LARGEST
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
