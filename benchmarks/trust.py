"""Measure sets, selective answers, novelty and suspect labels."""

import argparse
import copy
import functools
import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import suites
import text
from recording import Results, publish, table
from svmtree import TableClassifier, explain

PAGE = "trust.md"
NAMES = ["banking77", "letter", "coding/naics", "characters", "spambase", "page-blocks"]
TEXTS = ("banking77", "coding/naics")


@functools.cache
def load(name):
    if name in TEXTS:
        data = suites.texts(name)
        return suites.Split(
            np.array(data.X, object), data.y, np.array(data.X_test, object), data.y_test
        )
    data = suites.load(name) if name == "letter" else suites.raw_table(f"tables/{name}")
    return suites.Split(*map(np.asarray, (data.X, data.y, data.X_test, data.y_test)))


@functools.cache
def fitted(name):
    return TableClassifier().fit(load(name).X, load(name).y)


def peer_features(name):
    data = load(name)
    step = (
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2))
        if name in TEXTS
        else StandardScaler()
    )
    return step.fit_transform(data.X), step.transform(data.X_test)


def halves(name):
    """Yield the model calibrated on half of the test rows, with both halves."""
    data = load(name)
    for seed in range(20):
        first, second = np.array_split(np.random.default_rng(seed).permutation(data.y_test.size), 2)
        yield (
            copy.copy(fitted(name).predictor_).calibrate(data.X_test[first], data.y_test[first]),
            first,
            second,
        )


def sets_measured(name):
    from mapie.classification import SplitConformalClassifier

    data, (X, X_test), levels = load(name), peer_features(name), [0.9, 0.99]
    peer = LinearSVC() if name in TEXTS else SVC(C=10)
    peer = CalibratedClassifierCV(
        peer, method="temperature", cv=CoveringFolds(), ensemble=False
    ).fit(X, data.y)

    peer, rows = KnownAnswers(peer.classes_, peer.predict_proba(X_test)), np.c_[: data.y_test.size]

    def judge(model, rows, level):
        sets = model.predict_set(data.X_test[rows], level)
        hits = [label in each for label, each in zip(data.y_test[rows], sets, strict=True)]
        return 100 * np.mean(hits), np.mean(list(map(len, sets)))

    found = []
    for model, first, second in halves(name):
        wrapped = SplitConformalClassifier(peer, levels).conformalize(
            rows[first], data.y_test[first]
        )
        sizes = wrapped.predict_set(rows[second])[1].sum(1).mean(0)
        found.append(
            [
                [*judge(model, second, level), size]
                for level, size in zip(levels, sizes, strict=True)
            ]
        )
    after_fit = [judge(fitted(name), slice(None), level)[0] for level in levels]
    return np.column_stack([levels, after_fit, np.mean(found, 0)]).tolist()


class KnownAnswers(ClassifierMixin, BaseEstimator):
    """A fitted peer's answers by row number, since MAPIE takes no sparse matrix."""

    def __init__(self, classes, probabilities):
        self.classes_ = self.classes = classes
        self.probabilities = probabilities

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return self.probabilities[X[:, 0].astype(int)]

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(1)]


class CoveringFolds:
    """Three folds that each train on every class, however few rows it has."""

    def get_n_splits(self, X=None, y=None, groups=None):
        return 3

    def split(self, X, y, groups=None):
        firsts = np.unique(y, return_index=True)[1]
        for train, test in KFold(3, shuffle=True, random_state=0).split(y):
            yield np.union1d(train, firsts[~np.isin(y[firsts], y[train])]), test


def sets(results):
    rows = [
        [
            name.split("/")[-1],
            f"{level:.0%}",
            f"{fit:.1f}",
            f"{calibrated:.1f}",
            f"{size:.2f}",
            f"{peer:.2f}",
        ]
        for name in NAMES
        for level, fit, calibrated, size, peer in results.get(f"{name} sets", sets_measured, name)
    ]
    header = [
        "set",
        "asked",
        "covered after `fit` %",
        "after `calibrate` %",
        "labels in a set",
        "MAPIE's",
    ]
    return table(header, rows)


