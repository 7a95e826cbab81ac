"""Measure TableClassifier beside CatBoost and LightGBM."""

import argparse
import time
import warnings
from unittest import mock

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold

import contenders
import suites
from recording import Results, figure, geometric_mean, publish, seconds, table
from svmtree import SDTClassifierCV, TableClassifier
from svmtree._training.features import cross_fitting

PAGE = "tables.md"
NAMES = [
    *("annealing", "bank", "car", "cardiotocography", "characters", "cnae9", "contraceptive"),
    *("mfeat-fourier", "nursery", "page-blocks", "semeion", "spambase", "theorem", "thyroid"),
    *("wall-robot", "yeast"),
]
MIXED = "mixed/airbnb-nyc"


def load(name):
    stem = suites.FOLDER / (name if name == MIXED else f"tables/{name}")
    parts = [pd.read_csv(f"{stem}.{part}.csv.gz") for part in ("train", "test")]
    words = dict.fromkeys((name for part in parts for name in words_of(part)), str)
    parts = [pd.read_csv(f"{stem}.{part}.csv.gz", dtype=words) for part in ("train", "test")]
    return suites.Split(*(x for t in parts for x in (t.drop(columns="class"), t["class"])))


def words_of(X):
    return X.select_dtypes(exclude="number").columns.tolist()


class CatBoost:
    def fit(self, X, y):
        from catboost import CatBoostClassifier

        texts = [name for name in words_of(X) if name == "name"]
        categories = [name for name in words_of(self.prepare(X)) if name not in texts]
        self.model = CatBoostClassifier(verbose=0, allow_writing_files=False)
        self.model.fit(self.prepare(X), y, cat_features=categories, text_features=texts or None)
        self.classes_ = self.model.classes_
        return self

    def prepare(self, X):
        if "last_review" in X:  # It has no type for dates.
            days = (pd.to_datetime(X["last_review"]) - pd.Timestamp(0)).dt.days
            X = X.assign(last_review=days)
        return X.fillna(dict.fromkeys(words_of(X), ""))

    def predict_proba(self, X):
        return self.model.predict_proba(self.prepare(X))


class LightGBM:
    """With a `budget` in seconds, a random search by 3-fold log loss, with early stopping."""

    def __init__(self, budget=0):
        self.budget = budget

    def fit(self, X, y):
        from lightgbm import LGBMClassifier

        self.types = {name: pd.CategoricalDtype(X[name].dropna().unique()) for name in words_of(X)}
        X, settings = X.astype(self.types), {"verbose": -1, "n_jobs": joblib.cpu_count()}
        self.model = LGBMClassifier(**settings | self.search(X, y, settings)).fit(X, y)
        self.classes_ = self.model.classes_
        return self

    def search(self, X, y, settings):
        import lightgbm

        rng, end, tried = np.random.default_rng(0), time.monotonic() + self.budget, [(np.inf, {})]
        codes, folds = pd.factorize(y)[0], StratifiedKFold(3, shuffle=True, random_state=0)
        while time.monotonic() < end:
            drawn = {
                "learning_rate": 10 ** rng.uniform(-1.7, -0.7),
                "num_leaves": int(2 ** rng.uniform(2, 7)),
                "min_child_samples": int(2 ** rng.uniform(1, 6)),
                "colsample_bytree": rng.uniform(0.3, 1),
                "reg_lambda": 10 ** rng.uniform(-3, 1),
            }
            task = {"objective": "multiclass", "num_class": codes.max() + 1}
            stop = [lightgbm.early_stopping(20, verbose=False)]
            found = lightgbm.cv(
                settings | task | drawn, lightgbm.Dataset(X, codes), 1000, folds, callbacks=stop
            )
            losses = found["valid multi_logloss-mean"]
            tried.append((losses[-1], drawn | {"n_estimators": len(losses)}))
        return min(tried, key=lambda each: each[0])[1]

    def predict_proba(self, X):
        return self.model.predict_proba(X.astype(self.types))


def tuned(**settings):
    return lambda: TableClassifier(SDTClassifierCV(**settings))


MODELS = {
    "svmtree": TableClassifier,
    "CatBoost": CatBoost,
    "LightGBM": LightGBM,
    "LightGBM, 60 s": lambda: LightGBM(60),
}


def scores(p, classes, y):
    found = {"accuracy": 100 * np.mean(classes[p.argmax(1)] == y)}
    found["log loss"] = log_loss(y, p / p.sum(1, keepdims=True), labels=classes)
    return found | ({"AUC": roc_auc_score(y, p[:, 1])} if p.shape[1] == 2 else {})


def measured(name, label):
    data, model = load(name), MODELS[label]()
    fit = seconds(lambda: model.fit(data.X, data.y))
    predict = min(seconds(lambda: model.predict_proba(data.X_test)) for _ in range(3))
    found = scores(model.predict_proba(data.X_test), model.classes_, data.y_test)
    return found | {"fit": fit, "predict": predict}


