"""What a fitted model keeps of its training rows, to judge how familiar a new row is."""

from dataclasses import replace

import numpy as np

from svmtree._features.recurrence import count_observations
from svmtree._features.training_set import TrainingSet
from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import HeldOut
from svmtree._model.memory import Memory
from svmtree._model.row_keys import RowKeys
from svmtree._utils.arrays import Array, segment_ids, take_evenly

_PROBED_ROWS = 400
_ORDINARY_SHARE = 0.995


def count_rows(training_set: TrainingSet) -> Array:
    """Return how many observations each distinct row stands for."""
    counts = count_observations(training_set.weights)
    return training_set.copies if counts is None else counts


def remember_rows(training_set: TrainingSet, compared: Array) -> Memory:
    """Return the memory of the rows, by the features that `compared` marks."""
    keys = RowKeys.fit(training_set.X, training_set.rows, compared)
    hashes = keys.compute(training_set.X)[training_set.rows]
    classes = segment_ids(training_set.class_offsets)
    return Memory.fit(keys, hashes, classes, count_rows(training_set))


def widen_reach(ensemble: Ensemble, training_set: TrainingSet) -> Ensemble:
    """Return the ensemble for which its own training rows are not strange.

    Support vectors lie along the boundary, and the safest rows may be far from all of them.
    """
    if not ensemble.n_stored_rows:
        return ensemble
    rows = take_evenly(training_set.rows, _PROBED_ROWS, at_most=True)
    strangeness = ensemble.strangeness(training_set.X[rows], 1).max(1)
    reach = min(float(np.quantile(strangeness, _ORDINARY_SHARE, method="lower")), 1e30)

    def widen(record: HeldOut | None) -> HeldOut | None:
        return record and replace(record, reach=max(record.reach, reach))

    known = ensemble.known and ensemble.known._replace(held_out=widen(ensemble.known.held_out))
    return replace(ensemble, held_out=widen(ensemble.held_out), known=known)
