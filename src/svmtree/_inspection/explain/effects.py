"""Effect curves: the classes' mean probabilities as all rows are given one value of a column."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmtree._inspection.view import ModelView
from svmtree._tables.column import HIDDEN
from svmtree._tables.number_summary import list_times
from svmtree._tables.schema import ParsedColumns
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, InputData, Matrix, issparse, take_evenly, to_dense
from svmtree._utils.checks import canonical_sparse
from svmtree._utils.dask.collections import materialize
from svmtree._utils.text import format_list

MOST_ROWS = 2000
_POINTS = 20
_SAME_DAY = 1e-7  # Days that differ by less do so by rounding.
_TAIL = 0.025  # Of the rows at each end, whose values would stretch the curve for little.


def find_role(view: ModelView, column: str) -> str:
    """Return the role of one of the model's columns, or raise an error that lists them."""
    encoder = view.predictor.encoder
    names, _ = encoder.feature_sources()
    if column not in names:
        raise ValueError(f"The model has no column {column!r}. It uses {format_list(names)}.")
    columns = encoder.schema.used if isinstance(encoder, TableEncoder) else []
    return next((each.role for each in columns if each.name == column), "number")


def trace_raw_effects(view: ModelView, X: InputData, column: str) -> list[Content]:
    """Return what `explain.effects` does."""
    X = materialize(X)
    encoder = view.predictor.encoder
    days = None
    if isinstance(encoder, TableEncoder) and find_role(view, column) == "date":
        numbers = encoder.schema.read_numbers(encoder.align(X))
        days = list_times(encoder.schema, ParsedColumns(numbers, []))[column]
    found = trace_effects(view, view.encode(X), column, MOST_ROWS, days)
    if not found:
        raise ValueError(
            f"{column!r} has no effect curve: its values here are gaps, unknown to the model, or "
            "not named in it, as sources and rare values are not."
        )
    return found


def trace_effects(
    view: ModelView, X: Matrix, column: str, n_rows: int, days: Array | None = None
) -> list[Content]:
    """Return the curve of encoded rows, at some of their own values.

    The features hold a date within the range of training, so only `days` can tell a later one.
    """
    role = find_role(view, column)
    if role == "text" or view.pipeline.has_given_kernel:
        raise ValueError(f"{column!r} is no number, date or category, so it has no effect curve.")
    names, sources = view.predictor.encoder.feature_sources()
    features = np.flatnonzero(sources == names.index(column))
    rows = take_evenly(np.arange(X.shape[0]), n_rows, at_most=True)
    X = X[rows]
    if role == "category":
        points = _choose_levels(view, X, column, features)
    else:
        points = _choose_numbers(_decode_numbers(view, X, features) if days is None else days[rows])
    found = []
    for value, row in points:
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


def _decode_numbers(view: ModelView, X: Matrix, features: Array) -> Array:
    """Return a column's values, with NaN for gaps and for dates beyond those of training."""
    encoder = view.predictor.encoder
    own = to_dense(X[:, features]).astype(float)
    if not isinstance(encoder, TableEncoder):
        return own[:, 0]
    scaler = encoder.scaler
    scale, offset = (
        each[min(features[0], each.size - 1)] for each in (scaler.scale, scaler.offset)
    )
    values = own[:, 0] / (scale or 1) + offset
    values[own[:, features >= scaler.width].any(1)] = np.nan  # The others flag a gap.
    if encoder.limits is not None and features[0] in encoder.date_features:
        limits = encoder.limits[:, features[0] - encoder.date_features[0]]
        values[np.isclose(values[:, None], limits, 0, _SAME_DAY).any(1)] = np.nan
    return values


def _choose_numbers(values: Array) -> list[tuple[Any, int]]:
    """Return some rising values, each with a row that has it."""
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[values[rows].argsort(kind="stable")]
    if np.unique(values[rows]).size > _POINTS:
        rows = rows[(np.linspace(_TAIL, 1 - _TAIL, _POINTS) * rows.size).astype(int)]
    rows = rows[np.unique(values[rows], return_index=True)[1]]
    # The rounding undoes that of scaling there and back.
    size = np.abs(values[rows]).max(initial=0) or 1.0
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
