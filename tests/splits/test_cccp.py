import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel

from samples import blobs, working_rows
from svmtree._kernels.base import RBF, Kernel
from svmtree._kernels.dense import DenseGram
from svmtree._solvers.kernel_learner import KernelLearner
from svmtree._solvers.linear_learner import LinearLearner
from svmtree._training.splits.cccp import Clustering
from svmtree._utils.workers import Workers


def problem_and_features(kernel, seed=0, balance=0.2, lambda2=5.0):
    """Features in which the problem is linear come with it."""
    X, y = blobs(4, 15, 3, 1.5, seed)
    if kernel == "linear":
        learner, features = LinearLearner(working_rows(X), False, Workers()), X
    else:
        learner = KernelLearner(DenseGram(Kernel(RBF, 0.2), working_rows(X)), 0, Workers())
        features = np.linalg.cholesky(rbf_kernel(X, gamma=0.2) + 1e-10 * np.eye(y.size))
    weights = np.random.default_rng(seed).integers(1, 3, y.size).astype(float)
    return Clustering(
        learner, np.arange(y.size), weights, y, 60.0, lambda2, balance, 1e-5
    ), features


@given(st.integers(0, 999))
def test_the_pair_term_is_the_literal_double_sum(seed):
    problem, _ = problem_and_features("linear", seed)
    f = np.random.default_rng(seed).normal(size=problem.rows.size)
    copies = np.repeat(problem.rows, problem.weights.astype(int))
    pairs = itertools.combinations(copies, 2)
    literal = sum(max(0, -f[i] * f[j]) for i, j in pairs if problem.groups[i] == problem.groups[j])
    assert problem.pair_term(f) == pytest.approx(literal)


@pytest.mark.parametrize("balance", [0.0, 0.2, 50.0])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_step_matches_a_convex_solver(kernel, balance):
    problem, features = problem_and_features(kernel, balance=balance)
    now = features[:, 0] - np.quantile(features[:, 0], 0.7)
    signs, weights = np.where(now >= 0, 1.0, -1.0), problem.weights
    w, bias = cp.Variable(features.shape[1]), cp.Variable()
    f, tangent = features @ w + bias, 0
    for group in range(4):
        own = weights * (problem.groups == group)
        tangent += (own @ np.maximum(-now, 0)) * (own @ cp.pos(f))
        tangent += (own @ np.maximum(now, 0)) * (own @ cp.neg(f))
    losses = 60 * weights @ cp.pos(1 - cp.multiply(signs, f)) + 5 * tangent
    goal = cp.Minimize(cp.sum_squares(w) / 2 + losses / weights.sum())
    cp.Problem(goal, [cp.abs(weights @ f) <= balance * weights.sum()]).solve(cp.CLARABEL)
    np.testing.assert_allclose(problem.step(signs, now).margins, f.value, atol=5e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_objective_never_rises_and_the_balance_holds(kernel):
    steps = 0
    for seed in range(6):
        problem, features = problem_and_features(kernel, seed)
        shares, values = problem.weights / problem.weights.sum(), []
        for point in problem.iterate(np.where(problem.groups % 2, 1.0, -1.0)):
            w = point.weights if kernel == "linear" else features.T @ point.weights
            f = features @ w + point.bias
            pairs = problem.pair_term(f) / problem.weights.sum()
            values.append(w @ w / 2 + 60 * shares @ np.maximum(0, 1 - abs(f)) + 5 * pairs)
            assert abs(shares @ f) <= 0.2 + 1e-4
        assert (np.diff(values) < 0).all()
        steps += len(values) - 1
    assert steps >= 6
