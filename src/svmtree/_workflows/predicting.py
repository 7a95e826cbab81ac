"""Predictions as rows of text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svmtree._columns.table import as_text
from svmtree._runtime.arrays import Array
from svmtree._workflows.applying import Application, Piece
from svmtree._workflows.training import named_columns

Columns = list[tuple[str, list[str]]]


class Extras(NamedTuple):
    keep: Sequence[str] = ()
    probabilities: bool = False
    top: int | None = None
    confidence: float | None = None


def predictions(application: Application, extras: Extras) -> Iterator[Columns]:
    """The output's columns, each with its heading, for one piece of the file after another."""
    labels = np.array(application.labels, object)
    for piece in application.pieces():
        scores = application.answers(piece, lambda scores: scores)
        columns = [*_kept(piece, extras.keep), ("prediction", labels[scores.argmax(1)].tolist())]
        if any(extras[1:]):
            columns += _beyond_the_label(application, scores, labels, extras)
        yield columns


def _kept(piece: Piece, names: Sequence[str]) -> Columns:
    table = piece.table
    # Rows from a folder can be told apart only by their file.
    wanted = named_columns(table, names) or [
        n for n, role in table.declared.items() if role == "identifier"
    ]
    return [
        (name + "_given" * (name == "prediction"), as_text(table.column(name)).tolist())
        for name in wanted
    ]


def _beyond_the_label(
    application: Application, scores: Array, labels: Array, extras: Extras
) -> Columns:
    model, rows = application.model._model, np.arange(len(scores))
    p, columns = model.probabilities(scores), []
    for rank, classes in enumerate(
        (-scores).argsort(1, kind="stable")[:, : extras.top].T if extras.top else (), 1
    ):
        columns += [
            (f"top{rank}", labels[classes].tolist()),
            (f"top{rank}_probability", _figures(p[rows, classes])),
        ]
    if extras.confidence:
        groups = model.groups(scores, extras.confidence)
        columns.append(("group", [" | ".join(labels[group]) for group in groups]))
        columns.append(
            (
                "group_probability",
                _figures(np.array([p[row, g].sum() for row, g in enumerate(groups)])),
            )
        )
    if extras.probabilities:
        columns += [
            (f"probability_{label}", _figures(column))
            for label, column in zip(labels, p.T, strict=True)
        ]
    return columns


def _figures(probabilities: Array) -> list[str]:
    return [f"{value:.6g}" for value in probabilities.tolist()]
