"""One part's share of a pass: the loss of some functions on its rows, with the gradients."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from svmtree._kernels.base import SLICE_WORK, Columns
from svmtree._preprocessing.pipeline import FeaturePipeline
from svmtree._solvers.design import flat_rows
from svmtree._solvers.quasi_newton import add_losses
from svmtree._training.landmark_bases import columns_between
from svmtree._utils.arrays import (
    Array,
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

    X: Any
    class_offsets: Array
    costs: Array
    rows: Array | None = None
    pipeline: FeaturePipeline | None = None


class LossQuery(NamedTuple):
    classes: Array
    signs: Array  # Of the classes.
    landmarks: Array | None
    coefs: Array
    bias: float

    def side(self, sign: int) -> "LossQuery":
        own = self.signs == sign
        return self._replace(classes=self.classes[own], signs=self.signs[own])


def make_block(
    X: Any, codes: Array, costs: Array, pipeline: FeaturePipeline, n_classes: int
) -> Block:
    rows = costs.nonzero()[0]
    rows = rows[stable_order(codes[rows])]
    offsets, ready = (
        offsets_from_sizes(np.bincount(codes[rows], minlength=n_classes)),
        pipeline.transform_checked(X, rows),
    )
    if _is_mapped(X):  # It may exceed the memory, so it is read again for every pass.
        return Block(X, offsets, costs[rows], rows, pipeline)
    return Block(ready, offsets, costs[rows])


def _is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def sum_losses(
    vectors: Rows, kernels: tuple, workers: Workers, questions: list[LossQuery], block: Block
) -> list[Array]:
    """For each question what `add_losses` gives. Landmarks are rows of `vectors`."""
    X, offsets, costs = _fetched(block, questions)

    def total(question: LossQuery) -> Array:
        sizes = offsets[question.classes + 1] - offsets[question.classes]
        rows = concatenate_ranges(offsets[question.classes], sizes)
        signed = costs[rows] * question.signs.repeat(sizes)
        if question.landmarks is None:
            return _linear_total(X, rows, signed, question, workers)
        columns = columns_between(kernels[0], X, vectors[question.landmarks])
        return _kernel_total(columns, rows, signed, question, workers)

    return workers.map(total, questions)


def _fetched(block: Block, questions: list[LossQuery]) -> tuple[Rows, Array, Array]:
    X, offsets, costs, rows, pipeline = block
    if pipeline is None or rows is None:
        return X, offsets, costs
    wanted = np.concatenate([question.classes for question in questions])
    sizes = np.diff(offsets) * (np.bincount(wanted, minlength=offsets.size - 1) > 0)
    places = concatenate_ranges(offsets[:-1], sizes)
    return pipeline.transform(X, rows[places]), offsets_from_sizes(sizes), costs[places]


def _linear_total(
    X: Rows, rows: Array, signed: Array, question: LossQuery, workers: Workers
) -> Array:
    arrays, out = flat_rows(X), np.zeros(question.coefs.size + 2)
    for part in batch_slices(rows.size, SLICE_WORK / 32 * len(X) / max(1, arrays[0].size)):
        workers.checkpoint()
        add_losses(arrays, rows[part], signed[part], question.coefs, question.bias, out)
    return out


def _kernel_total(
    columns: Columns, rows: Array, signed: Array, question: LossQuery, workers: Workers
) -> Array:
    slots = np.arange(max(16, _CHUNK_VALUES // columns.stride))
    values = aligned_empty(slots.size * columns.stride)
    arrays = flat_rows(values.reshape(slots.size, -1))
    coefs, out = np.zeros(columns.stride), np.zeros(columns.stride + 2)
    coefs[: columns.size] = question.coefs
    for part in batch_slices(rows.size, slots.size):
        workers.checkpoint()
        used = slots[: part.stop - part.start]
        columns.fill(rows[part], values, used)
        add_losses(arrays, used, signed[part], coefs, question.bias, out)
    return np.append(out[: columns.size], out[-2:])
