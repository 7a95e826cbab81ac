"""The default fit, at every size: its members, and the columns that it derives for them."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

import svmtree
from svmtree import SDTClassifierCV, TableClassifier, explain
from svmtree._onnx.check import make_feed
from svmtree._onnx.columns import list_inputs
from svmtree._solvers.logistic import fit_logistic
from svmtree._utils.workers import Workers


def bands(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, np.digitize(X[:, 0] + 0.2 * rng.normal(size=n_rows), [-0.5, 0.5])


def list_members(model):
    results = model.estimator_.cv_results_
    return {p["metric"] for p, w in zip(results["params"], results["weight"], strict=True) if w}


def test_the_logistic_solver_agrees_with_scikit_learn():
    X, y = bands(3000)
    rows = np.column_stack([X, np.ones(3000)]).astype(np.float32)
    coefs = fit_logistic(rows, np.where(y, 1.0, -1.0), np.ones(3000), np.full(4, 10.0), Workers())
    twin = LogisticRegression(C=0.1, tol=1e-8).fit(X, y > 0)
    np.testing.assert_allclose(coefs, np.append(twin.coef_, twin.intercept_), atol=0.03)


def test_the_stated_risks_of_a_rare_class_add_up_to_the_true_ones(tmp_path):
    rng = np.random.default_rng(5)
    X = pd.DataFrame({"balance": rng.normal(835, 485, 9000), "income": rng.normal(size=9000)})
    risks = expit(0.0055 * X["balance"].to_numpy() - 10.65)
    y = rng.random(9000) < risks
    model = TableClassifier().fit(X[:3000], y[:3000])
    doubtful = X["balance"].between(1400, 1800).to_numpy()
    p = model.predict_proba(X)
    assert "ramps" in list_members(model)
    assert p[doubtful, 1].sum() == pytest.approx(risks[doubtful].sum(), rel=0.25)
    assert explain.importances(model, X[:2000], y[:2000])[0]["column"] == "balance"
    svmtree.save(model, tmp_path / "model")
    np.testing.assert_array_equal(svmtree.load(tmp_path / "model").predict_proba(X), p)


@pytest.mark.parametrize("low", [5000, -9000])
def test_a_rare_class_in_a_tail_is_found(low):
    def make(n_rows, n_rare, seed):
        X, y = bands(n_rows, seed)
        X[:n_rare, 1] = np.random.default_rng(seed).uniform(low, low + 4000, n_rare)
        y[:n_rare] = 3
        order = np.random.default_rng(seed).permutation(n_rows)
        return X[order], y[order]

    X, y = make(1000, 300, 1)
    model = SDTClassifierCV(kernels=["boosted"]).fit(*make(21_000, 25, 0))
    assert np.mean(model.predict(X)[y == 3] == 3) > 0.9


@pytest.mark.parametrize(
    "cv", [PredefinedSplit(np.arange(21_000) % 10 // 9 - 1), TimeSeriesSplit(2)]
)
def test_a_large_table_keeps_its_boosted_nodes_under_a_splitter(cv):
    assert SDTClassifierCV(cv=cv).fit(*bands(21_000)).best_params_["kernel"] == "boosted"


@pytest.mark.parametrize(
    "scoring", ["roc_auc_ovr", "roc_auc_ovo", "neg_log_loss", "neg_brier_score", "top_k_accuracy"]
)
def test_a_fold_is_scored_on_the_classes_that_it_has(scoring):
    X, y = bands(150)
    X[:2, 1] += 5
    y[:2] = 3
    assert np.isfinite(SDTClassifierCV(scoring=scoring, Cs=[1]).fit(X, y).best_score_)


def test_a_category_that_decides_the_label_needs_no_contest():
    rng = np.random.default_rng(0)
    shops = rng.integers(0, 100, 1500)
    X = pd.DataFrame({"shop": [f"V{k}" for k in shops], "amount": rng.lognormal(4, 1, 1500)})
    with pytest.warns(UserWarning, match="gives the label away"):
        model = TableClassifier().fit(X, shops % 5)
    assert model.score(X, shops % 5) == 1
    assert "screening" not in model.estimator_.cv_results_["stage"]


def hidden_in(kind, n_rows, seed):
    """Return a table whose label shows only in a derived column."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, 300, n_rows), rng.integers(0, 3, n_rows)
    u, v = rng.lognormal(0, 1, (2, n_rows))
    secret = np.random.default_rng(0).integers(0, 2, (300, 3))
    X = pd.DataFrame({"price": a * 1.25, "size": b, "u": u, "v": v})
    if kind == "texts":
        X["price"] = [f"the {k % 17} band of {k // 17} players" for k in a]
    return X, {"pairs": secret[a, b], "ratios": (u > 1.1 * v) * 1}.get(kind, secret[a, 0])


