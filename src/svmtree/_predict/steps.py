"""The stages of the pipeline's steps. Each step's class says what its arrays mean."""

import math
from typing import NamedTuple

import numpy as np

from svmtree._predict.margins import Weights
from svmtree._predict.plan import FAULT, FLAGS, OVERFLOW
from svmtree._predict.routine import SQUARE_OVERFLOWS
from svmtree._utils.jit import helper
from svmtree._utils.stages import (
    FloatRows,
    Floats,
    IntRows,
    Ints,
    SingleRows,
    Sparse,
    stage,
    unpack,
)

DIFFERENCE, RATIO, PRODUCT = range(3)
TINY = 1e-100  # Keeps a ratio of zeros finite.
LARGEST_CROSSED = 1e70  # So that no product is refused as too large.
_STAND_IN = 1e18  # For a value beyond float32. Its square is still finite there.


@helper
def find_last_not_above(ranked: Floats, x: float | np.uint64) -> np.uint64:
    """A binary search without branches. It gives 0 if all are above."""
    at = np.uint64(0)
    size = np.uint64(ranked.size)
    while size > 1:
        half = size >> np.uint64(1)
        at += half * np.uint64(ranked[at + half] <= x)
        size -= half
    return at


class RequireFinite(NamedTuple):
    """A step that levels off would otherwise hide a missing value."""

    values: Floats
    registers: Ints


@stage(RequireFinite)
def _require_finite(address: int) -> None:
    own = unpack(address, RequireFinite)
    is_odd = False
    for k in range(own.values.size):
        is_odd |= not abs(own.values[k]) < np.inf
    own.registers[FLAGS] |= FAULT * is_odd


class Clip(NamedTuple):
    X: FloatRows
    lows: Floats
    highs: Floats
    registers: Ints
    out: FloatRows


@stage(Clip)
def _clip(address: int) -> None:
    X, lows, highs, registers, out = unpack(address, Clip)
    is_odd = False
    for row in range(out.shape[0]):
        for k in range(lows.size):
            is_odd |= not abs(X[row, k]) < SQUARE_OVERFLOWS
            out[row, k] = min(max(X[row, k], lows[k]), highs[k])
    registers[FLAGS] |= FAULT * is_odd


class Interpolate(NamedTuple):
    X: FloatRows
    columns: Ints
    knots: FloatRows
    heights: FloatRows
    out: FloatRows


@stage(Interpolate)
def _interpolate(address: int) -> None:
    X, columns, knots, heights, out = unpack(address, Interpolate)
    last = np.uint64(knots.shape[1] - 1)
    for row in range(out.shape[0]):
        for k in range(columns.size):
            x = X[row, np.uint64(columns[k])]
            at = find_last_not_above(knots[k], x)
            after = min(at + np.uint64(1), last)
            low = knots[k, at]
            high = knots[k, after]
            share = (x - low) / (high - low) if low < x < high else 0.0
            out[row, k] = heights[k, at] + share * (heights[k, after] - heights[k, at])


class FindBins(NamedTuple):
    X: FloatRows
    numbers: Ints
    edges: FloatRows
    flags: IntRows
    out: FloatRows


@stage(FindBins)
def _find_bins(address: int) -> None:
    X, numbers, edges, flags, out = unpack(address, FindBins)
    for row in range(out.shape[0]):
        for k in range(numbers.size):
            out[row, k] = find_last_not_above(edges[k], X[row, np.uint64(numbers[k])])
        for k in range(flags.shape[0]):
            code = 0
            for column in range(flags[k, 0], flags[k, 1] + 1):
                code = max(code, (column - flags[k, 0] + 1) * (X[row, np.uint64(column)] > 0))
            out[row, numbers.size + k] = code


class AppendCrosses(NamedTuple):
    X: FloatRows
    kinds: Ints
    pairs: IntRows
    scales: FloatRows
    shifts: FloatRows
    out: FloatRows


@stage(AppendCrosses)
def _append_crosses(address: int) -> None:
    X, kinds, pairs, scales, shifts, out = unpack(address, AppendCrosses)
    width = X.shape[1]
    for row in range(out.shape[0]):
        for column in range(width):
            out[row, column] = X[row, column]
        for k in range(kinds.size):
            a = X[row, pairs[k, 0]] * scales[k, 0] + shifts[k, 0]
            b = X[row, pairs[k, 1]] * scales[k, 1] + shifts[k, 1]
            a = min(max(a, -LARGEST_CROSSED), LARGEST_CROSSED)
            b = min(max(b, -LARGEST_CROSSED), LARGEST_CROSSED)
            if kinds[k] == RATIO:
                out[row, width + k] = a / (abs(a) + abs(b) + TINY)
            else:
                out[row, width + k] = a - b if kinds[k] == DIFFERENCE else a * b


