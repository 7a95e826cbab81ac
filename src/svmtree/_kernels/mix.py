"""A weighted sum of kernel matrices."""

from collections.abc import Sequence

import numpy as np

from svmtree._kernels.base import Columns, Gram
from svmtree._utils.arrays import Array


class MixedGram(Gram):
    """The sum of `grams`, weighted by `shares`. Those with no weight are never computed."""

    def __init__(self, grams: Sequence[Gram], shares: Array) -> None:
        self._parts = [(gram, share) for gram, share in zip(grams, shares, strict=True) if share]
        self.size, self.cost = grams[0].size, sum(gram.cost + 16 for gram, _ in self._parts)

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
