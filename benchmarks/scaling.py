"""Measure landmarks and Dask, and write their tables."""

import argparse
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from sklearn.datasets import make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import measures
import suites
from recording import Results, figure, publish, seconds, table
from svmtree import SDTClassifier

PAGE = "scaling.md"
LANDMARKS, TEST_ROWS = 1000, 20_000
MODELS = {
    "landmarks": lambda: SDTClassifier(n_landmarks=LANDMARKS),
    "exact": SDTClassifier,
    "Nystroem + LinearSVC": lambda: make_pipeline(
        Nystroem(n_components=LANDMARKS, random_state=0), LinearSVC(dual=True)
    ),
}
RUNS = {
    100_000: ["landmarks", "exact", "Nystroem + LinearSVC"],
    1_000_000: ["landmarks"],
}
WORKER_BYTES, PARTS, PART_ROWS, PART_WIDTH = 1_200_000_000, 40, 50_000, 100


def generated(n_rows):
    """100 overlapping classes, each of three separate Gaussian clouds, in 50 features."""
    shape = {"n_informative": 20, "n_redundant": 10, "n_classes": 100, "n_clusters_per_class": 3}
    X, y = make_classification(max(RUNS) + TEST_ROWS, 50, class_sep=2, random_state=0, **shape)
    X -= X.mean(0)
    X /= X.std(0)
    return suites.Split(X[:n_rows], y[:n_rows], X[-TEST_ROWS:], y[-TEST_ROWS:])


def large_fit(n_rows, label):
    data, model = generated(n_rows), MODELS[label]()
    model.fit(data.X[:3000], data.y[:3000] % 3)  # Loads the code.
    found = {}
    memory = measures.memory_of(
        lambda: found.update(fit=seconds(lambda: model.fit(data.X, data.y)))
    )
    return found | memory | {"accuracy": 100 * model.score(data.X_test, data.y_test)}


def large_table(results):
    rows = []
    for n_rows, labels in RUNS.items():
        for label in labels:
            each = results.get(
                f"{n_rows} {label}", measures.in_new_process, large_fit, n_rows, label
            )
            costs = each["fit"], each["process"] and each["process"] / 2**30
            rows.append([f"{n_rows:,}", label, f"{each['accuracy']:.1f}", *map(figure, costs)])
    publish(PAGE, "large", table(["rows", "model", "accuracy %", "fit s", "peak GiB"], rows, 2))


def against_exact(name):
    data = suites.load(name)
    models = (SDTClassifier(C=10, n_landmarks=n).fit(data.X, data.y) for n in (LANDMARKS, None))
    return [100 * model.score(data.X_test, data.y_test) for model in models]


def accuracy_table(results):
    found = {name: results.get(name, against_exact, name) for name in ("letter", "shuttle", "usps")}
    rows = [[name, *(f"{value:.2f}" for value in pair)] for name, pair in found.items()]
    publish(PAGE, "accuracy", table(["set", "1,000 landmarks %", "exact %"], rows))


def part(seed):
    """Ten classes of two clouds each. The clouds follow from the row numbers."""
    centres = np.random.default_rng(0).normal(size=(20, PART_WIDTH)) * 0.35
    noise = np.random.default_rng([1, seed]).normal(size=(PART_ROWS, PART_WIDTH))
    return centres[np.arange(PART_ROWS) % 20] + noise


def partitioned_fit(kernel):
    shape = {"chunks": (PART_ROWS, PART_WIDTH), "new_axis": 1, "meta": np.empty((0, 0))}
    X = da.arange(PARTS, chunks=1).map_blocks(lambda k: part(int(k[0])), **shape)
    y, model = np.arange(X.shape[0]) % 10, SDTClassifier(kernel=kernel, n_landmarks=300)
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": WORKER_BYTES}
    with (
        LocalCluster(dashboard_address=None, **loopback, **workers) as cluster,
        Client(cluster) as client,
    ):
        before, start = client.nthreads(), time.perf_counter()
        model.fit(X, y)
        found = {"fit": time.perf_counter() - start, "lost": len(before.keys() - client.nthreads())}
    return found | {"accuracy": 100 * model.score(part(PARTS), y[:PART_ROWS]), "bytes": X.nbytes}


def cluster_table(results):
    rows = []
    for kernel, label in (("rbf", "300 landmarks"), ("linear", "linear")):
        each = results.get(f"partitioned {kernel}", partitioned_fit, kernel)
        sizes = (figure(size / 1e9) for size in (each["bytes"], WORKER_BYTES))
        rows.append([label, *sizes, each["lost"], f"{each['accuracy']:.1f}", figure(each["fit"])])
    header = ["nodes", "data GB", "limit of a worker GB", "workers lost", "accuracy %", "fit s"]
    publish(PAGE, "cluster", table(header, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("scaling", fresh=not parser.parse_args().resume)
    for section in (accuracy_table, cluster_table, large_table):
        section(kept)
