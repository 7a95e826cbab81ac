"""Find the tabs of a review sheet on which a person may have typed, and its record."""

import itertools
import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from svmtree._io import readers, workbook
from svmtree._io.options import Expectation, ReadOptions
from svmtree._io.review.record import (
    CORRECTION,
    PREDICTION,
    RECORD_TAB,
    CellDigest,
    SheetRecord,
    heads_corrections,
)
from svmtree._io.source import Source, open_source
from svmtree._io.spreadsheets import SUGGESTIONS
from svmtree._tables.cells import as_text, cell_text
from svmtree._tables.table import DataError, Table, loose_name, stack_tables
from svmtree._utils.text import format_count, format_list

_HEADING_ROWS = 30  # A person may have put some lines above the headings.
_START = 1 << 16  # Bytes, among which a text file's headings lie.

Tops: TypeAlias = dict[str, list[list[str]]]  # Each tab's first rows, as loose names.


class Tabs(NamedTuple):
    tables: list[Table]
    record: SheetRecord | None


def read_tabs(path: str, reading: ReadOptions, target: str) -> Tabs:
    """Return every tab that holds rows to judge, or just the one that --sheet names.

    Any other file is one table.
    """
    expected = Expectation(frozenset({CORRECTION, PREDICTION, loose_name(target)}))
    options = reading._replace(header=True, expected=expected, is_shared=True)
    titles: list[str] = []
    record = None
    if os.path.isfile(path):
        with open_source(path, options) as source:
            if readers.detect_format(source) == "xlsx":
                tops, record = _scan_workbook(source)
                titles = _choose_tabs(tops, record, source)
    if reading.sheet in titles:
        titles = [reading.sheet]
    if not titles:
        return Tabs([stack_tables(list(readers.read_pieces(path, options)))], record)
    # The cells are text as it was written, which no decimal mark must alter.
    tables = [_read_tab(path, options._replace(decimal=None), title, titles) for title in titles]
    return Tabs(tables, record)


def find_corrections(table: Table, inputs: Collection[str] = ()) -> list[str]:
    """Return the columns that a person fills in. The model's `inputs` are not among them."""
    taken = set(map(loose_name, inputs))
    return [n for n in table.columns if heads_corrections(n) and loose_name(n) not in taken]


def is_ours(headings: Iterable[str]) -> bool:
    """Tell a review sheet by its headings, since an old one has no record."""
    return {PREDICTION, "top1"} <= set(map(loose_name, headings))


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
                tops, record = _scan_workbook(source)
            except DataError as error:
                return "its altered record" if RECORD_TAB in str(error) else ""
            if record and record.digest == _sum_cells(source):
                return ""
            titles = [title for title, top in tops.items() if any(map(_invites_typing, top))]
        count = 0
        for title in titles:
            source.options = options._replace(sheet=title)
            count += sum(map(_count_typed, readers.READERS[kind](source)))
    if count:
        return f"its {format_count(count, 'correction')}"
    return "a person's changes to it" if kind == "xlsx" and record else ""


def _invites_typing(row: list[str]) -> bool:
    return loose_name(SUGGESTIONS) in row or any(map(heads_corrections, row))


def _count_typed(table: Table) -> int:
    """Count the corrections, or the labels that follow a column of suggestions."""
    names = list(table.columns)
    typed = names[names.index(SUGGESTIONS) + 1 :] if SUGGESTIONS in names else []
    typed += find_corrections(table)
    return sum(int((as_text(table.columns[name]) != "").sum()) for name in typed)


def _scan_workbook(source: Source) -> tuple[Tops, SheetRecord | None]:
    tops: Tops = {}
    record = None
    for title, rows in workbook.read_values(source):
        if title == RECORD_TAB:
            try:
                record = SheetRecord.from_chunks([row[0] for row in rows if row])
            except ValueError as error:
                raise source.fault(
                    f"{error}. Delete that tab to read the sheet without it."
                ) from None
        top = itertools.islice(rows, _HEADING_ROWS)
        tops[title] = [[loose_name(cell_text(cell)) for cell in row] for row in top]
    return tops, record


def _choose_tabs(tops: Tops, record: SheetRecord | None, source: Source) -> list[str]:
    """Return the tabs with the sheet's rows. One that merely speaks of corrections gets a note."""
    inputs = _list_input_headings(tops, record)
    chosen = [t for t, top in tops.items() if any(_heads_rows(row, inputs) for row in top)]
    marked = [t for t, top in tops.items() if any(map(heads_corrections, itertools.chain(*top)))]
    if not chosen:
        return marked
    skipped = [repr(title) for title in marked if title not in chosen]
    if skipped:
        source.note(f"skipped the tab {format_list(skipped)}, for lack of the sheet's columns.")
    return chosen


def _list_input_headings(tops: Tops, record: SheetRecord | None) -> set[str]:
    """Return the headings of the columns that were read or kept. They precede the prediction."""
    names = set(map(loose_name, record.columns if record else ()))
    for row in filter(is_ours, itertools.chain(*tops.values())):
        names.update(row[: row.index(PREDICTION)])
    return {name for name in names if name and CORRECTION not in name}


def _heads_rows(row: list[str], inputs: set[str]) -> bool:
    names_corrections = any(CORRECTION in name for name in row)
    return is_ours(row) or (names_corrections and not inputs.isdisjoint(row))


def _sum_cells(source: Source) -> str:
    digest = CellDigest()
    for title, rows in workbook.read_values(source):
        for row in rows if title != RECORD_TAB else ():
            digest.add(row)
    return digest.finish()


def _read_tab(path: str, options: ReadOptions, title: str, titles: list[str]) -> Table:
    options = options._replace(sheet=title)
    table = stack_tables(list(readers.read_pieces(path, options)))
    with open_source(path, options) as source:
        _restore_errors(table, workbook.read_errors(source))
    return table if len(titles) == 1 else replace(table, source=f"{table.source}, tab {title!r}")


def _restore_errors(table: Table, errors: dict[workbook.Place, str]) -> None:
    """A look-up that failed must not pass for a row that nobody judged. The table is changed."""
    names = {k: name for k, name in enumerate(table.columns, 1) if heads_corrections(name)}
    rows = {line: row for row, line in enumerate(table.lines.tolist())}
    for (line, k), error in errors.items():
        if k in names and line in rows:
            table.columns[names[k]][rows[line]] = error
