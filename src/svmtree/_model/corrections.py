"""Corrected rows that the trees still get wrong, whose answers are looked up instead.

A row is known by two random projections, which an ONNX graph can compute too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtree._predict.combine import Overrule
from svmtree._predict.plan import Plan
from svmtree._predict.rows import (
    Slot,
    as_sparse,
    make_filled,
)
from svmtree._predict.steps import AddProducts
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

    def lay_out(self, plan: Plan, X: Slot, scores: Slot) -> None:
        """Put the corrected class far ahead in the scores of the rows that have one."""
        projections = make_filled(plan, 0.0, 2)
        plan.add(AddProducts(as_sparse(plan, X), self.directions, 0, projections))
        firsts, seconds = self.keys.T
        plan.add(Overrule(projections, firsts, seconds, self.classes, _TOLERANCE, LEAD, scores))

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
