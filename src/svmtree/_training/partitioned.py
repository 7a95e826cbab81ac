"""A matrix in parts, which may lie on a cluster's workers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from svmtree._preprocessing.checks import remap_row_numbers
from svmtree._utils.arrays import Array, batch_slices, issparse, mean_row_length, offsets_from_sizes
from svmtree._utils.csr import stack_rows
from svmtree._utils.workers import Workers

_PART_VALUES, _MOST_PART_ROWS = 1 << 23, 1 << 17


@dataclass(frozen=True)
class Partitioned:
    parts: list[Any]  # Matrices, or what `Workers.placed` gave for them.
    offsets: Array
    width: int

    @classmethod
    def of(cls, X: Any) -> Self:
        if isinstance(X, cls):
            return X
        row_length = mean_row_length(X) + issparse(X)
        parts = [
            X[p] for p in batch_slices(X.shape[0], min(_MOST_PART_ROWS, _PART_VALUES / row_length))
        ]
        return cls(parts, offsets_from_sizes([part.shape[0] for part in parts]), X.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.offsets[-1]), self.width

    def cut(self, values: Array) -> list[Array]:
        """One value for each row, divided like the rows."""
        return np.split(values, self.offsets[1:-1])

    def each(self, run: Callable[..., list], task: Callable[..., Any], *more: Iterable) -> list:
        """`run(task, parts, *more)`, with any extreme value reported by its row in the whole."""

        def placing(first: int, X: Any, *arguments: Any) -> Any:
            with remap_row_numbers(range(first, first + X.shape[0])):
                return task(X, *arguments)

        return run(placing, self.offsets[:-1].tolist(), self.parts, *more)

    def gathered(self, rows: Array, workers: Workers) -> Any:
        """The given rows as one matrix."""
        order = rows.argsort()
        groups = np.split(rows[order], rows[order].searchsorted(self.offsets[1:-1]))
        own = [group - first for group, first in zip(groups, self.offsets, strict=False)]
        found = workers.spread(lambda X, chosen: X[chosen], self.parts, own)
        return stack_rows(found)[order.argsort()]
