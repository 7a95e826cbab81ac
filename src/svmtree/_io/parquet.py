"""Parquet, through pyarrow."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from svmtree._io.options import PIECE_CELLS
from svmtree._io.source import Source
from svmtree._preprocessing.frames import text_cells
from svmtree._preprocessing.table import DataError, Table, distinct_names
from svmtree._utils.arrays import Array
from svmtree._utils.extras import import_extra
from svmtree._utils.limits import MOST_UNPACKED


def read(source: Source) -> Iterator[Table]:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        file, done = parquet.ParquetFile(source.file), 0
        n_columns = max(1, file.metadata.num_columns)
        if 8 * file.metadata.num_rows * n_columns > MOST_UNPACKED:
            raise source.fault(f"it unpacks to more than the limit of {MOST_UNPACKED >> 30} GiB.")
        for batch in file.iter_batches(
            max(16, min(20_000, PIECE_CELLS // n_columns)), use_threads=False
        ):
            rows = np.arange(done + 1, (done := done + len(batch)) + 1)
            yield _table(batch, rows, _index_columns(file), arrow.types, source)
    except DataError:
        raise
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise source.fault(f"this is not a readable Parquet file ({error}).") from None


def _index_columns(file: Any) -> list[Any]:
    """pandas writes its index last, where it would be taken for the label."""
    metadata = file.schema_arrow.pandas_metadata
    found = metadata.get("index_columns") if isinstance(metadata, dict) else None
    return found if isinstance(found, list) else []


def _table(batch: Any, rows: Array, index: list[Any], types: Any, source: Source) -> Table:
    fields = zip(distinct_names(batch.schema.names), batch.columns, strict=True)
    ordered = sorted(fields, key=lambda field: field[0] not in index)
    parts = [part for name, column in ordered for part in _flat(name, column, types, source)]
    declared = {name: "category" for name, _, coded in parts if coded}
    columns = {name: cells for name, cells, _ in parts if not name.startswith("__index_level_")}
    decimal = source.options.decimal
    return Table(columns, rows, source.name, "row", declared=declared, decimal=decimal)


def _flat(name: str, column: Any, types: Any, source: Source) -> Iterator[tuple[str, Array, bool]]:
    """Records and lists of numbers, such as embeddings, become a column for each entry."""
    kind, entry = column.type, getattr(column.type, "value_type", None)
    listed = entry is not None and types.is_nested(kind)
    if types.is_struct(kind):
        for field, inner in zip(kind, column.flatten(), strict=True):
            yield from _flat(f"{name}.{field.name}", inner, types, source)
    # With a gap among them, integers would become floats and long ones lose digits.
    elif types.is_floating(kind) or (types.is_integer(kind) and not column.null_count):
        yield name, column.to_numpy(zero_copy_only=False), False
    elif listed and (types.is_floating(entry) or types.is_integer(entry)):
        yield from ((f"{name}.{k}", c, False) for k, c in enumerate(_entries(name, column, source)))
    elif listed:
        yield name, text_cells(" ".join(map(str, each or ())) for each in column.to_pylist()), False
    else:
        yield name, text_cells(column.to_pylist()), types.is_dictionary(kind)


def _entries(name: str, column: Any, source: Source) -> Array:
    lengths = np.array([length or 0 for length in column.value_lengths().to_pylist()])
    if np.unique(lengths[lengths > 0]).size > 1:
        raise source.fault(f"the lists in column {name!r} differ in length.")
    entries = np.full((len(column), lengths.max(initial=0)), np.nan)
    values = column.flatten().to_numpy(zero_copy_only=False)
    entries[lengths > 0] = values.reshape(np.count_nonzero(lengths), entries.shape[1])
    return entries.T
