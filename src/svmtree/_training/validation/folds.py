"""The one place that decides which rows validate which.

A *unit* is a set of rows that must not vouch for each other: copies, the rows of one source, or a
stretch of time. The tuner, class scores, calibration, `audit` and `compare` all hold out whole
units, through the functions here.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import numpy as np

from svmtree._features.training_set import TrainingSet
from svmtree._training.labelled import LabelledData
from svmtree._training.validation.structure import Structure
from svmtree._utils.arrays import Array, segment_ids

USUAL_FOLDS = 5  # As in scikit-learn. Each costs a fit.
_STOPPING_FOLDS = 10  # These rows are never trained on, so they are fewer than calibration's.
_LEAST_SHARE = 0.08  # Of a large table's rows, to validate on.
_MOST_VALIDATION_ROWS = 10_000
_LEAST_UNSEEN = 0.25  # Of a fold's rows. With fewer left, a figure would rest on a handful.
_HOLDOUT_SHARE = 0.2  # One usual fold, so that the trials stay close to the final functions.
_ENOUGH_HOLDOUT_ROWS = 2000  # Calibration fits few numbers, so more rows would only cost time.


class Split(NamedTuple):
    """The weight of every row on each side of one fold. Both have shape (n_samples,)."""

    training: Array
    validation: Array


class Holdout(NamedTuple):
    """The share of each row's weight that is held out, and how many observations that makes."""

    shares: Array
    observations: int


def deal_units(units: Array, classes: Array, count: int) -> Array:
    """Return each row's fold. Units are dealt out in turn, class by class and the largest first."""
    _, firsts, places, sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    turns = np.empty(firsts.size, np.int64)
    turns[np.lexsort((firsts, -sizes, classes[firsts]))] = np.arange(firsts.size)
    return -(turns[places] + 1) % count


def count_folds(n_rows: int) -> int:
    """Return into how many shuffled folds to divide. Of many rows, a smaller share will do."""
    share = np.clip(_ENOUGH_HOLDOUT_ROWS / n_rows, _LEAST_SHARE, 1 / USUAL_FOLDS)
    return round(1 / min(share, _MOST_VALIDATION_ROWS / n_rows))


def shuffled_splits(whole: TrainingSet, structure: Structure, count: int) -> Iterator[Split]:
    """Yield stratified folds of rows from the known sources. Row order makes no difference.

    Rows that recur by nature are dealt out one observation at a time, as new ones would come.
    """
    upto = whole.copies.cumsum()
    count = min(count, upto[-1])
    folds = deal_units(whole.twins, segment_ids(whole.class_offsets), count)
    for k in range(count):
        if upto[-1] > whole.rows.size:
            drawn = (upto + k) // count - (upto - whole.copies + k) // count
            held = drawn / whole.copies
        else:
            held = (folds == k).astype(float)
        split = Split(np.zeros(structure.copies.twins.size), np.zeros(structure.copies.twins.size))
        split.training[whole.rows] = whole.weights * (1 - held)
        split.validation[whole.rows] = whole.weights * held
        yield split


def hardest_splits(
    whole: TrainingSet, structure: Structure, data: LabelledData, count: int
) -> Iterator[Split]:
    """Yield folds of the hardest kind of new row that the data shows."""
    if structure.kind is None:
        yield from shuffled_splits(whole, structure, count)
        return
    for training, validation in _mark_sides(whole, structure, data, count):
        training &= data.weights > 0
        if not structure.copies.recur:
            unseen = validation & ~np.isin(structure.twins, structure.twins[training])
            # Where nearly all have a near copy in another source, so will the rows to come.
            if np.count_nonzero(unseen) < _LEAST_UNSEEN * np.count_nonzero(validation):
                exact = structure.copies.twins
                unseen = validation & ~np.isin(exact, exact[training])
            validation = unseen
        yield Split(data.weights * training, data.weights * validation)


def returning_splits(structure: Structure, data: LabelledData) -> Iterator[Split]:
    """Yield folds of later rows from the sources that they train on, the latest first."""
    stretches = cast(Array, structure.stretches)
    for stretch in _list_later_stretches(stretches):
        training = (stretches < stretch) & (data.weights > 0)
        later = (stretches == stretch) & np.isin(structure.units, structure.units[training])
        if not structure.copies.recur:
            later &= ~np.isin(structure.copies.twins, structure.copies.twins[training])
        yield Split(data.weights * training, data.weights * later)


