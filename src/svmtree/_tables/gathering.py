"""Gather the cells of records, texts and data frames straight into a plan's buffer.

The features are those that the way through a `Table` gives, to the last bit. Whatever is unusual,
or calls for a message, is left to that way.
"""

import math
import operator
import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain, cycle
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from svmtree._predict.plan import Plan, Run
from svmtree._predict.rows import Slot
from svmtree._tables import dates, terms, words
from svmtree._tables.cells import cell_text, text_cells
from svmtree._tables.column import Column
from svmtree._tables.drift import number_level
from svmtree._tables.schema import TableSchema
from svmtree._tables.table import Table
from svmtree._utils.arrays import Array

_NUMBERS = frozenset({int, float, np.int64, np.float64})
_PLAIN = _NUMBERS | {str, np.str_, bool, type(None)}
_DECIMAL = re.compile(r"-?\d{1,15}(\.\d+)?", re.ASCII)
_EXACT = 1e15  # Larger whole numbers are spelled otherwise as floats.
_LONGEST_TEXT = 10_000  # Beyond it, the time goes into the text itself.
_MOST_SPELLINGS = 20_000  # That a column remembers, however many come.
_BY_COLUMN_FROM = 200  # Rows. Taking a frame's column costs as much as reading so many cells.


class Unusual(Exception):
    """The rows must go by way of a `Table`."""


class CellSpaces(NamedTuple):
    numbers: Slot
    levels: Slot
    texts: list[tuple[Slot, Slot]]  # Each column's code points and offsets.


class Cells:
    """Some rows of a table, as a `Feed`."""

    __slots__ = ("_levels", "_numbers", "_texts", "kind", "n_rows", "n_values")

    def __init__(
        self, kind: "Gatherer", n_rows: int, numbers: Any, levels: Any, texts: list[list[str]]
    ) -> None:
        """`numbers` and `levels` are flat: row after row."""
        self.kind = kind
        self.n_rows = n_rows
        self.n_values = 0
        for column in texts:
            self.n_values = max(self.n_values, sum(map(len, column)))
        self._numbers = numbers
        self._levels = levels
        self._texts = texts

    def lay_out(self, plan: Plan) -> tuple[CellSpaces, Slot]:
        return self.kind.lay_out(plan)

    def write(self, run: Run, spaces: CellSpaces) -> None:
        if len(self._numbers):
            run[spaces.numbers][:] = self._numbers
        if len(self._levels):
            run[spaces.levels][:] = self._levels
        for texts, (codes, offsets) in zip(self._texts, spaces.texts, strict=False):
            joined = "".join(texts)
            points = joined.encode("utf-32")[4:]  # In this machine's byte order, less the mark.
            if not joined.isascii():
                self.kind.classify(np.frombuffer(points, np.uint32))
            run.put(codes, points)
            run.put(offsets, array("q", accumulate(map(len, texts), initial=0)).tobytes())

    def take(self, rows: slice) -> "Cells":
        def cut(flat: Any) -> Any:
            width = len(flat) // self.n_rows
            return flat[rows.start * width : rows.stop * width]

        texts = [column[rows] for column in self._texts]
        return Cells(
            self.kind, rows.stop - rows.start, cut(self._numbers), cut(self._levels), texts
        )

    def as_rows(self) -> tuple[Array, Array, list[list[str]]]:
        """Return the numbers and the levels, with a row for each row, and each column's texts."""
        numbers = np.asarray(self._numbers, float).reshape(self.n_rows, -1)
        self._levels = np.asarray(self._levels, np.int64)
        return numbers, self._levels.reshape(self.n_rows, -1), self._texts

    def settle(self, flags: int) -> None:
        raise Unusual


class _Levels(dict[object, int]):
    """Each spelling's level, numbered from `first`. It is worked out when it first comes."""

    def __init__(self, column: Column, first: int) -> None:
        self._column = column
        self._first = first

    def __missing__(self, cell: Any) -> int:
        if type(cell) is not str:  # As keys, 1 and True would be the same.
            return self[_spell(cell)]
        level = number_level(self._column, cell_text(cell), self._first)
        if len(self) < _MOST_SPELLINGS and len(cell) < 100:
            self[cell] = level
        return level


