"""Parquet, through pyarrow."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from svmtree._columns.frames import text_cells
from svmtree._columns.table import Table, distinct_names
from svmtree._datafiles.options import PIECE_CELLS
from svmtree._datafiles.source import Source
from svmtree._extras import imported
from svmtree._limits import MOST_UNPACKED
from svmtree._runtime.arrays import Array


def read(source: Source) -> Iterator[Table]:
    arrow, parquet = (imported(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        file, done = parquet.ParquetFile(source.file), 0
        n_columns = max(1, file.metadata.num_columns)
        if 8 * file.metadata.num_rows * n_columns > MOST_UNPACKED:
            raise source.fault(f"it unpacks to more than the limit of {MOST_UNPACKED >> 30} GiB.")
        for batch in file.iter_batches(
            max(16, min(20_000, PIECE_CELLS // n_columns)), use_threads=False
        ):
            fields = zip(distinct_names(batch.schema.names), batch.columns, strict=True)
            parts = [
                part for name, column in fields for part in _flat(name, column, arrow.types, source)
            ]
            declared = {name: "category" for name, _, coded in parts if coded}
            columns = {
                name: cells for name, cells, _ in parts if not name.startswith("__index_level_")
            }
            rows = np.arange(done + 1, (done := done + len(batch)) + 1)
            yield Table(
                columns, rows, source.name, "row", declared=declared, decimal=source.options.decimal
            )
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise source.fault(f"this is not a readable Parquet file ({error}).") from None


def _flat(name: str, column: Any, types: Any, source: Source) -> Iterator[tuple[str, Array, bool]]:
    """Records and lists of equal length, such as embeddings, become a column for each entry."""
    kind = column.type
    if types.is_struct(kind):
        for field, inner in zip(kind, column.flatten(), strict=True):
            yield from _flat(f"{name}.{field.name}", inner, types, source)
    elif types.is_integer(kind) or types.is_floating(kind):
        yield name, column.to_numpy(zero_copy_only=False), False
    elif types.is_nested(kind) and types.is_floating(getattr(kind, "value_type", kind)):
        lengths = set(column.value_lengths().to_pylist())
        if len(lengths) != 1 or None in lengths:
            raise source.fault(f"the lists in column {name!r} differ in length.")
        entries = column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)
        yield from ((f"{name}.{k}", cells, False) for k, cells in enumerate(entries.T))
    else:
        yield name, text_cells(column.to_pylist()), types.is_dictionary(kind)
