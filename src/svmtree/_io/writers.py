"""Write a table, a piece at a time, in the format that a file's name ends in. Text stays text."""

import bz2
import contextlib
import csv
import functools
import gzip
import io
import json
import lzma
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

from svmtree._io.spreadsheets import defuse_cell
from svmtree._utils.extras import import_extra

Columns: TypeAlias = list[tuple[str, list[str]]]  # Each column's heading and cells.

_PACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, 0),  # Without a name or a time.
    ".bz2": functools.partial(bz2.BZ2File, mode="wb"),
    ".xz": functools.partial(lzma.LZMAFile, mode="wb"),
}
_UNWRITTEN = (".xls", ".xlsm", ".xlsb", ".ods", ".arff", ".feather", ".arrow", ".zip", ".zst")
_LIBSVM = (".libsvm", ".svm", ".svmlight")
# Excel's limits.
_MOST_SHEET_ROWS = 1 << 20
_MOST_SHEET_COLUMNS = 1 << 14
_LONGEST_CELL = 32_767
# In characters. Frozen columns must leave room on a small screen.
_WIDEST_COLUMN = 50
_WIDEST_FROZEN = 85
# What XML cannot hold, and an underscore that would be taken for the start of an escape.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Numbers(list[str]):
    """Cells that a format with types stores as numbers. All others are text, even 007."""


class ToFill(list[str]):
    """Empty cells that a person will type text into."""


class TableWriter:
    """Every piece must have the same columns."""

    def __init__(self, file: IO[Any], name: str, verbatim: bool) -> None:
        self._file = file
        self._name = name
        self._verbatim = verbatim
        self._started = False

    def write(self, columns: Columns) -> None:
        if not self._started:
            self._begin(columns)
            self._started = True
        self._add(columns)

    def write_libsvm(self, lines: Iterable[str]) -> None:
        raise ValueError(f"{self._name}: rows of a LIBSVM file can only be written as such.")

    def finish(self) -> None:
        """Write whatever ends the file."""

    def _begin(self, columns: Columns) -> None:
        """Write whatever comes before the rows."""

    def _add(self, columns: Columns) -> None:
        raise NotImplementedError


class _Delimited(TableWriter):
    def write_libsvm(self, lines: Iterable[str]) -> None:
        self._file.writelines(lines)

    def _begin(self, columns: Columns) -> None:
        ending = _split_endings(self._name)[0]
        if ending in _LIBSVM:
            raise ValueError(f"{self._name}: this result is a table, which LIBSVM cannot hold.")
        delimiter = "\t" if ending == ".tsv" else ","
        self._writer = csv.writer(self._file, delimiter=delimiter, lineterminator="\n")
        self._writer.writerow(self._defuse([heading for heading, _ in columns]))

    def _add(self, columns: Columns) -> None:
        self._writer.writerows(zip(*(self._defuse(cells) for _, cells in columns), strict=True))

    def _defuse(self, cells: list[str]) -> list[str]:
        if self._verbatim:
            return cells
        safe = {cell: defuse_cell(cell) for cell in set(cells)}
        return [safe[cell] for cell in cells]


class _JsonLines(TableWriter):
    def _add(self, columns: Columns) -> None:
        self._file.writelines(f"{record}\n" for record in _dump_records(columns))


class _JsonArray(TableWriter):
    _before = "["

    def finish(self) -> None:
        self._file.write("[]\n" if self._before == "[" else "\n]\n")

    def _add(self, columns: Columns) -> None:
        for record in _dump_records(columns):
            self._file.write(f"{self._before}\n{record}")
            self._before = ","


class _Parquet(TableWriter):
    def __init__(self, file: IO[Any], name: str, verbatim: bool) -> None:
        super().__init__(file, name, verbatim)
        self._arrow = import_extra("pyarrow", "parquet")
        self._parquet = import_extra("pyarrow.parquet", "parquet")

    def finish(self) -> None:
        if self._started:
            self._writer.close()

    def _begin(self, columns: Columns) -> None:
        fields = [
            (heading, self._arrow.float64() if isinstance(cells, Numbers) else self._arrow.string())
            for heading, cells in columns
        ]
        self._writer = self._parquet.ParquetWriter(self._file, self._arrow.schema(fields))

    def _add(self, columns: Columns) -> None:
        values = [_type_cells(cells) for _, cells in columns]
        self._writer.write_table(self._arrow.table(values, schema=self._writer.schema))


