"""Send a batch of rows down the tree by beam search, one level at a time.

A row follows every branch whose probability is worth it. The leaves under a branch that it leaves
share that branch's probability, so none of them gets zero.
"""

import math
from typing import NamedTuple

import numpy as np

from svmtree._model.functions import Margins
from svmtree._model.tree import Tree
from svmtree._utils.arrays import Array, as_writable
from svmtree._utils.jit import compiled, helper


class Beam(NamedTuple):
    """The settings of the beam search."""

    width: float  # How far a branch's score may trail the row's best and still be followed.
    list_length: int
    most_branches: int = 0  # That a row follows on one level. Zero sets no limit.
    size_cost: float = 1.0  # A class under a branch that is left pays this times log(its classes).
    logistic: bool = False  # Whether a node's two sides share its probability exactly.


class Descent(NamedTuple):
    """Where each row's search ended: at leaves, and at the branches that it left.

    Those nodes cover every class once. Under a limit on the branches, their number grows with the
    tree's depth and not with its classes.
    """

    nodes: Array  # Shape (n_samples, n_ends), padded with -1.
    scores: Array  # Of each class under the node. Padded with minus infinity.
    # The short list: the most probable classes among those reached, best first, padded with -1.
    top_classes: Array  # Shape (n_samples, list_length).
    top_places: Array  # Their columns in `nodes`.

    @property
    def top_scores(self) -> Array:
        """The scores of `top_classes`, shape (n_samples, list_length). Ignore those of padding."""
        return np.take_along_axis(self.scores, self.top_places, 1)

    def class_scores(self, tree: Tree) -> Array:
        """Return every class's score, shape (n_samples, n_classes)."""
        out = np.empty((len(self.nodes), tree.n_classes))
        _spread_scores(tree.arrays, self.nodes, self.scores, out)
        return out

    def class_counts(self, tree: Tree) -> Array:
        """Return the number of classes under each of `nodes`, and zero for padding."""
        return tree.sizes[self.nodes] * (self.nodes >= 0)

    def places_of(self, tree: Tree, classes: Array) -> Array:
        """Return the column whose node holds each row's class, shape (n_samples,)."""
        ahead = tree.first[tree.n_inner + classes][:, None] - tree.first[self.nodes]
        return ((ahead >= 0) & (ahead < self.class_counts(tree))).argmax(1)


def descend_tree(
    tree: Tree, margins: Margins, n_rows: int, slopes: Array | None, beam: Beam
) -> Descent:
    """Return the path scores, which are log probabilities up to a constant for each row.

    Node v gives odds of exp(slopes[v] * margin) to its left side. A row inside its margin may well
    belong to neither side, so both also pay slopes[v] / 4 * (1 - |margin|)^2. A `logistic`
    node's margin is true log odds, and needs no such guess.

    Without slopes the descent is greedy. A score is then the least signed margin on the part of the
    class's path that the row took: at least zero for the leaf reached, at most zero for the others.
    """
    settings = make_settings(slopes, beam)
    descent, state = start_descent(tree, n_rows, slopes, beam)
    nodes = np.zeros(n_rows, np.int64)
    rows = np.arange(n_rows)
    values = np.full(n_rows, np.inf if slopes is None else 0.0)
    while nodes.size:
        level = (nodes, rows, values, margins(nodes, rows))
        n_children = 2 * nodes.size
        nodes, rows = np.empty((2, n_children), np.int64)
        values = np.empty(n_children)
        count = descend_level(tree.arrays, settings, level, (nodes, rows, values), state)
        nodes = nodes[:count]
        rows = rows[:count]
        values = values[:count]
    return descent


def make_settings(slopes: Array | None, beam: Beam) -> tuple[bool, Array, float, float, bool]:
    """Return the `settings` of `descend_level`."""
    return (
        slopes is None,
        np.ones(1) if slopes is None else as_writable(slopes),
        beam.width,
        beam.size_cost,
        beam.logistic,
    )


def start_descent(
    tree: Tree, n_rows: int, slopes: Array | None, beam: Beam
) -> tuple[Descent, tuple]:
    """Return an empty result, and the `state` through which `descend_level` fills it."""
    n_ends, binds = tree.count_ends(1 if slopes is None else beam.most_branches)
    nodes = np.empty((n_rows, n_ends), np.int64)
    scores = np.empty((n_rows, n_ends))
    lists = np.empty((2, n_rows, beam.list_length), np.int64)
    counts = np.zeros((n_rows, 2), np.int64)
    nodes[:] = -1
    scores[:] = -np.inf
    lists[:] = -1
    n_leaders = beam.most_branches if binds and slopes is not None else 0
    leaders = np.empty((n_rows, n_leaders), np.int64)
    descent = Descent(nodes, scores, lists[0], lists[1])
    return descent, (*descent, np.empty(n_rows), counts, leaders)


