"""Choose the rows on which probabilities are calibrated.

Every function is first solved without them, and then finished from there with them, which costs
far less than a second fit.
"""

import numpy as np

from svmtree._runtime.arrays import Array, owners

_SHARE, _ENOUGH_ROWS, _ENOUGH_PER_CLASS = 0.2, 2000, 2


def held_shares(weights: Array, class_starts: Array) -> Array:
    """How much of each row's weight is held out. No class is held out whole.

    A row of whole-number weight stands for that many equal rows, and they are drawn one by one.
    Otherwise data with many repeats would be judged only on rows unlike any that it was trained on.
    """
    copies = np.ones(weights.size, np.int64)
    if weights.sum() < 2**31 and (weights == np.round(weights)).all():
        copies = weights.astype(np.int64)
        copies //= np.gcd.reduce(copies)
    totals = np.add.reduceat(copies, class_starts[:-1])
    share = min(_SHARE, max(_ENOUGH_ROWS, _ENOUGH_PER_CLASS * totals.size) / weights.size)
    # Rounding the running total lets classes too small for a row of their own take turns.
    wanted = np.diff(np.round(share * totals.cumsum()), prepend=0).astype(np.int64)
    classes = owners(class_starts)
    held, size = np.minimum(wanted, totals - 1)[classes], totals[classes]
    upto = copies.cumsum() - (totals.cumsum() - totals)[classes]
    return (upto * held // size - (upto - copies) * held // size) / copies