class _Workbook(TableWriter):
    def __init__(self, file: IO[Any], name: str, verbatim: bool) -> None:
        import openpyxl

        super().__init__(file, name, verbatim)
        self._openpyxl = openpyxl
        self._book = openpyxl.Workbook(write_only=True)
        self._sheet = self._book.create_sheet("Rows")
        self._n_rows = 1
        self._last_letter = "A"
        self._bold = openpyxl.styles.Font(bold=True)
        self._highlight = openpyxl.styles.PatternFill("solid", fgColor="FFF2CC")

    def finish(self) -> None:
        self._sheet.auto_filter.ref = f"A1:{self._last_letter}{self._n_rows}"
        self._book.save(self._file)

    def _begin(self, columns: Columns) -> None:
        self._require(len(columns) <= _MOST_SHEET_COLUMNS, f"{_MOST_SHEET_COLUMNS:,} columns")
        self._sheet.freeze_panes = "A2"
        passed = 0
        for number, (heading, cells) in enumerate(columns, 1):
            self._last_letter = self._openpyxl.utils.get_column_letter(number)
            width = _measure_width(heading, cells)
            self._sheet.column_dimensions[self._last_letter].width = width
            passed += width
            if isinstance(cells, ToFill) and passed <= _WIDEST_FROZEN:
                self._sheet.freeze_panes = f"{self._openpyxl.utils.get_column_letter(number + 1)}2"
        headings = [self._make_text_cell(heading) for heading, _ in columns]
        for cell in headings:
            cell.font = self._bold
        self._sheet.append(headings)

    def _add(self, columns: Columns) -> None:
        self._n_rows += len(columns[0][1])
        self._require(self._n_rows <= _MOST_SHEET_ROWS, f"{_MOST_SHEET_ROWS:,} rows")
        for row in zip(*(self._make_cells(cells) for _, cells in columns), strict=True):
            self._sheet.append(row)

    def _make_cells(self, cells: list[str]) -> Iterator[object]:
        for value in _type_cells(cells):
            cell = value
            if isinstance(cells, ToFill):
                cell = self._make_text_cell(None)
                cell.fill = self._highlight
            elif isinstance(value, str):
                cell = self._make_text_cell(value)
            elif value is not None:
                cell = self._openpyxl.cell.WriteOnlyCell(self._sheet, value)
                cell.number_format = "0.000"
            yield cell

    def _make_text_cell(self, value: str | None) -> Any:
        text = value and _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        self._require(len(text or "") <= _LONGEST_CELL, f"{_LONGEST_CELL:,} characters in a cell")
        cell = self._openpyxl.cell.WriteOnlyCell(self._sheet, text)
        if text:
            cell.data_type = "s"  # Otherwise a leading = makes a formula, and #N/A an error.
        cell.number_format = "@"  # So it stays text when somebody edits it.
        return cell

    def _require(self, fits: bool, limit: str) -> None:
        if not fits:
            raise ValueError(f"{self._name}: a workbook holds at most {limit}. Write CSV instead.")


def _measure_width(heading: str, cells: list[str]) -> int:
    """Return the characters that show most cells whole, and the heading beside its filter."""
    lengths = sorted(map(len, cells[:1000])) or [0]
    return min(_WIDEST_COLUMN, max(len(heading) + 5, lengths[len(lengths) * 9 // 10] + 2))


_BINARY_WRITERS = {".xlsx": _Workbook, ".parquet": _Parquet, ".parq": _Parquet, ".pq": _Parquet}
_TEXT_WRITERS = {".jsonl": _JsonLines, ".ndjson": _JsonLines, ".json": _JsonArray}


@contextlib.contextmanager
def open_writer(file: IO[Any], name: str, verbatim: bool) -> Iterator[TableWriter]:
    """Yield the writer for a binary file of that name, or without a name for a stream of text."""
    ending, packing = _split_endings(name)
    if ending in _UNWRITTEN or (packing and ending in _BINARY_WRITERS):
        raise ValueError(
            f"{name}: svmtree does not write {ending}{packing} files. "
            "Use .csv, .tsv, .jsonl, .json, .xlsx or .parquet."
        )
    with contextlib.ExitStack() as stack:
        if packing:
            file = stack.enter_context(_PACKERS[packing](file))
        if name and ending not in _BINARY_WRITERS:
            file = io.TextIOWrapper(file, "utf-8", newline="")
            stack.callback(file.detach)
        kind = (_BINARY_WRITERS | _TEXT_WRITERS).get(ending, _Delimited)
        writer = kind(file, name, verbatim)
        stack.callback(writer.finish)
        yield writer


def _split_endings(name: str) -> tuple[str, str]:
    """Return the ending of the format, and that of any compression."""
    path = Path(name.lower())
    if path.suffix in _PACKERS:
        return Path(path.stem).suffix, path.suffix
    return path.suffix, ""


def _type_cells(cells: list[str]) -> list[Any]:
    """Return numbers as floats, and an empty cell as None."""
    if isinstance(cells, Numbers):
        return list(map(float, cells))
    return [cell or None for cell in cells]


def _dump_records(columns: Columns) -> Iterator[str]:
    headings = [heading for heading, _ in columns]
    for row in zip(*(_type_cells(cells) for _, cells in columns), strict=True):
        yield json.dumps(dict(zip(headings, row, strict=True)))
