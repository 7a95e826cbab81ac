"""Effect curves: the classes' mean probabilities as all rows are given one value of a column."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmtree._inspection.view import ModelView
from svmtree._tables.column import HIDDEN
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, issparse, take_evenly, to_dense
from svmtree._utils.checks import canonical_sparse
from svmtree._utils.text import format_list

MOST_ROWS = 2000
_POINTS = 20
_TAIL = 0.025  # Of the rows at each end, whose values would stretch the curve for little.


def find_role(view: ModelView, column: str) -> str:
    """Return the role of one of the model's columns, or raise an error that lists them."""
    encoder = view.predictor.encoder
    names, _ = encoder.feature_sources()
    if column not in names:
        raise ValueError(f"The model has no column {column!r}. It uses {format_list(names)}.")
    columns = encoder.schema.used if isinstance(encoder, TableEncoder) else []
    return next((each.role for each in columns if each.name == column), "number")


def trace_effects(
    view: ModelView, X: Matrix, column: str, n_rows: int = MOST_ROWS
) -> list[Content]:
    """Return what `explain.effects` does, for encoded rows. The values are some of their own."""
    role = find_role(view, column)
    if role == "text" or view.pipeline.has_given_kernel:
        raise ValueError(f"{column!r} is no number, date or category, so it has no effect curve.")
    names, sources = view.predictor.encoder.feature_sources()
    features = np.flatnonzero(sources == names.index(column))
    X = X[take_evenly(np.arange(X.shape[0]), n_rows, at_most=True)]
    choose = _choose_levels if role == "category" else _choose_numbers
    found = []
    for value, row in choose(view, X, column, features):
        p = view.predict_in_batches(_copy_cell(X, features, row), view.ensemble.probabilities)
        shown = str(np.datetime64(round(value * 86400), "s")) if role == "date" else value
        shown = shown.removesuffix("T00:00:00") if role == "date" else shown
        probabilities = dict(zip(view.labels, p.mean(0).tolist(), strict=True))
        found.append({"value": shown, "probabilities": probabilities})
    return found


def choose_classes(p: Array, most: int) -> list[int]:
    """Return the classes whose curves are worth drawing, from shape (n_values, n_classes)."""
    if not p.size:
        return []
    if p.shape[1] == 2:  # The other's curve is its mirror.
        return [int(p.mean(0).argmin())]
    return sorted((-np.ptp(p, axis=0)).argsort(kind="stable")[:most].tolist())


def _choose_levels(view: ModelView, X: Matrix, name: str, features: Array) -> list[tuple[Any, int]]:
    """Return the commonest levels, each with a row that has it."""
    encoder: Any = view.predictor.encoder
    levels = next(each.levels for each in encoder.schema.used if each.name == name)
    flags = sp.csc_array(X[:, features])
    uses = np.diff(flags.indptr)
    common = [k for k in (-uses).argsort(kind="stable") if uses[k] and levels[k] != HIDDEN]
    return [(levels[k], int(flags.indices[flags.indptr[k]])) for k in common[:_POINTS]]


def _choose_numbers(
    view: ModelView, X: Matrix, name: str, features: Array
) -> list[tuple[Any, int]]:
    """Return some rising values, each with a row that has it."""
    encoder = view.predictor.encoder
    own = to_dense(X[:, features]).astype(float)
    values = own[:, 0]
    rows = np.arange(values.size)
    if isinstance(encoder, TableEncoder):
        scaler = encoder.scaler
        scale, offset = (
            each[min(features[0], each.size - 1)] for each in (scaler.scale, scaler.offset)
        )
        values = values / (scale or 1) + offset
        rows = rows[~own[:, features >= scaler.width].any(1)]  # The others flag a gap.
    rows = rows[values[rows].argsort(kind="stable")]
    if np.unique(values[rows]).size > _POINTS:
        rows = rows[(np.linspace(_TAIL, 1 - _TAIL, _POINTS) * rows.size).astype(int)]
    rows = rows[np.unique(values[rows], return_index=True)[1]]
    # The rounding undoes that of scaling there and back.
    size = np.abs(values).max() or 1.0
    return [(round(float(values[row]), 12 - int(np.log10(size))), int(row)) for row in rows]


def _copy_cell(X: Matrix, features: Array, row: int) -> Matrix:
    """Return the rows, all with one row's values of some features."""
    if not issparse(X):
        changed = X.copy()
        changed[:, features] = X[row, features]
        return changed
    is_own = np.isin(np.arange(X.shape[1]), features)
    cell = sp.csr_array(X[[row]].multiply(is_own))
    return canonical_sparse(X.multiply(~is_own) + cell[np.zeros(X.shape[0], int)])
