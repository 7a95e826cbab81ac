"""One small model of each kind. Run this file to add the current format to modelfile/released."""

import contextlib
import json
import pickle
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.metrics.pairwise import laplacian_kernel

import svmtree
from samples import JOBS, as_dense, birds, blobs, documents, repeat_visits
from svmtree import MaxMarginClustering, SDTClassifier, SDTClassifierCV, TableClassifier, baselines
from svmtree._tuning import search
from svmtree._utils.archive import VERSION
from tiny_encoder import write_encoder

RELEASED = Path(__file__).parent / "modelfile" / "released"


def table():
    columns = birds(6)
    return columns, columns.pop("species")


def columns(*names):
    def data():
        X, y = table()
        return {name: X[name] for name in names}, y

    return data


def gram():
    X, y = blobs(3, 8)
    return X @ X.T, y


def counts():
    X, y = documents(3, 8, 200)
    return (4 * X).ceil(), y


def patches():
    """The root's sides are far apart, and the next nodes need narrow kernels."""
    X, y = np.random.default_rng(0).random((600, 2)), np.arange(600) % 2
    return X + 3 * y[:, None], 2 * y + (X * 3).astype(int).sum(1) % 2


def skewed():
    X, y = blobs(2, 60, spread=3.0)
    return X[:72], y[:72]


def prices(n_rows=240):
    """The first column's exact value gives the class, and its size says nothing."""
    rng = np.random.default_rng(0)
    codes = rng.integers(60, size=n_rows)
    X = np.column_stack([codes * 0.37, rng.normal(size=(n_rows, 2))])
    return X, np.random.default_rng(1).integers(3, size=60)[codes]


def visits(*names):
    """Sources with several rows each, in turn, and a column for each of `names`."""

    def data():
        X, y, sources = repeat_visits(40)
        days = np.datetime64("2024-01-01") + np.arange(y.size)
        further = {"patient": [f"p{source}" for source in sources], "day": list(map(str, days))}
        return X.to_dict("list") | {name: further[name] for name in names}, y

    return data


def repeats():
    """The labels are noise, on which copies agree."""
    rng = np.random.default_rng(0)
    rows = rng.integers(60, size=150)
    return rng.normal(size=(60, 3))[rows], rng.integers(3, size=60)[rows]


def dense():
    return blobs(4, 8)


def text():
    return documents(3, 8, 200)


def probabilities(model, X):
    """Also of a clusterer, for which only its predictor offers them."""
    return model.predictor_.predict_proba(X)


KINDS = {
    "rbf": (SDTClassifier(hierarchy=[0, [1, 2, 3]], class_weight={1: 2.0}), dense),
    "poly-path": (SDTClassifier(kernel="poly", coef0=1, decision="path"), dense),
    "linear-greedy": (SDTClassifier(kernel="linear", decision="greedy"), dense),
    "sparse-linear": (SDTClassifier(kernel="linear"), text),
    "sparse-laplacian": (SDTClassifier(kernel="laplacian"), text),
    "precomputed": (SDTClassifier(kernel="precomputed"), gram),
    "whitened": (SDTClassifierCV(metrics="whiten", kernels="laplacian", Cs=[1, 4]), dense),
    "tfidf": (SDTClassifierCV(metrics="tfidf", kernels="linear", Cs=1), counts),
    "node-kernels": (
        SDTClassifierCV(
            node_kernels=True,
            metrics="uniform",
            kernels="rbf",
            Cs=4,
            gammas=4,
            cv=2,
            decision="path",
        ),
        patches,
    ),
    "landmarks": (SDTClassifierCV(kernels="rbf", Cs=1, gammas=0.1, n_landmarks=6), dense),
    "clusters": (MaxMarginClustering(3), dense),
    "table": (TableClassifier(SDTClassifierCV(kernels="rbf", Cs=1, gammas=0.1)), table),
    "indexed": (TableClassifier(SDTClassifier(kernel="linear")), text),
    "rbf-greedy": (SDTClassifier(decision="greedy"), dense),
    "laplacian-pairs": (SDTClassifier(kernel="laplacian"), lambda: blobs(10, 8, 2)),
    "linear-pairs": (SDTClassifier(kernel="linear"), dense),
    "two-classes": (SDTClassifier(), lambda: blobs(2, 8)),
    "fixed-landmarks": (SDTClassifier(n_landmarks=6), dense),
    "tuned": (SDTClassifierCV(cv=2), dense),
    "warp": (SDTClassifierCV(metrics="warp", kernels="laplacian", Cs=1, cv=2), dense),
    "offsets": (SDTClassifierCV(kernels="rbf", Cs=1, cv=2, scoring="balanced_accuracy"), skewed),
    "exact-values": (SDTClassifierCV(metrics="warp", kernels="laplacian", Cs=1, cv=2), prices),
    "table-warped": (
        TableClassifier(SDTClassifierCV(metrics="warp", Cs=1, cv=2, kernels="laplacian")),
        table,
    ),
    "boosted": (SDTClassifier(kernel="boosted"), dense),
    "table-boosted": (TableClassifier(SDTClassifierCV(kernels="boosted", cv=2)), table),
    "table-of-sources": (TableClassifier(SDTClassifierCV(kernels="rbf")), visits("patient")),
    "table-of-dates": (TableClassifier(SDTClassifierCV(kernels="rbf")), visits("day")),
    "table-in-order": (TableClassifier(SDTClassifierCV(kernels="rbf")), visits()),
    "votes": (SDTClassifierCV(kernels="linear", Cs=1), repeats),
    "table-of-text": (TableClassifier(SDTClassifier(kernel="linear")), columns("notes")),
    "table-with-gaps": (TableClassifier(SDTClassifier()), columns("wing", "mass")),
    "table-without-text": (TableClassifier(SDTClassifier()), columns("mass", "site", "seen")),
}
# These have no model file, and are kept only as pickles.
PICKLED_KINDS = {
    "callable": (SDTClassifier(kernel=laplacian_kernel), dense),
    **{name: (getattr(baselines, name)(), dense) for name in baselines.__all__},
}


