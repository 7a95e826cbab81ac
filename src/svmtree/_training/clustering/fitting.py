"""Cluster unlabelled rows, and fit a tree whose classes are the clusters."""

from typing import NamedTuple

import numpy as np

from svmtree._features.training_set import TrainingSet, make_training_set
from svmtree._features.within_class import WHITEN_UP_TO_WIDTH, fit_within_class
from svmtree._model.ensemble import Ensemble, top_class
from svmtree._model.tree import Tree
from svmtree._training.clustering.cuts import Cuts
from svmtree._training.clustering.start import Start, spectral_start
from svmtree._training.config import FitConfig
from svmtree._training.fitting import FittedTree, fit_tree_model
from svmtree._training.groups import group_units, pool_by_group
from svmtree._training.kernel_data import KernelData, make_kernel_data
from svmtree._training.splits.induction import grow_tree
from svmtree._utils.arrays import Array, Matrix, offsets_from_sizes, stable_order
from svmtree._utils.csr import as_matrix
from svmtree._utils.workers import Workers

_MOST_ROWS = 12_000  # Bounds the cost of the graph and the cuts. The tree labels the other rows.
_LEAST_PER_CLUSTER = 20  # Rows, on average, for which the sample may grow beyond that.
_LEAST_GROUPED = 8  # Rows beyond each group's first. Fewer cannot show how a group varies.


class UnlabelledData(NamedTuple):
    """Checked rows to cluster. `weights` and `groups` have shape (n_samples,)."""

    X: Matrix
    weights: Array
    groups: Array  # -1 for a row that is in none.


class FoundClusters(NamedTuple):
    """A tree fitted to clusters. The three arrays have shape (n_clustered_rows,)."""

    fitted: FittedTree
    rows: Array  # The rows that were clustered. `labels` holds their clusters.
    labels: Array
    started: Array  # The clusters in which they started.

    def all_labels(self, data: UnlabelledData, n_jobs: int | None) -> Array:
        """Return a cluster for every row of `data`, shape (n_samples,).

        It is what the model predicts, but with groups kept whole and no cluster left empty.
        """
        model = Ensemble((self.fitted.member,), data.X.shape[1])
        X, weights, groups = data
        labels = model.predict_in_batches(X, top_class, n_jobs)
        units = group_units(groups)
        rows = (groups >= 0).nonzero()[0]
        if rows.size:
            p = model.predict_in_batches(X[rows], model.probabilities, n_jobs)
            labels[rows] = pool_by_group(p, weights[rows], groups[rows]).argmax(1)
        # A cluster too small to win any row from the fitted nodes keeps those that it was given.
        lost = np.setdiff1d(self.labels, labels)
        while lost.size:
            labels[np.isin(units, units[self.rows[self.labels == lost[0]]])] = lost[0]
            lost = np.setdiff1d(self.labels, labels)
        return labels


def find_clusters(data: UnlabelledData, config: FitConfig, workers: Workers) -> FoundClusters:
    """Return as many clusters as `config` has classes: a spectral start, refined by margin."""
    n_clusters = config.class_factors.size
    pool = _select_rows(data, n_clusters, config.seed)
    groups = data.groups[pool.rows]
    n_units = np.unique(group_units(groups)).size
    if n_units < n_clusters:
        raise ValueError(
            f"{n_clusters} clusters need as many distinct rows or groups, but "
            f"there are only {n_units} (n_samples={data.weights.size})."
        )
    features = _graph_features(make_kernel_data(pool, config.kernel, workers), pool, groups)
    start = spectral_start(features, pool.weights, groups, n_clusters, config.seed)
    order, pool = _sort_by_cluster(pool, start.labels)
    kernel_data = make_kernel_data(pool, config.kernel, workers)
    tree = grow_tree(kernel_data, config)
    balance = config.clustering.balance
    cuts = Cuts(kernel_data.learner, pool.weights, groups[order], config.C, balance)
    start = Start(*(each[order] for each in start))
    tree, labels, started = _renumber_clusters(tree, cuts.refine_labels(tree, start), start.labels)
    # As in the classifier, each node ends as an ordinary SVM on its two sides.
    order, pool = _sort_by_cluster(pool, labels)
    fitted = fit_tree_model(pool, config, workers, tree=tree)
    return FoundClusters(fitted, pool.rows, labels[order], started[order])


def _renumber_clusters(tree: Tree, labels: Array, started: Array) -> tuple[Tree, Array, Array]:
    """Return the tree and both sets of labels, with the clusters numbered from left to right."""
    places = tree.first[tree.n_inner :]
    numbers = np.append(np.arange(tree.n_inner), tree.n_inner + places)
    return Tree(numbers[tree.children]), places[labels], places[started]


def _select_rows(data: UnlabelledData, n_clusters: int, seed: int) -> TrainingSet:
    """Return the distinct rows to cluster, in an order that does not depend on the input's.

    Of very many it takes a sample, half of it from the groups.
    """
    whole = make_training_set(data.X, data.groups + 1, data.weights, seed)
    most = max(_MOST_ROWS, _LEAST_PER_CLUSTER * n_clusters)
    n_free = whole.class_offsets[1]
    n_grouped = whole.rows.size - whole.class_offsets[1]
    free = min(n_free, most - min(n_grouped, most // 2))
    grouped = n_free + np.linspace(0, n_grouped - 1, min(n_grouped, most - free)).astype(int)
    kept = np.append(np.arange(free), grouped)
    return whole.subset(kept, np.array([0, kept.size]))


def _sort_by_cluster(pool: TrainingSet, labels: Array) -> tuple[Array, TrainingSet]:
    """Return an order by cluster, random within each, and the training set in that order."""
    shuffled = np.random.default_rng(0).permutation(labels.size)
    order = shuffled[stable_order(labels[shuffled])]
    return order, pool.subset(order, offsets_from_sizes(np.bincount(labels)))


def _graph_features(kernel_data: KernelData, pool: TrainingSet, groups: Array) -> Matrix:
    """Return the rows for the neighbour graph, shrunk where the rows of a group differ."""
    X = as_matrix(kernel_data.X)
    own = (groups >= 0).nonzero()[0]
    sizes = np.unique(groups[own], return_counts=True)[1]
    suits = not kernel_data.pipeline.sparse and X.shape[1] <= WHITEN_UP_TO_WIDTH
    if own.size - sizes.size < _LEAST_GROUPED or not suits:
        return X
    grouped = pool.subset(own, offsets_from_sizes(sizes))._replace(X=X, rows=own)
    return fit_within_class(grouped, rotate=True).transform(X)
