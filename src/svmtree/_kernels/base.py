"""What a kernel is, and what solvers and predictors may ask of one."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from svmtree._utils.arrays import Array, batch_slices, offsets_from_sizes
from svmtree._utils.jit import compiled
from svmtree._utils.simd import LANES, aligned_empty, fma, load, pad_to_lanes, splat, store, widen

# Compiled code knows these by number; saved models hold the names.
RBF, LAPLACIAN, POLY = range(3)
KINDS = ("rbf", "laplacian", "poly")

# Multiply-adds that one compiled call may do: some tens of milliseconds, so Ctrl-C is prompt.
SLICE_WORK = 1e9
_CHUNK_VALUES = 1 << 20  # Kernel values that `add_rows` holds at once: 4 MiB.


class Kernel(NamedTuple):
    """A kernel function and its parameters.

    By `kind`, it is exp(-gamma |x - z|^2), exp(-gamma |x - z|_1) or (gamma x.z + coef0)^degree.
    """

    kind: int
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


class Columns(ABC):
    """Some columns of a kernel matrix, prepared so that any of its rows is quick to compute.

    A row has `stride` float32 values: `size` real ones, then finite padding.
    """

    def __init__(self, size: int, cost: float) -> None:
        self.size = size
        self.stride = pad_to_lanes(size)
        self.cost = cost

    @abstractmethod
    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        """Write kernel row `rows[k]` to row `slots[k]` of the flat buffer `out`."""

    def add_rows(self, rows: Array, coefs: Array, out: Array, part: slice | None = None) -> None:
        """Add `coefs @ K[rows]` to `out`, in float64 and in the order given.

        Only `divisible` columns take a `part`, which must cover whole SIMD vectors.
        """
        for chunk in batch_slices(rows.size, max(LANES, _CHUNK_VALUES // self.stride)):
            slots = np.arange(chunk.stop - chunk.start)
            add_stored_rows(self.rows(rows[chunk]), self.stride, slots, coefs[chunk], out)

    @property
    def divisible(self) -> bool:
        """Whether `add_rows` can work on a part of the columns, so that threads can share them."""
        return False

    def rows(self, rows: Array) -> Array:
        """Return the given kernel rows in a new flat buffer, shape (len(rows) * stride,)."""
        out = aligned_empty(rows.size * self.stride)
        self.fill(rows, out, np.arange(rows.size))
        return out

    def matrix(self, rows: Array) -> Array:
        """Return the given kernel rows without their padding, shape (len(rows), size)."""
        return self.rows(rows).reshape(rows.size, self.stride)[:, : self.size]


class Gram(ABC):
    """The kernel matrix of the training rows, computed on demand."""

    size: int
    cost: float  # Roughly the multiply-adds behind one value.

    @abstractmethod
    def columns(self, rows: Array) -> Columns:
        """Return the columns that belong to the given training rows."""

    def blocks(self, rows: Array, offsets: Array) -> Array:
        """Return the square kernel matrix of each segment of `rows`, all in one flat buffer.

        Each matrix's rows are padded to a multiple of `LANES`.
        """
        sizes = np.diff(offsets)
        block_offsets = offsets_from_sizes(sizes * pad_to_lanes(sizes))
        out = aligned_empty(block_offsets[-1])
        for k, size in enumerate(sizes):
            members = rows[offsets[k] : offsets[k + 1]]
            self.columns(members).fill(members, out[block_offsets[k] :], np.arange(size))
        return out


@compiled
def add_stored_rows(values: Array, stride: int, slots: Array, coefs: Array, out: Array) -> None:
    """Add rows of a flat buffer to `out`, rounding exactly as computing them afresh would."""
    # A few rows at a time: the prefetcher follows that many streams and no more.
    for first in range(0, slots.size, 8):
        for at in range(0, stride, LANES):
            total = load(out, at)
            for k in range(first, min(first + 8, slots.size)):
                total = fma(widen(load(values, slots[k] * stride + at)), splat(coefs[k]), total)
            store(out, at, total)
