"""Measure the default fit on large tables beside LightGBM and CatBoost."""

import argparse
import multiprocessing
import time
import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import measures
import suites
from recording import Results, figure, geometric_mean, publish, table, taking_turns
from svmtree import TableClassifier
from svmtree._features.bins import Bins
from svmtree._solvers.booster import BinnedRows, BoostingSettings, boost
from svmtree._solvers.tree_growing import add_tree
from svmtree._utils.workers import Workers

PAGE = "large-tables.md"
NAMES = [
    "adult",
    "connect-4",
    "covertype",
    "diamonds",
    "fars",
    "hotel-bookings",
    "nyc-flights",
    "otto",
    "water-pumps",
]
SIZES = [
    ("nyc-flights", 30_000),
    ("nyc-flights", 300_000),
    ("generated", 300_000),
    ("generated", 3_000_000),
    ("destinations", 25_000),
]
PATIENCE = 200  # Seconds, after which a fit is given up.
CATBOOST_PATIENCE = 600


def load(name):
    parts = []
    for part in ("train", "test"):
        rows = pd.read_csv(next(suites.FOLDER.glob(f"large/{name}.{part}.csv*")), low_memory=False)
        parts += [rows.drop(columns="class"), rows["class"].to_numpy(str)]
    return suites.Split(*parts)


class EarlyStoppedLightGBM:
    """It gets words as categories, and a date as days, day of the year, weekday and time of day."""

    def find_roles(self, X):
        words = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
        starts = {name: X[name].dropna()[:50].astype(str) for name in words}
        self.dates = [n for n in words if starts[n].str.match(r"\d{4}-\d\d-\d\d").all()]
        self.levels = {name: X[name].dropna().unique() for name in words if name not in self.dates}

    def fit(self, X, y):
        self.find_roles(X)
        enough = np.unique(y, return_counts=True)[1].min() > 1
        X, X_stop, y, y_stop = train_test_split(
            self.encode(X), y, test_size=0.1, stratify=y if enough else None, random_state=0
        )
        self.model = lightgbm.LGBMClassifier(
            n_estimators=2000,
            learning_rate=0.06,
            num_leaves=63,
            colsample_bytree=0.6,
            reg_lambda=1,
            verbose=-1,
        )
        stop = lightgbm.early_stopping(40, verbose=False)
        self.model.fit(X, y, eval_set=[(X_stop, y_stop)], callbacks=[stop])
        self.classes_ = self.model.classes_
        return self

    def encode(self, X):
        X = X.assign(**{name: pd.Categorical(X[name], own) for name, own in self.levels.items()})
        for name in self.dates:
            times = pd.to_datetime(X.pop(name), utc=True).dt
            X[f"{name} days"] = times.year * 365.25 + times.dayofyear
            X[f"{name} day"] = times.dayofyear
            X[f"{name} weekday"] = times.weekday
            X[f"{name} hour"] = times.hour + times.minute / 60
        return X

    def predict_proba(self, X):
        return self.model.predict_proba(self.encode(X))


class DefaultCatBoost(EarlyStoppedLightGBM):
    """It gets the same columns as LightGBM."""

    ROUNDS = 1000  # Its default.

    def after_iteration(self, info):
        """Go on, unless the pace so far shows that it cannot end in time."""
        spent = time.perf_counter() - self.started
        return info.iteration < 50 or spent / info.iteration * self.ROUNDS < CATBOOST_PATIENCE

    def fit(self, X, y):
        import catboost  # Here, so that it adds nothing to the others' memory.

        self.find_roles(X)
        self.model = catboost.CatBoostClassifier(verbose=False, allow_writing_files=False)
        self.started = time.perf_counter()
        self.model.fit(self.encode(X), y, cat_features=list(self.levels), callbacks=[self])
        if self.model.tree_count_ < self.ROUNDS:
            raise multiprocessing.TimeoutError
        self.classes_ = self.model.classes_
        return self

    def encode(self, X):
        X = super().encode(X)
        return X.assign(**{name: X[name].cat.codes for name in self.levels})


def measured(name, make):
    data = load(name)
    start = time.perf_counter()
    model = make().fit(data.X, data.y)
    fitted = time.perf_counter()
    p = model.predict_proba(data.X_test)
    predicted = time.perf_counter()
    return {
        "accuracy": 100 * np.mean(model.classes_[p.argmax(1)] == data.y_test),
        "log loss": log_loss(data.y_test, p, labels=model.classes_),
        "fit": fitted - start,
        "predict": predicted - fitted,
    }


def large(results):
    warm = load("covertype")  # So that no compiling is timed.
    TableClassifier().fit(warm.X[:21_000], warm.y[:21_000]).predict(warm.X_test)
    found = []
    for name in NAMES:
        ours = results.get(f"{name} ours", measured, name, TableClassifier)
        peer = results.get(f"{name} peer", measured, name, EarlyStoppedLightGBM)
        scores = [each[key] for key in ("accuracy", "log loss") for each in (ours, peer)]
        found.append([*scores, peer["fit"], *(ours[key] / peer[key] for key in ("fit", "predict"))])
    found = np.array(found)
    means = [*found[:, :4].mean(0), *map(geometric_mean, found[:, 4:].T)]
    rows = [
        [name, f"{a:.1f}", f"{b:.1f}", f"{c:.3f}", f"{d:.3f}", figure(e), f"{f:.2f}", f"{g:.2f}"]
        for name, (a, b, c, d, e, f, g) in zip([*NAMES, "mean"], [*found, means], strict=True)
    ]
    header = ["set", "accuracy %", "LightGBM's", "log loss", "LightGBM's", "LightGBM's fit s"]
    return table([*header, "fit, to that", "predict, to LightGBM's"], rows)


