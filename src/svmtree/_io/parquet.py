"""Parquet, through pyarrow."""

from collections.abc import Iterator

import numpy as np

from svmtree._io.options import PIECE_CELLS
from svmtree._io.source import Source
from svmtree._tables.frames import holds_word_lists, read_columns
from svmtree._tables.table import DataError, Table, distinct_names
from svmtree._utils.extras import import_extra
from svmtree._utils.limits import MOST_UNPACKED


def read(source: Source) -> Iterator[Table]:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        file = parquet.ParquetFile(source.file)
        done = 0
        n_columns = max(1, file.metadata.num_columns)
        if 8 * file.metadata.num_rows * n_columns > MOST_UNPACKED:
            raise source.fault(f"it unpacks to more than the limit of {MOST_UNPACKED >> 30} GiB.")
        # pandas writes its index last, where it would be taken for the label.
        metadata = file.schema_arrow.pandas_metadata
        index = metadata.get("index_columns", ()) if isinstance(metadata, dict) else ()
        batch_rows = max(16, min(20_000, PIECE_CELLS // n_columns))
        for batch in file.iter_batches(batch_rows, use_threads=False):
            fields = zip(
                distinct_names(batch.schema.names), arrow.table(batch).columns, strict=True
            )
            index_first = sorted(fields, key=lambda field: field[0] not in index)
            names, columns = zip(*index_first, strict=True)
            cells, declared = read_columns(names, columns)
            rows = np.arange(done + 1, done + len(batch) + 1)
            done += len(batch)
            lists = (
                n
                for n, c in zip(names, columns, strict=True)
                if n in cells and arrow.types.is_nested(c.type)
            )
            listed = frozenset(
                n for n in lists if holds_word_lists(columns[names.index(n)].to_pylist())
            )
            yield Table(
                cells,
                rows,
                source.name,
                "row",
                declared=declared,
                decimal=source.options.decimal,
                listed=listed,
            )
    except DataError:
        raise
    except (arrow.ArrowException, OSError, ValueError, OverflowError, TypeError) as error:
        raise source.fault(f"this is not a readable Parquet file ({error}).") from None
