"""A kernel matrix with one more row: the mean of the others in the kernel's feature space."""

import numpy as np

from svmtree._kernels.base import Columns, Gram
from svmtree._kernels.cache import add_rows
from svmtree._utils.arrays import Array
from svmtree._utils.simd import pad_to_lanes
from svmtree._utils.workers import Workers


class GramWithMean(Gram):
    """Rows 0 to n - 1 are `members` of `gram`; row n is their mean, weighted by `shares`."""

    def __init__(self, gram: Gram, members: Array, shares: Array, workers: Workers) -> None:
        self.size, self.cost, self.gram = members.size + 1, gram.cost, gram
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
        self._gram, self._selected = gram, selected
        self._columns = gram.gram.columns(gram.stand_ins[selected])

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        with_mean, mean = self._gram.with_mean, self._gram.size - 1
        self._columns.fill(self._gram.stand_ins[rows], out, slots)
        for column in (self._selected == mean).nonzero()[0]:
            out[slots * self.stride + column] = with_mean[rows]
        for start in slots[rows == mean] * self.stride:
            out[start : start + self.size] = with_mean[self._selected]
