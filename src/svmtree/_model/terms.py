"""The linear and kernel parts of a model's functions, packed for the stages that add them up."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from svmtree._kernels.base import Kernel
from svmtree._kernels.dense import pack_panels
from svmtree._kernels.sparse import SparseColumns, norms
from svmtree._predict import margins
from svmtree._predict.margins import Blocks, Pairs, Weights
from svmtree._predict.plan import ONE, ROWS, Plan, Run
from svmtree._predict.rows import Slot, fill, read_rows, take_columns
from svmtree._predict.steps import AddSparseProducts
from svmtree._utils.arrays import (
    Array,
    as_csr,
    as_writable,
    offsets_from_sizes,
    segment_ids,
    stable_order,
)
from svmtree._utils.csr import Csr
from svmtree._utils.simd import LANES, aligned_empty, pad_to_lanes

Adder: TypeAlias = Callable[[Pairs], None]  # Adds the stages that add a term to the margins.

_COMMON_FROM = 1 / 8  # Of the functions. A feature with so many weights gets a full row of them.
# Functions. Of fewer, adding all a rare feature's weights is quicker than finding the needed ones.
_SEARCHED_FROM = 8192


class Term(Protocol):
    @property
    def bytes_per_row(self) -> int: ...

    def lay_out(self, plan: Plan, X: Slot, chunks: Array | None) -> Adder:
        """Add what the rows need only once. `chunks` groups functions that are needed together.

        Without them the functions are used only briefly, so that nothing is worth building.
        """


class _BlockedTerm:
    """Functions that are dot products with a row of values: kernel values, or dense features.

    A block has zeros for the coefficients that it lacks; support vectors are sorted so that few do.
    """

    def __init__(self, coefs: Csr) -> None:
        is_used = np.zeros(coefs.width, np.bool_)
        is_used[coefs.indices] = True
        self._used = is_used.nonzero()[0]
        self._stride = pad_to_lanes(max(1, self._used.size))
        self.bytes_per_row = 4 * self._stride
        self._blocks = _pack_blocks(coefs, (is_used.cumsum() - 1)[coefs.indices], self._stride)

    def _make_adder(self, plan: Plan, values: Slot) -> Adder:
        return lambda pairs: plan.add(margins.AddDots(self._blocks, values, pairs))


class DenseLinearTerm(_BlockedTerm):
    def lay_out(self, plan: Plan, X: Slot, chunks: Array | None) -> Adder:
        values = plan.space("f4", ROWS, self._stride, is_aligned=True)
        plan.add(margins.PadValues(X, self._used, values))
        return self._make_adder(plan, values)


class SparseKernelTerm(_BlockedTerm):
    """All its kernel values are computed first, as training computes them."""

    def __init__(self, kernel: Kernel, coefs: Csr, vectors: Csr) -> None:
        super().__init__(coefs)
        self._kernel = kernel
        self._vectors = vectors
        self._norms = norms(kernel, vectors)

    def lay_out(self, plan: Plan, X: Slot, chunks: Array | None) -> Adder:
        values = lay_out_sparse_kernel(
            plan, X, self._kernel, self._vectors, self._norms, self._used
        )
        return self._make_adder(plan, values)


def lay_out_sparse_kernel(
    plan: Plan, X: Slot, kernel: Kernel, vectors: Csr, lengths: Array, used: Array
) -> Slot:
    """Return the kernel between sparse rows and the `used` vectors, padded with zeros."""
    values = plan.space("f4", ROWS, pad_to_lanes(max(1, used.size)))

    def compute(run: Run) -> None:
        rows = Csr.from_scipy(as_csr(read_rows(run, X)))
        columns = SparseColumns(kernel, rows, vectors, lengths, used)
        out = run[values]
        out[:] = 0
        columns.fill(np.arange(len(rows)), out.reshape(-1), np.arange(len(rows)))

    plan.add_python(compute)
    return values


class DenseKernelTerm(_BlockedTerm):
    """Kernel values are computed block by block when first needed, and serve every function."""

    def __init__(self, kernel: Kernel, coefs: Csr, vectors: Array) -> None:
        super().__init__(coefs)
        self._kernel = margins.KernelNumbers(*kernel)
        self._panels = pack_panels(as_writable(vectors), self._used)

    def lay_out(self, plan: Plan, X: Slot, chunks: Array | None) -> Adder:
        values = plan.space("f4", ROWS, self._stride, is_aligned=True)
        is_ready = _make_marks(plan, self._stride // LANES)
        room = is_ready, plan.space("i8"), values

        def add(pairs: Pairs) -> None:
            plan.add(
                margins.FillKernelValues(self._kernel, X, self._panels, self._blocks, pairs, *room)
            )
            self._make_adder(plan, values)(pairs)

        return add


class _Index(NamedTuple):
    """The common and the rare features, each with their arrays of `AddIndexed`."""

    common: Array
    table: Array
    rare: Array
    postings: Weights
    masks: Array
    slots: Array


class SparseLinearTerm:
    bytes_per_row = 2048

    def __init__(self, weights: Csr) -> None:
        self._weights = weights
        self._index: _Index | None = None

    def lay_out(self, plan: Plan, X: Slot, chunks: Array | None) -> Adder:
        weights = self._weights
        if chunks is None:
            spread = plan.space("f8", weights.width * ONE)
            plan.add_python(lambda run: run[spread].fill(0))
            by_function = Weights(*weights.arrays)
            return lambda pairs: plan.add(margins.AddSpread(X, by_function, pairs, spread))
        index = self._index = self._index or _build_index(weights, chunks)
        common = take_columns(plan, X, index.common)
        rare = take_columns(plan, X, index.rare)
        width = pad_to_lanes(len(weights))
        sums = plan.space("f8", ROWS, width, is_aligned=True)
        masks = index.masks
        if width <= _SEARCHED_FROM or not masks.size:
            masks = masks[:0]
            fill(plan, sums, 0.0)
            plan.add(AddSparseProducts(rare, index.postings, sums))
        room = _make_marks(plan, width // LANES), sums
        tables = common, index.table, rare, index.postings, masks, index.slots
        return lambda pairs: plan.add(margins.AddIndexed(*tables, pairs, *room))


def _make_marks(plan: Plan, width: int) -> Slot:
    marks = plan.space("u1", ROWS, width)
    plan.add(margins.Clear(marks.flat()))
    return marks


def _build_index(weights: Csr, chunks: Array) -> _Index:
    order = stable_order(chunks)
    by_feature = Csr.from_scipy(weights.to_scipy()[order].tocsc().T)
    counts = np.diff(by_feature.offsets)
    width = pad_to_lanes(len(weights))
    is_common = counts >= _COMMON_FROM * width
    common = np.flatnonzero(is_common)
    rare = np.flatnonzero(~is_common & (counts > 0))
    full = by_feature[common]
    table = aligned_empty(common.size * width)
    table[:] = 0
    blocks, lanes = np.divmod(full.indices.astype(np.int64), LANES)
    table[(blocks * common.size + segment_ids(full.offsets)) * LANES + lanes] = full.values
    listed = by_feature[rare]
    bits = np.uint64(1) << (listed.indices // LANES % 64).astype(np.uint64)
    masks = np.bitwise_or.reduceat(bits, listed.offsets[:-1])
    return _Index(common, table, rare, Weights(*listed.arrays), masks, order.argsort())


def _pack_blocks(coefs: Csr, columns: Array, stride: int) -> Blocks:
    """Each function's blocks come in the order in which it first touches them."""
    keys = segment_ids(coefs.offsets) * (stride // LANES) + columns // LANES
    is_new = np.diff(keys, prepend=-1) != 0
    distinct, firsts, runs = np.unique(keys[is_new], return_index=True, return_inverse=True)
    order = firsts.argsort()
    functions, numbers = np.divmod(distinct[order], stride // LANES)
    values = aligned_empty(order.size * LANES)
    values[:] = 0
    values[order.argsort()[runs][is_new.cumsum() - 1] * LANES + columns % LANES] = coefs.values
    return Blocks(offsets_from_sizes(np.bincount(functions, minlength=len(coefs))), numbers, values)
