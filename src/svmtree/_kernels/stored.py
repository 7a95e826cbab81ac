"""A kernel matrix that is already in memory: precomputed, or made by the user's function."""

from svmtree._kernels.base import Columns, Gram
from svmtree._runtime.arrays import Array
from svmtree._runtime.jit import compiled

_COST = 32.0


class StoredColumns(Columns):
    def __init__(self, matrix: Array, chosen: Array) -> None:
        super().__init__(chosen.size, _COST)
        self._matrix, self._chosen = matrix, chosen

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        gather(self._matrix, rows, self._chosen, out, slots, self.stride)


class StoredGram(Gram):
    cost = _COST

    def __init__(self, matrix: Array) -> None:
        self._matrix, self.size = matrix, len(matrix)

    def columns(self, rows: Array) -> Columns:
        return StoredColumns(self._matrix, rows)


@compiled
def gather(
    matrix: Array, rows: Array, columns: Array, out: Array, slots: Array, stride: int
) -> None:
    for k in range(rows.size):
        source, target = matrix[rows[k]], out[slots[k] * stride :]
        for j in range(columns.size):
            target[j] = source[columns[j]]
        for j in range(columns.size, stride):
            target[j] = 0
