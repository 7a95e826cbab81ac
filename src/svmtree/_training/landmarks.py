"""Train functions on the rows that are held, each on landmarks from among its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from svmtree._solvers.learner import BinarySolutions, Problems, Report, Stage, merge_solutions
from svmtree._solvers.linear_learner import LinearLearner
from svmtree._training.kernel_data import KernelData
from svmtree._training.landmark_bases import Basis, Nystroem
from svmtree._utils.arrays import Array
from svmtree._utils.csr import Rows

_PILOT_ROWS_PER_LANDMARK, _PILOT_TOL = 4, 0.1


@dataclass(frozen=True)
class Landmarks:
    data: KernelData
    count: int  # Linear nodes have none, and ignore it.

    @property
    def class_offsets(self) -> Array:
        return self.data.training_set.class_offsets

    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report
    ) -> list[BinarySolutions]:
        """A problem with no more rows than there are landmarks is solved exactly."""
        learner, efforts = self.data.learner, problems.sizes / problems.sizes.sum()
        exact = learner.linear | (problems.sizes <= self.count)
        large = (-problems.sizes).argsort(kind="stable")[: np.count_nonzero(~exact)]
        groups = [*large[:, None], *[exact.nonzero()[0]] * int(exact.any())]

        def solve(group: Array) -> list[BinarySolutions]:
            own = problems.subset(group)
            found = learner.train(own, stages) if exact[group[0]] else self._solved(own, stages)
            report(efforts[group].sum())
            return found

        return merge_solutions(problems, groups, learner.workers.map(solve, groups))

    def basis(self, problem: Problems, costs: Array) -> Basis:
        data = self.data
        if data.learner.linear:
            return Basis()
        landmarks = np.sort(self._chosen(problem, costs))
        return Nystroem(data.kernels[0], data.X, landmarks, data.learner.workers)

    def first_rows(self, problem: Problems, count: int) -> Problems:
        """Evenly from each class. Its rows stand in random order, so the first are a fair draw."""
        rows, offsets = problem.rows, self.class_offsets
        ranks = rows - offsets[offsets.searchsorted(rows, "right") - 1]
        few = np.sort(ranks.argsort(kind="stable")[:count])
        return Problems.on_same_rows(rows[few], problem.signs[None, few])

    def on_features(
        self, features: Rows, problem: Problems, stages: Sequence[Stage]
    ) -> list[BinarySolutions]:
        """Solve one problem whose rows have become `features`."""
        own = Problems.on_same_rows(np.arange(len(features)), problem.signs[None])
        learner = LinearLearner(features, True, self.data.learner.workers)
        return learner.train(own, [Stage(costs[problem.rows], tol) for costs, tol in stages])

    def _solved(self, problem: Problems, stages: Sequence[Stage]) -> list[BinarySolutions]:
        basis = self.basis(problem, stages[0].costs)
        found = self.on_features(basis.features(self.data.X, problem.rows), problem, stages)
        return [each._replace(weights=basis.weights(each.weights.first_row())) for each in found]

    def _chosen(self, problem: Problems, costs: Array) -> Array:
        """The weightiest support vectors of an exact fit on a few rows, then the rows nearest them.

        They gain up to two points on a random choice.
        """
        pilot = self.first_rows(problem, _PILOT_ROWS_PER_LANDMARK * self.count)
        if pilot.rows.size <= self.count:
            return pilot.rows
        (found,) = self.data.learner.train(pilot, [Stage(costs, _PILOT_TOL)])
        sizes = np.abs(found.weights.first_row()[pilot.rows])
        return pilot.rows[np.lexsort((pilot.signs * found.margins, -sizes))[: self.count]]
