import itertools

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from samples import as_dense, blobs, documents
from svmtree import SDTClassifier, baselines
from svmtree.datasets import make_toy

ALL = [getattr(baselines, name) for name in baselines.__all__]
each_kernel = pytest.mark.parametrize("kernel", ["rbf", "linear"])


@parametrize_with_checks([kind(kernel=kernel) for kind in ALL for kernel in ("rbf", "linear")])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@each_kernel
def test_one_vs_one_predicts_as_svc(kernel):
    (X, y), probe = blobs(6, 40, spread=2.0), blobs(6, 100, spread=3.0)[0]
    ours, theirs = (m(kernel=kernel, tol=1e-6).fit(X, y) for m in (baselines.OneVsOneSVM, SVC))
    np.testing.assert_array_equal(ours.predict(probe), theirs.predict(probe))


@each_kernel
def test_one_vs_all_has_scikit_learns_margins(kernel):
    X, y = blobs(4, 40, spread=2.0)
    theirs = OneVsRestClassifier(SVC(kernel=kernel, tol=1e-6)).fit(X, y)
    ours = baselines.OneVsAllSVM(kernel=kernel, tol=1e-6).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.02)


def test_the_dag_knocks_out_by_svcs_pairs():
    X, y = blobs(6, 30, spread=3.0)
    margins = SVC(tol=1e-6, decision_function_shape="ovo").fit(X, y).decision_function(X)
    places = {pair: k for k, pair in enumerate(itertools.combinations(range(6), 2))}
    for row, found in zip(margins, baselines.DAGSVM(tol=1e-6).fit(X, y).predict(X), strict=True):
        left = list(range(6))
        while len(left) > 1:
            left.pop(-1 if row[places[left[0], left[-1]]] > 0 else 0)
        assert left == [found]


def joint_losses(scores, y):
    return (
        (scores + (np.arange(scores.shape[1]) != y[:, None])).max(1) - scores[np.arange(y.size), y]
    ).sum()


@pytest.mark.parametrize("data", [lambda: blobs(5, 40, spread=2.0), documents])
@pytest.mark.filterwarnings("ignore:Liblinear failed")  # Older releases say so wrongly.
def test_linear_crammer_singer_reaches_linearsvcs_objective(data):
    X, y = data()
    X = as_dense(X)
    ours = baselines.CrammerSingerSVM(kernel="linear", C=0.5).fit(X, y)
    theirs = LinearSVC(
        multi_class="crammer_singer", C=0.5, tol=1e-6, max_iter=10**6, random_state=0
    ).fit(X, y)

    def objective(model):
        bias = model.decision_function(np.zeros((1, X.shape[1])))
        weights = model.decision_function(np.eye(X.shape[1])) - bias
        return (np.square(weights).sum() + np.square(bias).sum()) / 2 + 0.5 * joint_losses(
            model.decision_function(X), y
        )

    assert objective(ours) == pytest.approx(objective(theirs), rel=1e-3)


def test_kernel_crammer_singer_matches_a_convex_solver():
    X, y = blobs(3, 15, spread=2.0)
    features, own = np.linalg.cholesky(rbf_kernel(X, gamma=0.2) + 1), np.eye(3)[y]
    W = cp.Variable((y.size, 3))
    scores = features @ W
    losses = cp.sum(cp.max(scores + 1 - own, axis=1)) - cp.sum(cp.multiply(scores, own))
    cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + 3 * losses)).solve(cp.CLARABEL)
    ours = baselines.CrammerSingerSVM(C=3, gamma=0.2, tol=1e-6).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), scores.value, atol=5e-3)


@each_kernel
@pytest.mark.parametrize("kind", ALL)
def test_sparse_text(kind, kernel):
    X, y = documents(6, 100)
    assert kind(kernel=kernel, C=10).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.7


def test_only_the_learned_order_fits_the_toy():
    (X, y), settings = make_toy(random_state=0), {"kernel": "linear", "C": 1000}
    assert SDTClassifier(split="cccp", decision="greedy", **settings).fit(X, y).score(X, y) == 1
    for kind in (baselines.OneVsAllSVM, baselines.HierarchicalSVM):
        assert kind(**settings).fit(X, y).score(X, y) < 1
