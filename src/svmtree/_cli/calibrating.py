"""Calibrate a model's promises on a labelled file."""

import contextlib

import numpy as np

from svmtree._cli.model_input import UNLABELLED, ModelInput
from svmtree._model import trust
from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import MOST_ROWS
from svmtree._preprocessing.table import DataError, locate_errors
from svmtree._utils.text import format_count, format_table

_LEVELS = (0.9, 0.95, 0.98, 0.99)
_LEAST_ROWS = 19  # For sets at 95%. Fewer would only spoil the record that the model has.


def calibrate_on_file(model_input: ModelInput) -> tuple[Ensemble, str]:
    """Return the ensemble calibrated on the file's labelled rows, and a summary of its promises."""
    predictor, parts = model_input.predictor, []
    for piece in model_input.pieces():
        truth = model_input.truth(piece, {})
        if (rows := np.flatnonzero(truth != UNLABELLED)).size:
            with locate_errors(piece.table.rows(rows), predictor.encoder.feature_names):
                given = piece.X[rows], truth[rows]
                parts.append(trust.rank_fresh_rows(predictor.ensemble, *given, predictor.n_jobs))
    source, n_rows = piece.table.source, min(MOST_ROWS, sum(truth.size for _, truth in parts))
    if not any((truth >= 0).any() for _, truth in parts):
        raise DataError(source, "no row has a label that the model knows.")
    if n_rows < _LEAST_ROWS:
        needed = f"at least {_LEAST_ROWS} labelled rows, and better some hundreds"
        raise DataError(source, f"calibrating needs {needed}, but there are {n_rows}.")
    ensemble, shares = trust.with_fresh_rows(predictor.ensemble, parts), []
    for level in _LEVELS:
        with contextlib.suppress(ValueError):  # There are too few rows for it.
            selector = trust.Selector(ensemble, level, model_input.read_code_list(None))
            shares.append([f"{level:.0%}", f"{selector.share_answered:.0%}"])
    summary = f"Calibrated on {format_count(n_rows, 'row')}."
    if (old := predictor.ensemble.held_out) and old.truth.size > 2 * n_rows:
        summary += f" They replace {old.truth.size:,} held-out rows, so it may now answer fewer."
    table = format_table([["Precision", "Rows answered"], *shares], ">>")
    return ensemble, f"{summary}\n\n{table}" if shares else summary
