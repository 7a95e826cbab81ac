"""The frame in which a model sees its rows: centred, scaled, float32, and dense or sparse.

Centring comes first and in float64, so a large constant in a feature costs no precision.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmtree._runtime.arrays import Array, owners, slices
from svmtree._runtime.csr import Csr, Rows

_SPARSE_FROM_WIDTH, _SPARSE_UP_TO_DENSITY = 100, 0.1
_MEDIAN_OF = 63
_CHUNK_VALUES = 1 << 15
LARGEST = 1e17  # Squared distances between such rows still fit float32.


@dataclass(frozen=True)
class Frame:
    """x becomes (x - offset) * scale, where either may be one number for all features.

    A dense row may then be multiplied by `rotation`. Sparse `counts` are damped by a logarithm
    first, and their rows given unit length last.
    """

    width: int
    sparse: bool
    offset: Array
    scale: Array
    rotation: Array | None = None
    counts: bool = False

    def apply(self, X: Any, rows: Array | None = None) -> Rows:
        """Rows of `X`, all by default. Values past float32 become infinite, and NaN stays."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._sparse(X, rows) if self.sparse else self._dense(X, rows)

    def _dense(self, X: Any, rows: Array | None) -> Array:
        out = np.empty((X.shape[0] if rows is None else rows.size, self.width), np.float32)
        for part in slices(len(out), _CHUNK_VALUES / self.width):
            centred = dense(X[part if rows is None else rows[part]]) - self.offset
            centred *= self.scale
            out[part] = centred if self.rotation is None else centred @ self.rotation
        return out

    def _sparse(self, X: Any, rows: Array | None) -> Csr:
        X = sp.csr_array(X) if rows is None else sp.csr_array(X)[rows]
        if self.offset.any():
            X = X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.offset[None])
            X.sort_indices()
        scale = self.scale if self.scale.size == 1 else self.scale[X.indices]
        values, starts = X.data, X.indptr.astype(np.int64)
        if self.counts:
            values = np.sign(values) * np.log1p(np.abs(values), dtype=float) * scale
            lengths = np.sqrt(np.bincount(owners(starts), values * values, X.shape[0]))
            scale = 1 / np.where(lengths > 0, lengths, 1).repeat(np.diff(starts))
        values = np.multiply(values, scale, out=np.empty(X.nnz, np.float32), casting="same_kind")
        return Csr(values, X.indices.astype(np.uint32), starts, self.width)


def dense(X: Any) -> Array:
    return X if isinstance(X, np.ndarray) else X.toarray()


def stored_values(X: Rows) -> Array:
    return X.values if isinstance(X, Csr) else X


def is_sparse(X: Any, rows: Array) -> bool:
    """Content decides, not the container, so both containers give the same model."""
    if X.shape[1] < _SPARSE_FROM_WIDTH:
        return False
    sample = rows[:: max(1, rows.size // 256)]
    stored = np.diff(X.indptr)[sample].sum() if sp.issparse(X) else np.count_nonzero(X[sample])
    return bool(stored <= _SPARSE_UP_TO_DENSITY * sample.size * X.shape[1])


def centre(X: Any, rows: Array, sparse: bool) -> Array:
    """Near the median. Of sparse data, only columns that lie far from zero throughout are moved."""
    sample = X[rows[:: max(1, rows.size // _MEDIAN_OF)]]
    if not sparse:
        return np.sort(dense(sample), 0)[sample.shape[0] // 2].astype(np.float64)
    sample = sp.csr_array(sample)
    full = (np.bincount(sample.indices, minlength=X.shape[1]) == sample.shape[0]).nonzero()[0]
    values = np.sort(sample[:, full].toarray(), 0)
    medians = values[len(values) // 2]
    distant = np.abs(medians) > 10 * (values[-1] - values[0])
    offset = np.zeros(X.shape[1] if distant.any() else 1)
    offset[full[distant]] = medians[distant]
    return offset


def moments(
    X: Any, rows: Array, weights: Array, sparse: bool, offset: Array
) -> tuple[Array, Array]:
    """Each feature's weighted mean and variance. `offset` is a guess at the mean, for precision."""
    shares = weights / weights.sum()
    first, second = np.zeros((2, X.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse:
            X = sp.csr_array(X)[rows]
            each = shares.repeat(np.diff(X.indptr))
            values = X.data - np.broadcast_to(offset, first.shape)[X.indices]
            zeros = np.maximum(0, 1 - np.bincount(X.indices, each, X.shape[1]))
            zeros *= zeros > 1e-12
            first = np.bincount(X.indices, each * values, X.shape[1]) - zeros * offset
            second = np.bincount(X.indices, each * values**2, X.shape[1]) + zeros * offset**2
        else:
            for part in slices(rows.size, _CHUNK_VALUES / X.shape[1]):
                centred = dense(X[rows[part]]) - offset
                first += shares[part] @ centred
                second += shares[part] @ np.square(centred, out=centred)
        return offset + first, np.maximum(second - first * first, 0)
