"""Explanations as text."""

from typing import Any

from svmtree._text import aligned, listing, shortened
from svmtree._views import structure
from svmtree._views.subject import Subject
from svmtree._views.summaries import percent


def _group(subject: Subject, node: int, side: int, most: int = 4) -> str:
    classes = subject.tree.classes(subject.tree.children[node, side])
    return listing([shortened(subject.labels[c], 32) for c in classes[:most]], most, classes.size)


def node_text(subject: Subject, node: int, features: list[dict[str, Any]]) -> str:
    kernel = structure.facts(subject, node)["kernel"]
    about = [[f"Node {node}", f"{kernel}, {structure.note(subject, node)}"]]
    about += [
        [name, _group(subject, node, side, 12)] for side, name in enumerate(("Left", "Right"))
    ]
    rows = [
        [shortened(each["feature"]), f"{each['importance']:.3g}", each["side"]] for each in features
    ]
    header = ["Feature", "Weight" if kernel == "linear" else "Loss when shuffled", "High on the"]
    ranking = aligned([header, *rows], "<><") if rows else "No feature stands out."
    return f"{aligned(about)}\n\n{ranking}"


def path_text(subject: Subject, row: int, path: dict[str, Any]) -> str:
    steps = [
        [
            step["node"],
            f"{step['margin']:+.2f}",
            _group(subject, step["node"], int(step["side"] == "right")),
            "overruled" * (step["margin"] < 0),
        ]
        for step in path["steps"]
    ]
    listed = [
        [
            shortened(c["label"]),
            f"{c['path_score']:.2f}",
            "-" if c["runoff_margin"] is None else f"{c['runoff_margin']:+.2f}",
            percent(c["probability"]),
        ]
        for c in path["short_list"]
    ]
    return "\n\n".join(
        [
            f"Row {row} is taken for {shortened(path['prediction'])}, "
            f"with probability {percent(path['probability'])}.",
            aligned([["Node", "Margin", "Towards", ""], *steps], ">><"),
            aligned(
                [["Short list", "Path score", "Run-off margin", "Probability"], *listed], "<>>>"
            ),
        ]
    )


def errors_text(subject: Subject, errors: list[dict[str, Any]], top: int) -> str:
    total = sum(each["errors"] for each in errors)
    worst = [
        each for each in sorted(errors, key=lambda each: -each["errors"])[:top] if each["errors"]
    ]
    rows = [
        [
            e["node"],
            f"{e['errors']:,}",
            f"{e['rows']:,}",
            percent(e["errors"] / total),
            " | ".join(_group(subject, e["node"], s, 3) for s in (0, 1)),
        ]
        for e in worst
    ]
    return (
        aligned([["Node", "Errors", "Of rows", "Of all errors", "Between"], *rows], ">>>><")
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
            f"by node: {listing([f'{m:.3g}' for m in margins], 10)}",
        ],
        ["Delta", f"{found['delta']:g}"],
    ]
    return f"{aligned(facts)}\n\n{found['verdict']}"
