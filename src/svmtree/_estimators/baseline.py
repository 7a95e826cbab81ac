"""What the baselines share: they differ only in what they train and how they combine it."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from svmtree._estimators import parameters
from svmtree._estimators.old_pickles import migrate_frame
from svmtree._estimators.reporting import find_unconverged
from svmtree._estimators.validation import check_features, check_training_data, clear_fit
from svmtree._model.functions import Margins
from svmtree._preprocessing.checks import extreme_value_error
from svmtree._preprocessing.scaler import stored_values
from svmtree._preprocessing.training_set import TrainingSet, make_training_set
from svmtree._solvers.learner import BinarySolutions
from svmtree._training.config import FitConfig
from svmtree._training.hierarchy import parse_hierarchy
from svmtree._training.kernel_data import KernelData, KernelSettings, make_kernel_data
from svmtree._utils import rules
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, batch_slices, segment_ids
from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.warn import warn_caller
from svmtree._utils.workers import Workers, thread_count

_MOST_MARGINS = 1 << 20  # In one batch.


class Baseline(ClassifierMixin, BaseEstimator, ABC):
    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: str | float = "scale",
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.class_weight = class_weight
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        parameters.check_all(self, kernel=rules.one_of("rbf", "linear"))
        clear_fit(self)
        data, seed = (
            check_training_data(self, X, y, sample_weight),
            parameters.make_seed(self.random_state),
        )
        training_set = make_training_set(data.X, data.codes, data.weights, seed, None)
        config = FitConfig(
            self.C,
            parse_hierarchy(None, data.classes.tolist()),
            data.class_factors,
            self._kernel_settings(training_set),
            tol=self.tol,
            seed=seed,
        )
        with single_threaded_blas(), Workers(thread_count(self.n_jobs)) as workers:
            prepared = make_kernel_data(training_set, config.kernel, workers)
            found = self._train(prepared, config)
        self._functions, _ = prepared.freeze(
            found.weights, found.bias, segment_ids(training_set.class_offsets)
        )
        self._pipeline = prepared.pipeline
        self.classes_ = data.classes
        self.optimality_gap_ = float(found.gaps.max())
        if find_unconverged(found.gaps, self.tol).size:
            message = f"The solver reached its work limit with a gap of {self.optimality_gap_:.2g}."
            warn_caller(f"{message} Scale the features, or lower C.", ConvergenceWarning)
        return self

    def predict(self, X: Any) -> Array:
        winners = self._all_scores(X).argmax(1)
        return self.classes_[winners]

    def decision_function(self, X: Any) -> Array:
        """A score for each class; for two classes, one that is positive for `classes_[1]`."""
        scores = self._all_scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: Content) -> None:
        if "_frame" in state:
            state["_pipeline"] = migrate_frame(state.pop("_frame"))
        super().__setstate__(state)

    def _kernel_settings(self, training_set: TrainingSet) -> KernelSettings:
        return KernelSettings(self.kernel, self.gamma, loss="hinge")

    @abstractmethod
    def _train(self, data: KernelData, config: FitConfig) -> BinarySolutions: ...

    @abstractmethod
    def _scores(self, margins: Margins, n_rows: int) -> Array: ...

    def _every_margin(self, margins: Margins, n_rows: int) -> Array:
        functions, rows = np.divmod(np.arange(self._functions.bias.size * n_rows), n_rows)
        return margins(functions, rows).reshape(-1, n_rows).T

    def _all_scores(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        X = check_features(self, X, reset=False)

        def scores(part: slice) -> Array:
            rows = self._pipeline.transform(X[part])
            if np.isfinite(stored_values(rows)).all():
                found = self._scores(self._functions.bind(rows), len(rows))
                if np.isfinite(found).all():
                    return found
            raise extreme_value_error(X, np.arange(part.start, part.stop))

        size = min(self._functions.batch_size, _MOST_MARGINS / self._functions.bias.size)
        with Workers(thread_count(self.n_jobs)) as workers:
            return np.concatenate(workers.map(scores, batch_slices(X.shape[0], size)))
