"""Code written for `SVC` and `GridSearchCV` runs, or is told what to use instead."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from samples import birds
from svmtree import SDTClassifier, SDTClassifierCV, TableClassifier, baselines, explain, load, save

X, y = load_iris(return_X_y=True)


def test_every_parameter_of_svc_is_taken():
    assert SDTClassifier(**SVC().get_params()).fit(X, y).score(X, y) > 0.95
    flags = {"probability": False, "break_ties": False, "shrinking": False, "max_iter": 1e6}
    found, expected = (SDTClassifier(**each).fit(X, y).predict_proba(X) for each in (flags, {}))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_max_iter_stops_the_solver(kernel):
    assert SDTClassifier(kernel=kernel).fit(X, y).n_iter_ > 2
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert SDTClassifier(kernel=kernel, max_iter=2).fit(X, y).n_iter_ == 2


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("rows", [y < 2, y > 0])
@pytest.mark.parametrize("flip", [1, -1])
def test_the_plane_of_two_classes_is_that_of_svc(form, rows, flip):
    ours = SDTClassifier(kernel="linear", tol=1e-6).fit(form(X[rows]), flip * y[rows])
    theirs = SVC(kernel="linear", tol=1e-6).fit(X[rows], flip * y[rows])
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=0.01)
    plane = X @ ours.coef_[0] + ours.intercept_
    np.testing.assert_allclose(plane, ours.decision_function(X), atol=1e-4)
    assert len(set(ours.support_) ^ set(theirs.support_)) <= 1  # Iris has a row twice.


@pytest.mark.parametrize(
    "model", [SDTClassifier(), SDTClassifier(kernel="linear"), SDTClassifierCV()]
)
def test_support_vectors_are_training_rows(model, tmp_path):
    save(model := clone(model).fit(X, y), tmp_path / "m")
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])
    assert model.n_support_.tolist() == np.bincount(y[model.support_]).tolist()
    with pytest.raises(AttributeError, match=r"Use X\[model.support_\]"):
        _ = load(tmp_path / "m").support_vectors_


def test_what_has_no_meaning_names_its_replacement():
    model = SDTClassifier(kernel="linear").fit(X, y)
    for name in ("coef_", "intercept_", "dual_coef_"):
        with pytest.raises(AttributeError, match=r"svmtree\.explain\.") as error:
            getattr(model, name)
        assert hasattr(explain, str(error.value).split("explain.")[1].split()[0])
    with pytest.raises(ValueError, match="sigmoid_kernel"):
        SDTClassifier(kernel="sigmoid").fit(X, y)
    with pytest.raises(ValueError, match="baselines") as error:
        SDTClassifier(decision_function_shape="ovo").fit(X, y)
    assert hasattr(baselines, str(error.value).split(".")[-2])


def test_the_best_estimator_is_fitted_and_refits_without_a_search():
    best = (model := SDTClassifierCV().fit(X, y)).best_estimator_
    np.testing.assert_array_equal(best.predict_proba(X), model.predict_proba(X))
    assert clone(best).fit(X, y).best_params_ == model.best_params_
    assert model.Cs is None


def test_a_table_passes_its_settings_on():
    species = (table := pd.DataFrame(birds(12))).pop("species")
    settings = {"class_weight": "balanced", "n_jobs": 1, "random_state": 3}
    search = GridSearchCV(TableClassifier(**settings), {"estimator__Cs": [1e-4, 5.0]}, cv=2)
    best = search.fit(table, species).best_estimator_
    assert best.best_params_["C"] == search.best_params_["estimator__Cs"]
    assert settings.items() <= best.estimator_.get_params().items()