def two_classes(results):
    """Both get the same bins, settings and number of rounds, and may use both cores."""

    def measure():
        data = load("covertype")
        common = pd.Series(data.y).mode()[0]
        binning = Bins.fit(data.X.to_numpy(float), np.empty((0, 2), np.int64), data.X.shape[1])
        bins, new = (
            binning.transform(X.to_numpy(float)).astype("u1") for X in (data.X, data.X_test)
        )
        rows = BinnedRows(bins, np.where(data.y == common, 1.0, -1.0), np.ones(len(bins)))
        nothing = BinnedRows(*(each[:0] for each in rows))
        ours = BoostingSettings(rounds_without_holdout=500)
        theirs = {"objective": "binary", "eta": ours.rate, "num_leaves": ours.n_leaves}
        theirs |= {"lambda": ours.l2, "feature_fraction": ours.column_share, "verbose": -1}
        ordered = np.zeros(binning.width, bool)
        actions = {
            "ours": lambda: boost(rows, nothing, binning.n_bins, ordered, ours, 0, Workers(2)),
            "theirs": lambda: lightgbm.train(theirs, lightgbm.Dataset(bins, rows.signs > 0), 500),
        }
        found = actions["ours"]()
        margins = np.full(len(new), found.bias)
        for nodes, values in zip(found.nodes, found.values, strict=True):
            add_tree(new, nodes, values.astype(float), margins)
        guesses = [margins > 0, actions["theirs"]().predict(new) > 0.5]
        accuracies = [100 * np.mean(each == (data.y_test == common)) for each in guesses]
        return [accuracies, list(taking_turns(actions, 3).values())]

    cells = zip(("svmtree", "LightGBM"), *results.get("two classes", measure), strict=True)
    rows = [[name, f"{accuracy:.2f}", figure(seconds)] for name, accuracy, seconds in cells]
    return table(["booster", "accuracy %", "fit s"], rows)


def load_sized(name, n_rows):
    if name == "generated":
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows + 20_000, 12))
        odds = np.sin(2 * X[:, :5]) + (X[:, 5:10] > 0.5) * X[:, 1:6]
        y = (3 * odds + rng.gumbel(size=odds.shape)).argmax(1)
        X = pd.DataFrame(X).add_prefix("x")
        return suites.Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])
    data = load("nyc-flights")
    X, y, X_test, y_test = data.X[:n_rows], data.y[:n_rows], data.X_test, data.y_test
    if name == "destinations":
        y, y_test = (each["dest"].to_numpy(str) for each in (X, X_test))
        X, X_test = (each.drop(columns=["dest", "distance", "flight"]) for each in (X, X_test))
    return suites.Split(X, y, X_test, y_test)


def measured_alone(name, n_rows, make):
    """Run in a process of its own, so that the peak of memory is this fit's."""
    warnings.simplefilter("ignore")
    if make is TableClassifier:
        warm = load_sized("generated", 21_000)
        make().fit(warm.X, warm.y)  # Loads the compiled code.
    data = load_sized(name, n_rows)
    start = time.perf_counter()
    model = make().fit(data.X, data.y)
    seconds = time.perf_counter() - start
    accuracy = np.mean(model.classes_[model.predict_proba(data.X_test).argmax(1)] == data.y_test)
    return [100 * accuracy, seconds, measures.status_bytes("VmHWM") / 1e6]


def run_apart(patience, measure, *arguments):
    """Return what `measure` gives in a process of its own, or None if it takes too long."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(measure, arguments).get(patience)
        except multiprocessing.TimeoutError:
            return None


def beside_catboost(results):
    rows = []
    for name in NAMES:
        ours = results.get(f"{name} ours", measured, name, TableClassifier)
        run = CATBOOST_PATIENCE, measured, name, DefaultCatBoost
        peer = results.get(f"{name} CatBoost", run_apart, *run)
        cells = [f"{each['accuracy']:.1f}" if each else "" for each in (ours, peer)]
        cells += [figure(each and each["fit"]) for each in (ours, peer)]
        rows.append([name, *cells])
    return table(["set", "accuracy %", "CatBoost's", "fit s", "CatBoost's"], rows)


def growth(results):
    rows = []
    for name, n_rows in SIZES:
        run = PATIENCE, measured_alone, name, n_rows
        found = [
            results.get(f"{name} {n_rows} {who}", run_apart, *run, make) or [None] * 3
            for who, make in (("ours", TableClassifier), ("peer", EarlyStoppedLightGBM))
        ]
        figures = [figure(each) for pair in zip(*found, strict=True) for each in pair]
        rows.append([name, f"{n_rows:,}", *figures])
    kinds = ("accuracy %", "fit s", "peak MB")
    return table(["set", "rows", *(each for m in kinds for each in (m, "LightGBM's"))], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("large", fresh=not parser.parse_args().resume)
    warnings.simplefilter("ignore")
    publish(PAGE, "large tables", large(kept))
    publish(PAGE, "two classes", two_classes(kept))
    publish(PAGE, "more rows", growth(kept))
    publish(PAGE, "CatBoost", beside_catboost(kept))
