"""The multiclass SVM that is one joint problem."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmtree._baselines.base import Baseline
from svmtree._inputs.canonical import Canonical
from svmtree._inputs.frame import Frame, is_sparse
from svmtree._kernels.cache import whole_matrix
from svmtree._learners.base import Separators
from svmtree._prediction.functions import Margins
from svmtree._runtime.arrays import Array, owners
from svmtree._runtime.csr import Csr
from svmtree._runtime.workers import Workers
from svmtree._solvers import joint
from svmtree._solvers.design import Design
from svmtree._training.recipe import Recipe
from svmtree._training.space import Space, framed, gram_of, linear_space

_MOST_KERNEL_ROWS = 25_000


class CrammerSingerSVM(Baseline):
    """One function for each class, trained together so that the true class leads by a margin.

    As in `LinearSVC`, the intercepts are the weights of a constant feature, and so are penalised.
    The RBF form holds its whole kernel matrix, and takes at most 25,000 distinct rows.
    """

    def _space(self, X: Any, chosen: Canonical, workers: Workers) -> Space:
        if self.kernel != "linear":
            return super()._space(X, chosen, workers)
        # With a penalised intercept, centring would change the problem.
        frame = Frame(X.shape[1], is_sparse(X, chosen.rows), np.zeros(1), np.ones(1))
        return linear_space(frame, framed(frame, X, chosen.rows), "hinge", workers)

    def _trained(self, space: Space, chosen: Canonical, recipe: Recipe) -> Separators:
        workers = space.learner.workers
        problem = (
            owners(chosen.class_starts),
            recipe.C * recipe.weights(chosen),
            recipe.tol,
            workers,
        )
        if not space.kernels:
            found = joint.solve_linear(Design(space.X), *problem)
        elif chosen.rows.size <= _MOST_KERNEL_ROWS:
            found = joint.solve_kernel(
                whole_matrix(gram_of(space.kernels[0], space.X), workers), *problem
            )
        else:
            raise ValueError(
                f"The RBF form takes at most {_MOST_KERNEL_ROWS:,} rows, not {chosen.rows.size:,}."
            )
        weights = Csr.from_scipy(sp.csr_array(found.weights), np.float64)
        return Separators(weights, found.bias, np.empty(0), np.array([found.gap]), np.empty(0))

    def _scores(self, margins: Margins, n_rows: int) -> Array:
        return self._every_margin(margins, n_rows)
