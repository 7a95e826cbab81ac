"""Draw a column's effect curves."""

from typing import TYPE_CHECKING

import numpy as np

from svmtree._estimators.base import Model, get_predictor
from svmtree._inspection.explain.effects import choose_classes, find_role, trace_raw_effects
from svmtree._inspection.plots.canvas import get_axes, literal_text
from svmtree._inspection.view import ModelView
from svmtree._utils.arrays import InputData
from svmtree._utils.text import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 8


def effects(model: Model, X: InputData, column: str, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the classes' mean probabilities as one column runs over its values, and return the axes.

    Of two classes only the rarer is drawn, and of many the eight that move most.
    """
    view = ModelView(get_predictor(model))
    found = trace_raw_effects(view, X, column)
    role = find_role(view, column)
    values = [each["value"] for each in found]
    p = np.array([list(each["probabilities"].values()) for each in found]).reshape(
        -1, len(view.labels)
    )
    ax = get_axes(ax, 6.4, 4.2)
    across = np.array(values, "M8[s]") if role == "date" else np.array(values)
    if role == "category":
        across = np.arange(len(values))
        names = [shorten(value or "(empty)", 20) for value in values]
        ax.set_xticks(across, names, rotation=40, ha="right", **literal_text())
    classes = choose_classes(p, _MOST_CLASSES)
    lines = [
        ax.plot(across, 100 * p[:, k], "o" if role == "category" else ".-")[0] for k in classes
    ]
    legend = ax.legend(lines, [" " + shorten(view.describe(view.labels[k])) for k in classes])
    for text in legend.get_texts():
        text.set(**literal_text())
    ax.set_xlabel(shorten(column), **literal_text(10))
    ax.set_ylabel("mean probability, %")
    ax.set_ylim(0, 110 * p[:, classes].max(initial=1e-3))
    ax.margins(x=0.1)
    return ax
