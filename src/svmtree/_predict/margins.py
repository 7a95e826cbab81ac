"""The stages that add a term of the decision functions to the margins of (function, row) pairs.

Pairs of one function are adjacent wherever that is possible. Every sum is taken in a fixed order,
so a margin never depends on the rest of the batch.
"""

from typing import NamedTuple

import numpy as np

from svmtree._kernels.dense import compute_tile
from svmtree._utils.simd import LANES, fma, lane_sum, load, splat, store, widen
from svmtree._utils.stages import (
    ByteRows,
    Bytes,
    FloatRows,
    Floats,
    Indices,
    Ints,
    Keys,
    SingleRows,
    Singles,
    Sparse,
    stage,
    unpack,
)

LAST_BIN = 255
WALKERS = 256  # Pairs of a tree and a row that step together, so that their loads overlap.
# Large coefficients of both signs cancel, so a longer float32 sum would lose the margin's digits.
_BLOCKS_PER_SUM = 32


class Pairs(NamedTuple):
    functions: Ints
    rows: Ints
    margins: Floats


class Blocks(NamedTuple):
    """Coefficients in blocks of one vector. A function lists the blocks that it touches."""

    offsets: Ints
    numbers: Ints
    coefs: Singles


class Weights(NamedTuple):
    """Sparse rows of float32."""

    values: Singles
    indices: Indices
    offsets: Ints


class SetBias(NamedTuple):
    bias: Floats
    pairs: Pairs


@stage(SetBias)
def _set_bias(address: int) -> None:
    bias, pairs = unpack(address, SetBias)
    for k in range(pairs.margins.size):
        pairs.margins[k] = bias[pairs.functions[k]]


class Clear(NamedTuple):
    marks: Bytes


@stage(Clear)
def _clear(address: int) -> None:
    marks = unpack(address, Clear).marks
    for k in range(marks.size):
        marks[k] = 0


class PadValues(NamedTuple):
    X: SingleRows
    used: Ints
    out: SingleRows


@stage(PadValues)
def _pad_values(address: int) -> None:
    X, used, out = unpack(address, PadValues)
    for row in range(out.shape[0]):
        for k in range(used.size):
            out[row, k] = X[row, np.uint64(used[k])]
        for k in range(used.size, out.shape[1]):
            out[row, k] = 0


class AddDots(NamedTuple):
    blocks: Blocks
    values: SingleRows
    pairs: Pairs


@stage(AddDots)
def _add_dots(address: int) -> None:
    blocks, values, pairs = unpack(address, AddDots)
    for k in range(pairs.margins.size):
        row = pairs.rows[k] * values.shape[1]
        end = blocks.offsets[pairs.functions[k] + 1]
        for first in range(blocks.offsets[pairs.functions[k]], end, _BLOCKS_PER_SUM):
            total = splat(np.float32(0))
            for at in range(first, min(first + _BLOCKS_PER_SUM, end)):
                own = load(values, row + blocks.numbers[at] * LANES)
                total = fma(load(blocks.coefs, at * LANES), own, total)
            pairs.margins[k] += lane_sum(widen(total))


class KernelNumbers(NamedTuple):
    kind: int
    gamma: float
    coef0: float
    degree: int


class FillKernelValues(NamedTuple):
    """Computes the blocks of kernel values that the pairs still lack."""

    kernel: KernelNumbers
    X: SingleRows
    panels: Singles
    blocks: Blocks
    pairs: Pairs
    is_ready: ByteRows  # By row and block.
    lacking: Ints
    values: SingleRows


@stage(FillKernelValues)
def _fill_kernel_values(address: int) -> None:
    kernel, X, panels, blocks, pairs, is_ready, lacking, values = unpack(address, FillKernelValues)
    functions = pairs.functions
    stride = values.shape[1]
    first = 0
    for end in range(1, functions.size + 1):
        function = functions[first]
        if end < functions.size and functions[end] == function:
            continue
        for at in range(blocks.offsets[function], blocks.offsets[function + 1]):
            block = blocks.numbers[at]
            count = 0
            column = block * LANES
            for k in range(first, end):
                if not is_ready[pairs.rows[k], block]:
                    is_ready[pairs.rows[k], block] = 1
                    lacking[count] = pairs.rows[k]
                    count += 1
            for k in range(0, count, 4):
                a, b, c, d = compute_tile(kernel, X, lacking[:count], k, panels, column)
                store(values, lacking[k] * stride + column, a)
                store(values, lacking[min(k + 1, count - 1)] * stride + column, b)
                store(values, lacking[min(k + 2, count - 1)] * stride + column, c)
                store(values, lacking[min(k + 3, count - 1)] * stride + column, d)
        first = end


class MultiplyAll(NamedTuple):
    """Writes every function's product with every sparse row."""

    X: Sparse
    by_feature: SingleRows  # Padded to whole vectors, like `out`.
    out: FloatRows


@stage(MultiplyAll)
def _multiply_all(address: int) -> None:
    X, by_feature, out = unpack(address, MultiplyAll)
    width = out.shape[1]
    for row in range(out.shape[0]):
        for first in range(0, width, LANES):
            totals = splat(0.0)
            for j in range(np.uint64(X.offsets[row]), np.uint64(X.offsets[row + 1])):
                weights = load(by_feature, np.int64(X.indices[j]) * width + first)
                totals = fma(widen(weights), splat(X.values[j]), totals)
            store(out, row * width + first, totals)


class AddChosen(NamedTuple):
    products: FloatRows
    pairs: Pairs


