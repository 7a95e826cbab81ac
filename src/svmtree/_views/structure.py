"""The tree with what is known of each node: as data, as text and as DOT."""

from typing import Any

from svmtree._estimators.printing import tree_text
from svmtree._kernels.base import KINDS
from svmtree._text import counted, listing, shortened
from svmtree._views.subject import Subject


def facts(subject: Subject, node: int) -> dict[str, Any]:
    model = subject.model
    kinds = [
        KINDS[kernel.kind]
        for kernel, coefs in model.functions.expansions
        if coefs.starts[node + 1] > coefs.starts[node]
    ]
    norm = float(model.facts.squared_norms[node]) ** 0.5
    return {
        "kernel": " + ".join(kinds) or ("linear" if model.embedding is None else "given"),
        "rows": int(model.facts.rows[node]),
        "support_vectors": int(model.facts.supports[node]),
        "margin": 1 / norm if norm > 1e-100 else None,
    }


def described(subject: Subject, node: int) -> dict[str, Any]:
    tree = subject.tree
    left, right = (
        [subject.labels[c] for c in tree.classes(child)] for child in tree.children[node]
    )
    shape = {
        "node": node,
        "depth": int(tree.depths[node]),
        "children": tree.children[node].tolist(),
    }
    return shape | {"left": left, "right": right} | facts(subject, node)


def note(subject: Subject, node: int) -> str:
    found = facts(subject, node)
    margin = "no margin" if found["margin"] is None else f"margin {found['margin']:.3g}"
    return f"{margin}, {counted(found['support_vectors'], 'support vector')}"


def text(subject: Subject, max_depth: int | None) -> str:
    return tree_text(
        subject.tree,
        subject.labels,
        max_depth,
        lambda node: f"  ({note(subject, node)})" if node < subject.tree.n_inner else "",
    )


def dot(subject: Subject, max_depth: int | None) -> str:
    tree, lines = subject.tree, ["digraph svmtree {", "  rankdir=LR;", "  node [shape=box];"]
    for node in tree.preorder(max_depth):
        names = listing(
            [shortened(subject.labels[c]) for c in tree.classes(node)[:4]], 4, int(tree.sizes[node])
        )
        if node >= tree.n_inner:
            lines.append(f"  n{node} [label={_quoted(names)}, style=rounded];")
            continue
        lines.append(f"  n{node} [label={_quoted(f'[{node}] {names}', note(subject, node))}];")
        lines += [
            f"  n{node} -> n{child};"
            for child in tree.children[node]
            if tree.depths[node] != max_depth
        ]
    return "\n".join([*lines, "}"])


def _quoted(*lines: str) -> str:
    escaped = (
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'
