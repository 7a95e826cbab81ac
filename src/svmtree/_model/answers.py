"""The prediction methods that `Predictor` and the classifiers share."""

from collections.abc import Callable
from typing import cast

import numpy as np

from svmtree._model.ensemble import Answer, BestClasses, Ensemble
from svmtree._utils import rules
from svmtree._utils.arrays import Array, InputData, Labels, Matrix
from svmtree._utils.dask_collections import is_lazy, map_partitions


class PredictionMethods:
    """All answers come from one score for each row and class, so they cannot disagree.

    For a Dask array or data frame they are Dask arrays, computed partition by partition.
    """

    classes_: Labels

    def predict(self, X: InputData) -> Labels:
        """Return the class with the highest score for each row, shape (n_samples,)."""
        _, labels = self._ensemble_and_labels()
        return self._answer(X, BestClasses(labels=labels))

    def decision_function(self, X: InputData) -> Array:
        """Return scores of shape (n_samples, n_classes). The highest is the prediction.

        Under `decision="greedy"` a score is the least signed margin met on the way to the class.
        With two classes the shape is (n_samples,): the SVM's margin, positive for `classes_[1]`.
        """
        return self._answer(X, lambda s: (s[:, 1] - s[:, 0]) / 2 if s.shape[1] == 2 else s)

    def predict_proba(self, X: InputData) -> Array:
        """Return calibrated probabilities, shape (n_samples, n_classes), ordered as `classes_`."""
        return self._answer(X, self._ensemble_and_labels()[0].probabilities)

    def predict_log_proba(self, X: InputData) -> Array:
        """Return the logarithms of `predict_proba`. They are always finite."""
        return self._answer(X, self._ensemble_and_labels()[0].log_probabilities)

    def predict_top_k(self, X: InputData, k: int = 3) -> Labels:
        """Return each row's `k` best classes in order, shape (n_samples, min(k, n_classes))."""
        rules.check("k", k, rules.COUNT)
        _, labels = self._ensemble_and_labels()
        return self._answer(X, BestClasses(int(k), False, labels))

    def predict_group(self, X: InputData, confidence: float = 0.9) -> list[Labels]:
        """Return, for each row, the tree's deepest group whose probability reaches `confidence`.

        A group is an array of labels, the most probable first. A sure row gets a single label.
        """
        rules.check("confidence", confidence, rules.SHARE)
        ensemble, labels = self._ensemble_and_labels()
        groups = self._answer(X, lambda scores: ensemble.groups(scores, confidence, labels))
        return cast(list[Labels], groups) if is_lazy(groups) else list(groups)

    def _ensemble_and_labels(self) -> tuple[Ensemble, Labels]:
        raise NotImplementedError

    def _answer(self, X: InputData, answer: Answer) -> Array:
        raise NotImplementedError


def answer_rows(
    ensemble: Ensemble,
    encode: Callable[[InputData], Matrix],
    X: InputData,
    answer: Answer,
    n_jobs: int | None,
) -> Array:
    """Encode and score the rows of `X`, and apply `answer`. A Dask collection stays lazy."""
    if not is_lazy(X):
        return ensemble.predict_in_batches(encode(X), answer, n_jobs)
    empty = answer(np.zeros((0, ensemble.tree.n_classes)))
    return map_partitions(
        X, lambda part: ensemble.predict_in_batches(encode(part), answer, 1), empty
    )
