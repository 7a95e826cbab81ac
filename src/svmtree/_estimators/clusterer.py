"""Maximum margin clustering, which grows the tree without labels."""

from typing import Self

import numpy as np
from sklearn.base import ClusterMixin

from svmtree._estimators import parameters
from svmtree._estimators.base import TreeEstimator
from svmtree._estimators.reporting import warn_if_unconverged
from svmtree._estimators.targets import check_weights
from svmtree._estimators.validation import check_features, clear_fit
from svmtree._features.training_set import make_training_set
from svmtree._model.ensemble import Ensemble, top_class
from svmtree._training.clustering.fitting import UnlabelledData, find_clusters
from svmtree._training.config import FitConfig
from svmtree._training.groups import group_codes
from svmtree._training.kernel_data import KernelSettings
from svmtree._training.splits.hierarchy import parse_hierarchy
from svmtree._training.splits.node import ClusteringSettings
from svmtree._utils import rules
from svmtree._utils.archive import pickled_under
from svmtree._utils.arrays import Array, InputData
from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.dask.collections import materialize, materialize_all
from svmtree._utils.warn import warn_caller
from svmtree._utils.workers import Workers, thread_count

_LEAST_KEPT = 0.8  # A fit warns if a smaller share of rows stays in its starting cluster.
_RULES = {"n_clusters": rules.COUNT, "kernel": rules.one_of("rbf", "laplacian", "linear")}


@pickled_under("svmtree")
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
        random_state: parameters.Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.balance = balance
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: InputData,
        y: InputData = None,
        sample_weight: InputData = None,
        groups: InputData = None,
    ) -> Self:
        """Find the clusters; `y` is ignored. Rows with the same value in `groups` belong together.

        None, NaN, an empty string and -1 mark a row that is in no group. Different groups may
        still share a cluster.
        """
        parameters.check_all(self, **_RULES)
        clear_fit(self)
        X, sample_weight, groups = materialize_all(X, sample_weight, groups)
        X = check_features(self, X, reset=True)
        weights = check_weights(sample_weight, X.shape[0])
        data = UnlabelledData(X, weights, group_codes(groups, weights))
        if self.n_clusters == 1:
            # This refuses the input that a real fit would refuse.
            make_training_set(X, data.groups + 1, weights, 0, None)
            self.classes_ = np.arange(1)
            self.labels_ = np.zeros(X.shape[0], np.int64)
            self.support_ = np.empty(0, np.int64)
            self.optimality_gap_ = 0.0
            return self
        config = self._make_config()
        with single_threaded_blas(), Workers(thread_count(self.n_jobs)) as workers:
            found = find_clusters(data, config, workers)
        self.labels_ = found.all_labels(data, self.n_jobs)
        self.support_ = found.fitted.support
        self.optimality_gap_ = float(found.fitted.gaps.max())
        self._set_predictor(
            np.arange(self.n_clusters), Ensemble((found.fitted.member,), X.shape[1])
        )
        warn_if_unconverged(found.fitted, self.classes_)
        kept = np.mean(self.labels_[found.rows] == found.started)
        if kept < _LEAST_KEPT:
            warn_caller(
                f"The cuts keep only {kept:.0%} of the rows with the neighbours they started with. "
                "Raise C, or use another kernel or gamma."
            )
        return self

    def predict(self, X: InputData) -> Array:
        """Return the cluster at whose leaf each row arrives, shape (n_samples,)."""
        if self._is_single:
            return np.zeros(check_features(self, materialize(X), reset=False).shape[0], np.int64)
        return self._answer(X, top_class)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    @property
    def _is_single(self) -> bool:
        return self.__sklearn_is_fitted__() and self.classes_.size == 1

    def _make_config(self) -> FitConfig:
        classes = range(self.n_clusters)
        seed = parameters.make_seed(self.random_state)
        kernel = KernelSettings(self.kernel, self.gamma, loss="hinge")
        settings = kernel, "margin", "greedy", ClusteringSettings(balance=self.balance)
        grouping = parse_hierarchy(None, classes)
        return FitConfig(float(self.C), grouping, np.ones(len(classes)), *settings, seed=seed)
