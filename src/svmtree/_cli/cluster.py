"""The `svmtree cluster` command: divide a table's rows into clusters, and perhaps save the tree."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from svmtree._cli import console, flags
from svmtree._cli.predict import copy_columns
from svmtree._cli.training_data import (
    ColumnOptions,
    column_options,
    read_with_roles,
    row_groups,
    row_weights,
)
from svmtree._estimators.clusterer import MaxMarginClustering
from svmtree._estimators.persistence import write_model
from svmtree._estimators.settling import infer_table_schema
from svmtree._estimators.table import TableClassifier, attach_estimator
from svmtree._estimators.targets import check_weights
from svmtree._inspection import summaries
from svmtree._io.options import ReadOptions
from svmtree._io.writers import Columns
from svmtree._tables.cells import as_text, factorize
from svmtree._tables.labels import absent_labels, named_target
from svmtree._tables.schema import TableSchema
from svmtree._tables.table import Table, locate_errors
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.arrays import Array

EXAMPLES = [
    "birds.csv -k 5 --keep ring -o clusters.csv",
    "birds.csv -k 5 --groups nest --model clusters.model",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", "--n-clusters", type=flags.several, required=True, metavar="K")
    flags.add_training_data(
        parser,
        target="labels to leave out, and to compare with (default: class, label or target)",
        groups="rows that agree in it belong together; an empty cell says nothing",
    )
    add = flags.add_table_output(parser)
    add("--keep", metavar="COLUMNS", action="append", default=[], help="copy these, such as an id")
    add("--model", metavar="FILE", help="also save the tree, for `show` and `predict`")
    add = parser.add_argument_group("settings").add_argument
    add("--kernel", choices=["rbf", "laplacian", "linear"], default="rbf", help="default: rbf")
    add("-C", "--C", type=flags.positive, default=1.0, help="the cost of a margin violation")
    add("--gamma", type=flags.positive, help="on the standardised features")
    flags.add_running(add)


def run(arguments: argparse.Namespace) -> None:
    clusterer = flags.configure_estimator(MaxMarginClustering(), arguments)
    with contextlib.ExitStack() as files:
        out = files.enter_context(console.open_table(arguments, arguments.data))
        others = [*arguments.data, *filter(None, [arguments.output])]
        saved = None
        if arguments.model:
            saved = files.enter_context(console.open_product(arguments.model, others, ".model"))
        reading = flags.read_options(arguments)
        columns = column_options(arguments)
        found = cluster_files(arguments.data, reading, columns, clusterer)
        out.write(found.to_columns(arguments.keep))
        if saved:
            write_model(found.model, saved)
    if not arguments.quiet:
        tree = found.model.predictor_.ensemble.tree
        text = summaries.format_clusters(found.schema, tree, found.labels, found.score_agreement())
        print(text, file=sys.stderr)


class Clusters(NamedTuple):
    """A clustered table. `labels` holds each row's cluster, shape (n_samples,)."""

    model: TableClassifier  # Sends new rows to the clusters.
    table: Table
    schema: TableSchema
    labels: Array

    def to_columns(self, keep: Sequence[str]) -> Columns:
        """Return the output's columns: those named in `keep`, and then the cluster."""
        kept = copy_columns(self.table, keep, "cluster")
        return [*kept, ("cluster", list(map(str, self.labels)))]

    def score_agreement(self) -> float | None:
        """Return the adjusted Rand index with the label column, or None without any labels."""
        target = self.schema.target
        if target is None:
            return None
        distinct, places = factorize(as_text(self.table.column(target)))
        known = ~np.isin(distinct, list(absent_labels(distinct)))[places]
        if known.any():
            return adjusted_rand_score(places[known], self.labels[known])
        return None


def cluster_files(
    paths: Sequence[str],
    reading: ReadOptions,
    columns: ColumnOptions,
    clusterer: MaxMarginClustering,
) -> Clusters:
    """Fit `clusterer` to the files' rows, and return the clusters. A label column is no feature."""
    table, model, taken = read_with_roles(paths, reading, columns)
    target = table.find(columns.target) if columns.target else named_target(table, taken)
    schema = infer_table_schema(model, table, target)
    weights = row_weights(table, columns, reading)
    parsed = schema.parse(schema.align(table))
    encoder = TableEncoder.fit(schema, parsed, check_weights(weights, len(table)), keep_units=False)
    groups = row_groups(table, columns)
    with locate_errors(table, None):
        clusterer.fit(encoder.encode(parsed), sample_weight=weights, groups=groups)
    encoder = encoder.hide_rare(parsed, check_weights(weights, len(table)))
    attach_estimator(model, clusterer, encoder)
    return Clusters(model, table, schema, clusterer.labels_)
