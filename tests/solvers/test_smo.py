import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from samples import blobs, documents, working_rows
from svmtree._kernels.base import KINDS, Kernel
from svmtree._kernels.dense import DenseGram
from svmtree._kernels.sparse import SparseGram
from svmtree._solvers import smo
from svmtree._solvers.kernel_learner import KernelLearner
from svmtree._solvers.learner import Problems, Stage, dual_bounds
from svmtree._solvers.smo import KernelSolver
from svmtree._utils.workers import Workers


def gram_and_matrix(X, kind, gamma):
    kernel = Kernel(KINDS.index(kind), gamma, 1.0, 2)
    gram = (SparseGram if sp.issparse(X) else DenseGram)(kernel, working_rows(X))
    return gram, pairwise_kernels(X, None, kind, filter_params=True, gamma=gamma, coef0=1, degree=2)


def assert_optimal(K, signs, costs, coef, bias):
    """The optimality conditions, recomputed in float64, and libsvm's objective."""
    alpha, slack = signs * coef, 1 - signs * (K @ coef + bias)
    assert abs(coef.sum()) <= 1e-9 * costs.sum()
    assert ((alpha >= 0) & (alpha <= costs)).all()
    allowed = 2e-3 + 1e-7 * np.sqrt(K**2 @ coef**2).max()  # Kernel values are float32.
    assert slack[alpha < costs].max(initial=0) < allowed
    assert slack[alpha > 0].min(initial=0) > -allowed
    peer = SVC(kernel="precomputed", tol=1e-5).fit(K, signs, sample_weight=costs)
    theirs = np.zeros(signs.size)
    theirs[peer.support_] = peer.dual_coef_[0]
    ours, best = (signs @ b - b @ K @ b / 2 for b in (coef, theirs))
    assert ours == pytest.approx(best, rel=1e-3)


@given(
    st.sampled_from(KINDS),
    st.sampled_from([2, 9, 60, 500]),
    st.sampled_from([0.01, 1, 50]),
    st.integers(0, 99),
)
def test_random_weighted_problems(kind, per_class, C, seed):
    X, y = blobs(2, per_class, 3, 2.0, seed)
    signs, costs = 2.0 * y - 1, C * np.random.default_rng(seed).uniform(0.2, 2, y.size)
    gram, K = gram_and_matrix(X, kind, 0.1)
    problems = Problems.on_same_rows(np.arange(y.size), signs[None])
    (found,) = KernelLearner(gram, 1 << 20, Workers()).train(problems, [Stage(costs, 1e-3)])
    assert found.gaps[0] <= 1e-3
    assert_optimal(K, signs, costs, found.weights.to_scipy().toarray()[0], found.bias[0])


@pytest.mark.parametrize("cache_bytes", [0, 2 << 20, 1 << 30])
@pytest.mark.parametrize("name", ["cancer", "digits", "text"])
def test_real_problems_with_any_cache(name, cache_bytes):
    if name == "text":
        (X, y), gamma = documents(6, 150), 0.5
    else:
        X, y = (load_digits if name == "digits" else load_breast_cancer)(return_X_y=True)
        X, gamma = scale(X), 1 / X.shape[1]
    signs, costs = 2.0 * (y % 2) - 1, np.full(y.size, 10.0)
    gram, K = gram_and_matrix(X, "rbf", gamma)
    solver = KernelSolver(gram, np.arange(y.size), signs, cache_bytes, Workers())
    found = solver.solve(*dual_bounds(signs, costs), 1e-3)
    assert_optimal(K, signs, costs, found.weights, found.bias)
    np.testing.assert_allclose(found.margins, K @ found.weights + found.bias, atol=1e-3)


def test_warm_starts_reach_the_optimum_and_save_steps(monkeypatch):
    X, y = blobs(2, 700, 3, 2.0)
    signs, costs, (gram, K) = 2.0 * y - 1, np.ones(y.size), gram_and_matrix(X, "rbf", 0.5)
    steps, improve = [], smo.block.improve
    monkeypatch.setattr(smo.block, "improve", lambda *a: steps.append(improve(*a)) or steps[-1])
    solver = KernelSolver(gram, np.arange(y.size), signs, 0, Workers())
    solver.solve(*dual_bounds(signs, costs * (np.arange(y.size) % 100 > 0)), 1e-3)
    cold = sum(steps)
    found = solver.solve(*dual_bounds(signs, costs), 1e-3)
    assert sum(steps) - cold < 0.8 * cold
    assert_optimal(K, signs, costs, found.weights, found.bias)
    found = solver.solve(*dual_bounds(signs, costs / 10), 1e-3)
    assert_optimal(K, signs, costs / 10, found.weights, found.bias)
