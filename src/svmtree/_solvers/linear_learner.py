"""The learner for linear nodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmtree._solvers.base import Solution, Solver
from svmtree._solvers.coordinate import CoordinateSolver
from svmtree._solvers.design import Design
from svmtree._solvers.learner import (
    BinarySolutions,
    Learner,
    Problems,
    Report,
    Sketch,
    Stage,
    dual_bounds,
    ignore_progress,
)
from svmtree._solvers.newton import NewtonSolver
from svmtree._utils.arrays import Array, offsets_from_sizes
from svmtree._utils.csr import Csr, Rows, as_matrix
from svmtree._utils.workers import Workers

_NARROW_UP_TO = 128
_MOST_MEANS, _MOST_MEAN_VALUES = 192, 1 << 25


class _Compact(NamedTuple):
    """A solution that holds only the weights that are not zero."""

    features: Array
    solution: Solution

    @classmethod
    def from_solution(cls, solution: Solution) -> "_Compact":
        used = (solution.weights != 0).nonzero()[0]
        return cls(used.astype(np.uint32), solution._replace(weights=solution.weights[used]))


class LinearLearner(Learner):
    """Trains linear SVMs on dense or sparse rows, with the hinge or the squared hinge loss."""

    linear = True
    sample_size = 6000

    def __init__(self, X: Rows, squared: bool, workers: Workers) -> None:
        self._width, self._used = X.shape[1], None
        # Solvers hold a weight for every column, and hashed features leave most of them empty.
        if isinstance(X, Csr) and 0 < X.values.size < X.width:
            X, self._used = X.drop_empty_columns()
        self._design, self.squared, self.workers = Design(X), squared, workers
        self._narrow = X.shape[1] <= _NARROW_UP_TO
        # Stored values from which a solve spends more time in compiled code than in Python.
        self._heavy_from = 60_000 if self._narrow else 10_000

    def finalists(self, n_rows: int) -> int:
        # With many rows in few dimensions, least squares ranks near-separable splits badly.
        width = self._design.width
        return min(24, max(1, 240 // width)) if n_rows > 8 * width else 1

    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report = ignore_progress
    ) -> list[BinarySolutions]:
        def solve(k: int) -> list[_Compact]:
            rows, signs = problems.rows[problems.span(k)], problems.signs[problems.span(k)]
            solver = _make_solver(self._design, rows, signs, self.squared, self.workers)
            found = [self._solve_stage(solver, signs, costs[rows], tol) for costs, tol in stages]
            report(efforts[k])
            return [_Compact.from_solution(solution) for solution in found]

        efforts = problems.efforts
        order = (-efforts).argsort(kind="stable")
        heavy = problems.sizes[order] * self._design.row_length > self._heavy_from
        solved = self.workers.map_mixed(solve, order.tolist(), heavy.tolist())
        by_stage = zip(*(solved[place] for place in order.argsort()), strict=True)
        return [self._join_solutions(solutions) for solutions in by_stage]

    def sketch(self, rows: Array, groups: Array) -> Sketch:
        """Return narrow rows as they are, and wide ones as their products with the group means."""
        X = as_matrix(self._design.X[rows])
        if self._narrow:
            return Sketch(X.astype(np.float64), np.eye(X.shape[1]), lean=0.0)
        # The directions that tell groups apart lie close to the span of their means.
        groups = groups % min(_MOST_MEANS, max(16, _MOST_MEAN_VALUES // X.shape[1]))
        averages = np.zeros((rows.size, groups.max() + 1), np.float32)
        averages[np.arange(rows.size), groups] = 1 / np.bincount(groups)[groups]
        features = (X @ (X.T @ averages)).astype(np.float64)
        return Sketch(features, averages.T @ features, lean=0.5)

    def solver_with_mean(self, rows: Array, shares: Array, places: Array, targets: Array) -> Solver:
        X = self._design.X[rows]
        mean = self._design.combine_rows(rows, shares, self.workers)[None].astype(np.float32)
        if isinstance(X, Csr):
            X = Csr.from_scipy(sp.vstack([X.to_scipy(), sp.csr_array(mean)], "csr"))
        else:
            X = np.vstack([X, mean])
        return _make_solver(Design(X), places, targets, False, self.workers)

    def _solve_stage(self, solver: Solver, signs: Array, costs: Array, tol: float) -> Solution:
        """Return the solver's solution, or a constant function if only one side has any cost."""
        lower, upper = dual_bounds(signs, costs)
        if lower.any() and upper.any():
            return solver.solve(lower, upper, tol)
        # With all rows on one side the objective is zero, and no relative gap exists.
        bias = float(upper.any()) - float(lower.any())
        return Solution(np.zeros(self._design.width), bias, np.full(signs.size, bias), 0.0)

    def _join_solutions(self, solved: Sequence[_Compact]) -> BinarySolutions:
        """Return one stage's solutions, with weights over the original columns."""
        features, solutions = zip(*solved, strict=True)
        weights, bias, margins, gaps = zip(*solutions, strict=True)
        offsets = offsets_from_sizes([used.size for used in features])
        columns = np.concatenate(features)
        columns = columns if self._used is None else self._used[columns]
        joined = Csr(np.concatenate(weights), columns, offsets, self._width)
        norms = np.array([w @ w for w in weights])
        all_margins = np.concatenate(margins)
        return BinarySolutions(joined, np.array(bias), all_margins, np.array(gaps), norms)


def _make_solver(
    design: Design, rows: Array, targets: Array, squared: bool, workers: Workers
) -> Solver:
    """Return a Newton solver for narrow or tall data, and otherwise a coordinate descent one."""
    dense = not isinstance(design.X, Csr)
    tall = design.width <= _NARROW_UP_TO or (dense and design.width <= min(600, rows.size / 8))
    return (NewtonSolver if tall else CoordinateSolver)(design, rows, targets, squared, workers)
