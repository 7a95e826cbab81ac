"""Find the rows that are copies or near copies of each other, whatever their labels and dates."""

from typing import NamedTuple

import numpy as np

from svmtree._features.recurrence import count_observations, holds_measurements, recurs
from svmtree._features.training_set import TrainingSet, hash_rows
from svmtree._training.labelled import LabelledData
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.near_copies import find_near_copies, join_pairs, sketch_rows
from svmtree._utils.arrays import Array, Matrix, segment_ids, take_evenly, to_dense

# Dates tell rows apart if a pattern has more than this many repeats on average, and more than one
# in so many of the repeats has another label.
_REPEATS_PER_PATTERN = 4
_DIFFERING_ONE_IN = 5
_MOST_PAIRS = 0.3  # Of the pairs that share a value. With more in one clump, it is that value's.
_CLOSE_IN_NUMBERS = 0.5  # How far apart near copies may lie, where other rows lie 1 apart.
_SAMPLED_PAIRS = 1000


class Copies(NamedTuple):
    """Which rows are the same thing, and what that means for new rows."""

    twins: Array  # Shared by copies, unless those recur. Shape (n_samples,).
    patterns: Array  # Shared by copies, whatever their labels. Shape (n_samples,).
    recur: bool  # Whether new rows will be copies of old ones, as survey answers are.
    are_split: bool  # Whether a row's weight then counts separate observations.
    compared: Array  # Marks the features on which rows are copies, shape (n_features,).
    remembered: Array  # The same with the dates, unless rows recur under other dates.
    unit_weight: float  # The weight of one observation, or of a usual row.


def find_copies(data: LabelledData, distinct: TrainingSet, clues: Clues) -> Copies:
    """Return the exact copies among the rows."""
    X = data.X
    rows = distinct.rows
    classes = segment_ids(distinct.class_offsets)
    counts = count_observations(distinct.weights)
    compared = clues.mark_plain_features(X.shape[1])
    patterns = _number_rows(X, compared)
    if clues.times and _dates_decide(patterns[rows], classes):
        compared[clues.date_features] = True
        patterns = _number_rows(X, compared)
    rows_recur = _recur(data, distinct, patterns)
    if rows_recur:
        rows_recur = not holds_measurements(X[:, compared], _list_firsts(rows, patterns))
    twins = patterns
    if rows_recur:
        twins = _number_rows(X, np.ones(X.shape[1], bool)) * data.classes.size + data.codes
        twins = np.unique(twins, return_inverse=True)[1]
    are_split = rows_recur and counts is not None
    if are_split and counts is not None:
        unit_weight = distinct.weights.min() / counts.min()
    else:
        unit_weight = np.quantile(distinct.weights, 0.5, method="lower")
    remembered = compared.copy()
    if not rows_recur:
        remembered[clues.date_features] = True
    return Copies(twins, patterns, rows_recur, are_split, compared, remembered, float(unit_weight))


def join_near_copies(
    data: LabelledData, distinct: TrainingSet, clues: Clues, copies: Copies, widest: float
) -> Array:
    """Return a number that copies and near copies share. `widest` is as in `find_near_copies`."""
    X = data.X
    patterns = copies.twins
    texts = _mark_spans(clues, X.shape[1], "text")
    beside_text = texts.any() and (texts != copies.compared).any()
    by_text = _number_rows(X, texts) if beside_text else patterns
    if copies.recur or (beside_text and _recur(data, distinct, by_text)):
        return patterns
    firsts = _list_firsts(distinct.rows, patterns)
    compared = copies.compared.copy()
    compared[clues.source_features] = False
    sparse = clues.are_sparse(X, distinct.rows)
    clumps = find_near_copies(sketch_rows(X, firsts, compared, sparse), widest)
    near = np.arange(patterns.max() + 1) + 2 * firsts.size
    if not _merely_share_categories(X, firsts, clumps, clues, compared):
        near[patterns[firsts]] = clumps
    has_text = abs(X[:, texts]).sum(1) > 0 if beside_text else True
    return _join(near[patterns], by_text, (data.weights > 0) & has_text)


def _merely_share_categories(
    X: Matrix, rows: Array, clumps: Array, clues: Clues, compared: Array
) -> bool:
    """Whether the `clumps` of some rows are close only because their categories are equal."""
    spans = [span for span in clues.spans if span.role == "category" and compared[span.start]]
    together = _count_pairs(clumps)
    if not (spans and together):
        return False
    for span in spans:
        values = _number_rows(X[:, span.start : span.stop][rows], compared[span.start : span.stop])
        if _count_pairs(values * (clumps.max() + 1) + clumps) > _MOST_PAIRS * _count_pairs(values):
            return True
    others = compared & ~_mark_spans(clues, X.shape[1], "category")
    if not others.any() or _mark_spans(clues, X.shape[1], "text").any():
        return False
    order = clumps.argsort(kind="stable")
    firsts = take_evenly(np.flatnonzero(np.diff(clumps[order]) == 0), _SAMPLED_PAIRS)
    a, b, unrelated = (
        to_dense(X[rows[each]][:, others])
        for each in (order[firsts], order[firsts + 1], np.roll(order[firsts], firsts.size // 2))
    )
    usual = np.abs(a - unrelated).sum(0)
    ratios = np.abs(a - b).sum(0)[usual > 0] / usual[usual > 0]
    return bool(ratios.size and ratios.mean() > _CLOSE_IN_NUMBERS)


def _count_pairs(numbers: Array) -> int:
    sizes = np.unique(numbers, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2


def _number_rows(X: Matrix, features: Array) -> Array:
    return np.unique(hash_rows(X, features), return_inverse=True)[1]


def _list_firsts(rows: Array, patterns: Array) -> Array:
    return rows[np.sort(np.unique(patterns[rows], return_index=True)[1])]


def _recur(data: LabelledData, distinct: TrainingSet, patterns: Array) -> bool:
    counts = count_observations(distinct.weights)
    if counts is None:
        counts = np.ones(distinct.rows.size)
    written_out = bool(np.count_nonzero(data.weights) >= counts.sum())
    own = np.unique(patterns[distinct.rows], return_inverse=True)[1]
    return recurs(own, segment_ids(distinct.class_offsets), counts, written_out)


def _dates_decide(patterns: Array, classes: Array) -> bool:
    """Whether most rows would be copies but for their dates, and yet their labels often differ."""
    _, firsts, places = np.unique(patterns, return_index=True, return_inverse=True)
    others = patterns.size - firsts.size
    differing = np.count_nonzero(classes != classes[firsts][places])
    mostly_repeats = others > _REPEATS_PER_PATTERN * firsts.size
    return bool(mostly_repeats and differing > others / _DIFFERING_ONE_IN)


def _mark_spans(clues: Clues, width: int, role: str) -> Array:
    marks = np.zeros(width, bool)
    for span in clues.spans:
        marks[span.start : span.stop] = span.role == role
    return marks


def _join(a: Array, b: Array, used: Array) -> Array:
    """Return numbers that rows share if they share one in `a`, or through `used` rows in `b`."""
    start = a.max() + 1
    return join_pairs(np.array([a[used], start + b[used]]), start + b.max() + 1)[a]
