"""Find the tabs of a review sheet on which a person may have typed, and its record."""

import itertools
import os
from dataclasses import replace
from typing import NamedTuple

from svmtree._io import readers, workbook
from svmtree._io.options import Expectation, ReadOptions
from svmtree._io.review.record import CORRECTION, PREDICTION, RECORD_TAB, CellDigest, SheetRecord
from svmtree._io.source import Source, open_source
from svmtree._io.spreadsheets import SUGGESTIONS
from svmtree._tables.cells import as_text, cell_text
from svmtree._tables.table import DataError, Table, loose_name, stack_tables
from svmtree._utils.text import format_count

_HEADING_ROWS = 30  # A person may have put some lines above the headings.
_START = 1 << 16  # Bytes, among which a text file's headings lie.
_HEADINGS = (CORRECTION, f"{CORRECTION}s")


class Tabs(NamedTuple):
    tables: list[Table]
    record: SheetRecord | None


def read_tabs(path: str, reading: ReadOptions, target: str) -> Tabs:
    """Return every tab that has a column of corrections, or just the one that --sheet names.

    Any other file is one table.
    """
    expected = Expectation(frozenset({CORRECTION, PREDICTION, loose_name(target)}))
    options = reading._replace(header=True, expected=expected, is_shared=True)
    titles: list[str] = []
    record = None
    if os.path.isfile(path):
        with open_source(path, options) as source:
            if readers.detect_format(source) == "xlsx":
                titles, record = _scan_workbook(source, _HEADINGS)
    if reading.sheet in titles:
        titles = [reading.sheet]
    if not titles:
        return Tabs([stack_tables(list(readers.read_pieces(path, options)))], record)
    # The cells are text as it was written, which no decimal mark must alter.
    tables = [_read_tab(path, options._replace(decimal=None), title, titles) for title in titles]
    return Tabs(tables, record)


def find_corrections(table: Table) -> str | None:
    """Return the name of the column that a person fills in, however it is spelled now."""
    found = (name for name in reversed(table.columns) if loose_name(name) in _HEADINGS)
    return next(found, None)


def protect_sheet(path: str) -> None:
    """Raise if the file is a sheet that a person has touched."""
    if not os.path.isfile(path):
        return
    try:
        loss = _describe_loss(path)
    except (DataError, OSError):
        return  # It is no sheet of ours.
    if loss:
        raise DataError(path, f"{loss} would be lost. Give -o another name.")


def _describe_loss(path: str) -> str:
    options = ReadOptions(header=True)
    with open(path, "rb") as file:
        start = file.read(_START).replace(b"\0", b"").lower()
    may_be_workbook = start.startswith(b"pk") and readers.stated_format(path) == "xlsx"
    if not (may_be_workbook or CORRECTION.encode() in start or SUGGESTIONS.encode() in start):
        return ""
    with open_source(path, options) as source:
        kind = readers.detect_format(source)
        titles: list[str | None] = [None]
        if kind == "xlsx":
            try:
                found, record = _scan_workbook(source, (*_HEADINGS, loose_name(SUGGESTIONS)))
            except DataError as error:
                return "its altered record" if RECORD_TAB in str(error) else ""
            if record and record.digest == _sum_cells(source):
                return ""
            titles = list(found)
        count = 0
        for title in titles:
            source.options = options._replace(sheet=title)
            count += sum(map(_count_typed, readers.READERS[kind](source)))
    if count:
        return f"its {format_count(count, 'correction')}"
    return "a person's changes to it" if kind == "xlsx" and record else ""


def _count_typed(table: Table) -> int:
    """Count the corrections, or the labels that follow a column of suggestions."""
    names = list(table.columns)
    typed = names[names.index(SUGGESTIONS) + 1 :] if SUGGESTIONS in names else []
    typed += filter(None, [find_corrections(table)])
    return sum(int((as_text(table.columns[name]) != "").sum()) for name in typed)


def _scan_workbook(
    source: Source, headings: tuple[str, ...]
) -> tuple[list[str], SheetRecord | None]:
    """Return the tabs that have one of the headings, and the record."""
    titles = []
    record = None
    for title, rows in workbook.read_values(source):
        if title == RECORD_TAB:
            try:
                record = SheetRecord.from_chunks([row[0] for row in rows if row])
            except ValueError as error:
                raise source.fault(
                    f"{error}. Delete that tab to read the sheet without it."
                ) from None
        top = itertools.chain.from_iterable(itertools.islice(rows, _HEADING_ROWS))
        if any(loose_name(cell_text(cell)) in headings for cell in top):
            titles.append(title)
    return titles, record


def _sum_cells(source: Source) -> str:
    digest = CellDigest()
    for title, rows in workbook.read_values(source):
        for row in rows if title != RECORD_TAB else ():
            digest.add(row)
    return digest.finish()


def _read_tab(path: str, options: ReadOptions, title: str, titles: list[str]) -> Table:
    table = stack_tables(list(readers.read_pieces(path, options._replace(sheet=title))))
    return table if len(titles) == 1 else replace(table, source=f"{table.source}, tab {title!r}")
