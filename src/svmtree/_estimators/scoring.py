"""Let scikit-learn's scorers judge probabilities that have already been computed."""

import inspect
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring

from svmtree._tuning.evaluation import Scorer
from svmtree._tuning.folds import Fold
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.warn import warn_caller

Scoring: TypeAlias = str | Callable[..., float] | None  # What `scoring` may be.


class _Answered(ClassifierMixin, BaseEstimator):
    """Stands in for a fitted candidate, on its validation rows only."""

    classes_: Array  # Those that the scorer sees.
    probabilities_: Array
    labels_: Array
    predicted_ = False  # Whether the scorer has asked for labels.

    def keep_classes(self, places: Array) -> None:
        kept = self.probabilities_[:, places] + 1e-300
        self.classes_ = self.classes_[places]
        self.probabilities_ = kept / kept.sum(1, keepdims=True)

    def predict_proba(self, X: Matrix) -> Array:
        if X.shape[0] != len(self.probabilities_):
            raise ValueError("A scorer may ask only about the validation rows that it is given.")
        return self.probabilities_

    def predict(self, X: Matrix) -> Array:
        self.predicted_ = True
        self.predict_proba(X)
        return self.labels_

    def decision_function(self, X: Matrix) -> Array:
        logs = np.log(np.maximum(self.predict_proba(X), 1e-300))
        return logs[:, 1] - logs[:, 0] if self.classes_.size == 2 else logs


def make_scorer(estimator: BaseEstimator, scoring: Scoring, weighted: bool) -> Scorer | None:
    """Return a function that scores a fold's validation probabilities, or None without `scoring`.

    A scorer sees weights only if the caller gave some; otherwise merged rows are repeated.
    """
    if scoring is None:
        return None
    scorer = check_scoring(estimator, scoring)
    takes = inspect.signature(scorer).parameters.values()
    passed = weighted and any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in takes)
    if weighted and not passed:
        warn_caller("The scorer takes no sample_weight, so it counts each row once.")

    def score(probabilities: Array, fold: Fold, offsets: Array) -> tuple[float, bool]:
        data = fold.study.data
        (rows, weights) = fold.validation
        places = np.arange(rows.size).repeat(1 if weighted else np.round(weights).astype(int))
        answered = _Answered()
        answered.classes_ = data.classes
        answered.probabilities_ = probabilities[places]
        X = fold.X[rows[places]]
        y = data.classes[data.codes[rows[places]]]
        answered.labels_ = data.classes[(answered.probabilities_ * np.exp(offsets)).argmax(1)]
        extra = {"sample_weight": weights} if passed else {}
        try:
            found = float(scorer(answered, X, y, **extra))
        except ValueError:  # Most metrics of probabilities need a true row for every column.
            present = np.unique(data.codes[rows[places]])
            if present.size == data.classes.size:
                raise
            answered.keep_classes(present)
            # One class alone ranks no candidate above another.
            found = float(scorer(answered, X, y, **extra)) if present.size > 1 else np.nan
        # The most probable class is already the best answer for accuracy.
        return found, answered.predicted_ and scoring != "accuracy"

    return score
