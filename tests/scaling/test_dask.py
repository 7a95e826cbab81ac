import os
import signal
import socket
import threading
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.svm import LinearSVC

import svmtree
from model_kinds import KINDS
from samples import birds, documents, patchwork
from svmtree import MaxMarginClustering, SDTClassifier, SDTClassifierCV, TableClassifier, explain
from svmtree._tuning import search
from svmtree._utils.dask import cluster as cluster_client

pytestmark = [pytest.mark.usefixtures("small_sample"), pytest.mark.xdist_group("cluster")]
X, Y = patchwork(3000)
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
LOOPBACK["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # For its health check alone.


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


def tasks_run(cluster):
    return sum(prefix.state_counts["memory"] for prefix in cluster.scheduler.task_prefixes.values())


@pytest.mark.parametrize(
    "model",
    [
        SDTClassifier(random_state=3),
        SDTClassifier(kernel="linear", split="cccp"),
        SDTClassifier(n_landmarks=30),
        SDTClassifierCV(metrics="uniform", cv=2, Cs=[1, 4], scoring="f1_macro"),
        SDTClassifierCV(metrics="uniform", kernels="rbf", gammas=1, Cs=1, cv=2, node_kernels=True),
    ],
    ids=["exact", "cccp", "landmarks", "tuned", "node kernels"],
)
def test_the_cluster_gives_the_local_model(cluster, model):
    before = tasks_run(cluster)
    remote = clone(model).set_params(scheduler=cluster.scheduler_address).fit(X, Y)
    assert tasks_run(cluster) > before + 8
    np.testing.assert_array_equal(remote.predict_proba(X), clone(model).fit(X, Y).predict_proba(X))


def test_boosted_nodes_and_cells_run_on_the_cluster(cluster, monkeypatch):
    monkeypatch.setattr(search, "needs_cells", lambda n_rows, errors: True)
    before = tasks_run(cluster)
    remote = SDTClassifierCV(scheduler=cluster.scheduler_address).fit(X, Y)
    assert tasks_run(cluster) > before + 8
    local = SDTClassifierCV().fit(X, Y)
    np.testing.assert_array_equal(remote.predict_proba(X), local.predict_proba(X))


def test_the_rows_are_sent_once(cluster, monkeypatch):
    sent, wide = [], np.tile(X, 4)
    submit = Client.submit
    monkeypatch.setattr(Client, "submit", lambda *a, **k: sent.extend(a[2:]) or submit(*a, **k))
    SDTClassifier(scheduler=cluster.scheduler_address).fit(wide, Y)
    assert sum(getattr(each, "shape", None) == wide.shape for each in sent) == 1


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("with_client", [False, True])
def test_a_dask_array_is_fitted_in_parts(request, kernel, with_client):
    if with_client:
        request.getfixturevalue("client")
    model = SDTClassifier(kernel=kernel, n_landmarks=30, loss="squared_hinge", tol=1e-6)
    parts = clone(model).fit(da.from_array(X, (700, 2)), da.from_array(Y, 500))
    if kernel == "linear":  # Held whole, it is another solver's work, and another sample's tree.
        model.set_params(hierarchy=parts.hierarchy_, decision="greedy")
        parts = clone(model).fit(da.from_array(X, 700), Y)
    found, expected = (each.decision_function(X) for each in (parts, model.fit(X, Y)))
    assert np.quantile(np.abs(found - expected), 0.99) < 0.01


def test_wide_sparse_partitions_give_linear_svcs_margins():
    rows, y = documents(2, 1500, 6000)
    rows = sp.csr_matrix(rows)
    lazy = da.from_array(rows, (800, -1), asarray=False)
    ours = SDTClassifier(kernel="linear", tol=1e-7).fit(lazy, y)
    theirs = LinearSVC(intercept_scaling=30, tol=1e-8, dual=False).fit(rows, y)
    np.testing.assert_allclose(
        ours.decision_function(rows), theirs.decision_function(rows), atol=0.01
    )


def test_a_data_frame_is_tuned_on_a_sample_and_fitted_in_parts(client):
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abc")).assign(y=Y.astype(str)), 4)
    frame = frame.map_partitions(lambda part: part[part.index // 750 != 1])  # One is left empty.
    model = SDTClassifierCV(kernels="rbf", metrics="uniform", Cs=4, n_landmarks=50)
    model.fit(frame[list("abc")], frame["y"])
    assert model.feature_names_in_.tolist() == list("abc")
    assert svmtree.explain.nodes(model)[0]["rows"] == 2250
    assert model.score(frame[list("abc")], frame["y"]) > 0.7


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SDTClassifier(), "n_landmarks"),
        (SDTClassifierCV(n_landmarks=None), "n_landmarks"),
        (SDTClassifier(kernel="linear", loss="hinge"), "squared hinge"),
        (SDTClassifierCV(cv=[]), "only a number as cv"),
    ],
)
def test_what_would_gather_a_large_collection_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(da.from_array(X, 700), Y)


def test_a_small_collection_gives_the_exact_model():
    found = SDTClassifier().fit(da.from_array(X[:900], 200), Y[:900])
    expected = SDTClassifier().fit(X[:900], Y[:900])
    np.testing.assert_array_equal(found.predict_proba(X), expected.predict_proba(X))
    np.testing.assert_array_equal(found.support_, expected.support_)


