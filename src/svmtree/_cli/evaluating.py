"""Judge a model on a labelled file."""

import numpy as np

from svmtree._cli.model_input import UNLABELLED, ModelInput
from svmtree._inspection.tally import Evaluation, Tally
from svmtree._preprocessing.table import DataError
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.csr import stack_rows
from svmtree._utils.text import format_count, format_list


def evaluate_file(model_input: ModelInput, keep_rows: bool = False) -> Evaluation:
    """Return the model's results on the labelled rows, which are read a piece at a time.

    With `keep_rows`, the result also holds those rows' features and true classes.
    """
    ensemble, tally, unlabelled = model_input.predictor.ensemble, Tally(), 0
    unseen: dict[str, int] = {}
    kept: list[tuple[Matrix, Array]] = []
    for piece in model_input.pieces():
        truth = model_input.truth(piece, unseen)
        rows = (truth != UNLABELLED).nonzero()[0]
        p = model_input.predict_piece(piece, ensemble.probabilities)[rows]
        tally.add(truth[rows], p.argmax(1), p.max(1))
        unlabelled += truth.size - rows.size
        kept += [(piece.X[rows], truth[rows])] * keep_rows
    if not tally.pairs:
        raise DataError(piece.table.source, "no row has a label.")
    if unlabelled:
        model_input.reading.note(
            f"{piece.table.source}: left out {format_count(unlabelled, 'row')} without a label."
        )
    if unseen:
        unknown = format_list(list(map(repr, unseen)))
        model_input.reading.note(
            f"{piece.table.source}: labels that the model lacks count as errors: {unknown}."
        )
    labels = [*model_input.labels, *unseen]
    if not keep_rows:
        return Evaluation(tally, labels, None, np.empty(0))
    parts, truths = zip(*kept, strict=True)
    return Evaluation(tally, labels, stack_rows(parts), np.concatenate(truths))
