"""The suspect rows of training files, as columns of text."""

from typing import cast

import numpy as np

from svmtree._cli.training_data import PreparedData
from svmtree._estimators.settling import gather_clues
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._inspection.suspects import find_suspects
from svmtree._inspection.view import ModelView
from svmtree._io.writers import Columns, Numbers
from svmtree._preprocessing.cells import as_text
from svmtree._preprocessing.table_encoder import TableEncoder


def audit_rows(data: PreparedData, verbose: bool) -> Columns:
    """Return each suspect's place, its given and likelier label, and then its own cells."""
    model, table = data.fit(SDTClassifierCV(verbose=verbose)), data.table
    X, classes = ModelView(model.predictor_).encode_with_classes(table, data.labels)
    encoder = cast(TableEncoder, model.predictor_.encoder)
    clues = gather_clues(encoder, encoder.schema.parse(encoder.align(table)))
    found = find_suspects(model, X, classes, clues, data.weights, data.settled.groups)
    rows = np.array([each["row"] for each in found], np.int64)
    places = [table.locate(row) for row in rows]
    columns = [("file", [source for source, _ in places])] * bool(table.parts)
    columns.append((table.unit, Numbers(str(line) for _, line in places)))
    for name in ("label", "likelier_label"):
        columns.append((name, [str(each[name]) for each in found]))
    for name in ("label_probability", "likelier_probability"):
        columns.append((name, Numbers(f"{each[name]:.3g}" for each in found)))
    taken = {name for name, _ in columns}
    others = (name for name in table.columns if name != data.schema.target)
    return columns + [
        (n + "_given" * (n in taken), as_text(table.columns[n][rows]).tolist()) for n in others
    ]
