"""The baselines' base class. They differ only in what they train and how they combine it."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmtree._estimators import parameters
from svmtree._estimators.reporting import find_unconverged
from svmtree._estimators.validation import check_features, check_training_data, clear_fit
from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import stored_values
from svmtree._features.training_set import TrainingSet, make_training_set
from svmtree._model.file.trees import deserialize_functions, serialize_functions
from svmtree._model.functions import Margins
from svmtree._model.tree import Tree
from svmtree._solvers.learner import BinarySolutions
from svmtree._training.config import FitConfig
from svmtree._training.kernel_data import KernelData, KernelSettings, make_kernel_data
from svmtree._training.splits.hierarchy import parse_hierarchy
from svmtree._utils import rules
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, InputData, Labels, batch_slices, segment_ids
from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.checks import extreme_value_error
from svmtree._utils.fields import Fields
from svmtree._utils.warn import warn_caller
from svmtree._utils.workers import Workers, thread_count

_MOST_MARGINS = 1 << 20  # In one batch. Bounds the memory when there are many functions.


class Baseline(ClassifierMixin, BaseEstimator, ABC):
    """A multiclass SVM whose subclass trains the decision functions and scores their margins."""

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: str | float = "scale",
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        random_state: parameters.Seed = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.class_weight = class_weight
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: InputData, y: InputData, sample_weight: InputData = None) -> Self:
        """Train the SVMs, and return the estimator."""
        parameters.check_all(self, kernel=rules.one_of("rbf", "linear"))
        clear_fit(self)
        data = check_training_data(self, X, y, sample_weight)
        seed = parameters.make_seed(self.random_state)
        training_set = make_training_set(data.X, data.codes, data.weights, seed, None)
        config = FitConfig(
            self.C,
            parse_hierarchy(None, data.classes.tolist()),
            data.class_factors,
            self._make_kernel_settings(training_set),
            tol=self.tol,
            seed=seed,
        )
        with single_threaded_blas(), Workers(thread_count(self.n_jobs)) as workers:
            kernel_data = make_kernel_data(training_set, config.kernel, workers)
            solutions = self._train(kernel_data, config)
        classes = segment_ids(training_set.class_offsets)
        self._functions, _ = kernel_data.freeze(solutions.weights, solutions.bias, classes)
        self._pipeline = kernel_data.pipeline
        self.classes_ = data.classes
        self.optimality_gap_ = float(solutions.gaps.max())
        if find_unconverged(solutions.gaps, self.tol).size:
            message = f"The solver reached its work limit with a gap of {self.optimality_gap_:.2g}."
            warn_caller(f"{message} Scale the features, or lower C.", ConvergenceWarning)
        return self

    def predict(self, X: InputData) -> Labels:
        """Return the label with the highest score for each row, shape (n_samples,)."""
        winners = self._predict_scores(X).argmax(1)
        return self.classes_[winners]

    def decision_function(self, X: InputData) -> Array:
        """Return a score for each class, shape (n_samples, n_classes).

        For two classes the shape is (n_samples,), and a positive score means `classes_[1]`.
        """
        scores = self._predict_scores(X)
        if scores.shape[1] == 2:
            return (scores[:, 1] - scores[:, 0]) / 2
        return scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> Content:
        """The fitted parts are pickled as a model file holds them, and name no private class."""
        state = dict(super().__getstate__())
        if "_functions" in state:
            state["_functions"] = serialize_functions(self._functions)
            state["_pipeline"] = self._pipeline.serialize()
        if "_tree" in state:
            state["_tree"] = state["_tree"].children
        return state

    def __setstate__(self, state: Content) -> None:
        super().__setstate__(state)
        # The release of format 2 pickled the parts themselves.
        if not isinstance(state.get("_functions"), dict):
            return
        self._pipeline = FeaturePipeline.deserialize(
            Fields(state["_pipeline"]), self.n_features_in_
        )
        count = state["_functions"]["bias"].size
        self._functions = deserialize_functions(
            Fields(state["_functions"]), count, self._pipeline.scaler
        )
        if "_tree" in state:
            self._tree = Tree(state["_tree"])

    def _make_kernel_settings(self, training_set: TrainingSet) -> KernelSettings:
        return KernelSettings(self.kernel, self.gamma, loss="hinge")

    @abstractmethod
    def _train(self, data: KernelData, config: FitConfig) -> BinarySolutions:
        """Return the solutions of all the SVMs that the method needs."""

    @abstractmethod
    def _score_classes(self, margins: Margins, n_rows: int) -> Array:
        """Return a batch's class scores, shape (n_rows, n_classes). The highest wins."""

    def _compute_margins(self, margins: Margins, n_rows: int) -> Array:
        """Return every function's margin on every row, shape (n_rows, n_functions)."""
        functions, rows = np.divmod(np.arange(self._functions.bias.size * n_rows), n_rows)
        return margins(functions, rows).reshape(-1, n_rows).T

    def _predict_scores(self, X: InputData) -> Array:
        """Check `X`, and return its class scores, shape (n_samples, n_classes)."""
        check_is_fitted(self, "classes_")
        X = check_features(self, X, reset=False)

        def score_batch(part: slice) -> Array:
            rows = self._pipeline.transform(X[part])
            if np.isfinite(stored_values(rows)).all():
                scores = self._score_classes(self._functions.bind(rows), len(rows))
                if np.isfinite(scores).all():
                    return scores
            raise extreme_value_error(X, np.arange(part.start, part.stop))

        size = min(self._functions.batch_size, _MOST_MARGINS / self._functions.bias.size)
        with Workers(thread_count(self.n_jobs)) as workers:
            return np.concatenate(workers.map(score_batch, batch_slices(X.shape[0], size)))
