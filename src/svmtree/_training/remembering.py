"""What a fitted model keeps of its training rows, to judge how familiar a new row is."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmtree._features.recurrence import count_observations
from svmtree._features.row_keys import RowKeys
from svmtree._features.training_set import TrainingSet
from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import HeldOut
from svmtree._model.memory import Memory
from svmtree._predict.ranking import GUESSED
from svmtree._utils.arrays import Array, segment_ids, take_evenly

_PROBED_ROWS = 400
_ORDINARY_SHARE = 0.995


def count_rows(training_set: TrainingSet) -> Array:
    """Return how many observations each distinct row stands for."""
    counts = count_observations(training_set.weights)
    return training_set.copies if counts is None else counts


def remember_rows(
    training_set: TrainingSet, compared: Array, guessed: Array | None = None
) -> Memory:
    """Return the memory of the rows, by the features that `compared` marks.

    `guessed` marks the samples whose label no person has seen.
    """
    keys = RowKeys.fit(training_set.X, training_set.rows, compared)
    hashes = keys.compute(training_set.X)[training_set.rows]
    classes = segment_ids(training_set.class_offsets)
    memory = Memory.fit(keys, hashes, classes, count_rows(training_set))
    if guessed is not None:
        is_guess = guessed[training_set.rows]
        unseen = np.setdiff1d(hashes[is_guess], hashes[~is_guess])
        memory.chances[np.isin(memory.hashes, unseen)] = GUESSED
    return memory


def doubt_guessed_classes(
    ensemble: Ensemble, training_set: TrainingSet, guessed: Array
) -> Ensemble:
    """Return the ensemble that promises nothing of a class whose rows are mostly guesses."""
    offsets = training_set.class_offsets
    shares = np.bincount(segment_ids(offsets), guessed[training_set.rows]) / np.diff(offsets)
    return _change_records(
        ensemble, lambda own: replace(own, guessed=np.flatnonzero(shares >= 0.5))
    )


def widen_reach(ensemble: Ensemble, training_set: TrainingSet) -> Ensemble:
    """Return the ensemble for which its own training rows are not strange.

    Support vectors lie along the boundary, and the safest rows may be far from all of them.
    """
    if not ensemble.n_stored_rows:
        return ensemble
    rows = take_evenly(training_set.rows, _PROBED_ROWS, at_most=True)
    strangeness = ensemble.strangeness(training_set.X[rows], 1).max(1)
    reach = min(float(np.quantile(strangeness, _ORDINARY_SHARE, method="lower")), 1e30)
    return _change_records(ensemble, lambda own: replace(own, reach=max(own.reach, reach)))


def _change_records(ensemble: Ensemble, change: Callable[[HeldOut], HeldOut]) -> Ensemble:
    known = ensemble.known
    if known and known.held_out:
        known = known._replace(held_out=change(known.held_out))
    return replace(ensemble, held_out=ensemble.held_out and change(ensemble.held_out), known=known)
