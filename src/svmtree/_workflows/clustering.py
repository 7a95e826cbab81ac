"""Cluster the rows of files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from svmtree._columns.labels import absent_labels, named_target
from svmtree._columns.numbers import factorized
from svmtree._columns.scaling import scaling_of
from svmtree._columns.table import Table, as_text
from svmtree._datafiles.options import ReadOptions
from svmtree._estimators.clusterer import MaxMarginClustering
from svmtree._estimators.table import TableClassifier
from svmtree._inputs.checks import checked_weights
from svmtree._runtime.arrays import Array
from svmtree._workflows.predicting import Columns, kept_columns
from svmtree._workflows.training import (
    ColumnOptions,
    placed,
    read_with_roles,
    row_groups,
    row_weights,
)


class Clusters(NamedTuple):
    model: TableClassifier  # Sends new rows to the clusters.
    table: Table
    labels: Array

    def columns(self, keep: Sequence[str]) -> Columns:
        return [
            *kept_columns(self.table, keep, "cluster"),
            ("cluster", list(map(str, self.labels))),
        ]

    def agreement(self) -> float | None:
        """The adjusted Rand index with the label column, if there is one."""
        if (target := self.model._layout.target) is None:
            return None
        distinct, places = factorized(as_text(self.table.column(target)))
        known = ~np.isin(distinct, list(absent_labels(distinct)))[places]
        return adjusted_rand_score(places[known], self.labels[known]) if known.any() else None


def clusters(
    paths: Sequence[str],
    reading: ReadOptions,
    columns: ColumnOptions,
    clusterer: MaxMarginClustering,
) -> Clusters:
    """A label column is left out of the features."""
    table, model, taken = read_with_roles(paths, reading, columns)
    target = table.find(columns.target) if columns.target else named_target(table, taken)
    layout, weights = model._layout_of(table, target), row_weights(table, columns, reading)
    parsed = layout.parsed(layout.aligned(table))
    scaling = scaling_of(layout, parsed, checked_weights(weights, len(table)), keep_units=False)
    groups = row_groups(table, columns)
    with placed(table, None):
        clusterer.fit(scaling.applied(layout, parsed), sample_weight=weights, groups=groups)
    return Clusters(model._assembled(clusterer, layout, scaling), table, clusterer.labels_)
