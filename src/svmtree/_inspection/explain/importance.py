"""Rank the features that tell a node's two sides apart."""

import itertools
import math
from collections.abc import Callable
from typing import cast

import numpy as np
import scipy.sparse as sp

from svmtree._inspection.view import ModelView
from svmtree._model.functions import DecisionFunctions
from svmtree._tables.feature_names import ObscureName
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, batch_slices, issparse, take_evenly, to_dense
from svmtree._utils.csr import Csr, Rows, as_matrix

_ROWS_PER_SIDE = 100  # They are evaluated again for every feature, and in a report at every node.
_LEAST_SHUFFLED = 100  # Rows. With fewer, the luck of one shuffle would decide the ranking.
_MOST_FEATURES = 200  # Of more, those whose means differ most between the sides are shuffled.


def rank_features(
    view: ModelView, node: int, data: tuple[Matrix, Array] | None, top: int
) -> list[Content]:
    """Return a node's `top` features, as `explain.features` describes them.

    `data` holds encoded rows, shape (n_samples, n_features), and their class indices. Without it, a
    kernel node is judged on its own support vectors.
    """
    if view.pipeline.has_given_kernel:
        raise ValueError(
            "A model on a precomputed or callable kernel has no features of its own to rank."
        )
    function = view.extract_function(node)
    names = view.pipeline_names
    if function.linear is not None:
        columns, importances, leftward = _score_by_weight(view, function.linear)
    elif data is None and function.forest:
        raise ValueError("A boosted node keeps no rows, so ranking its features needs some data.")
    elif data is None:
        X, signs = _sample_support_vectors(function)
        columns, importances, leftward = _score_by_permutation(function, X, signs)
    else:
        X, signs = _sample_node_rows(view, node, *data)
        names = view.feature_names
        columns, importances, leftward = _score_by_permutation(function, X, signs, view.transform)
    order = (k for k in (-importances).argsort(kind="stable") if importances[k] > 0)
    readable = (k for k in order if not isinstance(names[columns[k]], ObscureName))
    return [
        {
            "feature": names[columns[k]],
            "importance": float(importances[k]),
            "side": "left" if leftward[k] else "right",
        }
        for k in itertools.islice(readable, top)
    ]


def _score_by_weight(view: ModelView, linear: Csr) -> tuple[Array, Array, Array]:
    """Return a linear node's columns, their absolute weights, and whether each points left."""
    columns = linear.indices
    weights = linear.values
    rotation = view.pipeline.scaler.rotation
    if rotation is not None:
        weights = rotation[:, columns] @ weights
        columns = np.arange(len(rotation))
    return columns, np.abs(weights), weights > 0


def _pick_from_both_sides(signs: Array) -> Array:
    """Return the indices of evenly spaced rows, at most `_ROWS_PER_SIDE` of each sign."""
    sides = ((signs == side).nonzero()[0] for side in (1, -1))
    return np.concatenate([take_evenly(rows, _ROWS_PER_SIDE, at_most=True) for rows in sides])


def _sample_node_rows(
    view: ModelView, node: int, X: Matrix, classes: Array
) -> tuple[Matrix, Array]:
    """Return some of the rows whose class lies under the node, and their signs."""
    signs = view.class_signs(node)[np.minimum(classes, view.tree.n_classes)]
    rows = _pick_from_both_sides(signs)
    return X[rows], signs[rows]


def _sample_support_vectors(function: DecisionFunctions) -> tuple[Matrix, Array]:
    """Return some of a kernel node's support vectors, already transformed, and their signs."""
    coefs = function.expansions[0].coefs
    signs = np.sign(coefs.values)
    picked = _pick_from_both_sides(signs)
    vectors = cast(Rows, function.vectors)
    return as_matrix(vectors[coefs.indices[picked].astype(np.int64)]), signs[picked]


def _as_rows(X: Matrix) -> Rows:
    if issparse(X):
        return Csr.from_scipy(X)
    return np.ascontiguousarray(X, np.float32)


def _score_by_permutation(
    function: DecisionFunctions,
    X: Matrix,
    signs: Array,
    transform: Callable[[Matrix], Rows] = _as_rows,
) -> tuple[Array, Array, Array]:
    """Return columns, their permutation importances, and whether each is higher on the left.

    The importance is the rise in hinge loss, with both sides given equal weight.
    """
    if not (signs > 0).any() or not (signs < 0).any():
        return np.empty(0, np.int64), np.empty(0), np.empty(0)
    # Few rows are repeated, so that they are shuffled in several ways.
    rows = np.tile(np.arange(signs.size), math.ceil(_LEAST_SHUFFLED / signs.size))
    X = X[rows].astype(float)
    signs = signs[rows]
    shares = 0.5 / np.where(signs > 0, (signs > 0).sum(), (signs < 0).sum())
    lead = (shares * signs) @ X
    contrast = np.abs(lead) if issparse(X) else np.abs(lead) / (X.std(0) + 1e-300)
    most = _MOST_FEATURES // 4 if issparse(X) else _MOST_FEATURES
    columns = (-contrast).argsort(kind="stable")[:most]
    order = np.random.default_rng(0).permutation(rows.size)

    def hinge_loss(copies: Matrix) -> Array:
        margins = function.evaluate_first(transform(copies)).reshape(-1, rows.size)
        return np.maximum(0, 1 - signs * margins) @ shares

    # A batch of copies holds about two million values.
    batches = batch_slices(columns.size, 2e6 / (X.nnz + 1 if issparse(X) else X.size))
    losses = np.concatenate(
        [hinge_loss(_permute_columns(X, columns[part], order)) for part in batches]
    )
    return columns, losses - hinge_loss(X), lead[columns] > 0


def _permute_columns(X: Matrix, columns: Array, order: Array) -> Matrix:
    """Return stacked copies of `X`, one for each of `columns`, with that column put in `order`."""
    values = to_dense(X[:, columns])
    changes = (values[order] - values).T.ravel()
    places = columns.repeat(X.shape[0])
    if issparse(X):
        stacked = sp.vstack([X] * columns.size, "csr")
        return stacked + sp.csr_array((changes, places, np.arange(places.size + 1)), stacked.shape)
    stacked = np.tile(X, (columns.size, 1))
    stacked[np.arange(places.size), places] += changes
    return stacked
