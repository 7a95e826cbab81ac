"""The learned metric, the class scores that feed it, and the average that it joins."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, brier_score_loss
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import train_test_split

from model_kinds import prices
from samples import birds, blobs, patchwork
from svmtree import SDTClassifierCV, TableClassifier, explain
from svmtree._kernels.base import LAPLACIAN, Kernel
from svmtree._kernels.dense import DenseGram
from svmtree._model.ensemble import Ensemble
from svmtree._solvers.learner import Problems, Stage
from svmtree._solvers.squared_learner import SquaredKernelLearner
from svmtree._training.features import metric_learning
from svmtree._utils.workers import Workers


def warped(**settings):
    return SDTClassifierCV(metrics="warp", kernels="laplacian", **settings)


def held_out(model, X, y):
    return model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])


def test_the_gradient_is_that_of_refitting_without_each_row():
    (X, y), rows = blobs(3, 10, 3), np.arange(30)
    learner = metric_learning._WarpLearner(X, y, np.ones(30), 0)
    sizes = [3, 3, 3 * metric_learning._STRETCHES, 3 * metric_learning._SEGMENTS, 3]
    theta = 0.2 * np.random.default_rng(0).normal(size=sum(sizes))

    def loss(theta):
        parts = np.split(theta, np.cumsum(sizes)[:-1])
        K = laplacian_kernel(
            learner._apply(learner._compute_rises(parts), rows).astype(float), gamma=1
        )
        (ridge, temperature), Y, total = np.exp(parts[0][1:]), np.eye(3)[y] - 1 / 3, 0
        for row in rows:
            rest = rows != row
            shifted = K[rest][:, rest] + (ridge + metric_learning._LEAST_RIDGE) * np.eye(29)
            logits = temperature * K[row, rest] @ np.linalg.solve(shifted, Y[rest]) + parts[4]
            total += np.log(np.exp(logits).sum()) - logits[y[row]]
        return total / 30

    parts = np.split(theta, np.cumsum(sizes)[:-1])
    found = learner._compute_gradient(parts, learner._compute_rises(parts), rows)
    expected = [(loss(theta + d) - loss(theta - d)) / 0.02 for d in 0.01 * np.eye(theta.size)]
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_useless_columns_fade_and_monotone_changes_cost_nothing():
    X, y = patchwork(1000)
    noisy = np.hstack([X, np.random.default_rng(1).normal(size=(y.size, 40))])
    plain = held_out(warped(), X, y)
    assert held_out(SDTClassifierCV(), noisy, y) > plain - 0.02
    assert held_out(SDTClassifierCV(metrics="standard", kernels="rbf"), noisy, y) < plain - 0.03
    assert held_out(warped(), np.exp(3 * X), y) == pytest.approx(plain, abs=0.01)


def test_a_number_that_is_a_code_is_matched_exactly():
    assert held_out(SDTClassifierCV(), *prices(800)) > 0.97


def test_scores_of_many_valued_categories_do_not_leak_the_label():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1200)
    X = np.array(
        [[f"c{k}" for k in rng.integers(400, size=1200)], 2 * y + rng.normal(size=1200)], object
    )
    assert held_out(TableClassifier(warped(), categorical="1"), X.T, y) > 0.8  # The best is 0.84.


def test_a_text_beside_many_numbers_gets_the_weight_that_it_earns():
    rng = np.random.default_rng(0)
    said, size = rng.integers(2, size=900), rng.normal(size=900)
    fillers = [" ".join(f"w{k}" for k in rng.integers(300, size=6)) for _ in said]
    rows = [
        {
            "title": f"{['tiny', 'vast'][a]} {words}",
            "size": b,
            **dict(zip("pqrstu", rng.random(6), strict=True)),
        }
        for a, b, words in zip(said, size, fillers, strict=True)
    ]
    assert held_out(TableClassifier(), rows, said ^ (size > 1)) > 0.95


def test_an_average_has_one_score_vector_and_says_whose_tree_it_shows():
    X, y = blobs(5, 60, spread=1.6)
    model = SDTClassifierCV().fit(X, y)
    ensemble, p = model.predictor_.ensemble, model.predict_proba(X)
    assert f"averages {len(ensemble.members)} members" in model.export_text()
    assert np.count_nonzero(model.cv_results_["weight"]) == len(ensemble.members) > 1
    odds = [
        (m.weight, np.exp(m.model.log_odds(Ensemble((m,), X.shape[1]).scores(X))))
        for m in ensemble.members
    ]
    mean = sum(w * each / each.sum(1, keepdims=True) for w, each in odds) ** ensemble.temperature
    np.testing.assert_allclose(p, mean / mean.sum(1, keepdims=True), atol=1e-9)
    np.testing.assert_array_equal(p.argmax(1), model.predict(X))
    groups = model.predict_group(X, 0.9)
    assert min(p[row, group].sum() for row, group in enumerate(groups)) >= 0.9


def test_what_the_caller_fixes_holds_for_every_member():
    model = SDTClassifierCV(kernels="laplacian", Cs=2, gammas=0.5).fit(*blobs(4, 40))
    tried = {(p["kernel"], p["C"], p["gamma"]) for p in model.cv_results_["params"]}
    assert tried == {("laplacian", 2, 0.5)}


def test_a_metric_on_labels_moves_the_decision_and_not_the_probabilities():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.08).astype(int)
    X, X_test, y, y_test = train_test_split(
        rng.normal(size=(4000, 2)) + y[:, None], y, test_size=0.6, random_state=0
    )
    fixed = {"kernels": "rbf", "metrics": "standard"}
    plain, asked = (
        SDTClassifierCV(scoring=s, **fixed).fit(X, y) for s in (None, "balanced_accuracy")
    )
    assert balanced_accuracy_score(y_test, plain.predict(X_test)) < 0.62
    assert balanced_accuracy_score(y_test, asked.predict(X_test)) > 0.71  # The best is 0.76.
    p = asked.predict_proba(X_test)[:, 1]
    assert p.mean() == pytest.approx(y_test.mean(), abs=0.025)
    assert brier_score_loss(y_test, p) < 0.08 * 0.92
    paths = explain.paths(asked, X_test[:300])
    assert [path["prediction"] for path in paths] == asked.predict(X_test[:300]).tolist()


def test_importances_go_by_original_column():
    X, new = birds(40), birds(40, 1)
    y, y_new = X.pop("species"), new.pop("species")
    model = TableClassifier(ignore="notes").fit(X, y)
    found = {each["column"]: each for each in explain.importances(model, new, y_new)}
    assert next(iter(found)) == "wing"
    assert set(found) == {"wing", "mass", "site", "seen"}
    assert found["wing"]["accuracy_lost"] > 0.2 > 0.03 > abs(found["site"]["accuracy_lost"])


def test_importances_find_a_column_among_very_many():
    X = np.random.default_rng(0).normal(size=(400, 500))
    model = SDTClassifierCV(kernels="linear", metrics="standard", Cs=1).fit(X, y := X[:, 417] > 0)
    found = explain.importances(model, X, y)
    assert (found[0]["column"], len(found)) == ("x417", 300)


def test_the_squared_hinge_solution_is_optimal():
    X, y = blobs(2, 40, spread=3.0)
    rows, signs = np.arange(80), 1.0 - 2 * y
    learner = SquaredKernelLearner(
        DenseGram(Kernel(LAPLACIAN, 0.2), X.astype("f4")), 1 << 20, Workers()
    )
    (found,) = learner.train(
        Problems.on_same_rows(rows, signs[None]), [Stage(np.full(80, 3.0), 1e-5)]
    )
    coefs = found.weights.first_row()
    margins = laplacian_kernel(X, gamma=0.2) @ coefs + found.bias
    np.testing.assert_allclose(found.margins, margins, atol=1e-4)
    np.testing.assert_allclose(coefs, 6 * signs * np.maximum(0, 1 - signs * margins), atol=1e-3)
    assert abs(coefs.sum()) < 1e-6
