"""One problem's kernel matrix as its solver sees it: cached where that pays, shared out to threads.

Cached or not, on one thread or several, every result is the same to the last bit.
"""

import functools

import numpy as np

from svmtree._kernels.base import SLICE_WORK, Columns, Gram, add_stored_rows
from svmtree._kernels.stored import gather_values
from svmtree._utils.arrays import Array, batch_slices
from svmtree._utils.simd import aligned_empty, pad_to_lanes
from svmtree._utils.workers import Workers

# Below this cost a value is quicker to compute again than to keep.
CACHE_FROM_COST = 24
# Waking a thread takes about as long as a tenth of this many multiply-adds.
_SHARE_FROM_WORK = 2e7
# A cache that holds a sliver of the rows would only ever miss.
_LEAST_CACHED_ROWS = 64
_MOST_ROWS_PER_SLOT = 10


class KernelMatrix:
    """K[i, j] for the rows `members` of a Gram matrix, indexed by position in `members`."""

    def __init__(self, gram: Gram, members: Array, cache_bytes: int, workers: Workers) -> None:
        self._gram = gram
        self._members = members
        self._workers = workers
        self._columns = gram.columns(members)
        self._stride = self._columns.stride
        capacity = min(members.size, cache_bytes // (4 * self._stride))
        least_capacity = max(_LEAST_CACHED_ROWS, members.size / _MOST_ROWS_PER_SLOT)
        useful = gram.cost >= CACHE_FROM_COST and capacity >= least_capacity
        self._cache = _RowCache(members.size, capacity, self._stride) if useful else None

    def block(self, places: Array) -> Array:
        """Return K[places][:, places] as a flat buffer with padded rows."""
        rows = self._members[places]
        out = aligned_empty(places.size * pad_to_lanes(places.size))
        missing = np.arange(places.size)
        cache = self._cache
        if cache:
            slots = cache.slots[places]
            held = missing[slots >= 0]
            missing = missing[slots < 0]
            gather_values(cache.matrix, slots[held], places, out, held, pad_to_lanes(places.size))
        if missing.size:
            fill_rows(self._gram.columns(rows), rows[missing], out, missing, self._workers)
        return out

    def add_rows(self, places: Array, coefs: Array, out: Array) -> None:
        """Add `coefs @ K[places]` to the padded float64 array `out`."""
        cache = self._cache
        if cache is None:
            add_rows(self._columns, self._members[places], coefs, out, self._workers)
            return
        for chunk in batch_slices(places.size, min(cache.capacity, SLICE_WORK / 16 / self._stride)):
            new = cache.admit(places[chunk])
            rows = self._members[new]
            fill_rows(self._columns, rows, cache.values, cache.slots[new], self._workers)
            slots = cache.slots[places[chunk]]
            add_stored_rows(cache.values, self._stride, slots, coefs[chunk], out)


class _RowCache:
    """Slots for kernel rows. The least recently used row gives up its slot."""

    def __init__(self, size: int, capacity: int, stride: int) -> None:
        self.capacity = capacity
        self.values = aligned_empty(capacity * stride)
        self.matrix = self.values.reshape(capacity, stride)
        self.slots = np.full(size, -1)
        self._holder = np.full(capacity, -1)
        self._last_use = np.zeros(capacity, np.int64)
        self._clock = 0
        self._used = 0

    def admit(self, places: Array) -> Array:
        """Give every row in `places` a slot, and return those whose slot has yet to be filled."""
        self._clock += 1
        slots = self.slots[places]
        self._last_use[slots[slots >= 0]] = self._clock
        new = places[slots < 0]
        if self._used + new.size <= self.capacity:
            freed = np.arange(self._used, self._used + new.size)
        else:
            freed = np.argpartition(self._last_use, max(0, new.size - 1))[: new.size]
            evicted = self._holder[freed]
            self.slots[evicted[evicted >= 0]] = -1
        self._used += new.size
        self.slots[new] = freed
        self._holder[freed] = new
        self._last_use[freed] = self._clock
        return new


def _count_shares(work: float, workers: Workers) -> int:
    """Return the number of threads among which `work` multiply-adds are worth sharing."""
    return 1 + min(workers.idle, int(work / _SHARE_FROM_WORK))


def fill_rows(columns: Columns, rows: Array, out: Array, slots: Array, workers: Workers) -> None:
    """Run `columns.fill` in interruptible slices and on the idle threads."""
    row_work = max(1.0, columns.stride * columns.cost)
    size = min(SLICE_WORK / row_work, rows.size / _count_shares(rows.size * row_work, workers))
    parts = batch_slices(rows.size, pad_to_lanes(int(size) + 1))
    workers.map(lambda part: columns.fill(rows[part], out, slots[part]), parts)


def add_rows(columns: Columns, rows: Array, coefs: Array, out: Array, workers: Workers) -> None:
    """Run `columns.add_rows` in interruptible slices and on the idle threads."""
    row_work = max(1.0, columns.stride * columns.cost)
    for chunk in batch_slices(rows.size, pad_to_lanes(int(SLICE_WORK / row_work) + 1)):
        work = (chunk.stop - chunk.start) * row_work
        shares = _count_shares(work, workers) if columns.divisible else 1
        add = functools.partial(columns.add_rows, rows[chunk], coefs[chunk], out)
        columns_per_share = pad_to_lanes(-(-columns.stride // shares))
        workers.map(add, batch_slices(columns.stride, columns_per_share))


def whole_matrix(gram: Gram, workers: Workers) -> Array:
    """Return every kernel value, shape (size, pad_to_lanes(size))."""
    rows = np.arange(gram.size)
    out = aligned_empty(gram.size * pad_to_lanes(gram.size))
    fill_rows(gram.columns(rows), rows, out, rows, workers)
    return out.reshape(gram.size, -1)
