"""Write the README's table and picture, from what the other benchmarks have measured.

Whatever they have not is measured here.
"""

import matplotlib.pyplot as plt
import numpy as np

import many_classes
import measures
import suites
import tables
import text
from recording import Results, figure, geometric_mean, publish, save_chart, table


def collect():
    """Return each suite's title, with a list of results for each model, and its main peer."""
    on_tables, on_texts = Results("tables"), Results("text")
    on_codes, on_dense = Results("many_classes"), Results("performance")
    found = {
        m: [on_tables.get(f"{n} {m}", tables.measured, n, m) for n in tables.NAMES]
        for m in tables.MODELS
    }
    yield "16 raw tables", found, "CatBoost"
    # On long texts fastText's tuning runs out of time, which would flatter us.
    short = [name for name in text.NAMES if name != "20news"]
    found = {
        m: [on_texts.get(f"{n} {m}", text.measured, n, m) for n in short]
        for m in ("svmtree", "LinearSVC")
    }
    found["fastText"] = [on_texts.get(f"{n} fastText", text.fasttext, n) for n in short]
    yield "6 sets of short texts", found, "fastText"
    runs = [on_codes.get(n, many_classes.beside_peers, n) for n in many_classes.NAMES]
    yield "3 code lists, as tf-idf", {m: [run[m] for run in runs] for m in runs[0]}, "Omikuji"
    runs = [on_dense.get(f"speed {n}", measures.speed, n) for n in suites.DENSE]
    models = [m for m in runs[0] if m not in ("path", "greedy")]
    yield "7 dense sets, at fixed settings", {m: [run[m] for run in runs] for m in models}, "SVC"


def mean(runs):
    return geometric_mean(run["fit"] for run in runs), np.mean([run["accuracy"] for run in runs])


if __name__ == "__main__":
    chart, axes = plt.subplots(2, 2, figsize=(8.5, 5.6), layout="constrained")
    rows = []
    for ax, (title, found, peer) in zip(axes.flat, collect(), strict=True):
        points = {model: mean(runs) for model, runs in found.items()}
        for model, point in points.items():
            colour = "tab:blue" if model == "svmtree" else "dimgray"
            ax.plot(*point, "o", color=colour)
            ax.annotate(model, point, (0, 6), textcoords="offset points", ha="center", color=colour)
        ax.set(title=title, xscale="log", xlabel="fit, seconds", ylabel="accuracy, %")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_major_locator(plt.LogLocator(subs=(1, 3)))
        ax.set_xticks([], minor=True)
        # A narrower axis would make a tie look like a lead.
        ax.update_datalim([(points["svmtree"][0], points["svmtree"][1] - 3)])
        ax.margins(0.25, 0.3)
        times, accuracies = zip(points["svmtree"], points[peer], strict=True)
        rows.append([title, peer, *(f"{a:.1f}%" for a in accuracies), *map(figure, times)])
    save_chart(chart, "accuracy.png")
    header = ["data", "peer", "our accuracy", "the peer's", "our fit, s", "the peer's"]
    publish("README.md", "summary", table(header, rows, 2))
