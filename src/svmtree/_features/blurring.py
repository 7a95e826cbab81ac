"""Keep a row's exact number out of a model: thresholds and quantiles move to a round one nearby."""

import numpy as np

from svmtree._utils.arrays import Array

SHARED_FROM = 3  # Training rows. What fewer of them hold may be somebody's secret.
_NEAR = 1 / 8  # Of the gap to the next value.
_MARGIN = 0.01  # Of a range.


def round_between(lows: Array, highs: Array) -> Array:
    """Return a number with few binary digits above each low and below its high, if there is one."""
    with np.errstate(all="ignore"):
        steps = np.ldexp(1.0, np.frexp(highs / 4 - lows / 4)[1] - 1)
        found = np.round((lows / 2 + highs / 2) / steps) * steps
    return np.where((lows < found) & (found < highs), found, highs)


def round_outwards(lows: Array, highs: Array) -> tuple[Array, Array]:
    """Return the ends of ranges, each moved a little outwards to a round number."""
    margins = _MARGIN * highs - _MARGIN * lows
    return -round_between(-lows, margins - lows), round_between(highs, highs + margins)


def blur_values(distinct: Array, counts: Array) -> Array:
    """Return sorted values, of which the rare ones have moved a little: the first down, others up.

    They keep their order, and still span all the values.
    """
    distinct = distinct.astype(float)
    if distinct.size < 2:
        return distinct
    with np.errstate(over="ignore"):
        moves = _NEAR * np.diff(distinct)
        moved = round_between(distinct, distinct + np.append(moves, moves[-1]))
        moved[0] = -round_between(-distinct[:1], moves[:1] - distinct[:1])[0]
    return np.where((counts < SHARED_FROM) & np.isfinite(moved), moved, distinct)


def blur_quantiles(ranked: Array, places: Array) -> Array:
    """Return about the rows at `places` of sorted columns. A rare value moves a little."""
    last = len(ranked) - 1
    lowest, below, own, above, highest = (
        ranked[np.clip(places + step, 0, last)].astype(float) for step in range(-2, 3)
    )
    first_ones, last_ones = (places < 2)[:, None], (places > last - 2)[:, None]
    runs = [(lowest == own) & ~first_ones, (highest == own) & ~last_ones]
    runs.append((below == above) & ((places > 0) & (places < last))[:, None])
    downwards = round_between(np.where(below < own, below, lowest), own)
    upwards = round_between(own, np.where(above > own, above, highest))
    return np.where(np.any(runs, 0), own, np.where(lowest < own, downwards, upwards))
