"""What every fitted tree can answer."""

import copy
import html
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from svmtree._dask import lazy
from svmtree._estimators import parameters
from svmtree._estimators.data import features
from svmtree._estimators.printing import tree_text
from svmtree._estimators.reporting import CallbackSupportMixin
from svmtree._prediction.model import Model
from svmtree._runtime.arrays import Array

_NOTEBOOK_LINES = 64


class TreeEstimator(BaseEstimator):
    """An estimator that ends in a tree, with a class or a cluster at each leaf."""

    classes_: Array
    n_features_in_: int
    n_jobs: int | None
    _model: Model

    def decision_path(self, X: Any) -> Any:
        """A sparse (n_rows, n_nodes) matrix that marks the way to each row's predicted leaf.

        Nodes are numbered as in `children_`.
        """
        return self._fitted.tree.paths[lazy.gathered(self._answers(X, lambda s: s.argmax(1)))]

    def export_text(self, max_depth: int | None = None) -> str:
        """The tree as text, down to `max_depth` levels below the root."""
        parameters.check("max_depth", max_depth, parameters.WHOLE | parameters.NONE)
        return tree_text(self._fitted.tree, self.classes_.tolist(), max_depth, lambda _: "")

    @property
    def children_(self) -> Array:
        """The left and right child of each inner node, of shape (n_classes - 1, 2).

        The root is node 0, and node `n_classes - 1 + c` is the leaf of `classes_[c]`.
        """
        return self._fitted.tree.children.copy()

    @property
    def hierarchy_(self) -> list[Any]:
        """The tree as nested pairs of labels, in the form that `hierarchy` takes."""
        return self._fitted.tree.nested(self.classes_.tolist())

    def _repr_html_inner(self) -> str:
        """What a notebook shows: scikit-learn's diagram, and under it the tree."""
        diagram = estimator_html_repr(self)
        if not hasattr(self, "_model"):
            return diagram
        text = self.export_text(self._model.tree.depth_within(_NOTEBOOK_LINES))
        return f'{diagram}<pre style="line-height: 1.2; overflow-x: auto">{html.escape(text)}</pre>'

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._repr_html_inner()} if "text/html" in bundle else bundle

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            check_is_fitted(self)
        return self._model

    @property
    def _labels(self) -> Array:
        if not hasattr(self, "classes_"):
            check_is_fitted(self)
        return self.classes_

    def _answers(self, X: Any, answer: Callable[[Array], Array]) -> Array:
        model = self._fitted
        if not lazy.is_lazy(X):
            return model.answers(self._features(X), answer, self._threads)
        # The answer is computed later, perhaps after another fit.
        then, nothing = copy.copy(self), answer(np.zeros((0, self.classes_.size)))
        return lazy.mapped(X, lambda part: model.answers(then._features(part), answer, 1), nothing)

    def _features(self, X: Any) -> Any:
        """The matrix that the model takes."""
        return features(self, lazy.gathered(X), reset=False)

    def _feature_names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", None)
        return [f"x{k}" for k in range(self.n_features_in_)] if names is None else names.tolist()

    @property
    def _threads(self) -> int | None:
        return self.n_jobs


class TreeClassifier(CallbackSupportMixin, ClassifierMixin, TreeEstimator):
    """All answers come from one score for each row and class, so they cannot disagree.

    For a Dask array or data frame they are Dask arrays, computed partition by partition.
    """

    def predict(self, X: Any) -> Array:
        """The class with the highest score, for each row."""
        labels = self._labels
        return self._answers(X, lambda scores: labels[scores.argmax(1)])

    def decision_function(self, X: Any) -> Array:
        """Scores of shape (n_rows, n_classes); the highest is the prediction.

        Under `decision="greedy"` a score is the least signed margin met on the way to the class.
        With two classes the shape is (n_rows,): the SVM's margin, positive for `classes_[1]`.
        """
        return self._answers(X, lambda s: (s[:, 1] - s[:, 0]) / 2 if s.shape[1] == 2 else s)

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, in the order of `classes_`. The largest is the prediction."""
        return self._answers(X, self._fitted.probabilities)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`. They are always finite."""
        return self._answers(X, self._fitted.log_probabilities)

    def predict_top_k(self, X: Any, k: int = 3) -> Array:
        """The `k` most probable classes of each row, best first; all of them if there are fewer."""
        parameters.check("k", k, parameters.COUNT)
        labels = self._labels
        return self._answers(X, lambda s: labels[(-s).argsort(1, kind="stable")[:, :k]])

    def predict_group(self, X: Any, confidence: float = 0.9) -> list[Array]:
        """For each row, the deepest group in the tree whose probability reaches `confidence`.

        A group is an array of labels, the most probable first. A sure row gets a single label.
        """
        parameters.check("confidence", confidence, parameters.SHARE)
        model, labels = self._fitted, self._labels
        groups: Any = self._answers(X, lambda scores: model.groups(scores, confidence, labels))
        return groups if lazy.is_lazy(groups) else list(groups)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly."""
        X, y, sample_weight = lazy.in_step(X, y, sample_weight)
        truth, predicted, weights = map(lazy.gathered, (y, self.predict(X), sample_weight))
        return accuracy_score(truth, predicted, sample_weight=weights)
