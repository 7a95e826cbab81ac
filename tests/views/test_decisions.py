"""From a model to a decision: costs, rare classes, segments, comparisons, drift and effects."""

import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.inspection import partial_dependence

import svmtree
from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier, explain, plot


def loans(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(180, 60, n_rows), "calls": rng.poisson(1.5, n_rows)})
    X["noise"] = rng.normal(size=n_rows)
    X["region"] = rng.choice(["north", "south", "east"], n_rows, p=[0.5, 0.3, 0.2])
    risk = expit((X["debt"] - 420) / 70 + (X["region"] == "east"))
    return X, np.where(rng.random(n_rows) < risk, "bad", "good")


X, Y = loans(3000)
NEW, TRUTH = loans(3000, 1)


@pytest.fixture(scope="module")
def model():
    return TableClassifier().fit(X, Y)


def test_costs_move_the_answers_everywhere_and_leave_the_probabilities(model, tmp_path):
    priced = TableClassifier(costs={"bad": 10}).fit(X, Y)
    p = model.predict_proba(NEW)
    expected = np.where(10 * p[:, 0] > p[:, 1], "bad", "good")
    svmtree.save(priced, tmp_path / "model")
    loaded = svmtree.load(tmp_path / "model")
    assert loaded.costs == {"bad": 10}
    for each in priced, loaded, pickle.loads(pickle.dumps(priced)):
        np.testing.assert_allclose(each.predict_proba(NEW), p, atol=1e-8)
        np.testing.assert_array_equal(each.predict(NEW), expected)
    assert priced.accuracies_["known"] == pytest.approx(priced.score(NEW, TRUTH), abs=0.04)
    answers = priced.predict_selective(NEW, 0.95)
    given = np.not_equal(answers, None)
    assert np.mean(answers[given] == TRUTH[given]) > 0.95


def test_a_graph_answers_by_the_costs(tmp_path):
    priced = TableClassifier(SDTClassifier(), costs={"bad": 10}).fit(X[["debt"]], Y)
    svmtree.export_onnx(priced, tmp_path / "graph", dtype="float64")
    found = onnxruntime.InferenceSession(tmp_path / "graph").run(None, {"X": NEW[["debt"]].values})
    np.testing.assert_array_equal(found[0], priced.predict(NEW))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"costs": {"Bad": 3}}, "'Bad', but the labels are"),
        ({"costs": {"bad": 0}}, "costs"),
        ({"costs": {"bad": 3}, "class_weight": "balanced"}, "not both"),
    ],
)
def test_bad_costs_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        TableClassifier(**settings).fit(X, Y)


def test_a_rare_class_has_the_figures_of_scikit_learn(model):
    (found,) = explain.evaluate(model, NEW, TRUTH)["rare_classes"]
    p = model.predict_proba(NEW)[:, 0]
    is_bad = TRUTH == "bad"
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(is_bad, p))
    for each in found["thresholds"][2:]:
        precision = metrics.precision_score(is_bad, p >= each["threshold"])
        assert each["precision"] == pytest.approx(precision)
        assert each["recall"] == pytest.approx(metrics.recall_score(is_bad, p >= each["threshold"]))
        assert each["lift"] == pytest.approx(precision / is_bad.mean())


@pytest.mark.parametrize("by", ["region", "day"])
def test_each_segment_has_its_own_figures(model, by):
    days = pd.date_range("2024-01-01", periods=75).repeat(40)
    values = days.strftime("%Y-%m") if by == "day" else NEW["region"]
    found = explain.evaluate(model, NEW.assign(day=days), TRUTH, by=by)["segments"]
    assert [each["value"] for each in found] == sorted(set(values))
    p = model.predict_proba(NEW)
    for each in found:
        own = np.asarray(values == each["value"])
        assert each["accuracy"] == pytest.approx(np.mean(model.predict(NEW)[own] == TRUTH[own]))
        assert each["log_loss"] == pytest.approx(metrics.log_loss(TRUTH[own], p[own]))
        assert each["stated_accuracy"] == pytest.approx(p[own].max(1).mean())


