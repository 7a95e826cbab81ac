"""The member that takes a row for the class whose mean direction is closest to its own.

With a row or two to a class, as in a code list, that beats a tree, whose upper nodes have little
to generalise from.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from svmtree._features.pipeline import FeaturePipeline, Step
from svmtree._predict.combine import Odds, TakePowers
from svmtree._predict.margins import Weights
from svmtree._predict.plan import Plan
from svmtree._predict.rows import (
    Slot,
    as_sparse,
    fill,
    make_filled,
    widen,
)
from svmtree._predict.steps import AddSparseProducts
from svmtree._utils.archive import Content
from svmtree._utils.csr import Csr
from svmtree._utils.fields import Fields, csr_content
from svmtree._utils.onnx_graph import Tensor

_LEAST_LOG_ODDS = -100.0  # Keeps every probability above zero.


@dataclass(frozen=True)
class CentroidsMember:
    """A class's log odds are the row's product with its centroid."""

    pipeline: FeaturePipeline
    centroids: Csr  # Shape (n_classes, width).
    weight: float = 1.0

    n_stored_rows = 0  # Like a linear tree, it holds only sums of rows.
    strangeness_cost = 0.0  # A strange row already shows by its poor fit.

    def weighted(self, weight: float) -> Self:
        return replace(self, weight=weight)

    def behind(self, step: Step) -> Self:
        return replace(self, pipeline=self.pipeline.behind(step))

    @cached_property
    def _by_feature(self) -> Weights:
        return Weights(*Csr.from_scipy(self.centroids.to_scipy().T.tocsr()).arrays)

    def lay_out(self, plan: Plan, X: Slot, out: Odds) -> None:
        (rows,) = self.pipeline.lay_out_rows(False, plan, X)
        fill(plan, out.values, 0.0)
        plan.add(
            AddSparseProducts(as_sparse(plan, widen(plan, rows)), self._by_feature, out.values)
        )
        plan.add(TakePowers(out, _LEAST_LOG_ODDS, plan.registers))

    def lay_out_strangeness(self, plan: Plan, X: Slot) -> Slot:
        return make_filled(plan, 0.0)

    def to_onnx(self, X: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.pipeline.to_onnx(X).times(self.centroids)
        return scores, scores.op("Softmax", axis=1)

    def serialize(self) -> Content:
        return {
            "kind": "centroids",
            "pipeline": self.pipeline.serialize(),
            "centroids": csr_content(self.centroids),
            "weight": self.weight,
        }

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int, n_features: int) -> Self:
        pipeline = FeaturePipeline.deserialize(fields.section("pipeline"), n_features)
        centroids = fields.csr("centroids", n_classes, pipeline.width)
        return cls(pipeline, centroids, fields.number("weight", 1e-9, 1.0))
