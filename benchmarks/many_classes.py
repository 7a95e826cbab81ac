"""Measure trees of very many classes beside Omikuji and napkinXC."""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

import suites
from outside import run_peer
from recording import Results, figure, publish, seconds, status_bytes, table
from svmtree import SDTClassifier, TableClassifier

PAGE = "many-classes.md"
NAMES = ["naics", "uk-soc2010", "pricerunner"]
SIZES = [1_000, 10_000, 100_000]


def ours(X, y, X_test, y_test):
    model = SDTClassifier(kernel="linear")
    fit = seconds(lambda: model.fit(X, y))
    predictor, rows = model.predictor_, [X_test[k : k + 1] for k in range(500)]
    found = {"accuracy": 100 * np.mean(predictor.predict(X_test) == y_test), "fit": fit}
    one = seconds(lambda: list(map(predictor.predict, rows))) / len(rows)
    return found | {"predict": seconds(lambda: predictor.predict(X_test)), "one row": one}


def beside_peers(name):
    data = suites.texts(f"coding/{name}")
    words = TfidfVectorizer(
        sublinear_tf=True, ngram_range=(1, 2), token_pattern=r"\w+", dtype=np.float32
    )
    X, X_test = (
        words.fit_transform(data.X).sorted_indices(),
        words.transform(data.X_test).sorted_indices(),
    )
    y, y_test = (np.unique(data.y).searchsorted(each) for each in (data.y, data.y_test))
    ours(X, y, X_test, y_test)  # Loads the compiled code.
    found = {"svmtree": ours(X, y, X_test, y_test)}
    with tempfile.TemporaryDirectory() as folder:
        for file, content in {"X": X, "X_test": X_test, "y": y, "y_test": y_test}.items():
            (sp.save_npz if sp.issparse(content) else np.save)(Path(folder, file), content)
        for peer in ("Omikuji", "napkinXC"):
            found[peer] = run_peer(peer.lower(), folder, joblib.cpu_count())
    return found


def peers(results):
    rows = [
        [
            name,
            model,
            f"{each['accuracy']:.2f}",
            figure(each["fit"]),
            figure(1e3 * each["predict"]),
            figure(1e6 * each["one row"]),
        ]
        for name in NAMES
        for model, each in results.get(name, beside_peers, name).items()
    ]
    return table(["set", "model", "accuracy %", "fit s", "batch ms", "one row µs"], rows, 2)


def from_raw_text(name):
    data = suites.texts(f"coding/{name}")
    fixed, tuned = TableClassifier(SDTClassifier(kernel="linear")), TableClassifier()
    times = [seconds(lambda m=m: m.fit(data.X, data.y)) for m in (fixed, tuned)]
    best = tuned.predictor_.ensemble.rank(tuned.predictor_.encoder.transform(data.X_test), 1, None)
    return [
        *times,
        tuned.estimator_.best_score_,
        best.probabilities.mean(),
        tuned.score(data.X_test, data.y_test),
    ]


def raw(results):
    found = {name: results.get(f"{name} raw", from_raw_text, name) for name in NAMES}
    rows = [
        [name, *map(figure, each[:2]), *(f"{100 * v:.2f}" for v in each[2:])]
        for name, each in found.items()
    ]
    return table(
        ["set", "fixed fit s", "tuned fit s", "validated %", "mean probability %", "accuracy %"],
        rows,
    )


def generate_texts(n_classes, per_class, seed):
    """Each class has five words, from common to rare. A text has most of them, and three others."""
    width, y = 2 * n_classes, np.arange(n_classes).repeat(per_class)
    own = (width ** np.random.default_rng(0).uniform(0.3, 1, (n_classes, 5))).astype(int)
    rng = np.random.default_rng(seed)
    ids = (width ** rng.random((y.size, 8))).astype(int)
    ids[:, :5] = np.where(rng.random((y.size, 5)) < 0.6, own[y], ids[:, :5])
    return [" ".join(map("w{}".format, row)) for row in ids.tolist()], y


def generate(kind, n_classes):
    if kind == "sparse, linear":
        (X, y), (X_test, y_test) = generate_texts(n_classes, 5, 1), generate_texts(n_classes, 1, 2)
        words = TfidfVectorizer(dtype=np.float32)
        X, X_test = words.fit_transform(X), words.transform(X_test)
    else:
        rng, y_test = np.random.default_rng(0), np.arange(n_classes)
        centres, y = rng.normal(size=(n_classes, 32)).astype("f4"), y_test.repeat(6)
        X, X_test = (
            centres[c] + 0.7 * rng.normal(size=(c.size, 32)).astype("f4") for c in (y, y_test)
        )
    rows = np.arange(4000) * 7919 % n_classes
    return X, y, X_test[rows], y_test[rows]


def peak_megabytes():
    return status_bytes("VmHWM") / 1e6


def grow(kind, n_classes):
    """This runs in a process of its own, so that the peak of memory is its own."""
    model = SDTClassifier(kernel=kind.split()[1])
    model.fit(*(small := generate(kind, 800))[:2]).predict(small[2])
    X, y, X_test, y_test = generate(kind, n_classes)
    fit, accuracy = seconds(lambda: model.fit(X, y)), model.score(X_test, y_test)
    predict = min(seconds(lambda: model.predict(X_test)) for _ in range(3))
    return [100 * accuracy, fit, peak_megabytes(), 1e6 * predict / y_test.size]


def growth(results):
    def measure(*arguments):
        command = [sys.executable, __file__, "--grow", *map(str, arguments)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    kinds = ["sparse, linear", "dense, linear", "dense, rbf"]
    rows = [
        [kind, f"{n:,}", *map(figure, results.get(f"{kind} {n}", measure, kind, n))]
        for kind in kinds
        for n in (SIZES if kind.startswith("sparse") else SIZES[:2])
    ]
    return table(["data", "classes", "accuracy %", "fit s", "peak MB", "µs a row"], rows)


def run_commands():
    """Half a million texts in 100,000 classes, through the command line."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for file, per_class in (("train.csv", 5), ("test.csv", 1)):
            rows = zip(*generate_texts(SIZES[-1], per_class, per_class), strict=True)
            Path(folder, file).write_text("text,class\n" + "".join(f"{x},c{c}\n" for x, c in rows))
        for line in (
            "train train.csv -o model",
            "evaluate model test.csv",
            "report model test.csv -o page.html",
        ):
            start, command = time.perf_counter(), [sys.executable, "-m", "svmtree", *line.split()]
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            peak = 0
            while child.poll() is None:
                with contextlib.suppress(OSError, TypeError):  # It is just ending.
                    peak = status_bytes("VmHWM", child.pid)
                time.sleep(0.05)
            if child.returncode:
                raise RuntimeError(f"svmtree {line} failed")
            found[line.split()[0]] = [time.perf_counter() - start, peak / 1e6]
    return found


def commands(results):
    found = results.get("commands", run_commands)
    return table(
        ["command", "seconds", "peak MB"], [[k, *map(figure, v)] for k, v in found.items()]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    parser.add_argument("--grow", nargs=2, help=argparse.SUPPRESS)
    if (arguments := parser.parse_args()).grow:
        print(json.dumps(grow(arguments.grow[0], int(arguments.grow[1]))))
    else:
        kept = Results("many_classes", fresh=not arguments.resume)
        for block in (peers, raw, growth, commands):
            publish(PAGE, block.__name__, block(kept))