@helper
def _insert(ranking: Array, count: int, values: Array, new: int) -> None:
    """Insert `new` among the first `count` places of a ranking by value, dropping any overflow."""
    at = count
    while at and values[ranking[at - 1]] < values[new]:
        at -= 1
        if at + 1 < ranking.size:
            ranking[at + 1] = ranking[at]
    if at < ranking.size:
        ranking[at] = new


@helper
def _score_children(
    children: Array, settings: tuple, level: tuple, out: tuple, best: Array
) -> None:
    """Write both children of every visit, keeping the visits of one node adjacent."""
    greedy, slopes, _, _, logistic = settings
    nodes, rows, values, margins = level
    first = 0
    for end in range(1, nodes.size + 1):
        node = nodes[first]
        if end < nodes.size and nodes[end] == node:
            continue
        for k in range(first, end):
            margin = margins[k]
            if greedy:
                left = min(values[k], margin)
                right = min(values[k], -margin)
                right -= 1e-300 * (margin == 0)  # A margin of zero goes left.
            else:
                odds = slopes[node] * margin
                if logistic:
                    shared = values[k] - math.log1p(math.exp(-abs(odds)))
                else:
                    shared = values[k] - slopes[node] / 4 * max(0.0, 1 - abs(margin)) ** 2
                left = shared + min(odds, 0.0)
                right = shared - max(odds, 0.0)
            if not math.isfinite(margin):
                left = right = np.nan  # The caller reports the row.
            best[rows[k]] = max(best[rows[k]], max(left, right))
            for side, at in enumerate((first + k, end + k)):
                out[0][at] = children[node, side]
                out[1][at] = rows[k]
                out[2][at] = right if side else left
        first = end


@compiled
def descend_level(shape: tuple, settings: tuple, level: tuple, out: tuple, state: tuple) -> int:
    """Score one level's children, and return how many visits in `out` go on to the next.

    Leaves and abandoned branches go into the result.
    """
    children, _, sizes, _ = shape
    greedy, _, width, size_cost, _ = settings
    ends, scores, top_classes, top_places, best, counts, leaders = state
    for row in level[1]:
        best[row] = scores[row, top_places[row, 0]] if top_places[row, 0] >= 0 else -np.inf
        counts[row, 1] = 0
    _score_children(children, settings, level, out, best)
    nodes, rows, values = out
    most = leaders.shape[1]
    for k in range(nodes.size if most else 0):
        if sizes[nodes[k]] > 1 and values[k] >= best[rows[k]] - width:
            _insert(leaders[rows[k]], min(most, counts[rows[k], 1]), values, k)
            counts[rows[k], 1] += 1
    for k in range(nodes.size):
        node = nodes[k]
        row = rows[k]
        value = values[k]
        followed = value >= (0.0 if greedy else best[row] - width)
        if followed and sizes[node] > 1:
            last = leaders[row, most - 1] if counts[row, 1] > most else k
            if value > values[last] or (value == values[last] and k <= last):
                continue
        nodes[k] = -1
        place = counts[row, 0]
        counts[row, 0] += 1
        ends[row, place] = node
        if greedy or sizes[node] == 1:
            scores[row, place] = value
        else:
            scores[row, place] = value - size_cost * math.log(sizes[node])
        if followed and sizes[node] == 1:
            listed = 0 * most
            while listed < top_places.shape[1] and top_places[row, listed] >= 0:
                listed += 1
            _insert(top_places[row], listed, scores[row], place)
            for at in range(min(listed + 1, top_places.shape[1])):
                top_classes[row, at] = ends[row, top_places[row, at]] - len(children)
    count = 0
    for k in range(nodes.size):
        if nodes[k] >= 0:
            nodes[count] = nodes[k]
            rows[count] = rows[k]
            values[count] = values[k]
            count += 1
    return count


@compiled
def _spread_scores(shape: tuple, nodes: Array, scores: Array, out: Array) -> None:
    _, first, sizes, order = shape
    for row in range(nodes.shape[0]):
        for k, node in enumerate(nodes[row]):
            for place in range(first[node], first[node] + sizes[node] * (node >= 0)):
                out[row, order[place]] = scores[row, k]
