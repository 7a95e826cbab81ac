"""The features on which a function is linear: the data's own, or a Nystroem basis."""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dtrtri

from svmtree._kernels.base import SLICE_WORK, Columns, Kernel
from svmtree._kernels.dense import DenseColumns
from svmtree._kernels.sparse import SparseColumns, norms
from svmtree._utils.arrays import Array, batch_slices, cholesky
from svmtree._utils.csr import Csr, Rows
from svmtree._utils.workers import Workers

# Bounds the coefficients, whose float32 products would otherwise cancel to noise.
_JITTER = 1e-4


def columns_between(kernel: Kernel, X: Rows, Z: Any) -> Columns:
    """Return the kernel's values between `X` and all of `Z`, which is dense or sparse like `X`."""
    if isinstance(X, Csr):
        return SparseColumns(kernel, X, Z, norms(kernel, Z), np.arange(len(Z)))
    return DenseColumns(kernel, X, Z, np.arange(len(Z)))


class Basis:
    """The identity basis: the data's own features."""

    landmarks: Array | None = None

    def transform(self, X: Rows, rows: Array) -> Rows:
        """Return the features of some rows of `X`, shape (n_rows, n_basis_features)."""
        return X[rows]

    def to_coefs(self, w: Array) -> Array:
        """Return the weights `w` as they apply to a row's raw values: features or kernel values."""
        return w

    def transform_gradient(self, by_coefs: Array) -> Array:
        """Return the gradient with respect to the weights, given that for the coefficients."""
        return by_coefs

    def to_weights(self, w: Array) -> Csr:
        """Return the function's weights in the form that a learner gives them."""
        used = w.nonzero()[0]
        return Csr(w[used], used.astype(np.uint32), np.array([0, used.size]), w.size)


class Nystroem(Basis):
    """Features whose dot products are the kernel's, within the span of some rows of `X`."""

    landmarks: Array

    def __init__(self, kernel: Kernel, X: Rows, landmarks: Array, workers: Workers) -> None:
        self._kernel = kernel
        self._X = X
        self.landmarks = landmarks
        self._workers = workers
        columns, parts = self._columns_and_parts(X, landmarks.size)
        K = np.vstack(workers.map(lambda p: columns.matrix(landmarks[p]), parts), dtype=float)
        self._root = dtrtri(cholesky(K, _JITTER))[0].astype(np.float32)

    def transform(self, X: Rows, rows: Array) -> Rows:
        out = np.empty((rows.size, self.landmarks.size), np.float32)
        columns, parts = self._columns_and_parts(X, rows.size)
        self._workers.map(lambda p: np.matmul(columns.matrix(rows[p]), self._root, out[p]), parts)
        return out

    def to_coefs(self, w: Array) -> Array:
        return np.einsum("ij,j->i", self._root, w)  # Unlike @, it widens without a copy.

    def transform_gradient(self, by_coefs: Array) -> Array:
        return np.einsum("ij,i->j", self._root, by_coefs)

    def to_weights(self, w: Array) -> Csr:
        offsets = np.array([0, w.size])
        return Csr(self.to_coefs(w), self.landmarks.astype(np.uint32), offsets, len(self._X))

    def _columns_and_parts(self, X: Rows, n_rows: int) -> tuple[Columns, list[slice]]:
        """Return the kernel's columns for the landmarks, and batches that cover `n_rows` rows."""
        columns = columns_between(self._kernel, X, self._X[self.landmarks])
        size = max(64, SLICE_WORK / columns.size / (columns.size + columns.cost))
        return columns, list(batch_slices(n_rows, size))
