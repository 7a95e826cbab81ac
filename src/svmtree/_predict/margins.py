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


class AddIndexed(NamedTuple):
    """Takes a sparse row's products with a whole block of functions at once.

    The common features' weights are a full table, and the rare ones' are listed by feature. A
    function's *slot* is its column there; functions that are needed together share a block.
    """

    common: Sparse
    table: Singles  # By block, then by feature, and then by slot.
    rare: Sparse
    postings: Weights
    # Of each rare feature: a bit for each block that it has weights in, modulo 64. Without masks,
    # the sums hold the rare features' products already.
    masks: Keys
    slots: Ints
    pairs: Pairs
    is_ready: ByteRows  # By row and block.
    sums: FloatRows  # By row and slot.


@stage(AddIndexed)
def _add_indexed(address: int) -> None:
    common, table, rare, postings, masks, slots, pairs, is_ready, all_sums = unpack(
        address, AddIndexed
    )
    weights, owners, starts = postings
    for k in range(pairs.margins.size):
        row = pairs.rows[k]
        slot = slots[pairs.functions[k]]
        block = slot // LANES
        sums = all_sums[row]
        if not is_ready[row, block]:
            is_ready[row, block] = 1
            first = block * LANES
            totals = splat(0.0) if masks.size else load(sums, first)
            for j in range(np.uint64(common.offsets[row]), np.uint64(common.offsets[row + 1])):
                own = load(table, (block * common.width + np.int64(common.indices[j])) * LANES)
                totals = fma(widen(own), splat(common.values[j]), totals)
            store(sums, first, totals)
            bit = np.uint64(1) << np.uint64(block & 63)
            last = rare.offsets[row + 1] if masks.size else 0
            for j in range(np.uint64(rare.offsets[row]), np.uint64(last)):
                if not masks[rare.indices[j]] & bit:
                    continue
                at = np.uint64(starts[rare.indices[j]])
                end = np.uint64(starts[np.int64(rare.indices[j]) + 1])
                size = end - at
                while size > 1:
                    half = size >> np.uint64(1)
                    at += half * np.uint64(owners[at + half] < first)
                    size -= half
                for posting in range(at + np.uint64(owners[at] < first), end):
                    if owners[posting] >= first + LANES:
                        break
                    sums[owners[posting]] += weights[posting] * rare.values[j]
        pairs.margins[k] += sums[slot]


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
    # From the lowest bits: 8 for the way to the left child, 0 in a leaf; 8 for the threshold; 16
    # for the column; and 32 for the set of categories that go right.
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
