"""Draw decision regions in the plane."""

from typing import TYPE_CHECKING

import numpy as np

from svmtree._estimators.base import Model, get_predictor
from svmtree._inspection.plots.canvas import get_axes, literal_text
from svmtree._inspection.view import ModelView
from svmtree._model.ensemble import top_class
from svmtree._utils.arrays import Array, InputData, to_dense
from svmtree._utils.extras import import_extra
from svmtree._utils.text import shorten, width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS = 300  # Grid points along each axis. Their square is the number of predictions.
_MOST_CUTS = 25  # The upper nodes. More lines and numbers would hide the regions.
_MOST_NAMED = 26  # Classes in a legend. The palette soon repeats beyond that.
_MOST_POINTS = 4000  # Rows drawn. More would cover the regions.


def decision_regions(
    model: Model, X: InputData, y: InputData = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw where each class is predicted, the rows, and the first 25 cuts. Return the axes.

    The model must have two features. A cut bears its node's number, and is drawn only where greedy
    descent reaches that node.
    """
    view = ModelView(get_predictor(model))
    if len(view.feature_names) != 2:
        raise ValueError(
            f"Decision regions need a model on two features, not {len(view.feature_names)}."
        )
    X, classes = view.encode_with_classes(X, y)
    points = to_dense(X).astype(float)
    named = view.tree.n_classes <= _MOST_NAMED
    names = [shorten(label, 28) for label in view.labels] if named else []
    ax = get_axes(ax, 6 + 0.07 * max(map(width, names), default=0), 5.4)
    low = points.min(0)
    high = points.max(0)
    spare = np.where(high > low, 0.06 * (high - low), 1.0)
    xs, ys = np.linspace(low - spare, high + spare, _STEPS).T
    grid = np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2)
    colours = _pick_colours(view.tree.n_classes)
    regions = colours[view.predict_in_batches(grid, top_class)].reshape(_STEPS, _STEPS, 3)
    extent = xs[0], xs[-1], ys[0], ys[-1]
    ax.imshow(0.7 + 0.3 * regions, extent=extent, origin="lower", aspect="auto")
    step = 1 + len(points) // _MOST_POINTS
    across, up = points[::step].T
    ax.scatter(across, up, s=9 if named else 3, c=colours[classes[::step]], linewidths=0)
    _draw_cuts(ax, view, xs, ys, grid)
    ax.set_xlabel(shorten(view.feature_names[0]), **literal_text(10))
    ax.set_ylabel(shorten(view.feature_names[1]), **literal_text(10))
    if named:
        _draw_legend(ax, names, colours)
    return ax


def _pick_colours(n_classes: int) -> Array:
    """Return RGB colours, shape (n_classes + 1, 3). The last, black, is for unknown labels."""
    maps = import_extra("matplotlib", "plot").colormaps
    palette = np.vstack(
        [maps["tab10"].colors, maps["tab20b"].colors[::2], maps["Dark2"].colors[:7]]
    )
    return np.vstack([palette[np.arange(n_classes) % len(palette)], np.zeros(3)])


def _draw_cuts(ax: "Axes", view: ModelView, xs: Array, ys: Array, grid: Array) -> None:
    """Draw each node's zero contour over the grid points that reach it, with the node's number."""
    rows = view.transform(grid)
    reached = {0: np.arange(len(grid))}
    spots = [np.full(2, np.inf)]
    for node in range(min(view.tree.n_inner, _MOST_CUTS)):
        own = reached.pop(node)
        margins = np.full(len(grid), np.nan)
        margins[own] = view.extract_function(node).evaluate_first(rows[own])
        left, right = view.tree.children[node]
        reached[left] = own[margins[own] >= 0]
        reached[right] = own[margins[own] < 0]
        if not reached[left].size or not reached[right].size:
            continue
        cut = ax.contour(xs, ys, margins.reshape(_STEPS, _STEPS), [0], colors="black", linewidths=1)
        line = np.asarray(cut.get_paths()[0].vertices)
        if len(line):
            corners = np.array([[xs[0], ys[0]], [xs[-1], ys[-1]]])
            spot = _find_clear_spot(line, np.array(spots), corners)
            spots.append(spot)
            box = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "linewidth": 0.8}
            ax.text(spot[0], spot[1], str(node), ha="center", va="center", fontsize=8, bbox=box)


def _find_clear_spot(line: Array, taken: Array, corners: Array) -> Array:
    """Return the point nearest the line's middle that is clear of other numbers and the edges."""
    size = corners[1] - corners[0]
    from_numbers = np.linalg.norm((line[:, None] - taken) / size, axis=2).min(1)
    from_edges = np.abs((line[:, None] - corners) / size).min((1, 2))
    room = np.minimum(np.minimum(from_numbers, 2 * from_edges), 0.07)
    return line[(room - 1e-3 * np.abs(np.linspace(-1, 1, len(line)))).argmax()]


def _draw_legend(ax: "Axes", names: list[str], colours: Array) -> None:
    dot = import_extra("matplotlib.lines", "plot").Line2D
    dots = [dot([], [], marker="o", linestyle="", color=colour) for colour in colours[:-1]]
    legend = ax.legend(
        dots, ["."] * len(names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8
    )
    # The names are set afterwards, because `legend` would hide those that start with "_".
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **literal_text(8))