def test_a_bad_value_on_a_worker_is_placed(client):
    bad = X.copy()
    bad[2345, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 2345, column 1"):
        SDTClassifier(n_landmarks=10).fit(da.from_array(bad, 700), Y)


def test_prediction_is_lazy_and_by_partition(client):
    model, lazy = SDTClassifier().fit(X, Y.astype(str)), da.from_array(X, (700, 2))
    for method in ("predict", "predict_proba", "decision_function", "predict_top_k"):
        found, expected = getattr(model, method)(lazy), getattr(model, method)(X)
        assert (found.chunks[0], found.shape) == (lazy.chunks[0], expected.shape)
        np.testing.assert_array_equal(found.compute(), expected)
    groups = model.predict_group(lazy).compute()
    assert list(map(list, groups)) == list(map(list, model.predict_group(X)))
    assert (model.decision_path(lazy) != model.decision_path(X)).nnz == 0


def test_raw_tables_and_clusters_predict_by_partition():
    frame = pd.DataFrame(birds())
    table = TableClassifier(SDTClassifier()).fit(frame.drop(columns="species"), frame["species"])
    assert (
        table.predict(dd.from_pandas(frame, 3)).compute().tolist() == table.predict(frame).tolist()
    )
    clusters = MaxMarginClustering(3).fit(X[:300])
    np.testing.assert_array_equal(clusters.predict(da.from_array(X, 999)), clusters.predict(X))


def test_the_shell_takes_a_scheduler_and_the_file_forgets_it(shell, cluster):
    pd.DataFrame(birds()).to_csv("birds.csv", index=False)
    before, command = tasks_run(cluster), "train birds.csv --kernel linear --cv 2"
    shell(f"{command} -o remote --scheduler {cluster.scheduler_address}")
    shell(f"{command} -o local")
    assert tasks_run(cluster) > before
    with open("remote", "rb") as remote, open("local", "rb") as local:
        assert remote.read() == local.read()


def test_a_scheduler_that_does_not_answer_is_named(shell, monkeypatch):
    monkeypatch.setattr(cluster_client, "_CONNECT_SECONDS", 1)
    pd.DataFrame(birds()).to_csv("birds.csv", index=False)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        told = shell(f"train birds.csv -o model --scheduler {address}", 1)
    assert told.err == f"svmtree: error: No Dask scheduler answered at {address} within 1 s."


def test_a_cluster_without_workers_is_not_waited_for_forever(monkeypatch):
    monkeypatch.setattr(cluster_client, "_SECONDS_WITHOUT_WORKERS", 1)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as empty,
        pytest.raises(ConnectionError, match="no workers"),
    ):
        SDTClassifier(scheduler=empty.scheduler_address).fit(X, Y)


def test_a_scheduler_that_goes_away_ends_the_fit():
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        address, closer = empty.scheduler_address, threading.Timer(1, empty.close)
        closer.start()
        with pytest.raises(ConnectionError, match="Dask scheduler"):
            SDTClassifier(scheduler=address).fit(X, Y)
        closer.join()


@pytest.mark.parametrize("in_parts", [False, True])
def test_a_worker_may_die_during_the_fit(client, cluster, monkeypatch, in_parts):
    model = SDTClassifier(n_landmarks=30 if in_parts else None)
    expected, waits = model.fit(X, Y).predict(X), []
    pids, wait = client.run(os.getpid), cluster_client.DaskCluster._wait

    def killing(self, futures, watch):
        waits.append(None)
        if len(waits) == (7 if in_parts else 2):
            holders = client.has_what()
            os.kill(pids[max(holders, key=lambda worker: len(holders[worker]))], signal.SIGTERM)
            time.sleep(0.2)
        wait(self, futures, watch)

    monkeypatch.setattr(cluster_client.DaskCluster, "_wait", killing)
    model.set_params(scheduler=cluster.scheduler_address)
    found = model.fit(da.from_array(X, 700) if in_parts else X, Y).predict(X)
    np.testing.assert_array_equal(found, expected)
    assert not set(pids) <= set(client.nthreads())


def test_a_lazy_answer_outlives_a_refit():
    model = SDTClassifier().fit(X[:300], Y[:300])
    lazy, expected = model.predict(da.from_array(X, 999)), model.predict(X)
    model.fit(X[:300, :2], 9 - Y[:300])
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_fits_that_are_tasks_do_not_wait_for_their_own_threads(client, cluster):
    model = SDTClassifier(scheduler=cluster.scheduler_address)
    fits = [client.submit(model.fit, X, Y, pure=False) for _ in range(2)]
    for fit in fits:
        np.testing.assert_array_equal(
            fit.result(120).predict(X), SDTClassifier().fit(X, Y).predict(X)
        )


def test_an_interrupted_wait_cancels_its_tasks(client):
    def interrupt(_):
        raise KeyboardInterrupt

    cluster = cluster_client.DaskCluster(client)
    started = cluster.start(time.sleep, [0.2] * 10)
    with pytest.raises(KeyboardInterrupt):
        cluster.results(started, interrupt)
    assert all(future.cancelled() for future in started)


@pytest.mark.parametrize("model", [SDTClassifier(n_landmarks=40), TableClassifier(SDTClassifier())])
def test_rows_keep_their_labels_when_dask_changes_their_order(model):
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
    # Like a shuffle, this gives another order whenever it is computed.
    lazy = dd.from_pandas(frame, 4).map_partitions(
        lambda part: part.sample(frac=1).reset_index(drop=True)
    )
    shuffled = dd.from_pandas(frame, 4).shuffle("a", ignore_index=True)
    for rows in (lazy, shuffled):
        model.fit(rows[list("abc")], rows["y"])
        assert model.score(frame[list("abc")], Y) > 0.7
        assert model.score(rows[list("abc")], rows["y"]) == model.score(frame[list("abc")], Y)


def test_node_kernels_that_win_on_a_dask_array_are_in_the_model(client):
    model, data = KINDS["node-kernels"]
    rows, y = data()
    model = clone(model).fit(da.from_array(rows, chunks=(200, 2)), y)
    assert model.best_params_["node_kernels"]
    assert len({node["kernel"] for node in explain.nodes(model)}) > 1
