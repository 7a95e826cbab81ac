"""What the baselines share: they differ only in what they train and how they combine it."""

import warnings
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from svmtree._estimators import parameters
from svmtree._estimators.data import features, forget, labelled
from svmtree._estimators.reporting import unconverged
from svmtree._inputs.canonical import Canonical, canonical
from svmtree._inputs.checks import refuse_extreme
from svmtree._inputs.frame import stored_values
from svmtree._inputs.hierarchy import grouping
from svmtree._learners.base import Separators
from svmtree._prediction.functions import Margins
from svmtree._runtime.arrays import Array, owners, slices
from svmtree._runtime.blas import single_threaded_blas
from svmtree._runtime.workers import Workers, thread_count
from svmtree._training.recipe import Recipe
from svmtree._training.space import KernelSettings, Space, space_of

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
        parameters.check_all(self, kernel=parameters.one_of("rbf", "linear"))
        forget(self)
        data, seed = labelled(self, X, y, sample_weight), parameters.seed_of(self.random_state)
        chosen = canonical(data.X, data.codes, data.weights, seed, None)
        recipe = Recipe(
            self.C,
            grouping(None, data.classes.tolist()),
            data.class_factors,
            tol=self.tol,
            seed=seed,
        )
        with single_threaded_blas(), Workers(thread_count(self.n_jobs)) as workers:
            space = self._space(data.X, chosen, workers)
            found = self._trained(space, chosen, recipe)
        self._functions, _ = space.frozen(found.weights, found.bias, owners(chosen.class_starts))
        self._frame = space.frame
        self.classes_ = data.classes
        self.optimality_gap_ = float(found.gaps.max())
        if unconverged(found.gaps, self.tol).size:
            message = f"The solver reached its work limit with a gap of {self.optimality_gap_:.2g}."
            warnings.warn(
                f"{message} Scale the features, or lower C.", ConvergenceWarning, stacklevel=2
            )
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

    def _space(self, X: Any, chosen: Canonical, workers: Workers) -> Space:
        return space_of(X, chosen, KernelSettings(self.kernel, self.gamma, loss="hinge"), workers)

    @abstractmethod
    def _trained(self, space: Space, chosen: Canonical, recipe: Recipe) -> Separators: ...

    @abstractmethod
    def _scores(self, margins: Margins, n_rows: int) -> Array: ...

    def _every_margin(self, margins: Margins, n_rows: int) -> Array:
        functions, rows = np.divmod(np.arange(self._functions.bias.size * n_rows), n_rows)
        return margins(functions, rows).reshape(-1, n_rows).T

    def _all_scores(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        X = features(self, X, reset=False)

        def scores(part: slice) -> Array:
            rows = self._frame.apply(X[part])
            if np.isfinite(stored_values(rows)).all():
                found = self._scores(self._functions.on(rows), len(rows))
                if np.isfinite(found).all():
                    return found
            raise refuse_extreme(X, np.arange(part.start, part.stop))

        size = min(self._functions.batch_size, _MOST_MARGINS / self._functions.bias.size)
        with Workers(thread_count(self.n_jobs)) as workers:
            return np.concatenate(workers.map(scores, slices(X.shape[0], size)))
