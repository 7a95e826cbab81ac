"""The `svmtree evaluate` command, and the pass over a file that `explain` and `report` share."""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmtree._cli import console, flags
from svmtree._cli.model_input import UNLABELLED, ModelInput, Piece
from svmtree._inspection.against import Answers, compare_answers
from svmtree._inspection.evaluation import Evaluation, results_per_row
from svmtree._inspection.scores_text import format_evaluation
from svmtree._inspection.view import ModelView
from svmtree._model.predictor import Predictor
from svmtree._tables.table import DataError, locate_errors
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count, format_list

EXAMPLES = [
    "birds.model test.csv",
    "birds.model test.csv --json",
    "new.model test.csv --against old.model",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write JSON, with shares from 0 to 1")
    parser.add_argument("--against", metavar="OLD", help="compare with this model, row by row")
    flags.add_parents(parser.add_argument)
    flags.add_model_and_data(parser)
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    if arguments.against and arguments.data == "-":
        arguments.refuse("--against reads DATA twice, so that must be a file")
    model_input = flags.open_model_input(arguments)
    old = Predictor.load(arguments.against) if arguments.against else None
    codes = model_input.read_code_list(arguments.parents)
    found = Evaluation(ModelView(model_input.predictor))
    # Only a comparison keeps anything of every row.
    answers = [each for each in _judge_pieces(model_input, found) if old]
    figures = found.figures(codes)
    if old:
        rows, truth, guesses = map(np.concatenate, zip(*answers, strict=True))
        before = _answer_rows(replace(model_input, predictor=old), rows)
        figures["against"] = compare_answers(Answers(truth, guesses, found.labels), before, rows)
    if arguments.json:
        console.print_json(figures)
    else:
        print(format_evaluation(figures, found.view.describe))


def evaluate_file(model_input: ModelInput, keep_rows: int = 0) -> Evaluation:
    """Return the model's results on the labelled rows, with a random `keep_rows` of them."""
    found = Evaluation(ModelView(model_input.predictor), keep_rows)
    for _ in _judge_pieces(model_input, found):
        pass
    return found


def _judge_pieces(model_input: ModelInput, found: Evaluation) -> Iterator[tuple[Array, ...]]:
    """Add each piece to `found`, and yield its labelled rows' numbers, classes and predictions."""
    passed = 0
    unlabelled = 0
    unseen: dict[str, int] = {}
    for piece in model_input.pieces(results_per_row(len(model_input.labels))):
        truth = model_input.truth(piece, unseen)
        rows = np.flatnonzero(truth != UNLABELLED)
        if rows.size:
            yield passed + rows + 1, truth[rows], _judge_piece(found, piece, truth, rows)
        unlabelled += truth.size - rows.size
        passed += truth.size
    source = piece.table.source
    note = model_input.reading.note
    if not found.tally.pairs:
        raise DataError(source, "no row has a label.")
    if unlabelled:
        note(f"{source}: left out {format_count(unlabelled, 'row')} without a label.")
    if unseen:
        unknown = format_list(list(map(repr, unseen)))
        note(f"{source}: labels that the model lacks count as errors: {unknown}.")
    found.labels = [*model_input.labels, *unseen]
    found.shown = piece.shown


def _judge_piece(found: Evaluation, piece: Piece, truth: Array, rows: Array) -> Array:
    table = piece.model_table.rows(rows)
    with locate_errors(table, found.view.predictor.encoder.feature_names):
        return found.add(piece.X[rows], truth[rows], table, table.lines, table.unit)


def _answer_rows(model_input: ModelInput, rows: Array) -> Answers:
    """Return a model's answers on some rows of the file, which are numbered from 1."""
    unseen: dict[str, int] = {}
    parts = [
        (model_input.truth(piece, unseen), model_input.rank_piece(piece, 1).classes[:, 0])
        for piece in model_input.pieces()
    ]
    truth, guesses = map(np.concatenate, zip(*parts, strict=True))
    return Answers(truth[rows - 1], guesses[rows - 1], [*model_input.labels, *unseen])