def test_a_coin_flip_loses_on_log_loss_and_auc_and_training_rows_are_left_out(model):
    blind = TableClassifier().fit(X[["noise"]], Y)
    both = pd.concat([X[:50], NEW]), np.append(Y[:50], TRUTH)
    with pytest.warns(UserWarning, match="leaves out 5. rows"):
        found = explain.evaluate(blind, *both, against=model)["against"]
    p = model.predict_proba(NEW)
    assert found["auc"]["old"] == pytest.approx(metrics.roc_auc_score(TRUTH, p[:, 1]), abs=1e-3)
    assert found["log_loss"]["old"] == pytest.approx(metrics.log_loss(TRUTH, p), abs=1e-3)
    assert found["auc"]["interval"][1] < 0 < found["log_loss"]["interval"][0]
    with pytest.raises(ValueError, match="trained on every one"):
        explain.evaluate(blind, X, Y, against=model)


def test_intervals_allow_for_groups():
    rng = np.random.default_rng(0)

    def make(n_patients, n_each):
        y = rng.integers(2, size=n_patients)
        rows = (y[:, None] + rng.normal(size=(n_patients, 2))).repeat(n_each, 0)
        a, b = (rows + 0.05 * rng.normal(size=rows.shape)).T
        names = rng.integers(10**9, size=n_patients).repeat(n_each)
        return {"a": a, "b": b, "patient": names}, y.repeat(n_each)

    rows = make(600, 4)
    tuned = SDTClassifierCV(kernels="linear", Cs=1)
    new, old = (TableClassifier(tuned, ignore=n).fit(*rows, groups="patient") for n in "ab")
    accuracy = new.score(*make(20_000, 1))
    found = [explain.evaluate(new, *make(30, 30), against=old) for _ in range(40)]
    assert sum(np.prod(each["against"]["interval"]) > 0 for each in found) <= 6
    assert sum(np.prod(np.subtract(each["accuracy_interval"], accuracy)) > 0 for each in found) <= 6


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("debt", lambda cells: 1.4 * cells),
        ("debt", lambda cells: 0 * cells),
        ("debt", lambda cells: 0 * cells + 180),
        ("debt", lambda cells: cells.mask(np.arange(cells.size) % 20 < 9)),
        ("calls", lambda cells: 1.4 * cells),
        ("region", lambda cells: cells.mask(np.arange(cells.size) % 20 < 9)),
        ("region", lambda cells: cells.replace("south", "north")),
    ],
)
def test_a_broken_feed_is_named(model, name, change):
    broken = NEW[:1000].assign(**{name: change(NEW[name][:1000])})
    for rows in broken, broken.to_dict("records"), broken.to_dict("list"):
        with pytest.warns(UserWarning, match=f"column '{name}'"):
            model.predict(rows)
    first, *others = explain.drift(model, broken)
    assert (first["column"], first["moved"]) == (name, True)
    assert not any(each["moved"] for each in others)
    assert explain.evaluate(model, broken)["estimate_is_void"]


def test_a_text_column_that_is_stuck_on_one_text_is_named(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=900)
    notes = [f"topic{k} about item{rng.integers(40)} and part{rng.integers(40)}" for k in y]
    table = pd.DataFrame({"note": notes, "size": rng.normal(y)})
    svmtree.save(TableClassifier().fit(table[:600], y[:600]), tmp_path / "model")
    model = svmtree.load(tmp_path / "model")
    assert not any(each["moved"] for each in explain.drift(model, table[600:]))
    broken = table[600:].assign(note=notes[0])
    for rows in broken, broken[:20].to_dict("records"), broken.to_dict("list"):
        with pytest.warns(UserWarning, match="column 'note', 100% of the cells hold one and the"):
            model.predict(rows)


def test_intact_rows_draw_no_warning_and_a_true_estimate(model):
    for size in 20, 100, 1000:
        for start in range(0, 3000, 3 * size):
            assert not any(e["moved"] for e in explain.drift(model, NEW[start : start + size]))
    found = explain.evaluate(model, NEW)
    assert not found["estimate_is_void"]
    assert found["estimated_accuracy"] == pytest.approx(model.score(NEW, TRUTH), abs=0.015)


@pytest.mark.filterwarnings("ignore:X. in column")
@pytest.mark.parametrize("column", ["debt", "calls", "region"])
def test_effects_are_the_partial_dependence(model, column):
    rows = NEW[:300].astype({"calls": float})
    found = explain.effects(model, rows, column)
    values = [each["value"] for each in found]
    twin = partial_dependence(model, rows, [column], custom_values={column: values})["average"][0]
    np.testing.assert_allclose([each["probabilities"]["good"] for each in found], twin, atol=1e-7)
    (line,) = plot.effects(model, rows, column).lines
    np.testing.assert_allclose(line.get_ydata(), 100 * (1 - twin), atol=1e-5)


