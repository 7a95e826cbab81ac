"""Draw the tree as a dendrogram."""

import heapq
from typing import TYPE_CHECKING

import numpy as np

from svmtree._estimators.base import Model, get_predictor
from svmtree._inspection.plots.canvas import get_axes, literal_text
from svmtree._inspection.view import ModelView
from svmtree._model.tree import Tree
from svmtree._utils import rules
from svmtree._utils.text import format_list, shorten, width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INK = "#1560a8"


def tree(model: Model, *, max_leaves: int = 40, ax: "Axes | None" = None) -> "Axes":
    """Draw the tree with its nodes numbered, and return the axes.

    Past `max_leaves`, the smallest groups stay folded.
    """
    rules.check("max_leaves", max_leaves, rules.COUNT)
    view = ModelView(get_predictor(model))
    opened, ends = _unfold_tree(view.tree, max_leaves)
    names = [_format_group(view, node) for node in ends]
    depth = max(view.tree.depths[ends])
    inches_wide = 1.2 + 0.36 * max(depth, 5) + 0.075 * max(map(width, names))
    ax = get_axes(ax, inches_wide, 0.9 + 0.26 * len(ends))
    heights = {node: float(place) for place, node in enumerate(ends)}
    for node in sorted(opened, reverse=True):
        x = view.tree.depths[node]
        children = view.tree.children[node]
        top, bottom = [heights[c] for c in children]
        reach = [x + 1 if c in opened else depth for c in children]
        heights[node] = (top + bottom) / 2
        ax.plot([reach[0], x, x, reach[1]], [top, top, bottom, bottom], color=_INK, linewidth=1)
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": _INK}
        ax.text(x, heights[node], str(node), ha="center", va="center", fontsize=7, bbox=box)
    ax.yaxis.tick_right()
    ax.set_yticks(range(len(ends)), names, **literal_text())
    ax.set(xticks=[], xlim=(-0.5, depth), ylim=(len(ends) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    return ax


def _unfold_tree(tree: Tree, max_leaves: int) -> tuple[set[int], list[int]]:
    """Return the nodes that are drawn open, and those drawn as leaves, from top to bottom.

    The nodes with the most classes are opened first.
    """
    opened = set()
    ends = [(-tree.sizes[0], 0)]
    while len(ends) < max(2, max_leaves) and ends[0][0] < -1:
        node = heapq.heappop(ends)[1]
        opened.add(node)
        for child in tree.children[node].tolist():
            heapq.heappush(ends, (-tree.sizes[child], child))
    nodes = np.array([node for _, node in ends])
    return opened, nodes[tree.first[nodes].argsort()].tolist()


def _format_group(view: ModelView, node: int) -> str:
    """Return a leaf's label, or a folded node's number and first labels."""
    classes = view.tree.classes(node)
    if classes.size == 1:
        return shorten(view.labels[classes[0]])
    first = [shorten(view.labels[c], 26) for c in classes[:2]]
    return f"node {node}: {format_list(first, 2, classes.size)}"
