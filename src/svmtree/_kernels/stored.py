"""A kernel matrix that is already in memory: precomputed, or made by the user's function."""

import numpy as np

from svmtree._kernels.base import Columns, Gram
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled

_PROCESSOR_CACHE_BYTES = 1 << 23  # Roughly a last-level cache.


def kernel_cost(matrix: Array) -> float:
    """Return the cost of reading one value, counted in multiply-adds.

    Picking values out of a matrix that exceeds the processor's caches is worth caching.
    """
    return 32.0 if matrix.nbytes < _PROCESSOR_CACHE_BYTES else 64.0


class StoredColumns(Columns):
    """The `selected` columns of a matrix of kernel values."""

    def __init__(self, matrix: Array, selected: Array) -> None:
        super().__init__(selected.size, kernel_cost(matrix))
        self._matrix = matrix
        self._selected = selected

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        gather_values(self._matrix, rows, self._selected, out, slots, self.stride)


class StoredGram(Gram):
    """A kernel matrix held as an array, shape (n_samples, n_samples)."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix
        self.size = len(matrix)
        self.cost = kernel_cost(matrix)

    def columns(self, rows: Array) -> Columns:
        return StoredColumns(self._matrix, rows)


@compiled
def gather_values(
    matrix: Array, rows: Array, columns: Array, out: Array, slots: Array, stride: int
) -> None:
    """Copy `matrix[rows[k], columns]` to row `slots[k]` of the flat `out`, padded with zeros."""
    last = rows.size - 1
    for k in range(0, rows.size, 2):  # Two rows share each index; the last may stand in twice.
        a = matrix[rows[k]]
        b = matrix[rows[min(k + 1, last)]]
        to_a = out[slots[k] * stride :]
        to_b = out[slots[min(k + 1, last)] * stride :]
        for j in range(columns.size):
            column = np.uint64(columns[j])  # Spares a sign check.
            to_a[j] = a[column]
            to_b[j] = b[column]
        for j in range(columns.size, stride):
            to_a[j] = to_b[j] = 0
