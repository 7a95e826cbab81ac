"""Send a batch of rows down the tree by beam search, one level at a time.

A row follows every branch whose probability is worth it. The leaves under a branch that it leaves
share that branch's probability, so none of them gets zero.
"""

import math
from typing import NamedTuple

import numpy as np

from svmtree._model.functions import Margins
from svmtree._model.tree import Tree
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper


class Descent(NamedTuple):
    """The path scores of a batch of rows, and each row's short list of classes."""

    scores: Array  # Shape (n_samples, n_classes).
    # The short list: the most probable classes among those reached, best first, padded with -1.
    top_classes: Array  # Shape (n_samples, list_length).

    @property
    def top_scores(self) -> Array:
        """The scores of `top_classes`, shape (n_samples, list_length). Ignore those of padding."""
        return self.scores[np.arange(len(self.scores))[:, None], self.top_classes]


class Beam(NamedTuple):
    """The settings of the beam search."""

    width: float  # How far a branch's score may trail the row's best and still be followed.
    list_length: int


def descend_tree(
    tree: Tree, margins: Margins, n_rows: int, slopes: Array | None, beam: Beam
) -> Descent:
    """Return the path scores, which are log probabilities up to a constant for each row.

    Node v gives odds of exp(slopes[v] * margin) to its left side. A row inside its margin may well
    belong to neither side, so both also pay slopes[v] / 4 * (1 - |margin|)^2.

    Without slopes the descent is greedy. A score is then the least signed margin on the part of the
    class's path that the row took: at least zero for the leaf reached, at most zero for the others.
    """
    greedy = slopes is None
    scores = np.empty((n_rows, tree.n_classes))
    top_classes = np.full((n_rows, beam.list_length), -1)
    outputs = (scores, top_classes, np.empty(n_rows))
    shape = (tree.children, tree.first, tree.sizes, tree.order)
    settings = (greedy, np.ones(1) if slopes is None else slopes, beam.width)
    nodes, rows = np.zeros(n_rows, np.int64), np.arange(n_rows)
    values = np.full(n_rows, np.inf if greedy else 0.0)
    while nodes.size:
        level = (nodes, rows, values, margins(nodes, rows))
        (nodes, rows), values = np.empty((2, 2 * nodes.size), np.int64), np.empty(2 * nodes.size)
        count = _descend_level(shape, settings, level, (nodes, rows, values), outputs)
        nodes, rows, values = nodes[:count], rows[:count], values[:count]
    return Descent(scores, top_classes)


@helper
def _insert_top_class(top_classes: Array, scores: Array, new: int) -> None:
    """Insert the class `new` into one row's sorted short list, if it scores high enough."""
    at = top_classes.size
    while at and (top_classes[at - 1] < 0 or scores[top_classes[at - 1]] < scores[new]):
        at -= 1
        if at + 1 < top_classes.size:
            top_classes[at + 1] = top_classes[at]
        top_classes[at] = new


@helper
def _score_children(
    children: Array, settings: tuple, level: tuple, out: tuple, best: Array
) -> None:
    """Write both children of every visit, keeping the visits of one node adjacent."""
    greedy, slopes, _ = settings
    nodes, rows, values, margins = level
    first = 0
    for end in range(1, nodes.size + 1):
        node = nodes[first]
        if end < nodes.size and nodes[end] == node:
            continue
        for k in range(first, end):
            margin = margins[k]
            if greedy:
                left, right = min(values[k], margin), min(values[k], -margin)
                right -= 1e-300 * (margin == 0)  # A margin of zero goes left.
            else:
                odds = slopes[node] * margin
                shared = values[k] - slopes[node] / 4 * max(0.0, 1 - abs(margin)) ** 2
                left, right = shared + min(odds, 0.0), shared - max(odds, 0.0)
            if not math.isfinite(margin):
                left = right = np.nan  # The caller reports the row.
            best[rows[k]] = max(best[rows[k]], max(left, right))
            for side, at in enumerate((first + k, end + k)):
                out[0][at], out[1][at] = children[node, side], rows[k]
                out[2][at] = right if side else left
        first = end


@compiled
def _descend_level(shape: tuple, settings: tuple, level: tuple, out: tuple, outputs: tuple) -> int:
    """Score one level's children, and return how many visits in `out` go on to the next.

    Leaves and abandoned branches write their classes' scores.
    """
    children, first, sizes, order = shape
    greedy, _, width = settings
    scores, top_classes, best = outputs
    for row in level[1]:
        best[row] = scores[row, top_classes[row, 0]] if top_classes[row, 0] >= 0 else -np.inf
    _score_children(children, settings, level, out, best)
    nodes, rows, values = out
    count = 0
    for k in range(nodes.size):
        node, row, value = nodes[k], rows[k], values[k]
        followed = value >= (0.0 if greedy else best[row] - width)
        if followed and sizes[node] > 1:
            nodes[count], rows[count], values[count] = node, row, value
            count += 1
            continue
        share = value if greedy or sizes[node] == 1 else value - math.log(sizes[node])
        for place in range(first[node], first[node] + sizes[node]):
            scores[row, order[place]] = share
        if followed:
            _insert_top_class(top_classes[row], scores[row], order[first[node]])
    return count
