"""Hold each feature within its range in training.

Far from all support vectors a kernel tree gives one answer, whatever the row's other features say.
The range's edge is the nearest place about which the training rows tell anything.
"""

from typing import NamedTuple, Self

import numpy as np

from svmtree._features.blurring import round_outwards
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.rows import Slot, make_dense
from svmtree._predict.steps import Clip
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, batch_slices, to_dense
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

_CHUNK_VALUES = 1 << 18


class Limits(NamedTuple):
    """Both have shape (n_features,)."""

    lows: Array
    highs: Array

    @classmethod
    def fit(cls, X: Matrix, rows: Array) -> Self:
        return cls(*round_outwards(*find_ranges(X, rows)))

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        out = plan.space("f8", ROWS, self.lows.size)
        plan.add(Clip(make_dense(plan, X), self.lows, self.highs, plan.registers, out))
        return out

    def to_onnx(self, X: Tensor) -> Tensor:
        return X.op("Max", self.lows).op("Min", self.highs)

    def serialize(self) -> Content:
        return self._asdict()

    @classmethod
    def deserialize(cls, fields: Fields, n_features: int) -> Self:
        lows, highs = (fields.array(key, np.float64, n_features) for key in cls._fields)
        require((lows <= highs).all(), "limits")
        return cls(lows, highs)


def find_ranges(X: Matrix, rows: Array) -> tuple[Array, Array]:
    """Return each feature's lowest and highest value in some rows, without a copy of them all."""
    parts = batch_slices(rows.size, _CHUNK_VALUES / X.shape[1])
    chunks = (to_dense(X[rows[part]]) for part in parts)
    ends = np.array([[own.min(0), own.max(0)] for own in chunks], float)
    return ends[:, 0].min(0), ends[:, 1].max(0)
