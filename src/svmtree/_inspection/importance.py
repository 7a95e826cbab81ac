"""The features that tell a node's two sides apart."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmtree._inspection.view import ModelView
from svmtree._model.functions import DecisionFunctions
from svmtree._utils.arrays import Array, batch_slices, issparse, take_evenly, to_dense
from svmtree._utils.csr import Csr, Rows, as_matrix

_ROWS_PER_SIDE, _LEAST_SHUFFLED = 100, 100
_MOST_FEATURES = 200  # Of more, those whose means differ most between the sides are shuffled.


def rank_features(
    view: ModelView, node: int, data: tuple[Any, Array] | None, top: int
) -> list[dict[str, Any]]:
    """`data` holds rows and their classes."""
    if view.pipeline.has_given_kernel:
        raise ValueError(
            "A model on a precomputed or callable kernel has no features of its own to rank."
        )
    function = view.function(node)
    if function.linear is not None:
        columns, importances, leftward = _weights(view, function.linear)
    elif data is None:
        columns, importances, leftward = _shuffled(function, *_support(view, function))
    else:
        columns, importances, leftward = _shuffled(
            function, *_sample(view, node, *data), view.transform
        )
    return [
        {
            "feature": view.feature_names[columns[k]],
            "importance": float(importances[k]),
            "side": "left" if leftward[k] else "right",
        }
        for k in (-importances).argsort(kind="stable")[:top]
        if importances[k] > 0
    ]


def _weights(view: ModelView, linear: Csr) -> tuple[Array, Array, Array]:
    columns, weights, rotation = linear.indices, linear.values, view.pipeline.scaler.rotation
    if rotation is not None:
        columns, weights = np.arange(len(rotation)), rotation[:, columns] @ weights
    return columns, np.abs(weights), weights > 0


def _evenly(signs: Array) -> Array:
    sides = ((signs == side).nonzero()[0] for side in (1, -1))
    return np.concatenate([take_evenly(rows, _ROWS_PER_SIDE, at_most=True) for rows in sides])


def _sample(view: ModelView, node: int, X: Any, classes: Array) -> tuple[Any, Array]:
    signs = view.sides(node)[np.minimum(classes, view.tree.n_classes)]
    rows = _evenly(signs)
    return X[rows], signs[rows]


def _support(view: ModelView, function: DecisionFunctions) -> tuple[Any, Array]:
    coefs = function.expansions[0].coefs
    chosen = _evenly(signs := np.sign(coefs.values))
    vectors: Any = function.vectors
    return as_matrix(vectors[coefs.indices[chosen].astype(np.int64)]), signs[chosen]


def _as_rows(X: Any) -> Rows:
    return Csr.from_scipy(X) if issparse(X) else np.ascontiguousarray(X, np.float32)


def _shuffled(
    function: DecisionFunctions, X: Any, signs: Array, framed: Callable[[Any], Rows] = _as_rows
) -> tuple[Array, Array, Array]:
    if not (signs > 0).any() or not (signs < 0).any():
        return np.empty(0, np.int64), np.empty(0), np.empty(0)
    # Few rows are repeated, so that they are shuffled in several ways.
    rows = np.tile(np.arange(signs.size), -(-_LEAST_SHUFFLED // signs.size))
    X, signs = X[rows].astype(float), signs[rows]
    shares = 0.5 / np.where(signs > 0, (signs > 0).sum(), (signs < 0).sum())
    lead = (shares * signs) @ X
    contrast = np.abs(lead) if issparse(X) else np.abs(lead) / (X.std(0) + 1e-300)
    columns = (-contrast).argsort(kind="stable")[: _MOST_FEATURES // (4 if issparse(X) else 1)]
    order = np.random.default_rng(0).permutation(rows.size)

    def losses(copies: Any) -> Array:
        margins = function.evaluate_first(framed(copies)).reshape(-1, rows.size)
        return np.maximum(0, 1 - signs * margins) @ shares

    batches = batch_slices(columns.size, 2e6 / (X.nnz + 1 if issparse(X) else X.size))
    found = np.concatenate([losses(_copies(X, columns[part], order)) for part in batches])
    return columns, found - losses(X), lead[columns] > 0


def _copies(X: Any, columns: Array, order: Array) -> Any:
    """For each of the columns, a copy of X in which that column is put in the given order."""
    values = to_dense(X[:, columns])
    changes, places = (values[order] - values).T.ravel(), columns.repeat(X.shape[0])
    if issparse(X):
        stacked = sp.vstack([X] * columns.size, "csr")
        return stacked + sp.csr_array((changes, places, np.arange(places.size + 1)), stacked.shape)
    stacked = np.tile(X, (columns.size, 1))
    stacked[np.arange(places.size), places] += changes
    return stacked
