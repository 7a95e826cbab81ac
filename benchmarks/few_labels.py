"""Measure clustering and active learning, and write the tables of docs/few-labels.md."""

import argparse
import warnings

import matplotlib.pyplot as plt
import numpy as np
from joblib import Parallel, delayed
from sklearn.cluster import AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import suites
from recording import Results, figure, publish, save_chart, seconds, table
from svmtree import MaxMarginClustering, SDTClassifier, active

PAGE = "few-labels.md"
SEEDS = range(5)
CLUSTERED = ("iris", "segment", "satimage", "pendigits", "usps")
GROUPED_SHARE, GROUP_SIZE = 0.1, 5
TAUGHT = ("pendigits", "letter", "banking77")
BATCH, BUDGET = 100, 2000


def same_class_groups(y, seed):
    rows = np.random.default_rng(seed).permutation(y.size)[: int(GROUPED_SHARE * y.size)]
    groups = np.full(y.size, None)
    for label in np.unique(y):
        own = rows[y[rows] == label]
        groups[own] = [f"{label}/{k // GROUP_SIZE}" for k in range(own.size)]
    return groups


CLUSTERERS = {
    "svmtree": lambda k, seed: MaxMarginClustering(k, random_state=seed),
    "with groups": lambda k, seed: MaxMarginClustering(k, random_state=seed),
    "k-means": lambda k, seed: KMeans(k, n_init=10, random_state=seed),
    "Ward": lambda k, _: AgglomerativeClustering(k),
    "spectral": lambda k, seed: SpectralClustering(
        k, affinity="nearest_neighbors", random_state=seed
    ),
}


def agreement(name, method):
    X, y = suites.read(name if name in suites.SMALL else f"{name}.train")
    found = []
    for seed in SEEDS[: 1 if method == "Ward" else None]:
        hints = {"groups": same_class_groups(y, seed)} if method == "with groups" else {}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # A graph in pieces.
            labels = CLUSTERERS[method](np.unique(y).size, seed).fit_predict(scale(X), **hints)
        found.append(adjusted_rand_score(y, labels))
    return np.mean(found)


def clustering_seconds(name):
    data = suites.load(name)
    X, model = (
        np.vstack([data.X, data.X_test])[:10_000],
        MaxMarginClustering(np.unique(data.y).size),
    )
    model.fit(X[:1000])
    return seconds(lambda: model.fit(X))


def clustering_tables(results):
    found = [[results.get(f"{n} {m}", agreement, n, m) for m in CLUSTERERS] for n in CLUSTERED]
    named = zip([*CLUSTERED, "mean"], [*found, np.mean(found, 0)], strict=True)
    rows = [[name, *(f"{value:.3f}" for value in row)] for name, row in named]
    publish(PAGE, "clustering", table(["set", *CLUSTERERS], rows))
    times = [
        [n, figure(results.get(f"time {n}", clustering_seconds, n))]
        for n in ("pendigits", "letter")
    ]
    publish(PAGE, "clustering time", table(["10,000 rows of", "seconds"], times))


def smallest_margins(model, X, _):
    second, first = np.sort(model.predict_proba(X), 1)[:, -2:].T
    return (first - second).argsort()[:BATCH]


PICKERS = {
    "svmtree": lambda model, X, _: active.suggest(model, X, BATCH),
    "top-two margin": smallest_margins,
    "random": lambda _, X, rng: rng.permutation(X.shape[0])[:BATCH],
}


def curve(name, picker, seed):
    """Test accuracy after each batch. The first is random, and the same for every picker."""
    data, rng = suites.load(name), np.random.default_rng(seed)
    labelled, accuracies = rng.permutation(data.y.size)[:BATCH], []
    while labelled.size <= BUDGET:
        model = SDTClassifier(**suites.settings(name)).fit(data.X[labelled], data.y[labelled])
        accuracies.append(100 * model.score(data.X_test, data.y_test))
        pool = np.setdiff1d(np.arange(data.y.size), labelled)
        labelled = np.append(labelled, pool[PICKERS[picker](model, data.X[pool], rng)])
    return accuracies


def mean_curve(name, picker):
    return np.mean(Parallel(-1)(delayed(curve)(name, picker, seed) for seed in SEEDS), 0).tolist()


def active_table(results):
    chart, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
    counts, rows = np.arange(BATCH, BUDGET + 1, BATCH), []
    for ax, name in zip(axes, TAUGHT, strict=True):
        curves = {
            p: np.array(results.get(f"curve {name} {p}", mean_curve, name, p)) for p in PICKERS
        }
        for picker, found in curves.items():
            ax.plot(counts, found, label=picker)
            needed = counts[found >= curves["random"][-1]][:1]
            figures = (f"{value:.2f}" for value in (found[1:].mean(), found[-1]))
            rows.append(
                [name * (picker == "svmtree"), picker, *figures, *(needed.tolist() or ["more"])]
            )
        ax.set(title=name, xlabel="labels", ylim=(curves["random"][2] - 1, None))
    axes[0].set_ylabel("test accuracy, %")
    axes[0].legend()
    save_chart(chart, "active.png")
    header = ["set", "picks by", "mean %", "at 2,000 %", "labels to match random's 2,000"]
    publish(PAGE, "active", table(header, rows, 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("few-labels", fresh=not parser.parse_args().resume)
    clustering_tables(kept)
    active_table(kept)
