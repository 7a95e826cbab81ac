"""Kernel matrices that are made from others: with a mean row, mixed, or with a shifted diagonal."""

from collections.abc import Sequence

import numpy as np

from svmtree._kernels.base import Columns, Gram
from svmtree._kernels.cache import add_rows
from svmtree._utils.arrays import Array, offsets_from_sizes, segment_ids
from svmtree._utils.simd import pad_to_lanes
from svmtree._utils.workers import Workers

_MIXING_COST = 16  # Multiply-adds charged for storing, weighting and adding one part's value.


class GramWithMean(Gram):
    """Rows 0 to n - 1 are `members` of `gram`; row n is their mean, weighted by `shares`."""

    def __init__(self, gram: Gram, members: Array, shares: Array, workers: Workers) -> None:
        self.size = members.size + 1
        self.cost = gram.cost
        self.gram = gram
        self.stand_ins = np.append(members, members[0])
        sums = np.zeros(pad_to_lanes(members.size))
        add_rows(gram.columns(members), members, shares, sums, workers)
        self.with_mean = np.append(sums[: members.size], shares @ sums[: members.size])

    def columns(self, rows: Array) -> Columns:
        return _ColumnsWithMean(self, rows)


class _ColumnsWithMean(Columns):
    """Columns in which an ordinary row stands in for the mean, and is then overwritten."""

    def __init__(self, gram: GramWithMean, selected: Array) -> None:
        super().__init__(selected.size, gram.cost)
        self._gram = gram
        self._selected = selected
        self._columns = gram.gram.columns(gram.stand_ins[selected])

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        with_mean = self._gram.with_mean
        mean = self._gram.size - 1
        self._columns.fill(self._gram.stand_ins[rows], out, slots)
        for column in (self._selected == mean).nonzero()[0]:
            out[slots * self.stride + column] = with_mean[rows]
        for start in slots[rows == mean] * self.stride:
            out[start : start + self.size] = with_mean[self._selected]


class MixedGram(Gram):
    """The sum of `grams`, weighted by `shares`. Those with no weight are never computed."""

    def __init__(self, grams: Sequence[Gram], shares: Array) -> None:
        self._parts = [(gram, share) for gram, share in zip(grams, shares, strict=True) if share]
        self.size = grams[0].size
        self.cost = sum(gram.cost + _MIXING_COST for gram, _ in self._parts)

    def columns(self, rows: Array) -> Columns:
        parts = [(gram.columns(rows), np.float32(share)) for gram, share in self._parts]
        return _MixedColumns(parts, self.cost)


class _MixedColumns(Columns):
    """The weighted sum of the same columns of several kernel matrices."""

    def __init__(self, parts: list[tuple[Columns, np.float32]], cost: float) -> None:
        super().__init__(parts[0][0].size, cost)
        self._parts = parts

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        total = np.zeros(rows.size * self.stride, np.float32)
        for columns, share in self._parts:
            total += share * columns.rows(rows)
        whole_rows = out[: out.size - out.size % self.stride].reshape(-1, self.stride)
        whole_rows[slots] = total.reshape(-1, self.stride)


class ShiftedGram(Gram):
    """K + diag(shifts), with `shifts` of shape (n_rows,)."""

    def __init__(self, gram: Gram, shifts: Array) -> None:
        self.size = gram.size
        self.cost = gram.cost
        self._gram = gram
        self._shifts = shifts

    def columns(self, rows: Array) -> Columns:
        return _ShiftedColumns(self._gram.columns(rows), rows, self._shifts)

    def blocks(self, rows: Array, offsets: Array) -> Array:
        out = self._gram.blocks(rows, offsets)
        sizes = np.diff(offsets)
        block = segment_ids(offsets)
        strides = pad_to_lanes(sizes)
        places = np.arange(rows.size) - offsets[block]
        block_starts = offsets_from_sizes(sizes * strides)
        diagonal = block_starts[block] + places * (strides[block] + 1)
        out[diagonal] += self._shifts[rows]
        return out


class _ShiftedColumns(Columns):
    def __init__(self, columns: Columns, rows: Array, shifts: Array) -> None:
        super().__init__(columns.size, columns.cost)
        self._columns = columns
        self._shifts = shifts
        self._places = np.full(shifts.size, -1)
        self._places[rows] = np.arange(rows.size)

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        self._columns.fill(rows, out, slots)
        places = self._places[rows]
        own = places >= 0
        out[slots[own] * self.stride + places[own]] += self._shifts[rows[own]]
