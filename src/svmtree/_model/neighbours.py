"""A coarse map of the training rows, by which a row of a known source shows without any column.

Support vectors will not do for that: deep inside a class, they are far from every row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, batch_slices, take_evenly, to_dense
from svmtree._utils.fields import Fields, require

_WIDTH = 32  # Random directions. So many keep distances to about an eighth.
_MOST_ROWS = 30_000  # They take 2 MB.
_FARTHEST = 1e4  # In standard deviations. Half precision holds little more.


@dataclass(frozen=True)
class Neighbours:
    """The standardised training rows, projected on random directions."""

    centre: Array  # Shape (n_features,).
    directions: Array  # Shape (n_features, width), with the standardising folded in.
    rows: Array  # Shape (n_rows, width).

    @classmethod
    def fit(cls, X: Matrix, rows: Array, features: Array) -> Self:
        """Map some `rows` of `X`, by the features that are marked."""
        sample = to_dense(X[take_evenly(rows, _MOST_ROWS, at_most=True)]).astype(float)
        centre = sample.mean(0)
        spreads = sample.std(0)
        scales = np.divide(features, spreads, np.zeros(spreads.size), where=spreads > 1e-150)
        directions = np.random.default_rng(0).standard_normal((scales.size, _WIDTH))
        directions *= scales[:, None] / np.sqrt(_WIDTH)
        return cls(centre, directions, _project(sample, centre, directions).astype(np.float16))

    def measure(self, X: Matrix) -> Array:
        """Return each row's distance from the nearest training row."""
        found = np.empty(X.shape[0])
        for part in batch_slices(X.shape[0], 2e6 / max(len(self.rows), X.shape[1])):
            own = _project(to_dense(X[part]), self.centre, self.directions)
            nearest = (self._half_squares - own @ self._exact_rows.T).argmin(1)
            found[part] = np.linalg.norm(own - self._exact_rows[nearest], axis=1)
        return found

    @cached_property
    def _exact_rows(self) -> Array:
        return self.rows.astype(float)

    @cached_property
    def _half_squares(self) -> Array:
        return np.square(self._exact_rows).sum(1) / 2

    def serialize(self) -> Content:
        return {"centre": self.centre, "directions": self.directions, "rows": self.rows}

    @classmethod
    def deserialize(cls, fields: Fields, n_features: int) -> Self:
        directions = fields.array("directions", np.float64, n_features, None)
        rows = fields.array("rows", np.float16, None, directions.shape[1])
        require(rows.size, "neighbours")
        return cls(fields.array("centre", np.float64, n_features), directions, rows)


def _project(X: Array, centre: Array, directions: Array) -> Array:
    with np.errstate(all="ignore"):
        projected = np.nan_to_num((X - centre) @ directions, nan=_FARTHEST)
    return np.clip(projected, -_FARTHEST, _FARTHEST)
