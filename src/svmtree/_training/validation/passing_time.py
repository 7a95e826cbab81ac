"""Decide whether a date that orders the rows may be a feature for later rows.

All later rows count as of the last day. A model that knows the day thus treats them like its last
few rows, which is right only if the labels have lastingly changed. Seasons and hours always stay.
"""

import numpy as np

from svmtree._training.labelled import LabelledData
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.near_copies import sketch_rows
from svmtree._utils.arrays import Array, take_evenly

# Of accuracy. A slow signal that merely wanders gains less from being recent.
_LASTING_CHANGE = 0.2
_RECENT_STRETCHES = 2  # Before the last. The earlier ones are what they are compared with.
_MOST_ROWS = 2000  # On each side.
_NEIGHBOURS = 10  # That vote, so that one noisy label does not decide.


def has_lasting_change(
    data: LabelledData, rows: Array, stretches: Array, clues: Clues, sparse: bool
) -> bool:
    """Whether recent `rows` tell far more of the last stretch of time than older ones do."""
    if clues.date_features.size == data.X.shape[1]:  # There is nothing else to go by.
        return True
    stretches = stretches[rows]
    last = stretches == stretches.max()
    recent = ~last & (stretches >= stretches.max() - _RECENT_STRETCHES)
    older = ~last & ~recent
    if not (older.any() and recent.any()):
        return True
    sketch = sketch_rows(data.X, rows, clues.mark_plain_features(data.X.shape[1]), sparse)
    classes = data.codes[rows]
    gain = _score_neighbours(sketch, classes, recent, last)
    return gain - _score_neighbours(sketch, classes, older, last) >= _LASTING_CHANGE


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
