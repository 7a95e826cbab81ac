"""The learner for linear nodes."""

import itertools
import math
from collections.abc import Sequence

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
    merge_solutions,
)
from svmtree._solvers.linear_batch import count_values, solve_batch, weight_type
from svmtree._solvers.newton import MAX_STEPS, NewtonSolver
from svmtree._utils.arrays import Array, offsets_from_sizes
from svmtree._utils.csr import Csr, Rows, as_matrix
from svmtree._utils.workers import Workers

_NARROW_UP_TO = 128  # Features. Newton's Hessian is then cheap, and rows are their own sketch.
# Wider dense data is tall, and also left to Newton's method, if its Hessian can still be
# factorised and is paid for by many rows to each feature.
_TALL_UP_TO_WIDTH = 600
_TALL_FROM_ROWS_PER_FEATURE = 8
_MOST_SPARSITY = 12  # Features for each stored value.
_ALONE, _NEWTON, _COORDINATE = range(3)  # How a problem is solved: the last two are in batches.
# In stored values. A batch cannot be interrupted, and may have to make hundreds of passes.
_LEAST_BATCH_WORK = 20_000
_MOST_BATCH_WORK = 300_000
# A wide sketch has a feature for each group's mean. Groups are pooled to keep the split search
# quick, and the dense means within 128 MiB.
_MOST_MEANS = 192
_MOST_MEAN_VALUES = 1 << 25
# Each finalist costs a full solve, so wider data gets fewer.
_MOST_FINALISTS = 24
_FINALISTS_TIMES_WIDTH = 240


class LinearLearner(Learner):
    """Trains linear SVMs on dense or sparse rows, with the hinge or the squared hinge loss."""

    linear = True
    sample_size = 6000

    def __init__(self, X: Rows, squared: bool, workers: Workers, pruning: float = 0.0) -> None:
        """A weight is dropped if it moves the margin of a typical row by less than `pruning`."""
        self._width = X.shape[1]
        self._used = None
        # Solvers hold a weight for every column, and hashed features leave most of them empty.
        if isinstance(X, Csr) and 0 < X.values.size < X.width:
            X, self._used = X.drop_empty_columns()
        self._design = Design(X)
        self.squared = squared
        self.workers = workers
        self._narrow = X.shape[1] <= _NARROW_UP_TO
        typical_norm = math.sqrt(self._design.squared_norms.mean())
        if typical_norm == 0:
            typical_norm = 1.0
        self._least_weight = pruning / typical_norm

    def finalists(self, n_rows: int) -> int:
        # With many rows in few dimensions, least squares ranks near-separable splits badly.
        width = self._design.width
        if n_rows > _TALL_FROM_ROWS_PER_FEATURE * width:
            return min(_MOST_FINALISTS, max(1, _FINALISTS_TIMES_WIDTH // width))
        return 1

    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report = ignore_progress
    ) -> list[BinarySolutions]:
        efforts = problems.efforts
        tols = np.array([[stage.tol] for stage in stages])

        def solve(task: tuple[int, Array]) -> list[tuple[Array, list[BinarySolutions]]]:
            method, batch = task
            done = []
            left = batch
            if method != _ALONE:
                settings = self.squared, method == _NEWTON, self._least_weight
                found = solve_batch(self._design, problems.subset(batch), stages, *settings)
                met = np.logical_and.reduce(np.array([each.gaps for each in found]) <= tols)
                if met.all():
                    own = found
                else:
                    own = [each.subset(problems.subset(batch), met.nonzero()[0]) for each in found]
                done = [(batch[met], own)]
                left = batch[~met]
            done += [(k, self._solve_alone(problems.subset(k), stages)) for k in left[:, None]]
            report(efforts[batch].sum())
            return done

        solved = itertools.chain(*self.workers.map(solve, self._plan_batches(problems)))
        merged = merge_solutions(problems, *zip(*solved, strict=True))
        return [each._replace(weights=self._widen(each.weights)) for each in merged]

    def _plan_batches(self, problems: Problems) -> list[tuple[int, Array]]:
        """Return each task's method and problems. A problem's method depends on itself alone."""
        values = count_values(self._design, problems)
        width = self._design.width
        # The batches' Newton solver treats rows as dense, which wastes its time on many flags.
        is_filled = values * _MOST_SPARSITY >= problems.sizes * width
        newton = self._narrow & (problems.sizes > width / 2) & is_filled
        # A guess at each problem's work in stored values, with a fixed cost for setting it up.
        work = np.where(newton, problems.sizes * (width + 8) ** 2 / 32, values) + 100
        tall = _is_tall(self._design, problems.sizes) & (not self._narrow)
        # Batches cannot honour `max_iter`, and their Newton solver may take twice `MAX_STEPS`.
        alone = (work > _MOST_BATCH_WORK) | tall | (self.max_iter < 2 * MAX_STEPS)
        methods = np.where(alone, _ALONE, np.where(newton, _NEWTON, _COORDINATE))
        size = np.clip(work.sum() / 8, _LEAST_BATCH_WORK, _MOST_BATCH_WORK)
        tasks = [(_ALONE, k) for k in np.flatnonzero(methods == _ALONE)[:, None]]
        for method in (_NEWTON, _COORDINATE):
            own = np.flatnonzero(methods == method)
            batches = offsets_from_sizes(work[own])[:-1] // size
            parts = np.split(own, np.diff(batches).nonzero()[0] + 1)
            tasks += [(method, part) for part in parts if part.size]
        return sorted(tasks, key=lambda task: -work[task[1]].sum())

    def _solve_alone(self, problem: Problems, stages: Sequence[Stage]) -> list[BinarySolutions]:
        """Return one problem's solutions, from a solver that can be interrupted."""
        rows = problem.rows
        signs = problem.signs
        found = []
        task = (self._design, rows, signs, self.squared, self.workers)
        solver: Solver
        if self.max_iter < MAX_STEPS:  # Only Newton's solver takes a limit.
            solver = NewtonSolver(*task, self.max_iter)
        else:
            solver = _make_solver(*task)
        for costs, tol in stages:
            w, bias, margins, gap, steps = self._solve_stage(solver, signs, costs[rows], tol)
            used = np.flatnonzero(~(np.abs(w) <= self._least_weight))  # Keeps NaN in sight.
            values: Array = w[used].astype(weight_type(self._least_weight))
            weights = Csr(values, used.astype(np.uint32), np.array([0, used.size]), w.size)
            facts = np.array([gap]), np.array([w @ w]), steps
            found.append(BinarySolutions(weights, np.array([bias]), margins, *facts))
        return found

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

    def _widen(self, weights: Csr) -> Csr:
        """Return weights over the original columns."""
        columns = weights.indices if self._used is None else self._used[weights.indices]
        return Csr(weights.values, columns, weights.offsets, self._width)


def _is_tall(design: Design, n_rows: Array) -> Array:
    """Return which problems, of `n_rows` rows each, are dense with many rows to each feature."""
    widest = np.minimum(_TALL_UP_TO_WIDTH, n_rows / _TALL_FROM_ROWS_PER_FEATURE)
    return (design.width <= widest) & (not isinstance(design.X, Csr))


def _make_solver(
    design: Design, rows: Array, targets: Array, squared: bool, workers: Workers
) -> Solver:
    """Return a Newton solver for narrow or tall data, and otherwise a coordinate descent one."""
    if design.width <= _NARROW_UP_TO or _is_tall(design, np.array(rows.size)):
        return NewtonSolver(design, rows, targets, squared, workers)
    return CoordinateSolver(design, rows, targets, squared, workers)
