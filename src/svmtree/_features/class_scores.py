"""Pipeline steps that replace texts, categories and exact values by what they say of the class.

They are learned from the labels, so training takes its own rows' scores from other folds. See
`_training/features/cross_fitting.py`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, to_dense
from svmtree._utils.csr import Csr
from svmtree._utils.fields import Fields, csr_content, require
from svmtree._utils.limits import MOST_UNPACKED
from svmtree._utils.onnx_graph import Tensor


@dataclass(frozen=True)
class LinearScores:
    """Keeps some columns of a wide, sparse matrix, and sums the others into a few dense scores."""

    kept: Array
    weights: Csr  # Shape (n_scores, n_features).

    @property
    def width(self) -> int:
        return self.kept.size + len(self.weights)

    @cached_property
    def _by_feature(self) -> Array:
        return np.ascontiguousarray(self.weights.to_scipy().toarray().T)

    def transform(self, X: Matrix) -> Array:
        return np.hstack([to_dense(X[:, self.kept]), sp.csr_array(X) @ self._by_feature])

    def output_names(self, names: list[str]) -> list[str]:
        leading = np.abs(self._by_feature).argmax(0)
        return [names[k] for k in self.kept] + [f"score led by {names[k]}" for k in leading]

    def to_onnx(self, X: Tensor) -> Tensor:
        return X.columns(self.kept).op("Concat", X.times(self.weights), axis=1)

    def serialize(self) -> Content:
        return {"kind": "linear_scores", "kept": self.kept, "weights": csr_content(self.weights)}

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        weights = fields.csr("weights", None, width)
        require(len(weights) * width <= MOST_UNPACKED // 16, "weights")
        return cls(fields.indices("kept", width, None), weights)


@dataclass(frozen=True)
class ValueScores:
    """Appends the scores of one number column's exact value, or zeros for a value not seen."""

    n_features: int
    column: int
    edges: Array  # Value k matches from `edges[2 * k]` up to `edges[2 * k + 1]`.
    scores: Array  # Shape (n_values, n_scores).

    @property
    def width(self) -> int:
        return self.n_features + self.scores.shape[1]

    def transform(self, X: Matrix) -> Array:
        X = to_dense(X)
        places = self.edges.searchsorted(X[:, self.column], "right")
        found = self.scores[np.minimum(places // 2, len(self.scores) - 1)]
        # An odd place lies between a value's two edges, and an even one matches no value.
        return np.hstack([X, found * (places % 2)[:, None]])

    def output_names(self, names: list[str]) -> list[str]:
        return names + [f"exact value of {names[self.column]}"] * self.scores.shape[1]

    def to_onnx(self, X: Tensor) -> Tensor:
        by_interval = np.zeros((self.edges.size + 1, self.scores.shape[1]))
        by_interval[1::2] = self.scores
        places = X.columns([self.column]).locate(np.append(-np.inf, self.edges)[None])
        return X.op("Concat", X.graph.op("Gather", by_interval, places).op("Flatten"), axis=1)

    def serialize(self) -> Content:
        return {
            "kind": "value_scores",
            "column": self.column,
            "edges": self.edges,
            "scores": self.scores,
        }

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        scores = fields.array("scores", np.float64, None, None)
        require(scores.size, "scores")
        edges = fields.array("edges", np.float64, 2 * len(scores))
        return cls(width, fields.whole("column", 0, width - 1), edges, scores)