class AddProducts(NamedTuple):
    """Adds the rows' products with a dense matrix to the columns from `first` on."""

    X: Sparse
    by_feature: FloatRows
    first: int
    out: FloatRows


@stage(AddProducts)
def _add_products(address: int) -> None:
    X, by_feature, first, out = unpack(address, AddProducts)
    for row in range(out.shape[0]):
        sums = out[row][first:]
        for at in range(X.offsets[row], X.offsets[row + 1]):
            weights = by_feature[X.indices[at]]
            value = X.values[at]
            for k in range(weights.size):
                sums[k] += value * weights[k]


class AddSparseProducts(NamedTuple):
    X: Sparse
    by_feature: Weights
    out: FloatRows


@stage(AddSparseProducts)
def _add_sparse_products(address: int) -> None:
    X, weights, out = unpack(address, AddSparseProducts)
    for row in range(out.shape[0]):
        sums = out[row]
        for at in range(np.uint64(X.offsets[row]), np.uint64(X.offsets[row + 1])):
            feature = np.uint64(X.indices[at])
            value = X.values[at]
            end = np.uint64(weights.offsets[feature + np.uint64(1)])
            for k in range(np.uint64(weights.offsets[feature]), end):
                sums[weights.indices[k]] += value * weights.values[k]


class WeighCounts(NamedTuple):
    X: Sparse
    weights: Floats
    is_signed: int  # Whether a count x becomes log(1 + x), and not 1 + log(x).
    length: float  # Of each row, unless it is 0.
    out: Floats


@stage(WeighCounts)
def _weigh_counts(address: int) -> None:
    X, weights, is_signed, length, out = unpack(address, WeighCounts)
    for row in range(X.offsets.size - 1):
        first = np.uint64(X.offsets[row])
        end = np.uint64(X.offsets[row + 1])
        total = 0.0
        for at in range(first, end):
            count = X.values[at]
            if is_signed:
                count = math.copysign(math.log1p(abs(count)), count)
            elif count != 1:
                count = math.log(count) + 1
            out[at] = count * weights[X.indices[at]]
            total += out[at] * out[at]
        divisor = math.sqrt(total) / length if total > 0 and length > 0 else 1.0
        for at in range(first, end):
            out[at] /= divisor


@helper
def _narrow(value: float, is_bounded: int, registers: Ints) -> np.float32:
    """Return the value in float32. Only a bounded model can go on with one that overflows."""
    single = np.float32(value)
    if abs(single) < np.inf:
        return single
    registers[FLAGS] |= OVERFLOW if is_bounded and not math.isnan(value) else FAULT
    return np.float32(math.copysign(_STAND_IN, value))


class ScaleDense(NamedTuple):
    X: FloatRows
    offset: Floats
    scale: Floats
    rotation: FloatRows  # Without rows, there is none.
    sums: Floats
    is_bounded: int
    registers: Ints
    out: SingleRows


@stage(ScaleDense)
def _scale_dense(address: int) -> None:
    X, offset, scale, rotation, sums, is_bounded, registers, out = unpack(address, ScaleDense)
    width = out.shape[1]
    for row in range(out.shape[0]):
        for k in range(width):
            sums[k] = 0.0 if rotation.size else (X[row, k] - offset[k]) * scale[k]
        for column in range(rotation.shape[0]):
            value = (X[row, column] - offset[column]) * scale[column]
            for k in range(width):
                sums[k] += value * rotation[column, k]
        for k in range(width):
            out[row, k] = _narrow(sums[k], is_bounded, registers)


class ScaleSparse(NamedTuple):
    X: Sparse
    scale: Floats  # For each feature, or one for all.
    is_bounded: int
    registers: Ints
    out: Floats  # Rounded to float32.


@stage(ScaleSparse)
def _scale_sparse(address: int) -> None:
    X, scale, is_bounded, registers, out = unpack(address, ScaleSparse)
    last = np.uint32(scale.size - 1)
    for at in range(X.offsets[-1]):
        out[at] = _narrow(X.values[at] * scale[min(X.indices[at], last)], is_bounded, registers)
