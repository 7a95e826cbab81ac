"""The `svmtree evaluate` command, and the pass over a file that `explain` and `report` share."""

import argparse

import numpy as np

from svmtree._cli import console, flags
from svmtree._cli.model_input import UNLABELLED, ModelInput, Piece
from svmtree._inspection import summaries
from svmtree._inspection.tally import Evaluation, Tally
from svmtree._model.ranking import Ranking
from svmtree._tables.cells import as_text
from svmtree._tables.table import DataError
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.csr import stack_rows
from svmtree._utils.text import format_count, format_list, shorten

EXAMPLES = ["birds.model test.csv", "birds.model test.csv --json"]

ALL_ROWS = 1 << 60  # As `keep_rows`, more than any file has.
# The surest mistakes that the report lists, and the cells of each: few enough to read through.
_MISTAKES = 20
_CELLS_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write JSON, with shares from 0 to 1")
    flags.add_parents(parser.add_argument)
    flags.add_model_and_data(parser)


def run(arguments: argparse.Namespace) -> None:
    model_input = flags.open_model_input(arguments)
    codes = model_input.read_code_list(arguments.parents)
    found = evaluate_file(model_input)
    figures = found.tally.figures(found.labels)
    if arguments.parents:
        figures["levels"] = found.tally.levels(codes)
    if arguments.json:
        console.print_json(figures)
    else:
        print(summaries.format_evaluation(figures))


def evaluate_file(model_input: ModelInput, keep_rows: int = 0) -> Evaluation:
    """Return the model's results on the labelled rows, which are read a piece at a time.

    The result also holds the features and true classes of a random `keep_rows` of them.
    """
    tally = Tally()
    unlabelled = 0
    unseen: dict[str, int] = {}
    kept = _Reservoir(keep_rows)
    mistakes = list[Content]()
    for piece in model_input.pieces():
        truth = model_input.truth(piece, unseen)
        rows = (truth != UNLABELLED).nonzero()[0]
        best = model_input.rank_piece(piece, 1)
        tally.add(truth[rows], best.classes[rows, 0], best.probabilities[rows, 0])
        mistakes = _keep_surest(mistakes, piece, truth, best)
        unlabelled += truth.size - rows.size
        kept.add(piece.X[rows], truth[rows])
    source = piece.table.source
    note = model_input.reading.note
    if not tally.pairs:
        raise DataError(source, "no row has a label.")
    if unlabelled:
        note(f"{source}: left out {format_count(unlabelled, 'row')} without a label.")
    if unseen:
        unknown = format_list(list(map(repr, unseen)))
        note(f"{source}: labels that the model lacks count as errors: {unknown}.")
    X, classes, _ = kept.thin()
    return Evaluation(tally, [*model_input.labels, *unseen], X, classes, mistakes)


def _keep_surest(
    mistakes: list[Content], piece: Piece, truth: Array, best: Ranking
) -> list[Content]:
    """Return the most confident mistakes so far, each with the first cells that the model read."""
    classes = best.classes[:, 0]
    p = best.probabilities[:, 0]
    table = piece.table
    wrong = np.flatnonzero((truth != UNLABELLED) & (truth != classes))
    names = [name for name in table.columns if name in piece.used][:_CELLS_SHOWN]
    new = [
        {
            "place": f"{table.unit} {table.lines[row]}",
            "label": int(truth[row]),
            "prediction": int(classes[row]),
            "probability": float(p[row]),
            "cells": [
                [shorten(n), shorten(as_text(table.columns[n][[row]])[0][:2000], 200)]
                for n in names
            ],
        }
        for row in wrong[(-p[wrong]).argsort(kind="stable")[:_MISTAKES]]
    ]
    return sorted(mistakes + new, key=lambda each: -each["probability"])[:_MISTAKES]


class _Reservoir:
    """Keeps a random sample of the rows that stream past, in their order."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rng = np.random.default_rng(0)
        self._parts: list[tuple[Matrix, Array, Array]] = []

    def add(self, X: Matrix, classes: Array) -> None:
        self._parts.append((X, classes, self._rng.random(classes.size)))
        # Thinning copies the whole sample, so it waits until there is twice as much.
        if sum(keys.size for _, _, keys in self._parts) > 2 * self._size:
            self._parts = [self.thin()]

    def thin(self) -> tuple[Matrix, Array, Array]:
        """Return the sample's features, classes and random keys."""
        matrices, class_parts, key_parts = zip(*self._parts, strict=True)
        classes = np.concatenate(class_parts)
        keys = np.concatenate(key_parts)
        rows = np.sort(keys.argsort()[: self._size])
        return stack_rows(matrices)[rows], classes[rows], keys[rows]
