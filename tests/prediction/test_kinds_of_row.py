"""Each kind of row gets the model that suits it, and noticing structure costs nothing."""

import warnings
import zipfile

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples import blobs, repeat_visits
from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier, export_onnx, load, save
from svmtree._features.row_keys import RowKeys
from svmtree._model.neighbours import RANKS, Neighbours
from svmtree._onnx.check import make_feed
from svmtree._onnx.columns import list_inputs
from svmtree._predict.routine import apply_stages
from svmtree._training.validation.ordering import cut_file


def share_answered(model, X, precision):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.mean(np.not_equal(model.predict_selective(X, precision), None))


def orders(n_rows, seed):
    """Independent orders of 30 products. Size, price and weight go together."""
    rng = np.random.default_rng(seed)
    effects = np.random.default_rng(0).normal(size=30)
    product = rng.integers(30, size=n_rows)
    size = rng.normal(size=n_rows)
    table = pd.DataFrame(
        {
            "product": [f"P{k}" for k in product],
            "age": np.round(40 + 8 * size + rng.normal(size=n_rows)),
            "price": size + effects[product] + 0.3 * rng.normal(size=n_rows),
            "weight": size + 0.3 * rng.normal(size=n_rows),
        }
    )
    signal = np.sin(2 * size) + effects[product] + 0.3 * rng.normal(size=n_rows)
    return table, np.digitize(signal, [-0.6, 0.6])


@settings(max_examples=8)
@given(
    st.sampled_from(["weight", "product", "stretches"]),
    st.sampled_from([{}, {"product": "customer_id"}, {"product": "sku_id", "age": "batch"}]),
    st.integers(1, 1000),
)
def test_neither_the_order_of_the_rows_nor_a_name_costs_anything(key, names, seed):
    table, y = orders(3000, seed)
    plain = TableClassifier().fit(table[:1000], y[:1000])
    keys = (
        np.arange(1000) // 400 * 100 + table["price"][:1000] if key == "stretches" else table[key]
    )
    rows = np.argsort(np.array(keys[:1000]), kind="stable")
    renamed = table.rename(columns=names)
    model = TableClassifier().fit(renamed.iloc[rows], y[rows])
    accuracy = model.score(renamed[1000:], y[1000:])
    assert accuracy > plain.score(table[1000:], y[1000:]) - 0.025
    assert model.accuracies_["known"] == pytest.approx(accuracy, abs=0.05)
    usual = share_answered(plain, table[1000:], 0.85)
    assert share_answered(model, renamed[1000:], 0.85) > usual - 0.1


