import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from model_kinds import RELEASED
from samples import birds, documents
from svmtree import SDTClassifier, TableClassifier, explain, load


def interacting(n_rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 5))
    return X, np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + np.abs(X[:, 3]), [0, 1.5])


def exact_shapley(model, row, background):
    answer = model.predict(row[None])[0]
    width = row.size
    value = {
        taken: logit(model.predict_proba(np.where(taken, row, background))[:, answer]).mean()
        for taken in itertools.product([False, True], repeat=width)
    }
    shares = np.zeros(width)
    for taken, column in itertools.product(value, range(width)):
        if not taken[column]:
            gain = value[(*taken[:column], True, *taken[column + 1 :])] - value[taken]
            shares[column] += gain / width / math.comb(width - 1, sum(taken))
    return shares


@pytest.mark.parametrize("kernel", ["rbf", "boosted"])
def test_they_are_close_to_exact_shapley_values_and_add_up(kernel):
    model = SDTClassifier(kernel=kernel, C=4).fit(*interacting(3000))
    X, _ = interacting(8, 1)
    names = model.predictor_.encoder.feature_names()
    found = np.array([[each[name] for name in names] for each in explain.contributions(model, X)])
    background = model.predictor_.ensemble.background.values
    exact = np.array([exact_shapley(model, row, background) for row in X])
    np.testing.assert_allclose(found.sum(1), exact.sum(1), atol=1e-6)
    assert np.corrcoef(found.ravel(), exact.ravel())[0, 1] > 0.98
    assert np.abs(found[:, 4]).sum() < 0.05 * np.abs(found).sum()
    assert explain.contributions(model, X[3:4]) == [
        pytest.approx(dict(zip(names, found[3], strict=True)))
    ]


def test_a_table_is_explained_by_its_own_columns_and_keeps_no_row():
    X = pd.DataFrame(birds(40))
    y = X.pop("species")
    model = TableClassifier(cv=2).fit(X, y)
    found = explain.contributions(model, X[:6])
    assert all(each.keys() == {"wing", "mass", "site", "seen", "notes"} for each in found)
    encoder = model.predictor_.encoder
    ensemble = model.predictor_.ensemble
    background = ensemble.background.to_matrix(encoder.width)
    before = logit(ensemble.probabilities(ensemble.scores(background))).mean(0)
    gains = logit(model.predict_proba(X[:6])) - before
    answers = model.classes_.searchsorted(model.predict(X[:6]))
    np.testing.assert_allclose(
        [sum(each.values()) for each in found], gains[range(6), answers], atol=1e-4
    )
    numbers = {tuple(row) for row in encoder.transform(X)[:, :8].toarray()}
    assert not numbers & {tuple(row) for row in background[:, :8].toarray()}


def test_a_sparse_row_is_explained_by_the_features_that_it_has():
    X, y = documents(3, 20)
    model = SDTClassifier(kernel="linear").fit(X, y)
    (found,) = explain.contributions(model, X[:1])
    names = model.predictor_.encoder.feature_names()
    assert {name for name, share in found.items() if share} == {names[k] for k in X[:1].indices}


def test_a_released_model_is_explained_against_its_medians():
    model = load(RELEASED / "format-2" / "table-with-gaps.model")
    medians = dict(zip(["wing", "mass"], model.predictor_.encoder.fill, strict=True))
    (found,) = explain.contributions(model, medians | {"wing": 33})
    assert found["mass"] == 0 < found["wing"]


def test_the_shell_names_columns_and_words(shell):
    pd.DataFrame(birds(20)).to_csv("birds.csv", index=False)
    shell("train birds.csv --kernel linear -o model")
    assert "Adds to the log odds" in shell("explain model birds.csv --row 2").out
    shell("predict model birds.csv --why --keep notes -o why.csv")
    first = pd.read_csv("why.csv").iloc[0]
    assert "wing = " in first["why"] or f"notes [{first['notes'].split()[1]}" in first["why"]
