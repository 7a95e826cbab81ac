"""Settle how a file that is read in pieces writes its dates and decimals, once for all pieces."""

from dataclasses import replace

import numpy as np

from svmtree._tables import dates, numbers
from svmtree._tables.column import Column
from svmtree._tables.schema import TableSchema
from svmtree._tables.table import Table


def settle_spellings(schema: TableSchema, table: Table, marks: dict[str, str]) -> TableSchema:
    """Return the schema by which to read an aligned piece and those after it.

    `marks` gathers the decimal mark of each column from the first piece that needs one.
    """
    columns = [_settle_column(column, table, marks) for column in schema.columns]
    unchanged = all(new is old for new, old in zip(columns, schema.columns, strict=True))
    return schema if unchanged else replace(schema, columns=columns)


def _settle_column(column: Column, table: Table, marks: dict[str, str]) -> Column:
    name = column.name
    if column.role == "date" and column.order is None:
        order = dates.find_order(table, name, None)
        return replace(column, order=order) if order else column
    if column.role != "number" or name not in table.columns:
        return column
    cells = table.columns[name]
    if cells.dtype.kind != "T" or (
        marks.get(name) == "." and np.strings.find(cells, ",").max() < 0
    ):
        return column
    proven = numbers.find_mark(cells)
    if proven and marks.get(name, proven) != proven:
        raise table.fault(
            f"from here on the decimal mark is {proven!r}, but earlier rows were read with "
            f"{marks[name]!r}. Correct the file, or pass --decimal.",
            0,
            name,
        )
    if name not in marks and numbers.list_marked(cells).size:
        # A workbook or JSON stores its numbers with a dot, however training's file spelled them.
        is_stored = table.separator is None and np.strings.find(cells, ",").max() < 0
        mark = proven or table.decimal or ("." if is_stored else column.mark)
        marks[name] = mark or "."
        return replace(column, mark=mark)
    return column
