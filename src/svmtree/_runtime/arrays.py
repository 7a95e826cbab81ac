"""Names for array types, and helpers for ragged lists kept as one flat array with `starts`."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg.lapack import dpotrf

Array: TypeAlias = NDArray[Any]


def starts_of(sizes: ArrayLike) -> Array:
    """Where each list begins in the flat array, and last where the final one ends."""
    sizes = np.asarray(sizes, np.int64)
    starts = np.zeros(sizes.size + 1, np.int64)
    sizes.cumsum(out=starts[1:])
    return starts


def owners(starts: Array) -> Array:
    """For each place in the flat array, the list that it belongs to."""
    return np.arange(starts.size - 1).repeat(starts[1:] - starts[:-1])


def ranges(first: Array, sizes: Array) -> Array:
    """`arange(first[k], first[k] + sizes[k])` for every k, joined."""
    starts = starts_of(sizes)
    return np.arange(starts[-1]) + (first - starts[:-1]).repeat(sizes)


def slices(total: int, size: float) -> Iterator[slice]:
    """Consecutive slices of at most `size` items (at least one) that cover `total` items."""
    step = max(1, int(size))
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def stable_order(codes: Array) -> Array:
    """The stable sorting order of numbers that are not negative."""
    # NumPy sorts 16-bit keys by radix, several times faster.
    keys = codes.astype(np.uint16) if codes.max(initial=0) < 1 << 16 else codes
    return keys.argsort(kind="stable")


def writable(array: Array) -> Array:
    """A plain array. A read-only one, as from a memory map, would make Numba compile again."""
    return np.require(array, requirements=["C", "W", "E"])


def cholesky(matrix: Array, jitter: float) -> Array:
    """The upper factor, after raising the diagonal by the share `jitter`, or more if need be."""
    scale = np.abs(matrix.diagonal())
    scale[scale == 0] = 1.0
    # Kernel values are float32, and a user's kernel need not be positive definite at all.
    while jitter < 1e4:
        factor, failed = dpotrf(matrix + np.diag(jitter * scale))
        if not failed:
            return factor
        jitter *= 1e3
    return np.diag(np.sqrt(scale))
