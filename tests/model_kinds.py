"""One small model of each kind. Run this file to add the current format to modelfile/released."""

import json
from pathlib import Path

import numpy as np

import svmtree
from samples import as_dense, birds, blobs, documents
from svmtree import MaxMarginClustering, SDTClassifier, SDTClassifierCV, TableClassifier
from svmtree._modelfile.archive import VERSION

RELEASED = Path(__file__).parent / "modelfile" / "released"


def table():
    columns = birds(6)
    return columns, columns.pop("species")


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


def dense():
    return blobs(4, 8)


def text():
    return documents(3, 8, 200)


def probabilities(model, X):
    """Also of a clusterer, for which only `svmtree predict` offers them."""
    return model._answers(X, model._model.probabilities)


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
}

if __name__ == "__main__":
    (folder := RELEASED / f"format-{VERSION}").mkdir(parents=True)
    for name, (model, data) in KINDS.items():
        X, y = data()
        svmtree.save(model.fit(X, y), folder / f"{name}.model")
        rows = (
            {k: v[:6] for k, v in X.items()}
            if isinstance(X, dict)
            else as_dense(X)[::-1][:: len(y) // 4].tolist()
        )
        answers = {
            "X": rows,
            "labels": model.predict(rows).tolist(),
            "p": probabilities(model, rows).tolist(),
        }
        (folder / f"{name}.json").write_text(json.dumps(answers) + "\n")
