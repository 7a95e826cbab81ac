"""The tree with what is known of each node: as data, as text and as DOT."""

from typing import Any

from svmtree._inspection.view import ModelView
from svmtree._kernels.base import KINDS
from svmtree._model.printing import format_tree
from svmtree._utils.text import format_count, format_list, shorten


def node_facts(view: ModelView, node: int) -> dict[str, Any]:
    model = view.model
    kinds = [
        KINDS[kernel.kind]
        for kernel, coefs in model.functions.expansions
        if coefs.offsets[node + 1] > coefs.offsets[node]
    ]
    norm = float(model.statistics.squared_norms[node]) ** 0.5
    return {
        "kernel": " + ".join(kinds)
        or ("linear" if not view.pipeline.has_given_kernel else "given"),
        "rows": int(model.statistics.rows[node]),
        "support_vectors": int(model.statistics.supports[node]),
        "margin": 1 / norm if norm > 1e-100 else None,
    }


def describe_node(view: ModelView, node: int) -> dict[str, Any]:
    tree = view.tree
    left, right = ([view.labels[c] for c in tree.classes(child)] for child in tree.children[node])
    shape = {
        "node": node,
        "depth": int(tree.depths[node]),
        "children": tree.children[node].tolist(),
    }
    return shape | {"left": left, "right": right} | node_facts(view, node)


def format_node_note(view: ModelView, node: int) -> str:
    found = node_facts(view, node)
    margin = "no margin" if found["margin"] is None else f"margin {found['margin']:.3g}"
    return f"{margin}, {format_count(found['support_vectors'], 'support vector')}"


def format_annotated_tree(view: ModelView, max_depth: int | None) -> str:
    return format_tree(
        view.tree,
        view.labels,
        max_depth,
        lambda node: f"  ({format_node_note(view, node)})" if node < view.tree.n_inner else "",
    )


def format_dot(view: ModelView, max_depth: int | None) -> str:
    tree, lines = view.tree, ["digraph svmtree {", "  rankdir=LR;", "  node [shape=box];"]
    for node in tree.preorder(max_depth):
        names = format_list(
            [shorten(view.labels[c]) for c in tree.classes(node)[:4]], 4, int(tree.sizes[node])
        )
        if node >= tree.n_inner:
            lines.append(f"  n{node} [label={_quoted(names)}, style=rounded];")
            continue
        lines.append(
            f"  n{node} [label={_quoted(f'[{node}] {names}', format_node_note(view, node))}];"
        )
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
