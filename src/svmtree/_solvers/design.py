"""The rows of a linear problem, dense or sparse, and the products that solvers take with them.

Rows stay float32 and are never copied for a problem; sums are float64.
"""

import numpy as np

from svmtree._utils.arrays import Array, batch_slices
from svmtree._utils.csr import Csr, Rows
from svmtree._utils.jit import compiled, helper, summing_helper
from svmtree._utils.workers import Workers

_SLICE_VALUES = 3e7  # Stored values that one compiled call may read, so that Ctrl-C is prompt.
# A Hessian is summed from dense copies of rows: 2 MiB at a time, but enough rows to keep BLAS fast.
_SCATTER_VALUES = 1 << 18
_LEAST_SCATTER_ROWS = 256


def flat_rows(X: Rows) -> tuple[Array, Array, Array]:
    """Return values, indices and offsets for compiled code. Dense rows have no indices."""
    if isinstance(X, Csr):
        return X.arrays
    return X.reshape(-1), np.empty(0, np.uint32), np.arange(len(X) + 1) * X.shape[1]


class Design:
    """A design matrix X, shape (n_samples, width), with its rows' squared norms."""

    def __init__(self, X: Rows) -> None:
        self.X = X
        self.width = X.shape[1]
        self.arrays = flat_rows(X)
        self.row_length = max(1.0, self.arrays[0].size / len(X))
        self.rows_per_slice = max(1, int(_SLICE_VALUES / self.row_length))
        self.squared_norms = np.empty(len(X))
        _fill_squared_norms(self.arrays, self.squared_norms)

    def times(self, rows: Array, w: Array, workers: Workers) -> Array:
        """Return X[rows] @ w, shape (len(rows),)."""
        out = np.empty(rows.size)
        parts = batch_slices(rows.size, self.rows_per_slice)
        workers.map(lambda part: _multiply_rows(self.arrays, rows[part], w, out[part]), parts)
        return out

    def combine_rows(self, rows: Array, coefs: Array, workers: Workers) -> Array:
        """Return coefs @ X[rows], shape (width,)."""
        out = np.zeros(self.width)
        for part in batch_slices(rows.size, self.rows_per_slice):
            workers.checkpoint()
            _combine_rows(self.arrays, rows[part], coefs[part], out)
        return out

    def scatter_matrix(self, rows: Array, weights: Array, workers: Workers) -> Array:
        """Return Z' diag(weights) Z, where Z is X[rows] with a last column of ones."""
        out = np.zeros((self.width + 1, self.width + 1))
        part_size = max(_LEAST_SCATTER_ROWS, _SCATTER_VALUES // self.width)
        for part in batch_slices(rows.size, part_size):
            workers.checkpoint()
            Z = np.zeros((part.stop - part.start, self.width + 1))
            _copy_scaled_rows(self.arrays, rows[part], np.sqrt(weights[part]), Z)
            out += Z.T @ Z
        return out

    def scatter_diagonal(self, rows: Array, weights: Array) -> Array:
        """Return the diagonal of `scatter_matrix`, shape (width + 1,)."""
        out = np.zeros(self.width + 1)
        _add_scatter_diagonal(self.arrays, rows, weights, out)
        return out


@summing_helper
def row_dot(X: tuple, row: int, w: Array) -> float:
    """Return X[row] @ w, where X comes from `flat_rows`."""
    values = X[0][X[2][row] : X[2][row + 1]]
    indices = X[1][X[2][row] :]
    total = 0.0
    if X[1].size:
        for k in range(values.size):
            total += values[k] * w[indices[k]]
    else:
        for k in range(values.size):
            total += values[k] * w[k]
    return total


@helper
def add_row(X: tuple, row: int, factor: float, w: Array) -> None:
    """Add factor * X[row] to w, where X comes from `flat_rows`."""
    values = X[0][X[2][row] : X[2][row + 1]]
    indices = X[1][X[2][row] :]
    if X[1].size:
        for k in range(values.size):
            w[indices[k]] += factor * values[k]
    else:
        for k in range(values.size):
            w[k] += factor * values[k]


@compiled
def _fill_squared_norms(X: tuple, out: Array) -> None:
    values, _, offsets = X
    for row in range(out.size):
        total = 0.0
        for value in values[offsets[row] : offsets[row + 1]]:
            total += np.float64(value) * value
        out[row] = total


@compiled
def _multiply_rows(X: tuple, rows: Array, w: Array, out: Array) -> None:
    for k in range(rows.size):
        out[k] = row_dot(X, rows[k], w)


@compiled
def _combine_rows(X: tuple, rows: Array, coefs: Array, out: Array) -> None:
    for k in range(rows.size):
        if coefs[k] != 0:
            add_row(X, rows[k], coefs[k], out)


@compiled
def _copy_scaled_rows(X: tuple, rows: Array, factors: Array, out: Array) -> None:
    """Write X[rows[k]] and a final 1, both times `factors[k]`, to row k of the zeroed `out`."""
    for k in range(rows.size):
        add_row(X, rows[k], factors[k], out[k])
        out[k, -1] = factors[k]


@compiled
def _add_scatter_diagonal(X: tuple, rows: Array, weights: Array, out: Array) -> None:
    values, indices, offsets = X
    for k in range(rows.size):
        first = offsets[rows[k]]
        for at in range(first, offsets[rows[k] + 1]):
            feature = np.int64(indices[at]) if indices.size else at - first
            out[feature] += weights[k] * values[at] * values[at]
        out[-1] += weights[k]
