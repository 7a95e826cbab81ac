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
        requests = np.empty((3, top_classes.size * length // 2 + 1), np.int64)
        count = list_requests(top_classes, self.arrays, requests)
        # Scorers on sparse rows are quickest with all their rows together.
        order = stable_order(requests[0, :count]) if self.pairs is None else slice(count)
        classifiers, rows, slots = (each[order] for each in requests)
        found = np.full((len(top_classes), length, length), np.nan)
        found.reshape(-1)[slots] = margins(classifiers + first, rows)
        features = np.empty((len(top_classes), 3, length))
        compute_evidence(
            top_classes, scores, self.pairs is None, found, constants.evidence, features
        )
        return features.transpose(1, 0, 2)

    @property
    def arrays(self) -> tuple[bool, Array, int]:
        """For compiled code: whether they are scorers, the pairs, and the number of classes."""
        pairs = np.empty(0, np.int64) if self.pairs is None else as_writable(self.pairs)
        return self.pairs is None, pairs, self.n_classes


class Runoff(NamedTuple):
    """The rerankers, with the calibrated weights of their evidence."""

    rerankers: Rerankers
    blend: Array  # What each feature of the evidence adds to a listed class's score.

    def rerank(
        self, margins: Margins, first: int, descent: Descent, constants: PredictionConstants
    ) -> None:
        """Add the evidence to the descent's scores."""
        top_classes = descent.top_classes
        top_scores = descent.top_scores
        features = self.rerankers.evidence(margins, first, top_classes, top_scores, constants)
        add_evidence(
            descent.scores, descent.top_places, features.transpose(1, 0, 2), as_writable(self.blend)
        )


@compiled
def list_requests(top_classes: Array, rerankers: tuple, requests: Array) -> int:
    """Write a request for each listed class or pair with a classifier, and return their number.

    A request holds the classifier's number, the row, and a flat slot for the margin.
    """
    scorers, pairs, n_classes = rerankers
    count = 0
    length = top_classes.shape[1]
    for row in range(top_classes.shape[0]):
        for j in range(length):
            if top_classes[row, j] < 0:
                break
            if scorers:
                requests[0, count] = top_classes[row, j]
                requests[1, count] = row
                requests[2, count] = (row * length + j) * length
                count += 1
            for i in range(0 if scorers else j):
                a = top_classes[row, i]
                b = top_classes[row, j]
                key = min(a, b) * n_classes + max(a, b)
                at = 0
                size = pairs.size
                while size > 1:
                    at += size // 2 * (pairs[at + size // 2] <= key)
                    size -= size // 2
                if size and pairs[at] == key:
                    requests[0, count] = at
                    requests[1, count] = row
                    requests[2, count] = (row * length + i) * length + j
                    count += 1
    return count


@compiled
def compute_evidence(
    top_classes: Array, scores: Array, scorers: bool, found: Array, settings: tuple, out: Array
) -> None:
    """Write the three features to `out`. With pairs, a class's margin is its soft minimum."""
    sharpness, score_per_margin, largest_stand_in = settings
    for row in range(top_classes.shape[0]):
        classes = top_classes[row]
        path = scores[row]
        evidence = out[row, 1]
        for i in range(classes.size):
            out[row, 0, i] = evidence[i] = out[row, 2, i] = 0
        count = 0
        mass = 0.0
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
            out[row, 0, i] = 1
            out[row, 2, i] = path[i] - mass


@compiled
def add_evidence(scores: Array, top_places: Array, features: Array, blend: Array) -> None:
    """Add the blended features to the scores of the listed classes."""
    for row in range(top_places.shape[0]):
        for i in range(top_places.shape[1]):
            for feature in range(3 if top_places[row, i] >= 0 else 0):
                scores[row, top_places[row, i]] += blend[feature] * features[row, feature, i]
