"""A matrix in parts, which may lie on a cluster's workers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from svmtree._inputs.checks import placed_among
from svmtree._runtime.arrays import Array, slices, starts_of
from svmtree._runtime.csr import stacked
from svmtree._runtime.workers import Workers

_PART_VALUES, _MOST_PART_ROWS = 1 << 23, 1 << 17


@dataclass(frozen=True)
class Partitioned:
    parts: list[Any]  # Matrices, or what `Workers.placed` gave for them.
    starts: Array
    width: int

    @classmethod
    def of(cls, X: Any) -> Self:
        if isinstance(X, cls):
            return X
        row_length = X.nnz / X.shape[0] + 1 if sp.issparse(X) else X.shape[1]
        parts = [X[p] for p in slices(X.shape[0], min(_MOST_PART_ROWS, _PART_VALUES / row_length))]
        return cls(parts, starts_of([part.shape[0] for part in parts]), X.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.starts[-1]), self.width

    def cut(self, values: Array) -> list[Array]:
        """One value for each row, divided like the rows."""
        return np.split(values, self.starts[1:-1])

    def each(self, run: Callable[..., list], task: Callable[..., Any], *more: Iterable) -> list:
        """`run(task, parts, *more)`, with any extreme value reported by its row in the whole."""

        def placing(first: int, X: Any, *arguments: Any) -> Any:
            with placed_among(range(first, first + X.shape[0])):
                return task(X, *arguments)

        return run(placing, self.starts[:-1].tolist(), self.parts, *more)

    def gathered(self, rows: Array, workers: Workers) -> Any:
        """The given rows as one matrix."""
        order = rows.argsort()
        groups = np.split(rows[order], rows[order].searchsorted(self.starts[1:-1]))
        own = [group - first for group, first in zip(groups, self.starts, strict=False)]
        found = workers.spread(lambda X, chosen: X[chosen], self.parts, own)
        return stacked(found)[order.argsort()]
