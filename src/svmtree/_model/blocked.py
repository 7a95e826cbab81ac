"""Functions that are dot products with a row of values: kernel values, or dense features.

The values come in blocks of one vector. A function lists the blocks that it touches, with zeros for
the coefficients that it lacks; support vectors are sorted so that few are lacking. Dense kernel
values are computed block by block when first needed, and then serve every other function.
"""

from collections.abc import Callable

import numpy as np

from svmtree._kernels.base import Kernel
from svmtree._kernels.dense import compute_tile, pack_panels
from svmtree._kernels.sparse import SparseColumns, norms
from svmtree._utils.arrays import Array, as_writable
from svmtree._utils.csr import Csr
from svmtree._utils.jit import compiled, helper
from svmtree._utils.simd import (
    LANES,
    aligned_empty,
    fma,
    lane_sum,
    load,
    pad_to_lanes,
    splat,
    store,
    widen,
)

Adder = Callable[[Array, Array, Array], None]

# Large coefficients of both signs cancel, so a longer float32 sum would lose the margin's digits.
_BLOCKS_PER_SUM = 32


class _BlockedTerm:
    """A term of the decision functions whose coefficients are packed in blocks."""

    def __init__(self, coefs: Csr) -> None:
        # Columns that no function uses are left out.
        used = np.zeros(coefs.width, np.bool_)
        used[coefs.indices] = True
        self._used = used.nonzero()[0]
        self._stride = pad_to_lanes(max(1, self._used.size))
        self.bytes_per_row = 4 * self._stride
        self._blocked = _pack_blocks(coefs, (used.cumsum() - 1)[coefs.indices])

    def _make_adder(self, values: Array) -> Adder:
        """Return a function that adds dot products with the flat, padded `values` to margins."""
        return lambda *request: add_dots(*self._blocked, values, self._stride, *request)


class DenseLinearTerm(_BlockedTerm):
    """The linear part of the functions, on dense rows."""

    def bind(self, X: Array) -> Adder:
        return self._make_adder(self.bind_rows(X)[3])

    def bind_rows(self, X: Array) -> tuple:
        """Return the first five arguments of `add_dots`."""
        values = np.zeros((len(X), self._stride), np.float32)
        values[:, : self._used.size] = X if self._used.size == X.shape[1] else X[:, self._used]
        return (*self._blocked, values.reshape(-1), self._stride)


class SparseKernelTerm(_BlockedTerm):
    """A kernel expansion on sparse rows. All its kernel values are computed when it is bound."""

    def __init__(self, kernel: Kernel, coefs: Csr, vectors: Csr) -> None:
        super().__init__(coefs)
        self._kernel = kernel
        self._vectors = vectors
        self._norms = norms(kernel, vectors)

    def bind(self, X: Csr) -> Adder:
        columns = SparseColumns(self._kernel, X, self._vectors, self._norms, self._used)
        return self._make_adder(columns.rows(np.arange(len(X))))


