"""The stages that give each row its share of the cautious model."""

import math
from typing import NamedTuple

import numpy as np

from svmtree._utils.stages import FloatRows, Floats, Ints, SingleRows, Singles, stage, unpack

FARTHEST = 1e4  # On the map, in standard deviations. Half precision holds little more.
BLOCK = 256  # Points whose distances are summed side by side.
LEAST_DISTANCE = 0.05  # In standard deviations. The map's rounding lies well below it.
SNAP = 0.03  # A share so near to 0 or 1 becomes that, which spares the row one of the models.


class MarkOutside(NamedTuple):
    """Gives 1 to the rows whose first value is outside a range, and 0 to the others."""

    values: FloatRows
    low: float
    high: float
    out: Floats


@stage(MarkOutside)
def _mark_outside(address: int) -> None:
    values, low, high, out = unpack(address, MarkOutside)
    for row in range(out.size):
        out[row] = not low <= values[row, 0] <= high


class Complement(NamedTuple):
    shares: Floats
    out: Floats


@stage(Complement)
def _complement(address: int) -> None:
    shares, out = unpack(address, Complement)
    for row in range(out.size):
        out[row] = 1 - shares[row]


class Project(NamedTuple):
    X: FloatRows
    centre: Floats
    directions: FloatRows
    sums: Floats
    out: SingleRows


@stage(Project)
def _project(address: int) -> None:
    X, centre, directions, sums, out = unpack(address, Project)
    for row in range(out.shape[0]):
        for k in range(sums.size):
            sums[k] = 0.0
        for feature in range(centre.size):
            value = X[row, feature] - centre[feature]
            for k in range(sums.size):
                sums[k] += value * directions[feature, k]
        for k in range(sums.size):
            # NaN fails the comparison too, and so counts as far.
            out[row, k] = max(sums[k], -FARTHEST) if sums[k] < FARTHEST else FARTHEST


class MeasureNeighbours(NamedTuple):
    """Writes each row's distances from its neighbours of some ranks."""

    rows: SingleRows
    blocks: SingleRows  # A row for each block and direction, with a column for each point.
    ranks: Ints
    squares: Singles  # Of one block.
    best: Singles  # The least so far, in order.
    out: FloatRows


@stage(MeasureNeighbours)
def _measure_neighbours(address: int) -> None:
    rows, blocks, ranks, squares, best, out = unpack(address, MeasureNeighbours)
    width = rows.shape[1]
    last = best.size - 1
    for row in range(rows.shape[0]):
        for k in range(best.size):
            best[k] = np.inf
        for first in range(0, blocks.shape[0], width):
            for point in range(BLOCK):
                squares[point] = 0.0
            for k in range(width):
                value = rows[row, k]
                points = blocks[first + k]
                for point in range(BLOCK):
                    gap = points[point] - value
                    squares[point] += gap * gap
            for point in range(BLOCK):
                if squares[point] < best[last]:
                    at = last
                    while at and best[at - 1] > squares[point]:
                        best[at] = best[at - 1]
                        at -= 1
                    best[at] = squares[point]
        for k in range(ranks.size):
            out[row, k] = math.sqrt(np.float64(best[ranks[k]]))


class ShareByDistance(NamedTuple):
    distances: FloatRows
    slopes: Floats  # For each log distance, and last the bias.
    out: Floats


@stage(ShareByDistance)
def _share_by_distance(address: int) -> None:
    distances, slopes, out = unpack(address, ShareByDistance)
    for row in range(out.size):
        odds = slopes[-1]
        for k in range(distances.shape[1]):
            odds += slopes[k] * math.log(distances[row, k] + LEAST_DISTANCE)
        curve = (1 + math.tanh(odds / 2)) / 2
        out[row] = min(max((curve - SNAP) / (1 - 2 * SNAP), 0.0), 1.0)
