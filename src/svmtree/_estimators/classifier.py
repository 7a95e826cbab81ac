"""The Sequential Discriminating Tree with fixed settings."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from svmtree._estimators import parameters
from svmtree._estimators.computing import open_workers
from svmtree._estimators.reporting import report_progress, warn_if_unconverged, with_callbacks
from svmtree._estimators.svc_attributes import SVCAttributes
from svmtree._estimators.validation import check_training_data, clear_fit
from svmtree._features.given_kernels import KernelFunction
from svmtree._features.training_set import TrainingSet, make_training_set
from svmtree._model.background import Background
from svmtree._model.ensemble import Ensemble
from svmtree._solvers.base import NO_LIMIT
from svmtree._training.boosted_nodes import BOOSTED, fit_boosted_matrix
from svmtree._training.config import FitConfig
from svmtree._training.fitting import TOO_LARGE_TO_GATHER, fit_tree_model
from svmtree._training.kernel_data import KernelSettings
from svmtree._training.labelled import LabelledData
from svmtree._training.large.partitioned import Partitioned
from svmtree._training.large.sampling import Sample, draw_sample
from svmtree._training.remembering import remember_rows, widen_reach
from svmtree._training.splits.hierarchy import parse_hierarchy
from svmtree._training.splits.node import ClusteringSettings
from svmtree._utils.archive import pickled_under
from svmtree._utils.arrays import Array, InputData
from svmtree._utils.workers import Workers

_FEW_SUPPORT_VECTORS = 0.25  # Of the rows. Under the hinge, more of them lie wherever rows do.

_WITHOUT_MEANING = {
    "kernel": ("sigmoid", "Pass kernel=sklearn.metrics.pairwise.sigmoid_kernel."),
    "decision_function_shape": (
        "ovo",
        "A tree has no function for each pair. Use 'ovr', or svmtree.baselines.OneVsOneSVM.",
    ),
}


@pickled_under("svmtree")
class SDTClassifier(SVCAttributes):
    """A binary tree of SVMs that learns the order in which classes are best told apart.

    Parameters that scikit-learn's `SVC` also has mean the same here.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. Larger values fit the training rows more closely.
    kernel : {"rbf", "linear", "laplacian", "poly", "boosted", "precomputed"} or callable
        The default is "rbf". A callable takes two matrices and returns the kernel value of every
        pair of their rows. "boosted" puts gradient-boosted trees at each node in place of an SVM;
        a tenth of the rows then says when to stop, and C divides the penalty on the leaves.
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
        classifiers trained on similar classes settle the short list. Changing it needs a new fit.
    hierarchy : nested lists of labels, default=None
        Groups that the tree must keep together. Every label appears once, and the order within a
        list of more than two entries is learned.
    n_landmarks : int, default=None
        Give each kernel node at most this many support vectors, from among its own classes' rows,
        and fit it under the squared hinge. Time then grows linearly with the rows, and a memory
        map is never loaded whole. None is the exact fit. The linear kernel ignores it.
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
    max_iter : int, default=-1
        The most steps that one solve may take: updates of a pair of coefficients as in `SVC`, or
        with the linear kernel Newton steps. With -1, and with `n_landmarks`, only the solvers' own
        work limits hold.
    probability, break_ties, shrinking : bool, default=True
        Accepted so that code written for `SVC` runs, and without effect. Probabilities are always
        calibrated, and the prediction is always the class with the highest score.
    decision_function_shape : {"ovr"}, default="ovr"
        There is always one score for each class.
    cache_size : float, default=200
        Megabytes of kernel values to keep, for all threads together.
    n_jobs : int, default=None
        Threads. None uses the cores that no enclosing joblib loop has claimed. The model does not
        depend on it.
    scheduler : str, default=None
        The address of a Dask scheduler, on whose workers the fit runs. It needs the `dask` extra.
        A Dask array or data frame goes to the current client's cluster by default.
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
        The training rows that are support vectors. A linear model under the squared hinge has none.
    support_vectors_, n_support_
        Those rows, and their number in each class. A model file does not keep these two.
    n_iter_ : int
        The most steps that one solve took.
    children_, hierarchy_
        The tree as an array and as nested lists.
    predictor_ : Predictor
        The fitted model alone, which needs no scikit-learn.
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
        kernel: str | KernelFunction = "rbf",
        gamma: str | float = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        loss: str = "auto",
        split: str = "margin",
        decision: str = "runoff",
        hierarchy: Any = None,
        n_landmarks: int | None = None,
        lambda1: float | None = None,
        lambda2: float | None = None,
        balance: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-3,
        max_iter: int = -1,
        probability: bool = True,
        break_ties: bool = True,
        shrinking: bool = True,
        decision_function_shape: str = "ovr",
        cache_size: float = 200,
        n_jobs: int | None = None,
        scheduler: str | None = None,
        random_state: parameters.Seed = None,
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
        self.n_landmarks = n_landmarks
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.balance = balance
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.probability = probability
        self.break_ties = break_ties
        self.shrinking = shrinking
        self.decision_function_shape = decision_function_shape
        self.cache_size = cache_size
        self.n_jobs = n_jobs
        self.scheduler = scheduler
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: InputData, y: InputData, sample_weight: InputData = None) -> Self:
        """Learn the tree. A weight of k counts as k copies of the row, and 0 as none."""
        self._check_parameters()
        clear_fit(self)
        with (
            open_workers(self, X) as make_workers,
            report_progress(self, X, y) as progress,
            make_workers() as workers,
        ):
            partition_workers = None if self._kernel.is_given else workers
            data = check_training_data(self, X, y, sample_weight, partition_workers)
            config = self._make_config(data)
            training_set, sample = self._choose_rows(data, config, workers)
            if self.kernel == BOOSTED:
                fitted = fit_boosted_matrix(training_set, config, workers, progress)
            else:
                fitted = fit_tree_model(training_set, config, workers, progress, sample=sample)
            self.support_ = fitted.support
            self.optimality_gap_ = float(fitted.gaps.max())
            self.n_iter_ = max(1, fitted.steps)
            self._keep_support_rows(data)
            ensemble = Ensemble((fitted.member,), self.n_features_in_, held_out=fitted.held_out)
            if self.kernel != "precomputed":  # There a row's values change with the other rows.
                compared = np.ones(self.n_features_in_, bool)
                memory = remember_rows(training_set, compared)
                background = Background.of_matrix(training_set.X, training_set.rows)
                ensemble = replace(ensemble, memory=memory, background=background)
                if fitted.support.size < _FEW_SUPPORT_VECTORS * training_set.rows.size:
                    ensemble = widen_reach(ensemble, training_set)
            self._set_predictor(data.classes, ensemble)
        warn_if_unconverged(fitted, self.classes_, config.max_iter)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _check_parameters(self) -> None:
        for name, (value, advice) in _WITHOUT_MEANING.items():
            given = getattr(self, name)
            if isinstance(given, str) and given == value:
                raise ValueError(f"The {name!r} parameter must be other than {value!r}. {advice}")
        parameters.check_all(self)
        if self.n_landmarks and self.kernel == BOOSTED:
            raise ValueError("Boosted nodes take no landmarks.")
        if self.n_landmarks and self._kernel.is_given:
            raise ValueError(
                "n_landmarks needs a built-in kernel, not a precomputed or callable one."
            )
        linear_only_loss = "hinge" if self.n_landmarks else "squared_hinge"
        if self.kernel != "linear" and self.loss == linear_only_loss:
            raise ValueError(
                f"loss={self.loss!r} needs kernel='linear'. Other kernels take the hinge, "
                "and with n_landmarks the squared hinge."
            )

    @property
    def _kernel(self) -> KernelSettings:
        # On landmarks the loss is not the exact learner's, which only helps to choose them.
        loss = self.loss if self.kernel == "linear" else "auto"
        cache_bytes = int(self.cache_size * 2**20)
        return KernelSettings(self.kernel, self.gamma, self.coef0, self.degree, loss, cache_bytes)

    def _make_config(self, data: LabelledData) -> FitConfig:
        return FitConfig(
            float(self.C),
            parse_hierarchy(self.hierarchy, data.classes.tolist(), data.absent.tolist()),
            data.class_factors,
            self._kernel,
            self.split,
            self.decision,
            ClusteringSettings(self.lambda1, self.lambda2, self.balance),
            float(self.tol),
            parameters.make_seed(self.random_state),
            None if self.kernel == "linear" else self.n_landmarks,
            max_iter=NO_LIMIT if self.max_iter < 0 else int(min(self.max_iter, NO_LIMIT)),
        )

    def _choose_rows(
        self, data: LabelledData, config: FitConfig, workers: Workers
    ) -> tuple[TrainingSet, Sample | None]:
        """Return the training set to hold in memory, and its `Sample` if one was drawn.

        Partitioned data and fits with landmarks start on a sample, and go on in passes over all
        rows.
        """
        if not isinstance(data.X, Partitioned) and not config.n_landmarks:
            direction = self._choose_direction(data)
            return make_training_set(data.X, data.codes, data.weights, config.seed, direction), None
        sample = draw_sample(data, config.seed, workers)
        if not sample.is_everything and not config.n_landmarks and self.kernel != "linear":
            raise ValueError(TOO_LARGE_TO_GATHER)
        if not sample.is_everything and self.loss == "hinge":
            raise ValueError("A fit on partitions takes the squared hinge. Pass loss='auto'.")
        return sample.training_set(config.seed), sample

    def _choose_direction(self, data: LabelledData) -> Array | None:
        """Return the vector on which rows are projected to sort them, or None for the default.

        A kernel matrix's columns move with its rows, so only their weighted sum can rank the rows.
        """
        if self.kernel != "precomputed":
            return None
        if data.X.shape[0] != data.X.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be square, but X has shape {data.X.shape}."
            )
        return np.array(data.weights)
