"""The paper's first experiment: four classes that only the right order separates."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap

from recording import save_chart
from svmtree import SDTClassifier, baselines
from svmtree.datasets import make_toy


def draw():
    (X, y), settings = make_toy(random_state=0), {"kernel": "linear", "C": 1000}
    models = {
        "hierarchical SVM": baselines.HierarchicalSVM(**settings),
        "one-vs-all": baselines.OneVsAllSVM(**settings),
        "SDT": SDTClassifier(split="cccp", decision="greedy", **settings),
    }
    chart, axes = plt.subplots(
        1, 4, figsize=(11, 3), sharex=True, sharey=True, layout="constrained"
    )
    colours = {"cmap": ListedColormap(plt.colormaps["tab10"].colors[:4]), "vmin": 0, "vmax": 3}
    grid = np.dstack(np.meshgrid(*[np.linspace(-0.5, 9.5, 400)] * 2)).reshape(-1, 2)
    for ax in axes:
        ax.scatter(*X.T, c=y, s=6, zorder=2, **colours)
    axes[0].set(title="data", xticks=[], yticks=[], aspect="equal")
    for ax, (name, model) in zip(axes[1:], models.items(), strict=True):
        regions, wrong = model.fit(X, y).predict(grid).reshape(400, 400), model.predict(X) != y
        ax.imshow(
            regions,
            extent=(-0.5, 9.5) * 2,
            origin="lower",
            alpha=0.2,
            interpolation="nearest",
            **colours,
        )
        ax.scatter(
            *X[wrong].T, s=22, facecolors="none", edgecolors="black", linewidths=0.6, zorder=3
        )
        ax.set_title(f"{name}: {wrong.sum()} errors")
    save_chart(chart, "toy.png")
