"""Settle a row's short list with classifiers that were trained on those very rivals."""

import math
from typing import NamedTuple

import numpy as np

from svmtree._prediction.descent import Descent
from svmtree._prediction.functions import Margins
from svmtree._runtime.arrays import Array, stable_order, writable
from svmtree._runtime.jit import compiled

SHARPNESS = 4.0  # Of the soft minimum over a class's duels.
# A pair without a classifier gets a margin from the difference of its path scores.
SCORE_PER_MARGIN, LARGEST_STAND_IN = 6.0, 1.5


class Rivals(NamedTuple):
    """The run-off's classifiers.

    Classifier k tells class a from class b > a where `pairs[k]` is a * n_classes + b, in rising
    order. Without `pairs`, classifier c scores class c against whatever it is listed with.
    """

    n_classes: int
    pairs: Array | None

    def evidence(self, margins: Margins, first: int, listed: Array, scores: Array) -> Array:
        """Three features of each listed class: a one, its margin, and its log share of the list.

        The classifiers are the functions from `first` on. `scores` are the listed path scores.
        """
        length = listed.shape[1]
        if self.pairs is None:
            rows, places = (listed >= 0).nonzero()
            order = stable_order(listed[rows, places])
            rows, places = rows[order], places[order]
            found = np.zeros((len(listed), length, 1))
            found[rows, places, 0] = margins(listed[rows, places] + first, rows)
        else:
            requests = np.empty((3, listed.size * (length - 1) // 2), np.int64)
            count = _duels(listed, writable(self.pairs), self.n_classes, requests)
            duels, rows, slots = requests[:, :count]
            found = np.full((len(listed), length, length), np.nan)
            found.reshape(-1)[slots] = margins(duels + first, rows)
        features = np.zeros((3, *listed.shape))
        _features(listed, scores, self.pairs is None, found, features)
        return features


class Runoff(NamedTuple):
    rivals: Rivals
    blend: Array  # What each feature of the evidence adds to a listed class's score.

    def settled(self, margins: Margins, first: int, descent: Descent) -> Array:
        scores, listed = descent
        features = self.rivals.evidence(margins, first, listed, descent.listed_scores)
        _add_evidence(scores, listed, features, writable(self.blend))
        return scores


@compiled
def _duels(listed: Array, pairs: Array, n_classes: int, requests: Array) -> int:
    """For each listed pair that has a classifier: its number, the row, and a flat slot."""
    count, length = 0, listed.shape[1]
    for row in range(listed.shape[0]):
        for j in range(1, length):
            for i in range(j if listed[row, j] >= 0 else 0):
                a, b = listed[row, i], listed[row, j]
                key, at, size = min(a, b) * n_classes + max(a, b), 0, pairs.size
                while size > 1:
                    at += size // 2 * (pairs[at + size // 2] <= key)
                    size -= size // 2
                if size and pairs[at] == key:
                    requests[0, count], requests[1, count] = at, row
                    requests[2, count] = (row * length + i) * length + j
                    count += 1
    return count


@compiled
def _features(listed: Array, scores: Array, scorers: bool, found: Array, out: Array) -> None:
    for row in range(listed.shape[0]):
        classes, path, evidence = listed[row], scores[row], out[1, row]
        count, mass = 0, 0.0
        while count < classes.size and classes[count] >= 0:
            mass += math.exp(path[count] - path[0])
            count += 1
        for j in range(0 if scorers else count):
            for i in range(j):
                margin = found[row, i, j] if classes[i] < classes[j] else -found[row, i, j]
                if math.isnan(margin):
                    margin = min((path[i] - path[j]) / SCORE_PER_MARGIN, LARGEST_STAND_IN)
                odds = math.exp(SHARPNESS * min(max(margin, -100.0), 100.0))
                evidence[i] += 1 / odds
                evidence[j] += odds
        mass = path[0] + math.log(mass)
        for i in range(count):
            evidence[i] = found[row, i, 0] if scorers else -math.log(1 + evidence[i]) / SHARPNESS
            out[0, row, i], out[2, row, i] = 1, path[i] - mass


@compiled
def _add_evidence(scores: Array, listed: Array, features: Array, blend: Array) -> None:
    for row in range(listed.shape[0]):
        for i in range(listed.shape[1]):
            for feature in range(3 if listed[row, i] >= 0 else 0):
                scores[row, listed[row, i]] += blend[feature] * features[feature, row, i]
