"""The stages that measure how unlike the training data a row is. `_model/novelty.py` says how."""

import math
from typing import NamedTuple

import numpy as np

from svmtree._kernels.dense import fill_values
from svmtree._predict.margins import KernelNumbers
from svmtree._utils.stages import (
    Bytes,
    FloatRows,
    Floats,
    Ints,
    SingleRows,
    Singles,
    Sparse,
    stage,
    unpack,
)

NEIGHBOURS = 2  # More than one, so that a single stray support vector cannot vouch for a row.


class FillAllValues(NamedTuple):
    """Computes the kernel between the rows and all the vectors in `panels`."""

    kernel: KernelNumbers
    X: SingleRows
    panels: Singles
    rows: Ints
    values: SingleRows


@stage(FillAllValues)
def _fill_all_values(address: int) -> None:
    kernel, X, panels, rows, values = unpack(address, FillAllValues)
    for row in range(rows.size):
        rows[row] = row
    stride = values.shape[1]
    fill_values(kernel, X, rows, panels, 0 * stride, stride, values, rows, stride)


class MeasureNearest(NamedTuple):
    """Writes the standardised logarithm of the mean distance that the largest values stand for."""

    values: SingleRows
    n_values: int  # The rest of a row is padding.
    largest: Singles  # In falling order. Any before the last `NEIGHBOURS` are passed over.
    power: float  # Of the distance, in the kernel's exponent.
    middle: float
    spread: float
    out: Floats


@stage(MeasureNearest)
def _measure_nearest(address: int) -> None:
    values, n_values, largest, power, middle, spread, out = unpack(address, MeasureNearest)
    last = largest.size - 1
    for row in range(out.size):
        for k in range(largest.size):
            largest[k] = 0
        least = np.float32(0)
        for value in values[row][:n_values]:
            if value > least:
                at = last
                while at and largest[at - 1] < value:
                    largest[at] = largest[at - 1]
                    at -= 1
                largest[at] = value
                least = largest[last]
        total = 0.0
        for k in range(NEIGHBOURS):
            total -= math.log(np.float64(largest[last - k]))
        out[row] = (math.log(max(total / NEIGHBOURS, 0.0) + 1e-5) / power - middle) / spread


class MeasureUnknown(NamedTuple):
    """Writes the standardised share of a row's squared length that lies in unknown features."""

    X: Sparse
    is_known: Bytes
    middle: float
    spread: float
    out: Floats


@stage(MeasureUnknown)
def _measure_unknown(address: int) -> None:
    X, is_known, middle, spread, out = unpack(address, MeasureUnknown)
    for row in range(out.size):
        known = 0.0
        total = 0.0
        for at in range(np.uint64(X.offsets[row]), np.uint64(X.offsets[row + 1])):
            square = X.values[at] * X.values[at]
            known += square * is_known[X.indices[at]]
            total += square
        out[row] = (1 - known / max(total, 1e-300) - middle) / spread


class AddOvershoot(NamedTuple):
    """Adds a cost for how far the row lies outside some columns' ranges, in units of those."""

    X: FloatRows
    columns: Ints
    lows: Floats
    highs: Floats
    cost: float
    out: Floats


@stage(AddOvershoot)
def _add_overshoot(address: int) -> None:
    X, columns, lows, highs, cost, out = unpack(address, AddOvershoot)
    for row in range(out.size):
        farthest = 0.0
        for k in range(columns.size):
            value = X[row, np.uint64(columns[k])]
            beyond = max(lows[k] - value, value - highs[k])
            if beyond > 0 and highs[k] > lows[k]:
                farthest = max(farthest, beyond / (highs[k] - lows[k]))
        out[row] += cost * math.log1p(farthest)


class KeepLarger(NamedTuple):
    values: Floats
    rows: Ints  # Each value's place in `out`. If it is empty, all rows are there.
    out: Floats


@stage(KeepLarger)
def _keep_larger(address: int) -> None:
    values, rows, out = unpack(address, KeepLarger)
    for k in range(values.size):
        place = rows[k] if rows.size else k
        out[place] = max(out[place], values[k])
