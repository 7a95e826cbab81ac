"""Make the `Memory` of a model's training rows."""

import numpy as np

from svmtree._model.memory import Memory
from svmtree._preprocessing.recurrence import count_observations
from svmtree._preprocessing.training_set import TrainingSet, hash_rows
from svmtree._utils.arrays import Array, segment_ids


def remember_rows(training_set: TrainingSet, compared: Array) -> Memory:
    """Return the memory of the rows, by the features that `compared` marks."""
    counts = count_observations(training_set.weights)
    return Memory.fit(
        hash_rows(training_set.X, compared)[training_set.rows],
        segment_ids(training_set.class_offsets),
        training_set.copies if counts is None else counts,
        np.flatnonzero(~compared),
    )
