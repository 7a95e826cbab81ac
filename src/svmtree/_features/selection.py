"""The pipeline steps that give a tree only some of the features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svmtree._features.scaler import Scaler
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.rows import (
    Slot,
    take_columns,
    through_python,
)
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, to_dense
from svmtree._utils.fields import Fields
from svmtree._utils.onnx_graph import Tensor


@dataclass(frozen=True)
class Selection:
    """Keeps the features from `start` up to `stop`."""

    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start

    def transform(self, X: Matrix) -> Matrix:
        return X[:, self.start : self.stop]

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        return take_columns(plan, X, np.arange(self.start, self.stop))

    def output_names(self, names: list[str]) -> list[str]:
        return names[self.start : self.stop]

    def to_onnx(self, X: Tensor) -> Tensor:
        return X.cut(self.start, self.stop, 1)

    def serialize(self) -> Content:
        return {"kind": "selection", "start": self.start, "stop": self.stop}

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        start = fields.whole("start", 0, width)
        return cls(start, fields.whole("stop", start, width))


@dataclass(frozen=True)
class Omission:
    """Leaves some features out, such as those of a source column, and may rescale the others."""

    omitted: Array
    n_features: int
    factors: Array | None = None

    @cached_property
    def kept(self) -> Array:
        return np.setdiff1d(np.arange(self.n_features), self.omitted)

    @property
    def width(self) -> int:
        return self.kept.size

    def transform(self, X: Matrix) -> Matrix:
        if self.factors is None:
            return X[:, self.kept]
        return to_dense(X[:, self.kept]) * self.factors

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        if self.factors is None:
            return take_columns(plan, X, self.kept)
        return through_python(plan, self.transform, X, plan.space("f8", ROWS, self.width))

    def restrict(self, scaler: Scaler) -> Scaler | None:
        """Return what the numbers that are kept have gone through, given that for all of them."""
        if self.factors is not None or scaler.scale.size != scaler.width:
            return None
        own = self.kept[self.kept < scaler.width]
        return Scaler(
            own.size, False, np.resize(scaler.offset, scaler.width)[own], scaler.scale[own]
        )

    def output_names(self, names: list[str]) -> list[str]:
        return [names[feature] for feature in self.kept]

    def to_onnx(self, X: Tensor) -> Tensor:
        own = X.columns(self.kept)
        return own if self.factors is None else own * self.factors

    def serialize(self) -> Content:
        return {"kind": "omission", "omitted": self.omitted, "factors": self.factors}

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        step = cls(fields.indices("omitted", width, None), width)
        if fields.has("factors"):
            return cls(step.omitted, width, fields.array("factors", np.float64, step.width))
        return step