def patients(n_patients, visits, seed, noise):
    """A log in the order of its dates, to which the same patients keep coming back."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.arange(n_patients).repeat(visits))
    labels = rng.integers(3, size=n_patients)
    centres = 1.5 * np.eye(3, 6)[labels] + rng.normal(size=(n_patients, 6))
    table = pd.DataFrame(centres[who] + noise * rng.normal(size=(who.size, 6))).add_prefix("x")
    table["patient_id"] = [f"{seed}-{k}" for k in who]
    days = np.sort(np.datetime64("2022-01-01") + rng.integers(700, size=who.size))
    return table.assign(visit=days.astype(str)), labels[who]


@pytest.mark.parametrize(("named", "noise"), [(True, 1.0), (True, 0.3), (False, 0.02)])
def test_a_log_of_returning_sources_is_judged_on_new_ones_at_later_dates(named, noise):
    table, y = patients(60, 18, 0, noise)
    model = TableClassifier().fit(table[:900].iloc[:, [*range(6), *[6] * named, 7]], y[:900])
    new, truth = patients(1500, 1, 1, noise)
    new["visit"] = "2024-01-05"
    assert model.predictor_.ensemble.held_out.truth.size > 200
    assert model.best_score_ < model.score(new, truth) + 0.15
    sets = model.predict_set(new, 0.9)
    assert np.mean([label in each for label, each in zip(truth, sets, strict=True)]) > 0.85
    if named:
        assert model.score(table[900:], y[900:]) > 0.95
        assert share_answered(model, table[900:], 0.9) > 0.8


@pytest.mark.parametrize("further", [{}, {"region": 2}, {"region": 3, "channel": 2}])
def test_rows_that_share_categories_are_no_near_copies(further):
    rng = np.random.default_rng(0)
    shop = rng.integers(20, size=900)
    table = pd.DataFrame({"shop": [f"V{k}" for k in shop], "amount": rng.lognormal(4, 1, 900)})
    for name, count in further.items():
        table[name] = [f"{name} {k}" for k in rng.integers(count, size=900)]
    model = TableClassifier().fit(table, shop % 5)
    assert model.accuracies_ == {"known": pytest.approx(1, abs=0.02)}


@pytest.mark.parametrize("column", ["text", "number", "given", "date", None])
def test_a_row_is_answered_alike_alone_in_a_batch_from_a_file_and_from_a_graph(column, tmp_path):
    table, y, sources = repeat_visits(150)
    extra = {
        "text": [f"person{k}" for k in sources],
        "number": sources,
        "given": sources,
        "date": (np.datetime64("2024-01-01") + np.arange(y.size)).astype(str),
    }
    if column:
        table["when" if column == "date" else "patient"] = extra[column]
    old = np.flatnonzero((np.arange(y.size) < 600) & (np.arange(y.size) % 6 < 5))
    old = np.append(old, old[:90])
    model = TableClassifier().fit(
        table.iloc[old], y[old], groups="patient" * (column == "given") or None
    )
    ensemble = model.predictor_.ensemble

    def share_rows(plan, X):
        held = ensemble.lay_out_limits(plan, X)
        return ensemble.cautious.lay_out_shares(ensemble.known, plan, X, held)

    shares = apply_stages(share_rows, model.predictor_.encoder.transform(table))
    assert shares[5:590:6].mean() < (1e-9 if column else 0.2)
    assert shares[600:].mean() > (1 - 1e-9 if column else 0.7)
    p = model.predict_proba(table)
    for row in (0, 5, 599, 700):
        np.testing.assert_array_equal(model.predict_proba(table[row : row + 1])[0], p[row])
    save(model, tmp_path / "model")
    assert b"person" not in zipfile.ZipFile(tmp_path / "model").read("model.json")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(table), p)
    assert load(tmp_path / "model").accuracies_ == model.accuracies_
    np.testing.assert_allclose(run_graph(model, table, tmp_path), p, atol=2e-3)
    if column in ("text", "number", "given"):
        nameless = model.predict_proba(table[600:].drop(columns="patient"))
        np.testing.assert_allclose(nameless, p[600:], atol=1e-9 if column != "number" else 0.5)


def run_graph(model, table, folder, dtype="float64"):
    export_onnx(model, folder / "graph", dtype=dtype)
    encoder = model.predictor_.encoder
    inputs = list_inputs(encoder, dtype)
    if inputs[0].role == "matrix":
        feed = {"X": table.to_numpy(dtype)}
    else:
        cells = {
            name: table[name].astype(object if role != "number" else float)
            for name, role, *_ in inputs
        }
        texts = {e.name: list(map(str, cells[e.name])) for e in inputs if e.role != "number"}
        feed = make_feed(encoder, inputs, {n: list(c) for n, c in cells.items()} | texts)
    return onnxruntime.InferenceSession(folder / "graph").run(["probabilities"], feed)[0]


@pytest.mark.parametrize("kind", ["float32", "gaps", "text"])
@pytest.mark.filterwarnings("ignore:ONNX cannot prepare text")
def test_copies_get_the_labels_that_they_agree_on(kind, tmp_path):
    rng = np.random.default_rng(0)
    things = pd.DataFrame(rng.normal(size=(400, 3)).round(2), columns=list("abc"))
    if kind == "gaps":
        things.loc[::9, "a"] = np.nan
    if kind == "text":
        things = pd.DataFrame(
            {"a": [" ".join(rng.choice(list("abcdefghijkl"), 6)) for _ in range(400)]}
        )
    labels = rng.integers(3, size=400)
    rows = rng.integers(400, size=600)
    model = TableClassifier().fit(things.iloc[rows], labels[rows])
    assert model.score(things.iloc[rows], labels[rows]) == 1
    assert model.accuracies_["repeated"] > 0.99
    assert model.accuracies_["known"] < 0.45
    found = run_graph(model, things, tmp_path, "float32" if kind == "float32" else "float64")
    np.testing.assert_allclose(found, model.predict_proba(things), atol=2e-3)
    if kind == "gaps":
        with pytest.raises(ValueError, match="float32 is too coarse"):
            export_onnx(model, tmp_path / "graph")


def test_rows_that_are_equal_by_chance_keep_the_models_answer():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(6000, 5)).astype(float)
    y = X.sum(1) + 2 * rng.normal(size=6000) > 7.5
    model = SDTClassifierCV().fit(X[:1500], y[:1500])
    best = np.mean((X[1500:].sum(1) > 7.5) == y[1500:])
    assert model.score(X[1500:], y[1500:]) > best - 0.015


def risky_accounts(n_rows):
    rng = np.random.default_rng(5)
    X = np.column_stack([np.maximum(0, rng.normal(835, 485, n_rows)), rng.normal(size=n_rows)])
    return X / [485, 1], rng.random(n_rows) < 1 / (1 + np.exp(10.65 - 0.0055 * X[:, 0]))


@pytest.mark.parametrize("model", [TableClassifier(), SDTClassifier(C=10)])
def test_the_safest_rows_are_not_strange(model):
    X, y = risky_accounts(6000)
    assert share_answered(model.fit(X[:3000], y[:3000]), X[3000:], 0.95) > 0.95


@pytest.mark.parametrize("weights", ["balanced", {True: 30}])
def test_a_weak_class_does_not_silence_a_sure_one(weights):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = rng.random(6000) < 1 / (1 + np.exp(3.2 - 0.7 * X[:, 0] - 0.4 * X[:, 1]))
    model = SDTClassifierCV(class_weight=weights).fit(X[:3000], y[:3000])
    answers = model.predict_selective(X[3000:], 0.9)
    given = np.not_equal(answers, None)
    assert given.mean() > 0.8 * np.mean(~model.predict(X[3000:]))
    assert np.mean(answers[given] == y[3000:][given]) > 0.9


@pytest.mark.parametrize("gap", [[np.nan], [""], [None], np.nan, [pd.NA], ["top", np.nan]])
def test_a_gap_is_no_parent(gap):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=1500)
    X = rng.normal(size=(1500, 4)) + 2 * np.eye(4)[y]
    model = SDTClassifier().fit(X[:1000], y[:1000])
    answers = model.predict_selective(X[1000:], 0.9, {0: ["low"], 1: ["low"], 2: gap, 3: gap})
    assert set(answers) <= {0, 1, 2, 3, "low", "top", None}


def test_a_block_is_one_stretch_of_the_file_for_all_classes():
    rng = np.random.default_rng(0)
    classes = (rng.random(1000) < np.linspace(0.1, 0.9, 1000)).astype(int)
    blocks = cut_file(classes, rng.normal(size=(1000, 4)))
    assert (np.diff(blocks) >= 0).all()
    assert np.bincount(blocks).min() >= 40


def test_distances_are_those_of_a_naive_search():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(700, 5)).astype(np.float16)
    X = rng.normal(size=(50, 5))
    naive = np.sort(np.linalg.norm(X[:, None] - points, axis=2))[:, RANKS - 1]
    found = Neighbours(np.zeros(5), np.eye(5), points).measure(X)
    np.testing.assert_allclose(found, naive, rtol=1e-5)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e12, 1), (0, 1e-20), (-5, 1e20)])
def test_rows_share_a_key_only_if_they_are_equal(shift, scale):
    X = np.random.default_rng(0).integers(12, size=(5000, 4)) * float(scale) + shift
    keys = RowKeys.fit(X, np.arange(5000), np.ones(4, bool)).compute(X)
    by_row = np.unique(X, axis=0, return_inverse=True)[1]
    assert np.unique(keys).size == len(set(zip(keys, by_row, strict=True))) == by_row.max() + 1


@pytest.mark.parametrize(
    ("metric", "kernel"),
    [("standard", "rbf"), ("uniform", "linear"), ("whiten", "rbf"), ("warp", "laplacian")],
)
def test_a_far_number_is_answered_as_its_ranges_edge_and_is_strange(metric, kernel, tmp_path):
    X, y = blobs(4, 150)
    model = SDTClassifierCV(metrics=[metric], kernels=kernel).fit(X, y)
    edge, far = X.copy(), X.copy()
    edge[:, 0] = X[:, 0].max()
    far[:, 0] = 1e6
    expected = model.predict(edge)
    assert np.unique(expected).size > 1
    assert np.mean(model.predict(far) == expected) > 0.95
    with pytest.warns(UserWarning, match="unlike the held-out"):
        assert set(model.predict_selective(far, 0.8)) == {None}
    save(model, tmp_path / "model")
    export_onnx(load(tmp_path / "model"), tmp_path / "graph", dtype="float64")
    _, p = onnxruntime.InferenceSession(tmp_path / "graph").run(None, {"X": far[:50]})
    np.testing.assert_allclose(p, model.predict_proba(far[:50]), atol=1e-4)
    far[3, 1] = np.inf
    with pytest.raises(ValueError, match=r"row 3.*column 1"):
        model.predictor_.predict(far)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_new_source_is_no_stranger_for_a_higher_number(tmp_path):
    def draw(seed, ids, visits):
        rng = np.random.default_rng(seed)
        own = np.arange(ids.size).repeat(visits)
        X = rng.normal(size=(ids.size, 5))[own] + 0.3 * rng.normal(size=(own.size, 5))
        table = pd.DataFrame(X, columns=list("abcde")).assign(patient_id=ids[own])
        return table, 3 * table["a"] + 1.5 * rng.normal(size=ids.size)[own] > 0

    ids = 2 * np.arange(400)
    save(TableClassifier().fit(*draw(1, ids, 4)), tmp_path / "model")
    model = load(tmp_path / "model")
    inside, *beyond = (
        np.not_equal(model.predict_selective(draw(9, ids + first, 1)[0], 0.85), None).mean()
        for first in (1, 800, 5000)
    )
    assert min(beyond) > inside - 0.1 > 0.5


def test_a_counter_that_is_called_one_is_left_out_in_any_order():
    X, y = blobs(3, 50)
    table = pd.DataFrame(X).add_prefix("x").assign(order_no=y.argsort().argsort())
    rows = np.random.default_rng(0).permutation(y.size)
    model = TableClassifier(SDTClassifier()).fit(table.iloc[rows], y[rows])
    assert model.roles_["order_no"] == "ignored"