@pytest.mark.parametrize("kind", ["values", "pairs", "texts", "ratios"])
def test_derived_columns_find_what_trees_miss_and_are_exported(kind, tmp_path):
    roles = {"text": ["price"]} if kind == "texts" else {}
    model = TableClassifier(SDTClassifierCV(kernels=["boosted"]), **roles)
    model.fit(*hidden_in(kind, 6000, 1))
    X, y = hidden_in(kind, 2000, 2)
    assert model.score(X, y) > (0.99 if kind == "ratios" else 0.96)
    svmtree.export_onnx(model, tmp_path / "graph", dtype="float64")
    encoder = model.predictor_.encoder
    feed = {"X": X[:100].to_numpy()}
    if roles:
        feed = make_feed(encoder, list_inputs(encoder, "f8"), X[:100].to_dict("list"))
    found = onnxruntime.InferenceSession(tmp_path / "graph").run(None, feed)[1]
    np.testing.assert_allclose(found, model.predict_proba(X[:100]), atol=1e-4)


def test_scores_of_a_meaningless_category_do_not_flatter_the_figure():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": [f"t{k}" for k in rng.integers(0, 200, 6000)]})
    X["height"] = rng.normal(size=6000)
    model = TableClassifier(SDTClassifierCV(kernels=["boosted"])).fit(X, rng.integers(0, 2, 6000))
    assert model.best_score_ < 0.55


def test_a_number_may_act_differently_in_each_of_many_shops(tmp_path):
    rng = np.random.default_rng(0)
    shops = rng.integers(60, size=6000)
    table = pd.DataFrame(rng.normal(size=(6000, 3)), columns=list("abc"))
    table["shop"] = [f"shop{k}" for k in shops]
    odds = 3 * rng.normal(size=60)[shops] * table["a"] + table["b"]
    y = odds + 0.3 * rng.logistic(size=6000) > 0
    svmtree.save(TableClassifier().fit(table[:4000], y[:4000]), tmp_path / "model")
    model = svmtree.load(tmp_path / "model")
    accuracy = model.score(table[4000:], y[4000:])
    assert accuracy > np.mean((odds > 0) == y) - 0.06
    assert model.best_score_ == pytest.approx(accuracy, abs=0.03)


def test_a_code_is_found_among_very_many_numbers():
    rng = np.random.default_rng(0)
    products = rng.integers(300, size=5000)
    table = pd.DataFrame(rng.poisson(2, (5000, 70))).add_prefix("n")
    table = table.assign(size=rng.normal(size=5000), product=1000 + 7 * products)
    y = 2 * rng.normal(size=300)[products] + table["size"] + 0.3 * rng.logistic(size=5000) > 0
    assert TableClassifier().fit(table[:3000], y[:3000]).score(table[3000:], y[3000:]) > 0.85


def test_only_the_ratios_of_class_weights_count():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    X = rng.normal(y[:, None], size=(600, 2))
    usual, tiny = (
        SDTClassifierCV(class_weight={0: 4 * scale, 1: scale, 2: scale}).fit(X, y).predict_proba(X)
        for scale in (1, 2**-11)
    )
    np.testing.assert_allclose(usual, tiny)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_thresholds_are_found_among_many_sparse_counts(container):
    rng = np.random.default_rng(0)
    X = rng.poisson(30, (2500, 150)) * (rng.random((2500, 150)) < 0.06)
    X[:, :3] = rng.poisson(30, (2500, 3))
    y = (X[:, 0] > 30) & (X[:, 1] > 26) | (X[:, 2] < 24)
    model = SDTClassifierCV().fit(container(X[:1500]), y[:1500])
    assert model.score(container(X[1500:]), y[1500:]) > 0.98
