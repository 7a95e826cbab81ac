"""Write a table, a piece at a time, in the format that a file's name ends in. Text stays text."""

import bz2
import contextlib
import csv
import functools
import gzip
import io
import json
import lzma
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
_UNWRITTEN: tuple[str, ...] = (
    ".xls",
    ".xlsm",
    ".xlsb",
    ".ods",
    ".arff",
    ".feather",
    ".arrow",
    ".zip",
    ".zst",
)
_UNWRITTEN += (".html", ".htm", ".pdf", ".docx", ".onnx")
_LIBSVM = (".libsvm", ".svm", ".svmlight")


class Numbers(list[str]):
    """Cells that a format with types stores as numbers. All others are text, even 007."""


class ToFill(list[str]):
    """Empty cells that a person will type text into."""


class Counts(Numbers):
    """Whole numbers."""


class Choices(list[str]):
    """Cells of a hidden column, which the drop-down of the row's `ToFill` cell offers."""


class TableWriter:
    """Every piece must have the same columns."""

    limit: tuple[int, str] | None = None  # The most rows that it holds, and what to say of more.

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

    def close(self) -> None:
        """Let go of what it holds, whether or not the file was finished."""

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

    def close(self) -> None:
        if self._started:
            self._writer.close()

    def _begin(self, columns: Columns) -> None:
        fields = [
            (heading, self._arrow.float64() if isinstance(cells, Numbers) else self._arrow.string())
            for heading, cells in columns
        ]
        self._writer = self._parquet.ParquetWriter(self._file, self._arrow.schema(fields))

    def _add(self, columns: Columns) -> None:
        values = [type_cells(cells) for _, cells in columns]
        self._writer.write_table(self._arrow.table(values, schema=self._writer.schema))


_BINARY_WRITERS = {".parquet": _Parquet, ".parq": _Parquet, ".pq": _Parquet}
_TEXT_WRITERS = {".jsonl": _JsonLines, ".ndjson": _JsonLines, ".json": _JsonArray}


@contextlib.contextmanager
def open_writer(file: IO[Any], name: str, verbatim: bool) -> Iterator[TableWriter]:
    """Yield the writer for a binary file of that name, or without a name for a stream of text."""
    ending, packing = _split_endings(name)
    is_binary = ending == ".xlsx" or ending in _BINARY_WRITERS
    if ending in _UNWRITTEN or (packing and is_binary):
        raise ValueError(
            f"{name}: svmtree does not write {ending}{packing} files. "
            "Use .csv, .tsv, .jsonl, .json, .xlsx or .parquet."
        )
    with contextlib.ExitStack() as stack:
        if packing:
            file = stack.enter_context(_PACKERS[packing](file))
        if name and not is_binary:
            file = io.TextIOWrapper(file, "utf-8", newline="")
            stack.callback(file.detach)
        kind = (_BINARY_WRITERS | _TEXT_WRITERS).get(ending, _Delimited)
        if ending == ".xlsx":
            from svmtree._io.workbook_writer import WorkbookWriter

            kind = WorkbookWriter
        writer = kind(file, name, verbatim)
        stack.callback(writer.close)
        yield writer
        writer.finish()


def _split_endings(name: str) -> tuple[str, str]:
    """Return the ending of the format, and that of any compression."""
    path = Path(name.lower())
    if path.suffix in _PACKERS:
        return Path(path.stem).suffix, path.suffix
    return path.suffix, ""


def type_cells(cells: list[str]) -> list[Any]:
    """Return numbers as floats, and an empty cell as None."""
    if isinstance(cells, Numbers):
        return list(map(float, cells))
    return [cell or None for cell in cells]


def _dump_records(columns: Columns) -> Iterator[str]:
    headings = [heading for heading, _ in columns]
    for row in zip(*(type_cells(cells) for _, cells in columns), strict=True):
        yield json.dumps(dict(zip(headings, row, strict=True)))
