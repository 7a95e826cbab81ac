import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score as agreement
from sklearn.utils.estimator_checks import parametrize_with_checks

from samples import blobs, documents
from svmtree import MaxMarginClustering, explain, plot, save
from svmtree._model.tree import Tree
from svmtree._solvers.linear_learner import LinearLearner
from svmtree._training.clustering import fitting
from svmtree._training.clustering.cuts import Cuts
from svmtree._training.clustering.start import Start
from svmtree._utils.workers import Workers


@parametrize_with_checks([MaxMarginClustering(3), MaxMarginClustering(2, kernel="linear")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize("data", [lambda: blobs(6, spread=0.3), lambda: documents(3, 60, 200)])
def test_plain_clusters_are_found_and_numbered_along_the_tree(data, kernel):
    X, y = data()
    model = MaxMarginClustering(y.max() + 1, kernel=kernel).fit(X)
    assert agreement(y, model.labels_) > (0.3 if sp.issparse(X) else 0.99)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    root = explain.nodes(model)[0]
    assert root["left"] + root["right"] == list(range(y.max() + 1))


def test_a_kernel_finds_rings_and_digits_that_k_means_cannot():
    rings = make_circles(400, noise=0.05, factor=0.4, random_state=0)
    for X, y in (rings, load_digits(return_X_y=True)):
        found, means = MaxMarginClustering(y.max() + 1), KMeans(y.max() + 1, random_state=0)
        assert agreement(y, found.fit_predict(X)) > agreement(y, means.fit_predict(X)) + 0.05


def test_a_cut_moves_into_the_widest_gap():
    X = np.append(np.linspace(-3, -1, 50), np.linspace(1, 3, 50))[:, None].astype(np.float32)
    start = Start((X[:, 0] > 1.3).astype(int), np.zeros((100, 2)))
    cuts = Cuts(LinearLearner(X, False, Workers()), np.ones(100), np.full(100, -1), 0.1, 0.0)
    assert cuts.refine_labels(Tree(np.array([[1, 2]])), start).tolist() == [0] * 50 + [1] * 50


def test_groups_decide_between_equally_good_divisions():
    rng = np.random.default_rng(0)
    corners = rng.integers(2, size=(400, 2))
    X = 5 * corners + rng.normal(size=(400, 2)) / 2
    for side in corners.T:
        groups = [f"{side[k]}-{k % 4}" if k < 40 else None for k in range(400)]
        assert agreement(side, MaxMarginClustering(2).fit_predict(X, groups=groups)) == 1


@pytest.mark.filterwarnings("ignore:The cuts keep")
@given(st.integers(0, 99), st.integers(2, 7), st.sampled_from(["rbf", "linear"]))
def test_every_cluster_is_used_and_groups_stay_whole(seed, n_clusters, kernel):
    rng = np.random.default_rng(seed)
    X, groups = rng.normal(size=(30, 2)).round(1), np.append(np.arange(8) // 2, np.full(22, -1))
    labels = MaxMarginClustering(n_clusters, kernel=kernel).fit_predict(X, groups=groups)
    assert set(labels) == set(range(n_clusters))
    assert (labels[:8:2] == labels[1:8:2]).all()


def test_row_order_and_threads_change_nothing():
    X, _ = blobs(4, 200, spread=1.5)
    order = np.random.default_rng(0).permutation(800)
    labels = MaxMarginClustering(4).fit_predict(X)
    assert (MaxMarginClustering(4, n_jobs=1).fit_predict(X[order]) == labels[order]).all()


def test_rows_beyond_the_sample_are_sent_down_the_tree(monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_ROWS", 200)
    X, y = blobs(4, 300, spread=0.3)
    groups = np.where(np.arange(y.size) % 2, y, -1)
    assert agreement(y, MaxMarginClustering(4).fit_predict(X, groups=groups)) > 0.99


def test_what_cannot_be_clustered(tmp_path):
    with pytest.raises(ValueError, match="distinct rows"):
        MaxMarginClustering(3).fit([[0.0], [1.0]] * 5)
    with pytest.raises(ValueError, match="groups has shape"):
        MaxMarginClustering(2).fit(blobs()[0], groups=[1, 2])
    with pytest.raises(ValueError, match="no tree"):
        save(MaxMarginClustering(1).fit(blobs()[0]), tmp_path / "model")


def test_the_tree_prints_and_plots():
    X, _ = blobs(3, width=2, spread=0.2)
    model = MaxMarginClustering(3).fit(X)
    assert len(model.export_text().splitlines()) == 5
    assert "<pre" in model._repr_html_()
    assert [text.get_text() for text in plot.tree(model).get_yticklabels()] == ["0", "1", "2"]
    assert len(plot.decision_regions(model, X).texts) == 2


def test_a_small_distant_cluster_is_found():
    X, y = make_blobs([500, 500, 12], centers=[[0, 0], [10, 0], [0, 30]], random_state=0)
    assert agreement(y, MaxMarginClustering(3).fit_predict(X)) == 1


def test_too_small_a_cost_draws_a_warning():
    with pytest.warns(UserWarning, match="Raise C"):
        MaxMarginClustering(10, C=0.03).fit(load_digits().data)
