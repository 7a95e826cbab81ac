"""Rank the original columns by permutation importance, for the whole model."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmtree._inspection.view import ModelView
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, issparse
from svmtree._utils.checks import canonical_sparse

# Each column costs one prediction of all the rows, while fewer rows give a noisier ranking.
MOST_ROWS = 2000
_LEAST_ROWS = 300
_MOST_COLUMNS = 300
_MOST_PREDICTIONS = 100_000  # With many columns, each is shuffled among fewer rows.
_WORST_LOSS = 10.0  # One wild row must not decide the ranking.


def rank_columns(view: ModelView, X: Matrix, classes: Array) -> list[Content]:
    """Return the columns as `explain.importances` describes them.

    `X` holds encoded rows, and `classes` their class indices. All the features that one column
    became are shuffled together.
    """
    names, sources = view.predictor.encoder.feature_sources()
    rng = np.random.default_rng(0)
    known = np.flatnonzero(classes < view.tree.n_classes)
    count = np.clip(_MOST_PREDICTIONS // len(names), _LEAST_ROWS, MOST_ROWS)
    # Few rows are repeated, so that they are shuffled in several ways.
    rows = np.resize(rng.permutation(known), np.clip(known.size, _LEAST_ROWS, count))
    X = X[rows]
    classes = classes[rows]
    shuffled = X[rng.permutation(rows.size)]
    loss, accuracy = _measure(view, X, classes)
    found: list[Content] = []
    for column in _choose_columns(X, classes, sources, len(names)):
        new_loss, new_accuracy = _measure(view, _mix(X, shuffled, sources == column), classes)
        changes = {"importance": new_loss - loss, "accuracy_lost": accuracy - new_accuracy}
        found.append({"column": names[column]} | changes)
    return sorted(found, key=lambda each: -each["importance"])


def _choose_columns(X: Matrix, classes: Array, sources: Array, n_columns: int) -> Array:
    """Return all columns or, of very many, those whose variance lies most between the classes."""
    if n_columns <= _MOST_COLUMNS:
        return np.arange(n_columns)
    X = sp.csr_array(X).astype(float)
    roots = np.bincount(classes)[classes] ** -0.5
    sums = sp.csr_array((roots, (classes, np.arange(classes.size)))) @ X
    constant = X.sum(0) ** 2 / classes.size
    between, total = ((each * each).sum(0) - constant for each in (sums, X))
    # A word in one row alone fits its class perfectly, and so its count has a say too.
    merit = between / np.maximum(total, 1e-300) * np.sqrt((X != 0).sum(0))
    return np.sort((-np.bincount(sources, merit)).argsort(kind="stable")[:_MOST_COLUMNS])


def _mix(X: Matrix, other: Matrix, taken: Array) -> Matrix:
    """Return `X` with the features that `taken` marks replaced by those of `other`."""
    if not issparse(X):
        return np.where(taken, other, X)
    return canonical_sparse(X * ~taken + other * taken)


def _measure(view: ModelView, X: Matrix, classes: Array) -> tuple[float, float]:
    """Return the model's log loss and accuracy on some rows."""
    # Shuffling any column undoes a copy, which would make all of them look important.
    best = replace(view.ensemble, memory=None).rank(X, 1, view.predictor.n_jobs, classes)
    losses = np.minimum(-np.log(best.own), _WORST_LOSS)
    return float(losses.mean()), float(np.mean(best.classes[:, 0] == classes))
