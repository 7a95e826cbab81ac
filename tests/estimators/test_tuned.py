import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import balanced_accuracy_score, make_scorer
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from samples import blobs, documents
from svmtree import SDTClassifier, SDTClassifierCV
from svmtree._tuning import final_fit, members, screening, tune
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.evaluation import FoldResult
from svmtree._tuning.rounds import Round
from svmtree._utils import workers

QUICK = {"kernels": "rbf", "metrics": "standard"}


@parametrize_with_checks([SDTClassifierCV(cv=2, Cs=[1, 16], gammas=[0.1, 1])])
def test_estimator_checks(estimator, check):
    check(estimator)


def held_out_accuracy(model, X, y):
    return model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])


def test_raw_numbers_need_no_scaling():
    X, y = blobs(4, 80, spread=0.6)
    X = X * [1e-4, 1, 1e5, 1] + [0, 1e7, 0, 0]
    assert held_out_accuracy(SDTClassifierCV(), X, y) > 0.95


def test_gamma_follows_the_size_of_the_pattern():
    X = np.random.default_rng(0).random((2400, 2))
    coarse, fine = (SDTClassifierCV(**QUICK).fit(X, (X * k).astype(int).sum(1) % 2) for k in (2, 8))
    assert fine.best_params_["gamma"] >= 4 * coarse.best_params_["gamma"]
    assert fine.best_score_ > 0.85


def test_a_metric_is_learned_where_it_helps_and_not_otherwise():
    X, y = blobs(20, 12, 10)
    assert SDTClassifierCV(kernels="rbf").fit(X, y).best_params_["metric"] in (
        "standard",
        "uniform",
    )
    shared_noise = (
        25
        * np.random.default_rng(0).normal(size=(y.size, 4))
        @ np.random.default_rng(1).normal(size=(4, 10))
    )
    found = SDTClassifierCV(kernels="rbf", metrics=["standard", "whiten"], Cs=4).fit(
        X + shared_noise, y
    )
    assert found.best_params_["metric"] == "whiten"


def test_the_score_is_that_of_an_ordinary_cross_validation():
    X, y = blobs(5, 60, spread=1.5)
    cv = StratifiedKFold(4, shuffle=True, random_state=0)
    tuned = SDTClassifierCV(Cs=2, gammas=0.25, cv=cv, **QUICK).fit(X, y)
    plain = cross_val_score(
        make_pipeline(StandardScaler(), SDTClassifier(C=2, gamma=0.25)), X, y, cv=cv
    )
    assert tuned.best_params_ == {
        "metric": "standard",
        "kernel": "rbf",
        "gamma": 0.25,
        "C": 2,
        "node_kernels": False,
        "n_landmarks": None,
    }
    found = [tuned.cv_results_[f"split{k}_test_score"][tuned.best_index_] for k in range(4)]
    np.testing.assert_allclose(found, plain, atol=0.03)
    assert tuned.best_score_ == pytest.approx(np.mean(found))
    assert tuned.cv_results_["params"][tuned.best_index_] == tuned.best_params_


def test_noise_scores_as_noise():
    rng = np.random.default_rng(0)
    assert SDTClassifierCV().fit(rng.normal(size=(240, 60)), np.arange(240) % 4).best_score_ < 0.36


@pytest.mark.parametrize("cv", [None, GroupKFold(4)])
def test_groups_keep_near_copies_out_of_validation(cv):
    rng = np.random.default_rng(0)
    groups = np.arange(90).repeat(4)
    X, y = rng.normal(size=(90, 5))[groups] + 0.01 * rng.normal(size=(360, 5)), groups % 3
    assert SDTClassifierCV(**QUICK).fit(X, y).best_score_ < 0.55
    assert SDTClassifierCV(cv=cv, **QUICK).fit(X, y, groups=groups).best_score_ < 0.55


@pytest.mark.parametrize(
    "scoring", ["neg_log_loss", "f1_macro", "roc_auc_ovr", make_scorer(balanced_accuracy_score)]
)
def test_scoring_is_scikit_learns(scoring):
    X, y = blobs(3, 50, spread=2.0)
    cv, labels = StratifiedKFold(3), np.array(list("abc"))[y]
    tuned = SDTClassifierCV(Cs=1, gammas=0.25, cv=cv, scoring=scoring, **QUICK).fit(X, labels)
    plain = make_pipeline(StandardScaler(), SDTClassifier(gamma=0.25))
    assert tuned.best_score_ == pytest.approx(
        cross_val_score(plain, X, labels, cv=cv, scoring=scoring).mean(), abs=0.05
    )


def test_scoring_decides():
    def errors(estimator, X, y):
        return np.mean(estimator.predict(X) != y)

    X, y = blobs(3, 40)
    found = [
        SDTClassifierCV(gammas=[0.1, 1e4], scoring=s, **QUICK).fit(X, y) for s in (None, errors)
    ]
    assert [each.best_params_["gamma"] for each in found] == [0.1, 1e4]


