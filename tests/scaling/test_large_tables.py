import numpy as np
import onnxruntime
import pandas as pd
import pytest

import svmtree
from samples import patchwork
from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier, explain
from svmtree._model.cells import CellsMember

pytestmark = pytest.mark.usefixtures("small_tables_are_large")


def rules(n_rows, seed=0):
    """Thresholds, categories and gaps decide the class, which suits trees."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["size", "age", "noise"])
    X["kind"] = rng.choice(list("abcde"), n_rows)
    towns = rng.integers(40, size=n_rows)
    X["town"] = [f"t{town}" for town in towns]
    gaps = rng.random(n_rows) < 0.2
    y = (X["size"] > 0.5).to_numpy() * 1 + np.where(gaps, towns % 2, X["kind"].isin(["a", "d"]))
    X.loc[gaps, "age"] = np.nan
    return X, np.where(rng.random(n_rows) < 0.1, rng.integers(3, size=n_rows), y)


def stripes(n_rows, seed=0):
    """Slanted borders, which suit a kernel."""
    X = np.random.default_rng(seed).random((n_rows, 3))
    return X, (3 * X.sum(1)).astype(int) % 3


def test_rules_get_boosted_nodes_alone_and_a_true_figure():
    model = TableClassifier().fit(*rules(12_000))
    X, y = rules(3000, 1)
    assert model.best_params_["kernel"] == "boosted"
    assert not model.predictor_.ensemble.n_stored_rows
    assert model.score(X, y) > 0.89  # No model can beat 93.3%.
    assert model.best_score_ == pytest.approx(model.score(X, y), abs=0.03)
    answers = model.predict_selective(X, 0.8)
    given = np.not_equal(answers, None)
    assert given.mean() > 0.9
    assert np.mean(answers[given] == y[given]) > 0.8
    assert explain.importances(model, X, y)[0]["column"] in ("size", "kind")
    assert explain.features(model, 0, X, y)[0]["feature"] in ("size", "kind")
    with pytest.warns(UserWarning, match="far outside"):
        assert model.score_samples(X.assign(size=1e4)).max() < model.score_samples(X).min()


def test_cells_join_where_a_kernel_wins(tmp_path):
    X, y = stripes(4000)
    new, truth = stripes(2000, 1)
    model = SDTClassifierCV().fit(X, y)
    assert any(isinstance(each, CellsMember) for each in model.predictor_.ensemble.members)
    assert (
        model.score(new, truth) > SDTClassifier(kernel="boosted").fit(X, y).score(new, truth) + 0.03
    )
    p = model.predict_proba(new)
    np.testing.assert_allclose(model.predict_proba(new[7:8]), p[7:8], atol=1e-12)
    svmtree.save(model, tmp_path / "model")
    np.testing.assert_array_equal(svmtree.load(tmp_path / "model").predict_proba(new), p)
    svmtree.export_onnx(model, tmp_path / "graph", dtype="float64")
    graph = onnxruntime.InferenceSession(tmp_path / "graph")
    np.testing.assert_allclose(graph.run(None, {"X": new[:200]})[1], p[:200], atol=2e-3)


def test_threads_and_the_order_of_the_rows_change_nothing():
    X, y = patchwork(2500)
    order = np.random.default_rng(0).permutation(2500)
    first = SDTClassifierCV(n_jobs=1).fit(X, y).predict_proba(X)
    second = SDTClassifierCV(n_jobs=3).fit(X[order], y[order]).predict_proba(X)
    np.testing.assert_array_equal(first, second)


def test_a_class_of_one_row_and_rows_in_groups_are_fitted_in_full():
    X, y = patchwork(2500)
    y[0] = 9
    model = SDTClassifierCV().fit(X, y, groups=np.arange(2500) // 50)
    assert model.predict_proba(X).shape == (2500, 5)
    assert model.score(X, y) > 0.7


def test_weights_move_boosted_probabilities():
    X, y = np.zeros((4, 1)), [0, 1, 2, 2]
    model = SDTClassifier(kernel="boosted").fit(X, y, [600, 200, 100, 100])
    np.testing.assert_allclose(model.predict_proba(X[:1]), [[0.6, 0.2, 0.2]], atol=0.03)
