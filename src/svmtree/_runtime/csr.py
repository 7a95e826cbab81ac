"""Sparse rows in the one form that compiled code takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp

from svmtree._runtime.arrays import Array, ranges, starts_of, writable


@dataclass(frozen=True)
class Csr:
    """Compressed sparse rows. Indices are unsigned, which spares a sign check on every use."""

    values: Array
    indices: Array  # uint32
    starts: Array  # int64
    width: int

    def __len__(self) -> int:
        return self.starts.size - 1

    def __getitem__(self, rows: Array | slice) -> Self:
        if isinstance(rows, slice):
            starts = self.starts[rows.start : rows.stop + 1]
            span = slice(starts[0], starts[-1])
            return type(self)(self.values[span], self.indices[span], starts - starts[0], self.width)
        first = self.starts[rows]
        sizes = self.starts[rows + 1] - first
        kept = ranges(first, sizes)
        return type(self)(self.values[kept], self.indices[kept], starts_of(sizes), self.width)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (*self.arrays, self.width)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.values, self.indices, self.starts

    @classmethod
    def from_scipy(cls, matrix: Any, dtype: Any = np.float32) -> Self:
        return cls(
            np.require(matrix.data, dtype, ["C", "W"]),
            matrix.indices.astype(np.uint32),
            matrix.indptr.astype(np.int64),
            matrix.shape[1],
        )

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        values, indices, starts = zip(*(part.arrays for part in parts), strict=True)
        joined = starts_of(np.concatenate([each[1:] - each[:-1] for each in starts]))
        width = max(part.width for part in parts)
        return cls(np.concatenate(values), np.concatenate(indices), joined, width)

    def first_row(self) -> Array:
        row, stored = np.zeros(self.width), slice(0, self.starts[1])
        row[self.indices[stored]] = self.values[stored]
        return row

    def columns(self, first: int, width: int) -> Self:
        """A range of columns, numbered from 0."""
        if first == 0 and width >= self.width:
            return type(self)(*self.arrays, width)
        kept = ((self.indices >= first) & (self.indices < first + width)).nonzero()[0]
        indices = self.indices[kept] - np.uint32(first)
        return type(self)(self.values[kept], indices, kept.searchsorted(self.starts), width)

    def compacted(self) -> tuple[Self, Array]:
        """Without the empty columns, and the numbers of those that remain."""
        used, places = np.unique(self.indices, return_inverse=True)
        return type(self)(self.values, places.astype(np.uint32), self.starts, used.size), used

    def to_scipy(self) -> Any:
        """A SciPy view of the same values."""
        small = max(self.values.size, self.width) < 2**31
        indices = self.indices.view(np.int32) if small else self.indices.astype(np.int64)
        starts = self.starts.astype(indices.dtype)
        return sp.csr_array((self.values, indices, starts), shape=self.shape)


def _restored(values: Array, indices: Array, starts: Array, width: int) -> Csr:
    return Csr(writable(values), writable(indices), writable(starts), width)


Rows: TypeAlias = Array | Csr


def as_matrix(X: Rows) -> Any:
    """Rows as NumPy or SciPy holds them."""
    return X.to_scipy() if isinstance(X, Csr) else X


def stacked(matrices: Sequence[Any]) -> Any:
    """NumPy or SciPy matrices, one under another."""
    return sp.vstack(matrices, "csr") if sp.issparse(matrices[0]) else np.vstack(matrices)
