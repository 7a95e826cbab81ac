"""The `svmtree calibrate` command: base a model's promises on fresh labelled rows."""

import argparse
import contextlib
import sys
from typing import cast

import numpy as np

from svmtree._cli import console, flags
from svmtree._cli.model_input import UNLABELLED, ModelInput
from svmtree._estimators.base import set_ensemble
from svmtree._estimators.persistence import load, write_model
from svmtree._inspection.segments import read_groups
from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import MOST_ROWS, HeldOut
from svmtree._tables.table import DataError, locate_errors
from svmtree._trust import promises, recalibration
from svmtree._utils.text import format_count, format_table

EXAMPLES = ["birds.model fresh.csv -o birds.model"]

_LEVELS = (0.9, 0.95, 0.98, 0.99)  # The precisions for which the summary gives the rows answered.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    flags.add_model_and_data(parser)


def run(arguments: argparse.Namespace) -> None:
    with console.open_product(arguments.output, [arguments.data], ".model") as file:
        ensemble, summary = calibrate_on_file(flags.open_model_input(arguments))
        model = load(arguments.model)
        set_ensemble(model, ensemble)
        write_model(model, file)
    print(summary, file=sys.stderr if arguments.output == "-" else sys.stdout)


def calibrate_on_file(model_input: ModelInput) -> tuple[Ensemble, str]:
    """Return the ensemble calibrated on the file's labelled rows, and a summary of its promises."""
    old = model_input.predictor.ensemble
    source, parts = _judge_file(model_input)
    n_rows = sum(part.known.size for part in parts)
    n_copies = sum(part.n_copies for part in parts)
    if not n_copies and not any((part.judged.truth >= 0).any() for part in parts):
        raise DataError(source, "no row has a label that the model knows.")
    if n_rows < recalibration.LEAST_ROWS:
        needed = f"at least {recalibration.LEAST_ROWS} labelled rows, and better some hundreds"
        cause = f"calibrating needs {needed}, but there are {n_rows}"
        besides = f" besides the {n_copies:,} that the model was trained on" if n_copies else ""
        raise DataError(source, f"{cause}{besides}.")
    ensemble = recalibration.with_fresh_rows(old, parts)
    record = ensemble.held_out
    replaced = old.held_out
    # If that record is untouched, the fresh rows went to the one for known sources.
    if record is replaced and ensemble.known and old.known:
        record = ensemble.known.held_out
        replaced = old.known.held_out
    record = cast(HeldOut, record)
    summary = f"Calibrated on {format_count(min(MOST_ROWS, n_rows), 'row')}."
    if n_copies:
        summary += f" {recalibration.describe_copies(n_copies)}"
    if replaced and replaced.truth.size > 2 * record.truth.size:
        summary += (
            f" They replace {replaced.truth.size:,} held-out rows, so it may now answer fewer."
        )
    shares = []
    for level in _LEVELS:
        with contextlib.suppress(ValueError):  # There are too few rows for it.
            selector = promises.Selector(ensemble, level, model_input.read_code_list(None))
            shares.append([f"{level:.0%}", f"{selector.share_answered(record):.0%}"])
    if shares:
        summary += "\n\n" + format_table([["Precision", "Rows answered"], *shares], ">>")
    return ensemble, summary


def _judge_file(model_input: ModelInput) -> tuple[str, list[recalibration.FreshRows]]:
    """Return the file's name, and the model's answers on the labelled rows of each piece."""
    predictor = model_input.predictor
    parts = []
    for piece in model_input.pieces():
        truth = model_input.truth(piece, {})
        rows = np.flatnonzero(truth != UNLABELLED)
        if rows.size:
            table = piece.table.rows(rows)
            with locate_errors(table, predictor.encoder.feature_names):
                given = piece.batch.take(rows), truth[rows], read_groups(predictor, table)
                parts.append(recalibration.judge_rows(predictor.ensemble, *given, predictor.n_jobs))
    return piece.table.source, parts