class Gatherer:
    """`lay_out` gives the spaces for a schema's cells, and the features that they become."""

    def __init__(
        self, schema: TableSchema, lay_out: Callable[[Plan], tuple[CellSpaces, Slot]]
    ) -> None:
        self.lay_out = lay_out
        self._schema = schema
        self._by_role = [schema.having(role) for role in ("number", "date", "category", "text")]
        self._numbers, self._dates, categories, self._texts = self._by_role
        firsts = accumulate((len(column.levels) for column in categories), initial=0)
        self._levels = list(map(_Levels, categories, firsts))
        self._by_name = self._make_getters(lambda name: name)
        self._by_place: tuple[object, list[Any]] = None, []
        self._takes_texts = len(schema.used) == len(self._texts) == 1

    def gather(self, X: Any) -> Cells | None:
        """Return the cells, or None if `X` or one of them is unusual."""
        try:
            kind = type(X)
            if kind is dict or kind is str:
                X = [X]
            elif kind is not list:
                return self._gather_frame(X)
            else:
                (kind,) = set(map(type, X))
            if kind is dict and self._schema.named:
                return self._gather_rows(X, self._by_name)
            if kind is str and self._takes_texts:
                return Cells(self, len(X), (), (), [_read_texts(X)])
        except (Unusual, KeyError, TypeError, ValueError, OverflowError):
            pass
        return None

    def classify(self, points: Array) -> None:
        for column in self._texts:
            terms.character_kinds(points, column.symbols)

    def _make_getters(self, find: Callable[[str], object]) -> list[Any]:
        """Return, for each role, a function from a row to a tuple of its cells."""

        def make_getter(keys: list[object]) -> Callable[[Any], tuple] | None:
            if len(keys) == 1:
                return lambda row: (row[keys[0]],)
            return operator.itemgetter(*keys) if keys else None

        return [make_getter([find(column.name) for column in own]) for own in self._by_role]

    def _gather_rows(self, rows: Sequence[Any], getters: list[Any]) -> Cells:
        get_numbers, get_dates, get_levels, get_texts = getters
        numbers: Any = ()
        levels: Any = ()
        texts = []
        if get_numbers:
            numbers = list(chain.from_iterable(map(get_numbers, rows)))
            if not _NUMBERS.issuperset(map(type, numbers)):
                numbers = list(map(self._read_number, numbers, cycle(self._numbers)))
            numbers = np.array(numbers, float)
        if get_dates:
            numbers = self._append_dates(
                numbers, zip(*map(get_dates, rows), strict=True), len(rows)
            )
        if get_levels:
            cells = chain.from_iterable(map(get_levels, rows))
            levels = list(map(operator.getitem, cycle(self._levels), cells))
        if get_texts:
            texts = list(map(_read_texts, zip(*map(get_texts, rows), strict=True)))
        return Cells(self, len(rows), numbers, levels, texts)

    def _gather_frame(self, X: Any) -> Cells | None:
        is_pandas = nw.dependencies.is_pandas_dataframe(X)
        if not ((is_pandas or nw.dependencies.is_polars_dataframe(X)) and self._schema.named):
            return None
        names = X.columns.tolist() if is_pandas else X.columns
        known, getters = self._by_place
        if names != known:
            places = {name: place for place, name in enumerate(names)}
            if len(places) < len(names):
                return None
            getters = self._make_getters(places.__getitem__)
            self._by_place = names, getters
        if len(X) >= _BY_COLUMN_FROM:
            return self._gather_columns([[X[c.name] for c in own] for own in self._by_role], len(X))
        rows = X.to_numpy(object).tolist() if is_pandas else X.rows()
        return self._gather_rows(rows, getters) if rows else None

    def _gather_columns(self, by_role: list[list[Any]], n_rows: int) -> Cells:
        numbers = np.empty((n_rows, len(self._numbers)))
        for k, (series, column) in enumerate(zip(by_role[0], self._numbers, strict=True)):
            values = series.to_numpy()
            if values.dtype.kind in "mM":
                raise Unusual
            is_number = values.dtype.kind in "biuf"
            numbers[:, k] = values if is_number else [self._read_number(v, column) for v in values]
        levels = np.empty((n_rows, len(self._levels)), np.int64)
        for k, (series, own) in enumerate(zip(by_role[2], self._levels, strict=True)):
            levels[:, k] = np.fromiter(map(own.__getitem__, _list_cells(series)), np.int64, n_rows)
        if self._dates:
            numbers = self._append_dates(numbers, map(_list_cells, by_role[1]), n_rows)
        texts = [_read_texts(_list_cells(series)) for series in by_role[3]]
        return Cells(self, n_rows, numbers.ravel(), levels.ravel(), texts)

    def _read_number(self, cell: Any, column: Column) -> float:
        if type(cell) in _NUMBERS:
            return cell
        text = cell.strip() if type(cell) is str else None
        if cell is None or text == "":
            return math.nan
        if text and _DECIMAL.fullmatch(text) and (column.mark or self._schema.decimal) != ",":
            return float(text)
        raise Unusual

    def _append_dates(self, numbers: Any, columns: Iterable[Sequence[Any]], n_rows: int) -> Array:
        parts = [np.reshape(numbers, (n_rows, len(self._numbers)))]
        for column, cells in zip(self._dates, columns, strict=True):
            if not _PLAIN.issuperset(map(type, cells)):
                raise Unusual
            table = Table({column.name: text_cells(cells)}, np.arange(n_rows), "X", "row")
            parts.append(dates.date_features(table, column.name, column.order))
        return np.hstack(parts).ravel()


def _list_cells(series: Any) -> list[Any]:
    if nw.dependencies.is_pandas_series(series):
        return np.asarray(series.array, object).tolist()  # Its own `tolist` goes cell by cell.
    return series.to_list()


def _spell(cell: Any) -> str:
    if type(cell) not in _PLAIN or (type(cell) in _NUMBERS and abs(cell) >= _EXACT):
        raise Unusual
    return str(cell_text(cell))


def _read_texts(cells: Sequence[Any]) -> list[str]:
    texts = [
        cell.strip().lower()
        if type(cell) is str and cell.isascii()
        else words.normalize(_spell(cell))
        for cell in cells
    ]
    if max(map(len, texts)) > _LONGEST_TEXT:
        raise Unusual
    return texts
