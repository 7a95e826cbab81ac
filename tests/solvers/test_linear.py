import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from samples import as_dense, blobs, documents, working_rows
from svmtree._solvers.coordinate import CoordinateSolver
from svmtree._solvers.design import Design
from svmtree._solvers.learner import dual_bounds
from svmtree._solvers.newton import NewtonSolver
from svmtree._utils.workers import Workers

DATA = {
    "tall": lambda: blobs(2, 300, 5, 3.0),
    "wide": lambda: documents(4, 40, 900),
    "lopsided": lambda: (documents(4, 40, 900)[0], np.arange(160) < 7),
    "unscaled": lambda: load_breast_cancer(return_X_y=True),
}


def solved(solver, X, signs, costs, squared):
    problem = solver(Design(working_rows(X)), np.arange(signs.size), signs, squared, Workers())
    return problem.solve(*dual_bounds(signs, costs), 1e-3)


def objective(X, signs, costs, squared, w, bias):
    return w @ w / 2 + costs @ np.maximum(0, 1 - signs * (X @ w + bias)) ** (1 + squared)


@pytest.mark.parametrize("C", [0.05, 20])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("solver", [NewtonSolver, CoordinateSolver])
@pytest.mark.parametrize("name", DATA)
def test_the_objective_is_a_convex_solvers_within_the_reported_gap(name, solver, squared, C):
    X, y = DATA[name]()
    signs, costs = 2.0 * (y % 2) - 1, C * np.random.default_rng(0).integers(0, 3, y.size)
    found = solved(solver, X, signs, costs, squared)
    w, bias = cp.Variable(X.shape[1]), cp.Variable()
    losses = cp.pos(1 - cp.multiply(signs, X @ w + bias))
    total = cp.sum_squares(w) / 2 + costs @ (cp.square(losses) if squared else losses)
    best = cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)
    ours = objective(X, signs, costs, squared, found.weights, found.bias)
    assert found.gap <= 1e-3
    assert -2e-5 <= (ours - best) / ours <= found.gap + 2e-5
    np.testing.assert_allclose(found.margins, X @ found.weights + found.bias, atol=1e-3)


@pytest.mark.parametrize("solver", [NewtonSolver, CoordinateSolver])
def test_the_hinge_objective_is_libsvms(solver):
    X, y = load_breast_cancer(return_X_y=True)
    X, signs, costs = scale(X), 2.0 * y - 1, np.ones(y.size)
    found, peer = solved(solver, X, signs, costs, False), SVC(kernel="linear", tol=1e-6).fit(X, y)
    theirs = objective(X, signs, costs, False, as_dense(peer.coef_)[0], peer.intercept_[0])
    ours = objective(X, signs, costs, False, found.weights, found.bias)
    assert ours == pytest.approx(theirs, rel=1e-3)
