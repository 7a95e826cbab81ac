"""What an ensemble asks of a member, and the member that is a tree of SVMs.

To add a kind, write a class that keeps to `Member`, and list its reader in `MEMBER_READERS`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from svmtree._features.pipeline import FeaturePipeline, Step
from svmtree._model import tree_graph
from svmtree._model.cells import CellsMember
from svmtree._model.centroids import CentroidsMember
from svmtree._model.file.trees import deserialize_model, serialize_model
from svmtree._model.novelty import STRANGE_FROM
from svmtree._model.tree_model import TreeModel
from svmtree._predict.combine import AddShare, Odds
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.routine import Routine
from svmtree._predict.rows import Slot, make_filled
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.csr import Rows
from svmtree._utils.fields import Fields
from svmtree._utils.onnx_graph import Tensor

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
    def n_stored_rows(self) -> int:
        """The training rows that it holds."""

    @property
    def strangeness_cost(self) -> float:
        """What a unit of strangeness takes from a row's fit, in `score_samples`."""

    def weighted(self, weight: float) -> "Member":
        """Return it with another share."""

    def behind(self, step: Step) -> "Member":
        """Return it with a further step before its own."""

    def lay_out(self, plan: Plan, X: Slot, out: Odds) -> None:
        """Add the stages that write each class's odds, and each row's `Ranking.fit`."""

    def lay_out_strangeness(self, plan: Plan, X: Slot) -> Slot:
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
        return self.pipeline.transform_for_tree(X, self.model.is_bounded)

    def lay_out_rows(self, plan: Plan, X: Slot) -> Slot:
        return self.pipeline.lay_out_rows(self.model.is_bounded, plan, X)[0]

    def lay_out(self, plan: Plan, X: Slot, out: Odds) -> None:
        self.model.lay_out(plan, self.lay_out_rows(plan, X), out)

    def lay_out_strangeness(self, plan: Plan, X: Slot) -> Slot:
        out = self.model.novelty.lay_out(plan, self.lay_out_rows(plan, X))
        self.pipeline.lay_out_overshoot(plan, X, STRANGE_FROM, out)
        return out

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


def make_odds(plan: Plan, n_classes: int) -> Odds:
    return Odds(plan.space("f8", ROWS, n_classes), plan.space("f8"))


def lay_out_mean(plan: Plan, X: Slot, members: Sequence[Member], n_classes: int) -> Odds:
    """Return the members' weighted mean probabilities, and their mean fit."""
    total = Odds(make_filled(plan, 0.0, n_classes), make_filled(plan, 0.0))
    odds = make_odds(plan, n_classes)
    nothing = np.empty(0)
    for member in members:
        member.lay_out(plan, X, odds)
        plan.add(AddShare(odds, member.weight, nothing, nothing, nothing, total))
    return total


def judge_rows(member: Member, X: Matrix, n_classes: int) -> tuple[Array, Array]:
    """Return one member's log odds against each row's best class, and the rows' fit."""

    def lay_out(plan: Plan, slot: Slot) -> Odds:
        member.lay_out(plan, slot, odds := make_odds(plan, n_classes))
        return odds

    odds, fit = Routine(lay_out)(X)
    return np.log(odds / odds.max(1, keepdims=True)), fit
