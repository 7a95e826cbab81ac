"""Rerank a row's short list with classifiers that were trained to tell those classes apart."""

import math
from typing import NamedTuple

import numpy as np

from svmtree._model.constants import PredictionConstants
from svmtree._model.descent import Descent
from svmtree._model.functions import Margins
from svmtree._utils.arrays import Array, as_writable, stable_order
from svmtree._utils.jit import compiled


class Rerankers(NamedTuple):
    """The run-off's classifiers.

    Classifier k tells class a from class b > a where `pairs[k]` is a * n_classes + b, in rising
    order. Without `pairs`, classifier c scores class c against whatever it is listed with.
    """

    n_classes: int
    pairs: Array | None

    def evidence(
        self,
        margins: Margins,
        first: int,
        top_classes: Array,
        scores: Array,
        constants: PredictionConstants,
    ) -> Array:
        """Return three features of each listed class, shape (3, n_samples, list_length).

        They are a one, the class's margin, and its log share of the list. The classifiers are the
        functions from `first` on. `scores` holds the path scores of `top_classes`.
        """
        length = top_classes.shape[1]
        if self.pairs is None:
            rows, places = (top_classes >= 0).nonzero()
            order = stable_order(top_classes[rows, places])
            rows, places = rows[order], places[order]
            found = np.zeros((len(top_classes), length, 1))
            found[rows, places, 0] = margins(top_classes[rows, places] + first, rows)
        else:
            requests = np.empty((3, top_classes.size * (length - 1) // 2), np.int64)
            count = _find_pairs(top_classes, as_writable(self.pairs), self.n_classes, requests)
            classifiers, rows, slots = requests[:, :count]
            found = np.full((len(top_classes), length, length), np.nan)
            found.reshape(-1)[slots] = margins(classifiers + first, rows)
        features = np.zeros((3, *top_classes.shape))
        settings = (constants.sharpness, constants.score_per_margin, constants.largest_stand_in)
        _compute_evidence(top_classes, scores, self.pairs is None, found, settings, features)
        return features


class Runoff(NamedTuple):
    """The rerankers, with the calibrated weights of their evidence."""

    rerankers: Rerankers
    blend: Array  # What each feature of the evidence adds to a listed class's score.

    def rerank(
        self, margins: Margins, first: int, descent: Descent, constants: PredictionConstants
    ) -> Array:
        """Add the evidence to the descent's scores, and return them: (n_samples, n_classes)."""
        (scores, top_classes), top_scores = descent, descent.top_scores
        features = self.rerankers.evidence(margins, first, top_classes, top_scores, constants)
        _add_evidence(scores, top_classes, features, as_writable(self.blend))
        return scores


@compiled
def _find_pairs(top_classes: Array, pairs: Array, n_classes: int, requests: Array) -> int:
    """Write a request for each listed pair that has a classifier, and return how many there are.

    A request holds the classifier's number, the row, and a flat slot for the margin.
    """
    count, length = 0, top_classes.shape[1]
    for row in range(top_classes.shape[0]):
        for j in range(1, length):
            for i in range(j if top_classes[row, j] >= 0 else 0):
                a, b = top_classes[row, i], top_classes[row, j]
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
def _compute_evidence(
    top_classes: Array, scores: Array, scorers: bool, found: Array, settings: tuple, out: Array
) -> None:
    """Write the three features to `out`. With pairs, a class's margin is its soft minimum."""
    sharpness, score_per_margin, largest_stand_in = settings
    for row in range(top_classes.shape[0]):
        classes, path, evidence = top_classes[row], scores[row], out[1, row]
        count, mass = 0, 0.0
        while count < classes.size and classes[count] >= 0:
            mass += math.exp(path[count] - path[0])
            count += 1
        for j in range(0 if scorers else count):
            for i in range(j):
                margin = found[row, i, j] if classes[i] < classes[j] else -found[row, i, j]
                if math.isnan(margin):
                    margin = min((path[i] - path[j]) / score_per_margin, largest_stand_in)
                odds = math.exp(sharpness * min(max(margin, -100.0), 100.0))
                evidence[i] += 1 / odds
                evidence[j] += odds
        mass = path[0] + math.log(mass)
        for i in range(count):
            evidence[i] = found[row, i, 0] if scorers else -math.log(1 + evidence[i]) / sharpness
            out[0, row, i], out[2, row, i] = 1, path[i] - mass


@compiled
def _add_evidence(scores: Array, top_classes: Array, features: Array, blend: Array) -> None:
    """Add the blended features to the scores of the listed classes."""
    for row in range(top_classes.shape[0]):
        for i in range(top_classes.shape[1]):
            for feature in range(3 if top_classes[row, i] >= 0 else 0):
                scores[row, top_classes[row, i]] += blend[feature] * features[feature, row, i]
