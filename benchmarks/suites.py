"""The benchmark data sets, prepared as docs/performance.md describes."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

DENSE = ("satimage", "pendigits", "usps", "letter", "shuttle", "corel5k", "leaves100")
TEXT = ("20news", "banking77", "clinc150")
SMALL = ("iris", "glass", "vowel", "vehicle", "segment")
TABLES = [
    *("annealing", "bank", "car", "cardiotocography", "characters", "cnae9", "contraceptive"),
    *("mfeat-fourier", "nursery", "page-blocks", "semeion", "spambase", "theorem", "thyroid"),
    *("wall-robot", "yeast"),
]
MANY_CLASSES = "omniglot64"

FOLDER = Path(os.environ.get("SVMTREE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Split:
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def read(stem, folder=FOLDER):
    """The inputs and labels of the file whose name starts with `stem`."""
    paths = sorted([*folder.glob(f"{stem}.csv*"), *folder.glob(f"{stem}.jsonl*")])
    if not paths:
        raise FileNotFoundError(f"no {stem} in {folder}; set SVMTREE_DATA to the data folder")
    if ".jsonl" in paths[0].suffixes:
        table = pd.read_json(paths[0], lines=True, dtype=False)
        return table["text"].tolist(), table["class"].to_numpy(str)
    table = pd.read_csv(paths[0], keep_default_na=False)
    features = np.ascontiguousarray(table.drop(columns="class"), dtype=float)
    return features, table["class"].to_numpy(str)


def small(name):
    """A set of the small suite, unscaled and whole: it is judged by cross-validation."""
    return read("vowel.train" if name == "vowel" else name)


def texts(name):
    """A set of raw texts with fixed test rows."""
    return Split(*read(f"{name}.train"), *read(f"{name}.test"))


def load(name, scaled=True):
    """A set with fixed test rows. Labels become integers, which no contender pays to sort."""
    (X, y), (X_test, y_test) = read(f"{name}.train"), read(f"{name}.test")
    if name in TEXT:
        words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 1 if name == "20news" else 2))
        X, X_test = words.fit_transform(X), words.transform(X_test)
    elif scaled and name != MANY_CLASSES:
        scaler = StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    _, codes = np.unique(np.concatenate([y, y_test]), return_inverse=True)
    return Split(X, codes[: len(y)], X_test, codes[len(y) :])


def raw_table(stem):
    """A table with fixed test rows, as pandas reads it."""
    parts = []
    for part in ("train", "test"):
        rows = pd.read_csv(next(FOLDER.glob(f"{stem}.{part}.csv*")), low_memory=False)
        parts += [rows.drop(columns="class"), rows["class"].to_numpy(str)]
    return Split(*parts)


def settings(name):
    """The parameters that we and the peer both get."""
    return {"kernel": "linear", "C": 1.0} if name in TEXT else {"kernel": "rbf", "C": 10.0}
