"""A coarse map of the training rows, by which a row of a known source shows without any column.

Support vectors will not do for that: deep inside a class, they are far from every row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, as_writable, batch_slices, to_dense
from svmtree._utils.fields import Fields, require
from svmtree._utils.jit import compiled
from svmtree._utils.onnx_graph import Tensor

RANKS = np.array([1, 3, 32])  # Of the neighbours that are measured.
_FARTHEST = 1e4  # In standard deviations. Half precision holds little more.
_BLOCK = 256  # Points whose distances are summed side by side.
_CHUNK_WORK = 3e7  # Products in one compiled call, after which Ctrl-C is heard.


@dataclass(frozen=True)
class Neighbours:
    """Standardised training rows, or the means of a few, projected on random directions."""

    centre: Array  # Shape (n_features,).
    directions: Array  # Shape (n_features, width), with the standardising folded in.
    rows: Array  # The points, shape (n_points, width).
    pooled: bool = False  # Whether each point is a mean, and no training row.

    def project(self, X: Matrix) -> Array:
        """Return the rows' places on the map, shape (n_samples, width)."""
        found = np.empty((X.shape[0], self.directions.shape[1]), np.float32)
        tables = as_writable(self.centre), as_writable(self.directions)
        sums = np.empty(found.shape[1])
        for part in batch_slices(len(found), _CHUNK_WORK / self.directions.size):
            rows = np.require(to_dense(X[part]), np.float64, ["C", "W"])
            _project(rows, *tables, sums, found[part])
        return found

    def measure(self, X: Matrix) -> Array:
        """Return each row's distances from its neighbours of `RANKS`, shape (n_samples, 3)."""
        projected = self.project(X)
        nearest = np.empty((len(projected), self._ranks[-1] + 1), np.float32)
        squares = np.empty(_BLOCK, np.float32)
        for part in batch_slices(len(projected), _CHUNK_WORK / self.rows.size):
            _find_nearest(projected[part], self._blocks, squares, nearest[part])
        return np.sqrt(nearest[:, self._ranks], dtype=float)

    def to_onnx(self, X: Tensor) -> Tensor:
        """Return what `measure` does."""
        X.graph.expect(len(self.rows))
        own = ((X - self.centre) @ self.directions).clip(-_FARTHEST, _FARTHEST)
        points = X.graph.op("Identity", self.rows.T).cast(np.float64)
        squares = (own * own).sum() + (points * points).sum(0) - own @ points * 2.0
        nearest, _ = X.graph.ops("TopK", 2, [squares, [self._ranks[-1] + 1]], {"largest": 0})
        return nearest.columns(self._ranks).op("Max", 0.0).op("Sqrt")

    @property
    def _ranks(self) -> Array:
        return np.minimum(RANKS, len(self.rows)) - 1

    @cached_property
    def _blocks(self) -> Array:
        """The points in shape (n_blocks, width, `_BLOCK`), filled up with ones beyond reach."""
        padding = ((0, -len(self.rows) % _BLOCK), (0, 0))
        points = np.pad(self.rows.astype(np.float32), padding, constant_values=1e3 * _FARTHEST)
        return np.ascontiguousarray(points.reshape(-1, _BLOCK, points.shape[1]).transpose(0, 2, 1))

    def serialize(self) -> Content:
        return {name: getattr(self, name) for name in ("centre", "directions", "rows", "pooled")}

    @classmethod
    def deserialize(cls, fields: Fields, n_features: int) -> Self:
        directions = fields.array("directions", np.float64, n_features, None)
        rows = fields.array("rows", np.float16, None, directions.shape[1])
        require(rows.size, "neighbours")
        pooled = fields.has("pooled") and fields.value("pooled", bool)
        return cls(fields.array("centre", np.float64, n_features), directions, rows, pooled)


@compiled
def _project(X: Array, centre: Array, directions: Array, sums: Array, out: Array) -> None:
    for row in range(len(X)):
        for k in range(sums.size):
            sums[k] = 0.0
        for feature in range(centre.size):
            value = X[row, feature] - centre[feature]
            for k in range(sums.size):
                sums[k] += value * directions[feature, k]
        for k in range(sums.size):
            # NaN fails the comparison too, and so counts as far.
            out[row, k] = max(sums[k], -_FARTHEST) if sums[k] < _FARTHEST else _FARTHEST


@compiled
def _find_nearest(rows: Array, blocks: Array, squares: Array, nearest: Array) -> None:
    """Write each row's least squared distances in order. `squares` has those of one block."""
    last = nearest.shape[1] - 1
    for row in range(len(rows)):
        best = nearest[row]
        for k in range(last + 1):
            best[k] = np.inf
        for block in range(len(blocks)):
            for point in range(_BLOCK):
                squares[point] = 0.0
            for k in range(rows.shape[1]):
                value = rows[row, k]
                for point in range(_BLOCK):
                    gap = blocks[block, k, point] - value
                    squares[point] += gap * gap
            for point in range(_BLOCK):
                if squares[point] < best[last]:
                    at = last
                    while at and best[at - 1] > squares[point]:
                        best[at] = best[at - 1]
                        at -= 1
                    best[at] = squares[point]
