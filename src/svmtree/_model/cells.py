"""The member that is many small kernel trees, each for one cell of the learned metric's space."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from svmtree._features.pipeline import FeaturePipeline, Step
from svmtree._features.scaler import Scaler
from svmtree._model import tree_graph
from svmtree._model.file.trees import deserialize_model, serialize_model
from svmtree._model.novelty import STRANGE_FROM
from svmtree._model.tree_model import TreeModel
from svmtree._predict.combine import AddShare, FindNearest, FitByBest, MarkRows, Odds
from svmtree._predict.plan import ONE, ROWS, Plan
from svmtree._predict.routine import apply_stages
from svmtree._predict.rows import (
    Slot,
    fill,
    make_filled,
    on_some_rows,
    widen,
)
from svmtree._predict.strangeness import KeepLarger
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

CELLS_PER_ROW = 2  # So that a row near a border still has neighbours on every side.
_ROWS_PER_CELL = 32  # Of a batch, so that a cell's support vectors serve many rows at once.
_MOST_ROWS = 2048
_LEAST_PROBABILITY = 1e-4  # Of a class that a row's cells lack.


class Cell(NamedTuple):
    classes: Array  # Those that it has rows of.
    model: TreeModel | None  # None for a single class.

    def predict(self, rows: Array) -> Array:
        """Return the probabilities of its own classes, shape (n_rows, n_own)."""
        if self.model is None:
            return np.ones((len(rows), 1))
        scores = self.model.search.run(rows).class_scores(self.model.tree)
        odds = np.exp(self.model.log_odds(scores))
        return odds / odds.sum(1, keepdims=True)


def find_nearest(rows: Array, centres: Array, count: int) -> Array:
    """Return each row's `count` nearest centres in order, shape (n_rows, count)."""
    return apply_stages(lambda plan, X: _lay_out_nearest(plan, X, centres, count), rows)


def _lay_out_nearest(plan: Plan, rows: Slot, centres: Array, count: int) -> Slot:
    nearest = plan.space("i8", ROWS, count)
    halves = np.square(centres).sum(1) / 2
    plan.add(FindNearest(rows, centres.T, halves, plan.space("f8", halves.size * ONE), nearest))
    return nearest


@dataclass(frozen=True)
class CellsMember:
    """A row is answered by the mean of its nearest cells."""

    pipeline: FeaturePipeline
    centres: Array  # Shape (n_cells, width).
    cells: tuple[Cell, ...]
    n_classes: int
    weight: float = 1.0

    strangeness_cost = 2.0  # As for one kernel tree.

    @property
    def n_stored_rows(self) -> int:
        vectors = (cell.model.functions.vectors for cell in self.cells if cell.model)
        return sum(len(each) for each in vectors if each is not None)

    def weighted(self, weight: float) -> Self:
        return replace(self, weight=weight)

    def behind(self, step: Step) -> Self:
        return replace(self, pipeline=self.pipeline.behind(step))

    def lay_out(self, plan: Plan, X: Slot, out: Odds) -> None:
        fill(plan, out.values, _LEAST_PROBABILITY)
        fill(plan, out.fit, 0.0)
        total = Odds(*(space.whole() for space in cast(Slot, out)))
        for (classes, model), rows, places in self._visit_cells(plan, X, CELLS_PER_ROW):
            odds = Odds(make_filled(plan, 1.0, classes.size), make_filled(plan, 0.0))
            if model:
                model.lay_out(plan, rows, odds)
            plan.add(AddShare(odds, 1 / CELLS_PER_ROW, places, np.empty(0), classes, total))
        plan.add(FitByBest(out))

    def lay_out_strangeness(self, plan: Plan, X: Slot) -> Slot:
        out = make_filled(plan, -np.inf)
        for (_, model), rows, places in self._visit_cells(plan, X, 1):
            own = model.novelty.lay_out(plan, rows) if model else make_filled(plan, 0.0)
            plan.add(KeepLarger(own, places, out.whole()))
        self.pipeline.lay_out_overshoot(plan, X, STRANGE_FROM, out)
        return out

    def _visit_cells(self, plan: Plan, X: Slot, count: int) -> Iterator[tuple[Cell, Slot, Slot]]:
        """Yield each cell, the rows that have it among their `count` nearest, and their numbers.

        The stages that the caller adds meanwhile run on those rows alone.
        """
        plan.least_rows = max(plan.least_rows, min(_MOST_ROWS, _ROWS_PER_CELL * len(self.cells)))
        rows = widen(plan, *self.pipeline.lay_out_rows(False, plan, X))
        nearest = _lay_out_nearest(plan, rows, self.centres, count)
        marks = plan.space("f8")
        for number, cell in enumerate(self.cells):
            plan.add(MarkRows(nearest, number, marks))
            with on_some_rows(plan, rows, marks) as (own, places):
                yield cell, Scaler(own.width, False).lay_out(plan, own, False), places

    def to_onnx(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """A graph cannot skip cells, so it computes them all and masks the far ones."""
        rows = self.pipeline.to_onnx(X)
        closeness = rows @ self.centres.T - np.square(self.centres).sum(1) / 2
        _, nearest = X.graph.ops("TopK", 2, [closeness, [CELLS_PER_ROW]], {})
        total = closeness.cut(0, 1, 1) * 0.0 + np.full(self.n_classes, _LEAST_PROBABILITY)
        for number, (classes, model) in enumerate(self.cells):
            own = nearest.equals(number).cast(np.float64).sum() / float(CELLS_PER_ROW)
            if model:
                margins = tree_graph.compute_margins(model.functions, rows)
                own *= tree_graph.class_probabilities(
                    model, tree_graph.class_scores(model, margins)
                )
            total += own @ np.eye(self.n_classes)[classes]
        return total, total / total.sum()

    def serialize(self) -> Content:
        cells = [
            {"classes": classes, "model": model and serialize_model(model)}
            for classes, model in self.cells
        ]
        return {
            "kind": "cells",
            "pipeline": self.pipeline.serialize(),
            "centres": self.centres,
            "cells": cells,
            "weight": self.weight,
        }

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int, n_features: int) -> Self:
        pipeline = FeaturePipeline.deserialize(fields.section("pipeline"), n_features)
        cells = []
        for entry in fields.sections("cells"):
            classes = entry.indices("classes", n_classes, None)
            require(classes.size and (np.diff(classes) > 0).all(), "cells")
            model = None
            if classes.size > 1:
                model = deserialize_model(entry.section("model"), classes.size, pipeline.scaler)
            cells.append(Cell(classes, model))
        require(len(cells) >= CELLS_PER_ROW and not pipeline.sparse, "cells")
        centres = fields.array("centres", np.float64, len(cells), pipeline.width)
        return cls(pipeline, centres, tuple(cells), n_classes, fields.number("weight", 1e-9, 1.0))
