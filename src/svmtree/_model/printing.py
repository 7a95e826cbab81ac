"""The tree as text."""

import itertools
from collections.abc import Callable, Sequence

from svmtree._model.tree import Tree
from svmtree._utils.text import escape_controls, format_list, shorten, width


def format_tree(
    tree: Tree, labels: Sequence[object], max_depth: int | None, note: Callable[[int], str]
) -> str:
    """Return the tree with a line for each node, to which `note(node)` is appended."""
    lines, indents = [], {0: ("", "")}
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
