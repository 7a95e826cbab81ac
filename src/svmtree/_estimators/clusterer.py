"""The tree without labels."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import NotFittedError

from svmtree._clustering.finding import Unlabelled, found_clusters
from svmtree._dask.lazy import all_gathered
from svmtree._estimators import parameters as rules
from svmtree._estimators.base import TreeEstimator
from svmtree._estimators.data import features, forget
from svmtree._estimators.reporting import warn_if_unconverged
from svmtree._inputs.canonical import canonical
from svmtree._inputs.checks import checked_weights
from svmtree._inputs.groups import group_codes
from svmtree._inputs.hierarchy import grouping
from svmtree._prediction.model import Model
from svmtree._runtime.arrays import Array
from svmtree._runtime.blas import single_threaded_blas
from svmtree._runtime.workers import Workers, thread_count
from svmtree._splits.node import ClusteringSettings
from svmtree._training.recipe import Recipe
from svmtree._training.space import KernelSettings, space_of

_LEAST_KEPT = 0.8
_RULES = {"n_clusters": rules.COUNT, "kernel": rules.one_of("rbf", "laplacian", "linear")}


class MaxMarginClustering(ClusterMixin, TreeEstimator):
    """Divide rows top-down by the widest margins, into a tree of clusters.

    Like k-means, it wants features of similar spread. Of more than 12,000 distinct rows it clusters
    a sample, and sends the others down the tree.

    Parameters
    ----------
    n_clusters : int, default=8
    C : float, default=1.0
    kernel : {"rbf", "laplacian", "linear"}, default="rbf"
    gamma : {"scale", "auto"} or float, default="scale"
        As in `SDTClassifier`.
    balance : float, default=None
        The bound on the absolute mean of each node's function; 0 asks for even halves. By default
        it is that of the cut from which the node starts.
    n_jobs, random_state
        As in `SDTClassifier`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster, numbered from left to right in the tree. It is what `predict` gives,
        except that the rows of a group stay together.
    classes_ : ndarray of shape (n_clusters,)
        The clusters' numbers.
    support_, children_, hierarchy_, optimality_gap_, n_features_in_, feature_names_in_
        As in `SDTClassifier`.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]]
    >>> MaxMarginClustering(2).fit_predict(X)
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: str | float = "scale",
        balance: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.balance = balance
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Find the clusters; `y` is ignored. Rows with the same value in `groups` belong together.

        None, NaN, an empty string and -1 mark a row that is in no group. Different groups may
        still share a cluster.
        """
        rules.check_all(self, **_RULES)
        forget(self)
        X, sample_weight, groups = all_gathered(X, sample_weight, groups)
        X = features(self, X, reset=True)
        weights = checked_weights(sample_weight, X.shape[0])
        data = Unlabelled(X, weights, group_codes(groups, weights))
        if self.n_clusters == 1:
            canonical(X, data.groups + 1, weights, 0, None)  # Refuses what a real fit would.
            self.classes_, self.labels_ = np.arange(1), np.zeros(X.shape[0], np.int64)
            self.support_, self.optimality_gap_ = np.empty(0, np.int64), 0.0
            return self
        recipe, kernel = self._recipe(), KernelSettings(self.kernel, self.gamma, loss="hinge")
        with single_threaded_blas(), Workers(thread_count(self.n_jobs)) as workers:
            found = found_clusters(
                data, recipe, partial(space_of, X, settings=kernel, workers=workers)
            )
        model, support, gaps = found.trained
        self.labels_ = found.all_labels(data, self.n_jobs)
        self.classes_, self.support_ = np.arange(self.n_clusters), support
        self._model, self.optimality_gap_ = model, float(gaps.max())
        warn_if_unconverged(model, gaps, recipe.tol, self.classes_)
        if (kept := np.mean(self.labels_[found.rows] == found.started)) < _LEAST_KEPT:
            message = (
                f"The cuts keep only {kept:.0%} of the rows with the neighbours they started with."
            )
            warnings.warn(f"{message} Raise C, or use another kernel or gamma.", stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """The cluster at whose leaf each row arrives."""
        if self._is_single:
            return np.zeros(self._features(X).shape[0], np.int64)
        return self._answers(X, lambda scores: scores.argmax(1))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    @property
    def _is_single(self) -> bool:
        return self.__sklearn_is_fitted__() and self.classes_.size == 1

    @property
    def _fitted(self) -> Model:
        if self._is_single:
            raise NotFittedError("A single cluster has no tree. Fit with n_clusters of 2 or more.")
        return super()._fitted

    def _recipe(self) -> Recipe:
        classes, seed = range(self.n_clusters), rules.seed_of(self.random_state)
        settings = "margin", "greedy", ClusteringSettings(balance=self.balance)
        return Recipe(
            float(self.C), grouping(None, classes), np.ones(len(classes)), *settings, seed=seed
        )
