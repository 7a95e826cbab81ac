"""Cut rows that come in order into stretches, which are then held out whole."""

import numpy as np

from svmtree._utils.arrays import (
    Array,
    Matrix,
    offsets_from_sizes,
    stable_order,
    take_evenly,
    to_dense,
)

_STRETCHES = 8  # Of time. The later five are validated on.
_BLOCKS = 5  # Of each class's rows in file order.
_CLASSES_APART = 0.5  # The share of rows that lie in their class's fullest block.
_FARTHEST_MOVE = 0.4  # Of a block. Two cuts that met would leave none between them.
_STRAY_STEPS = 0.1  # The steps back in time that a sorted column may have, per step forwards.
_SORTED_ROWS = 1000  # That are looked at, in dense form. A sort shows in any even sample.
# Of the share of pairs in which a feature rises, less that in which it falls.
_IS_KEY = 0.98
_FOLLOWS_KEY = 0.4
_WINDOWS = 30  # In a class. A break shows between the means of two such windows.


def spans_time(days: Array) -> bool:
    """Whether most rows have a date, and there are enough different ones to cut."""
    known = days[~np.isnan(days)]
    return 2 * known.size >= days.size and np.unique(known).size >= _STRETCHES


def is_sorted_time(days: Array) -> bool:
    """Whether dates rise or fall through the file, perhaps starting over for each place."""
    steps = np.diff(days[~np.isnan(days)])
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return spans_time(days) and bool(fewer <= _STRAY_STEPS * more)


def mark_sorted_features(X: Matrix, rows: Array, classes: Array) -> Array:
    """Mark a feature that each class's `rows` are sorted by, and those that go with it.

    Neighbours are then alike in these features, and yet independent.
    """
    rows = take_evenly(rows[stable_order(classes[rows])], _SORTED_ROWS)
    own = classes[rows]
    values = to_dense(X[rows])
    agreement = np.zeros(X.shape[1])
    n_pairs = 0
    for lag in np.unique(np.geomspace(1, rows.size, 12).astype(int))[:-1]:
        paired = own[lag:] == own[:-lag]
        rises = (values[lag:] > values[:-lag]) * 1.0 - (values[lag:] < values[:-lag])
        agreement += lag * rises[paired].sum(0)
        n_pairs += lag * np.count_nonzero(paired)
    trends = np.abs(agreement) / max(1, n_pairs)
    return (trends > _FOLLOWS_KEY) & (trends.max() > _IS_KEY)


def cut_time(days: Array, weights: Array) -> Array:
    """Return each row's stretch of time. Equal dates share one, and gaps go with the earliest."""
    known = days[(weights > 0) & ~np.isnan(days)]
    shares = np.arange(1, _STRETCHES) / _STRETCHES
    edges = np.unique(np.quantile(known, shares, method="inverted_cdf"))
    return edges[edges < known.max()].searchsorted(np.nan_to_num(days, nan=-np.inf))


def cut_file(classes: Array, sketch: Array) -> Array:
    """Return each row's block of the file.

    A block is the same stretch for all classes. If it were not, a class's rows would be validated
    where training has only its rivals. Only where the classes lie apart is each cut by itself.
    """
    sizes = np.bincount(classes)
    means = np.column_stack([np.bincount(classes, column) for column in sketch.T])
    centred = sketch - (means / np.maximum(sizes, 1)[:, None]).astype(sketch.dtype)[classes]
    blocks = cut_classes(np.zeros_like(classes), centred)
    counts = np.bincount(classes * _BLOCKS + blocks, minlength=sizes.size * _BLOCKS)
    if counts.reshape(-1, _BLOCKS).max(1).sum() < _CLASSES_APART * classes.size:
        return blocks
    return cut_classes(classes, sketch)


def cut_classes(classes: Array, sketch: Array) -> Array:
    """Return each row's block among the rows of its class, in file order.

    Each cut moves to the sharpest break nearby, which is where one source ends and the next begins.
    """
    order = stable_order(classes)
    own = classes[order]
    offsets = offsets_from_sizes(np.bincount(own))
    starts = offsets[own]
    sizes = np.diff(offsets)[own]
    ranks = np.arange(own.size) - starts
    nearest_cut = np.round(ranks * _BLOCKS / sizes).astype(np.int64)
    breaks = _measure_breaks(sketch[order], starts, sizes)
    breaks[np.abs(ranks * _BLOCKS / sizes - nearest_cut) > _FARTHEST_MOVE] = -1
    places = own * (_BLOCKS + 1) + nearest_cut
    ranked = np.lexsort((-breaks, places))
    sharpest = ranked[np.unique(places[ranked], return_index=True)[1]]
    cuts = np.zeros(own.size, np.int64)
    cuts[sharpest] = (nearest_cut[sharpest] > 0) & (nearest_cut[sharpest] < _BLOCKS)
    passed = cuts.cumsum()
    # Classes of too few rows for every block take turns.
    turns = (ranks + (own % _BLOCKS + 0.5) / _BLOCKS) * _BLOCKS // sizes
    blocks = np.empty(own.size, np.int64)
    blocks[order] = np.where(sizes < 2 * _BLOCKS, turns, passed - passed[starts])
    return blocks


def _measure_breaks(sketch: Array, starts: Array, sizes: Array) -> Array:
    """Return how far the mean of some rows before each row lies from that of some from it on."""
    rows = np.arange(len(sketch))
    widths = np.maximum(2, sizes // _WINDOWS)
    lows = np.maximum(rows - widths, starts)
    highs = np.minimum(rows + widths, starts + sizes)
    squares = np.zeros(rows.size)
    with np.errstate(all="ignore"):
        for column in sketch.T:
            sums = np.append(0, column.cumsum(dtype=float))
            before = (sums[rows] - sums[lows]) / np.maximum(rows - lows, 1)
            squares += np.square((sums[highs] - sums[rows]) / (highs - rows) - before)
    return squares
