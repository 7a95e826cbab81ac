"""How `train` takes review sheets back: their rows, under the right list's codes."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from svmtree._io.codes.book import read_code_book
from svmtree._io.codes.concordance import read_concordance
from svmtree._io.codes.sheet import ListFile
from svmtree._io.options import ReadOptions
from svmtree._io.review.judgements import (
    Judgements,
    Vocabulary,
    list_known_titles,
    read_judgements,
)
from svmtree._io.review.record import SheetRecord
from svmtree._io.review.tabs import Tabs, read_tabs
from svmtree._tables.cells import text_cells
from svmtree._tables.code_book import CodeBook
from svmtree._tables.table import DataError, Table


class CodeOptions(NamedTuple):
    """The files that `svmtree train` takes beside the data."""

    codes: ListFile | None = None
    recode: ListFile | None = None
    corrections: Sequence[str] = ()


class Sheet(NamedTuple):
    table: Table  # The judged inputs, and last their labels.
    judged: Judgements
    is_current: bool  # Whether its codes are of the new list, and so are not recoded.
    record: SheetRecord | None


def read_sheets(
    lists: CodeOptions,
    reading: ReadOptions,
    target: str,
    labels: Collection[str],
    columns: Collection[str] | None,
) -> list[Sheet]:
    """Return each sheet's rows. `labels` and `columns` are those of any training table."""
    if not lists.corrections:
        return []
    recode = read_concordance(lists.recode, labels) if lists.recode else {}
    new = {code for label in labels for code in recode.get(label, [label])}
    book = read_code_book(lists.codes, new) if lists.codes else None
    sheets = []
    for path in lists.corrections:
        tabs = read_tabs(path, reading, target)
        known = list_known_titles(tabs)
        is_current = _is_of_new_list(tabs, known, recode, book)
        if is_current:
            classes = new if book else {*new, *known, *(c for own in recode.values() for c in own)}
            vocabulary = Vocabulary(book or CodeBook({}, {}), classes, book is not None)
        else:
            titles = (book.titles if book else {}) | dict.fromkeys(recode, "") | known
            parents = book.parents if book else {}
            vocabulary = Vocabulary(CodeBook(titles, parents), [*labels, *recode], book is not None)
        judged = read_judgements(tabs, target, vocabulary, reading.note, columns)
        own = {name: cells for name, cells in judged.table.columns.items() if name != target}
        table = replace(judged.table, columns=own | {target: text_cells(judged.labels)})
        sheets.append(Sheet(table, judged, is_current, tabs.record))
    return sheets


def _is_of_new_list(
    tabs: Tabs, known: dict[str, str], recode: dict[str, list[str]], book: CodeBook | None
) -> bool:
    """Tell by the codes and titles of the model that wrote the sheet, where the lists differ."""
    moved = {code for code, successors in recode.items() if successors != [code]}
    successors = {code for own in recode.values() for code in own}
    if not moved:
        return True
    if not known:  # A plain table of corrections is like the training rows.
        return False
    if book:
        for code in known.keys() & (moved | successors):
            if code not in book.titles or (
                code in moved and known[code] not in ("", book.titles[code])
            ):
                return False
        if any(known[code] for code in known.keys() & moved) or known.keys() & (
            successors - recode.keys()
        ):
            return True
    elif known.keys() & (moved - successors):
        return False
    if not known.keys() & moved:
        return tabs.record is not None or bool(known.keys() & (successors - recode.keys()))
    raise DataError(
        tabs.tables[0].source,
        "nothing shows whether its codes are of the old list or the new. Use `svmtree recode` on "
        "the old rows first, and then train without --recode.",
    )
