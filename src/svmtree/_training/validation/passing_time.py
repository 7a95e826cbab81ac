"""Decide whether a date that orders the rows may be a feature for its own sake.

All later rows count as of the last day. A model that knows the day thus treats them like its last
few rows, which is right only if the labels have lastingly changed. Seasons and hours always stay.
"""

import numpy as np

from svmtree._features.training_set import make_training_set
from svmtree._training.labelled import LabelledData
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.near_copies import sketch_rows
from svmtree._training.validation.ordering import cut_time
from svmtree._training.validation.structure import list_ordering_dates
from svmtree._utils.arrays import Array, take_evenly

# Of accuracy. A slow signal that merely wanders gains less from being recent.
_LASTING_CHANGE = 0.2
_RECENT_STRETCHES = 2  # Before the last. The earlier ones are what they are compared with.
_MOST_ROWS = 2000  # On each side.
_NEIGHBOURS = 10  # That vote, so that one noisy label does not decide.


def list_idle_dates(data: LabelledData, clues: Clues) -> list[str]:
    """Return the dates that order the rows, and yet show no lasting change."""
    if not clues.times or clues.date_features.size == data.X.shape[1]:
        return []
    rows = make_training_set(data.X, data.codes, data.weights, 0).rows
    sparse = clues.are_sparse(data.X, rows)
    names = list_ordering_dates(data, rows, clues, sparse)
    if not names:
        return []
    sketch = sketch_rows(data.X, rows, clues.mark_plain_features(data.X.shape[1]), sparse)
    classes = data.codes[rows]
    idle = []
    for name in names:
        stretches = cut_time(clues.times[name], data.weights)[rows]
        last = stretches == stretches.max()
        recent = ~last & (stretches >= stretches.max() - _RECENT_STRETCHES)
        older = ~last & ~recent
        if not (older.any() and recent.any()):
            continue
        gain = _score_neighbours(sketch, classes, recent, last)
        gain -= _score_neighbours(sketch, classes, older, last)
        if gain < _LASTING_CHANGE:
            idle.append(name)
    return idle


def _score_neighbours(sketch: Array, classes: Array, known: Array, asked: Array) -> float:
    """Return the accuracy on `asked` rows of a vote of the nearest `known`. Both are masks."""
    known = take_evenly(np.flatnonzero(known), _MOST_ROWS)
    asked = take_evenly(np.flatnonzero(asked), _MOST_ROWS)
    with np.errstate(all="ignore"):
        distances = np.square(sketch[known]).sum(1) - 2 * sketch[asked] @ sketch[known].T
    count = min(_NEIGHBOURS, known.size)
    nearest = distances.argpartition(count - 1, 1)[:, :count]
    votes = classes[known][nearest]
    support = (votes[:, :, None] == votes[:, None]).sum(2)
    return float(np.mean(votes[np.arange(asked.size), support.argmax(1)] == classes[asked]))