@stage(AddChosen)
def _add_chosen(address: int) -> None:
    products, pairs = unpack(address, AddChosen)
    for k in range(pairs.margins.size):
        pairs.margins[k] += products[pairs.rows[k], pairs.functions[k]]


class AddIndexed(NamedTuple):
    """Takes the products of a whole chunk of functions at once, from weights listed by feature."""

    X: Sparse
    by_feature: Weights  # Their indices are the functions' slots, which are sorted by chunk.
    slots: Ints  # Of each function, like `chunks`.
    chunks: Ints
    chunk_offsets: Ints
    pairs: Pairs
    is_ready: ByteRows  # By row and chunk.
    sums: FloatRows  # By row and slot.


@stage(AddIndexed)
def _add_indexed(address: int) -> None:
    own = unpack(address, AddIndexed)
    X = own.X
    weights, slots, starts = own.by_feature
    for k in range(own.pairs.margins.size):
        row = own.pairs.rows[k]
        chunk = own.chunks[own.pairs.functions[k]]
        sums = own.sums[row]
        if not own.is_ready[row, chunk]:
            own.is_ready[row, chunk] = 1
            first = own.chunk_offsets[chunk]
            last = own.chunk_offsets[chunk + 1]
            for slot in range(first, last):
                sums[slot] = 0
            for j in range(X.offsets[row], X.offsets[row + 1]):
                at = starts[X.indices[j]]
                end = starts[np.int64(X.indices[j]) + 1]
                size = (end - at) * (first > 0)
                while size > 4:
                    at += size // 2 * (slots[at + size // 2] < first)
                    size -= size // 2
                while at < end and slots[at] < first:
                    at += 1
                value = X.values[j]
                for posting in range(np.uint64(at), np.uint64(end)):
                    if slots[posting] >= last:
                        break
                    sums[slots[posting]] += weights[posting] * value
        own.pairs.margins[k] += sums[own.slots[own.pairs.functions[k]]]


class AddSpread(NamedTuple):
    """Spreads each function's weights out for all its rows, which needs no index to be built."""

    X: Sparse
    weights: Weights
    pairs: Pairs
    spread: Floats  # Zeros.


@stage(AddSpread)
def _add_spread(address: int) -> None:
    X, weights, pairs, spread = unpack(address, AddSpread)
    functions = pairs.functions
    first = 0
    for end in range(1, functions.size + 1):
        function = functions[first]
        if end < functions.size and functions[end] == function:
            continue
        for at in range(weights.offsets[function], weights.offsets[function + 1]):
            spread[weights.indices[at]] = weights.values[at]
        for k in range(first, end):
            total = 0.0
            for j in range(X.offsets[pairs.rows[k]], X.offsets[pairs.rows[k] + 1]):
                total += spread[X.indices[j]] * X.values[j]
            pairs.margins[k] += total
        for at in range(weights.offsets[function], weights.offsets[function + 1]):
            spread[weights.indices[at]] = 0
        first = end


class NarrowBins(NamedTuple):
    values: Singles
    out: Bytes


@stage(NarrowBins)
def _narrow_bins(address: int) -> None:
    values, out = unpack(address, NarrowBins)
    for k in range(out.size):
        out[k] = np.int32(min(max(values[k], np.float32(0)), np.float32(LAST_BIN)))


class AddTrees(NamedTuple):
    # From the lowest bits: 8 for the way to the left child, 0 in a leaf; 8 for the threshold; 16 for
    # the column; and 32 for the set of categories that go right.
    nodes: Keys
    values: Singles
    tree_offsets: Ints
    function_offsets: Ints
    bins: Bytes
    width: int
    pairs: Pairs
    walkers: Keys  # Each one's node, and in the high half where its row's bins begin.
    waiting: Indices  # The walkers that are not at a leaf yet.


@stage(AddTrees)
def _add_trees(address: int) -> None:
    own = unpack(address, AddTrees)
    functions, rows, margins = own.pairs
    nodes = own.nodes
    walkers = own.walkers
    waiting = own.waiting
    byte = np.uint64(0xFF)
    half = np.uint64(32)
    start = 0
    while start < rows.size:
        function = functions[start]
        stop = start + 1
        while stop < min(rows.size, start + WALKERS) and functions[stop] == function:
            stop += 1
        end = own.function_offsets[function + 1]
        n_trees = WALKERS // (stop - start)
        for first in range(own.function_offsets[function], end, n_trees):
            count = np.uint64(0)
            for tree in range(first, min(end, first + n_trees)):
                root = np.uint64(own.tree_offsets[tree])
                for k in range(np.uint64(start), np.uint64(stop)):
                    walkers[count] = root | np.uint64(rows[k] * own.width) << half
                    waiting[count] = count
                    count += np.uint64(1)
            while count:  # No branch depends on a row, since each would be mispredicted.
                still = np.uint64(0)
                for at in range(count):
                    number = waiting[at]
                    walker = walkers[number]
                    node = nodes[np.uint32(walker)]
                    value = np.uint64(own.bins[(walker >> half) + np.uint16(node >> np.uint64(16))])
                    in_set = node >> (half + (value & np.uint64(31))) & np.uint64(1)
                    walker += (node & byte) + (
                        np.uint64(value > node >> np.uint64(8) & byte) | in_set
                    )
                    walkers[number] = walker
                    waiting[still] = number
                    still += np.uint64(nodes[np.uint32(walker)] & byte != 0)
                count = still
            for _ in range(first, min(end, first + n_trees)):
                for k in range(np.uint64(start), np.uint64(stop)):
                    margins[k] += own.values[np.uint32(walkers[count])]
                    count += np.uint64(1)
        start = stop
