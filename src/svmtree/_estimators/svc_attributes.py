"""The fitted attributes of scikit-learn's `SVC`, or errors that name what takes their place."""

from typing import NamedTuple, NoReturn

import numpy as np

from svmtree._estimators.base import TreeClassifier, get_predictor
from svmtree._training.labelled import LabelledData
from svmtree._training.large.partitioned import Partitioned
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix

_NO_PLANE = (
    "{} needs an SDTClassifier with the linear kernel and two classes, since a tree has a function "
    "at each node. Use decision_function for scores, or svmtree.explain.features for weights."
)


class SupportRows(NamedTuple):
    """The support vectors as the caller gave them, and how many each class has."""

    vectors: Matrix
    counts: Array


class SVCAttributes(TreeClassifier):
    """A tree classifier on a matrix, which code written for `SVC` can inspect."""

    support_: Array
    _support_rows: tuple[Matrix, Array] | None = None

    @property
    def support_vectors_(self) -> Matrix:
        """The training rows `X[support_]`. Unlike those of `SVC`, they are not sorted by class."""
        return self._get_support_rows("support_vectors_").vectors

    @property
    def n_support_(self) -> Array:
        """The number of support vectors in each class, shape (n_classes,)."""
        return self._get_support_rows("n_support_").counts

    @property
    def coef_(self) -> Array:
        """The weights of a linear model of two classes, shape (1, n_features)."""
        return self._get_plane("coef_")[0][None]

    @property
    def intercept_(self) -> Array:
        """The bias of a linear model of two classes, shape (1,)."""
        return self._get_plane("intercept_")[1]

    @property
    def dual_coef_(self) -> NoReturn:
        raise AttributeError(
            "A tree has no dual_coef_, since each node has its own. Use decision_function for "
            "scores, support_vectors_ for the rows, or svmtree.explain.nodes for each node."
        )

    def __getstate__(self) -> Content:
        state = dict(super().__getstate__())
        if self._support_rows:  # As a plain tuple, so that a pickle names no private class.
            state["_support_rows"] = tuple(self._support_rows)
        return state

    def _keep_support_rows(self, data: LabelledData) -> None:
        """Copy the rows that `support_` names. As in `SVC`, kernel values are not kept."""
        self._support_rows = None
        if not isinstance(data.X, Partitioned):
            pairwise = getattr(self, "kernel", None) == "precomputed"
            vectors = np.empty((0, 0)) if pairwise else data.X[self.support_]
            counts = np.bincount(data.codes[self.support_], minlength=data.classes.size)
            self._support_rows = vectors, counts

    def _get_support_rows(self, name: str) -> SupportRows:
        get_predictor(self)
        if not self.support_.size:
            raise AttributeError(
                f"{name} is not kept for a linear model under the squared hinge. Pass loss='hinge'."
            )
        if self._support_rows is None:
            raise AttributeError(
                f"{name} is not kept by a model file, a table or a Dask fit. Use X[model.support_]."
            )
        return SupportRows(*self._support_rows)

    def _get_plane(self, name: str) -> tuple[Array, Array]:
        """Return the weights and bias on the caller's features, positive for `classes_[1]`."""
        pipeline, model, _ = get_predictor(self).ensemble.leader
        linear = getattr(self, "kernel", None) == "linear" and model.functions.linear
        if not linear or self.classes_.size != 2:
            raise AttributeError(_NO_PLANE.format(name))
        sign = 1 if model.tree.classes(model.tree.children[0, 0])[0] else -1
        weights = sign * linear.to_scipy().toarray()[0].astype(float) * pipeline.scaler.scale
        return weights, sign * model.functions.bias - (weights * pipeline.scaler.offset).sum()
