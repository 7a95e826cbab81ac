"""The `svmtree evaluate` command, and the pass over a file that `explain` and `report` share."""

import argparse
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from svmtree._cli import console, flags
from svmtree._cli.model_input import UNLABELLED, ModelInput, Piece
from svmtree._inspection.against import Answers, Contender, compare_answers
from svmtree._inspection.evaluation import Evaluation, results_per_row
from svmtree._inspection.monitoring import Monitor
from svmtree._inspection.scores_text import format_estimate, format_evaluation
from svmtree._inspection.segments import Segments
from svmtree._inspection.view import ModelView
from svmtree._serving.predictor import Predictor
from svmtree._tables.table import DataError, locate_errors
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count, format_list

EXAMPLES = [
    "birds.model test.csv",
    "birds.model test.csv --json",
    "birds.model test.csv --by site",
    "birds.model unlabelled.csv",
    "new.model test.csv --against old.model",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write JSON, with shares from 0 to 1")
    parser.add_argument("--against", metavar="OLD", help="compare with this model, row by row")
    flags.add_segments(parser)
    flags.add_parents(parser.add_argument)
    flags.add_model_and_data(parser)
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    if arguments.against and arguments.data == "-":
        arguments.refuse("--against reads DATA twice, so that must be a file")
    model_input = flags.open_model_input(arguments)
    old = Predictor.load(arguments.against) if arguments.against else None
    codes = model_input.read_code_list(arguments.parents)
    pieces: Iterator[Piece] = _read_pieces(model_input)
    first = next(pieces)
    pieces = itertools.chain([first], pieces)
    if not (model_input.has_labels(first) or old or arguments.by):
        figures = _monitor_pieces(model_input.predictor, pieces)
        text = format_estimate(figures)
    else:
        found = start_evaluation(model_input, 0, arguments.by)
        # Only a comparison keeps anything of every row.
        judged = [each for each in _judge_pieces(model_input, pieces, found) if old]
        figures = found.figures(codes)
        if old:
            figures["against"] = _compare_with(replace(model_input, predictor=old), found, judged)
        text = format_evaluation(figures, found.view.describe)
    if arguments.json:
        console.print_json(figures)
    else:
        print(text)


def start_evaluation(model_input: ModelInput, keep_rows: int, by: str | None) -> Evaluation:
    predictor = model_input.predictor
    segments = Segments(by, predictor, model_input.dates) if by else None
    return Evaluation(ModelView(predictor), keep_rows, segments)


def evaluate_file(model_input: ModelInput, keep_rows: int = 0, by: str | None = None) -> Evaluation:
    """Return the model's results on the labelled rows, with a random `keep_rows` of them."""
    found = start_evaluation(model_input, keep_rows, by)
    for _ in _judge_pieces(model_input, _read_pieces(model_input), found):
        pass
    return found


def _read_pieces(model_input: ModelInput) -> Iterator[Piece]:
    return model_input.pieces(results_per_row(len(model_input.labels)))


def _monitor_pieces(predictor: Predictor, pieces: Iterable[Piece]) -> Content:
    monitor = Monitor(predictor)
    for piece in pieces:
        monitor.add_cells(piece.table, piece.schema)
        with locate_errors(piece.table, predictor.encoder.feature_names):
            monitor.add_features(piece.X)
    return monitor.figures()


def _compare_with(old: ModelInput, new: Evaluation, judged: list[tuple[Array, Answers]]) -> Content:
    """Only rows that both models take for labelled are compared."""
    before = start_evaluation(old, 0, None)
    quiet = replace(old, reading=old.reading._replace(note=lambda _: None))
    both = judged, list(_judge_pieces(quiet, _read_pieces(quiet), before))
    numbers = [np.concatenate([rows for rows, _ in own]) for own in both]
    rows, *places = np.intersect1d(*numbers, return_indices=True)  # type: ignore[call-overload]
    contenders = [
        Contender(Answers.join([answers for _, answers in own]).take(kept), found.labels)
        for own, kept, found in zip(both, places, (new, before), strict=True)
    ]
    return compare_answers(contenders[0], contenders[1], rows)


def _judge_pieces(
    model_input: ModelInput, pieces: Iterable[Piece], found: Evaluation
) -> Iterator[tuple[Array, Answers]]:
    """Add each piece to `found`, and yield its labelled rows' numbers and the answers on them."""
    passed = 0
    unlabelled = 0
    unseen: dict[str, int] = {}
    for piece in pieces:
        found.monitor.add_cells(piece.table, piece.schema)
        truth = model_input.truth(piece, unseen)
        rows = np.flatnonzero(truth != UNLABELLED)
        if rows.size:
            yield passed + rows + 1, _judge_piece(found, piece, truth, rows)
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


def _judge_piece(found: Evaluation, piece: Piece, truth: Array, rows: Array) -> Answers:
    table = piece.model_table.rows(rows)
    whole = piece.table.rows(rows)
    with locate_errors(table, found.view.predictor.encoder.feature_names):
        return found.add(piece.X[rows], truth[rows], table, whole, table.lines, table.unit)
