"""A kernel matrix with a number added to each value on its diagonal."""

import numpy as np

from svmtree._kernels.base import Columns, Gram
from svmtree._utils.arrays import Array, offsets_from_sizes, segment_ids
from svmtree._utils.simd import pad_to_lanes


class ShiftedGram(Gram):
    """K + diag(shifts), with `shifts` of shape (n_rows,)."""

    def __init__(self, gram: Gram, shifts: Array) -> None:
        self.size, self.cost, self._gram, self._shifts = gram.size, gram.cost, gram, shifts

    def columns(self, rows: Array) -> Columns:
        return _ShiftedColumns(self._gram.columns(rows), rows, self._shifts)

    def blocks(self, rows: Array, offsets: Array) -> Array:
        out, sizes, block = self._gram.blocks(rows, offsets), np.diff(offsets), segment_ids(offsets)
        strides, places = pad_to_lanes(sizes), np.arange(rows.size) - offsets[block]
        out[offsets_from_sizes(sizes * strides)[block] + places * (strides[block] + 1)] += (
            self._shifts[rows]
        )
        return out


class _ShiftedColumns(Columns):
    def __init__(self, columns: Columns, rows: Array, shifts: Array) -> None:
        super().__init__(columns.size, columns.cost)
        self._columns, self._shifts, self._places = columns, shifts, np.full(shifts.size, -1)
        self._places[rows] = np.arange(rows.size)

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        self._columns.fill(rows, out, slots)
        own = (places := self._places[rows]) >= 0
        out[slots[own] * self.stride + places[own]] += self._shifts[rows[own]]
