"""Linear functions of sparse rows. Each holds weights only for the features that it uses.

All ways of taking a margin add its terms in the same order, and so agree to the last bit.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from svmtree._utils import simd
from svmtree._utils.arrays import Array, offsets_from_sizes, segment_ids, stable_order
from svmtree._utils.csr import Csr
from svmtree._utils.jit import compiled

_TABLE_UP_TO_FUNCTIONS = 400  # Of more, a row needs too small a share.
_TABLE_UP_TO_VALUES = 1 << 24  # They take 64 MB.
_TABLE_FROM_ROWS = 1000  # That are scored in all. Fewer would not repay the table.


class SparseLinearTerm:
    """The linear part of the functions, for many rows of a few functions."""

    bytes_per_row = 2048

    def __init__(self, weights: Csr) -> None:
        self._weights = weights
        small = simd.pad_to_lanes(len(weights)) * weights.width <= _TABLE_UP_TO_VALUES
        self._suits_table = small and len(weights) <= _TABLE_UP_TO_FUNCTIONS
        self._n_rows_seen = 0

    def bind(self, X: Csr) -> Callable[[Array, Array, Array], None]:
        self._n_rows_seen += len(X)
        if self._suits_table and self._n_rows_seen >= _TABLE_FROM_ROWS:
            margins = np.empty((len(X), self._by_feature.shape[1]))
            _multiply(self._by_feature, X.arrays, margins)
            return lambda *request: _add_chosen(margins, *request)
        spread = np.zeros(X.width, np.float32)
        return lambda *request: _add_dots(self._weights.arrays, X.arrays, spread, *request)

    @cached_property
    def _by_feature(self) -> Array:
        """All weights, zeros too, with a row for each feature that is padded to whole vectors."""
        weights = self._weights
        width = simd.pad_to_lanes(len(weights))
        table = simd.aligned_empty(weights.width * width).reshape(-1, width)
        table[:] = 0
        table[weights.indices, segment_ids(weights.offsets)] = weights.values
        return table


class InvertedIndex:
    """The same weights listed by feature, for one row at a time.

    Functions that are needed together form a *chunk*, whose margins are all taken at once. A
    function's *slot* is its place when they are sorted by chunk.
    """

    def __init__(self, weights: Csr, chunks: Array) -> None:
        order = stable_order(chunks)
        offsets = offsets_from_sizes(np.bincount(chunks))
        by_feature = weights.to_scipy()[order].tocsc()
        postings = (
            by_feature.data,
            by_feature.indices.astype(np.uint32),
            by_feature.indptr.astype(np.uint32),
        )
        self._arrays = (*postings, order.argsort(), chunks, offsets)
        self._sizes = chunks.size, offsets.size

    def bind(self, X: Csr) -> tuple:
        """Return the first argument of `add_indexed_dots`."""
        n_slots, n_chunks = self._sizes
        return (*self._arrays, *X.arrays, np.empty(n_slots), np.zeros(n_chunks, np.int32))


@compiled
def add_indexed_dots(index: tuple, row: int, functions: Array, out: Array) -> None:
    """Add one row's dot product with each of `functions` to `out`."""
    weights, slots, starts, slot_of, chunk_of, chunks, values, features, offsets, sums, done = index
    for k in range(functions.size):
        chunk = chunk_of[functions[k]]
        if done[chunk] != row + 1:
            done[chunk] = row + 1
            first = chunks[chunk]
            last = chunks[chunk + 1]
            for slot in range(first, last):
                sums[slot] = 0
            for j in range(offsets[row], offsets[row + 1]):
                at = np.int64(starts[features[j]])
                end = np.int64(starts[features[j] + 1])
                size = (end - at) * (first > 0)
                x = np.float64(values[j])
                while size > 4:
                    at += size // 2 * (slots[at + size // 2] < first)
                    size -= size // 2
                while at < end and slots[at] < first:
                    at += 1
                for posting in range(np.uint64(at), np.uint64(end)):
                    if slots[posting] >= last:
                        break
                    sums[slots[posting]] += weights[posting] * x
        out[k] += sums[slot_of[functions[k]]]


@compiled
def _multiply(by_feature: Array, X: tuple, out: Array) -> None:
    """Write every function's dot product with every row to `out`, which is as wide as the table."""
    values, indices, offsets = X
    width = out.shape[1]
    for row in range(len(out)):
        for first in range(0, width, simd.LANES):
            totals = simd.splat(0.0)
            for j in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                weights = simd.load(by_feature, np.int64(indices[j]) * width + first)
                totals = simd.fma(simd.widen(weights), simd.splat(np.float64(values[j])), totals)
            simd.store(out, row * width + first, totals)


@compiled
def _add_chosen(margins: Array, functions: Array, rows: Array, out: Array) -> None:
    for k in range(out.size):
        out[k] += margins[np.uint64(rows[k]), np.uint64(functions[k])]


@compiled
def _add_dots(W: tuple, X: tuple, spread: Array, functions: Array, rows: Array, out: Array) -> None:
    """Add the dot product of each (function, row) pair to `out`."""
    values, indices, offsets = X
    first = 0
    for end in range(1, functions.size + 1):
        if end < functions.size and functions[end] == functions[first]:
            continue
        span = slice(W[2][functions[first]], W[2][functions[first] + 1])
        weights = W[0][span]
        features = W[1][span]
        for k in range(features.size):
            spread[features[k]] = weights[k]
        for k in range(first, end):
            total = 0.0
            for j in range(offsets[rows[k]], offsets[rows[k] + 1]):
                total += np.float64(spread[indices[j]]) * values[j]
            out[k] += total
        for k in range(features.size):
            spread[features[k]] = 0
        first = end
