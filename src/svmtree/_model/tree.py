"""The tree's shape, as flat arrays that are walked without recursion, and its form as text."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmtree._predict.search import Shape
from svmtree._utils.arrays import Array, concatenate_ranges, offsets_from_sizes, segment_ids
from svmtree._utils.text import escape_controls, format_list, shorten, width


class Tree:
    """A binary tree over N classes.

    Inner nodes are numbered 0 to N - 2, each before its children, and node N - 1 + c is the leaf
    of class c. `children[v]` holds the left and right child of inner node v. `order` lists the
    classes from left to right; those under node v are the `sizes[v]` from `first[v]` on.
    """

    def __init__(self, children: Array) -> None:
        self.children = np.array(children, np.int64)
        self.n_inner = len(children)
        self.n_classes = len(children) + 1
        pairs = self.children.tolist()
        sizes = [1] * (self.n_inner + self.n_classes)
        first = [0] * len(sizes)
        depths = [0] * len(sizes)
        parents = [-1] * len(sizes)
        for node in reversed(range(self.n_inner)):
            sizes[node] = sizes[pairs[node][0]] + sizes[pairs[node][1]]
        for node, (left, right) in enumerate(pairs):
            first[left] = first[node]
            first[right] = first[node] + sizes[left]
            depths[left] = depths[right] = depths[node] + 1
            parents[left] = parents[right] = node
        self.sizes = np.array(sizes)
        self.first = np.array(first)
        self.depths = np.array(depths)
        self.parents = np.array(parents)
        self.order = self.first[self.n_inner :].argsort()
        self.shape = Shape(self.children, self.first, self.sizes, self.order)
        self._ends: dict[int, tuple[int, bool]] = {}
        self._lowest = np.empty((0, 0), np.int32)

    def __reduce__(self) -> tuple[object, ...]:
        return Tree, (self.children,)

    def classes(self, node: int) -> Array:
        """Return the classes under a node, from left to right, shape (sizes[node],)."""
        return self.order[self.first[node] : self.first[node] + self.sizes[node]]

    def count_ends(self, most_branches: int) -> tuple[int, bool]:
        """Return at how many nodes a descent can end, and whether its limit can bind."""
        if most_branches not in self._ends:
            levels = np.bincount(self.depths[: self.n_inner])
            visits = int(np.minimum(levels, most_branches or self.n_inner).sum())
            self._ends[most_branches] = visits + 1, visits < self.n_inner
        return self._ends[most_branches]

    def count_widest(self, most_branches: int) -> int:
        """Return how many nodes of one level a row can visit."""
        widest = int(np.bincount(self.depths[: self.n_inner]).max())
        return min(widest, most_branches or widest)

    def find_holders(self, nodes: Array, classes: Array) -> Array:
        """Return, for each row of `nodes`, the column whose node holds its class. -1 is no node."""
        ahead = self.first[self.n_inner + classes][:, None] - self.first[nodes]
        return ((ahead >= 0) & (ahead < self.sizes[nodes]) & (nodes >= 0)).argmax(1)

    def lowest_classes(self, count: int) -> Array:
        """Return the `count` lowest classes under each node, padded with `n_classes`.

        They are the ones that win a tie. The shape is (n_nodes, count), or wider.
        """
        lowest = self._lowest
        if lowest.shape[1] < count:
            lowest = np.full((self.sizes.size, count), self.n_classes, np.int32)
            lowest[self.n_inner :, 0] = np.arange(self.n_classes)
            depths = self.depths[: self.n_inner]
            for nodes in np.split(depths.argsort(), np.bincount(depths).cumsum()[:-1])[::-1]:
                candidates = lowest[self.children[nodes]].reshape(nodes.size, -1)
                lowest[nodes] = np.sort(candidates)[:, :count]
            self._lowest = lowest
        return lowest

    def members(self) -> tuple[Array, Array, Array]:
        """Return every inner node's classes as one flat array, their sides, and the offsets.

        A side is +1 for left and -1 for right. The offsets have shape (n_inner + 1,).
        """
        sizes = self.sizes[: self.n_inner]
        places = concatenate_ranges(self.first[: self.n_inner], sizes)
        offsets = offsets_from_sizes(sizes)
        boundaries = self.first[self.children[:, 1]][segment_ids(offsets)]
        return self.order[places], np.where(places < boundaries, 1.0, -1.0), offsets

    @cached_property
    def paths(self) -> sp.csr_matrix:
        """Marks the nodes from the root to each class's leaf, shape (n_classes, n_nodes)."""
        classes = self.order[concatenate_ranges(self.first, self.sizes)]
        marks = (np.ones(classes.size, np.int64), classes, offsets_from_sizes(self.sizes))
        return sp.csc_matrix(marks, shape=(self.n_classes, self.sizes.size)).tocsr()

    def path_to(self, code: int) -> Array:
        """Return the nodes from the root to a class's leaf, shape (depth + 1,)."""
        way = [self.n_inner + code]
        while way[-1]:
            way.append(self.parents[way[-1]])
        return np.array(way[::-1])

    def depth_within(self, n_nodes: int) -> int | None:
        """Return the greatest depth that shows at most that many nodes, or None if all fit."""
        fitting = np.count_nonzero(np.bincount(self.depths).cumsum() <= n_nodes)
        return None if self.sizes.size <= n_nodes else int(fitting) - 1

    def preorder(self, max_depth: int | None = None) -> Iterator[int]:
        """Yield the nodes down to `max_depth`, each before its children and left before right."""
        pending = [0]
        while pending:
            node = pending.pop()
            yield node
            if node < self.n_inner and self.depths[node] != max_depth:
                pending += self.children[node, ::-1].tolist()

    def to_nested(self, labels: Sequence[object]) -> list[Any]:
        """Return the tree as nested [left, right] lists, with the labels as leaves."""
        built: list[Any] = [None] * self.n_inner + list(labels)
        for node in reversed(range(self.n_inner)):
            built[node] = [built[child] for child in self.children[node]]
        return built[0]


def format_tree(
    tree: Tree, labels: Sequence[object], max_depth: int | None, note: Callable[[int], str]
) -> str:
    """Return the tree with a line for each node, to which `note(node)` is appended."""
    lines = []
    indents = {0: ("", "")}
    for node in tree.preorder(max_depth):
        own, below = indents.pop(node)
        if node >= tree.n_inner:
            lines.append(own + escape_controls(labels[node - tree.n_inner]) + note(node))
            continue
        left, right = tree.children[node].tolist()
        sides = (_format_labels(tree, labels, child) for child in (left, right))
        lines.append(f"{own}[{node}] {' | '.join(sides)}{note(node)}")
        indents[left] = below + "├── ", below + "│   "
        indents[right] = below + "└── ", below + "    "
    return "\n".join(lines)


def _format_labels(tree: Tree, labels: Sequence[object], node: int) -> str:
    """Return as many of the node's labels as fit about half a line."""
    names = [shorten(labels[c], 32) for c in tree.classes(node)[:12]]
    fitting = sum(end <= 36 for end in itertools.accumulate(width(name) + 2 for name in names))
    return format_list(names, max(1, fitting), int(tree.sizes[node]))
