"""A kernel matrix that is in memory: computed once, precomputed, or made by the user's function.

Training rows are sorted by class, so a problem's columns mostly come in long runs, which are read
as fast as memory allows.
"""

import numpy as np

from svmtree._kernels.base import Columns, Gram
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper
from svmtree._utils.simd import LANES, aligned_empty, pad_to_lanes

FIXED_POINT_ONE = 65535  # What stands for 1 in a matrix of uint16.
_READ_COST = 8.0  # In multiply-adds. It is below that from which a solver keeps a cache of its own.
_LONG_RUN = 12  # Columns, on average. Shorter runs are quicker picked one by one.


def _unit_of(matrix: Array) -> np.float32:
    return np.float32(1 / FIXED_POINT_ONE if matrix.dtype == np.uint16 else 1)


class StoredColumns(Columns):
    """The `selected` columns of a matrix of kernel values."""

    def __init__(self, matrix: Array, selected: Array) -> None:
        super().__init__(selected.size, _READ_COST)
        runs = np.empty(selected.size + 1, np.int64)
        runs = runs[: _find_runs(selected, runs)]
        self._source = matrix, _unit_of(matrix), selected, runs

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        _fill_rows(*self._source, rows, out, slots, self.stride)

    def add_rows(self, rows: Array, coefs: Array, out: Array, part: slice | None = None) -> None:
        _add_rows(*self._source, rows, coefs, np.empty((4, self.size), np.float32), out)


class StoredGram(Gram):
    """A kernel matrix held as an array of float32, or in fixed point."""

    cost = _READ_COST

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix
        self.size = len(matrix)

    def columns(self, rows: Array) -> Columns:
        return StoredColumns(self._matrix, rows)

    def blocks(self, rows: Array, offsets: Array) -> Array:
        sizes = offsets[1:] - offsets[:-1]
        out = aligned_empty(int(sizes @ pad_to_lanes(sizes)))
        runs = np.empty(sizes.max() + 1, np.int64)
        slots = np.arange(sizes.max())
        _fill_blocks(self._matrix, _unit_of(self._matrix), rows, offsets, runs, slots, out)
        return out

    def take_rows(self, rows: Array) -> Array:
        """Return some rows as float32, shape (len(rows), size)."""
        return np.multiply(self._matrix[rows, : self.size], _unit_of(self._matrix))


@compiled
def _find_runs(columns: Array, runs: Array) -> int:
    """Write where each run of successive columns begins and the last ends, and return the count.

    It is 0 if the runs are short.
    """
    count = 0
    for at in range(columns.size):
        if at == 0 or columns[at] != columns[at - 1] + 1:
            runs[count] = at
            count += 1
    runs[count] = columns.size
    return count + 1 if count * _LONG_RUN <= columns.size else 0


@helper
def _read_row(row: Array, unit: np.float32, columns: Array, runs: Array, out: Array) -> None:
    for k in range(runs.size - 1):
        source = row[columns[runs[k]] :]
        target = out[runs[k] :]
        for at in range(np.uint64(runs[k + 1] - runs[k])):
            target[at] = np.float32(source[at]) * unit
    for at in range(np.uint64(0 if runs.size else columns.size)):
        out[at] = np.float32(row[np.uint64(columns[at])]) * unit


@compiled
def _fill_rows(
    matrix: Array,
    unit: np.float32,
    columns: Array,
    runs: Array,
    rows: Array,
    out: Array,
    slots: Array,
    stride: int,
) -> None:
    for k in range(rows.size):
        target = out[slots[k] * stride :]
        _read_row(matrix[rows[k]], unit, columns, runs, target)
        for at in range(columns.size, stride):
            target[at] = 0


@compiled
def _add_rows(
    matrix: Array,
    unit: np.float32,
    columns: Array,
    runs: Array,
    rows: Array,
    coefs: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Add `coefs @ K[rows]` to `out`, four rows at a time. The last stands in for those lacking."""
    last = rows.size - 1
    a, b, c, d = scratch[0], scratch[1], scratch[2], scratch[3]
    for first in range(0, rows.size, 4):
        for k in range(4):
            _read_row(matrix[rows[min(first + k, last)]], unit, columns, runs, scratch[k])
        wa = coefs[first]
        wb = coefs[first + 1] if first + 1 <= last else 0.0
        wc = coefs[first + 2] if first + 2 <= last else 0.0
        wd = coefs[first + 3] if first + 3 <= last else 0.0
        for at in range(np.uint64(columns.size)):
            out[at] += (wa * a[at] + wb * b[at]) + (wc * c[at] + wd * d[at])


@compiled
def _fill_blocks(
    matrix: Array,
    unit: np.float32,
    rows: Array,
    offsets: Array,
    runs: Array,
    slots: Array,
    out: Array,
) -> None:
    """Write the square matrix of each segment of `rows` to `out`, one after another."""
    offset = np.int64(0)
    for k in range(offsets.size - 1):
        members = rows[offsets[k] : offsets[k + 1]]
        stride = -(-members.size // LANES) * LANES
        own = runs[: _find_runs(members, runs)]
        _fill_rows(matrix, unit, members, own, members, out[offset:], slots, stride)
        offset += members.size * stride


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
