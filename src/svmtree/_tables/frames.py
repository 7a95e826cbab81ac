"""Make a `Table` of what a Python caller holds: a frame, columns, records, a matrix or one row."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from svmtree._tables.cells import flatten_column
from svmtree._tables.table import Block, DataError, Table, distinct_names
from svmtree._utils.arrays import Array, InputData, issparse
from svmtree._utils.limits import MOST_COLUMNS

_BAD_SHAPE = "X must have at least one row and one column, and columns of equal length."


def as_table(X: InputData, wanted: Collection[str] = ()) -> Table:
    """Return `X` as a table. The names that a model has `wanted` tell one row from one column."""
    if isinstance(X, Table):
        return X
    if issparse(X):
        block = Block(sp.csr_array(X).astype(float), None)
        return Table({}, np.arange(X.shape[0]), "X", "row", False, block, in_memory=True)
    X = _join_batches(list(X) if isinstance(X, Iterator) else X)
    X = _one_row_as_list(X, wanted)
    keyed = isinstance(X, list | tuple) and bool(X) and all(isinstance(r, Mapping) for r in X)
    keys, columns = record_columns(X) if keyed else _split_columns(X)
    names = distinct_names(list(map(str, keys)) if keys else [""] * len(columns))
    try:
        cells, declared = read_columns(names, columns)
    except ValueError as error:
        raise DataError("X", str(error)) from None
    sizes = {column.size for column in cells.values()}
    if len(sizes) != 1 or 0 in sizes:
        raise ValueError(_BAD_SHAPE)
    named = any(isinstance(key, str) for key in keys)
    return Table(
        cells,
        np.arange(sizes.pop()),
        "X",
        "row",
        named,
        declared=declared,
        keyed=keyed,
        numbered=bool(keys) and not named,
        in_memory=True,
    )


def _join_batches(X: InputData) -> InputData:
    """Return Arrow's record batches as its table, which Narwhals knows. Leave anything else."""
    arrow = nw.dependencies.get_pyarrow()
    if arrow and isinstance(X, arrow.RecordBatch):
        return arrow.Table.from_batches([X])
    if arrow and isinstance(X, arrow.RecordBatchReader):
        return X.read_all()
    if arrow and isinstance(X, list) and X and isinstance(X[0], arrow.RecordBatch):
        return arrow.Table.from_batches(X)
    return X


def holds_word_lists(values: Iterable[object]) -> bool:
    """Whether some value is a list of several words, which `read_columns` joins into a text."""
    return any(isinstance(v, list) and len(v) > 1 and isinstance(v[0], str) for v in values)


def record_columns(records: Sequence[Mapping]) -> tuple[list[object], list[InputData]]:
    """Return the keys that any record has, and a list of values for each."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    return keys, [[record.get(key) for record in records] for key in keys]


def read_columns(
    names: Sequence[str], columns: Sequence[InputData]
) -> tuple[dict[str, Array], dict[str, str]]:
    """Return typed cells by name, and the roles that the columns' own types declare."""
    parts: list[tuple[str, Array]] = []
    declared = {}
    for name, column in zip(names, columns, strict=True):
        has_numpy_type = isinstance(getattr(column, "dtype", None), np.dtype)
        if not isinstance(column, list) and not has_numpy_type:
            column = nw.from_native(column, series_only=True, pass_through=True)
        if isinstance(column, nw.Series):
            if column.dtype in (nw.Categorical, nw.Enum):
                declared[name] = "category"
            column = _series_values(column)
        parts += _array_columns(name, column)
    distinct = distinct_names([name for name, _ in parts])
    arrays = [cells for _, cells in parts]
    return dict(zip(distinct, arrays, strict=True)), declared


def _series_values(series: nw.Series) -> Array | list[object]:
    kind = series.dtype
    if isinstance(kind, nw.Datetime):  # Dropping the zone leaves the local time.
        return (series.dt.replace_time_zone(None) if kind.time_zone else series).to_numpy()
    # With a gap among them, integers would become floats and long ones lose digits.
    fits = kind.is_integer() and kind not in (nw.Int128, nw.UInt128) and not series.null_count()
    if fits or kind.is_float() or kind == nw.Duration:
        return series.to_numpy()
    return series.to_list()


def _array_columns(name: str, column: InputData) -> Iterable[tuple[str, Array]]:
    if not hasattr(column, "dtype"):
        return flatten_column(
            name, list(column.values() if isinstance(column, Mapping) else column)
        )
    values = np.asarray(column)
    if values.ndim == 1 and values.dtype.kind in "biufmM":
        return [(name, values)]
    return flatten_column(name, values.tolist())


def _split_columns(X: InputData) -> tuple[list[object], list[InputData]]:
    """Return the columns' keys, if they have any, and the columns."""
    if isinstance(X, Mapping):
        return list(X), list(X.values())
    if nw.dependencies.is_pandas_like_dataframe(X):  # Narwhals refuses repeated names.
        return list(X.columns), [column for _, column in X.items()]
    found = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(found, nw.DataFrame | nw.LazyFrame):
        frame = found.collect() if isinstance(found, nw.LazyFrame) else found
        return list(frame.columns), list(frame.iter_columns())
    if isinstance(found, nw.Series):
        return [], [X]
    matrix = X if isinstance(X, np.ndarray) else np.array(X, object)
    if matrix.dtype.names:
        return list(matrix.dtype.names), [matrix[name] for name in matrix.dtype.names]
    if matrix.ndim not in (1, 2):
        raise ValueError(f"X must be a table, but has {matrix.ndim} dimensions.")
    if matrix.ndim == 1 and len({len(row) for row in matrix if isinstance(row, list | tuple)}) > 1:
        raise ValueError("The rows of X differ in length.")
    if np.ma.is_masked(matrix):
        matrix = np.where(np.ma.getmaskarray(matrix), np.array(None), matrix.astype(object))
    return [], list(np.atleast_2d(np.asarray(matrix).T))


def _one_row_as_list(X: InputData, wanted: Collection[str]) -> InputData:
    """Wrap a single text, dict, list of cells or pandas row in a list. Leave anything else."""
    if isinstance(X, str):
        return [X]
    if isinstance(X, np.ndarray):
        flat = X.ndim == 1 and not X.dtype.names
    else:
        flat = isinstance(X, list | tuple)
    if flat and 1 < len(wanted) <= len(X) and all(each is None or np.isscalar(each) for each in X):
        return [list(X)]
    if isinstance(X, Mapping):
        if any(_is_one_value(str(k), v, wanted) for k, v in X.items()):
            return [X]
        return X
    if nw.dependencies.is_pandas_like_series(X):
        keys = {key for key in X.index[:MOST_COLUMNS] if isinstance(key, str)} if wanted else set()
        if keys & set(wanted) or (len(wanted) > 1 and not all(n.startswith("1.") for n in wanted)):
            return [X.to_dict()]
    return X


def _is_one_value(key: str, value: object, wanted: Collection[str]) -> bool:
    """Whether an entry of a dict is one row's cell, and not a column of them."""
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return True
    if isinstance(value, Mapping):
        return any(f"{key}.{inner}" in wanted for inner in itertools.islice(value, 100))
    return f"{key}.0" in wanted and isinstance(next(iter(value), None), Real)
