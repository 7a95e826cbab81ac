"""Format the results of `svmtree.explain` as text."""

from svmtree._inspection import structure
from svmtree._inspection.view import ModelView
from svmtree._utils.archive import Content
from svmtree._utils.text import format_list, format_percent, format_table, shorten


def _format_side(view: ModelView, node: int, side: int, most: int = 4) -> str:
    """Return the first `most` labels on one side of a node, where 0 is left and 1 is right."""
    classes = view.tree.classes(view.tree.children[node, side])
    names = [shorten(view.describe(view.labels[c]), 32) for c in classes[:most]]
    return format_list(names, most, classes.size)


def format_node(view: ModelView, node: int, features: list[Content]) -> str:
    """Return a node's kernel, its two sides and its ranked features as text."""
    kernel = structure.node_facts(view, node)["kernel"]
    about = [[f"Node {node}", f"{kernel}, {structure.format_node_note(view, node)}"]]
    about += [["Left", _format_side(view, node, 0, 12)], ["Right", _format_side(view, node, 1, 12)]]
    rows = [
        [shorten(each["feature"]), f"{each['importance']:.3g}", each["side"]] for each in features
    ]
    header = ["Feature", "Weight" if kernel == "linear" else "Loss when shuffled", "High on the"]
    ranking = format_table([header, *rows], "<><") if rows else "No feature stands out."
    return f"{format_table(about)}\n\n{ranking}"


def format_path(view: ModelView, row: int, path: Content) -> str:
    """Return one result of `trace_paths` as text. `row` is the row number to print."""
    steps = [
        [
            step["node"],
            f"{step['margin']:+.2f}",
            _format_side(view, step["node"], int(step["side"] == "right")),
            "overruled" if step["margin"] < 0 else "",
        ]
        for step in path["steps"]
    ]
    top_classes = [
        [
            shorten(view.describe(c["label"])),
            f"{c['path_score']:.2f}",
            "-" if c["runoff_margin"] is None else f"{c['runoff_margin']:+.2f}",
            format_percent(c["probability"]),
        ]
        for c in path["short_list"]
    ]
    header = ["Short list", "Path score", "Run-off margin", "Probability"]
    return "\n\n".join(
        [
            f"Row {row} is taken for {shorten(view.describe(path['prediction']), 80)}, "
            f"with probability {format_percent(path['probability'])}.",
            *_format_contributions(path.get("contributions", ())),
            *map(_format_text, path.get("texts", ())),
            format_table([["Node", "Margin", "Towards", ""], *steps], ">><"),
            format_table([header, *top_classes], "<>>>"),
        ]
    )


def _format_contributions(reasons: list[Content]) -> list[str]:
    rows = [
        [shorten(each["column"]), shorten(each["value"], 40), f"{each['contribution']:+.2f}"]
        for each in reasons
    ]
    # A lone column explains nothing that its words do not.
    return [format_table([["Column", "Value", "Adds to the log odds"], *rows], "<<>")] * (
        len(rows) > 1
    )


def _format_text(found: Content) -> str:
    """Return one of a row's texts, and the words that spoke most for and against the label."""
    rows = [[shorten(found["column"]), shorten(found["text"], 400)]]
    for name, sign in (("For", 1), ("Against", -1)):
        own = [each for each in found["words"] if sign * each["weight"] >= 0.05]
        listed = ", ".join(f"{shorten(each['word'], 24)} ({each['weight']:+.1f})" for each in own)
        if own:
            rows.append([name, listed])
    return format_table(rows)


def format_columns(columns: list[Content]) -> str:
    """Return the result of `rank_columns` as a table."""
    rows = [
        [shorten(c["column"]), f"{c['importance']:.3f}", format_percent(c["accuracy_lost"])]
        for c in columns
    ]
    return format_table([["Column shuffled", "Rise in log loss", "Accuracy lost"], *rows], "<>>")


def format_errors(view: ModelView, errors: list[Content], top: int) -> str:
    """Return a table of the `top` nodes with the most errors."""
    total = sum(each["errors"] for each in errors)
    worst = sorted(errors, key=lambda each: -each["errors"])[:top]
    rows = [
        [
            e["node"],
            f"{e['errors']:,}",
            f"{e['rows']:,}",
            format_percent(e["errors"] / total),
            " | ".join(_format_side(view, e["node"], s, 3) for s in (0, 1)),
        ]
        for e in worst
        if e["errors"]
    ]
    if not rows:
        return "There are no errors among the labels that the model knows."
    return format_table([["Node", "Errors", "Of rows", "Of all errors", "Between"], *rows], ">>>><")


def format_bound(found: Content) -> str:
    """Return the result of `compute_bound` as text."""
    margins = found["margins"]
    by_node = format_list([f"{margin:.3g}" for margin in margins], 10)
    facts = [
        ["Rows", f"{found['rows']:,}"],
        ["Radius", f"{found['radius']:.3g}"],
        ["Margins", f"from {min(margins):.3g} to {max(margins):.3g}; by node: {by_node}"],
        ["Delta", f"{found['delta']:g}"],
    ]
    return f"{format_table(facts)}\n\n{found['verdict']}"
