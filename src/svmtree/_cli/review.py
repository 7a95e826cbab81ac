"""The review sheet: what `predict` adds for a person to check, and how `train` takes it back."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svmtree._cli.model_input import UNLABELLED, ModelInput, Piece
from svmtree._inspection.view import ModelView
from svmtree._io import readers
from svmtree._io.options import Expectation, ReadOptions
from svmtree._io.writers import Columns, ToFill
from svmtree._tables.cells import as_text, compose, text_cells
from svmtree._tables.code_book import CodeBook
from svmtree._tables.table import DataError, Table, loose_name, stack_tables
from svmtree._utils.csr import stack_rows
from svmtree._utils.text import format_count, format_list

CORRECTION = "correction"  # The columns before it are the row's own, and the rest are ours.
_SIMILAR = 3  # Rows that are shown with each.


def make_review_columns(piece: Piece, kept: Columns, results: Columns) -> Columns:
    """Return the kept columns, those that the model read, the one to fill in, and the results.

    Those that the model read keep their names, since `train` reads them again.
    """
    names = [name for name in piece.table.columns if name in piece.used]
    read = [(name, as_text(piece.table.column(name)).tolist()) for name in names]
    others = [(name, cells) for name, cells in kept if name.removesuffix("_given") not in names]
    ours = [(f"{name}_by_model" if name in names else name, cells) for name, cells in results]
    return [*others, *read, (CORRECTION, ToFill([""] * len(piece.table))), *ours]


class SimilarAnswers:
    """The labelled rows of a file, to be shown beside new rows that resemble them."""

    def __init__(self, model_input: ModelInput, path: str) -> None:
        # Its imports are slow, and most predictions never need them.
        from svmtree._inspection.explain.similar import SimilarRows

        source = replace(model_input, path=path)
        strangers: dict[str, int] = {}
        parts = []
        classes = []
        self._texts: list[str] = []
        for piece in source.pieces():
            truth = source.truth(piece, strangers)
            rows = np.flatnonzero(truth != UNLABELLED)
            parts.append(piece.X[rows])
            classes.append(truth[rows])
            self._texts += _describe_rows(piece.table.rows(rows), piece.used)
        if not self._texts:
            raise DataError(path, "no row has a label.")
        self._labels = np.array([*source.labels, *strangers], object)[np.concatenate(classes)]
        self._rows = SimilarRows(ModelView(source.predictor), stack_rows(parts))

    def make_columns(self, piece: Piece) -> Columns:
        columns: Columns = []
        for k, places in enumerate(self._rows.find(piece.X, _SIMILAR)[0].T, 1):
            columns.append((f"similar{k}", [self._texts[place] for place in places]))
            columns.append((f"similar{k}_label", self._labels[places].tolist()))
        return columns


def _describe_rows(table: Table, used: frozenset[str]) -> list[str]:
    """Return each row's cells in one line or, if it has very many, its place in the file."""
    columns = [as_text(cells).tolist() for name, cells in table.columns.items() if name in used]
    if not 0 < len(columns) <= 12:
        return [f"{table.unit} {line}" for line in table.lines]
    return [" | ".join(cells)[:1000] for cells in zip(*columns, strict=True)]


def read_corrections(paths: Sequence[str], reading: ReadOptions, target: str) -> list[Table]:
    """Return each file's rows, with a review sheet's corrections under the name `target`."""
    expected = Expectation(frozenset({CORRECTION, "prediction", loose_name(target)}))
    options = ReadOptions(header=True, expected=expected, note=reading.note)
    tables = []
    for path in paths:
        table = stack_tables(list(readers.read_pieces(path, options)))
        names = list(table.columns)
        if CORRECTION in names:
            own = [name for name in names[: names.index(CORRECTION)] if name != target]
            columns = {name: table.columns[name] for name in own}
            table = replace(table, columns=columns | {target: table.columns[CORRECTION]})
        else:
            table = table.rename({table.find(target): target})
        tables.append(table.rows(np.flatnonzero(as_text(table.columns[target]) != "")))
        if not len(tables[-1]):
            reading.note(f"{path}: no row has a correction. Was the sheet saved?")
    return tables


def look_up_corrections(sheet: Table, target: str, book: CodeBook) -> Table:
    """Return the sheet with codes for labels. A person may have typed a title, or both."""
    meanings: dict[str, set[str]] = {}
    for code in book.leaves:
        for spelling in book.titles[code], book.describe(code):
            meanings.setdefault(spelling.casefold(), set()).add(code)
    codes = []
    for row, cell in enumerate(as_text(sheet.columns[target]).tolist()):
        typed = compose(cell)
        found = {typed} if typed in book.titles else meanings.get(typed.casefold(), set())
        if not found:
            raise sheet.fault(f"the correction {typed!r} is not in the code list.", row)
        if len(found) > 1:
            raise sheet.fault(f"{typed!r} is the title of {format_list(sorted(found))}.", row)
        codes.append(found.pop())
    return replace(sheet, columns=sheet.columns | {target: text_cells(codes)})


def protect_corrections(path: str) -> None:
    """Raise if the file is a review sheet that someone has filled in."""
    if not os.path.isfile(path):
        return
    try:
        table = stack_tables(list(readers.read_pieces(path, ReadOptions(header=True))))
    except DataError:
        return  # It is no sheet of ours.
    count = np.count_nonzero(as_text(table.columns.get(CORRECTION, np.empty(0))) != "")
    if count:
        lost = format_count(int(count), "correction")
        raise DataError(path, f"its {lost} would be lost. Give -o another name.")
