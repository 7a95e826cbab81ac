"""Move the initial clusters' boundaries to where the margin is widest, from the root down."""

from dataclasses import dataclass

import numpy as np

from svmtree._model.tree import Tree
from svmtree._solvers.learner import Learner
from svmtree._training.clustering.start import Start
from svmtree._training.groups import pool_by_group
from svmtree._training.splits.cccp import Clustering, own_balance
from svmtree._utils.arrays import Array


@dataclass(frozen=True)
class Cuts:
    """Large-margin clustering at each node of a tree. Without `balance`, each finds its own."""

    learner: Learner
    weights: Array
    groups: Array
    C: float
    balance: float | None

    def refine_labels(self, tree: Tree, start: Start) -> Array:
        """Return each row's cluster, shape (n_rows,).

        A row that changes sides joins the nearest cluster on its new side.
        """
        labels = start.labels.copy()
        for node in range(tree.n_inner):
            rows = np.isin(labels, tree.classes(node)).nonzero()[0]
            left, right = map(tree.classes, tree.children[node])
            signs = np.where(np.isin(labels[rows], left), 1.0, -1.0)
            found = self._find_sides(rows, signs)
            moved = labels.copy()
            for side, clusters in ((1, left), (-1, right)):
                own = rows[(found == side) & (signs != side)]
                moved[own] = clusters[start.distances[np.ix_(own, clusters)].argmin(1)]
            if np.unique(moved).size == tree.n_classes:
                labels = moved
        return labels

    def _find_sides(self, rows: Array, signs: Array) -> Array:
        """Return +1 or -1 for each of `rows`, starting from `signs` and keeping groups whole."""
        weights = self.weights[rows]
        groups = self.groups[rows]
        balance = self.balance
        if balance is None:
            balance = own_balance(self.learner, rows, signs, self.C * self.weights)
        # A row costs what it does in an SVM, and as much again against its whole group.
        sizes = np.bincount(groups + 1, weights)[groups[groups >= 0] + 1]
        lambdas = self.C * weights.sum() / np.array([1, sizes.mean() if sizes.size else 1])
        problem = Clustering(self.learner, rows, weights, groups, lambdas[0], lambdas[1], balance)
        found = list(problem.iterate(signs))[-1]
        return np.where(pool_by_group(found.margins[:, None], weights, groups)[:, 0] >= 0, 1, -1)
