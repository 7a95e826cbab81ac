"""Made-up rows that stand for the training data when an answer is explained.

Each column has its own quantiles or common values, in an order of its own, so no row is a real one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from svmtree._features.blurring import blur_quantiles
from svmtree._tables.table_encoder import ColumnSpan
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, SparseMatrix, issparse, take_evenly, to_dense
from svmtree._utils.fields import Fields, require

N_ROWS = 32  # Each costs two orderings of the columns, for every row that is explained.
_SAMPLE_ROWS = 1000  # Enough for that many quantiles.
_MOST_NUMBERS = 4096  # Of more, or of sparse ones, the usual value is taken to be zero.


@dataclass(frozen=True)
class Background:
    """The features that are not always zero, and their values, shape (N_ROWS, n_kept)."""

    features: Array
    values: Array

    @classmethod
    def of_matrix(cls, X: Matrix, rows: Array) -> Self | None:
        if issparse(X) or X.shape[1] > _MOST_NUMBERS:
            return None
        sample = np.sort(X[take_evenly(rows, _SAMPLE_ROWS)], 0)
        quantiles = blur_quantiles(sample, _pick_quantiles(len(sample)))
        return cls(np.arange(X.shape[1]), np.random.default_rng(0).permuted(quantiles, axis=0))

    @classmethod
    def of_table(cls, X: Matrix, sources: Array, spans: Sequence[ColumnSpan]) -> Self | None:
        """`X` is a sample, and `sources` has each feature's column. A text is left empty."""
        n_numbers = spans[0].start if spans else X.shape[1]
        if n_numbers > _MOST_NUMBERS:
            return None
        rng = np.random.default_rng(0)
        picks = _pick_quantiles(X.shape[0])
        numbers = to_dense(X[:, :n_numbers])
        values = np.empty((N_ROWS, n_numbers))
        for column in np.unique(sources[:n_numbers]):
            own = np.flatnonzero(sources[:n_numbers] == column)
            ranked = numbers[np.ix_(np.lexsort(numbers[:, own].T[::-1]), own)]
            chosen = ranked[picks]
            # The others are a gap's flag, or a date's seasons and hours.
            chosen[:, :1] = blur_quantiles(ranked[:, :1], picks)
            values[:, own] = rng.permutation(chosen)
        parts = [sp.csr_array(values)]
        for _, role, start, stop in spans:
            part = sp.csr_array(X[:, start:stop])
            if role == "category":
                order = (part @ np.arange(1, stop - start + 1)).argsort(kind="stable")
                parts.append(part[rng.permutation(order[picks])])
            elif role == "vectors":
                parts.append(sp.csr_array(np.tile(part.mean(0), (N_ROWS, 1))))
            else:
                parts.append(sp.csr_array((N_ROWS, stop - start)))
        joined = sp.hstack(parts, "csr")
        features = np.unique(joined.indices).astype(np.int64)
        return cls(features, joined[:, features].toarray()) if features.size else None

    def to_matrix(self, width: int) -> SparseMatrix:
        own = sp.csr_array(self.values)
        return sp.csr_array((own.data, self.features[own.indices], own.indptr), (N_ROWS, width))

    def serialize(self) -> Content:
        return {"features": self.features, "values": self.values}

    @classmethod
    def deserialize(cls, fields: Fields, n_features: int) -> Self:
        features = fields.indices("features", n_features, None)
        require((np.diff(features) > 0).all(), "background")
        return cls(features, fields.array("values", np.float64, N_ROWS, features.size))


def sample_rows(weights: Array) -> Array:
    """Return rows that stand for all, each about as often as its weight asks."""
    ends = weights.cumsum()
    count = min(_SAMPLE_ROWS, int(np.count_nonzero(weights)))
    return ends.searchsorted((np.arange(count) + 0.5) / count * ends[-1])


def _pick_quantiles(n_rows: int) -> Array:
    return ((np.arange(N_ROWS) + 0.5) / N_ROWS * n_rows).astype(np.int64)
