"""Sparse rows in the one form that compiled code takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from svmtree._utils.arrays import (
    Array,
    Matrix,
    SparseMatrix,
    as_writable,
    concatenate_ranges,
    issparse,
    offsets_from_sizes,
    wrap_csr,
)
from svmtree._utils.jit import compiled


@dataclass(frozen=True)
class Csr:
    """Compressed sparse rows. Indices are unsigned, which spares a sign check on every use."""

    values: Array
    indices: Array  # uint32
    offsets: Array  # int64
    width: int

    def __len__(self) -> int:
        return self.offsets.size - 1

    def __getitem__(self, rows: Array | slice) -> Self:
        """Return the rows at some indices, or in a slice that states both its ends."""
        if isinstance(rows, slice):
            offsets = self.offsets[rows.start : rows.stop + 1]
            span = slice(offsets[0], offsets[-1])
            values = self.values[span]
            indices = self.indices[span]
            return type(self)(values, indices, offsets - offsets[0], self.width)
        first = self.offsets[rows]
        sizes = self.offsets[rows + 1] - first
        kept = concatenate_ranges(first, sizes)
        offsets = offsets_from_sizes(sizes)
        return type(self)(self.values[kept], self.indices[kept], offsets, self.width)

    def __reduce__(self) -> tuple[object, ...]:
        return unpickle_csr, (*self.arrays, self.width)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.values, self.indices, self.offsets

    @classmethod
    def from_scipy(cls, matrix: SparseMatrix, dtype: DTypeLike = np.float32) -> Self:
        """Return the rows of a SciPy CSR matrix, with values of type `dtype`."""
        return cls(
            np.require(matrix.data, dtype, ["C", "W"]),
            matrix.indices.astype(np.uint32),
            matrix.indptr.astype(np.int64),
            matrix.shape[1],
        )

    @classmethod
    def stacked(cls, parts: Sequence[Self], places: Array | None = None) -> Self:
        """Return the parts one under another, as wide as the widest of them.

        `places` gives each of their rows its position in the result.
        """
        values, indices, offsets = zip(*(part.arrays for part in parts), strict=True)
        sizes = np.concatenate([each[1:] - each[:-1] for each in offsets])
        width = max(part.width for part in parts)
        if places is None:
            return cls(
                np.concatenate(values), np.concatenate(indices), offsets_from_sizes(sizes), width
            )
        joined = offsets_from_sizes(sizes[places.argsort()])
        done = 0
        out = cls(
            np.empty(joined[-1], values[0].dtype), np.empty(joined[-1], np.uint32), joined, width
        )
        for part in parts:  # One at a time, since an index for all values would double the memory.
            own = slice(done, done + len(part))
            done = own.stop
            spots = concatenate_ranges(joined[places[own]], sizes[own])
            out.values[spots] = part.values
            out.indices[spots] = part.indices
        return out

    def first_row(self) -> Array:
        """Return row 0 as a dense array, shape (width,)."""
        row = np.zeros(self.width)
        stored = slice(0, self.offsets[1])
        row[self.indices[stored]] = self.values[stored]
        return row

    def columns(self, first: int, width: int) -> Self:
        """Return `width` consecutive columns from `first` on, renumbered from 0."""
        if first == 0 and width >= self.width:
            return type(self)(*self.arrays, width)
        kept = ((self.indices >= first) & (self.indices < first + width)).nonzero()[0]
        indices = self.indices[kept] - np.uint32(first)
        return type(self)(self.values[kept], indices, kept.searchsorted(self.offsets), width)

    def drop_empty_columns(self) -> tuple[Self, Array]:
        """Return the matrix without its empty columns, and the indices of those that remain."""
        used, places = np.unique(self.indices, return_inverse=True)
        return type(self)(self.values, places.astype(np.uint32), self.offsets, used.size), used

    def to_scipy(self) -> SparseMatrix:
        """Return a SciPy matrix that shares these values."""
        small = max(self.values.size, self.width) < 2**31
        indices = self.indices.view(np.int32) if small else self.indices.astype(np.int64)
        offsets = self.offsets.astype(indices.dtype)
        return sp.csr_array((self.values, indices, offsets), shape=self.shape)


def unpickle_csr(values: Array, indices: Array, offsets: Array, width: int) -> Csr:
    """Return a `Csr` with writable arrays, even if they were loaded from a memory map."""
    return Csr(as_writable(values), as_writable(indices), as_writable(offsets), width)


Rows: TypeAlias = Array | Csr


def as_matrix(X: Rows) -> Matrix:
    """Return the rows as a NumPy array or a SciPy matrix of the same shape."""
    return X.to_scipy() if isinstance(X, Csr) else X


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    """Return NumPy or SciPy matrices stacked one under another."""
    if issparse(matrices[0]):
        return sp.vstack(matrices, "csr")
    return np.vstack(matrices)


def join_columns(parts: Sequence[SparseMatrix]) -> SparseMatrix:
    """Return the parts side by side, sorted and without stored zeros, in one pass over each."""
    offsets: Any = np.sum([part.indptr for part in parts], 0, np.int64)
    width = sum(part.shape[1] for part in parts)
    kind = np.int32 if max(offsets[-1], width) < 2**31 else np.int64
    values = np.empty(offsets[-1])
    indices = np.empty(offsets[-1], kind)
    ends = offsets[:-1].copy()
    first = 0
    for part in parts:
        own = as_writable(np.asarray(part.data, float)), part.indices.astype(kind, copy=False)
        _append_columns(*own, part.indptr.astype(np.int64), first, ends, values, indices)
        first += part.shape[1]
    joined = wrap_csr(values, indices, offsets.astype(kind), width)
    if not values.all():
        joined.eliminate_zeros()
    joined.sort_indices()
    return joined


@compiled
def _append_columns(
    values: Array,
    indices: Array,
    offsets: Array,
    first: int,
    ends: Array,
    to_values: Array,
    to_indices: Array,
) -> None:
    """Write each row's entries from its place in `ends`, with their columns moved by `first`."""
    for row in range(ends.size):
        shift = np.uint64(ends[row] - offsets[row])
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            to_values[at + shift] = values[at]
            to_indices[at + shift] = indices[at] + first
        ends[row] += offsets[row + 1] - offsets[row]