def selective_measured(name, precision, with_parents):
    data, parents, found = load(name), None, []
    if with_parents:
        rows = pd.read_json(next(suites.FOLDER.glob(f"{name}.train.*")), lines=True, dtype=False)
        parents = dict(zip(rows["class"], rows["path"], strict=True))
    for model, _, second in halves(name):
        answers = model.predict_selective(data.X_test[second], precision, parents)
        pairs = zip(answers, data.y_test[second], strict=True)
        right = [a == y or a in (parents or {}).get(y, ()) for a, y in pairs if a is not None]
        found.append([100 * len(right) / second.size, sum(right) >= precision * len(right)])
    return [np.mean(found, 0)[0], np.sum(found, 0)[1]]


def selective(results):
    rows = []
    for name, nested in [*((name, False) for name in NAMES), (NAMES[2], True)]:
        found = (
            results.get(f"{name} {p} {nested}", selective_measured, name, p, nested)
            for p in (0.9, 0.95, 0.98)
        )
        rows.append(
            [
                name.split("/")[-1] + ", with parents" * nested,
                *(f"{a:.0f}% ({b:.0f})" for a, b in found),
            ]
        )
    return table(["set", "at 90%", "at 95%", "at 98%"], rows)


def off_topic(encoder):
    data, strange = suites.texts("clinc150"), suites.read("short/clinc-oos.test")[0]
    model = TableClassifier(encoder=encoder).fit(data.X, data.y)
    usual, X = np.arange(len(data.X_test) + len(strange)) < len(data.X_test), data.X_test + strange
    return [
        roc_auc_score(usual, s) for s in (model.score_samples(X), model.predict_proba(X).max(1))
    ]


def unseen_letters():
    data, found = load("letter"), []
    for seed in range(5):
        left_out = np.random.default_rng(seed).choice(26, 3, replace=False)
        rows = ~np.isin(data.y, left_out)
        model = TableClassifier().fit(data.X[rows], data.y[rows])
        distances = (
            NearestNeighbors(n_neighbors=3).fit(data.X[rows]).kneighbors(data.X_test)[0].mean(1)
        )
        scores = (
            model.score_samples(data.X_test),
            model.predict_proba(data.X_test).max(1),
            -distances,
        )
        found.append([roc_auc_score(~np.isin(data.y_test, left_out), each) for each in scores])
    return np.mean(found, 0).tolist()


def flipped_labels(name):
    from cleanlab.rank import get_label_quality_scores

    data, rng = load(name), np.random.default_rng(0)
    classes, y = np.unique(data.y, return_inverse=True)
    flipped = rng.random(y.size) < 0.05
    y = (y + flipped * rng.integers(1, classes.size, y.size)) % classes.size
    ours, y = np.zeros(y.size), np.unique(y, return_inverse=True)[1]
    rows = [each["row"] for each in explain.suspect_labels(TableClassifier(), data.X, y)]
    ours[rows] = np.arange(len(rows), 0, -1)
    X = peer_features(name)[0]
    X = X[:, np.flatnonzero((X != 0).sum(0) > 2)]  # Rarer terms only slow the peer.
    peer = LogisticRegression(C=10 if name in TEXTS else 1)
    p = cross_val_predict(
        peer, X, y, cv=KFold(5, shuffle=True, random_state=0), method="predict_proba"
    )
    return [average_precision_score(flipped, s) for s in (ours, -get_label_quality_scores(y, p))]


def doubts(results):
    letters = results.get("letters", unseen_letters)
    rows = [
        [
            "clinc150, off-topic texts",
            "top probability",
            *results.get("off-topic", off_topic, None),
        ],
        [
            "the same, with the encoder",
            "top probability",
            *results.get("encoder", off_topic, text.ENCODER),
        ],
        ["letter, three classes left out", "top probability", *letters[:2]],
        ["the same", "distance to three neighbours", *letters[::2]],
    ]
    for name in NAMES:
        found = results.get(f"{name} flipped", flipped_labels, name)
        rows.append([f"{name.split('/')[-1]}, wrong labels", "cleanlab", *found])
    return table(
        ["task", "peer", "svmtree", "the peer"],
        [[a, b, f"{c:.3f}", f"{d:.3f}"] for a, b, c, d in rows],
        2,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("trust", fresh=not parser.parse_args().resume)
    warnings.simplefilter("ignore")
    for block in (selective, sets, doubts):
        publish(PAGE, block.__name__, block(kept))
