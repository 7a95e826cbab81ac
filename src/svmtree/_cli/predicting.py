"""Turn predictions into columns of text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svmtree._cli.model_input import ModelInput
from svmtree._preprocessing.cells import as_text
from svmtree._preprocessing.table import Table, named_columns
from svmtree._utils.arrays import Array

Columns = list[tuple[str, list[str]]]  # Each column's heading and cells.


class Extras(NamedTuple):
    """The columns to write beside the prediction, named as the flags of `svmtree predict` are."""

    keep: Sequence[str] = ()
    probabilities: bool = False
    top: int | None = None
    confidence: float | None = None


def predict_columns(model_input: ModelInput, extras: Extras) -> Iterator[Columns]:
    """Yield the output's columns for one piece of the file after another."""
    labels = np.array(model_input.labels, object)
    full_rows = extras.probabilities or extras.confidence
    for piece in model_input.pieces(
        labels.size if full_rows else min(labels.size, extras.top or 1)
    ):
        best = model_input.rank_piece(piece, extras.top or 1)
        columns = copy_columns(piece.table, extras.keep, "prediction")
        columns.append(("prediction", labels[best.classes[:, 0]].tolist()))
        for k in range(best.classes.shape[1] if extras.top else 0):
            columns.append((f"top{k + 1}", labels[best.classes[:, k]].tolist()))
            columns.append(
                (f"top{k + 1}_probability", _format_probabilities(best.probabilities[:, k]))
            )
        if full_rows:
            scores = model_input.predict_piece(piece, lambda scores: scores)
            columns += _make_extra_columns(model_input, scores, labels, extras)
        yield columns


def copy_columns(table: Table, names: Sequence[str], result: str) -> Columns:
    """Return the named columns as text, or without `names` the table's identifier columns.

    A column called `result` gets the suffix "_given", to leave that heading free.
    """
    # Rows from a folder can be told apart only by their file.
    identifiers = [name for name, role in table.declared.items() if role == "identifier"]
    return [
        (name + "_given" * (name == result), as_text(table.column(name)).tolist())
        for name in named_columns(table, names) or identifiers
    ]


def _make_extra_columns(
    model_input: ModelInput, scores: Array, labels: Array, extras: Extras
) -> Columns:
    """Return the columns for --confidence and --probabilities."""
    ensemble, columns = model_input.predictor.ensemble, []
    p = ensemble.probabilities(scores)
    if extras.confidence:
        groups = ensemble.groups(scores, extras.confidence, np.arange(labels.size))
        totals = np.array([p[row, group].sum() for row, group in enumerate(groups)])
        columns.append(("group", [" | ".join(labels[group]) for group in groups]))
        columns.append(("group_probability", _format_probabilities(totals)))
    if extras.probabilities:
        columns += zip(
            ("probability_" + labels).tolist(), map(_format_probabilities, p.T), strict=True
        )
    return columns


def _format_probabilities(probabilities: Array) -> list[str]:
    return [f"{value:.6g}" for value in probabilities.tolist()]
