"""Set a function up for the passes: its basis, a rough solution, and a guess at its Hessian.

The guess comes from *probe* rows, which lie outside the sample. In the sample itself a landmark
resembles itself far more than any new row does, which overstates the curvature and triples the
number of passes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_solve
from scipy.special import expit

from svmtree._solvers.learner import Problems, Stage
from svmtree._solvers.quasi_newton import HISTORY, QuasiNewton
from svmtree._training.large.landmark_bases import Basis
from svmtree._training.large.landmarks import Landmarks
from svmtree._training.large.pass_losses import Block, LossQuery
from svmtree._utils.arrays import (
    Array,
    Matrix,
    batch_slices,
    cholesky,
    concatenate_ranges,
    stride_for,
)
from svmtree._utils.csr import Csr, Rows, as_matrix
from svmtree._utils.workers import Workers

_FACTOR_UP_TO_WIDTH = 4096  # A Hessian then takes 128 MB. Wider ones keep only their diagonal.
_START_TOL = 0.1  # Loose, because the passes finish the solution.
# The start and the Hessian are only guesses, for which so many rows are enough.
_ROWS_PER_WEIGHT = 8
_LEAST_ROWS = 4000


@dataclass
class Job:
    """One function in training: its problem, the signs of its classes, and its solver's state."""

    problem: Problems
    classes: Array
    signs: Array
    basis: Basis
    solver: QuasiNewton

    def make_query(self, point: Array) -> LossQuery:
        """Return the query for the loss at `point`, which holds the weights and then the bias."""
        coefs = self.basis.to_coefs(point[:-1])
        bias = float(point[-1])
        return LossQuery(self.classes, self.signs, self.basis.landmarks, coefs, bias)


@dataclass(frozen=True)
class WarmStarter:
    """Starts each function from a rough solution on the sample."""

    landmarks: Landmarks
    probe: Block  # Its costs are those of all rows outside the sample.
    inflation: Array  # The factor on the weight of each row of the sample.
    scorers: bool = False  # Whether each problem is one class against all the others.

    @property
    def width(self) -> int:
        """The number of weights in a function."""
        data = self.landmarks.data
        if data.learner.linear:
            return data.X.shape[1]
        return self.landmarks.count

    @property
    def job_bytes(self) -> int:
        """The memory that one job takes: its square matrices and its solver's history."""
        square = 0  # Bytes for each pair of weights.
        if self.width <= _FACTOR_UP_TO_WIDTH:
            square += 8  # The Hessian's factor.
        if self.landmarks.data.kernels:
            square += 4  # The basis.
        return self.width * (square * self.width + 16 * HISTORY)

    def make_job(self, problem: Problems, costs: Array) -> Job:
        """Return a job whose solver starts at a rough solution, with a preconditioner."""
        data = self.landmarks.data
        classes, signs = self._class_signs(problem)
        # At the costs of all rows, so few would be fitted far too closely.
        gentle = costs / self.inflation[problem.rows].max()
        basis = self.landmarks.make_basis(problem, gentle)
        few = self._thin_rows(problem)
        features = basis.transform(data.X, few.rows)
        (found,) = self.landmarks.solve_on_features(features, few, [Stage(gentle, _START_TOL)])
        w = found.weights.first_row()
        bias = found.bias[0]
        rows, signed_costs = self._probe_rows(classes, signs)
        probed = basis.transform(self.probe.X, rows)
        sample_costs = few.signs * costs[few.rows] / self.inflation[few.rows]
        parts = [
            _hessian_rows(features, sample_costs, found.margins),
            _hessian_rows(probed, signed_costs, as_matrix(probed) @ w.astype(np.float32) + bias),
        ]
        solver = QuasiNewton(np.append(w, bias), _make_preconditioner(parts, data.learner.workers))
        return Job(problem, classes, signs, basis, solver)

    @property
    def _enough_rows(self) -> int:
        return max(_LEAST_ROWS, _ROWS_PER_WEIGHT * self.width)

    def _thin_rows(self, problem: Problems) -> Problems:
        step = stride_for(problem.rows.size, self._enough_rows, at_most=True)
        return Problems.on_same_rows(problem.rows[::step], problem.signs[None, ::step])

    def _class_signs(self, problem: Problems) -> tuple[Array, Array]:
        """Return the classes that the problem involves, and their signs."""
        offsets = self.landmarks.class_offsets
        signs = np.full(offsets.size - 1, -1.0 if self.scorers else 0.0)
        signs[offsets.searchsorted(problem.rows, "right") - 1] = problem.signs
        return signs.nonzero()[0], signs[signs != 0]

    def _probe_rows(self, classes: Array, signs: Array) -> tuple[Array, Array]:
        """Return enough probe rows, half from each side, and signed costs that cover the rest."""
        offsets = self.probe.class_offsets
        side = (signs > 0).astype(int)
        sizes = offsets[classes + 1] - offsets[classes]
        shares = sizes / np.maximum(1, np.bincount(side, sizes))[side]
        taken = np.minimum(sizes, np.ceil(shares * self._enough_rows / 2).astype(int))
        rows = concatenate_ranges(offsets[classes], taken)
        factors = signs * sizes / np.maximum(taken, 1)
        return rows, self.probe.costs[rows] * factors.repeat(taken)


def _hessian_rows(features: Rows, signed_costs: Array, margins: Array) -> Matrix:
    """Return rows whose outer products add up to the loss's Hessian. The bias comes last."""
    # The start is rough, so a row counts by how likely it is to end inside the margin.
    inside = expit(2 * (1 - np.sign(signed_costs) * margins))
    roots = np.sqrt(2 * np.abs(signed_costs) * inside)[:, None].astype(np.float32)
    if isinstance(features, Csr):
        return sp.hstack([features.to_scipy().multiply(roots), sp.csr_array(roots)], "csr")
    return np.hstack([features * roots, roots])


def _make_preconditioner(parts: list[Matrix], workers: Workers) -> Callable[[Array], Array]:
    """Return a function that divides by the Hessian, or on wide data by its diagonal."""
    width = parts[0].shape[1]
    if width > _FACTOR_UP_TO_WIDTH + 1:
        diagonal = 1 + sum((Z * Z).sum(0) for Z in parts)
        return lambda v: v / diagonal
    hessian = np.eye(width)
    for Z in parts:
        for part in batch_slices(Z.shape[0], max(256, 2e9 / width**2)):
            workers.checkpoint()
            hessian += Z[part].T @ Z[part]
    factor = cholesky(hessian, 1e-6)
    return lambda v: cho_solve((factor, False), v, check_finite=False)
