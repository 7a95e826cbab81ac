"""The cheaper ways that a fit and a prediction take among many classes."""

import pickle

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from many_classes import generate_texts
from samples import blobs, documents, working_rows
from svmtree import SDTClassifier, TableClassifier
from svmtree._model import terms
from svmtree._model.descent import Descent, descend_tree
from svmtree._solvers import linear_learner
from svmtree._solvers.learner import Problems, Stage
from svmtree._utils.workers import Workers


@pytest.fixture(scope="module")
def overlapping():
    X, y = blobs(600, 5, 8, spread=1.2)
    new = np.arange(y.size) % 5 == 0
    return SDTClassifier(kernel="linear").fit(X[~new], y[~new]), X, y, new


def test_splits_by_class_means_lose_little_to_the_widest_margin(overlapping, monkeypatch):
    model, X, y, new = overlapping
    monkeypatch.setattr("svmtree._features.training_set._MANY_CLASSES", 1000)
    widest = SDTClassifier(kernel="linear").fit(X[~new], y[~new]).score(X[new], y[new])
    assert model.score(X[new], y[new]) > widest - 0.02
    too_sure = model.predict_proba(X[new]).max(1).mean() - model.score(X[new], y[new])
    assert -0.08 < too_sure < 0.03


def test_a_row_follows_only_the_best_branches_of_each_level(overlapping):
    pipeline, model, _ = overlapping[0].predictor_.ensemble.leader
    margins, asked = model.functions.bind(pipeline.transform(np.zeros((1, 8)))), []

    def visited(beam):
        asked.clear()
        descend_tree(
            model.tree,
            lambda *pairs: asked.append(pairs[0].size) or margins(*pairs),
            1,
            model.slopes,
            beam,
        )
        return max(asked)

    wide = model.constants.beam._replace(width=1e3)
    assert visited(wide) == 16 < visited(wide._replace(most_branches=0))


def test_the_best_classes_are_those_of_the_full_row_without_building_it(overlapping, monkeypatch):
    model, X, y, _ = overlapping
    order = (-model.decision_function(X[:200])).argsort(1, kind="stable")
    p = model.predict_proba(X[:200])
    monkeypatch.delattr(Descent, "class_scores")
    np.testing.assert_array_equal(model.predict(X[:200]), order[:, 0])
    np.testing.assert_array_equal(model.predict_top_k(X[:200], 70), order[:, :70])
    best = model.predictor_.ensemble.rank(X[:200], 40, 1, y[::15])
    np.testing.assert_allclose(
        best.probabilities, np.take_along_axis(p, order[:, :40], 1), rtol=1e-6
    )
    np.testing.assert_allclose(best.own, p[np.arange(200), y[::15]], rtol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "data", [lambda: blobs(70, 12, 3), lambda: documents(70, 6, 2000), lambda: blobs(70, 3, 9)]
)
def test_one_call_equals_the_steps_taken_from_python(data, kernel):
    X, y = data()
    pipeline, model, _ = SDTClassifier(kernel=kernel).fit(X, y).predictor_.ensemble.leader
    rows = pipeline.transform(X[::7])
    by_level = model.descend(margins := model.functions.bind(rows), len(rows))
    listed = by_level.top_classes, by_level.top_scores
    evidence = model.runoff.rerankers.evidence(
        margins, model.tree.n_inner, *listed, model.constants
    )
    row, place = np.nonzero(by_level.top_places >= 0)
    for weight, feature in zip(model.runoff.blend, evidence, strict=True):
        by_level.scores[row, by_level.top_places[row, place]] += weight * feature[row, place]
    alone = [model.search.run(rows[k : k + 1]).scores[0] for k in range(len(rows))]
    np.testing.assert_allclose(alone, by_level.scores, atol=1e-11)  # Its sums have another order.
    np.testing.assert_array_equal(model.search.run(rows).scores, alone)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize(
    "X",
    [
        blobs(2, 30, 3, 3.0)[0] * [1, 300, 0.01],
        blobs(2, 30, 200, 30.0)[0] / 400,
        documents(2, 30)[0],
    ],
)
def test_batches_solve_what_the_single_solvers_do(X, squared, monkeypatch):
    signs = np.array([np.arange(60) // 30, np.arange(60) % 2, np.zeros(60)]) * 2 - 1
    problems, stages = (
        Problems.on_same_rows(np.arange(60), signs),
        [Stage(np.arange(60) % 3 * 1.0, 0.1), Stage(np.full(60, 2.0), 1e-7)],
    )
    learner = linear_learner.LinearLearner(working_rows(X), squared, Workers())
    alone = [learner._solve_alone(problems.subset(np.array([k])), stages)[1] for k in range(3)]
    monkeypatch.delattr(linear_learner.LinearLearner, "_solve_alone")
    found = learner.train(problems, stages)[1]
    np.testing.assert_allclose(
        found.squared_norms, [each.squared_norms[0] for each in alone], rtol=5e-3, atol=1e-6
    )
    products = (found.weights.to_scipy() @ X.T) + found.bias[:, None]
    np.testing.assert_allclose(found.margins, np.ravel(products), atol=1e-4)


def test_unscaled_features_of_tiny_classes_converge():
    X, y = blobs(2000, 4, 3, spread=0.01)
    model = SDTClassifier(kernel="linear").fit(X * [1, 100, 1e4], y)
    assert model.optimality_gap_ <= model.tol


def test_a_hierarchy_holds_among_many_classes():
    X, y = blobs(300, 2, 6)
    model = SDTClassifier(
        kernel="linear", hierarchy=[[0, 299], [[5, 6], 7], *range(1, 5), *range(8, 299)]
    )
    text = str(model.fit(X, y).hierarchy_)
    assert "[0, 299]" in text
    assert "[[5, 6], 7]" in text


def test_classes_of_two_rows_get_honest_probabilities():
    (X, y), (X_new, y_new) = generate_texts(1500, 2, 1), generate_texts(1500, 1, 2)
    model = TableClassifier().fit(X, y)
    accuracy = model.score(X_new, y_new)
    assert model.estimator_.best_score_ < accuracy
    assert model.predict_proba(X_new).max(1).mean() < accuracy + 0.05


@pytest.mark.parametrize("model", [SDTClassifier(), TableClassifier()])
def test_too_many_classes_are_refused(model):
    with pytest.raises(ValueError, match="limit of 100,000 classes"):
        model.fit(np.zeros((100_001, 1)), np.arange(100_001))


def test_rare_weights_give_the_same_whether_they_are_searched_or_all_added(monkeypatch):
    texts, y = generate_texts(400, 3, 1)
    X = TfidfVectorizer().fit_transform(texts)
    model = SDTClassifier(kernel="linear").fit(X, y)
    added = model.decision_function(X[:200])
    monkeypatch.setattr(terms, "_SEARCHED_FROM", 0)
    monkeypatch.setattr(terms, "_CHUNK_VALUES", 2000)
    searched = pickle.loads(pickle.dumps(model)).decision_function(X[:200])
    np.testing.assert_allclose(searched, added, atol=1e-9)
