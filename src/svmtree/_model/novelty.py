"""How unlike the training data a row is, measured on what a fitted tree holds anyway."""

from functools import cached_property
from typing import Any, cast

import numpy as np

from svmtree._kernels.base import LAPLACIAN, RBF, Columns, Kernel
from svmtree._kernels.dense import DenseColumns
from svmtree._kernels.sparse import SparseColumns, norms
from svmtree._model.functions import DecisionFunctions
from svmtree._utils.arrays import Array, as_writable, batch_slices, segment_ids, take_evenly
from svmtree._utils.csr import Csr, Rows

STRANGE_FROM = 3.0  # Of `Novelty.measure`.
_NEIGHBOURS = 2  # More than one, so that a single stray support vector cannot vouch for a row.
_PROBES = 400  # Support vectors that show the usual distance. Each is measured against all.
_LEAST_SPREAD = 0.1  # Of log distances.
# Of a sparse row's squared length, the share in features without a weight: its assumed mean and
# standard deviation. A linear model keeps no rows to measure them on.
_USUAL_UNKNOWN = 0.15
_UNKNOWN_SPREAD = 0.15


class Novelty:
    """Measures rows against the support vectors, or against the features that have weights."""

    def __init__(self, functions: DecisionFunctions) -> None:
        self._functions = functions
        self._vectors = functions.vectors

    def measure(self, rows: Rows) -> Array:
        """Return about how many standard deviations each row is stranger than a usual one."""
        if self._vectors is not None and len(self._vectors) > _NEIGHBOURS:
            middle, spread = self._usual_distances
            return (self._log_distances(rows, 0) - middle) / spread
        if isinstance(rows, Csr):
            squares = np.square(rows.values, dtype=float)
            owners = segment_ids(rows.offsets)
            known = np.bincount(owners, squares * self._known[rows.indices], len(rows))
            total = np.bincount(owners, squares, len(rows))
            return (1 - known / np.maximum(total, 1e-300) - _USUAL_UNKNOWN) / _UNKNOWN_SPREAD
        return np.zeros(len(rows))

    @cached_property
    def _known(self) -> Array:
        linear = self._functions.linear
        known = np.full(cast(Rows, linear or self._vectors).shape[1], linear is None)
        if linear is not None:
            known[linear.indices] = True
        return known

    @cached_property
    def _usual_distances(self) -> tuple[float, float]:
        """The middle and spread of the log distance from a support vector to the others."""
        vectors = cast(Rows, self._vectors)
        probes = take_evenly(np.arange(len(vectors)), _PROBES, at_most=True)
        # Of a normal distribution, 97.7% lie below two standard deviations above the middle.
        middle, high = np.quantile(self._log_distances(vectors[probes], 1), [0.5, 0.977])
        return middle, max((high - middle) / 2, _LEAST_SPREAD)

    def _log_distances(self, rows: Rows, skipped: int) -> Array:
        """Return the log of the mean distance to the nearest few support vectors."""
        vectors = cast(Any, self._vectors)
        own = self._functions.expansions[0].kernel
        # A wide kernel, so that its logarithm gives back distances far beyond the model's reach.
        kernel = Kernel(LAPLACIAN if own.kind == LAPLACIAN else RBF, (own.gamma or 1.0) / 8)
        every = np.arange(len(vectors))
        columns: Columns
        if isinstance(rows, Csr):
            columns = SparseColumns(kernel, rows, vectors, norms(kernel, vectors), every)
        else:
            columns = DenseColumns(kernel, rows, as_writable(vectors), every)
        found = np.empty(len(rows))
        count = _NEIGHBOURS + skipped
        for part in batch_slices(len(rows), 2e6 / every.size):
            values = columns.matrix(np.arange(part.start, part.stop))
            values = np.partition(values, -count, 1)
            nearest = np.sort(values[:, -count:])
            found[part] = -np.log(nearest[:, :_NEIGHBOURS], dtype=float).mean(1)
        power = 2 if kernel.kind == RBF else 1  # Of the distance, in the kernel's exponent.
        return np.log(np.maximum(found, 0) + 1e-5) / power
