"""Format what the commands print: how a table was read, clusters, tuning, and a model's scores."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from svmtree._model.ensemble import Ensemble
from svmtree._model.tree import Tree, format_tree
from svmtree._tables.code_book import CodeBook
from svmtree._tables.schema import TableSchema
from svmtree._trust.familiarity import list_accuracies
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count, format_list, format_table, shorten

if TYPE_CHECKING:
    from svmtree._estimators.tuned import SDTClassifierCV

_MOST_LINES = 40  # About a screenful, to which long trees and lists of columns are folded.

_FINDINGS = {
    "groups": "The rows come in groups{}.",
    "time": "The rows follow the dates{}.",
    "order": "Neighbouring rows are alike, as if they came from a few sources in turn.",
    "near copies": "Many rows are near copies of each other, as if they had one source.",
}
_SOURCES = {"known": "Rows of known sources", "new": "Rows of new sources"}
KINDS_OF_ROW = {
    "groups": {"known": "Rows of known groups", "new": "Rows of new groups"},
    "time": {"known": "Rows of the same period", "new": "Later rows"},
    "order": _SOURCES,
    "near copies": _SOURCES,
}


def format_understood(schema: TableSchema, labels: Array, more: Sequence[list[str]] = ()) -> str:
    """Return a summary of how a training table was read: its rows, label, classes and columns.

    `more` are further rows of facts.
    """
    if not labels.size:
        return "There are no labelled rows, so the model learns from the titles alone."
    sizes = Counter(labels.tolist()).most_common()
    largest, most = sizes[0]
    smallest, least = sizes[-1]
    if most == least:
        spread = f"{format_count(most, 'row')} each"
    else:
        spread = f"from {most:,} rows ({shorten(largest)}) to {least:,} ({shorten(smallest)})"
    if schema.named:
        target = repr(schema.target)
    elif schema.indexed:
        target = "the first field"
    else:
        target = f"column {schema.target}; the file has no header"
    names = [shorten(label, 24) for label, _ in sizes]
    facts = [
        ["Rows", f"{labels.size:,}"],
        ["Label", target],
        ["Classes", f"{len(sizes):,}, {spread}: {format_list(names)}"],
        *more,
    ]
    if schema.indexed:
        base, width = schema.indexed
        return format_table([*facts, ["Features", f"{width:,} numbers, indexed from {base}"]])
    return f"{format_table(facts)}\n\n{_format_columns(schema)}"


def _format_columns(schema: TableSchema) -> str:
    """Return a table of the columns' roles. Long lists of columns are folded into counts."""
    columns = [column for column in schema.columns if column.name != schema.target]
    plain = [column.name for column in columns if column.role == "number" and not column.remark]
    folded = len(plain) > 12
    rows = [
        [shorten(column.name), schema.shown_role(column), column.remark or column.order or ""]
        for column in columns
        if not (folded and column.role == "number" and not column.remark)
    ]
    if len(rows) > 3 * _MOST_LINES:
        rest = Counter(role for _, role, _ in rows[_MOST_LINES:])
        rows[_MOST_LINES:] = [[f"{count:,} more", role, ""] for role, count in rest.items()]
    if folded:
        examples = format_list(list(map(shorten, plain)), 3)
        rows.append([format_count(len(plain), "column"), "number", examples])
    return format_table([["Column", "Taken as", ""], *rows])


def format_clusters(schema: TableSchema, tree: Tree, labels: Array, agreement: float | None) -> str:
    """Return the columns' roles and the tree of clusters, with each node's number of rows.

    `labels` holds each row's cluster, and `agreement` their adjusted Rand index with the label
    column, if there is one.
    """
    sizes = np.bincount(labels, minlength=tree.n_classes)
    parts = [] if schema.indexed else [_format_columns(schema)]

    def note_size(node: int) -> str:
        return f"  ({format_count(sizes[tree.classes(node)].sum(), 'row')})"

    parts.append(format_tree(tree, range(sizes.size), tree.depth_within(_MOST_LINES), note_size))
    if agreement is not None:
        parts.append(
            f"The column {shorten(schema.target)!r} was left out. Its adjusted Rand index with "
            f"the clusters is {agreement:.2f}, where 1 is full agreement and 0 is chance."
        )
    return "\n\n".join(parts)


