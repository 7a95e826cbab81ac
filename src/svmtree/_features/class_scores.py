"""Pipeline steps that replace texts, categories and exact values by what they say of the class.

They are learned from the labels, so training takes its own rows' scores from other folds. See
`_training/features/cross_fitting.py`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np

from svmtree._features.value_tables import ValueTables
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.rows import (
    Slot,
    as_sparse,
    make_filled,
    number_columns,
    place_columns,
    through_python,
)
from svmtree._predict.steps import AddProducts
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, to_dense
from svmtree._utils.csr import Csr
from svmtree._utils.fields import Fields, csr_content, require
from svmtree._utils.limits import MOST_UNPACKED
from svmtree._utils.onnx_graph import Tensor


@dataclass(frozen=True)
class LinearScores:
    """Keeps some columns, and adds the margins of texts and then the scores of exact values."""

    kept: Array
    weights: Csr | None  # Shape (n_margins, n_features).
    tables: ValueTables | None = None

    @property
    def width(self) -> int:
        return self.kept.size + len(self.weights or ()) + (self.tables.width if self.tables else 0)

    @cached_property
    def by_feature(self) -> Array:
        return np.ascontiguousarray(cast(Csr, self.weights).to_scipy().toarray().T)

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        out = make_filled(plan, 0.0, self.width)
        place_columns(plan, X, number_columns(self.kept, X.width), out)
        if self.weights:
            plan.add(AddProducts(as_sparse(plan, X), self.by_feature, self.kept.size, out))
        if self.tables:
            self.tables.lay_out(plan, X, self.width - self.tables.width, out)
        return out

    def output_names(self, names: list[str]) -> list[str]:
        leading = np.abs(self.by_feature).argmax(0) if self.weights else ()
        found = [names[k] for k in self.kept] + [f"score led by {names[k]}" for k in leading]
        return found + (self.tables.output_names(names) if self.tables else [])

    def to_onnx(self, X: Tensor) -> Tensor:
        parts = [X.times(self.weights)] if self.weights else []
        parts += [self.tables.to_onnx(X)] if self.tables else []
        return X.columns(self.kept).op("Concat", *parts, axis=1)

    def serialize(self) -> Content:
        return {
            "kind": "linear_scores",
            "kept": self.kept,
            "weights": csr_content(self.weights) if self.weights else None,
            "tables": self.tables and self.tables.serialize(),
        }

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        weights = fields.csr("weights", None, width) if fields.has("weights") else None
        require(len(weights or ()) * width <= MOST_UNPACKED // 16, "weights")
        tables = fields.optional("tables", ValueTables.deserialize, width)
        return cls(fields.indices("kept", width, None), weights, tables)


@dataclass(frozen=True)
class ValueScores:
    """Appends the scores of one number column's exact value, as formats 2 and 3 have them."""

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

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        return through_python(plan, self.transform, X, plan.space("f8", ROWS, self.width))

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
