"""Explanations as text."""

from typing import Any

from svmtree._inspection import structure
from svmtree._inspection.summaries import format_percent
from svmtree._inspection.view import ModelView
from svmtree._utils.text import format_list, format_table, shorten


def _group(view: ModelView, node: int, side: int, most: int = 4) -> str:
    classes = view.tree.classes(view.tree.children[node, side])
    return format_list([shorten(view.labels[c], 32) for c in classes[:most]], most, classes.size)


def node_text(view: ModelView, node: int, features: list[dict[str, Any]]) -> str:
    kernel = structure.node_facts(view, node)["kernel"]
    about = [[f"Node {node}", f"{kernel}, {structure.format_node_note(view, node)}"]]
    about += [[name, _group(view, node, side, 12)] for side, name in enumerate(("Left", "Right"))]
    rows = [
        [shorten(each["feature"]), f"{each['importance']:.3g}", each["side"]] for each in features
    ]
    header = ["Feature", "Weight" if kernel == "linear" else "Loss when shuffled", "High on the"]
    ranking = format_table([header, *rows], "<><") if rows else "No feature stands out."
    return f"{format_table(about)}\n\n{ranking}"


def path_text(view: ModelView, row: int, path: dict[str, Any]) -> str:
    steps = [
        [
            step["node"],
            f"{step['margin']:+.2f}",
            _group(view, step["node"], int(step["side"] == "right")),
            "overruled" * (step["margin"] < 0),
        ]
        for step in path["steps"]
    ]
    listed = [
        [
            shorten(c["label"]),
            f"{c['path_score']:.2f}",
            "-" if c["runoff_margin"] is None else f"{c['runoff_margin']:+.2f}",
            format_percent(c["probability"]),
        ]
        for c in path["short_list"]
    ]
    return "\n\n".join(
        [
            f"Row {row} is taken for {shorten(path['prediction'])}, "
            f"with probability {format_percent(path['probability'])}.",
            format_table([["Node", "Margin", "Towards", ""], *steps], ">><"),
            format_table(
                [["Short list", "Path score", "Run-off margin", "Probability"], *listed], "<>>>"
            ),
        ]
    )


def errors_text(view: ModelView, errors: list[dict[str, Any]], top: int) -> str:
    total = sum(each["errors"] for each in errors)
    worst = [
        each for each in sorted(errors, key=lambda each: -each["errors"])[:top] if each["errors"]
    ]
    rows = [
        [
            e["node"],
            f"{e['errors']:,}",
            f"{e['rows']:,}",
            format_percent(e["errors"] / total),
            " | ".join(_group(view, e["node"], s, 3) for s in (0, 1)),
        ]
        for e in worst
    ]
    return (
        format_table([["Node", "Errors", "Of rows", "Of all errors", "Between"], *rows], ">>>><")
        if rows
        else "There are no errors among the labels that the model knows."
    )


def bound_text(found: dict[str, Any]) -> str:
    margins = found["margins"]
    facts = [
        ["Rows", f"{found['rows']:,}"],
        ["Radius", f"{found['radius']:.3g}"],
        [
            "Margins",
            f"from {min(margins):.3g} to {max(margins):.3g}; "
            f"by node: {format_list([f'{m:.3g}' for m in margins], 10)}",
        ],
        ["Delta", f"{found['delta']:g}"],
    ]
    return f"{format_table(facts)}\n\n{found['verdict']}"
