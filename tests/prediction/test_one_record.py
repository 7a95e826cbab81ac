"""Cells that are gathered from memory give what a parsed table does, to the last bit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

from samples import as_dense, birds
from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier
from svmtree._tables.frames import as_table
from svmtree._trust import promises

ODD_CELLS = {
    "wing": [None, float("nan"), "21.5", " 1,234.5 ", "NA", 7, np.float64(3)],
    "site": ["WOOD ", "nowhere", None, 3, 2.0, float("nan"), "A\u030aby"],
    "seen": ["2031-01-02T10:00", None, "?"],
    "notes": ["", None, "hoot hoot HOOT " * 40, "\U0001f989 \u5b57\u5b57 %", 12, "\ud800"],
}


@pytest.mark.parametrize("names", [None, ["wing", "site"], ["site"], ["notes"], ["wing"]])
def test_a_record_gets_the_features_of_a_table(names):
    X = birds(12)
    y = X.pop("species")
    X = {name: X[name] for name in names or X}
    encoder = TableClassifier(SDTClassifier(kernel="linear")).fit(X, y).predictor_.encoder
    usual = {name: cells[0] for name, cells in X.items()}
    for name in X.keys() & ODD_CELLS:
        for cell in ODD_CELLS[name]:
            record = usual | {name: cell}
            direct = encoder.read(record).X
            general = encoder.transform([record])
            assert type(direct) is type(general)
            np.testing.assert_array_equal(as_dense(direct), as_dense(general))
            np.testing.assert_array_equal(
                getattr(direct, "indices", 0), getattr(general, "indices", 0)
            )


@pytest.mark.parametrize("estimator", [SDTClassifierCV(cv=2), SDTClassifier(kernel="linear")])
def test_a_row_gets_one_answer_alone_in_a_batch_and_from_any_container(estimator):
    X = birds(90)
    y = X.pop("species")
    model = TableClassifier(estimator).fit(X, y)
    encoder = model.predictor_.encoder
    expected = model.predict_proba(as_table(X))
    frame = pd.DataFrame(X)
    records = frame.to_dict("records")
    for rows in records, frame, pl.DataFrame(X, strict=False), records[:3], frame[:1], records[0]:
        assert encoder.gather(rows) is not None
        found = model.predict_proba(rows)
        np.testing.assert_array_equal(found, expected[: len(found)])


@pytest.mark.parametrize("n_rows", [12, 300])
@pytest.mark.parametrize(
    ("name", "cell", "fault"),
    [
        ("wing", None, "empty"),
        ("wing", 1e9, "far outside"),
        ("site", "moon", "unseen"),
        ("site", "n/a", "empty"),
        ("notes", "zzyzx qwerty plugh", "unknown words"),
        ("notes", "", "empty"),
    ],
)
def test_gathered_cells_are_watched_for_drift(name, cell, fault, n_rows):
    X = birds(100)
    y = X.pop("species")
    model = TableClassifier(SDTClassifier(kernel="linear")).fit(X, y)
    with pytest.warns(UserWarning, match=f"'{name}'.*{fault}"):
        model.predict(pd.DataFrame(X)[:n_rows].assign(**{name: cell}))


def test_threads_share_a_predictor():
    X = birds(40)
    y = X.pop("species")
    predictor = TableClassifier(cv=2).fit(X, y).predictor_
    records = pd.DataFrame(X).to_dict("records")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(predictor.predict_proba, records))
    np.testing.assert_array_equal(np.vstack(found), predictor.predict_proba(X))


@pytest.mark.parametrize("record", [{"wing": "long"}, {"wing": float("inf")}, {"mass": 3}])
def test_a_bad_record_gets_the_error_of_a_table(record):
    model = TableClassifier(SDTClassifier()).fit({"wing": [1.5, 2.5, 9.5, 8.5]}, list("aabb"))
    with pytest.raises(ValueError, match="wing") as general:
        model.predict(pd.DataFrame([record]))
    with pytest.raises(ValueError, match="wing") as direct:
        model.predict(record)
    assert str(direct.value) == str(general.value)


def test_thresholds_are_found_once_and_again_after_calibrating(monkeypatch):
    X = np.random.default_rng(0).normal(size=(900, 2))
    y = X[:, 0] > 0
    model = SDTClassifierCV(kernels="linear").fit(X[:500], y[:500])
    calls = []
    find = promises.precision_thresholds
    monkeypatch.setattr(promises, "precision_thresholds", lambda *a: calls.append(a[1]) or find(*a))
    for precision in 0.9, 0.9, 0.8, 0.9:
        model.predict_selective(X[:1], precision)
    model.calibrate(X[500:], y[500:]).predict_selective(X[:1], 0.9)
    assert calls == [0.9, 0.8, 0.9]
