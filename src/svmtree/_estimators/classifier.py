"""The Sequential Discriminating Tree with fixed settings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from svmtree._estimators import parameters
from svmtree._estimators.base import TreeClassifier
from svmtree._estimators.data import labelled
from svmtree._estimators.reporting import reporting, warn_if_unconverged, with_callbacks
from svmtree._inputs.canonical import canonical
from svmtree._inputs.embeddings import Called, Precomputed
from svmtree._inputs.hierarchy import grouping
from svmtree._inputs.labelled import Labelled
from svmtree._prediction.model import Model
from svmtree._runtime.blas import single_threaded_blas
from svmtree._runtime.workers import Workers, thread_count
from svmtree._splits.node import ClusteringSettings
from svmtree._training.recipe import Recipe
from svmtree._training.space import KernelSettings, space_of


class SDTClassifier(TreeClassifier):
    """A binary tree of SVMs that learns the order in which classes are best told apart.

    Parameters that scikit-learn's `SVC` also has mean the same here.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. Larger values fit the training rows more closely.
    kernel : {"rbf", "linear", "laplacian", "poly", "precomputed"} or callable, default="rbf"
        A callable takes two matrices and returns the kernel value of every pair of their rows.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (n_features * X.var()), with X.std() instead for the Laplacian kernel.
        "auto" is 1 / n_features.
    degree : int, default=3
    coef0 : float, default=0.0
        The polynomial kernel is (gamma * x.z + coef0) ** degree.
    loss : {"auto", "hinge", "squared_hinge"}, default="auto"
        For the linear kernel. "auto" is `LinearSVC`'s squared hinge on wide, mostly zero data such
        as text, and otherwise `SVC`'s hinge, which all other kernels use.
    split : {"margin", "cccp", "exhaustive", "centroid", "random"}, default="margin"
        How a node divides its classes. "margin" seeks the widest margin between whole classes.
        "cccp" is the paper's constrained clustering. "exhaustive" tries every division of up to
        12 classes. "centroid" is 2-means on the class means.
    decision : {"runoff", "path", "greedy"}, default="runoff"
        "greedy" follows one path. "path" finds the most probable leaf. "runoff" then lets
        classifiers trained on close rivals settle the short list. Changing it needs a new fit.
    hierarchy : nested lists of labels, default=None
        Groups that the tree must keep together. Every label appears once, and the order within a
        list of more than two entries is learned.
    lambda1, lambda2 : float, default=None
        For "cccp": the weights of the hinge and of the same-class pair term. By default they are C
        times the node's number of rows, and C times its number of classes.
    balance : float, default=None
        For "cccp": the bound on the absolute mean of the node's function. By default it is that
        of the SVM from which the clustering starts.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of each class's rows, in choosing splits too.
    tol : float, default=1e-3
        The optimality gap at which a solver stops.
    cache_size : float, default=200
        Megabytes of kernel values to keep, for all threads together.
    n_jobs : int, default=None
        Threads. None uses the cores that no enclosing joblib loop has claimed. The model does not
        depend on it.
    random_state : int or RandomState, default=None
        Chooses the rows on which splits are ranked and probabilities calibrated. None is a fixed
        seed.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight.
    support_ : ndarray
        The training rows that are support vectors; empty for the linear kernel.
    children_, hierarchy_
        The tree as an array and as nested lists.
    optimality_gap_ : float
        The largest gap with which any solver stopped.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> SDTClassifier().fit(X, y).hierarchy_
    [0, [1, 2]]
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        gamma: str | float = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        loss: str = "auto",
        split: str = "margin",
        decision: str = "runoff",
        hierarchy: Any = None,
        lambda1: float | None = None,
        lambda2: float | None = None,
        balance: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-3,
        cache_size: float = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.loss = loss
        self.split = split
        self.decision = decision
        self.hierarchy = hierarchy
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.balance = balance
        self.class_weight = class_weight
        self.tol = tol
        self.cache_size = cache_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the tree. A weight of k counts as k copies of the row, and 0 as none."""
        self._check_parameters()
        self._forget()
        data = labelled(self, X, y, sample_weight)
        recipe = self._recipe(data)
        chosen = canonical(data.X, data.codes, data.weights, recipe.seed, self._direction(data))
        cache_bytes = int(self.cache_size * 2**20)
        kernel = KernelSettings(
            self.kernel, self.gamma, self.coef0, self.degree, self.loss, cache_bytes
        )
        with reporting(self, X, y) as progress:
            with single_threaded_blas(), Workers(thread_count(self.n_jobs)) as workers:
                space = space_of(data.X, chosen, kernel, workers)
                tree = recipe.tree(space, chosen, progress)
                model, support, gaps = recipe.trained(space, chosen, tree, progress)
            self.classes_, self.support_ = data.classes, chosen.rows[support]
            self.optimality_gap_ = float(gaps.max())
            self._model = self._embedded(model, data.X)
        warn_if_unconverged(model, gaps, self.tol, self.classes_)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _check_parameters(self) -> None:
        parameters.check_all(self)
        if self.loss == "squared_hinge" and self.kernel != "linear":
            raise ValueError("loss='squared_hinge' needs kernel='linear'.")

    def _recipe(self, data: Labelled) -> Recipe:
        return Recipe(
            float(self.C),
            grouping(self.hierarchy, data.classes.tolist(), data.absent.tolist()),
            data.class_factors,
            self.split,
            self.decision,
            ClusteringSettings(self.lambda1, self.lambda2, self.balance),
            float(self.tol),
            parameters.seed_of(self.random_state),
        )

    def _direction(self, data: Labelled) -> Any:
        """A kernel matrix's columns move with its rows, so only their sum can rank the rows."""
        if self.kernel != "precomputed":
            return None
        if data.X.shape[0] != data.X.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be square, but X has shape {data.X.shape}."
            )
        return np.array(data.weights)

    def _embedded(self, model: Model, X: Any) -> Model:
        embedding: Called | Precomputed
        if callable(self.kernel):
            embedding = Called(self.kernel, X[self.support_])
        elif self.kernel == "precomputed":
            embedding = Precomputed(self.support_)
        else:
            return model
        frame = replace(model.frame, width=self.support_.size)
        return replace(model, frame=frame, embedding=embedding)
