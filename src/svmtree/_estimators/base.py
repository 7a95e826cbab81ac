"""Base classes for the estimators that fit a tree, with what they all can answer."""

import copy
import html
import inspect
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from svmtree._estimators.reporting import CallbackSupportMixin
from svmtree._estimators.targets import plain_labels
from svmtree._estimators.validation import check_features
from svmtree._model.ensemble import Answer, Ensemble, top_class
from svmtree._model.tree import Tree, format_tree
from svmtree._serving.answers import PredictionMethods, Reader
from svmtree._serving.predictor import Predictor
from svmtree._tables.matrix_encoder import MatrixEncoder
from svmtree._tables.origin import Batch
from svmtree._utils import rules
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, InputData, Labels, SparseMatrix
from svmtree._utils.dask.collections import is_lazy, materialize, persist_together

_NOTEBOOK_LINES = 64


class TreeEstimator(BaseEstimator):
    """An estimator that ends in a tree, with a class or a cluster at each leaf."""

    classes_: Labels
    n_features_in_: int
    n_jobs: int | None
    predictor_: Predictor

    def decision_path(self, X: InputData) -> SparseMatrix:
        """Return a sparse (n_samples, n_nodes) matrix that marks the way to each predicted leaf.

        Nodes are numbered as in `children_`.
        """
        return self._tree.paths[materialize(self._answer(X, top_class))]

    def export_text(self, max_depth: int | None = None) -> str:
        """Return the tree as text, down to `max_depth` levels below the root."""
        rules.check("max_depth", max_depth, rules.WHOLE | rules.NONE)
        text = format_tree(self._tree, self.classes_.tolist(), max_depth, lambda _: "")
        return f"{text}\n{self.predictor_.ensemble.describe_average()}".removesuffix("\n")

    @property
    def children_(self) -> Array:
        """The left and right child of each inner node, of shape (n_classes - 1, 2).

        The root is node 0, and node `n_classes - 1 + c` is the leaf of `classes_[c]`.
        """
        return self._tree.children.copy()

    @property
    def hierarchy_(self) -> list[Any]:
        """The tree as nested pairs of labels, in the form that `hierarchy` takes."""
        return self._tree.to_nested(self.classes_.tolist())

    def _repr_html_inner(self) -> str:
        """Return what a notebook shows: scikit-learn's diagram, and under it the tree."""
        diagram = estimator_html_repr(self)
        if not hasattr(self, "predictor_"):
            return diagram
        text = self.export_text(self._tree.depth_within(_NOTEBOOK_LINES))
        return f'{diagram}<pre style="line-height: 1.2; overflow-x: auto">{html.escape(text)}</pre>'

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if "text/html" in bundle:
            return bundle | {"text/html": self._repr_html_inner()}
        return bundle

    def __setstate__(self, state: Content) -> None:
        """A parameter that an older pickle lacks gets its default."""
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        super().__setstate__(defaults | state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _tree(self) -> Tree:
        return get_predictor(self).ensemble.tree

    def _reader(self) -> Reader:
        predictor = get_predictor(self)
        encode = partial(_read_matrix, self)
        return Reader(predictor.ensemble, self.classes_, encode, nullcontext, self.n_jobs)

    def _answer(self, X: InputData, answer: Answer) -> Array:
        """Check `X`, and return `answer` applied to its class scores."""
        # A lazy answer is computed later, perhaps after another fit.
        model = copy.copy(self) if is_lazy(X) else self
        return model._reader().answer(X, answer)  # noqa: SLF001  (a copy of this very object)

    def _set_ensemble(self, ensemble: Ensemble) -> None:
        set_ensemble(self, ensemble)

    def _set_predictor(self, classes: Labels, ensemble: Ensemble) -> None:
        """Set `classes_` and `predictor_` at the end of a fit on a matrix."""
        names = getattr(self, "feature_names_in_", None)
        encoder = MatrixEncoder(self.n_features_in_, None if names is None else names.tolist())
        self.classes_ = classes
        self.predictor_ = Predictor(classes, encoder, ensemble, self.n_jobs)


class TreeClassifier(CallbackSupportMixin, ClassifierMixin, TreeEstimator, PredictionMethods):
    """A tree estimator with labels, which has all the prediction methods of `Predictor`."""

    def score(self, X: InputData, y: InputData, sample_weight: InputData = None) -> float:
        """Return the weighted share of rows that are predicted rightly."""
        X, y, sample_weight = persist_together(X, y, sample_weight)
        truth, predicted, weights = map(materialize, (y, self.predict(X), sample_weight))
        return accuracy_score(plain_labels(truth), predicted, sample_weight=weights)


Model: TypeAlias = TreeEstimator | Predictor  # What saving, export and inspection take.


def _read_matrix(estimator: TreeEstimator, X: InputData) -> Batch:
    return Batch(check_features(estimator, X, reset=False))


def get_predictor(model: Model) -> Predictor:
    """Return a fitted estimator's `Predictor`, or raise an error that says why there is none."""
    if isinstance(model, Predictor):
        return model
    if not isinstance(model, TreeEstimator):
        raise TypeError(f"Expected one of svmtree's trees, not a {type(model).__name__}.")
    if not hasattr(model, "predictor_"):
        check_is_fitted(model)
        raise NotFittedError("A single cluster has no tree. Fit with n_clusters of 2 or more.")
    return model.predictor_


def set_ensemble(model: Model, ensemble: Ensemble) -> None:
    """Replace the ensemble of any fitted model, and of the estimator inside a table's."""
    if isinstance(model, Predictor):
        model.ensemble = ensemble
        return
    model.predictor_ = replace(model.predictor_, ensemble=ensemble)
    if hasattr(model, "estimator_"):
        set_ensemble(model.estimator_, ensemble)
