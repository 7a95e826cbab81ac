"""Everything that a fit is told besides its data and kernel, and the steps that follow from it."""

from typing import NamedTuple

import numpy as np

from svmtree._inputs.canonical import Canonical
from svmtree._inputs.hierarchy import Grouping
from svmtree._learners.base import Train
from svmtree._runtime.arrays import Array
from svmtree._splits import SPLITS
from svmtree._splits.node import ClusteringSettings, Context
from svmtree._training.holdout import holdout
from svmtree._training.induction import grow
from svmtree._training.progress import Progress
from svmtree._training.space import Space
from svmtree._training.spreading import spread
from svmtree._training.trainer import Crew, Trained, Trainer
from svmtree._tree import Tree

_LEAST_COST, _LARGEST_COST = 1e-30, 1e30


class Recipe(NamedTuple):
    C: float
    grouping: Grouping
    class_factors: Array
    split: str = "margin"
    decision: str = "runoff"
    clustering: ClusteringSettings = ClusteringSettings()
    tol: float = 1e-3
    seed: int = 0

    def weights(self, chosen: Canonical) -> Array:
        weights = chosen.weights * self.class_factors.repeat(np.diff(chosen.class_starts))
        if not _LEAST_COST <= self.C * float(weights.max()) <= _LARGEST_COST:
            raise ValueError(
                f"C times the largest weight must lie between {_LEAST_COST:g} and "
                f"{_LARGEST_COST:g}, but is {self.C * float(weights.max()):g}."
            )
        return weights

    def tree(self, space: Space, chosen: Canonical, progress: Progress) -> Tree:
        shared = (chosen.class_starts, self.weights(chosen), self.C, self.seed, self.clustering)
        with progress.phase("splits", 0.1) as report:
            return grow(Context(space.learner, *shared), SPLITS[self.split], self.grouping, report)

    def trained(
        self, space: Space, chosen: Canonical, tree: Tree, progress: Progress, crew: Crew
    ) -> Trained:
        """`support` numbers the rows of the data from which `chosen` was drawn."""
        starts, weights = chosen.class_starts, self.weights(chosen)
        held = holdout(chosen.copies, starts)
        trainer = Trainer(space, tree, starts, weights, held, self.C, self.tol, progress, crew)
        trained = trainer.trained(self.decision)
        return trained._replace(support=chosen.rows[trained.support])


def crew_of(space: Space, chosen: Canonical, train: Train | None = None) -> Crew:
    """For rows that the space holds in full. By default its own learner trains everything."""
    train = spread(train or space.learner.train, space.learner.workers)
    return Crew(train, train, train, np.diff(chosen.class_starts))
