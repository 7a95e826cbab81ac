"""Measure the default fit on raw business tables and large ones, beside three boosters."""

import argparse
import multiprocessing
import os
import time
import warnings

import numpy as np
import pandas as pd

import boosters
import suites
from recording import Results, figure, geometric_mean, publish, status_bytes, table

PAGE = "business.md"
SMALL = [
    f"business/{name}"
    for name in (
        *("maternal-health", "attrition", "chile-vote", "wage-education", "hpc-jobs"),
        *("students-dropout", "credit-scoring", "telco-churn", "card-default", "taxi-tip"),
        *("accident-severity", "online-shoppers", "vehicle-coupon", "body-performance"),
        "hr-job-change",
    )
]
LARGE = [
    *(
        f"business/{n}"
        for n in ("music-genre", "diamond-clarity", "hr-promotion", "give-me-credit")
    ),
    *(f"large/{n}" for n in ("adult", "connect-4", "covertype", "diamonds", "fars")),
    *(f"large/{n}" for n in ("hotel-bookings", "nyc-flights", "otto", "water-pumps")),
]
SUITES = {
    "small": (SMALL, ("CatBoost", "ChimeraBoost", "LightGBM")),
    "large": (LARGE, ("LightGBM",)),
}
MISS_COST = 10  # Of a row of the rarer of two classes.


def make_model(label, **settings):
    if label != "svmtree":
        return getattr(boosters, label)()
    from svmtree import TableClassifier  # Here, so that it adds nothing to the others' memory.

    return TableClassifier(n_jobs=1, **settings)


def measure(name, label):
    warnings.simplefilter("ignore")
    if label in ("svmtree", "ChimeraBoost"):  # So that no compiled code is loaded on the clock.
        for own in "business/attrition", "business/wage-education":
            warm = suites.raw_table(own)
            make_model(label).fit(warm.X, warm.y).predict_proba(warm.X_test)
    data = suites.raw_table(name)
    start = time.process_time()
    model = make_model(label).fit(data.X, data.y)
    found = {"fit": time.process_time() - start, "memory": status_bytes("VmHWM")}
    model.predict_proba(data.X_test[:300])
    start = time.process_time()
    p = model.predict_proba(data.X_test)
    found["predict"] = time.process_time() - start
    is_true = model.classes_ == data.y_test[:, None]
    found["accuracy"] = 100 * np.mean(model.classes_[p.argmax(1)] == data.y_test)
    found["log loss"] = -np.log(np.maximum((p * is_true).sum(1), 1e-15)).mean()
    if model.classes_.size == 2:
        rarer = pd.Series(data.y).value_counts().idxmin()
        flagged = p[:, model.classes_ == rarer][:, 0] > 1 / (1 + MISS_COST)
        if label == "svmtree":
            priced = make_model(label, costs={rarer: MISS_COST}).fit(data.X, data.y)
            flagged = priced.predict(data.X_test) == rarer
        is_rarer = data.y_test == rarer
        found["cost"] = np.mean(MISS_COST * (is_rarer & ~flagged) + (flagged & ~is_rarer))
    return found


def measure_apart(name, label):
    """A process of its own has one thread, and its peak of memory is this fit's."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (name, label))


def collect(results, suite, label):
    return [results.get(f"{name} {label}", measure_apart, name, label) for name in SUITES[suite][0]]


def tabulate_sets(results, suite):
    names, peers = SUITES[suite]
    labels = ["svmtree", *peers]
    found = zip(*(collect(results, suite, label) for label in labels), strict=True)
    rows = [
        [
            name.split("/")[1],
            *(f"{r['accuracy']:.1f}" for r in own),
            *(figure(r["fit"]) for r in own),
        ]
        for name, own in zip(names, found, strict=True)
    ]
    return table(["set", *(f"{n}, %" for n in labels), *(f"{n}, s" for n in labels)], rows)


def summarize(results):
    rows = []
    for suite, (names, peers) in SUITES.items():
        for peer in peers:
            pairs = list(zip(*(collect(results, suite, n) for n in ("svmtree", peer)), strict=True))
            leads = [ours["accuracy"] - theirs["accuracy"] for ours, theirs in pairs]
            ratios = [
                geometric_mean(ours[key] / theirs[key] for ours, theirs in pairs)
                for key in ("log loss", "fit", "predict")
            ]
            cells = [f"{f(leads):+.1f}" for f in (np.mean, np.median, np.min)]
            rows.append([f"{len(names)} {suite}", peer, *cells, *(f"{r:.2f}x" for r in ratios)])
    leads = ["mean lead, points", "median", "worst"]
    return table(["tables", "peer", *leads, "log loss", "time to fit", "to predict"], rows, 2)


def tabulate_costs(results):
    found = zip(
        SMALL, *(collect(results, "small", n) for n in ("svmtree", "CatBoost")), strict=True
    )
    costs = {name.split("/")[1]: [a["cost"], b["cost"]] for name, a, b in found if "cost" in a}
    costs["mean"] = np.mean(list(costs.values()), 0)
    rows = [[name, *(f"{cost:.3f}" for cost in own)] for name, own in costs.items()]
    return table(["set", "svmtree", "CatBoost"], rows)


def tabulate_memory(results):
    pairs = zip(*(collect(results, "large", n) for n in ("svmtree", "LightGBM")), strict=True)
    ratios = [ours["memory"] / theirs["memory"] for ours, theirs in pairs]
    cells = [f"{f(ratios):.2f}x" for f in (np.min, geometric_mean, np.max)]
    return table(["peak memory", "least", "mean", "most"], [["to LightGBM's", *cells]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("business", fresh=not parser.parse_args().resume)
    for own in SUITES:
        publish(PAGE, own, tabulate_sets(kept, own))
    publish(PAGE, "costs", tabulate_costs(kept))
    publish(PAGE, "memory", tabulate_memory(kept))
    for page in PAGE, "README.md":
        publish(page, "summary", summarize(kept))
