"""Rerun the paper's experiments, and write their tables."""

import argparse
import functools
import itertools
import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import paper_data
import paper_toy
import suites
from recording import Results, publish, table
from svmtree import SDTClassifier, baselines

PAGE = "paper.md"
METHODS = {
    "OVA": baselines.OneVsAllSVM,
    "OVO": baselines.OneVsOneSVM,
    "DAG": baselines.DAGSVM,
    "C&S": baselines.CrammerSingerSVM,
    "Hier": baselines.HierarchicalSVM,
    "SDT": functools.partial(SDTClassifier, split="cccp", decision="greedy"),
    "ECOC": baselines.OutputCodeSVM,
    "default": SDTClassifier,
}
# For the first six methods, in their order.
PRINTED = {
    ("iris", "linear"): (96.00, 97.33, 96.67, 96.67, 97.33, 98.00),
    ("glass", "linear"): (60.28, 66.82, 61.23, 64.95, 65.32, 68.49),
    ("vowel", "linear"): (50.95, 80.49, 81.03, 82.57, 81.01, 83.75),
    ("vehicle", "linear"): (78.72, 81.09, 80.13, 78.72, 79.82, 82.83),
    ("segment", "linear"): (92.47, 95.24, 94.38, 95.37, 93.83, 97.75),
    ("satimage", "linear"): (80.35, 85.50, 86.30, 85.15, 87.15, 86.20),
    ("iris", "rbf"): (96.67, 97.33, 96.67, 96.67, 97.33, 98.00),
    ("glass", "rbf"): (71.76, 71.47, 72.96, 70.87, 72.61, 73.16),
    ("vowel", "rbf"): (97.79, 98.93, 98.26, 98.85, 98.18, 97.02),
    ("vehicle", "rbf"): (86.63, 86.64, 86.32, 87.12, 86.13, 87.26),
    ("segment", "rbf"): (96.78, 97.13, 97.24, 96.88, 97.16, 97.53),
    ("satimage", "rbf"): (91.45, 91.30, 91.25, 92.35, 92.10, 92.45),
}
PRINTED_LARGER = {
    ("images", "linear"): (66.79, 71.17, 69.09, 68.59, 70.12, 73.26),
    ("images", "rbf"): (70.12, 75.81, 75.55, 73.86, 72.27, 77.25),
    ("text", "linear"): (51.93, 57.23, 59.00, 55.34, 61.71, 63.23),
    ("text", "rbf"): (52.83, 60.05, 67.67, 66.75, 68.26, 68.72),
}
GRIDS = {
    "linear": {"C": [0.25, 2, 16, 128, 1024]},
    "rbf": {"C": [2, 16, 128, 1024], "gamma": [1 / 32, 1 / 8, 1 / 2, 2]},
}
LARGER_GRIDS = {
    ("images", "linear"): {"C": [0.001, 0.004, 0.016, 0.064]},
    ("images", "rbf"): {"C": [2, 16], "gamma": [1 / 1024, 1 / 256]},
    ("text", "linear"): {"C": [0.25, 1, 4, 16]},
    ("text", "rbf"): {"C": [4, 32], "gamma": [1 / 16, 1 / 2]},
}
REPEATS = 5


def settings_of(grid):
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def accuracies(method, kernel, settings, prepare, X, y, training, test):
    """On one split, for each of the settings."""
    A, B = prepare.fit_transform(X[training]), prepare.transform(X[test])
    with warnings.catch_warnings(action="ignore"):  # The grid's far corners reach the work limit.
        models = (METHODS[method](kernel=kernel, **each).fit(A, y[training]) for each in settings)
        return [100 * model.score(B, y[test]) for model in models]


def inner_split(y, training):
    splitter = StratifiedShuffleSplit(1, test_size=0.25, random_state=0)
    return [training[part] for part in next(splitter.split(training, y[training]))]


def on_splits(method, kernel, grid, prepare, X, y, splits):
    task = delayed(accuracies)
    return np.array(
        Parallel(-1)(task(method, kernel, grid, prepare, X, y, *each) for each in splits)
    )


def uci(folder, name, kernel, method):
    """The best score over the grid; for the trees also that of honestly chosen settings."""
    X, y, splits = paper_data.uci(folder, name)
    with warnings.catch_warnings(action="ignore"):  # Glass has a class of nine rows.
        splits = splits or list(StratifiedKFold(10, shuffle=True, random_state=0).split(X, y))
    run = functools.partial(
        on_splits, method, kernel, settings_of(GRIDS[kernel]), MinMaxScaler((-1, 1)), X, y
    )
    scores = run(splits)
    if method not in ("SDT", "default"):
        return {"best": scores.mean(0).max()}
    chosen = run([inner_split(y, training) for training, _ in splits]).argmax(1)
    return {"best": scores.mean(0).max(), "nested": scores[np.arange(len(splits)), chosen].mean()}


def larger(folder, name, kernel, method):
    """Accuracy on repeated halves, each with settings chosen inside its own training half."""
    X, y = getattr(paper_data, name)(folder)
    prepare = StandardScaler() if name == "images" else TfidfVectorizer(sublinear_tf=True)
    splits = list(StratifiedShuffleSplit(REPEATS, test_size=0.5, random_state=0).split(X, y))
    grid, inner = settings_of(LARGER_GRIDS[name, kernel]), [inner_split(y, a) for a, _ in splits]
    chosen = on_splits(method, kernel, grid, prepare, X, y, inner).argmax(1)
    runs = zip(chosen, splits, strict=True)
    scores = Parallel(-1)(
        delayed(accuracies)(method, kernel, [grid[k]], prepare, X, y, *split) for k, split in runs
    )
    return {"best": np.mean(scores), "deviation": np.std(scores, ddof=1)}


def rows_of(results, folder, printed, measure):
    for (name, kernel), theirs in printed.items():
        try:
            found = [
                results.get(f"{name} {kernel} {m}", measure, folder, name, kernel, m)
                for m in METHODS
            ]
        except OSError as error:
            print(f"{name} is left out: {error}")
            continue
        ours = [
            f"{e['best']:.1f}" + (f" ± {e['deviation']:.1f}" if "deviation" in e else "")
            for e in found
        ]
        cells = [
            cell + (f" ({other:.1f})" if other else "")
            for cell, other in itertools.zip_longest(ours, theirs)
        ]
        yield [
            name,
            kernel,
            *cells,
            *(f"{each['nested']:.1f}" for each in found if "nested" in each),
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fetch", action="store_true", help="download the data with scikit-learn")
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    arguments = parser.parse_args()
    kept = Results("paper-fetched" if arguments.fetch else "paper", fresh=not arguments.resume)
    data_folder = None if arguments.fetch else suites.FOLDER
    paper_toy.draw()
    header = ["set", "kernel", *METHODS]
    publish(
        PAGE,
        "uci",
        table(
            [*header, "SDT, nested", "default, nested"],
            rows_of(kept, data_folder, PRINTED, uci),
            2,
        ),
    )
    publish(PAGE, "larger", table(header, rows_of(kept, data_folder, PRINTED_LARGER, larger), 2))
