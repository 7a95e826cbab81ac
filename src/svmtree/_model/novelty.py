"""How unlike the training data a row is, measured on what a fitted tree holds anyway."""

from functools import cached_property
from typing import cast

import numpy as np

from svmtree._kernels.base import LAPLACIAN, RBF, Kernel
from svmtree._kernels.dense import pack_panels
from svmtree._kernels.sparse import norms
from svmtree._model.functions import DecisionFunctions
from svmtree._model.terms import lay_out_sparse_kernel
from svmtree._predict.margins import KernelNumbers
from svmtree._predict.plan import ONE, ROWS, Plan
from svmtree._predict.routine import RowsFeed, apply_stages
from svmtree._predict.rows import Slot, make_filled
from svmtree._predict.strangeness import NEIGHBOURS, FillAllValues, MeasureNearest, MeasureUnknown
from svmtree._utils.arrays import Array, as_writable, take_evenly
from svmtree._utils.csr import Csr, Rows
from svmtree._utils.simd import pad_to_lanes

STRANGE_FROM = 3.0  # Standard deviations.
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

    def lay_out(self, plan: Plan, rows: Slot) -> Slot:
        """Return about how many standard deviations each row is stranger than a usual one."""
        if self._vectors is not None and len(self._vectors) > NEIGHBOURS:
            return self._lay_out_distances(plan, rows, 0, self._usual_distances)
        if not self._functions.sparse:
            return make_filled(plan, 0.0)
        out = plan.space("f8")
        plan.add(MeasureUnknown(rows, self._known, _USUAL_UNKNOWN, _UNKNOWN_SPREAD, out))
        return out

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
        distances = apply_stages(
            lambda plan, rows: self._lay_out_distances(plan, rows, 1, (0.0, 1.0)),
            RowsFeed(vectors[probes]),
        )
        # Of a normal distribution, 97.7% lie below two standard deviations above the middle.
        middle, high = np.quantile(distances, [0.5, 0.977])
        return middle, max((high - middle) / 2, _LEAST_SPREAD)

    @cached_property
    def _panels(self) -> Array:
        vectors = cast(Array, self._vectors)
        return pack_panels(as_writable(vectors), np.arange(len(vectors)))

    def _lay_out_distances(
        self, plan: Plan, rows: Slot, n_skipped: int, usual: tuple[float, float]
    ) -> Slot:
        """Return the standardised log of the mean distance to the nearest few support vectors."""
        vectors = cast(Rows, self._vectors)
        own = self._functions.expansions[0].kernel
        # A wide kernel, so that its logarithm gives back distances far beyond the model's reach.
        kernel = Kernel(LAPLACIAN if own.kind == LAPLACIAN else RBF, (own.gamma or 1.0) / 8)
        out = plan.space("f8")
        with plan.borrowing():
            if isinstance(vectors, Csr):
                every = np.arange(len(vectors))
                values = lay_out_sparse_kernel(
                    plan, rows, kernel, vectors, norms(kernel, vectors), every
                )
            else:
                values = plan.space("f4", ROWS, pad_to_lanes(len(vectors)), is_aligned=True)
                numbers = KernelNumbers(*kernel)
                plan.add(FillAllValues(numbers, rows, self._panels, plan.space("i8"), values))
            largest = plan.space("f4", (NEIGHBOURS + n_skipped) * ONE)
            power = 2.0 if kernel.kind == RBF else 1.0
            plan.add(MeasureNearest(values, len(vectors), largest, power, *usual, out))
        return out
