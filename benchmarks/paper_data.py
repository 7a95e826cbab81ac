"""The data of the paper's experiments: from a folder, or else through scikit-learn's fetchers."""

import numpy as np
from sklearn.datasets import fetch_20newsgroups, fetch_openml
from sklearn.model_selection import train_test_split

import suites

SATIMAGE_TRAINING_ROWS = 4435


def uci(folder, name):
    """Features, labels, and the fixed split of a set that has one."""
    X, y = _fetched(name) if folder is None else _read(folder, name)
    if name != "satimage":
        return X, y, None
    return X, y, [np.split(np.arange(y.size), [SATIMAGE_TRAINING_ROWS])]


def _read(folder, name):
    stems = {"vowel": ["vowel.train"], "satimage": ["satimage.train", "satimage.test"]}
    parts = [suites.read(stem, folder) for stem in stems.get(name, [name])]
    return map(np.concatenate, zip(*parts, strict=True))


def _fetched(name):
    found = fetch_openml(name, version=2 if name == "vowel" else 1, as_frame=True)
    rows = slice(528 if name == "vowel" else None)  # The training speakers come first.
    return found.data.select_dtypes("number").to_numpy(float)[rows], found.target.to_numpy(str)[
        rows
    ]


def images(folder):
    """25 classes of Corel photos, drawn at random."""
    if folder is None:
        raise FileNotFoundError("scikit-learn cannot fetch corel5k")
    parts = [suites.read(f"corel5k.{part}", folder) for part in ("train", "test")]
    X, y = map(np.concatenate, zip(*parts, strict=True))
    labels, counts = np.unique(y, return_counts=True)
    kept = np.isin(y, np.random.default_rng(0).choice(labels[counts == 100], 25, replace=False))
    return X[kept], y[kept]


def text(folder):
    """2,000 newsgroup posts without their headers, which would give the label away."""
    if folder is None:
        found = fetch_20newsgroups(subset="all")
        posts, _, y, _ = train_test_split(
            found.data, found.target, train_size=2000, stratify=found.target, random_state=0
        )
    else:
        posts, y = suites.read("mini_newsgroups", folder)
    return np.array([post.partition("\n\n")[2] for post in posts], object), y
