"""Find which rows belong together, so that validation asks what new rows will ask.

Shuffled folds tell how a model does on more rows from the sources that it knows. Where rows come
in groups, in time order or merely in runs, new rows are harder, and folds have to follow that.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from svmtree._preprocessing.recurrence import count_observations, holds_measurements, recurs
from svmtree._preprocessing.scaler import is_sparse
from svmtree._preprocessing.table_encoder import ColumnSpan
from svmtree._preprocessing.training_set import TrainingSet, Units, hash_rows, make_training_set
from svmtree._training.groups import group_codes
from svmtree._training.labelled import LabelledData
from svmtree._training.likeness import Likeness
from svmtree._training.near_copies import find_near_copies, join_pairs
from svmtree._utils.arrays import (
    Array,
    InputData,
    Matrix,
    issparse,
    offsets_from_sizes,
    segment_ids,
    stable_order,
)

_STRETCHES = 10  # Of time. The later five are validated on.
_BLOCKS = 5  # Of each class's rows in file order.
_ALIKE_IN_ORDER = 0.8  # Grouped data gives 0.1 to 0.5, and a shuffled file 1.
_ALIKE_IN_TIME = 0.5  # In a shuffled file, where a date may be just one more feature.
_STRAY_STEPS = 0.1  # The steps back in time that a sorted column may have, per step forwards.


class Clues(NamedTuple):
    """What a table knows about its rows and features that their matrix does not show."""

    spans: tuple[ColumnSpan, ...] = ()
    columns: Array | None = None  # The column that each feature came from.
    date_features: Array = np.empty(0, np.int64)
    times: Mapping[str, Array] = {}  # Each date column in days, with NaN for gaps.
    source_column: str | None = None  # Where the groups were read from.

    def of_rows(self, rows: Array) -> "Clues":
        return self._replace(times={name: days[rows] for name, days in self.times.items()})

    def are_sparse(self, X: Matrix, rows: Array) -> bool:
        """Whether the features are counts and flags, which must not be standardised."""
        # Few short texts fill many of their columns, and yet are no numbers.
        if issparse(X) and any(span.role == "text" for span in self.spans):
            return True
        vectors = [span.start for span in self.spans if span.role == "vectors"]
        return is_sparse(X[:, : vectors[0]] if vectors else X, rows)

    def mark_plain_features(self, width: int) -> Array:
        """Mark the features that say what a row is: all but dates and an encoder's vectors."""
        plain = np.ones(width, bool)
        plain[self.date_features] = False
        for span in self.spans:
            plain[span.start : span.stop] = span.role != "vectors"
        return plain if plain.any() else ~plain


class Structure(NamedTuple):
    """How the rows belong together. The arrays have shape (n_samples,)."""

    kind: str | None  # "groups", "time", "order", or None for independent rows.
    units: Array  # Each row's source, stretch of time or block. Without a kind, `twins`.
    twins: Array  # Shared by copies and near copies, unless those recur by nature.
    recurs: bool  # Whether new rows will be copies of old ones.
    splits_copies: bool  # Whether a row's weight then counts separate observations.
    compared: Array  # Marks the features on which rows are copies, shape (n_features,).
    unit_weight: float  # The weight of one observation, or of a usual row.
    column: str | None = None  # That names the groups, or holds the dates.

    def as_units(self) -> Units:
        return Units(self.twins, self.units, self.splits_copies)


class ArrangedRows(NamedTuple):
    """Training data that is ready to be split into folds."""

    data: LabelledData  # With weights in units of a usual row's.
    whole: TrainingSet
    structure: Structure
    sparse: bool


def arrange_rows(
    data: LabelledData, clues: Clues, seed: int, groups: InputData, look: bool
) -> ArrangedRows:
    """Find the structure. `groups` overrules it, and without `look` only copies are sought."""
    distinct = make_training_set(data.X, data.codes, data.weights, seed)
    sparse = clues.are_sparse(data.X, distinct.rows)
    codes = None if groups is None else group_codes(groups, data.weights)
    structure = _find_structure(data, distinct, clues, sparse, codes, look)
    data = data._replace(weights=data.weights / structure.unit_weight)
    whole = make_training_set(data.X, data.codes, data.weights, seed, units=structure.as_units())
    return ArrangedRows(data, whole, structure, sparse)


def _find_structure(
    data: LabelledData,
    distinct: TrainingSet,
    clues: Clues,
    sparse: bool,
    groups: Array | None,
    look: bool,
) -> Structure:
    structure = _find_copies(data, distinct, clues, sparse)
    if groups is not None:
        units = _join_loners(groups, structure.twins)
        return structure._replace(kind="groups", units=units, column=clues.source_column)
    if not look:
        return structure
    plain = clues.mark_plain_features(data.X.shape[1])
    likeness = Likeness(data.X, data.codes, _assign_columns(clues, plain, sparse))
    for name, days in clues.times.items():
        if _orders_rows(days, distinct.rows, data.weights, likeness):
            return structure._replace(kind="time", units=_cut_time(days, data.weights), column=name)
    if likeness.of_neighbours(np.sort(distinct.rows)) < _ALIKE_IN_ORDER:
        return structure._replace(kind="order", units=_cut_classes(data.codes, data.weights))
    return structure


