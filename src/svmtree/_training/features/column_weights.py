"""Learn how much each column should count beside a text, where the classes are many.

Each column scores every class by its likeness to the class's mean. A softmax over the weighted sum
of those scores has one parameter for each column, and is fitted on held-out rows.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import log_softmax

from svmtree._features.training_set import TrainingSet
from svmtree._tables.table_encoder import ColumnSpan
from svmtree._training.validation.folds import choose_holdout
from svmtree._utils.arrays import Array, SparseMatrix, segment_ids, take_evenly, to_dense

_MOST_SCORES = 1e7  # Held-out rows times classes times columns.
_LEAST_ROWS = 30  # Held out. With fewer, the columns keep their weights.
_NUMBERS_APART_UP_TO = 20  # More numbers share one weight.
_FIRST_WEIGHT = 5.0  # Where the search starts: log odds for a perfect likeness.
_COST = 0.3  # In log likelihood, of a unit of weight. It takes a useless column's weight to zero.
# A squared scale would stand for the weight itself. An SVM does better with weak columns weaker.
_POWER = 0.75


def weigh_columns(training_set: TrainingSet, spans: Sequence[ColumnSpan], first: int) -> Array:
    """Return a scale for the features from `first` to the end of `spans`.

    The features before the first span are numbers. Scaled rows have a length of about 1.
    """
    n_numbers = spans[0].start - first
    step = 1 if n_numbers <= _NUMBERS_APART_UP_TO else n_numbers
    edges = [*range(first, spans[0].start, step), *(s.start for s in spans), spans[-1].stop]
    X = sp.csr_array(training_set.X[training_set.rows])
    blocks = [X[:, start:stop] for start, stop in itertools.pairwise(edges)]
    lengths = np.array([np.sqrt(np.square(each.data).sum() / X.shape[0]) or 1.0 for each in blocks])
    scales = lengths
    if len(blocks) > 1:
        by_angle = [False] * (len(blocks) - len(spans)) + [s.role != "category" for s in spans]
        normalised = [block / length for block, length in zip(blocks, lengths, strict=True)]
        weights = _fit_weights(training_set, normalised, by_angle)
        scales = weights**_POWER if weights.any() else lengths
    return np.repeat(scales / np.linalg.norm(scales) / lengths, np.diff(edges))


def sum_classes(X: SparseMatrix, classes: Array, weights: Array, n_classes: int) -> SparseMatrix:
    """Return the weighted sum of each class's rows, shape (n_classes, width)."""
    entries = weights, (classes, np.arange(classes.size))
    return sp.csr_array(sp.csr_array(entries, (n_classes, classes.size)) @ X)


def to_unit_rows(X: SparseMatrix) -> SparseMatrix:
    lengths = np.sqrt(X.power(2).sum(1))
    return sp.csr_array(X / np.maximum(lengths, 1e-300)[:, None])


def _fit_weights(
    training_set: TrainingSet, blocks: list[SparseMatrix], by_angle: list[bool]
) -> Array:
    """Return each block's weight, or zeros if too few rows can be held out."""
    classes = segment_ids(training_set.class_offsets)
    n_classes = classes[-1] + 1
    shares = choose_holdout(training_set).shares
    most = max(_LEAST_ROWS, int(_MOST_SCORES / n_classes / len(blocks)))
    held = take_evenly(np.flatnonzero(shares), most)
    if held.size < _LEAST_ROWS:
        return np.zeros(len(blocks))
    kept = training_set.weights * (1 - shares)
    totals = np.bincount(classes, kept)
    scores = np.empty((len(blocks) + 1, held.size, n_classes), np.float32)
    # Any text resembles a large class's mean, so a useless one would stand in for the class's size.
    scores[-1] = np.log(totals) / _FIRST_WEIGHT
    for block, angle, out in zip(blocks, by_angle, scores[:-1], strict=True):
        means = sum_classes(block, classes, kept / totals[classes], n_classes)
        means = to_unit_rows(means) if angle else means
        out[:] = to_dense(block[held] @ means.T) - means.power(2).sum(1) / 2
    true = (np.arange(held.size), classes[held])

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        logs = log_softmax(np.tensordot(weights.astype(np.float32), scores, 1), 1)
        errors = np.exp(logs)
        errors[true] -= 1
        gradient = np.tensordot(scores, errors, 2) + _COST
        return _COST * weights.sum() - logs[true].sum(dtype=float), gradient

    start = np.full(len(scores), _FIRST_WEIGHT)
    bounds = [(0, None)] * len(scores)
    return minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-5).x[:-1]
