import _thread
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel

from samples import as_dense, blobs, documents
from svmtree import SDTClassifier

KINDS = [(blobs, "rbf"), (blobs, "linear"), (documents, "linear"), (documents, "laplacian")]
each_kind = pytest.mark.parametrize(("data", "kernel"), KINDS)


def probabilities(kernel, X, y, probe, weights=None, **settings):
    return SDTClassifier(kernel=kernel, **settings).fit(X, y, weights).predict_proba(probe)


@each_kind
def test_weights_are_repeats_and_order_is_nothing(data, kernel):
    X, y = data()
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, y.size) * (y != 1)
    repeats = rng.permutation(np.arange(y.size).repeat(weights))
    weighted = SDTClassifier(kernel=kernel).fit(X, y, weights)
    assert 1 not in weighted.classes_
    assert (weights[weighted.support_] > 0).all()
    expected = probabilities(kernel, X[repeats], y[repeats], X)
    np.testing.assert_array_equal(weighted.predict_proba(X), expected)


def test_weights_are_repeats_in_a_precomputed_kernel():
    X, y = blobs()
    K, rng = rbf_kernel(X), np.random.default_rng(0)
    weights = rng.integers(0, 3, y.size)
    rows = rng.permutation(np.arange(y.size).repeat(weights))
    expected = probabilities("precomputed", K[rows][:, rows], y[rows], K[:, rows])
    np.testing.assert_allclose(probabilities("precomputed", K, y, K, weights), expected, atol=1e-6)


def test_a_hierarchy_may_name_a_class_without_weight():
    X, y = blobs(4, 10)
    model = SDTClassifier(hierarchy=[[0, 1], [2, 3]], class_weight={1: 0}).fit(X, y)
    assert model.hierarchy_ == [0, [2, 3]]


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -1, 1, 1], "row 1 has -1"), ([0] * 4, "All sample weights"), ([1, 0, 1, 0], "1 class")],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        SDTClassifier().fit(np.eye(4), [0, 1, 0, 1], weights)


def untidy(X):
    """The same matrix with int64, unsorted, repeated indices and stored zeros."""
    X = sp.csr_array(X)
    rows = [slice(a, b) for a, b in zip(X.indptr[:-1], X.indptr[1:], strict=True)]
    data = np.concatenate([np.r_[X.data[r][::-1] / 2, X.data[r] / 2, 0] for r in rows])
    indices = np.concatenate([np.r_[X.indices[r][::-1], X.indices[r], 0] for r in rows])
    messy = sp.csr_array((data, indices, 2 * X.indptr + np.arange(len(rows) + 1)), X.shape)
    messy.indices, messy.indptr = messy.indices.astype(np.int64), messy.indptr.astype(np.int64)
    return messy


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "container",
    [
        *(
            untidy,
            sp.coo_matrix,
            sp.csc_array,
            sp.lil_array,
            np.asfortranarray,
            read_only,
            np.float32,
        ),
        *(np.ndarray.tolist, pd.DataFrame, lambda X: pl.DataFrame(X, orient="row")),
    ],
)
@each_kind
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_every_container_gives_the_dense_answer(data, kernel, container):
    X, y = data()
    X = as_dense(X).astype(np.float32).astype(float)
    expected = probabilities(kernel, X, y, X)
    np.testing.assert_array_equal(probabilities(kernel, container(X), y, X), expected)
    np.testing.assert_array_equal(probabilities(kernel, X, y, container(X)), expected)


@each_kind
def test_the_callers_data_is_unchanged(data, kernel):
    X, y = data()
    X, weights = untidy(X), np.ones(y.size)
    before = [array.copy() for array in (X.data, X.indices, X.indptr, y, weights)]
    probabilities(kernel, X, y, X, weights, class_weight={0: 2})
    for old, new in zip(before, (X.data, X.indices, X.indptr, y, weights), strict=True):
        np.testing.assert_array_equal(old, new)


def peak_bytes(action):
    action()  # Compiling allocates too.
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_float32_is_not_widened_whole(kernel):
    X, y = blobs(2, 15_000, 100, spread=0.3)
    X = X.astype(np.float32)
    model = SDTClassifier(kernel=kernel, cache_size=1, n_jobs=1)
    assert peak_bytes(lambda: model.fit(X, y)) < 2.9 * X.nbytes


def test_sparse_rows_stay_sparse_under_any_kernel():
    X, y = documents(4, 250)
    X.resize(y.size, 500_000)
    for kernel in ("rbf", "linear"):
        model = SDTClassifier(kernel=kernel, gamma=1.0)
        assert peak_bytes(lambda model=model: model.fit(X, y).predict(X)) < y.size * 500_000 / 5


def test_empty_columns_change_nothing():
    X, y = documents()
    spread = sp.csr_array((X.data, X.indices * 5000, X.indptr), (y.size, 3_000_000))
    expected = probabilities("linear", X, y, X, hierarchy=(tree := [[[0, 1], 2], [3, [4, 5]]]))
    found = probabilities("linear", spread, y, spread, hierarchy=tree)
    np.testing.assert_array_equal(found.argmax(1), expected.argmax(1))


