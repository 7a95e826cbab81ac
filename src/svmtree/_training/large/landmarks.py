"""Train functions on the rows in memory by the Nystroem method, each on its own landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from svmtree._solvers.learner import BinarySolutions, Problems, Report, Stage, merge_solutions
from svmtree._solvers.linear_learner import LinearLearner
from svmtree._training.kernel_data import KernelData
from svmtree._training.large.landmark_bases import Basis, Nystroem
from svmtree._utils.arrays import Array
from svmtree._utils.csr import Rows

# The pilot fit only ranks rows as landmarks, so it is small and loose.
_PILOT_ROWS_PER_LANDMARK = 4
_PILOT_TOL = 0.1


@dataclass(frozen=True)
class Landmarks:
    """Trains each function as a linear SVM on a basis of at most `count` of its rows."""

    data: KernelData
    count: int  # Linear nodes have none, and ignore it.

    @property
    def class_offsets(self) -> Array:
        return self.data.training_set.class_offsets

    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report
    ) -> list[BinarySolutions]:
        """Return each stage's solutions. A problem of at most `count` rows is solved exactly."""
        learner = self.data.learner
        efforts = problems.sizes / problems.sizes.sum()
        exact = learner.linear | (problems.sizes <= self.count)
        large = (-problems.sizes).argsort(kind="stable")[: np.count_nonzero(~exact)]
        groups = list(large[:, None])
        if exact.any():
            groups.append(exact.nonzero()[0])

        def solve(group: Array) -> list[BinarySolutions]:
            own = problems.subset(group)
            if exact[group[0]]:
                found = learner.train(own, stages)
            else:
                found = self._solve_on_basis(own, stages)
            report(efforts[group].sum())
            return found

        return merge_solutions(problems, groups, learner.workers.map(solve, groups))

    def make_basis(self, problem: Problems, costs: Array) -> Basis:
        """Return a Nystroem basis for one problem, or the identity if the learner is linear."""
        data = self.data
        if data.learner.linear:
            return Basis()
        landmarks = np.sort(self._choose_landmarks(problem, costs))
        return Nystroem(data.kernels[0], data.X, landmarks, data.learner.workers)

    def _take_first_rows(self, problem: Problems, count: int) -> Problems:
        """Return the problem on `count` of its rows, taken evenly from each class.

        The rows of a class stand in random order, so the first are a fair draw.
        """
        rows = problem.rows
        offsets = self.class_offsets
        ranks = rows - offsets[offsets.searchsorted(rows, "right") - 1]
        few = np.sort(ranks.argsort(kind="stable")[:count])
        return Problems.on_same_rows(rows[few], problem.signs[None, few])

    def solve_on_features(
        self, features: Rows, problem: Problems, stages: Sequence[Stage]
    ) -> list[BinarySolutions]:
        """Return each stage's solution of one problem whose rows have become `features`."""
        own = Problems.on_same_rows(np.arange(len(features)), problem.signs[None])
        learner = LinearLearner(features, True, self.data.learner.workers)
        return learner.train(own, [Stage(costs[problem.rows], tol) for costs, tol in stages])

    def _solve_on_basis(self, problem: Problems, stages: Sequence[Stage]) -> list[BinarySolutions]:
        basis = self.make_basis(problem, stages[0].costs)
        found = self.solve_on_features(basis.transform(self.data.X, problem.rows), problem, stages)
        return [each._replace(weights=basis.to_weights(each.weights.first_row())) for each in found]

    def _choose_landmarks(self, problem: Problems, costs: Array) -> Array:
        """Return the weightiest support vectors of an exact fit on a few rows.

        The rows nearest the margin fill any places left. This choice gains up to two points of
        accuracy on a random one.
        """
        pilot = self._take_first_rows(problem, _PILOT_ROWS_PER_LANDMARK * self.count)
        if pilot.rows.size <= self.count:
            return pilot.rows
        (found,) = self.data.learner.train(pilot, [Stage(costs, _PILOT_TOL)])
        sizes = np.abs(found.weights.first_row()[pilot.rows])
        return pilot.rows[np.lexsort((pilot.signs * found.margins, -sizes))[: self.count]]
