"""The stages that turn a table's cells into features, and watch them for drift."""

import math
from typing import NamedTuple

from svmtree._predict.plan import FAULT, FLAGS
from svmtree._utils.jit import helper
from svmtree._utils.stages import Bytes, FloatRows, Floats, IntRows, Ints, Sparse, stage, unpack

UNSEEN, UNSEEN_GAP = -1, -2  # In place of a category's level.
EMPTY_GAP = 0.25  # A rise in the share of empty cells that is always large.
_SURE_FROM_ROWS = 8  # They may be one batch of many, so nothing then rules out an alarm.


class EncodeNumbers(NamedTuple):
    """Writes the filled and scaled numbers, followed by the flags of their gaps."""

    numbers: FloatRows
    limits: FloatRows  # The lowest and the highest of each.
    fill: Floats
    offset: Floats
    scale: Floats
    flagged: Ints
    flag_scale: float
    out: FloatRows


@stage(EncodeNumbers)
def _encode_numbers(address: int) -> None:
    numbers, limits, fill, offset, scale, flagged, flag_scale, out = unpack(address, EncodeNumbers)
    width = numbers.shape[1]
    for row in range(out.shape[0]):
        for k in range(width):
            value = numbers[row, k]
            value = fill[k] if math.isnan(value) else min(max(value, limits[0, k]), limits[1, k])
            out[row, k] = (value - offset[k]) * scale[k]
        for k in range(flagged.size):
            out[row, width + k] = flag_scale * math.isnan(numbers[row, flagged[k]])


class SetFlags(NamedTuple):
    """Writes a flag for each level in the columns from `first` up to `stop`."""

    levels: IntRows  # Numbered through all category columns.
    first: int
    stop: int
    first_level: int
    weights: Floats
    out: Sparse


@stage(SetFlags)
def _set_flags(address: int) -> None:
    levels, first, stop, first_level, weights, out = unpack(address, SetFlags)
    count = 0
    out.offsets[0] = 0
    for row in range(levels.shape[0]):
        for column in range(first, stop):
            level = levels[row, column]
            if level >= 0 and weights[level]:
                out.values[count] = weights[level]
                out.indices[count] = level - first_level
                count += 1
        out.offsets[row + 1] = count


@helper
def may_alarm(n_odd: int, n_cells: int, rate: float, gap: float, surprise: float) -> bool:
    """Whether so many odd cells could pass the test of `ColumnProfile.check`."""
    is_enough = n_odd >= _SURE_FROM_ROWS or -n_odd * math.log(rate) > surprise
    return n_odd > 0.9 * n_cells * min((1 + rate) / 2, rate + gap) and is_enough


class Watch(NamedTuple):
    """Stops the run at infinity or a sign of drift. The slower way then finds the message."""

    numbers: FloatRows
    places: Ints  # Of the watched numbers.
    bounds: FloatRows
    levels: IntRows
    is_gap: Bytes  # Of each level.
    rates: FloatRows  # Of the watched numbers, and then of the categories.
    surprise: float
    registers: Ints


@stage(Watch)
def _watch(address: int) -> None:
    numbers, places, bounds, levels, is_gap, rates, surprise, registers = unpack(address, Watch)
    n_rows = numbers.shape[0]
    stops = False
    for row in range(n_rows):
        for k in range(numbers.shape[1]):
            stops |= math.isinf(numbers[row, k])
    for k in range(rates.shape[1] if n_rows > 1 else 0):
        n_empty = n_judged = n_strange = 0 * n_rows
        for row in range(n_rows):
            if k < places.size:
                value = numbers[row, places[k]]
                size = abs(value)
                is_empty = math.isnan(value)
                is_judged = size > 0 or (size == 0 and not bounds[4, k])
                is_usual = bounds[0, k] <= value <= bounds[1, k]
                is_usual &= bounds[2, k] <= size <= bounds[3, k]
            else:
                level = levels[row, k - places.size]
                is_empty = is_gap[level] != 0 if level >= 0 else level == UNSEEN_GAP
                is_judged = not is_empty
                is_usual = level >= 0
            n_empty += is_empty
            n_judged += is_judged
            n_strange += is_judged and not is_usual
        stops |= may_alarm(n_empty, n_rows, rates[0, k], EMPTY_GAP, surprise)
        stops |= may_alarm(n_strange, n_judged, rates[1, k], 1.0, surprise)
    registers[FLAGS] |= FAULT * stops
