"""Choose the rows on which probabilities are calibrated.

Every function is first solved without them, and then finished from there with them, which costs
far less than a second fit.
"""

from typing import NamedTuple

import numpy as np

from svmtree._utils.arrays import Array, segment_ids

_SHARE, _ENOUGH_ROWS = 0.2, 2000


class Holdout(NamedTuple):
    """The share of each row's weight that is held out, and how many observations that makes."""

    shares: Array  # Of each row's weight.
    observations: int


def choose_holdout(copies: Array, class_offsets: Array) -> Holdout:
    """Return about a fifth of each class, and never the whole of one.

    Large data gives a smaller share. The copies of a row are drawn one by one.
    """
    totals = np.add.reduceat(copies, class_offsets[:-1])
    share = min(_SHARE, _ENOUGH_ROWS / copies.size)
    # Rounding the running total lets classes too small for a row of their own take turns.
    wanted = np.diff(np.round(share * totals.cumsum()), prepend=0).astype(np.int64)
    classes = segment_ids(class_offsets)
    held, size = np.minimum(wanted, totals - 1)[classes], totals[classes]
    upto = copies.cumsum() - (totals.cumsum() - totals)[classes]
    drawn = upto * held // size - (upto - copies) * held // size
    return Holdout(drawn / copies, int(drawn.sum()))
