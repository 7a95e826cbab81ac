"""Sum the losses and gradients of some functions over one block of rows, as part of a pass."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from svmtree._features.pipeline import FeaturePipeline
from svmtree._kernels.base import SLICE_WORK, Columns, Kernel
from svmtree._solvers.design import flat_rows
from svmtree._solvers.quasi_newton import add_losses
from svmtree._training.large.landmark_bases import columns_between
from svmtree._utils.arrays import (
    Array,
    Matrix,
    batch_slices,
    concatenate_ranges,
    offsets_from_sizes,
    stable_order,
)
from svmtree._utils.csr import Rows
from svmtree._utils.simd import aligned_empty
from svmtree._utils.workers import Workers

_CHUNK_VALUES = 1 << 17  # Kernel values stay in the second-level cache between their two uses.


class Block(NamedTuple):
    """Rows sorted by class. With a `pipeline`, they are still to be fetched from `X` as `rows`."""

    X: Any  # `Rows`, or with a `pipeline` the caller's `Matrix`.
    class_offsets: Array
    costs: Array
    rows: Array | None = None
    pipeline: FeaturePipeline | None = None


class LossQuery(NamedTuple):
    """A function whose loss is wanted, and the classes on whose rows it is summed."""

    classes: Array
    signs: Array  # Of the classes.
    landmarks: Array | None
    coefs: Array
    bias: float

    def select_side(self, sign: int) -> "LossQuery":
        """Return the query for the classes of one sign alone."""
        own = self.signs == sign
        return self._replace(classes=self.classes[own], signs=self.signs[own])


def make_block(
    X: Matrix, codes: Array, costs: Array, pipeline: FeaturePipeline, n_classes: int
) -> Block:
    """Return a block of the rows that have a cost, transformed unless `X` is memory-mapped."""
    rows = costs.nonzero()[0]
    rows = rows[stable_order(codes[rows])]
    offsets = offsets_from_sizes(np.bincount(codes[rows], minlength=n_classes))
    ready = pipeline.transform_checked(X, rows)
    if _is_mapped(X):  # It may exceed the memory, so it is read again for every pass.
        return Block(X, offsets, costs[rows], rows, pipeline)
    return Block(ready, offsets, costs[rows])


def _is_mapped(X: object) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def sum_losses(
    vectors: Rows,
    kernels: tuple[Kernel, ...],
    workers: Workers,
    queries: list[LossQuery],
    block: Block,
) -> list[Array]:
    """Return the sums of `add_losses` for each query. Landmarks are rows of `vectors`."""
    X, offsets, costs = _fetch_rows(block, queries)

    def total(query: LossQuery) -> Array:
        sizes = offsets[query.classes + 1] - offsets[query.classes]
        rows = concatenate_ranges(offsets[query.classes], sizes)
        signed = costs[rows] * query.signs.repeat(sizes)
        if query.landmarks is None:
            return _sum_linear_losses(X, rows, signed, query, workers)
        columns = columns_between(kernels[0], X, vectors[query.landmarks])
        return _sum_kernel_losses(columns, rows, signed, query, workers)

    return workers.map(total, queries)


def _fetch_rows(block: Block, queries: list[LossQuery]) -> tuple[Rows, Array, Array]:
    """Return the block's rows, class offsets and costs. A mapped one reads only queried classes."""
    X, offsets, costs, rows, pipeline = block
    if pipeline is None or rows is None:
        return X, offsets, costs
    wanted = np.concatenate([query.classes for query in queries])
    sizes = np.diff(offsets) * (np.bincount(wanted, minlength=offsets.size - 1) > 0)
    places = concatenate_ranges(offsets[:-1], sizes)
    return pipeline.transform(X, rows[places]), offsets_from_sizes(sizes), costs[places]


def _sum_linear_losses(
    X: Rows, rows: Array, signed: Array, query: LossQuery, workers: Workers
) -> Array:
    arrays = flat_rows(X)
    out = np.zeros(query.coefs.size + 2)
    for part in batch_slices(rows.size, SLICE_WORK / 32 * len(X) / max(1, arrays[0].size)):
        workers.checkpoint()
        add_losses(arrays, rows[part], signed[part], query.coefs, query.bias, out)
    return out


def _sum_kernel_losses(
    columns: Columns, rows: Array, signed: Array, query: LossQuery, workers: Workers
) -> Array:
    slots = np.arange(max(16, _CHUNK_VALUES // columns.stride))
    values = aligned_empty(slots.size * columns.stride)
    arrays = flat_rows(values.reshape(slots.size, -1))
    coefs = np.zeros(columns.stride)
    out = np.zeros(columns.stride + 2)
    coefs[: columns.size] = query.coefs
    for part in batch_slices(rows.size, slots.size):
        workers.checkpoint()
        used = slots[: part.stop - part.start]
        columns.fill(rows[part], values, used)
        add_losses(arrays, used, signed[part], coefs, query.bias, out)
    return np.append(out[: columns.size], out[-2:])
