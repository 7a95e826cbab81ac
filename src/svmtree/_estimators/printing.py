"""The tree as text."""

from collections.abc import Callable, Sequence
from typing import Any

from svmtree._text import listing, printable
from svmtree._tree import Tree


def tree_text(
    tree: Tree, labels: Sequence[Any], max_depth: int | None, note: Callable[[int], str]
) -> str:
    """One line for each node. `note` adds to the line of an inner node."""
    lines, indents = [], {0: ("", "")}
    for node in tree.preorder(max_depth):
        own, below = indents.pop(node)
        if node >= tree.n_inner:
            lines.append(own + printable(labels[node - tree.n_inner]))
            continue
        left, right = tree.children[node].tolist()
        sides = (listing([labels[c] for c in tree.classes(child)], 4) for child in (left, right))
        lines.append(f"{own}[{node}] {' | '.join(sides)}{note(node)}")
        indents[left] = below + "├── ", below + "│   "
        indents[right] = below + "└── ", below + "    "
    return "\n".join(lines)
