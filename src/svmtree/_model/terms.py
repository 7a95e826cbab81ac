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
    batch_slices,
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
_CHUNK_VALUES = 1 << 20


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
        if not index.masks.size:
            fill(plan, sums, 0.0)
            plan.add(AddSparseProducts(rare, index.postings, sums))
        room = _make_marks(plan, width // LANES), sums
        tables = common, index.table, rare, index.postings, index.masks, index.slots
        return lambda pairs: plan.add(margins.AddIndexed(*tables, pairs, *room))


def _make_marks(plan: Plan, width: int) -> Slot:
    marks = plan.space("u1", ROWS, width)
    plan.add(margins.Clear(marks.flat()))
    return marks


def _build_index(weights: Csr, chunks: Array) -> _Index:
    """The weights may take gigabytes, so nothing of their size is made in 64 bits."""
    slots = stable_order(chunks).argsort()
    width = pad_to_lanes(len(weights))
    by_feature = weights.to_scipy().T.tocsr()
    for part in batch_slices(by_feature.nnz, _CHUNK_VALUES):
        by_feature.indices[part] = slots[by_feature.indices[part]]
    by_feature.has_sorted_indices = False
    by_feature.sort_indices()
    by_feature.resize(weights.width, width)
    counts = np.diff(by_feature.indptr)
    is_common = counts >= _COMMON_FROM * width
    common = np.flatnonzero(is_common)
    rare = np.flatnonzero(~is_common & (counts > 0))
    table = aligned_empty(common.size * width)
    by_block = table.reshape(width // LANES, common.size, LANES)
    for part in batch_slices(common.size, _CHUNK_VALUES / width):
        full = by_feature[common[part]].toarray()
        by_block[:, part] = full.reshape(len(full), -1, LANES).transpose(1, 0, 2)
    listed = by_feature[rare]
    del by_feature
    postings = Weights(
        listed.data, listed.indices.astype(np.uint32), listed.indptr.astype(np.int64)
    )
    masks = _mark_blocks(postings) if width > _SEARCHED_FROM else np.empty(0, np.uint64)
    return _Index(common, table, rare, postings, masks, slots)


def _mark_blocks(postings: Weights) -> Array:
    """Return the `masks` of `AddIndexed`."""
    _, slots, offsets = postings
    masks = np.empty(offsets.size - 1, np.uint64)
    for part in batch_slices(masks.size, _CHUNK_VALUES * masks.size / max(1, slots.size)):
        own = slots[offsets[part.start] : offsets[part.stop]]
        bits = np.uint64(1) << (own // LANES % 64).astype(np.uint64)
        masks[part] = np.bitwise_or.reduceat(bits, offsets[part] - offsets[part.start])
    return masks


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
