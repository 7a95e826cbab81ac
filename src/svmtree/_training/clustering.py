"""From rows to a model whose classes are clusters."""

from typing import Any, NamedTuple

import numpy as np

from svmtree._model.ensemble import Ensemble, top_class
from svmtree._model.tree import Tree
from svmtree._preprocessing.metrics import WHITEN_UP_TO_WIDTH, fit_metric
from svmtree._preprocessing.training_set import TrainingSet, make_training_set
from svmtree._training.cluster_cuts import Cuts
from svmtree._training.cluster_start import Start, spectral_start
from svmtree._training.config import FitConfig
from svmtree._training.fitting import FittedTree, fit_tree_model
from svmtree._training.groups import group_units, pool_by_group
from svmtree._training.induction import grow_tree
from svmtree._training.kernel_data import KernelData, make_kernel_data
from svmtree._utils.arrays import Array, Matrix, offsets_from_sizes, stable_order
from svmtree._utils.csr import as_matrix
from svmtree._utils.workers import Workers

_MOST_ROWS, _LEAST_PER_CLUSTER = 12_000, 20
_LEAST_GROUPED = 8


class UnlabelledData(NamedTuple):
    X: Matrix
    weights: Array
    groups: Array  # -1 for a row that is in none.


class FoundClusters(NamedTuple):
    fitted: FittedTree
    rows: Array  # Those that were clustered, with their `labels`.
    labels: Array
    started: Array  # The clusters in which they started.

    def all_labels(self, data: UnlabelledData, n_jobs: int | None) -> Array:
        """What the model predicts, but with groups kept whole and no cluster left empty."""
        model, (X, weights, groups) = Ensemble((self.fitted.member,), data.X.shape[1]), data
        labels, units = (
            model.predict_in_batches(X, top_class, n_jobs),
            group_units(groups),
        )
        if (rows := (groups >= 0).nonzero()[0]).size:
            p = model.predict_in_batches(X[rows], model.probabilities, n_jobs)
            labels[rows] = pool_by_group(p, weights[rows], groups[rows]).argmax(1)
        # A cluster too small to win any row from the fitted nodes keeps those that it was given.
        while (lost := np.setdiff1d(self.labels, labels)).size:
            labels[np.isin(units, units[self.rows[self.labels == lost[0]]])] = lost[0]
        return labels


def find_clusters(data: UnlabelledData, config: FitConfig, workers: Workers) -> FoundClusters:
    n_clusters = config.class_factors.size
    pool = _pool(data, n_clusters, config.seed)
    groups = data.groups[pool.rows]
    if (n_units := np.unique(group_units(groups)).size) < n_clusters:
        raise ValueError(
            f"{n_clusters} clusters need as many distinct rows or groups, but "
            f"there are only {n_units} (n_samples={data.weights.size})."
        )
    features = _graph_features(make_kernel_data(pool, config.kernel, workers), pool, groups)
    start = spectral_start(features, pool.weights, groups, n_clusters, config.seed)
    order, pool = _by_cluster(pool, start.labels)
    tree = grow_tree(prepared := make_kernel_data(pool, config.kernel, workers), config)
    cuts = Cuts(prepared.learner, pool.weights, groups[order], config.C, config.clustering.balance)
    start = Start(*(each[order] for each in start))
    tree, labels, started = _left_to_right(tree, cuts.refined(tree, start), start.labels)
    # As in the classifier, each node ends as an ordinary SVM on its two sides.
    order, pool = _by_cluster(pool, labels)
    fitted = fit_tree_model(pool, config, workers, tree=tree)
    return FoundClusters(fitted, pool.rows, labels[order], started[order])


def _left_to_right(tree: Tree, *labels: Array) -> tuple[Any, ...]:
    places = tree.first[tree.n_inner :]
    numbers = np.append(np.arange(tree.n_inner), tree.n_inner + places)
    return Tree(numbers[tree.children]), *(places[each] for each in labels)


def _pool(data: UnlabelledData, n_clusters: int, seed: int) -> TrainingSet:
    """Distinct rows in an order of their own. Of very many a sample, half of it from the groups."""
    whole = make_training_set(data.X, data.groups + 1, data.weights, seed)
    most = max(_MOST_ROWS, _LEAST_PER_CLUSTER * n_clusters)
    n_free, n_grouped = whole.class_offsets[1], whole.rows.size - whole.class_offsets[1]
    free = min(n_free, most - min(n_grouped, most // 2))
    grouped = n_free + np.linspace(0, n_grouped - 1, min(n_grouped, most - free)).astype(int)
    kept = np.append(np.arange(free), grouped)
    return whole.subset(kept, np.array([0, kept.size]))


def _by_cluster(pool: TrainingSet, labels: Array) -> tuple[Array, TrainingSet]:
    shuffled = np.random.default_rng(0).permutation(labels.size)
    order, offsets = (
        shuffled[stable_order(labels[shuffled])],
        offsets_from_sizes(np.bincount(labels)),
    )
    return order, pool.subset(order, offsets)


def _graph_features(prepared: KernelData, pool: TrainingSet, groups: Array) -> Any:
    """Where there are groups, the directions in which their rows differ are shrunk."""
    X, own = as_matrix(prepared.X), (groups >= 0).nonzero()[0]
    sizes = np.unique(groups[own], return_counts=True)[1]
    suits = not prepared.pipeline.sparse and X.shape[1] <= WHITEN_UP_TO_WIDTH
    if own.size - sizes.size < _LEAST_GROUPED or not suits:
        return X
    grouped = TrainingSet(X, own, pool.weights[own], offsets_from_sizes(sizes), pool.copies[own])
    return fit_metric("whiten", grouped, False).transform(X)
