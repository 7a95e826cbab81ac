"""The rules for awkward input hold for every estimator, kernel and decision rule alike."""

import _thread
import functools
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from model_kinds import probabilities
from samples import blobs
from svmtree import MaxMarginClustering, SDTClassifier, SDTClassifierCV, TableClassifier, baselines

TUNED = SDTClassifierCV(Cs=[1, 8], kernels=["rbf", "linear"], metrics=["standard", "whiten"], cv=2)
TREES = {
    f"{kernel} {decision}": SDTClassifier(kernel=kernel, decision=decision, coef0=1)
    for kernel in ("rbf", "laplacian", "poly", "linear")
    for decision in ("runoff", "path", "greedy")
} | {
    "cccp": SDTClassifier(split="cccp"),
    "landmarks": SDTClassifier(n_landmarks=12),
    "tuned": TUNED,
}
CLASSIFIERS = TREES | {name: getattr(baselines, name)() for name in baselines.__all__}
ESTIMATORS = CLASSIFIERS | {"clusters": MaxMarginClustering(4)}
TABLE = {"table": TableClassifier(SDTClassifier())}
X, Y = blobs(4, 20)
X = X.astype(np.float32).astype(float)


def each(estimators):
    return pytest.mark.parametrize("model", estimators.values(), ids=estimators)


def answers(model, X, y=Y, probe=X, **arguments):
    model = clone(model).fit(X, y, **arguments)
    return (
        probabilities(model, probe)
        if hasattr(model, "predictor_")
        else model.decision_function(probe)
    )


@functools.cache
def usual(model):
    return answers(model, X)


@each(ESTIMATORS)
def test_weights_are_repeats_and_order_is_nothing(model):
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 3, Y.size) * (Y != 1)
    rows = rng.permutation(np.arange(Y.size).repeat(weights))
    weighted = answers(model, X, sample_weight=weights)
    np.testing.assert_allclose(weighted, answers(model, X[rows], Y[rows]), atol=1e-9)
    assert weighted.shape[1] == (4 if model is ESTIMATORS["clusters"] else 3)


@each(CLASSIFIERS)
def test_a_class_weight_is_a_weight_on_its_rows(model):
    rows, y = blobs(4, 20, spread=3.0)
    favoured = clone(model).set_params(class_weight={2: 30}).fit(rows, y).predict(rows)
    assert (favoured == 2).sum() > (clone(model).fit(rows, y).predict(rows) == 2).sum()


@each(ESTIMATORS | TABLE)
def test_bad_weights(model):
    for weights, message in ((np.where(Y, 1, -1), "negative"), (0 * Y, "weights are zero")):
        with pytest.raises(ValueError, match=message):
            clone(model).fit(X, Y, weights)


@each(ESTIMATORS)
def test_containers_and_threads_change_nothing(model):
    for container in (sp.coo_array, np.asfortranarray, np.float32, pd.DataFrame):
        np.testing.assert_allclose(answers(model, container(X)), usual(model), atol=1e-6)
    np.testing.assert_array_equal(answers(model, X, probe=sp.csc_array(X)), usual(model))
    np.testing.assert_array_equal(answers(clone(model).set_params(n_jobs=1), X), usual(model))


@each({name: model for name, model in (ESTIMATORS | TABLE).items() if "poly" not in name})
def test_a_large_constant_changes_no_prediction(model):
    plain, shifted = (clone(model).fit(X + c, Y).predict(X + c) for c in (0, 1e9))
    np.testing.assert_array_equal(plain, shifted)


@each(ESTIMATORS)
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_bad_value_is_placed(model, value):
    bad = X.copy()
    bad[17, 2] = value
    for call in (clone(model).fit(X, Y).predict, lambda X: clone(model).fit(X, Y)):
        with pytest.raises(ValueError, match="row 17, column 2"):
            call(bad)


@each(CLASSIFIERS | TABLE)
def test_few_classes_few_rows_and_contradictions(model):
    rows = np.array([[0.0, 0], [5, 0], [0, 5], [0, 5]])
    for n in (2, 3, 4):
        assert clone(model).fit(rows[:n], np.arange(n)).predict(rows[:2]).tolist() == [0, 1]
    for y, message in (
        ([1, 1, 1, 1], "1 class"),
        ([0.5, 1.2, 0.5, 3.3], "continuous"),
        (["a", 1, "a", 1], "mixed types"),
        (["a", None, "a", "b"], "row 1 is None"),
    ):
        with pytest.raises(ValueError, match=message):
            clone(model).fit(rows, y)


@each(TREES)
def test_a_wrong_hierarchy_is_named(model):
    for tree, message in (
        ([0, 1, 2, [3, 1]], "repeats .* 1"),
        ([0, [1, 2]], "lacks .* 3"),
        ([0, 1, 2, 3, 7], "7"),
    ):
        with pytest.raises(ValueError, match=message):
            clone(model).set_params(hierarchy=tree).fit(X, Y)


@each(TREES | TABLE)
@pytest.mark.filterwarnings("ignore:.*far outside the range of training")
def test_any_row_gets_consistent_probabilities(model):
    model = clone(model).fit(X, Y)
    probe = np.random.default_rng(0).normal(size=(30, 4)) * np.logspace(-9, 9, 30)[:, None]
    p = model.predict_proba(probe)
    np.testing.assert_allclose(p.sum(1), 1)
    np.testing.assert_array_equal(p.argmax(1), model.predict(probe))
    np.testing.assert_array_equal(model.predict_proba(probe[20:21]), p[20:21])
    assert (p > 0).all()


@each(
    {
        "tuned": SDTClassifierCV(kernels="rbf"),
        "boosted": SDTClassifierCV(kernels="boosted", Cs=[0.1, 1, 10], cv=10),
        "landmarks": SDTClassifier(n_landmarks=2000, C=1000),
        "clusters": MaxMarginClustering(50, C=1000),
        "joint": baselines.CrammerSingerSVM(C=1000),
    }
)
def test_ctrl_c_ends_the_fit_and_its_threads(model):
    rows, y = blobs(4, 6000, 30, spread=20.0)  # Would take a long time.
    before, timer = set(threading.enumerate()), threading.Timer(1.0, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        clone(model).fit(rows, y)
    timer.join()
    assert set(threading.enumerate()) <= before
