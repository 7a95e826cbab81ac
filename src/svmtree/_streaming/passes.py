"""One part's share of a pass: the loss of some functions on its rows, with the gradients."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from svmtree._inputs.frame import Frame
from svmtree._kernels.base import SLICE_WORK, Columns
from svmtree._runtime.arrays import Array, ranges, slices, stable_order, starts_of
from svmtree._runtime.csr import Rows
from svmtree._runtime.simd import aligned_empty
from svmtree._runtime.workers import Workers
from svmtree._solvers.design import flat_rows
from svmtree._solvers.quasi_newton import add_losses
from svmtree._streaming.bases import columns_between
from svmtree._training.space import framed

_CHUNK_VALUES = 1 << 17  # Kernel values stay in the second-level cache between their two uses.


class Block(NamedTuple):
    """Rows sorted by class. With a `frame`, they are still to be fetched from `X` as `rows`."""

    X: Any
    class_starts: Array
    costs: Array
    rows: Array | None = None
    frame: Frame | None = None


class Question(NamedTuple):
    classes: Array
    signs: Array  # Of the classes.
    landmarks: Array | None
    coefs: Array
    bias: float

    def side(self, sign: int) -> "Question":
        own = self.signs == sign
        return self._replace(classes=self.classes[own], signs=self.signs[own])


def block_of(X: Any, codes: Array, costs: Array, frame: Frame, n_classes: int) -> Block:
    rows = costs.nonzero()[0]
    rows = rows[stable_order(codes[rows])]
    starts, ready = starts_of(np.bincount(codes[rows], minlength=n_classes)), framed(frame, X, rows)
    if _is_mapped(X):  # It may exceed the memory, so it is read again for every pass.
        return Block(X, starts, costs[rows], rows, frame)
    return Block(ready, starts, costs[rows])


def _is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def totals(
    vectors: Rows, kernels: tuple, workers: Workers, questions: list[Question], block: Block
) -> list[Array]:
    """For each question what `add_losses` gives. Landmarks are rows of `vectors`."""
    X, starts, costs = _fetched(block, questions)

    def total(question: Question) -> Array:
        sizes = starts[question.classes + 1] - starts[question.classes]
        rows = ranges(starts[question.classes], sizes)
        signed = costs[rows] * question.signs.repeat(sizes)
        if question.landmarks is None:
            return _linear_total(X, rows, signed, question, workers)
        columns = columns_between(kernels[0], X, vectors[question.landmarks])
        return _kernel_total(columns, rows, signed, question, workers)

    return workers.map(total, questions)


def _fetched(block: Block, questions: list[Question]) -> tuple[Rows, Array, Array]:
    X, starts, costs, rows, frame = block
    if frame is None or rows is None:
        return X, starts, costs
    wanted = np.concatenate([question.classes for question in questions])
    sizes = np.diff(starts) * (np.bincount(wanted, minlength=starts.size - 1) > 0)
    places = ranges(starts[:-1], sizes)
    return frame.apply(X, rows[places]), starts_of(sizes), costs[places]


def _linear_total(
    X: Rows, rows: Array, signed: Array, question: Question, workers: Workers
) -> Array:
    arrays, out = flat_rows(X), np.zeros(question.coefs.size + 2)
    for part in slices(rows.size, SLICE_WORK / 32 * len(X) / max(1, arrays[0].size)):
        workers.checkpoint()
        add_losses(arrays, rows[part], signed[part], question.coefs, question.bias, out)
    return out


def _kernel_total(
    columns: Columns, rows: Array, signed: Array, question: Question, workers: Workers
) -> Array:
    slots = np.arange(max(16, _CHUNK_VALUES // columns.stride))
    values = aligned_empty(slots.size * columns.stride)
    arrays = flat_rows(values.reshape(slots.size, -1))
    coefs, out = np.zeros(columns.stride), np.zeros(columns.stride + 2)
    coefs[: columns.size] = question.coefs
    for part in slices(rows.size, slots.size):
        workers.checkpoint()
        used = slots[: part.stop - part.start]
        columns.fill(rows[part], values, used)
        add_losses(arrays, used, signed[part], coefs, question.bias, out)
    return np.append(out[: columns.size], out[-2:])
