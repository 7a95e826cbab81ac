"""Tell from a row's source or date whether training knows it.

A gate reads the encoded features, so it decides alike in a batch, an explanation and a graph.
"""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from svmtree._features.row_keys import RowKeys
from svmtree._predict.combine import MarkRows
from svmtree._predict.gating import MarkOutside
from svmtree._predict.plan import Plan
from svmtree._predict.rows import (
    Slot,
    as_sparse,
    make_dense,
    take_columns,
)
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, to_dense
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor


@dataclass(frozen=True)
class SourceGate:
    """The features from `start` up to `stop` are the source's, and `sources` their sorted keys."""

    start: int
    stop: int
    keys: RowKeys
    sources: Array

    @classmethod
    def fit(cls, X: Matrix, rows: Array, features: range) -> Self:
        """Remember the sources of some `rows`."""
        own = X[:, features.start : features.stop]
        own = to_dense(own) if len(features) == 1 else own
        keys = RowKeys.fit(own, rows, np.ones(len(features), bool))
        return cls(features.start, features.stop, keys, np.unique(keys.compute(own)[rows]))

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        """Return 1 for each new row, and 0 for each known one."""
        own = take_columns(plan, as_sparse(plan, X), np.arange(self.start, self.stop))
        places = self.keys.lay_out_places(plan, own, self.sources)
        out = plan.space("f8")
        plan.add(MarkRows(places._replace(widths=(1,)), -1, out))
        return out

    def to_onnx(self, X: Tensor) -> Tensor:
        """Return whether each row is known, in shape (n_samples, 1)."""
        keys = self.keys.to_onnx(X.cut(self.start, self.stop, 1))
        places = RowKeys.locate_in_onnx(keys, self.sources)
        return places.reshape(-1, 1) >= 0

    def serialize(self) -> Content:
        return vars(self) | {"keys": self.keys.serialize()}

    @classmethod
    def deserialize(cls, fields: Fields, n_features: int) -> Self:
        start = fields.whole("start", 0, n_features - 1)
        stop = fields.whole("stop", start + 1, n_features)
        sources = fields.array("sources", np.uint64, None)
        require(sources.size, "sources")
        return cls(start, stop, RowKeys.deserialize(fields.section("keys"), stop - start), sources)


@dataclass(frozen=True)
class TimeGate:
    """The feature that holds the day, and its range in training."""

    feature: int
    first: float
    last: float

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        days = make_dense(plan, take_columns(plan, X, np.array([self.feature])))
        out = plan.space("f8")
        plan.add(MarkOutside(days, self.first, self.last, out))
        return out

    def to_onnx(self, X: Tensor) -> Tensor:
        days = X.columns([self.feature])
        return (days >= self.first) & (-days >= -self.last)

    def serialize(self) -> Content:
        return dict(vars(self))

    @classmethod
    def deserialize(cls, fields: Fields, n_features: int) -> Self:
        feature = fields.whole("feature", 0, n_features - 1)
        return cls(feature, fields.number("first"), fields.number("last"))


Gate: TypeAlias = SourceGate | TimeGate


def deserialize_gate(fields: Fields, n_features: int) -> Gate:
    if fields.has("sources"):
        return SourceGate.deserialize(fields, n_features)
    return TimeGate.deserialize(fields, n_features)
