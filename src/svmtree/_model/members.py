"""What an ensemble asks of a member, and the member that is a tree of SVMs.

To add a kind, write a class that keeps to `Member`, and list its reader in `MEMBER_READERS`.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from svmtree._features.checks import extreme_value_error
from svmtree._features.pipeline import FeaturePipeline, Step
from svmtree._features.scaler import LARGEST, stored_values
from svmtree._model import tree_graph
from svmtree._model.cells import CellsMember
from svmtree._model.centroids import CentroidsMember
from svmtree._model.descent import Descent
from svmtree._model.file.trees import deserialize_model, serialize_model
from svmtree._model.novelty import STRANGE_FROM
from svmtree._model.ranking import measure_fit
from svmtree._model.tree_model import TreeModel
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.csr import Rows
from svmtree._utils.fields import Fields
from svmtree._utils.onnx_graph import Tensor

SQUARE_OVERFLOWS = 1e150
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
# What a unit of strangeness costs in fit. Unknown terms have lowered the fit already.
_DISTANCE_COST = 2.0
_UNKNOWN_COST = 0.25


class Member(Protocol):
    """One model of an average. It takes encoded features, shape (n_samples, n_features)."""

    @property
    def weight(self) -> float:
        """Its share of the average."""

    @property
    def batch_size(self) -> int:
        """How many rows it should be given at a time."""

    @property
    def n_stored_rows(self) -> int:
        """The training rows that it holds."""

    @property
    def strangeness_cost(self) -> float:
        """What a unit of strangeness takes from a row's fit, in `score_samples`."""

    def weighted(self, weight: float) -> "Member":
        """Return it with another share."""

    def behind(self, step: Step) -> "Member":
        """Return it with a further step before its own."""

    def judge(self, X: Matrix) -> tuple[Array, Array]:
        """Return log odds, shape (n_samples, n_classes), and each row's `Ranking.fit`."""

    def strangeness(self, X: Matrix) -> Array:
        """Return about how many standard deviations each row is stranger than a usual one."""

    def to_onnx(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Return scores whose highest is its answer, and its probabilities."""

    def serialize(self) -> Content:
        """Return its entry in a model file. Its "kind" is a key of `MEMBER_READERS`."""


class TreeMember(NamedTuple):
    """A tree, the pipeline that feeds it, and its share of the average."""

    pipeline: FeaturePipeline
    model: TreeModel
    weight: float = 1.0

    @property
    def batch_size(self) -> int:
        return self.model.search.batch_size

    @property
    def n_stored_rows(self) -> int:
        vectors = self.model.functions.vectors
        return 0 if vectors is None else len(vectors)

    @property
    def strangeness_cost(self) -> float:
        if self.model.functions.expansions:
            return _DISTANCE_COST
        return _UNKNOWN_COST

    @property
    def reads_terms(self) -> bool:
        """Whether the tree is linear on sparse rows, as it is for texts."""
        return self.pipeline.sparse and not self.model.functions.expansions

    def weighted(self, weight: float) -> Self:
        return self._replace(weight=weight)

    def behind(self, step: Step) -> Self:
        return self._replace(pipeline=self.pipeline.behind(step))

    def transform(self, X: Matrix) -> Rows:
        """Return the rows that the tree takes. Missing and overflowing values are refused."""
        rows = self.pipeline.transform(X)
        values = stored_values(rows)
        if not np.isfinite(values).all():
            if not (self.model.is_bounded and float(abs(X).max()) < SQUARE_OVERFLOWS):
                raise extreme_value_error(X)
            np.clip(values, -10 * LARGEST, 10 * LARGEST, out=values)
        return rows

    def descend(self, X: Matrix) -> Descent:
        """Send the rows down the tree, and through any run-off."""
        descent = self.model.search.run(self.transform(X))
        if not descent.scores.max(initial=0) < np.inf:
            raise extreme_value_error(X, np.flatnonzero(~(descent.scores.max(1) < np.inf)))
        return descent

    def scores(self, X: Matrix) -> Array:
        """Return the tree's own scores, shape (n_samples, n_classes)."""
        return self.descend(X).class_scores(self.model.tree)

    def judge(self, X: Matrix) -> tuple[Array, Array]:
        descent = self.descend(X)
        odds = self.model.log_odds(descent.class_scores(self.model.tree))
        return odds, measure_fit(self.model, descent)

    def strangeness(self, X: Matrix) -> Array:
        found = self.model.novelty.measure(self.transform(X))
        return found + STRANGE_FROM * np.log1p(self.pipeline.overshoot(X))

    def to_onnx(self, X: Tensor) -> tuple[Tensor, Tensor]:
        rows = self.pipeline.to_onnx(X)
        if not self.model.is_bounded:
            rows = rows.require_within(_LARGEST_FLOAT32)
        margins = tree_graph.compute_margins(self.model.functions, rows)
        scores = tree_graph.class_scores(self.model, margins)
        return scores, tree_graph.class_probabilities(self.model, scores)

    def serialize(self) -> Content:
        return {
            "kind": "tree",
            "pipeline": self.pipeline.serialize(),
            "model": serialize_model(self.model),
            "weight": self.weight,
        }

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int, n_features: int) -> Self:
        pipeline = FeaturePipeline.deserialize(fields.section("pipeline"), n_features)
        model = deserialize_model(fields.section("model"), n_classes, pipeline.scaler)
        return cls(pipeline, model, fields.number("weight", 1e-9, 1.0))


# Each takes a member's entry, and the numbers of classes and features.
MEMBER_READERS: dict[str, Callable[[Fields, int, int], Member]] = {
    "tree": TreeMember.deserialize,
    "cells": CellsMember.deserialize,
    "centroids": CentroidsMember.deserialize,
}


def deserialize_member(fields: Fields, n_classes: int, n_features: int) -> Member:
    """Return the checked member. Up to format 2, all were trees and did not say so."""
    kind = fields.choice("kind", MEMBER_READERS) if fields.has("kind") else "tree"
    return MEMBER_READERS[kind](fields, n_classes, n_features)
