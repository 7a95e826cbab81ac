"""Train functions on the rows that are held, each on landmarks from among its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from svmtree._learners.base import Problems, Report, Separators, Stage, reunited
from svmtree._learners.linear import LinearLearner
from svmtree._runtime.arrays import Array
from svmtree._runtime.csr import Rows
from svmtree._streaming.bases import Basis, Nystroem
from svmtree._training.space import Space

_PILOT_ROWS_PER_LANDMARK, _PILOT_TOL = 4, 0.1


@dataclass(frozen=True)
class Landmarks:
    space: Space
    class_starts: Array
    count: int  # Linear nodes have none, and ignore it.

    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report
    ) -> list[Separators]:
        """A problem with no more rows than there are landmarks is solved exactly."""
        learner, efforts = self.space.learner, problems.sizes / problems.sizes.sum()
        exact = learner.linear | (problems.sizes <= self.count)
        large = (-problems.sizes).argsort(kind="stable")[: np.count_nonzero(~exact)]
        groups = [*large[:, None], *[exact.nonzero()[0]] * int(exact.any())]

        def solve(group: Array) -> list[Separators]:
            own = problems.only(group)
            found = learner.train(own, stages) if exact[group[0]] else self._solved(own, stages)
            report(efforts[group].sum())
            return found

        return reunited(problems, groups, learner.workers.map(solve, groups))

    def basis(self, problem: Problems, costs: Array) -> Basis:
        space = self.space
        if space.learner.linear:
            return Basis()
        landmarks = np.sort(self._chosen(problem, costs))
        return Nystroem(space.kernels[0], space.X, landmarks, space.learner.workers)

    def first_rows(self, problem: Problems, count: int) -> Problems:
        """Evenly from each class. Its rows stand in random order, so the first are a fair draw."""
        rows, starts = problem.rows, self.class_starts
        ranks = rows - starts[starts.searchsorted(rows, "right") - 1]
        few = np.sort(ranks.argsort(kind="stable")[:count])
        return Problems.on_same_rows(rows[few], problem.signs[None, few])

    def on_features(
        self, features: Rows, problem: Problems, stages: Sequence[Stage]
    ) -> list[Separators]:
        """Solve one problem whose rows have become `features`."""
        own = Problems.on_same_rows(np.arange(len(features)), problem.signs[None])
        learner = LinearLearner(features, True, self.space.learner.workers)
        return learner.train(own, [Stage(costs[problem.rows], tol) for costs, tol in stages])

    def _solved(self, problem: Problems, stages: Sequence[Stage]) -> list[Separators]:
        basis = self.basis(problem, stages[0].costs)
        found = self.on_features(basis.features(self.space.X, problem.rows), problem, stages)
        return [each._replace(weights=basis.weights(each.weights.first_row())) for each in found]

    def _chosen(self, problem: Problems, costs: Array) -> Array:
        """The weightiest support vectors of an exact fit on a few rows, then the rows nearest them.

        They gain up to two points on a random choice.
        """
        pilot = self.first_rows(problem, _PILOT_ROWS_PER_LANDMARK * self.count)
        if pilot.rows.size <= self.count:
            return pilot.rows
        (found,) = self.space.learner.train(pilot, [Stage(costs, _PILOT_TOL)])
        sizes = np.abs(found.weights.first_row()[pilot.rows])
        return pilot.rows[np.lexsort((pilot.signs * found.margins, -sizes))[: self.count]]
