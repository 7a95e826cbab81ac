"""Names for array types, and helpers for ragged lists kept as one flat array with `offsets`."""

from collections.abc import Iterator
from typing import Any, TypeAlias, TypeGuard, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
SparseMatrix: TypeAlias = sp.csr_array
Matrix: TypeAlias = Array | SparseMatrix  # Of numbers, shape (n_samples, n_features).
Labels: TypeAlias = Array  # Of strings or numbers, shape (n_samples,) or (n_classes,).
Label: TypeAlias = str | int | float | bool
# What a caller passes: arrays, lists, data frames and Dask collections share no base class.
InputData: TypeAlias = Any
Sliceable = TypeVar("Sliceable", Array, list[str])


def issparse(X: object) -> TypeGuard[SparseMatrix]:
    """Return whether X is a SciPy sparse matrix, in a form that type checkers follow."""
    return sp.issparse(X)


def as_csr(X: Matrix) -> SparseMatrix:
    """Return X as a CSR array. SciPy's constructor would take as long as predicting a row."""
    if type(X) is sp.csr_matrix:  # It differs only in its operators.
        twin = object.__new__(sp.csr_array)
        vars(twin).update(vars(X))
        return twin
    return X if type(X) is sp.csr_array else sp.csr_array(X)


_EMPTY_CSR = vars(sp.csr_array((1, 1)))


def wrap_csr(values: Array, indices: Array, offsets: Array, width: int) -> SparseMatrix:
    """Return a CSR array of parts that are known to be sound, without SciPy's slow checks."""
    matrix = object.__new__(sp.csr_array)
    shape = (offsets.size - 1, width)
    vars(matrix).update(_EMPTY_CSR, data=values, indices=indices, indptr=offsets, _shape=shape)
    return matrix


def to_dense(X: Matrix) -> Array:
    """Return X as a NumPy array of the same shape. A dense X is not copied."""
    return X if isinstance(X, np.ndarray) else X.toarray()


def mean_row_length(X: Matrix) -> float:
    """Return the number of values that a row stores, on average."""
    return X.nnz / max(1, X.shape[0]) if issparse(X) else X.shape[1]


def stride_for(total: int, count: int, at_most: bool = False) -> int:
    """Return the step that keeps at least `count` of `total` items, or else at most that many."""
    if at_most:
        return max(1, -(-total // count))  # Rounded up.
    return max(1, total // count)


def take_evenly(items: Sliceable, count: int, at_most: bool = False) -> Sliceable:
    """Return about `count` evenly spaced items. See `stride_for`."""
    return items[:: stride_for(len(items), count, at_most)]


def offsets_from_sizes(sizes: ArrayLike) -> Array:
    """Return where each segment begins and the last one ends: sizes [2, 1] give [0, 2, 3]."""
    sizes = np.asarray(sizes, np.int64)
    offsets = np.zeros(sizes.size + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets


def segment_ids(offsets: Array) -> Array:
    """Return each element's segment index: offsets [0, 2, 3] give [0, 0, 1]."""
    return np.arange(offsets.size - 1).repeat(offsets[1:] - offsets[:-1])


def concatenate_ranges(first: Array, sizes: Array) -> Array:
    """Return `arange(first[k], first[k] + sizes[k])` for every k, joined into one array."""
    offsets = offsets_from_sizes(sizes)
    return np.arange(offsets[-1]) + (first - offsets[:-1]).repeat(sizes)


def batch_slices(total: int, size: float) -> Iterator[slice]:
    """Return consecutive slices of at most `size` items (at least one) that cover `total` items."""
    step = max(1, int(size))
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def stable_order(codes: Array) -> Array:
    """Return the indices that stably sort non-negative integers."""
    # NumPy sorts 16-bit keys by radix, several times faster.
    keys = codes.astype(np.uint16) if codes.max(initial=0) < 1 << 16 else codes
    return keys.argsort(kind="stable")


def as_writable(array: Array) -> Array:
    """Return a plain, contiguous, writable array, copying only if necessary.

    A read-only one, as from a memory map, would make Numba compile again.
    """
    return np.require(array, requirements=["C", "W", "E"])


def cholesky(matrix: Array, jitter: float) -> Array:
    """Return the upper Cholesky factor of a square matrix whose diagonal is raised slightly.

    The diagonal grows by the fraction `jitter`, or by more if the factorisation fails.
    """
    from scipy.linalg.lapack import dpotrf  # Slow to import, and prediction never needs it.

    scale = np.abs(matrix.diagonal())
    scale[scale == 0] = 1.0
    # Kernel values are float32, and a user's kernel need not be positive definite at all.
    while jitter < 1e4:
        factor, failed = dpotrf(matrix + np.diag(jitter * scale))
        if not failed:
            return factor
        jitter *= 1e3
    return np.diag(np.sqrt(scale))
