"""The `svmtree audit` command: list the rows whose label is probably wrong."""

import argparse
from typing import cast

import numpy as np

from svmtree._cli import console, flags
from svmtree._cli.training_data import PreparedData, read_training_data
from svmtree._estimators.settling import gather_clues
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._inspection.explain.suspects import find_suspects
from svmtree._inspection.view import ModelView
from svmtree._io.writers import Columns, Numbers
from svmtree._tables.cells import as_text
from svmtree._tables.table_encoder import TableEncoder

EXAMPLES = ["birds.csv --target species -o suspects.csv"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_training_data(parser)
    flags.add_table_output(parser)


def run(arguments: argparse.Namespace) -> None:
    with console.open_table(arguments, arguments.data) as out:
        columns = audit_rows(read_training_data(arguments), console.shows_progress(arguments))
        out.write(columns)


def audit_rows(data: PreparedData, verbose: bool) -> Columns:
    """Return each suspect's place, its given and likelier label, and then its own cells."""
    model = data.fit(SDTClassifierCV(verbose=verbose))
    table = data.table
    X, classes = ModelView(model.predictor_).encode_with_classes(table, data.labels)
    encoder = cast(TableEncoder, model.predictor_.encoder)
    aligned = encoder.align(table)
    clues = gather_clues(encoder, aligned, encoder.schema.parse(aligned))
    found = find_suspects(model, X, classes, clues, data.weights, data.settled.groups)
    rows = np.array([each["row"] for each in found], np.int64)
    places = [table.locate(row) for row in rows]
    columns: Columns = []
    if table.parts:
        columns.append(("file", [source for source, _ in places]))
    columns.append((table.unit, Numbers(str(line) for _, line in places)))
    for name in ("label", "likelier_label"):
        columns.append((name, [str(each[name]) for each in found]))
    for name in ("label_probability", "likelier_probability"):
        columns.append((name, Numbers(f"{each[name]:.3g}" for each in found)))
    taken = {name for name, _ in columns}
    for name, cells in table.columns.items():
        if name != data.schema.target:
            heading = f"{name}_given" if name in taken else name
            columns.append((heading, as_text(cells[rows]).tolist()))
    return columns
