"""Centre and scale features. This step ends every pipeline, and gives float32 rows.

Centring comes first and in float64, so a large constant in a feature costs no precision.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from svmtree._features.blurring import blur_quantiles
from svmtree._predict.plan import ALL_ROWS, ONE, ROWS, Plan
from svmtree._predict.rows import (
    Slot,
    as_sparse,
    get_capacity,
    make_dense,
    make_sparse,
    through_python,
)
from svmtree._predict.steps import ScaleDense, ScaleSparse
from svmtree._utils.archive import Content
from svmtree._utils.arrays import (
    Array,
    Matrix,
    SparseMatrix,
    as_csr,
    batch_slices,
    issparse,
    take_evenly,
    to_dense,
)
from svmtree._utils.checks import extreme_value_error
from svmtree._utils.csr import Csr, Rows, as_matrix
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

# Narrower or fuller data is quicker as dense rows, which need no indices.
_SPARSE_FROM_WIDTH = 100
_SPARSE_UP_TO_DENSITY = 0.1
_DENSITY_OF = 256  # Rows sampled to tell sparse data from dense.
_MEDIAN_OF = 63  # Rows sampled. The centre only has to lie among the data.
_CHUNK_VALUES = 1 << 15  # A chunk's float64 copy stays in the second-level cache.
LARGEST = 1e17  # Squared distances between such rows still fit float32.


@dataclass(frozen=True)
class Scaler:
    """Maps x to (x - offset) * scale, and then multiplies a dense row by any `rotation`.

    `offset` and `scale` have shape (width,), or (1,) for one number that serves all features.
    """

    width: int
    sparse: bool  # Whether the result is a `Csr`.
    offset: Array = field(default_factory=lambda: np.zeros(1))
    scale: Array = field(default_factory=lambda: np.ones(1))
    rotation: Array | None = None

    def transform(self, X: Matrix, rows: Array | None = None, dtype: type = np.float32) -> Rows:
        """Return some rows of `X`, all by default. Overflow gives infinity, and NaN stays."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.sparse:
                return self._scale_sparse(X, rows, dtype)
            return self._scale_dense(X, rows, dtype)

    def lay_out(self, plan: Plan, X: Slot, is_bounded: bool) -> Slot:
        """Return the rows that a tree takes. Only a bounded one can go on if they overflow."""
        checks = is_bounded, plan.registers
        if not self.sparse:
            out = plan.space("f4", ROWS, self.width)
            offset, scale = (np.resize(each, self.width) for each in (self.offset, self.scale))
            rotation = np.empty((0, 0)) if self.rotation is None else self.rotation
            sums = plan.space("f8", self.width * ONE)
            plan.add(ScaleDense(make_dense(plan, X), offset, scale, rotation, sums, *checks, out))
            return out
        X = as_sparse(plan, X)
        if self._shifts:
            capacity = get_capacity(X) + np.count_nonzero(self.offset) * ALL_ROWS
            X = through_python(plan, self._shift_sparse, X, make_sparse(plan, capacity, self.width))
        values = plan.space("f8", get_capacity(X))
        plan.add(ScaleSparse(X, self.scale, *checks, values))
        return X._replace(values=values)

    def to_onnx(self, X: Tensor) -> Tensor:
        centred = X - self.offset if self._shifts else X
        scaled = centred * self.scale
        return scaled if self.rotation is None else scaled @ self.rotation

    def serialize(self) -> Content:
        return {
            "sparse": self.sparse,
            "offset": self.offset,
            "scale": self.scale,
            "rotation": self.rotation,
        }

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        offset = fields.array("offset", np.float64, None)
        scale = fields.array("scale", np.float64, None)
        require({offset.size, scale.size} <= {1, width}, "scaler")
        sparse = fields.value("sparse", bool)
        rotation = None
        require(not sparse or offset.size == width or not offset.any(), "offset")
        if fields.has("rotation"):
            rotation = fields.array("rotation", np.float64, width, width)
        return cls(width, sparse, offset, scale, rotation)

    @cached_property
    def _shifts(self) -> bool:
        return bool(self.offset.any())

    def _scale_dense(self, X: Matrix, rows: Array | None, dtype: type) -> Rows:
        n_rows = X.shape[0] if rows is None else rows.size
        out: Array = np.empty((n_rows, self.width), dtype)
        for part in batch_slices(len(out), _CHUNK_VALUES / max(1, self.width)):
            selected = part if rows is None else rows[part]
            centred = to_dense(X[selected]) - self.offset
            centred *= self.scale
            out[part] = centred if self.rotation is None else centred @ self.rotation
        return out

    def _shift_sparse(self, X: Matrix) -> SparseMatrix:
        ones = sp.csr_array(np.ones((X.shape[0], 1)))
        shifted = as_csr(X) - ones @ sp.csr_array(self.offset[None])
        shifted.sort_indices()
        return shifted

    def _scale_sparse(self, matrix: Matrix, rows: Array | None, dtype: type) -> Rows:
        X = as_csr(matrix) if rows is None else as_csr(matrix)[rows]
        X = self._shift_sparse(X) if self._shifts else X
        scale = self.scale if self.scale.size == 1 else self.scale[X.indices]
        values = np.multiply(X.data, scale, out=np.empty(X.data.size, dtype), casting="same_kind")
        return Csr(values, X.indices.astype(np.uint32), X.indptr.astype(np.int64), self.width)


