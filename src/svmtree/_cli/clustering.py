"""Cluster the rows of files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from svmtree._cli.predicting import copy_columns
from svmtree._cli.training_data import ColumnOptions, read_with_roles, row_groups, row_weights
from svmtree._estimators.clusterer import MaxMarginClustering
from svmtree._estimators.settling import infer_table_schema
from svmtree._estimators.table import TableClassifier, attach_estimator
from svmtree._estimators.targets import check_weights
from svmtree._io.options import ReadOptions
from svmtree._io.writers import Columns
from svmtree._preprocessing.cells import as_text, factorize
from svmtree._preprocessing.labels import absent_labels, named_target
from svmtree._preprocessing.schema import TableSchema
from svmtree._preprocessing.table import Table, locate_errors
from svmtree._preprocessing.table_encoder import TableEncoder
from svmtree._utils.arrays import Array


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
        if (target := self.schema.target) is None:
            return None
        distinct, places = factorize(as_text(self.table.column(target)))
        known = ~np.isin(distinct, list(absent_labels(distinct)))[places]
        return adjusted_rand_score(places[known], self.labels[known]) if known.any() else None


def cluster_files(
    paths: Sequence[str],
    reading: ReadOptions,
    columns: ColumnOptions,
    clusterer: MaxMarginClustering,
) -> Clusters:
    """Fit `clusterer` to the files' rows, and return the clusters. A label column is no feature."""
    table, model, taken = read_with_roles(paths, reading, columns)
    target = table.find(columns.target) if columns.target else named_target(table, taken)
    schema, weights = infer_table_schema(model, table, target), row_weights(table, columns, reading)
    parsed = schema.parse(schema.align(table))
    encoder = TableEncoder.fit(schema, parsed, check_weights(weights, len(table)), keep_units=False)
    groups = row_groups(table, columns)
    with locate_errors(table, None):
        clusterer.fit(encoder.encode(parsed), sample_weight=weights, groups=groups)
    encoder = encoder.hide_rare(parsed, check_weights(weights, len(table)))
    attach_estimator(model, clusterer, encoder)
    return Clusters(model, table, schema, clusterer.labels_)
