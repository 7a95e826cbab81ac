"""Evaluate a model on rows that a Python caller holds."""

from typing import Any, cast

import numpy as np

from svmtree._inspection.against import Answers
from svmtree._inspection.evaluation import Evaluation, results_per_row
from svmtree._inspection.view import ModelView
from svmtree._model.guarantees import CodeList
from svmtree._model.predictor import Predictor
from svmtree._tables.cells import text_cells
from svmtree._tables.labels import match_labels
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.arrays import Array, InputData, batch_slices
from svmtree._utils.checks import remap_row_numbers

_MOST_RESULTS = 1 << 21  # At a time.


def evaluate_rows(
    predictor: Predictor, X: InputData, y: InputData, keep_rows: int = 0
) -> tuple[Evaluation, Array, Answers]:
    """Return the results, the numbers of the rows that have a label, and the answers on those."""
    view = ModelView(predictor)
    table = predictor.encoder.align(X) if isinstance(predictor.encoder, TableEncoder) else None
    features = view.encode(table or X)
    truth = match_labels(y, predictor.classes_, features.shape[0])
    given = np.asarray(y, object).ravel()
    rows = np.flatnonzero(text_cells(given) != "")
    unseen: dict[Any, int] = {}
    for row in rows[truth[rows] == view.tree.n_classes]:
        truth[row] += unseen.setdefault(given[row], len(unseen))
    found = Evaluation(view, keep_rows)
    found.labels = [*view.labels, *unseen]
    guesses = []
    for part in batch_slices(rows.size, _MOST_RESULTS / results_per_row(view.tree.n_classes)):
        own = rows[part]
        with predictor.encoder.naming_errors(), remap_row_numbers(own):
            cells = table.rows(own) if table else None
            guesses.append(found.add(features[own], truth[own], cells, own, "row"))
    return found, rows, Answers(truth[rows], np.concatenate(guesses), found.labels)


def stored_code_list(predictor: Predictor) -> CodeList:
    book = predictor.code_book
    paths = book.list_paths(list(map(str, predictor.classes_))) if book else None
    return CodeList.build(predictor.classes_, cast(Any, paths))
