"""The `svmtree suggest` command: pick the rows most worth labelling, ready to be filled in."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from svmtree._cli import console, flags
from svmtree._cli.model_input import UNLABELLED, ModelInput, Piece
from svmtree._inspection.explain.uncertainty import Picker
from svmtree._inspection.view import ModelView
from svmtree._io.spreadsheets import SUGGESTIONS
from svmtree._io.writers import Columns
from svmtree._model.ensemble import BestClasses
from svmtree._tables.cells import as_text
from svmtree._tables.table import Block, DataError, Table, locate_errors, stack_tables
from svmtree._utils.arrays import Array
from svmtree._utils.text import escape_controls, format_count

EXAMPLES = [
    "birds.model new.csv -n 50 -o round1.csv",
    "birds.model new.csv --exclude round1.csv -o round2.csv",
]

_CANDIDATES = 3  # The most probable labels that are offered with each row.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_and_data(parser)
    add = flags.add_table_output(parser)
    add("-n", type=flags.count, default=50, metavar="ROWS", help="how many (default: 50)")
    add(
        "--exclude",
        metavar="FILE",
        action="append",
        default=[],
        help="pass over the rows that have a label in this file; may be repeated",
    )


def run(arguments: argparse.Namespace) -> None:
    inputs = [arguments.data, arguments.model, *arguments.exclude]
    with console.open_table(arguments, inputs) as out:
        found = suggest_rows(flags.open_model_input(arguments), arguments.n, arguments.exclude)
        if found.table.indexed:
            out.write_libsvm(found.to_libsvm_lines())
        else:
            out.write(found.to_columns())


class Suggestions(NamedTuple):
    """The rows to label, the label column's name, and each row's most probable labels as text."""

    table: Table
    target: str
    candidates: list[str]

    def to_columns(self) -> Columns:
        """Return the output's columns. The label comes last, and is empty."""
        names = [name for name in self.table.names if name != self.target]
        kept = [(name, as_text(self.table.column(name)).tolist()) for name in names]
        return [*kept, (SUGGESTIONS, self.candidates), (self.target, [""] * len(self.table))]

    def to_libsvm_lines(self) -> Iterator[str]:
        """Yield the rows in LIBSVM format, with "?" as label and the candidates as a comment."""
        matrix = cast(Block, self.table.block).matrix
        for row, candidates in enumerate(self.candidates):
            own = matrix[[row]]
            pairs = (f"{i}:{v!r}" for i, v in zip(own.indices, own.data.tolist(), strict=True))
            yield f"? {' '.join(pairs)} # {escape_controls(candidates)}\n"


def suggest_rows(model_input: ModelInput, count: int, labelled: Sequence[str]) -> Suggestions:
    """Return up to `count` rows to label next, the most useful first.

    Rows that have a label, here or in the files `labelled`, are passed over.
    """
    known = (
        piece.X[_has_label(other, piece)]
        for other in (replace(model_input, path=path) for path in labelled)
        for piece in other.pieces()
    )
    view = ModelView(model_input.predictor)
    picker = Picker(view, count, known)
    table, numbers, target = _offer_rows(model_input, picker)
    picks, X = picker.pick_batch()
    if not picks.size:
        raise DataError(table.source, "every row has a label already. Empty or drop the labels.")
    if picks.size < count:
        model_input.reading.note(
            f"{table.source}: only {format_count(picks.size, 'distinct row')} had no label."
        )
    picked = table.rows(numbers.searchsorted(picks))
    best = view.predict_in_batches(X, BestClasses(_CANDIDATES, flat=False))
    labels = np.array(model_input.labels, object)[best]
    return Suggestions(picked, target or "label", list(map(" | ".join, labels)))


def _offer_rows(model_input: ModelInput, picker: Picker) -> tuple[Table, Array, str | None]:
    """Offer the file's unlabelled rows to the picker.

    Return the rows that it may still choose, their numbers, and the label column's name.
    """
    held: list[Table] = []
    numbers = np.empty(0, np.int64)
    passed = 0
    for piece in model_input.pieces():
        free = (~_has_label(model_input, piece)).nonzero()[0]
        table = piece.table.rows(free)
        numbers = np.append(numbers, passed + free)
        with locate_errors(table, model_input.predictor.encoder.feature_names):
            running = picker.offer(piece.X[free], passed + free) if free.size else numbers
        held = [stack_tables([*held, table]).rows(numbers.searchsorted(running))]
        numbers = running
        passed += len(piece.table)
    return held[0], numbers, piece.target


def _has_label(model_input: ModelInput, piece: Piece) -> Array:
    if piece.target not in piece.table.names:
        return np.zeros(len(piece.table), bool)
    return model_input.truth(piece, {}) != UNLABELLED