def test_sparse_counts_stay_sparse_and_get_weighted():
    X, y = documents(6, 40, 3000)
    lengths = np.random.default_rng(0).lognormal(2, 2, (y.size, 1))
    counts = sp.csr_array(X.multiply(lengths)).ceil()
    model = SDTClassifierCV().fit(counts, y)
    assert (model.best_params_["metric"], model.best_params_["kernel"]) == ("tfidf", "linear")
    assert model.predictor_.ensemble.leader.pipeline.sparse
    with pytest.raises(ValueError, match="only for dense"):
        SDTClassifierCV(metrics="whiten").fit(counts, y)


def test_shared_distances_give_the_direct_scores(monkeypatch):
    X, y = blobs(5, 30, 70, spread=6.0)
    model = SDTClassifierCV(gammas=[0.001, 0.01, 0.05], Cs=4, **QUICK)
    shared = model.fit(X, y).cv_results_["merit"]
    monkeypatch.setattr(screening, "_DISTANCES_FROM_WIDTH", 1000)
    np.testing.assert_allclose(model.fit(X, y).cv_results_["merit"], shared, atol=0.02)


def test_nodes_take_the_kernels_that_suit_them():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 2))
    y = np.arange(4000) // 2 % 2 * 2
    y += np.where(y, (X * 9).astype(int).sum(1) % 2, np.hypot(*(X - 0.5).T) > 0.35)
    X[:, 0] += 3 * (y > 1)
    fixed = {
        "gammas": 2.0,
        "Cs": 4,
        "kernels": "rbf",
        "metrics": "uniform",
        "cv": 2,
        "decision": "path",
    }
    plain, rich = SDTClassifierCV(**fixed), SDTClassifierCV(node_kernels=True, **fixed)
    assert held_out_accuracy(rich, X, y) > held_out_accuracy(plain, X, y) + 0.03
    assert rich.best_params_["node_kernels"]
    functions = rich.predictor_.ensemble.leader.model.functions
    assert np.diff(functions.linear.offsets).tolist() == [2, 0, 0]  # Only the root is linear.
    assert all(coefs.offsets[1] == 0 for _, coefs in functions.expansions)


@pytest.mark.parametrize(("allowed", "is_cut_short"), [(1, True), (4000, False)])
def test_a_time_budget_is_kept_on_a_clock_that_ticks_when_read(monkeypatch, allowed, is_cut_short):
    class Clock:
        now = 0.0

        def monotonic(self):
            self.now += 0.1
            return self.now

    clock, (X, y) = Clock(), blobs(4, 600, spread=0.7)
    for module in (workers, final_fit, members, tune):
        monkeypatch.setattr(module, "time", clock)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = SDTClassifierCV(time_budget=allowed, n_jobs=1).fit(X, y)
    assert clock.now <= max(allowed + 0.5, 10)  # A small fit is always finished.
    assert any("only" in str(each.message) for each in caught) == is_cut_short
    assert model.score(X, y) > 0.9


def test_classes_of_one_row_still_give_a_model():
    model = SDTClassifierCV().fit(np.eye(2), ["a", "b"])
    assert np.isnan(model.best_score_)
    assert list(model.predict(np.eye(2))) == ["a", "b"]


def test_threads_change_nothing():
    X, y = blobs(4, 30, spread=2.0)
    one, three = (SDTClassifierCV(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_classes_of_one_row_do_not_pull_the_search_towards_vagueness():
    X, y = blobs(40, 1, spread=0.1)
    X, y = np.vstack([X, X[:2] + 0.01]), np.append(y, [0, 1])
    assert SDTClassifierCV().fit(X[:40], y[:40]).score(X, y) == 1
    model = SDTClassifierCV().fit(X, y)
    assert model.best_score_ < 0.5  # Those rows still count as errors.
    assert model.score(X, y) > 0.9


def test_rows_without_a_group_are_not_one_group():
    X, y = blobs(3, 12)
    groups, sizes = ["a", "a", "b", "b", *[None] * 16, *[""] * 16], []

    def scoring(model, X, y):
        sizes.append(y.size)
        return 0.0

    model = SDTClassifierCV(kernels="linear", metrics="standard", Cs=1, scoring=scoring)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model.fit(X, y, np.ones(36), groups)
    assert 6 <= min(sizes) <= max(sizes) <= 8


def test_a_rounds_winner_always_goes_on():
    """Else the next round would pass for one that was cut short, and be ignored."""
    noise = np.random.default_rng(0).normal(size=(4, 400))
    noise -= noise.mean(1, keepdims=True)
    row_scores = {
        ("standard", "rbf"): -1,
        ("uniform", "rbf"): 0,
        ("within", "rbf"): 0.02,
        ("whiten", "rbf"): 0.03,
    }
    results = {
        Candidate(*family, 1.0, 1.0): [FoldResult(0.0, merit + own, np.ones(400))]
        for (family, merit), own in zip(row_scores.items(), noise, strict=True)
    }
    current = Round("screening", [SimpleNamespace(study=SimpleNamespace(sparse=False))], results)
    assert current.winner().metric == "uniform"
    assert current.survivors()[0] == current.winner()
