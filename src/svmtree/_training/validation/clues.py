"""What a table can tell the search for its rows' structure."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from svmtree._features.scaler import Scaler, is_sparse
from svmtree._features.selection import Omission
from svmtree._tables.dates import N_FEATURES
from svmtree._tables.table_encoder import ColumnSpan
from svmtree._utils.arrays import Array, Matrix, issparse


class Source(NamedTuple):
    """The column that the groups were read from."""

    column: str
    features: Array
    is_named: Array  # Marks the rows that have a source, shape (n_samples,).
    is_feature: bool  # Whether the main model may use it.
    # Where the other columns are plain numbers, the factors that give them their own units again.
    units: Array | None = None


class Clues(NamedTuple):
    """What a table knows about its rows and features that their matrix does not show."""

    spans: tuple[ColumnSpan, ...] = ()
    columns: Array | None = None  # The column that each feature came from.
    date_features: Array = np.empty(0, np.int64)
    times: Mapping[str, Array] = {}  # Each date column in days, with NaN for gaps.
    source: Source | None = None
    scaler: Scaler | None = None  # What the numbers have gone through.
    titles: Array | None = None  # Marks the rows that are a code list's titles.
    unfair: Array | None = None  # Marks those that are no fair sample, and so give no figure.
    guessed: Array | None = None  # Marks those of them whose label no person has seen.

    def of_rows(self, rows: Array) -> "Clues":
        return self._replace(times={name: days[rows] for name, days in self.times.items()})

    @property
    def source_features(self) -> Array:
        return self.source.features if self.source else np.empty(0, np.int64)

    @property
    def hidden_features(self) -> Array:
        """The features that no model may use."""
        is_hidden = self.source and not self.source.is_feature
        return self.source_features if is_hidden else np.empty(0, np.int64)

    def omit(self, features: Array, width: int) -> Omission | None:
        """Return the step that leaves some features out, each a number or of a whole span."""
        if not features.size:
            return None
        units = self.source.units if self.source else None
        return Omission(
            np.sort(features), width, None if units is None else np.delete(units, features)
        )

    def find_day(self, name: str) -> int:
        """Return the feature that holds a date column's day."""
        return int(self.date_features[N_FEATURES * list(self.times).index(name)])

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
        plain[self.hidden_features] = False
        return plain if plain.any() else ~plain
