"""Find the rows that are copies or near copies of each other, whatever their labels and dates.

The model's `Memory`, by which it later knows a copy of a training row, is made here too.
"""

from typing import NamedTuple

import numpy as np

from svmtree._features.recurrence import count_observations, holds_measurements, recurs
from svmtree._features.training_set import TrainingSet, hash_rows
from svmtree._model.memory import Memory
from svmtree._training.labelled import LabelledData
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.near_copies import find_near_copies, join_pairs, sketch_rows
from svmtree._utils.arrays import Array, segment_ids

# Dates tell rows apart if a pattern has more than this many repeats on average, and more than one
# in so many of the repeats has another label.
_REPEATS_PER_PATTERN = 4
_DIFFERING_ONE_IN = 5


class Copies(NamedTuple):
    """Which rows are the same thing, and what that means for new rows."""

    twins: Array  # Shared by copies and near copies, unless those recur. Shape (n_samples,).
    recur: bool  # Whether new rows will be copies of old ones, as survey answers are.
    are_split: bool  # Whether a row's weight then counts separate observations.
    compared: Array  # Marks the features on which rows are copies, shape (n_features,).
    remembered: Array  # The same with the dates, unless rows recur under other dates.
    unit_weight: float  # The weight of one observation, or of a usual row.


def find_copies(
    data: LabelledData, distinct: TrainingSet, clues: Clues, sparse: bool, widest: float
) -> Copies:
    """Return the copies among the rows. `widest` is as in `find_near_copies`."""
    X = data.X
    rows = distinct.rows
    classes = segment_ids(distinct.class_offsets)
    whole_counts = count_observations(distinct.weights)
    counts = np.ones(rows.size) if whole_counts is None else whole_counts
    written_out = bool(np.count_nonzero(data.weights) >= counts.sum())

    def number(features: Array) -> Array:
        return np.unique(hash_rows(X, features), return_inverse=True)[1]

    def recur(patterns: Array) -> bool:
        own = np.unique(patterns[rows], return_inverse=True)[1]
        return recurs(own, classes, counts, written_out)

    compared = clues.mark_plain_features(X.shape[1])
    patterns = number(compared)
    if clues.times and _dates_decide(patterns[rows], classes):
        compared[clues.date_features] = True
        patterns = number(compared)
    firsts = rows[np.sort(np.unique(patterns[rows], return_index=True)[1])]
    rows_recur = recur(patterns) and not holds_measurements(X[:, compared], firsts)
    texts = _mark_texts(clues, X.shape[1])
    beside_text = texts.any() and (texts != compared).any()
    by_text = number(texts) if beside_text else patterns
    if rows_recur:
        twins = number(np.ones(X.shape[1], bool)) * data.classes.size + data.codes
        twins = np.unique(twins, return_inverse=True)[1]
    elif beside_text and recur(by_text):
        twins = patterns
    else:
        near = np.arange(patterns.max() + 1) + 2 * firsts.size
        near[patterns[firsts]] = find_near_copies(sketch_rows(X, firsts, compared, sparse), widest)
        has_text = abs(X[:, texts]).sum(1) > 0 if beside_text else True
        twins = _join(near[patterns], by_text, (data.weights > 0) & has_text)
    are_split = rows_recur and whole_counts is not None
    if are_split:
        unit_weight = distinct.weights.min() / counts.min()
    else:
        unit_weight = np.quantile(distinct.weights, 0.5, method="lower")
    remembered = compared.copy()
    if not rows_recur:
        remembered[clues.date_features] = True
    return Copies(twins, rows_recur, are_split, compared, remembered, float(unit_weight))


def _dates_decide(patterns: Array, classes: Array) -> bool:
    """Whether most rows would be copies but for their dates, and yet their labels often differ."""
    _, firsts, places = np.unique(patterns, return_index=True, return_inverse=True)
    others = patterns.size - firsts.size
    differing = np.count_nonzero(classes != classes[firsts][places])
    mostly_repeats = others > _REPEATS_PER_PATTERN * firsts.size
    return bool(mostly_repeats and differing > others / _DIFFERING_ONE_IN)


def _mark_texts(clues: Clues, width: int) -> Array:
    texts = np.zeros(width, bool)
    for span in clues.spans:
        texts[span.start : span.stop] = span.role == "text"
    return texts


def _join(a: Array, b: Array, used: Array) -> Array:
    """Return numbers that rows share if they share one in `a`, or through `used` rows in `b`."""
    start = a.max() + 1
    return join_pairs(np.array([a[used], start + b[used]]), start + b.max() + 1)[a]


def remember_rows(training_set: TrainingSet, compared: Array) -> Memory:
    """Return the memory of the rows, by the features that `compared` marks."""
    counts = count_observations(training_set.weights)
    return Memory.fit(
        hash_rows(training_set.X, compared)[training_set.rows],
        segment_ids(training_set.class_offsets),
        training_set.copies if counts is None else counts,
        compared,
    )
