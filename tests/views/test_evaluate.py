import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics

import svmtree
from samples import birds, blobs
from svmtree import SDTClassifier, TableClassifier, explain
from svmtree._inspection.against import Answers, Contender, compare_answers


@pytest.mark.parametrize("n_classes", [2, 12])
def test_every_figure_is_scikit_learns(n_classes):
    X, y = blobs(n_classes, 60, spread=3.0)
    model = SDTClassifier().fit(X[::2], y[::2])
    X, y = X[11::2], y[11::2]
    found = explain.evaluate(model, X, y)
    p, guesses = model.predict_proba(X), model.predict(X)
    interval = binomtest(np.count_nonzero(guesses == y), y.size).proportion_ci(method="wilson")
    expected = {
        "accuracy": metrics.accuracy_score(y, guesses),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, guesses),
        "majority_share": np.bincount(y).max() / y.size,
        "macro_f1": metrics.f1_score(y, guesses, average="macro"),
        "log_loss": metrics.log_loss(y, p),
        "auc": metrics.roc_auc_score(y, p if n_classes > 2 else p[:, 1], multi_class="ovr"),
        "top5_accuracy": metrics.top_k_accuracy_score(y, p, k=5) if n_classes > 2 else None,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["accuracy_interval"] == pytest.approx(list(interval))


def test_the_paired_interval_covers_the_true_difference():
    rng = np.random.default_rng(0)
    truth = np.zeros(400, int)
    rest = np.ones(400), np.empty((400, 0)), np.zeros(400, bool), np.full(400, "")
    covered = 0
    for _ in range(400):
        kinds = rng.choice(4, 400, p=[0.8, 0.05, 0.03, 0.12])  # Both right, new, old, neither.
        new, old = (
            Contender(Answers(truth, 1 * ~np.isin(kinds, [0, k]), *rest), "ab") for k in (1, 2)
        )
        low, high = compare_answers(new, old, np.arange(400))["interval"]
        covered += low <= 0.02 <= high
    assert 0.93 < covered / 400 < 0.98


def test_the_shell_and_python_agree_on_two_models(shell):
    rows = pd.DataFrame(birds(30, 1))
    rows.loc[0, "species"] = None
    rows.loc[1, "species"] = "swift"
    rows.to_csv("test.csv", index=False)
    X = pd.DataFrame(birds(30))
    y = X.pop("species")
    new = TableClassifier(SDTClassifier()).fit(X, y)
    old = TableClassifier(SDTClassifier()).fit(X[["site"]][y != "owl"], y[y != "owl"])
    svmtree.save(new, "new")
    svmtree.save(old, "old")
    command = "evaluate {} test.csv --target species --against {}"
    printed = json.loads(shell(command.format("new", "old") + " --json").out)
    found = explain.evaluate(new, rows, rows["species"], against=old)
    for change in found["against"]["changes"]:
        change["row"] += 1
    assert json.loads(json.dumps(found)) == printed
    changed = np.count_nonzero(new.predict(rows[1:]) != old.predict(rows[1:]))
    assert (printed["rows"], printed["against"]["rows_changed"]) == (89, changed)
    assert "This model is more accurate" in shell(command.format("new", "old")).out
    reverse = explain.evaluate(old, rows, rows["species"], against=new)["against"]
    assert reverse["worse_classes"][0]["label"] == "owl"
    assert reverse["interval"][1] < 0


def test_the_report_comes_from_python_too(tmp_path):
    X, y = blobs(3, 30, spread=3.0)
    explain.report(SDTClassifier().fit(X, y), X, y, tmp_path / "page.html")
    assert '"reasons":[["' in (tmp_path / "page.html").read_text()


def test_a_table_takes_the_tuners_settings():
    X, y = blobs(3, 20)
    model = TableClassifier(scoring="f1_macro", cv=2, time_budget=100)
    inner = model.set_params(estimator__kernels="linear").fit(X, y).estimator_
    assert (inner.scoring, inner.cv, inner.time_budget) == ("f1_macro", 2, 100)
    with pytest.raises(ValueError, match="not tuned"):
        TableClassifier(SDTClassifier(), cv=2).fit(X, y)
