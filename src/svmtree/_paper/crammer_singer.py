"""Crammer and Singer's multiclass SVM, which is trained as one joint problem."""

import numpy as np
import scipy.sparse as sp

from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler, is_sparse
from svmtree._features.training_set import TrainingSet
from svmtree._kernels.cache import whole_matrix
from svmtree._model.functions import Margins
from svmtree._paper import joint_solver
from svmtree._paper.baseline import Baseline
from svmtree._solvers.design import Design
from svmtree._solvers.learner import BinarySolutions
from svmtree._training.config import FitConfig
from svmtree._training.kernel_data import KernelData, KernelSettings, make_gram
from svmtree._utils.archive import pickled_under
from svmtree._utils.arrays import Array, segment_ids
from svmtree._utils.csr import Csr

_MOST_KERNEL_ROWS = 25_000  # Their whole kernel matrix takes 2.5 GB.


@pickled_under("svmtree.baselines")
class CrammerSingerSVM(Baseline):
    """One function for each class, trained together so that the true class leads by a margin.

    As in `LinearSVC`, the intercepts are the weights of a constant feature, and so are penalised.
    The RBF form holds its whole kernel matrix, and takes at most 25,000 distinct rows.
    """

    def _make_kernel_settings(self, training_set: TrainingSet) -> KernelSettings:
        settings = super()._make_kernel_settings(training_set)
        if self.kernel != "linear":
            return settings
        # With a penalised intercept, centring would change the problem.
        scaler = Scaler(training_set.X.shape[1], is_sparse(training_set.X, training_set.rows))
        return settings._replace(pipeline=FeaturePipeline(scaler))

    def _train(self, data: KernelData, config: FitConfig) -> BinarySolutions:
        workers = data.learner.workers
        training_set = data.training_set
        classes = segment_ids(training_set.class_offsets)
        n_rows = training_set.rows.size
        problem = classes, config.C * config.weights(training_set), config.tol, workers
        if not data.kernels:
            found = joint_solver.solve_linear(Design(data.X), *problem)
        elif n_rows <= _MOST_KERNEL_ROWS:
            gram = whole_matrix(make_gram(data.kernels[0], data.X), workers)
            found = joint_solver.solve_kernel(gram, *problem)
        else:
            raise ValueError(
                f"The RBF form takes at most {_MOST_KERNEL_ROWS:,} rows, not {n_rows:,}."
            )
        weights = Csr.from_scipy(sp.csr_array(found.weights), np.float64)
        return BinarySolutions(weights, found.bias, np.empty(0), np.array([found.gap]), np.empty(0))

    def _score_classes(self, margins: Margins, n_rows: int) -> Array:
        return self._compute_margins(margins, n_rows)
