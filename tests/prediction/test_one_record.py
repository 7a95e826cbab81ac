"""The direct path for one record gives what the general one does, to the last bit."""

import numpy as np
import pandas as pd
import pytest

from samples import as_dense, birds
from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier
from svmtree._model import trust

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
            direct = encoder._record_encoder.read(record).X
            general = encoder.transform([record])
            assert type(direct) is type(general)
            np.testing.assert_array_equal(as_dense(direct), as_dense(general))
            np.testing.assert_array_equal(
                getattr(direct, "indices", 0), getattr(general, "indices", 0)
            )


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
    find = trust.precision_thresholds
    monkeypatch.setattr(trust, "precision_thresholds", lambda *a: calls.append(a[1]) or find(*a))
    for precision in 0.9, 0.9, 0.8, 0.9:
        model.predict_selective(X[:1], precision)
    model.calibrate(X[500:], y[500:]).predict_selective(X[:1], 0.9)
    assert calls == [0.9, 0.8, 0.9]
