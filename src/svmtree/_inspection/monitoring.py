"""What can be said of rows without labels: which columns have moved, and the likely accuracy."""

from typing import cast

import numpy as np

from svmtree._serving.predictor import Predictor
from svmtree._tables.drift import ColumnCounts, ColumnProfile
from svmtree._tables.schema import ParsedColumns, TableSchema
from svmtree._tables.table import Table
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Matrix


class Monitor:
    """Running totals over rows that come a piece at a time."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        encoder = predictor.encoder
        self._profile = encoder.profile if isinstance(encoder, TableEncoder) else None
        self._counted: tuple[TableSchema, ColumnCounts] | None = None
        self._n_rows = 0
        self._stated = 0.0

    def add_cells(self, table: Table, schema: TableSchema | None = None) -> None:
        """Count an aligned table, which may have been read under a `schema` of its own."""
        if self._profile is None:
            return
        schema = schema or cast(TableEncoder, self._predictor.encoder).schema
        counts = self._profile.count(schema, table, ParsedColumns(schema.read_numbers(table), []))
        self._counted = schema, counts.plus(self._counted[1]) if self._counted else counts

    def add_features(self, X: Matrix) -> None:
        best = self._predictor.ensemble.rank(X, 1, self._predictor.n_jobs)
        self._n_rows += X.shape[0]
        self._stated += float(np.sum(best.probabilities))

    def list_drift(self) -> list[Content] | None:
        """Return what `explain.drift` does, or None if the model has no profile of its columns."""
        if self._counted is None:
            return None
        found = cast(ColumnProfile, self._profile).describe(*self._counted)
        return sorted(found, key=lambda each: (not each["moved"], -each["gap"]))

    def figures(self) -> Content:
        """Return what `explain.evaluate` does without labels."""
        drift = self.list_drift()
        return {
            "rows": self._n_rows,
            "estimated_accuracy": self._stated / self._n_rows,
            "estimate_is_void": any(each["moved"] for each in drift or ()),
            "drift": drift,
        }
