import tracemalloc
import warnings

import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmtree
from samples import blobs, documents, patchwork
from svmtree import SDTClassifier, SDTClassifierCV, explain
from svmtree._training.large import partitioned, sampling
from svmtree._tuning import final_fit

pytestmark = pytest.mark.usefixtures("small_sample")


@parametrize_with_checks([SDTClassifier(n_landmarks=20)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_rows", [500, 4000], ids=["held", "in passes"])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_node_is_the_optimum_over_its_landmarks(n_rows, sparse):
    X, y = documents(2, n_rows // 2) if sparse else patchwork(n_rows, 2)
    weights = np.random.default_rng(0).uniform(0.5, 2, y.size)
    model = SDTClassifier(n_landmarks=15, gamma=0.5, C=2, tol=1e-7, class_weight={1: 3})
    model.fit(X, y, weights)
    K, signs = rbf_kernel(X, X[model.support_], gamma=0.5), 2.0 * y - 1
    costs = 2 * weights * (1 + 2 * y)

    def objective(point):
        short = np.maximum(0, 1 - signs * (K @ point[:-1] + point[-1]))
        pull, inner = -2 * costs * signs * short, K[model.support_] @ point[:-1]
        return costs @ short**2 + point[:-1] @ inner / 2, np.append(pull @ K + inner, pull.sum())

    best = minimize(objective, np.zeros(16), jac=True, method="BFGS").x
    assert model.support_.size == 15
    np.testing.assert_allclose(model.decision_function(X), K @ best[:-1] + best[-1], atol=0.02)


def test_every_row_teaches_and_the_probabilities_hold():
    X, y = patchwork(16_000)
    (X, X_test), (y, y_test) = np.split(X, 2), np.split(y, 2)
    model = SDTClassifier(n_landmarks=100, gamma=1).fit(X, y)
    on_a_sample, exact = (SDTClassifier(gamma=1).fit(X[:n], y[:n]) for n in (1000, 8000))
    losses = [log_loss(y_test, m.predict_proba(X_test)) for m in (model, on_a_sample, exact)]
    assert model.score(X_test, y_test) > exact.score(X_test, y_test) - 0.015
    assert losses[0] < min(losses[1], 1.1 * losses[2])
    assert explain.nodes(model)[0]["rows"] == 8000


def test_a_node_takes_landmarks_from_its_own_classes():
    X, y = patchwork(3000)
    model = SDTClassifier(n_landmarks=30).fit(X, y)
    coefs = model.predictor_.ensemble.leader.model.functions.expansions[0].coefs
    for node in explain.nodes(model):
        own = model.support_[coefs[node["node"] : node["node"] + 1].indices]
        assert own.size == 30
        assert set(y[own]) <= {*node["left"], *node["right"]}


def test_order_parts_threads_repeats_and_absent_rows_change_nothing(monkeypatch):
    X, y = patchwork(3000)
    weights = np.random.default_rng(0).integers(0, 3, y.size)
    expected = SDTClassifier(n_landmarks=30).fit(X, y, weights).predict_proba(X)
    monkeypatch.setattr(partitioned, "_MOST_PART_ROWS", 400)
    rows = np.random.default_rng(1).permutation(np.arange(y.size).repeat(weights))
    found = SDTClassifier(n_landmarks=30, n_jobs=1).fit(X[rows], y[rows]).predict_proba(X)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_rare_class_is_kept_whole():
    X, y = patchwork(5000)
    X[:3], y[:3] = X[:3] / 10 + 9, 99
    assert SDTClassifier(n_landmarks=30).fit(X, y).predict([[9, 9, 9]]) == [99]


def test_a_memory_map_is_never_loaded_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(partitioned, "_MOST_PART_ROWS", 2000)
    X, y = blobs(3, 15_000, 200, spread=8)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped, model = np.load(tmp_path / "X.npy", mmap_mode="r"), SDTClassifier(n_landmarks=20)
    expected = model.fit(np.array(mapped), y).decision_function(X[:50])
    tracemalloc.start()
    model.fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 2
    np.testing.assert_array_equal(model.decision_function(X[:50]), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_a_bad_value_is_placed_in_the_whole(value, container, monkeypatch):
    monkeypatch.setattr(partitioned, "_MOST_PART_ROWS", 700)
    for row in (5, 2345, 2999):
        X, y = patchwork(3000)
        X[row, 1] = value
        with pytest.raises(ValueError, match=f"row {row}, column 1"):
            SDTClassifier(n_landmarks=10).fit(container(X), y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"kernel": "precomputed"}, "built-in kernel"), ({"loss": "hinge"}, "squared hinge")],
)
def test_what_landmarks_cannot_do(settings, message):
    with pytest.raises(ValueError, match=message):
        SDTClassifier(n_landmarks=5, **settings).fit(*blobs())


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_saving_export_and_explanations(kernel, tmp_path):
    X, y = patchwork(3000)
    X = np.column_stack([np.random.default_rng(0).random(y.size) / 10, X]).astype(np.float32)
    model = SDTClassifier(n_landmarks=30, kernel=kernel, coef0=1).fit(X, y)
    svmtree.save(model, tmp_path / "model")
    svmtree.export_onnx(model, tmp_path / "onnx")
    p = model.predict_proba(X)
    np.testing.assert_array_equal(svmtree.load(tmp_path / "model").predict_proba(X), p)
    exported = onnxruntime.InferenceSession(tmp_path / "onnx").run(["probabilities"], {"X": X})[0]
    assert np.quantile(np.abs(exported - p), 0.999) < 1e-3
    assert explain.features(model, 0, X, y)[0]["feature"] != "x0"


@pytest.mark.parametrize("time_budget", [None, 1e4])
def test_tuning_turns_to_landmarks_only_where_it_must_and_says_so(monkeypatch, time_budget):
    X, y = patchwork(3000)
    model = SDTClassifierCV(kernels="rbf", metrics="uniform", Cs=4, cv=2, time_budget=time_budget)
    with warnings.catch_warnings(action="error"):
        exact = model.fit(X, y).best_score_
    assert model.best_params_["n_landmarks"] is None
    monkeypatch.setattr(final_fit, "_MOST_EXACT_WORK", 1e6)
    monkeypatch.setattr(final_fit, "USUAL_LANDMARKS", 60)
    with pytest.warns(UserWarning, match="60 landmarks"):
        model.fit(X, y)
    assert model.best_params_ == model.cv_results_["params"][model.best_index_]
    assert model.best_params_["n_landmarks"] == 60
    assert model.score(X, y) > exact - 0.02
    assert np.isin(model.support_, np.arange(1000, 3000)).any()
    assert model.set_params(n_landmarks=None).fit(X, y).best_params_["n_landmarks"] is None


def test_the_shell_says_when_it_takes_landmarks(shell, monkeypatch):
    monkeypatch.setattr(final_fit, "_MOST_EXACT_WORK", 1e6)
    monkeypatch.setattr(final_fit, "USUAL_LANDMARKS", 60)
    np.savetxt("data.csv", np.column_stack(patchwork(3000)), "%g", ",")
    command = "train data.csv -o model --kernel rbf --metric uniform -C 4 --gamma 1"
    with warnings.catch_warnings(action="default"):
        told = shell(command)
        assert "60 landmarks" in shell("show model").out
        assert "too many rows for an exact" in told.err
        shell(f"{command} --n-landmarks 40")
        assert "40 landmarks" in shell("show model").out
        shell(f"{command} --exact")
        assert "landmarks" not in shell("show model").out


@pytest.mark.parametrize("name", ["letter", "usps"])
def test_a_thousand_landmarks_come_close_to_the_exact_model(public, name, monkeypatch):
    monkeypatch.undo()
    data = public.load(name)
    models = (SDTClassifier(C=10, n_landmarks=n).fit(data.X, data.y) for n in (1000, None))
    near, exact = (model.score(data.X_test, data.y_test) for model in models)
    assert near > exact - 0.01


@pytest.mark.parametrize("sample_rows", [10_000, 3000], ids=["held", "in passes"])
def test_scorers_take_over_where_all_classes_are_confused_alike(monkeypatch, sample_rows):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", sample_rows)
    X, y = blobs(100, 80, 30, spread=4.5)
    test, train = np.split(np.random.default_rng(0).permutation(y.size), [2000])
    model = SDTClassifier(n_landmarks=40).fit(X[train], y[train])
    path = SDTClassifier(n_landmarks=40, decision="path").fit(X[train], y[train])
    assert model.predictor_.ensemble.leader.model.runoff.rerankers.pairs is None
    assert model.score(X[test], y[test]) > path.score(X[test], y[test]) + 0.02
