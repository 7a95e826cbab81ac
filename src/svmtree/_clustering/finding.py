"""From rows to a model whose classes are clusters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from svmtree._clustering.cuts import Cuts
from svmtree._clustering.start import Start, start_of
from svmtree._inputs.canonical import Canonical, canonical
from svmtree._inputs.groups import together, units_of
from svmtree._inputs.metrics import WHITEN_UP_TO_WIDTH, frame_for
from svmtree._runtime.arrays import Array, stable_order, starts_of
from svmtree._runtime.csr import as_matrix
from svmtree._training.progress import Progress
from svmtree._training.recipe import Recipe, crew_of
from svmtree._training.space import Space
from svmtree._training.trainer import Trained
from svmtree._tree import Tree

_MOST_ROWS, _LEAST_PER_CLUSTER = 12_000, 20
_LEAST_GROUPED = 8


class Unlabelled(NamedTuple):
    X: Any
    weights: Array
    groups: Array  # -1 for a row that is in none.


class Found(NamedTuple):
    trained: Trained
    rows: Array  # Those that were clustered, with their `labels`.
    labels: Array
    started: Array  # The clusters in which they started.

    def all_labels(self, data: Unlabelled, n_jobs: int | None) -> Array:
        """What the model predicts, but with groups kept whole and no cluster left empty."""
        model, (X, weights, groups) = self.trained.model, data
        labels, units = model.answers(X, lambda scores: scores.argmax(1), n_jobs), units_of(groups)
        if (rows := (groups >= 0).nonzero()[0]).size:
            p = model.answers(X[rows], model.probabilities, n_jobs)
            labels[rows] = together(p, weights[rows], groups[rows]).argmax(1)
        # A cluster too small to win any row from the fitted nodes keeps those that it was given.
        while (lost := np.setdiff1d(self.labels, labels)).size:
            labels[np.isin(units, units[self.rows[self.labels == lost[0]]])] = lost[0]
        return labels


def found_clusters(
    data: Unlabelled, recipe: Recipe, space_of: Callable[[Canonical], Space]
) -> Found:
    n_clusters = recipe.class_factors.size
    pool = _pool(data, n_clusters, recipe.seed)
    groups = data.groups[pool.rows]
    if (n_units := np.unique(units_of(groups)).size) < n_clusters:
        raise ValueError(
            f"{n_clusters} clusters need as many distinct rows or groups, but "
            f"there are only {n_units} (n_samples={data.weights.size})."
        )
    features = _graph_features(space_of(pool), pool, groups)
    start = start_of(features, pool.weights, groups, n_clusters, recipe.seed)
    order, pool = _by_cluster(pool, start.labels)
    tree = recipe.tree(space := space_of(pool), pool, Progress())
    cuts = Cuts(space.learner, pool.weights, groups[order], recipe.C, recipe.clustering.balance)
    start = Start(*(each[order] for each in start))
    tree, labels, started = _left_to_right(tree, cuts.refined(tree, start), start.labels)
    # As in the classifier, each node ends as an ordinary SVM on its two sides.
    order, pool = _by_cluster(pool, labels)
    space = space_of(pool)
    trained = recipe.trained(space, pool, tree, Progress(), crew_of(space, pool))
    return Found(trained, pool.rows, labels[order], started[order])


def _left_to_right(tree: Tree, *labels: Array) -> tuple[Any, ...]:
    places = tree.first[tree.n_inner :]
    numbers = np.append(np.arange(tree.n_inner), tree.n_inner + places)
    return Tree(numbers[tree.children]), *(places[each] for each in labels)


def _pool(data: Unlabelled, n_clusters: int, seed: int) -> Canonical:
    """Distinct rows in an order of their own. Of very many a sample, half of it from the groups."""
    rows, weights, starts, copies = canonical(data.X, data.groups + 1, data.weights, seed, None)
    most = max(_MOST_ROWS, _LEAST_PER_CLUSTER * n_clusters)
    n_free, n_grouped = starts[1], rows.size - starts[1]
    free = min(n_free, most - min(n_grouped, most // 2))
    grouped = n_free + np.linspace(0, n_grouped - 1, min(n_grouped, most - free)).astype(int)
    kept = np.append(np.arange(free), grouped)
    return Canonical(rows[kept], weights[kept], np.array([0, kept.size]), copies[kept])


def _by_cluster(pool: Canonical, labels: Array) -> tuple[Array, Canonical]:
    shuffled = np.random.default_rng(0).permutation(labels.size)
    order, starts = shuffled[stable_order(labels[shuffled])], starts_of(np.bincount(labels))
    return order, Canonical(pool.rows[order], pool.weights[order], starts, pool.copies[order])


def _graph_features(space: Space, pool: Canonical, groups: Array) -> Any:
    """Where there are groups, the directions in which their rows differ are shrunk."""
    X, own = as_matrix(space.X), (groups >= 0).nonzero()[0]
    sizes = np.unique(groups[own], return_counts=True)[1]
    suits = not space.frame.sparse and X.shape[1] <= WHITEN_UP_TO_WIDTH
    if own.size - sizes.size < _LEAST_GROUPED or not suits:
        return X
    grouped = Canonical(own, pool.weights[own], starts_of(sizes), pool.copies[own])
    return frame_for("whiten", X, grouped, False).apply(X)