class DenseKernelTerm(_BlockedTerm):
    """A kernel expansion on dense rows. Its kernel values are computed when first needed."""

    def __init__(self, kernel: Kernel, coefs: Csr, vectors: Array) -> None:
        super().__init__(coefs)
        self._kernel = tuple(kernel)
        self._panels = pack_panels(as_writable(vectors), self._used)

    def bind(self, X: Array) -> Adder:
        offsets, blocks, coefs = self._blocked
        values = aligned_empty(len(X) * self._stride)
        ready = np.zeros((self._stride // LANES, len(X)), np.bool_)
        batch = (X, values, ready, np.empty(len(X), np.int64))

        def add(functions: Array, rows: Array, out: Array) -> None:
            _fill_missing(self._kernel, self._panels, offsets, blocks, batch, functions, rows)
            add_dots(offsets, blocks, coefs, values, self._stride, functions, rows, out)

        return add

    def bind_rows(self, X: Array) -> tuple:
        """Return the first argument of `add_row_expansions`, with room for one row's values."""
        ready = np.empty((self._stride // LANES, 1), np.bool_)
        scratch = np.empty(1, np.int64)
        return (
            self._kernel,
            self._panels,
            *self._blocked,
            X,
            np.empty(self._stride, np.float32),
            ready,
            scratch,
        )


def _pack_blocks(coefs: Csr, columns: Array) -> tuple[Array, Array, Array]:
    """Return the offsets of each function's blocks, the blocks' numbers, and their coefficients."""
    offsets = np.zeros(len(coefs) + 1, np.int64)
    places = np.empty(columns.size, np.int64)
    blocks = np.empty(columns.size, np.int64)
    slots = np.full(coefs.width // LANES + 1, -1)
    _assign_blocks(columns, coefs.offsets, slots, offsets, blocks, places)
    values = aligned_empty(offsets[-1] * LANES)
    values[:] = 0
    values[places] = coefs.values
    return offsets, blocks[: offsets[-1]].copy(), values


@compiled
def _assign_blocks(
    columns: Array, coef_offsets: Array, slots: Array, offsets: Array, blocks: Array, places: Array
) -> None:
    """Fill in each function's `blocks` and `offsets`, and the `places` of its coefficients."""
    count = 0
    for function in range(offsets.size - 1):
        for at in range(coef_offsets[function], coef_offsets[function + 1]):
            block = columns[at] // LANES
            if slots[block] < offsets[function]:
                slots[block] = count
                blocks[count] = block
                count += 1
            places[at] = slots[block] * LANES + columns[at] % LANES
        offsets[function + 1] = count


@compiled
def _fill_missing(
    kernel: tuple,
    panels: Array,
    offsets: Array,
    blocks: Array,
    batch: tuple,
    functions: Array,
    rows: Array,
) -> None:
    """Compute the blocks of kernel values that the (function, row) pairs still lack."""
    X, values, ready, lacking = batch
    stride = ready.shape[0] * LANES
    first = 0
    for end in range(1, functions.size + 1):
        if end < functions.size and functions[end] == functions[first]:
            continue
        for block in blocks[offsets[functions[first]] : offsets[functions[first] + 1]]:
            count = 0
            column = block * LANES
            for row in rows[first:end]:
                if not ready[block, row]:
                    ready[block, row] = True
                    lacking[count] = row
                    count += 1
            for k in range(0, count, 4):
                a, b, c, d = compute_tile(kernel, X, lacking[:count], k, panels, column)
                store(values, lacking[k] * stride + column, a)
                store(values, lacking[min(k + 1, count - 1)] * stride + column, b)
                store(values, lacking[min(k + 2, count - 1)] * stride + column, c)
                store(values, lacking[min(k + 3, count - 1)] * stride + column, d)
        first = end


@helper
def add_row_expansions(term: tuple, row: int, functions: Array, zeros: Array, out: Array) -> None:
    """Add a kernel term's margins on one row to `out`. The root, function 0, begins a new row."""
    kernel, panels, offsets, blocks, coefs, X, values, ready, lacking = term
    for block in range(len(ready) if functions.size and functions[0] == 0 else 0):
        ready[block, 0] = False
    batch = (X[row : row + 1], values, ready, lacking)
    _fill_missing(kernel, panels, offsets, blocks, batch, functions, zeros)
    add_dots(offsets, blocks, coefs, values, values.size, functions, zeros, out)


@compiled
def add_dots(
    offsets: Array,
    blocks: Array,
    coefs: Array,
    values: Array,
    stride: int,
    functions: Array,
    rows: Array,
    out: Array,
) -> None:
    """Add the dot product of each (function, row) pair to `out`."""
    for k in range(out.size):
        row = rows[k] * stride
        end = offsets[functions[k] + 1]
        for first in range(offsets[functions[k]], end, _BLOCKS_PER_SUM):
            total = splat(np.float32(0))
            for at in range(first, min(first + _BLOCKS_PER_SUM, end)):
                total = fma(load(coefs, at * LANES), load(values, row + blocks[at] * LANES), total)
            out[k] += lane_sum(widen(total))
