"""Tables from what a Python caller holds: a data frame, a dict of columns, or a matrix."""

import datetime
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmtree._preprocessing.table import TEXT, Block, Table, distinct_names
from svmtree._utils.arrays import Array, issparse


def as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if issparse(X):
        block = Block(sp.csr_array(X).astype(float), None)
        return Table({}, np.arange(X.shape[0]), "X", "row", named=False, block=block)
    if isinstance(X, Mapping) or hasattr(X, "columns"):
        keys = list(X if isinstance(X, Mapping) else X.columns)
        columns = (
            [X.iloc[:, k] for k in range(len(keys))]
            if hasattr(X, "iloc")
            else [X[key] for key in keys]
        )
        named = any(isinstance(key, str) for key in keys)
    else:
        matrix = X if isinstance(X, np.ndarray) else np.array(X, object)
        if matrix.ndim not in (1, 2):
            raise ValueError(f"X must be a table, but has {matrix.ndim} dimensions.")
        keys, columns, named = [], list(np.atleast_2d(matrix.T)), False
    cells = [_cells(column) for column in columns]
    if len({column.shape for column in cells}) != 1 or cells[0].ndim != 1 or not cells[0].size:
        raise ValueError(
            "X must have at least one row and one column, and columns of equal length."
        )
    names = distinct_names(list(map(str, keys)) if named else [""] * len(cells))
    declared = {n: "category" for n, c in zip(names, columns, strict=True) if _is_categorical(c)}
    by_name = dict(zip(names, cells, strict=True))
    return Table(by_name, np.arange(cells[0].size), "X", "row", named, declared=declared)


def _is_categorical(column: Any) -> bool:
    return str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum"))


def _cells(column: Any) -> Array:
    values = np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)
    if values.dtype.kind in "iuf":
        return values
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]").astype(object)
    return text_cells(values.tolist())


def text_cells(values: Iterable[Any]) -> Array:
    return np.array([cell_text(value) for value in values], TEXT)


def cell_text(value: Any) -> str:
    """A typed cell as it would stand in a text file."""
    if isinstance(value, str):
        # Half a surrogate pair can come out of JSON, and cannot be written anywhere.
        return (value if value.isascii() else value.encode(errors="replace").decode()).strip()
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return value.decode(errors="replace").strip() if isinstance(value, bytes) else str(value)
