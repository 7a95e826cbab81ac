import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from samples import blobs, documents
from svmtree import SDTClassifier
from svmtree._solvers.learner import Sketch
from svmtree._training.splits import ridge as split_ridge
from svmtree._training.splits.node import NodeSample
from svmtree._training.splits.strategies import SPLITS
from svmtree.datasets import make_planted, make_toy


def leaves(nested):
    return (
        sorted(np.concatenate([leaves(n) for n in nested]))
        if isinstance(nested, list)
        else [nested]
    )


def training_accuracy(X, y, **settings):
    return (
        SDTClassifier(kernel="linear", C=1000, decision="greedy", **settings).fit(X, y).score(X, y)
    )


@pytest.mark.parametrize(("n_classes", "width"), [(4, 2), (8, 2), (12, 3)])
def test_a_planted_order_is_found(n_classes, width):
    runs = [training_accuracy(*make_planted(n_classes, width, random_state=s)) for s in range(10)]
    assert runs.count(1.0) >= 9


def test_a_planted_order_of_many_classes_is_all_but_found():
    runs = [training_accuracy(*make_planted(24, 5, random_state=s)) for s in range(10)]
    assert np.mean(runs) >= 0.99


def test_the_toy_needs_the_right_order():
    X, y = make_toy(random_state=0)
    assert training_accuracy(X, y) == training_accuracy(X, y, split="cccp") == 1
    assert training_accuracy(X, y, split="centroid") < 1


def test_the_quadratic_form_is_the_ridge_objective():
    X, y = blobs(4, 20)
    costs = np.random.default_rng(0).uniform(0.1, 1, y.size)
    form = split_ridge.fit_quadratic_form(
        NodeSample(np.arange(y.size), y, costs), Sketch(X, np.eye(4), lean=0)
    )
    for split, value in zip(
        split_ridge.all_splits(4), form.evaluate_splits(split_ridge.all_splits(4)), strict=True
    ):
        signs = split[y]
        fit = Ridge(alpha=0.5).fit(X, signs, costs)
        least = fit.coef_ @ fit.coef_ / 2 + costs @ (signs - fit.predict(X)) ** 2
        constant = costs @ (signs - np.average(signs, weights=costs)) ** 2
        assert value == pytest.approx(least / constant, rel=1e-5)


def test_the_search_over_many_classes_comes_close_to_enumeration():
    for seed in range(5):
        X, y = blobs(15, 10, 6, seed=seed)
        form = split_ridge.fit_quadratic_form(
            NodeSample(np.arange(y.size), y, np.ones(y.size)), Sketch(X, np.eye(6), 0)
        )
        assert (
            form.evaluate_splits(split_ridge.best_splits(form, 1))[0]
            <= 1.1 * form.evaluate_splits(split_ridge.all_splits(15)).min()
        )


def test_exhaustive_takes_the_split_with_libsvms_lowest_objective():
    X, y = blobs(4, 25, 2, seed=3)

    def value(signs):
        svm = SVC(kernel="linear").fit(X, signs)
        losses = np.maximum(0, 1 - signs * svm.decision_function(X)).sum()
        return (np.square(svm.coef_).sum() / 2 + losses) / (1 - signs.mean() ** 2)

    best = min(split_ridge.all_splits(4), key=lambda split: value(split[y]))
    left, _ = SDTClassifier(kernel="linear", split="exhaustive").fit(X, y).hierarchy_
    assert leaves(left) == list(np.flatnonzero(best > 0))


def test_exhaustive_refuses_what_would_never_end():
    with pytest.raises(ValueError, match="at most 12 classes, not 13"):
        SDTClassifier(split="exhaustive").fit(*blobs(13, 3))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("split", ["margin", "cccp", "exhaustive", "centroid"])
def test_distant_groups_part_first(split, kernel):
    X, y = blobs(4, 20, spread=0.5)
    X[:, 0] += 30 * (y % 2)
    assert SDTClassifier(kernel=kernel, split=split).fit(X, y).hierarchy_ == [[0, 2], [1, 3]]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("split", SPLITS)
def test_every_split_works_on_sparse_and_on_indistinct_rows(split, kernel):
    X, y = documents()
    assert SDTClassifier(kernel=kernel, split=split).fit(X, y).score(X, y) > 0.95
    model = SDTClassifier(kernel=kernel, split=split).fit(np.ones((10, 2)), np.arange(10) % 5)
    assert leaves(model.hierarchy_) == [0, 1, 2, 3, 4]


def test_a_full_hierarchy_is_kept_and_a_partial_one_completed():
    X, y = blobs(6, 15)
    full = [[5, [0, 3]], [[2, 1], 4]]
    assert SDTClassifier(hierarchy=full).fit(X, y).hierarchy_ == full
    model = SDTClassifier(hierarchy=[0, [1, 3, 5], [[2]], 4]).fit(X, y)
    below = model.decision_path(X).toarray().astype(bool)
    groups = [sorted(set(model.predict(X)[column])) for column in below.T]
    assert [1, 3, 5] in groups


@pytest.mark.parametrize(
    ("hierarchy", "message"),
    [
        (["a", ["b", "c", "a"]], "repeats the label 'a'"),
        (["a", "b"], "lacks 1 of the labels: 'c'"),
        (["a", ["b", "c"], "z"], "names the label 'z'"),
        ("abc", "nested lists"),
    ],
)
def test_a_wrong_hierarchy_is_named(hierarchy, message):
    X, y = blobs(3, 5)
    with pytest.raises(ValueError, match=message):
        SDTClassifier(hierarchy=hierarchy).fit(X, np.array(list("abc"))[y])


def test_class_weight_moves_the_split():
    rng = np.random.default_rng(0)
    y = np.arange(3).repeat(60)
    X = (np.array([0.0, 2.0, 4.2])[y] + rng.normal(size=y.size))[:, None]
    trees = [SDTClassifier(class_weight={c: 0.01}).fit(X, y).hierarchy_ for c in (0, 2)]
    assert trees == [[[0, 1], 2], [0, [1, 2]]]
