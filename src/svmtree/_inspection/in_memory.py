"""Evaluate a model on rows that a Python caller holds."""

from typing import Any, cast

import numpy as np

from svmtree._inspection.against import Answers, Contender
from svmtree._inspection.evaluation import Evaluation, results_per_row
from svmtree._inspection.monitoring import Monitor
from svmtree._inspection.segments import Segments
from svmtree._inspection.view import ModelView
from svmtree._serving.predictor import Predictor
from svmtree._tables.cells import text_cells
from svmtree._tables.frames import as_table
from svmtree._tables.labels import match_labels
from svmtree._tables.table import Table
from svmtree._tables.table_encoder import TableEncoder
from svmtree._trust.guarantees import CodeList
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, InputData, Matrix, batch_slices
from svmtree._utils.checks import remap_row_numbers

_MOST_RESULTS = 1 << 21  # At a time.


def evaluate_rows(
    predictor: Predictor, X: InputData, y: InputData, keep_rows: int = 0, by: str | None = None
) -> tuple[Evaluation, Array, Contender]:
    """Return the results, the numbers of the rows that have a label, and the answers on those."""
    view = ModelView(predictor)
    table, features = _read_rows(predictor, X)
    whole = table or (as_table(X) if by else None)
    truth = match_labels(y, predictor.classes_, features.shape[0])
    given = np.asarray(y, object).ravel()
    rows = np.flatnonzero(text_cells(given) != "")
    unseen: dict[Any, int] = {}
    for row in rows[truth[rows] == view.tree.n_classes]:
        truth[row] += unseen.setdefault(given[row], len(unseen))
    found = Evaluation(view, keep_rows, Segments(by, predictor) if by else None)
    if table:
        found.monitor.add_cells(table)
    found.labels = [*view.labels, *unseen]
    if not rows.size:
        raise ValueError("No row has a label. Leave y out for what can be said without any.")
    answers = []
    for part in batch_slices(rows.size, _MOST_RESULTS / results_per_row(view.tree.n_classes)):
        own = rows[part]
        with predictor.encoder.naming_errors(), remap_row_numbers(own):
            cells = whole.rows(own) if whole else None
            answers.append(found.add(features[own], truth[own], table and cells, cells, own, "row"))
    return found, rows, Contender(Answers.join(answers), found.labels)


def monitor_rows(predictor: Predictor, X: InputData) -> Content:
    """Return what can be said of rows without their labels."""
    table, features = _read_rows(predictor, X)
    monitor = Monitor(predictor)
    if table:
        monitor.add_cells(table)
    with predictor.encoder.naming_errors():
        monitor.add_features(features)
    return monitor.figures()


def _read_rows(predictor: Predictor, X: InputData) -> tuple[Table | None, Matrix]:
    """Drift draws no warning here, since it is part of the result."""
    encoder = predictor.encoder
    if not isinstance(encoder, TableEncoder):
        return None, encoder.transform(X)
    table = encoder.align(X)
    return table, encoder.encode(encoder.parse(table))


def stored_code_list(predictor: Predictor) -> CodeList:
    book = predictor.code_book
    paths = book.list_paths(list(map(str, predictor.classes_))) if book else None
    return CodeList.build(predictor.classes_, cast(Any, paths))