def test_a_small_cache_keeps_its_budget_and_the_answer():
    X, y = blobs(2, 2000, 40, spread=8.0)
    small, large = (SDTClassifier(cache_size=size, n_jobs=1) for size in (8, 200))
    assert peak_bytes(lambda: small.fit(X, y)) < 16e6 < peak_bytes(lambda: large.fit(X, y))
    np.testing.assert_allclose(small.decision_function(X), large.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian"])
def test_a_large_constant_changes_no_prediction(kernel):
    X, y = blobs(6, 80, spread=1.5)
    plain, shifted = (SDTClassifier(kernel=kernel).fit(X + c, y).predict(X + c) for c in (0, 1e9))
    np.testing.assert_array_equal(plain, shifted)


def test_a_large_constant_in_one_column_of_sparse_data():
    X, y = documents()
    found = []
    for constant in (1.0, 1e9):
        wider = sp.hstack([X, constant + y[:, None] / 7], "csr")
        found.append(probabilities("linear", wider, y, wider))
    np.testing.assert_allclose(*found, atol=1e-3)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_default_kernel_ignores_the_unit(scale):
    X, y = blobs()
    expected = probabilities("rbf", X, y, X)
    np.testing.assert_allclose(probabilities("rbf", X * scale, y, X * scale), expected, atol=0.01)


def test_the_work_limit_names_the_node_and_the_cause():
    X, y = blobs(3, 60, spread=4.0)
    model = SDTClassifier(kernel="poly", gamma=50, C=1e6, decision="greedy")
    with pytest.warns(ConvergenceWarning, match=r"node \d \(.* against .*different scales"):
        model.fit(X * [1, 1, 1, 30], y)
    assert model.optimality_gap_ > model.tol
    assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("C", [1e-20, 1e20])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
@each_kind
def test_extreme_settings_end_with_a_finite_model(data, kernel, scale, C):
    X, y = data(3, 12)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        assert np.isfinite(probabilities(kernel, X * scale, y, X * scale, C=C, gamma=1)).all()


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (-np.inf, "inf"), (1e300, "overflows")]
)
@pytest.mark.parametrize(("data", "kernel"), [*KINDS, (blobs, "poly")])
def test_a_bad_value_is_placed(data, kernel, value, word, container):
    X, y = data()
    model, bad = SDTClassifier(kernel=kernel).fit(X, y), as_dense(X).copy()
    bad[17, 2] = value
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="row 17, column 2") as caught:
            call(container(bad))
        assert word in str(caught.value)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_masked_values_are_missing_values():
    X, y = blobs()
    with pytest.raises(ValueError, match="NaN in row 0, column 0"):
        SDTClassifier().fit(np.ma.masked_equal(X, X[0, 0]), y)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_tiny_and_contradictory_classes(kernel):
    X = np.array([[0.0, 0], [5, 0], [0, 5], [5, 5]])
    for n in (2, 3, 4):
        assert SDTClassifier(kernel=kernel).fit(X[:n], np.arange(n)).score(X[:n], np.arange(n)) == 1
    rows, labels = [0] * 10 + [1] * 10 + [2] * 5, list("aaaaaaaabb" + "bbbbbbbbba" + "ccccc")
    assert list(SDTClassifier(kernel=kernel).fit(X[rows], labels).predict(X[:3])) == list("abc")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 1, 1, 1], "1 class"),
        ([0.5, 1.2, 0.5, 3.3], "continuous"),
        (["a", 1, "a", 1], "mixed types"),
        (np.array([1, "a", 1, "a"], object), "mixed types"),
        (["a", None, "a", "b"], "row 1 is None"),
        (pd.Series(["a", "b", pd.NA, "b"], dtype="string"), "row 2 is"),
        ([0, 1, np.nan, 1], "row 2 is missing"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        SDTClassifier().fit(np.eye(4), y)


@pytest.mark.parametrize("chain", [False, True])
def test_two_thousand_classes(chain):
    X, y = blobs(2000, 1 if chain else 3, 12, spread=0.1)
    hierarchy = 0
    for label in range(1, 2000):
        hierarchy = [label, hierarchy]
    settings = {"hierarchy": hierarchy, "kernel": "linear"} if chain else {}
    model = SDTClassifier(C=100, **settings).fit(X, y)
    assert model.score(X[::20], y[::20]) > 0.7
    assert model.export_text().count("\n") == 3998
    assert model.decision_path(X[:1]).nnz > (1000 if chain else 3)


@each_kind
def test_threads_and_neighbours_change_nothing(data, kernel):
    X, y = data(6, 300)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda n: probabilities(kernel, X, y, X, n_jobs=n), [1, 2, 5]))
    np.testing.assert_array_equal(found[1:], [found[0]] * 2)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_the_fit_and_its_threads(n_jobs):
    SDTClassifier().fit(*blobs(3, 500))
    X, y = blobs(4, 50_000, 30, spread=20.0)  # Would take many minutes.
    before, timer = threading.active_count(), threading.Timer(1.0, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        SDTClassifier(C=1000, n_jobs=n_jobs).fit(X, y)
    timer.join()
    time.sleep(0.01)
    assert threading.active_count() == before
