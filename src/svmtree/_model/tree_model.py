"""One fitted tree: from feature rows to a score for each class."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmtree._kernels.base import POLY
from svmtree._model.beam_search import BeamSearch
from svmtree._model.constants import DEFAULT_CONSTANTS, PredictionConstants
from svmtree._model.descent import Descent, descend_tree
from svmtree._model.functions import DecisionFunctions, Margins
from svmtree._model.novelty import Novelty
from svmtree._model.runoff import Runoff
from svmtree._model.tree import Tree
from svmtree._predict.combine import Odds
from svmtree._predict.plan import Plan
from svmtree._predict.rows import (
    Slot,
)
from svmtree._predict.search import SpreadScores, WeighEnds
from svmtree._utils.arrays import Array


class NodeStatistics(NamedTuple):
    """What training found at each inner node, for explanations. Each has shape (n_classes - 1,)."""

    rows: Array  # Distinct training rows.
    supports: Array  # Rows on or inside the margin.
    squared_norms: Array  # |w|^2.


@dataclass(frozen=True)
class TreeModel:
    """A tree with its two-class functions: the inner nodes' in order, and then the run-off's."""

    tree: Tree
    functions: DecisionFunctions
    slopes: Array | None  # Turn each node's margin into log odds. None means greedy descent.
    runoff: Runoff | None
    temperature: float  # Turns scores into log odds.
    statistics: NodeStatistics
    constants: PredictionConstants = DEFAULT_CONSTANTS

    @cached_property
    def search(self) -> BeamSearch:
        return BeamSearch(self.tree, self.functions, self.slopes, self.constants, self.runoff)

    @cached_property
    def novelty(self) -> Novelty:
        return Novelty(self.functions)

    def descend(self, margins: Margins, n_rows: int) -> Descent:
        """Return the path scores and short lists, before any run-off."""
        return descend_tree(self.tree, margins, n_rows, self.slopes, self.constants.beam)

    def lay_out(self, plan: Plan, X: Slot, out: Odds) -> None:
        """Write the classes' odds and the fit, for rows that have been through the pipeline."""
        with plan.borrowing():
            nodes, scores, *_ = self.search.lay_out(plan, X)
            self.weigh_ends(plan, nodes, scores, out.fit)
            plan.add(SpreadScores(self.tree.shape, nodes, scores, out.values))

    def weigh_ends(self, plan: Plan, nodes: Slot, scores: Slot, fit: Slot) -> None:
        """Turn the scores of the search's ends into odds against the best, and write the fit."""
        damping = self.temperature, self.constants.tail, self.constants.least_log_odds
        plan.add(WeighEnds(nodes, scores, *damping, fit))

    def log_odds(self, scores: Array) -> Array:
        """Return damped log odds relative to each sample's top class, shaped like `scores`."""
        behind = (scores - scores.max(1, keepdims=True)) * self.temperature
        return self.clip_log_odds(self.constants.damp(behind), scores.argmax(1))

    def clip_log_odds(self, odds: Array, winners: Array) -> Array:
        """Keep every class possible and each winner strictly ahead, in place."""
        np.maximum(odds, self.constants.least_log_odds, out=odds)
        np.minimum(odds, -self.constants.least_lead, out=odds)
        odds[np.arange(len(odds)), winners] = 0
        return odds

    @property
    def is_bounded(self) -> bool:
        """Whether all rows far from the data get the same margins, as under a distance kernel."""
        kinds = [expansion.kernel.kind for expansion in self.functions.expansions]
        return self.functions.linear is None and POLY not in kinds