def inverse_spread(spreads: Array) -> Array:
    """Return 1 / spread, and zero for a feature that was constant in training."""
    return np.divide(1, spreads, out=np.zeros(spreads.size), where=spreads > 1e-150)


def stored_values(X: Rows) -> Array:
    return X.values if isinstance(X, Csr) else X


def is_sparse(X: Matrix, rows: Array) -> bool:
    """Content decides, not the container, so both containers give the same model."""
    if X.shape[1] < _SPARSE_FROM_WIDTH:
        return False
    sample = take_evenly(rows, _DENSITY_OF)
    if issparse(X):
        stored = np.diff(X.indptr)[sample].sum()
    else:
        stored = np.count_nonzero(X[sample])
    return bool(stored <= _SPARSE_UP_TO_DENSITY * sample.size * X.shape[1])


def find_centre(X: Matrix, rows: Array, sparse: bool) -> Array:
    """Near the median. Of sparse data, only columns that lie far from zero throughout are moved."""
    sample = X[take_evenly(rows, _MEDIAN_OF)]
    if not sparse:
        return _blur_median(np.sort(to_dense(sample), 0))
    sample = sp.csr_array(sample)
    full = (np.bincount(sample.indices, minlength=X.shape[1]) == sample.shape[0]).nonzero()[0]
    values = np.sort(sample[:, full].toarray(), 0)
    medians = _blur_median(values)
    distant = np.abs(medians) > np.maximum(1, 10 * (values[-1] - values[0]))
    offset = np.zeros(X.shape[1] if distant.any() else 1)
    offset[full[distant]] = medians[distant]
    return offset


def _blur_median(ranked: Array) -> Array:
    return blur_quantiles(ranked, np.array([len(ranked) // 2]))[0]


def weighted_moments(
    X: Matrix, rows: Array, weights: Array, sparse: bool, offset: Array
) -> tuple[Array, Array]:
    """Each feature's weighted mean and variance. Both have shape (n_features,).

    `weights` has an entry for each of `rows`. `offset` is a guess at the mean, for precision.
    """
    shares = weights / weights.sum()
    first, second = np.zeros((2, X.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse:
            X = sp.csr_array(X)[rows]
            each = shares.repeat(np.diff(X.indptr))
            values = X.data - np.broadcast_to(offset, first.shape)[X.indices]
            zeros = np.maximum(0, 1 - np.bincount(X.indices, each, X.shape[1]))
            zeros *= zeros > 1e-12  # Less is the rounding error of a column without zeros.
            first = np.bincount(X.indices, each * values, X.shape[1]) - zeros * offset
            second = np.bincount(X.indices, each * values**2, X.shape[1]) + zeros * offset**2
        else:
            for part in batch_slices(rows.size, _CHUNK_VALUES / max(1, X.shape[1])):
                centred = to_dense(X[rows[part]]) - offset
                first += shares[part] @ centred
                second += shares[part] @ np.square(centred, out=centred)
        return offset + first, np.maximum(second - first * first, 0)


def fit_scaler(
    X: Matrix, rows: Array, weights: Array, sparse: bool, uniform: bool = False
) -> Scaler:
    """Standardise each feature on some weighted rows or, if `uniform`, all by one factor."""
    offset = find_centre(X, rows, sparse)
    means, variances = weighted_moments(X, rows, weights, sparse, offset)
    if not np.isfinite(variances.sum()):
        raise extreme_value_error(X, rows)
    if uniform:
        if sparse:
            spread = variances.sum() + np.square(means - offset).sum()
        else:
            spread = variances.mean()
        return Scaler(X.shape[1], sparse, offset, inverse_spread(np.sqrt([spread])))
    scaler = Scaler(X.shape[1], sparse, offset if sparse else means, inverse_spread(variances**0.5))
    if not sparse:
        return scaler
    # The deviation would blow rare features up, so sparse ones are divided by their largest size.
    largest = to_dense(abs(as_matrix(scaler.transform(X, rows))).max(0)).ravel()
    return replace(scaler, scale=scaler.scale * inverse_spread(largest.astype(float)))
