"""Measure contributions against exact Shapley values and `shap`, and the comparison of models."""

import itertools
import math
import time
import warnings

import numpy as np
import pandas as pd
import shap
from scipy.special import logit

import suites
from recording import figure, publish, table
from svmtree import SDTClassifier, TableClassifier, explain

PAGE = "explaining.md"
NARROW = ["car", "contraceptive", "nursery", "yeast"]


def log_odds(model, X, answer):
    return logit(np.clip(model.predict_proba(X)[:, answer], 1e-15, 1 - 1e-15))


def exact_shapley(model, row, background):
    """`row` is a frame of one row. Every subset of the columns is tried on the whole background."""
    width = row.shape[1]
    subsets = np.array(list(itertools.product([False, True], repeat=width)))
    taken = subsets.repeat(len(background), 0)
    cells = {
        name: np.where(taken[:, k], row[name].iloc[0], np.tile(background[name], len(subsets)))
        for k, name in enumerate(row)
    }
    answer = model.classes_.searchsorted(model.predict(row)[0])
    values = log_odds(model, pd.DataFrame(cells), answer).reshape(len(subsets), -1).mean(1)
    shares = []
    for k in range(width):
        without = np.flatnonzero(~subsets[:, k])
        weights = [1 / width / math.comb(width - 1, size) for size in subsets[without].sum(1)]
        shares.append(weights @ (values[without + (1 << width - 1 - k)] - values[without]))
    return shares


def beside_exact():
    """The exact values use real training rows as their background, and not the model's own."""
    rows = []
    for name in NARROW:
        data = suites.raw_table(f"tables/{name}")
        rng = np.random.default_rng(0)
        X, new = (each.assign(noise=rng.normal(size=len(each))) for each in (data.X, data.X_test))
        model = TableClassifier().fit(X, data.y)
        found = pd.DataFrame(explain.contributions(model, new[:12])).reindex(columns=X.columns)
        background = X.sample(64, random_state=0)
        exact = [exact_shapley(model, new[k : k + 1], background) for k in range(len(found))]
        correlation = np.corrcoef(np.ravel(exact), found.fillna(0).to_numpy().ravel())[0, 1]
        noise = found["noise"].abs().sum() / found.abs().sum().sum()
        rows.append([name, X.shape[1], f"{correlation:.3f}", f"{100 * noise:.1f}"])
    return table(["set", "columns", "correlation", "share of the noise %"], rows)


def beside_shap(n_rows=10):
    """The error is against a long run of `shap.KernelExplainer`, relative to its values' size."""
    data = suites.raw_table("tables/bank")
    model = TableClassifier().fit(data.X, data.y)
    new = data.X_test[:n_rows]
    signs = 2 * model.classes_.searchsorted(model.predict(new))[:, None] - 1

    def predict(cells):
        return log_odds(model, pd.DataFrame(cells, columns=new.columns).astype(new.dtypes), 1)

    def theirs(n_background, n_samples, seed=0):
        background = data.X.sample(n_background, random_state=seed).to_numpy()
        explainer = shap.KernelExplainer(predict, background)
        return signs * explainer.shap_values(
            new.to_numpy(), nsamples=n_samples, l1_reg=0, silent=True
        )

    truth = theirs(200, 500, seed=1)
    methods = {
        "`explain.contributions`": lambda: pd.DataFrame(explain.contributions(model, new))[
            new.columns
        ],
        "`shap`, 16 background rows and 100 samples": lambda: theirs(16, 100),
        "`shap`, 32 and 200": lambda: theirs(32, 200),
        "`shap`, 64 and 200": lambda: theirs(64, 200),
        "`shap`, 100 and 500": lambda: theirs(100, 500),
    }
    rows = []
    for name, method in methods.items():
        start = time.perf_counter()
        found = np.array(method())
        seconds = time.perf_counter() - start
        error = np.linalg.norm(found - truth) / np.linalg.norm(truth)
        rows.append([name, f"{100 * error:.0f}", figure(1e3 * seconds / n_rows)])
    return table(["method", "error %", "ms a row"], rows)


def false_differences():
    """Two classes that mirror each other give a model and its mirror image equal accuracy."""
    rng = np.random.default_rng(0)

    def draw(n_rows):
        y = rng.integers(2, size=n_rows)
        return rng.normal(size=(n_rows, 5)) + 0.4 * (2 * y[:, None] - 1), y

    found = 0
    for _ in range(20):
        X, y = draw(200)
        one, other = SDTClassifier().fit(X, y), SDTClassifier().fit(-X, 1 - y)
        low, high = explain.evaluate(one, *draw(2000), against=other)["against"]["interval"]
        found += not low <= 0 <= high
    return f"Between two models of equal accuracy, a difference is found in {found} of 20 trials."


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for block in (false_differences, beside_exact, beside_shap):
        publish(PAGE, block.__name__, block())
