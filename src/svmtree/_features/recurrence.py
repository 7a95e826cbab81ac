"""Tell rows that recur by nature, as survey answers do, from rows that were merely copied.

Only the first kind will come again in new data, so only there may a figure count on copies.
"""

import numpy as np

from svmtree._utils.arrays import Array, Matrix, issparse, take_evenly, to_dense

_LARGEST_LEAST_COUNT = 10_000  # Bounds the search for the weights' common unit.
_MOST_OBSERVATIONS = 2**31  # Weights that add up to more are not taken for counts.
_LONG_TAIL_FROM = 10  # Copies of the commonest row. Slips and joins seldom make so many.
_CLOSED_BELOW = 0.1  # The share of observations that occur once, in data that has few new rows.
_DISPUTED_FROM = 0.25  # The share of observations whose copies have other labels.
_FEW_PATTERNS = 32  # Distinct rows. Among so few, repeats are expected and need less proof.
_MEASURED_FROM = 50  # Distinct values. A column with fewer may be a code or a scale.
_PROBED_ROWS = 400  # Enough to show `_MEASURED_FROM` values, and few enough to make dense.


def count_observations(weights: Array) -> Array | None:
    """Return positive weights as the least whole numbers in their proportions, if there are any."""
    ratios = weights / weights.min()
    if ratios.max() == 1:
        return np.ones(weights.size, np.int64)
    if not ratios.sum() < _MOST_OBSERVATIONS:
        return None
    # A few ratios rule out most factors, so that only some are tried on all the weights.
    probes = take_evenly(np.unique(ratios), 16)
    factors = np.arange(1, _LARGEST_LEAST_COUNT + 1)
    for factor in factors[_are_whole(np.outer(factors, probes)).all(1)][:8]:
        counts = factor * ratios
        if _are_whole(counts).all() and counts.sum() < _MOST_OBSERVATIONS:
            return counts.round().astype(np.int64)
    return None


def _are_whole(values: Array) -> Array:
    return np.abs(values - values.round()) <= 1e-11 * values


def recurs(patterns: Array, classes: Array, counts: Array, written_out: bool = False) -> bool:
    """Whether the counts look like independent draws, of which some happened to be equal.

    The arrays have an entry for each distinct labelled row. `patterns` numbers the rows without
    their labels. `written_out` says that the counts are of rows in the data, and not of weights,
    which may stand for importance.
    """
    totals = np.bincount(patterns, counts)
    few = totals.size <= _FEW_PATTERNS
    long_tail_from = _LONG_TAIL_FROM / 2 if few else _LONG_TAIL_FROM
    if totals.max() < long_tail_from:
        return False
    disputed = totals[_count_labels(patterns, classes) > 1].sum() / totals.sum()
    once, twice, thrice = ((totals == count).sum() for count in (1, 2, 3))
    closed = once < _CLOSED_BELOW * totals.sum()
    if (closed and disputed > _DISPUTED_FROM) or (few and totals.mean() >= _LONG_TAIL_FROM):
        return True
    if np.ptp(np.bincount(classes, counts)) == 0:  # Oversampling leaves the classes level.
        return False
    return bool(once > twice > thrice > 0 or (closed and written_out and not few))


def _count_labels(patterns: Array, classes: Array) -> Array:
    """Return how many different labels each pattern has."""
    n_classes = classes.max() + 1
    return np.bincount(np.unique(patterns * n_classes + classes) // n_classes)


def holds_measurements(X: Matrix, rows: Array) -> bool:
    """Whether distinct rows have a column of so many values that they cannot agree by chance."""
    sample = X[take_evenly(rows, _PROBED_ROWS)]
    filled = sample.count_nonzero() if issparse(sample) else np.count_nonzero(sample)
    if 2 * filled < sample.shape[0] * sample.shape[1]:  # Counts and flags, such as a text's.
        return False
    steps = np.diff(np.sort(to_dense(sample), 0), axis=0)
    return np.count_nonzero(steps, 0).max() > max(_MEASURED_FROM, sample.shape[0] / 2)
