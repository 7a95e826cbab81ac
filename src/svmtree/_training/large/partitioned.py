"""A matrix in parts, which may lie on a cluster's workers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from svmtree._utils.arrays import (
    Array,
    Matrix,
    batch_slices,
    issparse,
    mean_row_length,
    offsets_from_sizes,
)
from svmtree._utils.checks import remap_row_numbers
from svmtree._utils.csr import stack_rows
from svmtree._utils.workers import Workers

_PART_VALUES = 1 << 23  # 64 MB in float64, which bounds the copies that a task makes.
_MOST_PART_ROWS = 1 << 17  # So that narrow data, too, has parts to share out.


@dataclass(frozen=True)
class Partitioned:
    """A matrix whose part k holds the rows from `offsets[k]` to `offsets[k + 1]`."""

    parts: Sequence[object]  # Matrices, or what `Workers.placed` gave for them.
    offsets: Array
    width: int

    @classmethod
    def from_matrix(cls, X: Any) -> Self:
        """Return a `Matrix` in parts of bounded size, or `X` itself if it is in parts already."""
        if isinstance(X, cls):
            return X
        row_length = mean_row_length(X) + issparse(X)
        size = min(_MOST_PART_ROWS, _PART_VALUES / row_length)
        parts = [X[part] for part in batch_slices(X.shape[0], size)]
        return cls(parts, offsets_from_sizes([part.shape[0] for part in parts]), X.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.offsets[-1]), self.width

    def split_values(self, values: Array) -> list[Array]:
        """Return `values`, shape (n_samples,), divided like the rows."""
        return np.split(values, self.offsets[1:-1])

    def map_parts(
        self, run: Callable[..., list], task: Callable[..., object], *more: Iterable
    ) -> list:
        """Return `run(task, parts, *more)`. Errors name a row by its number in the whole."""

        def run_part(first: int, X: Matrix, *arguments: object) -> object:
            with remap_row_numbers(range(first, first + X.shape[0])):
                return task(X, *arguments)

        return run(run_part, self.offsets[:-1].tolist(), self.parts, *more)

    def gather_rows(self, rows: Array, workers: Workers) -> Matrix:
        """Return the given rows as one matrix, shape (n_rows, width)."""
        order = rows.argsort()
        groups = np.split(rows[order], rows[order].searchsorted(self.offsets[1:-1]))
        own = [group - first for group, first in zip(groups, self.offsets, strict=False)]
        found = workers.spread(lambda X, wanted: X[wanted], self.parts, own)
        return stack_rows(found)[order.argsort()]
