"""Corrected rows that the trees still get wrong, whose answers are looked up instead.

A row is known by two random projections, which an ONNX graph can compute too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

LEAD = 6.0  # Of the corrected class's score over all others.
_TOLERANCE = 1e-11  # Above the rounding of a projection, and far below any real difference.


@dataclass(frozen=True)
class Corrections:
    directions: Array  # Shape (n_features, 2).
    keys: Array  # Each row's projections, sorted by the first. Shape (n_rows, 2).
    classes: Array

    @classmethod
    def fit(cls, X: Matrix, classes: Array, sizes: Array) -> Self:
        """`sizes` has each feature's largest size, or infinity if it is not to be compared."""
        directions = np.random.default_rng(0).uniform(-1, 1, (sizes.size, 2)) / sizes[:, None]
        keys = X @ directions
        order = keys[:, 0].argsort()
        return cls(directions, keys[order], classes[order].astype(np.int64))

    def overrule(self, X: Matrix, scores: Array) -> None:
        """Put the corrected class far ahead in the scores of the rows that have one."""
        keys = X @ self.directions
        places = np.maximum(self.keys[:, 0].searchsorted(keys[:, 0] + _TOLERANCE) - 1, 0)
        rows = np.flatnonzero(np.abs(keys - self.keys[places]).max(1) <= _TOLERANCE)
        scores[rows, self.classes[places[rows]]] = scores[rows].max(1, initial=-np.inf) + LEAD

    def to_onnx(self, X: Tensor, n_classes: int) -> Tensor:
        """Mark each row's corrected class, if it has one. The shape is (n_samples, n_classes)."""
        keys = X @ self.directions
        places = (keys.cut(0, 1, 1) + _TOLERANCE).locate(self.keys[None, :, 0])
        stored = X.graph.op("Gather", self.keys, places.reshape(-1))
        is_equal = -(keys - stored).op("Abs").max() >= -_TOLERANCE
        return X.graph.op("Gather", self.classes, places).equals(np.arange(n_classes)) & is_equal

    def serialize(self) -> Content:
        return {"directions": self.directions, "keys": self.keys, "classes": self.classes}

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int, n_features: int) -> Self:
        keys = fields.array("keys", np.float64, None, 2)
        require(keys.size, "corrections")
        directions = fields.array("directions", np.float64, n_features, 2)
        return cls(directions, keys, fields.indices("classes", n_classes, len(keys)))
