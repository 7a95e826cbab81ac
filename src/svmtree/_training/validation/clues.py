"""What a table can tell the search for its rows' structure."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from svmtree._features.scaler import is_sparse
from svmtree._tables.table_encoder import ColumnSpan
from svmtree._utils.arrays import Array, Matrix, issparse


class Clues(NamedTuple):
    """What a table knows about its rows and features that their matrix does not show."""

    spans: tuple[ColumnSpan, ...] = ()
    columns: Array | None = None  # The column that each feature came from.
    date_features: Array = np.empty(0, np.int64)
    times: Mapping[str, Array] = {}  # Each date column in days, with NaN for gaps.
    source_column: str | None = None  # Where the groups were read from.
    titles: Array | None = None  # Marks the rows that are a code list's titles.

    def of_rows(self, rows: Array) -> "Clues":
        return self._replace(times={name: days[rows] for name, days in self.times.items()})

    def are_sparse(self, X: Matrix, rows: Array) -> bool:
        """Whether the features are counts and flags, which must not be standardised."""
        # Few short texts fill many of their columns, and yet are no numbers.
        if issparse(X) and any(span.role == "text" for span in self.spans):
            return True
        vectors = [span.start for span in self.spans if span.role == "vectors"]
        return is_sparse(X[:, : vectors[0]] if vectors else X, rows)

    def mark_plain_features(self, width: int) -> Array:
        """Mark the features that say what a row is: all but dates and an encoder's vectors."""
        plain = np.ones(width, bool)
        plain[self.date_features] = False
        for span in self.spans:
            plain[span.start : span.stop] = span.role != "vectors"
        return plain if plain.any() else ~plain
