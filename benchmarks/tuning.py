"""Measure SDTClassifierCV beside a grid search and tree ensembles."""

import argparse

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import suites
from recording import Results, figure, geometric_mean, publish, seconds, table
from svmtree import SDTClassifierCV

PAGE = "tuning.md"
CS = [0.1, 1, 10, 100, 1000]
TIMED = ("satimage", "pendigits", "usps", "letter", "shuttle", "corel5k")


def folds(count):
    return StratifiedKFold(count, shuffle=True, random_state=0)


def grid_search(width):
    grid = {"svc__C": CS, "svc__gamma": [factor / width for factor in (1 / 16, 1 / 4, 1, 4, 16)]}
    return GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=folds(5), n_jobs=2)


MODELS = {
    "svmtree": lambda _: SDTClassifierCV(),
    "grid search": grid_search,
    "boosting": lambda _: HistGradientBoostingClassifier(random_state=0),
    "extra trees": lambda _: ExtraTreesClassifier(300, n_jobs=2, random_state=0),
    "LinearSVC": lambda _: GridSearchCV(
        LinearSVC(), {"C": [0.1, 0.3, 1, 3, 10]}, cv=folds(5), n_jobs=2
    ),
}


def splits(name):
    if name not in suites.SMALL:
        return [suites.load(name, scaled=False)]
    X, y = suites.small(name)
    return [suites.Split(X[i], y[i], X[j], y[j]) for i, j in folds(10).split(X, y)]


def measured(name, label):
    accuracies, times = [], []
    for data in splits(name):
        model = MODELS[label](data.X.shape[1])
        times.append(seconds(lambda model=model, data=data: model.fit(data.X, data.y)))
        accuracies.append(100 * model.score(data.X_test, data.y_test))
    return {"accuracy": np.mean(accuracies), "seconds": np.mean(times)}


def comparison(results, names, labels, timed=()):
    """Every model's accuracy, and on the `timed` sets the first two's times."""
    found = [[results.get(f"{n} {label}", measured, n, label) for label in labels] for n in names]
    rows, ratios = [], []
    for name, row in zip(names, found, strict=True):
        rows.append([name, *(f"{each['accuracy']:.2f}" for each in row), *[""] * 3 * bool(timed)])
        if name in timed:
            first, second = row[0]["seconds"], row[1]["seconds"]
            ratios.append(second / first)
            rows[-1][-3:] = figure(first), figure(second), f"{second / first:.1f}x"
    means = np.mean([[each["accuracy"] for each in row] for row in found], 0)
    header, last = (
        ["set", *(f"{each} %" for each in labels)],
        ["mean", *(f"{a:.2f}" for a in means)],
    )
    if timed:
        header += [f"{labels[0]} s", f"{labels[1]} s", "time ratio"]
        last += ["", "", f"{geometric_mean(ratios):.1f}x"]
    return table(header, [*rows, last])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("tuning", fresh=not parser.parse_args().resume)
    SDTClassifierCV().fit(*suites.small("vehicle"))  # Loads the compiled code.
    dense = (*suites.SMALL, *suites.DENSE)
    comparison(kept, TIMED, ["svmtree", "grid search"], TIMED)
    publish(PAGE, "text", comparison(kept, suites.TEXT, ["svmtree", "LinearSVC"], suites.TEXT))
    publish(
        PAGE,
        "dense",
        comparison(kept, dense, ["svmtree", "grid search", "boosting", "extra trees"], TIMED),
    )
