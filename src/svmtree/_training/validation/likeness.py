"""Measure whether some pairs of rows are more alike than other rows of their class."""

from typing import NamedTuple

import numpy as np

from svmtree._utils.arrays import Array, Matrix, offsets_from_sizes, stable_order, take_evenly

_LEAST_PAIRS = 30  # With fewer, chance could explain nearly any ratio.
_MOST_PAIRS = 2000  # Bounds the cost. The standard error is then about 0.02.
_NOISE = 4.0  # Standard errors, each about 1 / sqrt(pairs), that a ratio must lie below 1.


class Likeness(NamedTuple):
    """Rows to compare, column by column. A table's column may have many features."""

    X: Matrix
    classes: Array  # Shape (n_samples,).
    columns: Array  # The column that each feature belongs to, or -1 to leave it out.

    def of_neighbours(self, rows: Array, keys: Array | None = None) -> float:
        """Return how far apart successive `rows` of a class lie, where random ones lie 1 apart.

        With `keys`, shape (n_samples,), only successive rows with the same key are compared. A
        ratio that chance could explain is given as 1.
        """
        rows = rows[stable_order(self.classes[rows])]
        classes = self.classes[rows]
        paired = classes[1:] == classes[:-1]
        if keys is not None:
            paired &= keys[rows[1:]] == keys[rows[:-1]]
        firsts = np.flatnonzero(paired)
        if firsts.size < _LEAST_PAIRS:
            return 1.0
        firsts = take_evenly(firsts, _MOST_PAIRS)
        offsets = offsets_from_sizes(np.bincount(classes))
        starts = offsets[classes[firsts]]
        sizes = offsets[classes[firsts] + 1] - starts
        steps = np.random.default_rng(0).integers(1, sizes)
        others = starts + (firsts - starts + steps) % sizes
        near = self._sum_gaps(rows[firsts], rows[firsts + 1])
        usual = self._sum_gaps(rows[firsts], rows[others])
        ratio = _mean_ratio(near, usual)
        return ratio if ratio < 1 - _NOISE / np.sqrt(firsts.size) else 1.0

    def _sum_gaps(self, a: Array, b: Array) -> Array:
        """Return each column's total absolute difference between rows `a` and rows `b`."""
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = abs(self.X[a].astype(float) - self.X[b]).sum(0)
        return np.bincount(self.columns + 1, gaps)[1:]


def _mean_ratio(near: Array, usual: Array) -> float:
    """Return `near` over `usual`, with an equal say for each column but the most alike.

    That one is left out because the rows may simply be sorted by it.
    """
    totals = near + usual
    varied = (totals > 0) & np.isfinite(totals)
    shares = np.sort(near[varied] / totals[varied])[1:]
    if shares.size:
        return float(shares.sum() / max((1 - shares).sum(), 1e-9))
    return 1.0