def format_settings(params: Content) -> str:
    """Return a tuned model's `best_params_` as one line."""
    if not REPRESENTATIONS[params["metric"]].can_lead:
        return str(params["metric"])
    if params["kernel"] == "boosted":
        return f"boosted nodes, C {params['C']:.12g}"
    if params["metric"] == "ramps":
        return f"additive nodes, C {params['C']:.12g}"
    gamma = f", gamma {params['gamma']:.12g}" if params["gamma"] else ""
    varied = ", varied by node" if params["node_kernels"] else ""
    if params["n_landmarks"]:
        varied += f", {params['n_landmarks']:,} landmarks"
    kernel = params["kernel"]
    C = params["C"]
    metric = params["metric"]
    return f"kernel {kernel}, C {C:.12g}{gamma}, metric {metric}{varied}"


def format_code_list(book: CodeBook | None) -> list[str]:
    """Return how a code list was read, as the only entry of a list, or else nothing."""
    if not book:
        return []
    levels = 1 + max(len(book.ancestors(code)) for code in book.leaves)
    size = f"{len(book.leaves):,} full codes, on {format_count(levels, 'level')}"
    return [
        format_table([["Code list", size], *[["Its columns", book.reading]] * bool(book.reading)])
    ]


def list_members(estimator: "SDTClassifierCV") -> list[list[str]]:
    """Return a table row for each tree of the model, the leader first."""
    results = estimator.cv_results_
    rows = [["Leading tree", format_settings(estimator.best_params_)]]
    members = estimator.predictor_.ensemble.members
    if len(members) == 1:
        return rows
    if estimator.best_index_ < 0:
        return [*rows, ["Averaged with", f"class centroids (weight {1 - members[0].weight:.0%})"]]
    final = results["round"] == results["round"][results["weight"] > 0].max()
    for params, weight in zip(results["params"], results["weight"] * final, strict=True):
        if params == estimator.best_params_ and 0 < weight < 1:
            rows[0][1] += f" (weight {weight:.0%})"
        elif 0 < weight < 1:
            rows.append(["Averaged with", f"{format_settings(params)} (weight {weight:.0%})"])
    return rows[: len(members)]


def format_comparison(kernel: str, results: list[Content]) -> str:
    """Return a table of each method's accuracy and times, with notes on how they were measured."""
    rows = [
        [
            each["method"] + ("" if each["converged"] else "*"),
            *(f"{each[name]:.2%}" for name in ("accuracy", "deviation")),
            *(f"{1e3 * each[name]:,.1f} ms" for name in ("fit_seconds", "predict_seconds")),
        ]
        for each in results
    ]
    notes = [
        f"Kernel {kernel}, {len(results[0]['fold_accuracies'])} folds. The deviation is between "
        "folds; times are for one.",
        "Every method was tuned over the same grid, on the same quarter of the training rows.",
    ]
    if not all(each["converged"] for each in results):
        notes.append("* The solver reached its work limit in some fold.")
    table = format_table([["Method", "Accuracy", "Deviation", "Fit", "Predict"], *rows], "<>>>>")
    return "\n".join([table, "", *notes])


def list_row_kinds(ensemble: Ensemble) -> list[list[str]]:
    """Return table rows with the accuracy on each kind of row. One kind alone needs none."""
    rows = []
    names = {"known": "Rows like yours", "repeated": "Repeated rows"}
    known = ensemble.known
    if known:
        column = f" in the column {shorten(known.column)!r}" if known.column else ""
        if known.date_column:
            column += f", and follow the dates in {shorten(known.date_column)!r}"
        rows.append(["Structure", _FINDINGS[known.structure].format(column)])
        names |= KINDS_OF_ROW[known.structure]
    accuracies = list_accuracies(ensemble)
    if known or len(accuracies) > 1:
        rows += [[names[kind], f"{share:.2%} right"] for kind, share in accuracies.items()]
    held_out = ensemble.held_out
    if held_out and held_out.copies.any():
        if not held_out.copies.all():
            rows.append(["Unseen rows", f"{held_out.take(~held_out.copies).accuracy:.2%} right"])
        share = np.average(held_out.copies, weights=held_out.weights)
        rows.append(["Repeats", f"The figure expects {share:.0%} of new rows to repeat old ones."])
    return rows
