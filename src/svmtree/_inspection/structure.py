"""Describe the tree and its nodes as data, as text and as Graphviz DOT."""

from svmtree._inspection.summaries import list_row_kinds
from svmtree._inspection.view import ModelView
from svmtree._kernels.base import KINDS
from svmtree._model.tree import format_tree
from svmtree._utils.archive import Content
from svmtree._utils.text import format_count, format_list, format_table, shorten


def node_facts(view: ModelView, node: int) -> Content:
    """Return an inner node's kernel, its numbers of rows and support vectors, and its margin."""
    model = view.model
    kinds = [
        KINDS[kernel.kind]
        for kernel, coefs in model.functions.expansions
        if coefs.offsets[node + 1] > coefs.offsets[node]
    ]
    if kinds:
        name = " + ".join(kinds)
    else:
        name = "given" if view.pipeline.has_given_kernel else "linear"
    norm = float(model.statistics.squared_norms[node]) ** 0.5
    if model.constants.logistic:  # It is no SVM, and so has no margin.
        name = "boosted" if model.functions.forest else "additive"
        norm = 0.0
    return {
        "kernel": name,
        "rows": int(model.statistics.rows[node]),
        "support_vectors": int(model.statistics.supports[node]),
        "margin": 1 / norm if norm > 1e-100 else None,
    }


def describe_node(view: ModelView, node: int) -> Content:
    """Return an inner node's place in the tree and the labels on each side, with `node_facts`."""
    tree = view.tree
    left, right = ([view.labels[c] for c in tree.classes(child)] for child in tree.children[node])
    shape = {
        "node": node,
        "depth": int(tree.depths[node]),
        "children": tree.children[node].tolist(),
    }
    return shape | {"left": left, "right": right} | node_facts(view, node)


def format_node_note(view: ModelView, node: int) -> str:
    """Return a phrase such as "margin 0.5, 12 support vectors" for an inner node."""
    forest = view.model.functions.forest
    if forest:
        return f"{format_count(forest.count_trees(node), 'round')} of boosting"
    facts = node_facts(view, node)
    if facts["kernel"] == "additive":
        return "a curve for each column"
    margin = "no margin" if facts["margin"] is None else f"margin {facts['margin']:.3g}"
    return f"{margin}, {format_count(facts['support_vectors'], 'support vector')}"


def format_annotated_tree(view: ModelView, max_depth: int | None) -> str:
    """Return the tree as text, with each inner node's margin and number of support vectors."""
    return format_tree(
        view.tree,
        view.labels,
        max_depth,
        lambda node: f"  ({format_node_note(view, node)})" if node < view.tree.n_inner else "",
    )


def format_about(view: ModelView, about: Content, members: list[list[str]]) -> str:
    """Return the release that wrote a model, what it takes, its members and how well it did."""
    columns = [f"{shorten(each['name'])} ({each['role']})" for each in about["columns"]]
    ensemble = view.ensemble
    source = ensemble.known.column if ensemble.known and ensemble.known.gate else None
    if source and source not in [each["name"] for each in about["columns"]]:
        columns.insert(0, f"{shorten(source)} (the source, which may be left out)")
    if ensemble.cautious and ensemble.cautious.members:
        count = format_count(len(ensemble.cautious.members), "member")
        members = [*members, ["For new sources or dates", f"a cautious model of {count}"]]
    accuracy = about["validated_accuracy"]
    held_out = view.ensemble.held_out
    rows = f" on {format_count(held_out.truth.size, 'held-out row')}" if held_out else ""
    return format_table(
        [
            ["Written by", f"svmtree {shorten(about['written_by'])}"],
            [
                "Columns",
                format_list(columns, 40) or format_count(view.predictor.encoder.width, "feature"),
            ],
            *members,
            ["Validated accuracy", "unknown" if accuracy is None else f"{accuracy:.2%}{rows}"],
            *list_row_kinds(view.ensemble),
            ["Holds", view.ensemble.describe_stored_rows()],
        ]
    )


def format_dot(view: ModelView, max_depth: int | None) -> str:
    """Return the tree in the DOT language, down to `max_depth` levels below the root."""
    tree = view.tree
    lines = ["digraph svmtree {", "  rankdir=LR;", "  node [shape=box];"]
    for node in tree.preorder(max_depth):
        first = [shorten(view.labels[c]) for c in tree.classes(node)[:4]]
        names = format_list(first, 4, int(tree.sizes[node]))
        if node >= tree.n_inner:
            lines.append(f"  n{node} [label={_quote_label(names)}, style=rounded];")
            continue
        label = _quote_label(f"[{node}] {names}", format_node_note(view, node))
        lines.append(f"  n{node} [label={label}];")
        if tree.depths[node] != max_depth:
            lines += [f"  n{node} -> n{child};" for child in tree.children[node]]
    return "\n".join([*lines, "}"])


def _quote_label(*lines: str) -> str:
    """Return the lines as one quoted and escaped DOT string."""
    escaped = (
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'