def test_contributions_go_towards_the_chosen_class(model):
    sums = [sum(each.values()) for each in explain.contributions(model, NEW[:5], label="bad")]
    odds = logit(model.predict_proba(NEW[:5])[:, 0])
    np.testing.assert_allclose(np.diff(sums), np.diff(odds), atol=1e-6)
    with pytest.raises(ValueError, match="no label 'ugly'"):
        explain.contributions(model, NEW[:5], label="ugly")


@pytest.mark.parametrize(
    ("values", "how"),
    [
        (pd.Series(pd.date_range("2024-01-01", periods=3000)).where(Y == "bad"), "is empty"),
        ([f"{label}{k % 5}" for k, label in enumerate(Y)], "has values that each"),
        (X["debt"].abs() * (Y == "bad"), "is zero"),
    ],
)
def test_a_column_that_gives_the_label_away_is_named(values, how):
    with pytest.warns(UserWarning, match=f"'later' {how}"):
        TableClassifier(SDTClassifier(kernel="linear")).fit(X.assign(later=values), Y)


def test_an_audit_does_not_accuse_a_whole_rare_class(model):
    listed = sum(each["label"] == "bad" for each in explain.suspect_labels(model, X, Y))
    assert listed < 0.2 * np.count_nonzero(Y == "bad")


def test_from_the_shell(shell):
    X.assign(status=Y).to_csv("loans.csv", index=False)
    NEW.assign(status=TRUTH).to_csv("new.csv", index=False)
    NEW.assign(debt=1.4 * NEW["debt"]).to_csv("broken.csv", index=False)
    summary = shell("train loans.csv --target status -o plain").out
    assert "little better than that guess" in summary
    assert "--costs bad=10" in summary
    assert "kernel" not in summary
    assert "Leading tree" in shell("show plain").out
    shell("train loans.csv --target status --costs bad=10 -o priced")
    assert "train with --costs" in shell("evaluate plain new.csv").out
    found = json.loads(shell("evaluate priced new.csv --by region --against plain --json").out)
    assert found["classes"][0]["recall"] > 0.3
    assert len(found["segments"]) == 3
    assert "void" in shell("evaluate plain broken.csv").out


def test_under_costs_no_remembered_label_clears_a_flagged_row():
    rng = np.random.default_rng(0)
    answers = rng.integers(3, size=(4000, 4))
    table = pd.DataFrame(np.array(list("abc"))[answers]).add_prefix("q")
    y = np.where(rng.random(4000) < expit(answers.sum(1) - 7.0), "bad", "ok")
    model = TableClassifier(costs={"bad": 20}).fit(table[:2000], y[:2000])
    selected = model.predict_selective(table[2000:], 0.8)
    is_flagged = model.predict(table[2000:]) == "bad"
    assert np.mean(selected[is_flagged] == "ok") < 0.01
    assert np.mean(selected[~is_flagged] == "ok") > 0.9
    assert model.best_score_ == pytest.approx(model.score(table[2000:], y[2000:]), abs=0.1)


def test_the_figure_counts_a_dear_class_that_is_seldom_among_the_likeliest():
    rng = np.random.default_rng(0)
    y = rng.integers(30, size=4000)
    X = rng.normal(size=(30, 6))[y] + rng.normal(size=(4000, 6))
    model = TableClassifier(costs={3: 3000}).fit(X[:1200], y[:1200])
    assert model.accuracies_["known"] == pytest.approx(model.score(X[1200:], y[1200:]), abs=0.04)


@pytest.mark.parametrize(
    ("leak", "how"),
    [
        (lambda y, noise: np.where(y == 2, noise, np.nan), "is filled for just one class"),
        (lambda y, noise: np.where(y == 1, np.nan, noise), "is empty for just one class"),
        (lambda y, noise: 10 * y + np.floor(4 * noise), "has values that each belong to one"),
        (lambda y, noise: 30 * (y + noise), "has a separate range for each class"),
    ],
)
def test_a_number_that_gives_one_of_several_classes_away_is_named(leak, how):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    table = {"size": rng.normal(y), "leak": leak(y, rng.random(600))}
    with pytest.warns(UserWarning, match=f"'leak' {how}"):
        TableClassifier(SDTClassifier()).fit(table, y)
