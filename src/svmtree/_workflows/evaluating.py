"""Judge a model on a labelled file."""

from typing import Any, NamedTuple

import numpy as np

from svmtree._columns.table import DataError
from svmtree._runtime.arrays import Array
from svmtree._runtime.csr import stacked
from svmtree._text import counted, listing
from svmtree._views.tally import Tally
from svmtree._workflows.applying import UNLABELLED, Application


class Evaluation(NamedTuple):
    tally: Tally
    labels: list[str]  # The model's, and then those that only the file has.
    X: Any  # With `truth`, the labelled rows, if they were asked for.
    truth: Array


def evaluated(application: Application, keep_rows: bool = False) -> Evaluation:
    model, tally, unlabelled = application.model._model, Tally(), 0
    strangers: dict[str, int] = {}
    kept: list[tuple[Any, Array]] = []
    for piece in application.pieces():
        truth = application.truth(piece, strangers)
        rows = (truth != UNLABELLED).nonzero()[0]
        p = application.answers(piece, model.probabilities)[rows]
        tally.add(truth[rows], p.argmax(1), p.max(1))
        unlabelled += truth.size - rows.size
        kept += [(piece.X[rows], truth[rows])] * keep_rows
    if not tally.pairs:
        raise DataError(piece.table.source, "no row has a label.")
    if unlabelled:
        application.reading.note(
            f"{piece.table.source}: left out {counted(unlabelled, 'row')} without a label."
        )
    if strangers:
        unknown = listing(list(map(repr, strangers)))
        application.reading.note(
            f"{piece.table.source}: labels that the model lacks count as errors: {unknown}."
        )
    if not keep_rows:
        return Evaluation(tally, [*application.labels, *strangers], None, np.empty(0))
    parts, truths = zip(*kept, strict=True)
    X = stacked(parts)
    return Evaluation(tally, [*application.labels, *strangers], X, np.concatenate(truths))