def comparison(results):
    found = {m: [results.get(f"{n} {m}", measured, n, m) for n in NAMES] for m in MODELS}
    columns = [("accuracy", m, "%", "{:.2f}".format, np.mean) for m in MODELS]
    columns += [("log loss", m, "log loss", "{:.3f}".format, np.mean) for m in list(MODELS)[:2]]
    columns += [("fit", m, "fit s", figure, geometric_mean) for m in list(MODELS)[:3]]
    cells = [
        [*map(show, values := [each[key] for each in found[model]]), show(mean(values))]
        for key, model, _, show, mean in columns
    ]
    header = ["set", *(f"{model} {unit}" for _, model, unit, *_ in columns)]
    return table(header, list(zip([*NAMES, "mean"], *cells, strict=True)))


def parts_measured(name):
    """Accuracy, log loss, prediction time and file size, as each part joins."""
    data, found = load(name), {}
    plain = tuned(metrics=["standard", "uniform"])().fit(data.X, data.y).predictor_
    whole = TableClassifier().fit(data.X, data.y).predictor_
    warped = tuned(metrics="warp", kernels="laplacian")().fit(data.X, data.y)
    with mock.patch.object(cross_fitting, "_MOST_EXACT_COLUMNS", 0):
        plainly_warped = tuned(metrics="warp", kernels="laplacian")().fit(data.X, data.y)
    variants = {
        "the best tree on scaled columns": contenders.leader_alone(plain),
        "the tree on the learned metric": warped,
        "that, without scores for exact values": plainly_warped,
        "the best single tree of all": contenders.leader_alone(whole),
        "the average (default)": whole,
    }
    for label, model in variants.items():
        predict = min(seconds(lambda m=model: m.predict(data.X_test)) for _ in range(3))
        costs = {"predict": predict, "bytes": contenders.size_in_bytes(model)}
        found[label] = scores(model.predict_proba(data.X_test), whole.classes_, data.y_test) | costs
    return found


def parts(results):
    found = [results.get(f"{n} parts", parts_measured, n) for n in NAMES if n != "cnae9"]  # Sparse.
    rows = []
    for label in found[0]:
        accuracy, loss, predict, size = (
            [each[label][key] for each in found]
            for key in ("accuracy", "log loss", "predict", "bytes")
        )
        costs = figure(1e3 * geometric_mean(predict)), figure(geometric_mean(size) / 1e3)
        apart = accuracy[[name for name in NAMES if name != "cnae9"].index("characters")]
        others = (sum(accuracy) - apart) / (len(accuracy) - 1)
        rows.append([label, f"{apart:.1f}", f"{others:.2f}", f"{np.mean(loss):.3f}", *costs])
    return table(
        ["model", "characters %", "the others %", "log loss", "predict ms", "file kB"], rows
    )


def balanced_accuracy():
    data = load("bank")
    model = tuned(scoring="balanced_accuracy")().fit(data.X, data.y)
    return balanced_accuracy_score(data.y_test, model.predict(data.X_test))


def spoilt_satimage(change):
    data, rng = suites.load("satimage"), np.random.default_rng(0)
    X, X_test = (
        {"plain": X, "exp": np.exp(X), "noise": np.c_[X, rng.normal(size=(len(X), 50))]}[change]
        for X in (data.X, data.X_test)
    )
    return 100 * TableClassifier().fit(X, data.y).score(X_test, data.y_test)


def special_cases(results):
    def both(name, key, show):
        return [show(results.get(f"{name} {m}", measured, name, m)[key]) for m in list(MODELS)[:2]]

    rows = [
        ["airbnb-nyc: accuracy %", *both(MIXED, "accuracy", "{:.2f}".format)],
        ["bank: AUC", *both("bank", "AUC", "{:.3f}".format)],
        [
            "bank: balanced accuracy, when asked for",
            f"{results.get('balanced', balanced_accuracy):.3f}",
            "",
        ],
    ]
    changes = {"plain": "as it is", "noise": "with 50 columns of noise", "exp": "after `exp`"}
    for change, wording in changes.items():
        accuracy = results.get(f"satimage {change}", spoilt_satimage, change)
        rows.append([f"satimage {wording}: accuracy %", f"{accuracy:.2f}", ""])
    return table(["", "svmtree", "CatBoost"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("tables", fresh=not parser.parse_args().resume)
    warnings.simplefilter("ignore")
    TableClassifier().fit((first := load("yeast")).X, first.y)  # Loads the compiled code.
    publish(PAGE, "special", special_cases(kept))
    publish(PAGE, "parts", parts(kept))
    publish(PAGE, "comparison", comparison(kept))
