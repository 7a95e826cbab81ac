"""Choose the coefficients that the next block will hold."""

import numpy as np

from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper

_CARRIED_SHARE = 0.625  # Of a block, at most. The rest is kept for new violators.


class WorkingSet:
    """The worst violators on both sides, joined by the free coefficients chosen most recently.

    Carrying those over is what keeps successive blocks from undoing each other's work.
    """

    def __init__(self, n_rows: int, size: int) -> None:
        self.places = np.empty(0, np.int64)
        self._size = size
        self._keys = np.empty((2, size))
        self._heaps = np.empty((2, size), np.int64)
        self._taken = np.zeros(n_rows, np.bool_)

    def renew(self, residual: Array, coef: Array, lower: Array, upper: Array) -> Array:
        """Return the positions of the next block's coefficients, at most `size` of them."""
        if coef.size <= self._size:
            return np.arange(coef.size)
        selected = np.empty(self._size, np.int64)
        scratch = (self._keys, self._heaps, self._taken)
        count = _select_violators(residual, coef, lower, upper, self.places, scratch, selected)
        self.places = selected[:count]
        return self.places


@helper
def _replace_least(keys: Array, places: Array, size: int, key: float, place: int) -> None:
    """Replace the least entry of a min-heap of `size` keys and their positions."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[at] = keys[child]
        places[at] = places[child]
        at = child
    keys[at] = key
    places[at] = place


@compiled
def _select_violators(
    residual: Array,
    coef: Array,
    lower: Array,
    upper: Array,
    previous: Array,
    scratch: tuple,
    selected: Array,
) -> int:
    """Fill `selected` with the worst violators and the rows carried over; return their number."""
    keys, heaps, taken = scratch
    count = 0
    for i in previous:
        if count < selected.size * _CARRIED_SHARE and lower[i] < coef[i] < upper[i]:
            count += 1
            selected[selected.size - count] = i
            taken[i] = True
    kept = count
    per_side = (selected.size - count) // 2
    rise_keys = keys[0]
    rise = heaps[0]
    fall_keys = keys[1]
    fall = heaps[1]
    for k in range(per_side):
        rise_keys[k] = fall_keys[k] = -np.inf
    for i in range(coef.size):
        if (residual[i] > rise_keys[0]) & (coef[i] < upper[i]) & (not taken[i]):
            _replace_least(rise_keys, rise, per_side, residual[i], i)
        if (-residual[i] > fall_keys[0]) & (coef[i] > lower[i]) & (not taken[i]):
            _replace_least(fall_keys, fall, per_side, -residual[i], i)
    count = 0
    for k in range(per_side):
        for side in range(2):
            if keys[side, k] > -np.inf and not taken[heaps[side, k]]:
                selected[count] = heaps[side, k]
                taken[selected[count]] = True
                count += 1
    # The newcomers go first, so that the longest-serving are the first to be dropped.
    for k in range(kept):
        selected[count + k] = selected[selected.size - kept + k]
    for i in selected[: count + kept]:
        taken[i] = False
    return count + kept
