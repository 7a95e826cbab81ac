"""What is measured of svmtree and its peers on one data set."""

import ctypes
import functools
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import contenders
import suites
from recording import seconds, status_bytes, taking_turns
from svmtree import SDTClassifier
from svmtree.datasets import make_planted

RULES = {"svmtree": "runoff", "path": "path", "greedy": "greedy"}
SLOW_PEER_ROWS = 500  # SVC needs minutes for all of omniglot64's test rows.


def speed(name):
    data, large = suites.load(name), name == suites.MANY_CLASSES
    models = {label: contenders.ours(name, rule) for label, rule in RULES.items()}
    models["svmtree"].fit(data.X[::5], data.y[::5]).predict(data.X_test)
    models |= {label: make() for label, make in contenders.peers(name).items()}
    rows = {k: SLOW_PEER_ROWS if large and k not in RULES else data.y_test.size for k in models}
    chosen = np.random.default_rng(0).permutation(data.y_test.size)
    X, y, predictions = data.X_test[chosen], data.y_test[chosen], {}

    def predict(label, probe):
        predictions[label] = models[label].predict(probe)

    fits = {k: functools.partial(m.fit, data.X, data.y) for k, m in models.items()}
    fit = taking_turns(fits, 1 if large else 3)
    alone = {k: getattr(model, "predictor_", model).predict for k, model in models.items()}
    one = taking_turns(
        {k: functools.partial(each, X[:1]) for k, each in alone.items()}, 5 if large else 101
    )
    batches = {k: functools.partial(predict, k, X[: rows[k]]) for k in models}
    batch = taking_turns(batches, 1 if large else 3)
    return {
        label: {
            "accuracy": 100 * np.mean(predictions[label] == y[: rows[label]]),
            "fit": fit[label],
            "predict": batch[label] * y.size / rows[label],
            "one": one[label],
            "size": contenders.size_in_bytes(model),
        }
        for label, model in models.items()
    }


def memory_of(action):
    """The peak of resident memory during the action, and what the action added. Linux only."""
    if sys.platform != "linux":
        action()
        return {"added": None, "process": None}
    ctypes.CDLL(None).malloc_trim(0)  # Or memory freed after loading would hide the action's own.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status_bytes("VmRSS")
    action()
    return {"added": status_bytes("VmHWM") - before, "process": status_bytes("VmHWM")}


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def fit_memory(name, label):
    data, make = suites.load(name), contenders.peers(name).get(label)
    model = make() if make else contenders.ours(name)
    few = np.isin(data.y, data.y[np.linspace(0, data.y.size - 1, 4, dtype=int)])
    model.fit(data.X[few][::3], data.y[few][::3])  # Loads the code, which is not the fit's memory.
    return memory_of(lambda: model.fit(data.X, data.y))


def calibration(name):
    data = suites.load(name)
    model = contenders.ours(name).fit(data.X, data.y)
    p, groups = model.predict_proba(data.X_test), model.predict_group(data.X_test, 0.9)
    bins = np.minimum(p.max(1) * 15, 14).astype(int)
    excess = np.bincount(bins, p.max(1) - (model.classes_[p.argmax(1)] == data.y_test))
    return {
        "log loss": log_loss(data.y_test, p, labels=model.classes_),
        "ece": np.abs(excess).sum() / len(p),
        "held": 100 * np.mean([label in g for label, g in zip(data.y_test, groups, strict=True)]),
        "group size": np.mean([group.size for group in groups]),
    }


def peer_log_loss(name, method):
    data, peer = suites.load(name), next(iter(contenders.peers(name).values()))()
    model = CalibratedClassifierCV(peer, method=method, ensemble=False, n_jobs=-1)
    return log_loss(
        data.y_test, model.fit(data.X, data.y).predict_proba(data.X_test), labels=model.classes_
    )


def linear_accuracy(name):
    data = suites.load(name)
    models = (kind(kernel="linear").fit(data.X, data.y) for kind in (SDTClassifier, SVC))
    return [100 * model.score(data.X_test, data.y_test) for model in models]


def planted(n_classes, width, split):
    model = SDTClassifier(kernel="linear", C=1000, decision="greedy", split=split)
    sets = (make_planted(n_classes, width, random_state=seed) for seed in range(10))
    return [100 * model.fit(X, y).score(X, y) for X, y in sets]


def growth(n_classes, n_rows):
    """Fit times on equal Gaussian classes in 32 dimensions."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = 0.8 * rng.normal(size=(n_classes, 32))[y] + rng.normal(size=(n_rows, 32))
    models = {
        "svmtree": SDTClassifier(C=10),
        "linear nodes": SDTClassifier(kernel="linear", C=0.1, decision="greedy"),
        "SVC": SVC(C=10),
    }
    fits = {label: functools.partial(model.fit, X, y) for label, model in models.items()}
    return taking_turns(fits, 3 if n_rows <= 10_000 else 1)


_FIRST_FIT = """
import time, numpy as np, sklearn.svm
X = np.random.default_rng(0).random((2000, 5))
start = time.perf_counter()
from svmtree import SDTClassifier
fit = lambda: SDTClassifier().fit(X, (5 * X[:, 0]).astype(int)).predict(X)
fit()
first = time.perf_counter()
fit()
print(2 * first - start - time.perf_counter())
"""


def start_up():
    """What importing svmtree and a first fit add to a process that has scikit-learn loaded."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache}
        runs = [
            float(subprocess.check_output([sys.executable, "-c", _FIRST_FIT], env=env))
            for _ in range(6)
        ]
    show_help = functools.partial(
        subprocess.check_output, [sys.executable, "-m", "svmtree", "--help"]
    )
    return {
        "help": np.median([seconds(show_help) for _ in range(5)]),
        "first": runs[0],
        "later": np.median(runs[1:]),
    }


def small_table(name):
    """The median fit times of svmtree and its peers on one standardised table."""
    if name in ("digits", "iris"):
        X, y = (load_digits if name == "digits" else load_iris)(return_X_y=True)
    else:
        data = suites.raw_table(f"tables/{name}")
        X, y = pd.get_dummies(data.X, dtype=float).fillna(0), pd.factorize(data.y)[0]
    X, models = np.ascontiguousarray(scale(X)), {"svmtree": contenders.ours(name)}
    models |= {label: make() for label, make in contenders.peers(name).items()}
    fits = {label: functools.partial(model.fit, X, y) for label, model in models.items()}
    return {"shape": X.shape, "fit": taking_turns(fits, 7)}
