"""What the commands that write review sheets share: their inputs, keys and record."""

import re

import numpy as np

from svmtree._cli.model_input import ModelInput, Piece
from svmtree._io.review.record import (
    CORRECTION,
    RecordedColumn,
    SheetRecord,
    heads_corrections,
    make_keys,
)
from svmtree._io.writers import Columns, ToFill
from svmtree._tables.cells import as_text
from svmtree._tables.code_book import CodeBook
from svmtree._trust import promises
from svmtree._trust.guarantees import CodeList


def list_inputs(piece: Piece) -> Columns:
    """Return the columns that the model read, under the names by which `train` knows them."""
    names = [name for name in piece.table.names if name in piece.used]
    return [(name, as_text(piece.table.column(name)).tolist()) for name in names]


def list_keys(piece: Piece) -> list[str]:
    """Return a key that the rows with equal inputs share."""
    described = describe_columns(piece)
    cells = dict(list_inputs(piece))
    return make_keys(cells[name] for name, column in described.items() if column.is_key)


def describe_columns(piece: Piece) -> dict[str, RecordedColumn]:
    schema = piece.schema
    if schema.indexed:
        raise piece.table.fault("rows of a LIBSVM file have no columns that a sheet could show.")
    return {
        column.name: RecordedColumn(
            column.role,
            schema.shown_role(column) != "ignored",
            column.mark or piece.table.decimal or schema.decimal,
            column.order,
        )
        for column in schema.used
    }


def start_record(model_input: ModelInput, precision: float | None) -> SheetRecord:
    book = model_input.predictor.code_book
    titles = {label: book.titles.get(label, "") if book else "" for label in model_input.labels}
    return SheetRecord(titles=titles, precision=precision)


def join_sheet_columns(kept: Columns, inputs: Columns, results: Columns) -> Columns:
    """Return the kept columns, those that the model read, the one to fill in, and the results."""
    names = [name for name, _ in inputs]
    others = [(name, cells) for name, cells in kept if name.removesuffix("_given") not in names]
    # A kept column must not be read back as what a person typed.
    others = [(f"{n}_given" if heads_corrections(n) else n, cells) for n, cells in others]
    to_fill = (CORRECTION, ToFill([""] * len(inputs[0][1])))
    return [*others, *inputs, to_fill, *rename_results(results, names)]


def rename_results(results: Columns, taken: list[str]) -> Columns:
    return [(f"{name}_by_model" if name in taken else name, cells) for name, cells in results]


def add_titles(columns: Columns, book: CodeBook | None) -> Columns:
    """Return the columns, each of codes followed by one of their titles."""
    titled: Columns = []
    for name, cells in columns:
        titled.append((name, cells))
        if book and re.fullmatch(r"prediction|best_guess|top\d+|similar\d_label", name):
            titles = [book.titles.get(cell, "") for cell in cells]
            titled.append((f"{name.removesuffix('_label')}_title", titles))
    return titled


def make_selector(model_input: ModelInput, precision: float) -> promises.Selector | None:
    """Return the selector of full codes or, with a note, None if the model can promise nothing."""
    codes = CodeList.build(np.array(model_input.labels, object), None)
    selector = promises.Selector(model_input.predictor.ensemble, precision, codes)
    try:
        selector.answers_new_rows  # noqa: B018  (it finds the thresholds)
    except ValueError:
        model_input.note_once(
            f"the model has too few held-out rows to promise {100 * precision:g}%, so it answers "
            "none. Judge a sheet's whole audit, and train with it."
        )
        return None
    return selector
