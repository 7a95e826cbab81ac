"""Write the README's table and picture, from what the other benchmarks have measured.

Whatever they have not is measured here.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import large
import tables
import text
from recording import Results, publish, save_chart, table

TIE = 0.25  # Points of accuracy.


def collect():
    """Yield each suite's title and peer, with our result and the peer's on each set."""
    get = Results("large").get
    makers = {"ours": large.TableClassifier, "peer": large.EarlyStoppedLightGBM}
    runs = [[get(f"{n} {k}", large.measured, n, makers[k]) for k in makers] for n in large.NAMES]
    yield "large tables", "LightGBM, stopped early", runs
    get = Results("tables").get
    for peer in "CatBoost", "LightGBM":
        runs = [
            [get(f"{n} {m}", tables.measured, n, m) for m in ("svmtree", peer)]
            for n in tables.NAMES
        ]
        yield "small tables", peer, runs
    get = Results("text").get
    ours = {n: get(f"{n} svmtree", text.measured, n, "svmtree") for n in text.NAMES}
    runs = [[ours[n], get(f"{n} LinearSVC", text.measured, n, "LinearSVC")] for n in ours]
    yield "sets of texts", "LinearSVC", runs
    runs = [[ours[n], get(f"{n} fastText", text.fasttext, n)] for n in text.FASTTEXT_NAMES]
    yield "sets of short texts", "fastText, tuned for 60 s", runs


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chart, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    rows = []
    for place, (title, peer, runs) in enumerate(collect()):
        leads = np.array([ours["accuracy"] - theirs["accuracy"] for ours, theirs in runs])
        times = np.array([ours["fit"] / theirs["fit"] for ours, theirs in runs])
        for ax, values in (left, leads), (right, times):
            ax.plot(values, np.full(len(runs), place), "o", color="tab:blue", alpha=0.45)
            ax.plot(np.median(values), place, "|", color="black", markersize=20, mew=2)
        counts = [(leads > TIE).sum(), (np.abs(leads) <= TIE).sum(), (leads < -TIE).sum()]
        cells = [f"{np.median(leads):+.1f}", *counts, f"{np.median(times):.2f}x"]
        rows.append([f"{len(runs)} {title}", peer, *cells])
    left.set_yticks(range(len(rows)), [f"{row[0]}\n{row[1]}" for row in rows])
    left.set_ylim(len(rows) - 0.5, -0.5)
    left.set_xscale("symlog", linthresh=2, linscale=1.2)
    left.set_xticks([-2, -1, 0, 1, 2, 5, 10, 20])
    left.set_xlabel("our accuracy less the peer's, in points")
    right.set(xscale="log", xlabel="our fit time over the peer's")
    for ax, even in (left, 0), (right, 1):
        ax.axvline(even, color="gray", linewidth=1, zorder=0)
        ax.xaxis.set_major_formatter("{x:g}")
    save_chart(chart, "accuracy.png")
    header = ["data", "peer", "median lead, points", "wins", "ties", "losses", "median fit time"]
    publish("README.md", "summary", table(header, rows, 2))