def covering_splits(
    whole: TrainingSet, structure: Structure, data: LabelledData, count: int
) -> Iterator[Split]:
    """Yield folds that validate every row once, each by rows of other units that are no copies."""
    folds = _assign_folds(whole, structure.units, data.codes, count)
    for k in np.unique(folds):
        vouching = np.isin(structure.twins, structure.twins[folds == k])
        yield Split(data.weights * ~vouching, data.weights * (folds == k))


def given_splits(pairs: Iterable[tuple[Array, Array]], weights: Array) -> Iterator[Split]:
    """Yield the caller's own folds, each a pair of training and validation rows."""
    for training, validation in pairs:
        split = Split(np.zeros(weights.size), np.zeros(weights.size))
        np.add.at(split.training, training, weights[training])
        np.add.at(split.validation, validation, weights[validation])
        yield split


def _mark_sides(
    whole: TrainingSet, structure: Structure, data: LabelledData, count: int
) -> Iterator[tuple[Array, Array]]:
    """Yield the training and validation rows of each fold under a structure, as masks."""
    stretches = structure.stretches
    sources = structure.twins if structure.kind == "time" else structure.units
    folds = _assign_folds(whole, sources, data.codes, count)
    if stretches is None:
        for k in np.unique(folds):
            yield folds != k, folds == k
        return
    used = data.weights > 0
    for k, stretch in enumerate(_list_later_stretches(stretches)[:count]):
        earlier = used & (stretches < stretch)
        later = used & (stretches == stretch)
        if structure.kind == "time" and structure.copies.recur:
            yield earlier, later
            continue
        new = later & ~np.isin(sources, sources[earlier])
        if np.count_nonzero(new) >= _LEAST_UNSEEN * np.count_nonzero(later):
            yield earlier, new
        else:  # The sources come back, so some are kept out of training to be new.
            yield earlier & (folds != k), (stretches >= stretch) & (folds == k)


def _list_later_stretches(stretches: Array) -> range:
    """The latest comes first, and a third is always left to train on."""
    return range(stretches.max(), stretches.max() // 3, -1)


def _assign_folds(whole: TrainingSet, units: Array, classes: Array, count: int) -> Array:
    """Return the fold of every row, copies too. The distinct rows' order decides the deal."""
    by_unit = np.arange(units.max() + 1) % count
    own = units[whole.rows]
    by_unit[own] = deal_units(own, classes[whole.rows], count)
    return by_unit[units]


def choose_holdout(training_set: TrainingSet) -> Holdout:
    """Return the rows to calibrate on: about a fifth of each class, and never the whole of one.

    Every function is first solved without them, and then finished from there with them, which
    costs far less than a second fit.

    Only twins are kept together here. These rows also weigh the tree's parts against each other,
    and on a few wholly new sources that can ruin its decisions. The tuner then fits a temperature
    on folds of new sources, which changes no decision.
    """
    copies = training_set.copies
    share = min(_HOLDOUT_SHARE, _ENOUGH_HOLDOUT_ROWS / copies.size)
    n_units = np.unique(training_set.twins).size
    if 1 < n_units < copies.size:
        held = _hold_out_units(training_set, min(n_units, round(1 / share)))
        if held.any():
            return Holdout(held.astype(float), int(copies[held].sum()))
    drawn = _draw_observations(copies, training_set.class_offsets, share)
    return Holdout(drawn / copies, int(drawn.sum()))


def choose_stopping_rows(training_set: TrainingSet) -> Array:
    """Mark about a tenth of the rows, in whole units, by which boosting knows when to stop."""
    count = min(_STOPPING_FOLDS, np.unique(training_set.units).size)
    return _hold_out_units(training_set._replace(twins=training_set.units), count)


def _hold_out_units(training_set: TrainingSet, count: int) -> Array:
    """Mark one fold of `count`, less the classes that lie wholly in it."""
    classes = segment_ids(training_set.class_offsets)
    held = deal_units(training_set.twins, classes, count) == 0
    whole_classes = np.logical_and.reduceat(held, training_set.class_offsets[:-1])
    return held & ~whole_classes[classes]


def _draw_observations(copies: Array, class_offsets: Array, share: float) -> Array:
    """Return how many observations of each row make up `share` of its class."""
    totals = np.add.reduceat(copies, class_offsets[:-1])
    # Rounding the running total lets classes too small for a row of their own take turns.
    wanted = np.diff(np.round(share * totals.cumsum()), prepend=0).astype(np.int64)
    classes = segment_ids(class_offsets)
    held = np.minimum(wanted, totals - 1)[classes]
    size = totals[classes]
    upto = copies.cumsum() - (totals.cumsum() - totals)[classes]
    return upto * held // size - (upto - copies) * held // size
