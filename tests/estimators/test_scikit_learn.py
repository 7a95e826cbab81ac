import copy
import pickle

import joblib
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from samples import blobs
from svmtree import SDTClassifier, TableClassifier


@parametrize_with_checks(
    [SDTClassifier(), SDTClassifier(kernel="linear"), SDTClassifier(decision="greedy")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gamma": "auto", "C": 5},
        {"kernel": "poly", "degree": 2, "coef0": 1},
        {"kernel": "linear", "tol": 1e-7},
        {"class_weight": "balanced"},
        {"class_weight": {0: 4}},
    ],
)
def test_two_classes_give_svcs_margins(settings):
    X, y = blobs(3, 50, spread=2.0)
    ours, theirs = (m(**settings).fit(X, y > 0) for m in (SDTClassifier, SVC))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.02)


def test_support_names_the_callers_rows():
    X, y = blobs(2, 60, spread=2.0)
    ours, theirs = (m(tol=1e-5).fit(X, y).support_ for m in (SDTClassifier, SVC))
    assert set(ours) == set(theirs)


def test_precomputed_and_callable_kernels_agree_with_the_built_in_one():
    X, y = blobs(4, 60)
    tree, K = [[0, 1], [2, 3]], rbf_kernel(X, gamma=0.25)
    scores = [
        SDTClassifier(kernel=kernel, gamma=0.25, hierarchy=tree, decision="greedy")
        .fit(data, y)
        .decision_function(data)
        .max(1)
        for kernel, data in [("rbf", X), ("precomputed", K), (rbf_kernel, X)]
    ]
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, atol=5e-3)
    assert cross_val_score(SDTClassifier(kernel="precomputed"), K, y).mean() > 0.85


def test_a_bad_kernel_is_named():
    X, y = blobs()
    with pytest.raises(ValueError, match="must be square"):
        SDTClassifier(kernel="precomputed").fit(X, y)
    with pytest.raises(ValueError, match="returned shape"):
        SDTClassifier(kernel=lambda A, B: A).fit(X, y)
    with pytest.raises(ValueError, match="NaN or infinity"):
        SDTClassifier(kernel=lambda A, B: A @ B.T * np.nan).fit(X, y)


@pytest.mark.parametrize(
    "settings",
    [{"C": 0}, {"C": np.nan}, {"kernel": "sigmoid"}, {"gamma": -1}, {"n_jobs": 0}, {"split": None}],
)
def test_a_bad_parameter_is_named(settings):
    with pytest.raises(ValueError, match=f"'{next(iter(settings))}' parameter must be"):
        SDTClassifier(**settings).fit(*blobs())


def test_copies_predict_the_same(tmp_path):
    X, y = blobs()
    model = SDTClassifier().fit(X, y)
    expected = model.predict_proba(X)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), mapped):
        np.testing.assert_array_equal(twin.predict_proba(X), expected)


def test_grid_search_on_several_processes():
    search = GridSearchCV(SDTClassifier(), {"gamma": [1e3, 0.1]}, cv=2, n_jobs=2).fit(*blobs())
    assert search.best_params_ == {"gamma": 0.1}


def test_verbose_draws_a_bar_and_quiet_draws_nothing(capsys):
    SDTClassifier().fit(*blobs())
    assert capsys.readouterr() == ("", "")
    SDTClassifier(verbose=True).fit(*blobs())
    out, err = capsys.readouterr()
    assert (out, "100%" in err, "left" in err) == ("", True, True)


def test_callbacks_hear_of_every_phase():
    callback = pytest.importorskip("sklearn.callback")
    events = []

    class Listener(callback.FitCallback):
        def setup(self, estimator, context):
            events.append("setup")

        def on_fit_task_begin(self, estimator, context):
            events.append(context.task_name)

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            if context.parent is None:
                events.append(fitted_estimator.classes_.size)

        def teardown(self, estimator, context):
            events.append("teardown")

    SDTClassifier().set_callbacks(Listener()).fit(*blobs())
    assert events == ["setup", "fit", "splits", "nodes", "run-off", 5, "teardown"]
    events.clear()
    TableClassifier(SDTClassifier()).set_callbacks(Listener()).fit(*blobs())
    assert events == ["setup", "fit", 5, "teardown"]
