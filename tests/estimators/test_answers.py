"""Predictions, scores, probabilities and groups agree with one another and with the truth."""

import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from samples import as_dense, blobs, documents
from svmtree import SDTClassifier

DECISIONS = ["greedy", "path", "runoff"]
DATA = {
    "two": lambda: blobs(2, 40, spread=3.0),
    "overlapping": lambda: blobs(12, 25, spread=3.0),
    "tiny classes": lambda: blobs(40, 2, 8),
    "text": documents,
}


@functools.cache
def fitted(name, kernel, decision):
    X, y = DATA[name]()
    return SDTClassifier(kernel=kernel, decision=decision).fit(X, y), as_dense(X)


@pytest.mark.parametrize("decision", DECISIONS)
@given(
    st.sampled_from(list(DATA)),
    st.sampled_from(["rbf", "linear", "laplacian", "poly"]),
    st.sampled_from([0.0, 1e-9, 0.3, 3.0, 1e3, 1e9]),
    st.integers(0, 99),
)
def test_every_answer_has_the_same_winner(decision, name, kernel, distance, seed):
    model, X = fitted(name, kernel, decision)
    rng = np.random.default_rng(seed)
    probe = X[rng.integers(0, len(X), 40)] + distance * rng.normal(size=(40, X.shape[1]))
    scores, p, winners = (
        model.decision_function(probe),
        model.predict_proba(probe),
        model.predict(probe),
    )
    np.testing.assert_array_equal(scores > 0 if scores.ndim == 1 else scores.argmax(1), winners)
    np.testing.assert_array_equal(p.argmax(1), winners)
    np.testing.assert_array_equal(model.predict_log_proba(probe).argmax(1), winners)
    np.testing.assert_array_equal(model.predict_top_k(probe, 2)[:, 0], winners)
    np.testing.assert_allclose(p.sum(1), 1)
    np.testing.assert_allclose(np.log(p), model.predict_log_proba(probe), atol=1e-9)
    assert (p > 0).all()
    np.testing.assert_array_equal(model.decision_function(probe[7:8]), scores[7:8])


def test_rows_beyond_float32_are_simply_far_away():
    model, X = fitted("overlapping", "rbf", "runoff")
    np.testing.assert_array_equal(
        model.predict_proba(X[:3] * 1e100), model.predict_proba(X[:3] * 1e9)
    )


def gaussians(per_class, seed, n_classes=10, width=5):
    """Rows, labels, and the probabilities that generated them."""
    centres = 1.3 * np.random.default_rng(0).normal(size=(n_classes, width))
    y = np.arange(n_classes).repeat(per_class)
    X = centres[y] + np.random.default_rng(seed).normal(size=(y.size, width))
    return X, y, softmax(-np.square(X[:, None] - centres).sum(2) / 2, 1)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("decision", "excess"), [("greedy", 0.4), ("path", 0.2), ("runoff", 0.12)])
def test_probabilities_approach_the_true_ones(kernel, decision, excess):
    (X, y, _), (probe, truth, ideal) = gaussians(300, 1), gaussians(500, 2)
    p = SDTClassifier(kernel=kernel, decision=decision).fit(X, y).predict_proba(probe)
    assert log_loss(truth, p) < log_loss(truth, ideal) + excess
    assert p.max(1).mean() == pytest.approx(np.mean(p.argmax(1) == truth), abs=0.05)


@pytest.mark.parametrize("per_class", [1, 2, 3, 4])
def test_classes_of_a_few_rows_are_calibrated(per_class):
    (X, y, _), (probe, truth, _) = gaussians(per_class, 1, 80, 8), gaussians(20, 2, 80, 8)
    p = SDTClassifier(C=10).fit(X, y).predict_proba(probe)
    in_hindsight = min(log_loss(truth, softmax(t * np.log(p), 1)) for t in np.geomspace(0.2, 5, 21))
    assert log_loss(truth, p) < min(1.15 * in_hindsight, 0.8 * np.log(80))


def test_large_whole_weights_do_not_make_the_model_sure_of_itself():
    (X, y, _), (probe, truth, _) = gaussians(60, 1), gaussians(200, 2)
    p = SDTClassifier(gamma=1).fit(X, y, 1000 + np.arange(y.size) % 7).predict_proba(probe)
    assert p.max(1).mean() == pytest.approx(np.mean(p.argmax(1) == truth), abs=0.08)


