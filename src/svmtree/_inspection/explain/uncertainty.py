"""Choose the rows whose labels would teach a model most, by uncertainty sampling.

Rows stream past, and only the most doubtful are kept. A batch is then drawn from those, row by row:
each pick makes rows like it, and rows in doubt at the same node, less attractive.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from svmtree._features.training_set import fingerprint_rows
from svmtree._inspection.view import ModelView
from svmtree._model.tree import Tree
from svmtree._utils.arrays import Array, Matrix, batch_slices
from svmtree._utils.csr import as_matrix, stack_rows

# The doubtful rows that are kept. More give a more varied batch, but each pick is compared to all.
_POOL_PER_PICK = 10
_LEAST_POOL = 2000
# Shares of the usual distance between rows. Within the second, a pick lowers a row's appeal.
_NEAR_DUPLICATE = 0.05
_REACH = 0.5
_CROWDING = 0.5  # A node that supplied the whole batch would lose about this much of its appeal.
# Random projections for locality-sensitive hashing. They repeat on wider data.
_DIRECTIONS = np.random.default_rng(0).normal(size=(4099, 8))


class _Pool(NamedTuple):
    """The rows that may still be picked. Every field has one entry for each row."""

    X: Matrix
    rows: Array  # The caller's row numbers.
    cells: Array  # Near-duplicates mostly share one.
    doubts: Array  # The odds of the second class against the first.
    top_two: Array  # Those two classes.

    def join(self, other: "_Pool") -> "_Pool":
        X = stack_rows([self.X, other.X])
        return _Pool(X, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))

    def keep_best(self, among: Array, size: int) -> "_Pool":
        """Return the `size` most doubtful of the rows `among`, in their present order.

        Only one is kept from each cell, so that a flood of copies cannot crowd out the rest.
        """
        ranked = among[(-self.doubts[among]).argsort(kind="stable")]
        firsts = np.sort(np.unique(self.cells[ranked], return_index=True)[1])
        return _Pool(*(part[np.sort(ranked[firsts[:size]])] for part in self))


class Picker:
    """Picks `count` rows that a model is in doubt about and that are unlike each other."""

    def __init__(self, view: ModelView, count: int, labelled: Iterable[Matrix]) -> None:
        """Rows equal to any in the matrices `labelled` are never picked."""
        self._view = view
        self._count = count
        self._known = np.concatenate([np.empty(0, np.uint64), *map(_hash_rows, labelled)])
        self._pool: _Pool | None = None
        self._usual_distance = 0.0

    def offer(self, X: Matrix, rows: Array) -> Array:
        """Consider more encoded rows, and return the numbers of all that may still be picked.

        `rows` gives the new rows their numbers, which must rise from call to call.
        """
        found = self._view.predict_in_batches(X, self._measure_doubt)
        size = max(_LEAST_POOL, _POOL_PER_PICK * self._count)
        if not self._usual_distance:
            self._usual_distance = self._estimate_distance(X[:256])
        new = _Pool(X, rows, self._assign_cells(X), found[:, 0], found[:, 1:].astype(np.int64))
        new = new.keep_best((~np.isin(_hash_rows(X), self._known)).nonzero()[0], size)
        both = new if self._pool is None else self._pool.join(new)
        self._pool = both.keep_best(np.arange(both.rows.size), size)
        return self._pool.rows

    def pick_batch(self) -> tuple[Array, Matrix | None]:
        """Return the picked rows' numbers, best first, and their features (None without picks)."""
        pool = self._pool
        if pool is None or not pool.rows.size:
            return np.empty(0, np.int64), None
        X = self._scale_rows(pool.X)
        nodes = _parting_nodes(self._view.tree, pool.top_two)
        appeal = pool.doubts.copy()
        nearest = np.full(nodes.size, np.inf)
        picks: list[int] = []
        while len(picks) < self._count:
            eligible = nearest > _NEAR_DUPLICATE
            if not eligible.any():
                break
            priority = np.where(eligible, appeal * np.minimum(nearest / _REACH, 1), -1)
            pick = int(priority.argmax())
            picks.append(pick)
            nearest = np.minimum(nearest, euclidean_distances(X, X[[pick]])[:, 0])
            nearest[pick] = 0
            appeal[nodes == nodes[pick]] *= 1 - _CROWDING / self._count
        return pool.rows[picks], pool.X[picks]

    def _measure_doubt(self, scores: Array) -> Array:
        """Return the runner-up's odds and then the two best classes, shape (n_samples, 3)."""
        odds = self._view.ensemble.log_odds(scores)
        top_two = np.argpartition(-odds, 1, 1)[:, :2]
        return np.column_stack([np.exp(odds[np.arange(len(odds)), top_two[:, 1]]), top_two])

    def _scale_rows(self, X: Matrix) -> Matrix:
        """Return the rows as the model sees them, in units of the usual distance."""
        return as_matrix(self._view.transform(X)).astype(float) / (self._usual_distance or 1)

    def _estimate_distance(self, X: Matrix) -> float:
        """Return the usual distance between rows.

        It is taken from their lengths, which unlike their distances a run of copies does not
        shrink.
        """
        points = self._scale_rows(X)
        return float(np.sqrt(2 * np.median((points * points).sum(1)))) or 1.0

    def _assign_cells(self, X: Matrix) -> Array:
        """Return a hash of each row's rounded random projections, shape (n_samples,)."""
        directions = np.resize(_DIRECTIONS, (self._view.pipeline.width, _DIRECTIONS.shape[1]))
        parts = (self._scale_rows(X[part]) @ directions for part in batch_slices(X.shape[0], 4096))
        return _hash_rows(np.round(np.vstack(list(parts)) / _NEAR_DUPLICATE))


def _hash_rows(X: Matrix) -> Array:
    return fingerprint_rows(X, np.ones(X.shape[1]))[1]


def _parting_nodes(tree: Tree, pairs: Array) -> Array:
    """Return the lowest common ancestor of each pair of classes. Parents have lower numbers."""
    a, b = (tree.n_inner + pairs).T
    while (a != b).any():
        a, b = np.where(a > b, tree.parents[a], a), np.where(b > a, tree.parents[b], b)
    return a