def _find_copies(
    data: LabelledData, distinct: TrainingSet, clues: Clues, sparse: bool
) -> Structure:
    """Return the structure of independent rows, among which there may be copies."""
    X, rows = data.X, distinct.rows
    classes = segment_ids(distinct.class_offsets)
    whole_counts = count_observations(distinct.weights)
    counts = np.ones(rows.size) if whole_counts is None else whole_counts
    written_out = np.count_nonzero(data.weights) >= counts.sum()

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
    by_text = number(texts) if texts.any() and (texts != compared).any() else patterns
    texts_recur = by_text is not patterns and recur(by_text)
    if rows_recur:
        twins = number(np.ones(X.shape[1], bool)) * data.classes.size + data.codes
    elif texts_recur:
        twins = patterns
    else:
        near = np.arange(patterns.max() + 1) + 2 * firsts.size
        near[patterns[firsts]] = find_near_copies(X, firsts, compared, sparse)
        twins = _join(near[patterns], by_text, data.weights > 0)
    splits_copies = rows_recur and whole_counts is not None
    usual = np.quantile(distinct.weights, 0.5, method="lower")
    unit_weight = distinct.weights.min() / counts.min() if splits_copies else usual
    return Structure(None, twins, twins, rows_recur, splits_copies, compared, float(unit_weight))


def _dates_decide(patterns: Array, classes: Array) -> bool:
    """Whether most rows would be copies but for their dates, and yet their labels often differ."""
    _, firsts, places = np.unique(patterns, return_index=True, return_inverse=True)
    others = patterns.size - firsts.size
    differing = np.count_nonzero(classes != classes[firsts][places])
    return bool(others > 4 * firsts.size and differing > others / 5)


def _mark_texts(clues: Clues, width: int) -> Array:
    texts = np.zeros(width, bool)
    for span in clues.spans:
        texts[span.start : span.stop] = span.role == "text"
    return texts


def _join(a: Array, b: Array, used: Array) -> Array:
    """Return numbers that rows share if they share one in `a`, or through `used` rows in `b`."""
    start = a.max() + 1
    return join_pairs(np.array([a[used], start + b[used]]), start + b.max() + 1)[a]


def _join_loners(groups: Array, twins: Array) -> Array:
    """Return each row's group. A row that is in none makes one with its twins."""
    return np.where(groups >= 0, groups, groups.max() + 1 + twins)


def _assign_columns(clues: Clues, plain: Array, sparse: bool) -> Array:
    """Return `Likeness.columns`. Sparse features say little singly, so they are pooled."""
    columns = np.arange(plain.size) if clues.columns is None else clues.columns.copy()
    if sparse and clues.columns is None:
        columns %= _BLOCKS
    if np.unique(columns[plain]).size == 1:
        columns = np.arange(plain.size) % _BLOCKS
    return np.where(plain, columns, -1)


def is_sorted_time(days: Array) -> bool:
    """Whether dates rise or fall through the file, perhaps starting over for each place."""
    known = days[~np.isnan(days)]
    if 2 * known.size < days.size or np.unique(known).size < _STRETCHES:
        return False
    steps = np.diff(known)
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return bool(fewer <= _STRAY_STEPS * more)


def _orders_rows(days: Array, distinct: Array, weights: Array, likeness: Likeness) -> bool:
    """Whether the file is sorted by a date, or rows that are close in time are alike."""
    if is_sorted_time(days[weights > 0]):
        return True
    rows = distinct[~np.isnan(days[distinct])]
    if 2 * rows.size < distinct.size or np.unique(days[rows]).size < _STRETCHES:
        return False
    return likeness.of_neighbours(rows[days[rows].argsort(kind="stable")]) < _ALIKE_IN_TIME


def _cut_time(days: Array, weights: Array) -> Array:
    """Return each row's stretch of time. Equal dates share one, and gaps go with the earliest."""
    known = days[(weights > 0) & ~np.isnan(days)]
    shares = np.arange(1, _STRETCHES) / _STRETCHES
    edges = np.unique(np.quantile(known, shares, method="inverted_cdf"))
    return edges[edges < known.max()].searchsorted(np.nan_to_num(days, nan=-np.inf))


def _cut_classes(classes: Array, weights: Array) -> Array:
    """Return each row's block among the rows of its class, in file order."""
    rows = np.flatnonzero(weights)
    rows = rows[stable_order(classes[rows])]
    sizes = np.bincount(classes[rows])
    own = classes[rows]
    ranks = np.arange(rows.size) - offsets_from_sizes(sizes)[own]
    # Classes of fewer rows than blocks take turns.
    shifts = (own % _BLOCKS + 0.5) / _BLOCKS
    blocks = np.zeros(classes.size, np.int64)
    blocks[rows] = (ranks + shifts) * _BLOCKS / sizes[own]
    return blocks
