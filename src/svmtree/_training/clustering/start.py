"""Find initial clusters by spectral clustering: k-means on a neighbour graph's eigenvectors.

The start all but decides a large-margin cut. Rows of one group are joined in the graph, and show
which directions matter little.
"""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from svmtree._training.groups import group_units, pool_by_group
from svmtree._utils.arrays import Array, Matrix, SparseMatrix

_NEIGHBOURS = 8  # Of each row. Few, so that links seldom cross the gap between clusters.
# Both are relative to the links that a row has to its neighbours. The background ties it faintly to
# all other rows, so that a few stray ones do not pass for a cluster.
_BACKGROUND = 0.1
_GROUP_LINKS = 8.0
_DENSE_UP_TO_ROWS = 500  # A full eigendecomposition is then cheap, and needs no iteration.


class Start(NamedTuple):
    """The initial clusters."""

    labels: Array
    distances: Array  # From each row to each cluster's centre.


def spectral_start(X: Matrix, weights: Array, groups: Array, n_clusters: int, seed: int) -> Start:
    """Return clusters of which none is empty. `groups` is -1 for a row that is in no group."""
    points = normalize(_embed_graph(_build_graph(X, groups), n_clusters, seed))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        means = KMeans(n_clusters, n_init=10, random_state=seed % 2**32)
        distances = means.fit_transform(points, sample_weight=weights / weights.max())
    distances = pool_by_group(distances, weights, groups)
    labels = distances.argmin(1)
    units = group_units(groups)
    firsts = np.unique(units, return_index=True)[1]
    for empty in np.setdiff1d(np.arange(n_clusters), labels):
        spare = firsts[np.bincount(labels[firsts])[labels[firsts]] > 1]
        labels[units == units[spare[distances[spare, empty].argmin()]]] = empty
    return Start(labels, distances)


def _build_graph(X: Matrix, groups: Array) -> tuple[SparseMatrix, SparseMatrix]:
    """Return the links between neighbours, and M such that M @ M.T links the rows of a group."""
    n = groups.size
    near = sp.csr_array(kneighbors_graph(X, min(_NEIGHBOURS, max(1, n // 4))))
    links = near + near.T
    rows = (groups >= 0).nonzero()[0]
    members = sp.csr_array((np.ones(rows.size), (rows, groups[rows])), (n, groups.max() + 2))
    strength = _GROUP_LINKS * links.sum() / n / np.maximum(members.sum(0), 1)
    return links, members * np.sqrt(strength)


def _embed_graph(graph: tuple[SparseMatrix, SparseMatrix], count: int, seed: int) -> Array:
    """Return the normalised graph's leading eigenvectors, without listing the groups' links."""
    links, members = graph
    n = links.shape[0]
    background = _BACKGROUND * links.sum() / links.shape[0] ** 2

    def multiply(V: Array) -> Array:
        return links @ V + members @ (members.T @ V) + background * V.sum(0)

    roots = multiply(np.ones(n)) ** -0.5
    if n <= max(_DENSE_UP_TO_ROWS, 3 * count):
        return np.linalg.eigh(roots[:, None] * multiply(np.diag(roots)))[1][:, -count:]
    operator = LinearOperator((n, n), lambda v: roots * multiply(roots * v.ravel()), dtype=float)
    guess = np.random.default_rng(seed).random(n)
    return eigsh(operator, count, which="LA", v0=guess, tol=1e-4, ncv=min(n, 3 * count + 20))[1]