def test_heavily_repeated_rows_get_their_frequencies():
    X = np.eye(3).repeat(500, 0)
    y = (X.argmax(1) + (np.arange(1500) % 5 == 0)) % 3
    p = SDTClassifier().fit(X, y).predict_proba(np.eye(3))
    np.testing.assert_allclose(p.diagonal(), 0.8, atol=0.1)


@pytest.mark.parametrize("confidence", [0.3, 0.6, 0.9, 1.0])
def test_a_group_is_the_deepest_node_that_is_probable_enough(confidence):
    model, X = fitted("overlapping", "rbf", "runoff")
    nodes, pending = [], [(model.hierarchy_, 0)]
    for nested, depth in pending:
        labels = str(nested).replace("[", "").replace("]", "").split(",")
        nodes.append((depth, sorted(map(int, labels))))
        pending += [(child, depth + 1) for child in nested] if isinstance(nested, list) else []
    for p, group in zip(model.predict_proba(X), model.predict_group(X, confidence), strict=True):
        enough = [(d, p[c].sum(), c) for d, c in nodes if d == 0 or p[c].sum() >= confidence]
        assert sorted(group) == max(enough)[2]
        assert (np.diff(p[group]) <= 1e-9).all()


def test_the_path_leads_from_the_root_to_the_prediction():
    model, X = fitted("overlapping", "rbf", "runoff")
    for marks, label in zip(model.decision_path(X).toarray(), model.predict(X), strict=True):
        nodes = np.flatnonzero(marks)
        assert (nodes[0], nodes[-1]) == (0, 11 + label)
        assert all(b in model.children_[a] for a, b in itertools.pairwise(nodes))


def test_the_printed_tree_shows_labels_as_text():
    X, y = blobs(3, 5)
    labels = ["\x1b[31mred", "two\nlines", "猫"]
    model = SDTClassifier(hierarchy=[labels[0], labels[1:]]).fit(X, np.array(labels)[y])
    assert model.export_text().splitlines() == [
        r"[0] \x1b[31mred | two\nlines, 猫",
        r"├── \x1b[31mred",
        r"└── [1] two\nlines | 猫",
        r"    ├── two\nlines",
        r"    └── 猫",
    ]
    assert model.export_text(max_depth=1).count("\n") == 2


@pytest.mark.parametrize(("per_class", "most_each"), [(12, 10), (3, 1)])
def test_the_rivals_grow_linearly_with_the_classes(per_class, most_each):
    functions = (
        SDTClassifier().fit(*blobs(150, per_class)).predictor_.ensemble.leader.model.functions
    )
    assert 150 <= functions.bias.size - 149 <= most_each * 150


def test_sparse_nodes_hold_weights_only_for_their_own_rows_features():
    X, y = documents(12, 10, 5000)
    model = SDTClassifier(kernel="linear").fit(X, y).predictor_.ensemble.leader.model
    weights = model.functions.linear.to_scipy()
    for node in range(11):
        assert set(weights[[node]].indices) <= set(X[np.isin(y, model.tree.classes(node))].indices)


def test_greedy_accuracy_on_public_data(public):
    linear, letter = SDTClassifier(kernel="linear", C=16, decision="greedy"), public.load("letter")
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    scaled = make_pipeline(StandardScaler(), linear)
    assert cross_val_score(scaled, *public.small("vowel"), cv=folds).mean() >= 0.75
    for model, least in [(linear, 0.74), (SDTClassifier(C=10, decision="greedy"), 0.95)]:
        assert model.fit(letter.X, letter.y).score(letter.X_test, letter.y_test) >= least


@pytest.mark.parametrize("name", ["satimage", "pendigits", "leaves100"])
def test_the_default_keeps_up_with_svc_on_public_data(public, name):
    data = public.load(name)
    ours, theirs = (m(C=10).fit(data.X, data.y) for m in (SDTClassifier, SVC))
    lag = theirs.score(data.X_test, data.y_test) - ours.score(data.X_test, data.y_test)
    assert lag <= max(0.003, 3 / data.y_test.size)
