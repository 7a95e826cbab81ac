"""The stages that know a row, or a part of one, by its key. `_features/row_keys.py` defines it."""

from typing import NamedTuple

import numpy as np

from svmtree._predict.steps import find_last_not_above
from svmtree._utils.jit import helper
from svmtree._utils.stages import (
    FloatRows,
    Floats,
    Ints,
    KeyRows,
    Keys,
    SingleRows,
    Sparse,
    stage,
    unpack,
)

# Steps from 0 to a feature's largest value. A power of two would leave a key's low bits zero.
STEPS = 2.0**36 * 0.7548776662466927
FARTHEST = 2.0**20  # Times the largest value. More would overflow a whole number.


@helper
def _round(scaled: float) -> np.int64:
    held = min(max(scaled, -FARTHEST), FARTHEST)
    return np.int64(np.floor(np.float64(np.float32(held)) * STEPS))


class SumKeys(NamedTuple):
    """A zero adds nothing, so that sparse rows can skip it."""

    X: Sparse
    offsets: Floats  # Like `scales`, for each feature or one for all.
    scales: Floats
    factors: Ints
    owners: Ints  # Each feature's part, or -1.
    out: KeyRows


@stage(SumKeys)
def _sum_keys(address: int) -> None:
    X, offsets, scales, factors, owners, out = unpack(address, SumKeys)
    for row in range(out.shape[0]):
        for part in range(out.shape[1]):
            out[row, part] = 0
        for at in range(X.offsets[row], X.offsets[row + 1]):
            feature = X.indices[at]
            if X.values[at] != 0 and owners[feature] >= 0:
                k = feature if scales.size > 1 else np.uint32(0)
                steps = _round((X.values[at] - offsets[k]) * scales[k])
                steps -= _round(-offsets[k] * scales[k])
                out[row, owners[feature]] += np.uint64(steps * factors[feature])


class FindKeys(NamedTuple):
    """Finds the sum of some parts' keys among sorted ones, and writes its place or -1."""

    by_part: KeyRows
    parts: Ints
    known: Keys
    out: Ints


@stage(FindKeys)
def _find_keys(address: int) -> None:
    by_part, parts, known, out = unpack(address, FindKeys)
    for row in range(out.size):
        key = np.uint64(0)
        for k in range(parts.size):
            key += by_part[row, parts[k]]
        at = find_last_not_above(known, key)
        out[row] = np.int64(at) if known[at] == key else -1


class CopyScores(NamedTuple):
    places: Ints
    scores: SingleRows
    first: int  # Column.
    out: FloatRows


@stage(CopyScores)
def _copy_scores(address: int) -> None:
    places, scores, first, out = unpack(address, CopyScores)
    for row in range(places.size):
        for k in range(scores.shape[1] if places[row] >= 0 else 0):
            out[row, first + k] = scores[places[row], k]