def record_with_encoder(folder):
    """The encoder's folder is gone afterwards, so the fixture also shows that the file is whole."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        encoder = write_encoder(Path("tiny-encoder"))
        model = TableClassifier(SDTClassifierCV(Cs=4, cv=2), encoder=str(encoder))
        record(folder, "encoder", model, columns("notes", "mass"))


def record_with_cells(folder):
    """Only a large table gets cells, so a small one is passed off as large."""
    X = np.random.default_rng(0).random((500, 2))
    with mock.patch.object(search, "needs_cells", return_value=True):
        record(folder, "cells", model := SDTClassifierCV(), lambda: (X, (4 * X.sum(1) % 3) // 1))
    assert model.predictor_.ensemble.n_stored_rows


def record_with_derived_columns(folder):
    """Its label shows only in a ratio and in exact values, and one miss costs more."""
    rng = np.random.default_rng(0)
    u, v = rng.lognormal(0, 1, (2, 1500))
    codes = rng.integers(150, size=1500)
    X = {"u": u.tolist(), "v": v.tolist(), "price": (1.25 * codes).tolist()}
    y = (u > v) + 2 * (codes * 7919 % 11 < 4)
    model = TableClassifier(SDTClassifierCV(kernels="boosted"), costs={0: 3})
    record(folder, "derived", model, lambda: (X, y))
    assert len(model.predictor_.ensemble.leader.pipeline.steps) == 3


def record_with_additive_nodes(folder):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = X[:, 0] + np.random.default_rng(1).logistic(size=400) > 0
    record(folder, "additive", model := TableClassifier(), lambda: (X, y))
    assert any(m.model.functions.linear for m in model.predictor_.ensemble.members)


def record_with_codes(folder):
    """It has a code list, centroids, and a correction that its tree cannot learn."""
    model = TableClassifier(SDTClassifierCV(Cs=0.01), codes=JOBS)
    texts = ["bread baker", "ward nurse", "bus driver", JOBS["111"]]
    marks = {"corrected": np.arange(4) == 3}
    record(folder, "codes", model, lambda: ({"job": texts}, ["111", "211", "311", "212"]), **marks)
    assert model.predictor_.ensemble.corrections


def record(folder, name, model, data, **options):
    """Write the model as a file and as a pickle, with some rows and its answers to them."""
    X, y = data()
    model.fit(X, y, **options)
    if name not in PICKLED_KINDS:
        svmtree.save(model, folder / f"{name}.model")
    if isinstance(X, dict):
        rows = {column: cells[:6] for column, cells in X.items()}
    else:
        rows = as_dense(X)[::-1][:: len(y) // 4].tolist()
    answers = {"X": rows, "labels": model.predict(rows).tolist()}
    if name in baselines.__all__:
        answers["scores"] = model.decision_function(rows).tolist()
    else:
        answers["p"] = probabilities(model, rows).tolist()
    (folder / f"{name}.json").write_text(json.dumps(answers) + "\n")
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))


if __name__ == "__main__":
    (folder := RELEASED / f"format-{VERSION}").mkdir(parents=True)
    for name, kind in (KINDS | PICKLED_KINDS).items():
        record(folder, name, *kind)
    record_with_encoder(folder)
    record_with_cells(folder)
    record_with_derived_columns(folder)
    record_with_additive_nodes(folder)
    record_with_codes(folder)
