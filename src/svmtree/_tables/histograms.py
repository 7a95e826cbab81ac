"""How training's values were spread in each column, and how far new rows have moved from that.

A column's counts are of its empty cells, its zeros, its whole numbers, and then of its bands. A
number's bands lie between quantiles of what is not zero. A category's are its commonest levels.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtree._features.blurring import SHARED_FROM, blur_quantiles
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, as_writable, stride_for
from svmtree._utils.fields import Fields, require
from svmtree._utils.jit import compiled

LEAST_ROWS = 20  # Fewer show nothing beyond chance.
EMPTY, ZERO, WHOLE, SPREAD = range(4)  # The ways in which a column can move.
_BANDS = 16
_WIDTH = SPREAD + _BANDS
_MOST_ROWS = 5000  # Of one batch. More would cost time, and show only gaps too small to matter.
_LARGE_GAP = 0.09  # In a share of the rows.
_CHANCE = 0.005  # Of a false alarm in one batch, whatever its number of columns.


@dataclass(frozen=True)
class Histograms:
    """The columns are the plain numbers, and then the categories."""

    edges: Array  # Where each number's bands begin, but for the first. Shape (n_numbers, 15).
    bands: Array  # Of each level, numbered through all categories. A mark for a gap has -1.
    counts: Array  # In training, shape (n_columns, 19).

    @classmethod
    def fit(cls, numbers: Array, levels: Array, sizes: list[int], is_gap: Array) -> Self:
        """`levels` is as in `count`, and `sizes` has each category's number of them."""
        edges = np.zeros((numbers.shape[1], _BANDS - 1))
        for own, values in zip(edges, numbers.T, strict=True):
            ranked = np.sort(values[np.abs(values) > 0])
            if ranked.size >= SHARED_FROM:  # Fewer have no neighbours to hide among.
                places = np.arange(1, _BANDS) * ranked.size // _BANDS
                own[:] = np.sort(blur_quantiles(ranked[:, None], places)[:, 0])
        uses = np.bincount(levels[levels >= 0], minlength=is_gap.size)
        by_column = np.split(uses, np.cumsum(sizes)[:-1])
        ranks = np.concatenate([(-own).argsort(kind="stable").argsort() for own in by_column])
        bands = np.where(is_gap, -1, np.minimum(ranks, _BANDS - 1))
        blank = cls(edges, bands, np.zeros((len(edges) + len(sizes), _WIDTH)))
        return cls(edges, bands, blank.count(numbers, levels))

    def count(self, numbers: Array, levels: Array) -> Array:
        """Return the counts of a sample of some rows. A level is -1 if unseen, or -2 if a gap."""
        counts = np.zeros(self.counts.shape)
        step = stride_for(len(numbers), _MOST_ROWS, at_most=True)
        cells = np.require(numbers, float, ["C", "W"]), np.require(levels, np.int64, ["C", "W"])
        _count_cells(*cells, step, as_writable(self.edges), as_writable(self.bands), counts)
        return counts

    def compare(self, counts: Array) -> Array:
        """Return each column's largest gap, its kind, and 1 if it is large and beyond chance.

        The shape is (n_columns, 3). A gap that is both comes before a larger one that is not.
        """
        found = np.zeros((len(counts), 3))
        _compare_counts(as_writable(self.counts), counts, len(self.edges), found)
        return found

    def serialize(self) -> Content:
        return dict(vars(self))

    @classmethod
    def deserialize(cls, fields: Fields, n_numbers: int, sizes: list[int]) -> Self:
        bands = fields.array("bands", np.int64, sum(sizes))
        require(((bands >= -1) & (bands < _BANDS)).all(), "bands")
        edges = fields.array("edges", np.float64, n_numbers, _BANDS - 1)
        counts = fields.array("counts", np.float64, n_numbers + len(sizes), _WIDTH)
        require((counts >= 0).all(), "counts")
        return cls(edges, bands, counts)


@compiled
def _count_cells(
    numbers: Array, levels: Array, step: int, edges: Array, bands: Array, counts: Array
) -> None:
    for row in range(0, numbers.shape[0], step):
        for k in range(edges.shape[0]):
            value = numbers[row, k]
            place = SPREAD
            for edge in range(_BANDS - 1):
                place += edges[k, edge] < value
            counts[k, EMPTY if math.isnan(value) else ZERO if value == 0 else place] += 1
            counts[k, WHOLE] += value != 0 and value == np.floor(value)
        for k in range(levels.shape[1]):
            level = levels[row, k]
            band = bands[level] if level >= 0 else _BANDS - 1 if level == -1 else -1
            counts[edges.shape[0] + k, SPREAD + band if band >= 0 else EMPTY] += 1


@compiled
def _compare_counts(old: Array, new: Array, n_numbers: int, found: Array) -> None:
    """Chance is bounded as in the test of Kolmogorov and Smirnov, which holds for any one share."""
    surprise = math.log(2 * max(1, len(old)) / _CHANCE)
    for k in range(len(old)):
        n_old = n_new = 0.0
        for band in range(SPREAD, _WIDTH):
            n_old += old[k, band]
            n_new += new[k, band]
        spread = running = 0.0
        for band in range(SPREAD, _WIDTH if n_old and n_new else SPREAD):
            own = new[k, band] / n_new - old[k, band] / n_old
            running += own
            spread = max(spread, abs(running if k < n_numbers else own))
        for kind in range(SPREAD, -1, -1):
            if kind < WHOLE:  # These are shares of more of the cells.
                n_old += old[k, kind]
                n_new += new[k, kind]
            if not (n_old and n_new):
                continue
            gap = spread if kind == SPREAD else abs(new[k, kind] / n_new - old[k, kind] / n_old)
            is_clear = gap > max(_LARGE_GAP, math.sqrt(surprise / 2 * (1 / n_old + 1 / n_new)))
            if gap + is_clear >= found[k, 0] + found[k, 2]:
                found[k, 0] = gap
                found[k, 1] = kind
                found[k, 2] = is_clear
