"""What `train`, `evaluate` and `compare` tell the user."""

import math
from collections import Counter
from typing import Any

import numpy as np

from svmtree._columns.layout import Layout
from svmtree._estimators.printing import tree_text
from svmtree._runtime.arrays import Array
from svmtree._text import aligned, counted, listing, shortened

_MOST_LINES = 40


def understood(layout: Layout, labels: Array) -> str:
    sizes = Counter(labels.tolist()).most_common()
    (largest, most), (smallest, least) = sizes[0], sizes[-1]
    spread = (
        f"{counted(most, 'row')} each"
        if most == least
        else f"from {most:,} rows ({shortened(largest)}) to {least:,} ({shortened(smallest)})"
    )
    target = (
        repr(layout.target)
        if layout.named
        else "the first field"
        if layout.indexed
        else f"column {layout.target}"
    )
    names = [shortened(label, 24) for label, _ in sizes]
    facts = [
        ["Rows", f"{labels.size:,}"],
        ["Label", target + "; the file has no header" * (not layout.named and not layout.indexed)],
        [
            "Classes",
            f"{len(sizes):,}, {spread}: {listing(names)}",
        ],
    ]
    if layout.indexed:
        base, width = layout.indexed
        return aligned([*facts, ["Features", f"{width:,} numbers, indexed from {base}"]])
    return f"{aligned(facts)}\n\n{_columns(layout)}"


def _columns(layout: Layout) -> str:
    columns = [column for column in layout.columns if column.name != layout.target]
    plain = [column.name for column in columns if column.role == "number" and not column.remark]
    folded = len(plain) > 12
    rows = [
        [shortened(column.name), column.role, column.remark or column.order or ""]
        for column in columns
        if not (folded and column.role == "number" and not column.remark)
    ]
    if len(rows) > 3 * _MOST_LINES:
        rest = Counter(role for _, role, _ in rows[_MOST_LINES:])
        rows[_MOST_LINES:] = [[f"{count:,} more", role, ""] for role, count in rest.items()]
    rows += [
        [counted(len(plain), "column"), "number", listing(list(map(shortened, plain)), 3)]
    ] * folded
    return aligned([["Column", "Taken as", ""], *rows])


def clusters(model: Any, labels: Array, agreement: float | None) -> str:
    layout = model._layout
    tree = model._model.tree
    sizes = np.bincount(labels, minlength=model.classes_.size)
    parts = [] if layout.indexed else [_columns(layout)]
    parts.append(
        tree_text(
            tree,
            range(sizes.size),
            tree.depth_within(_MOST_LINES),
            lambda node: f"  ({counted(sizes[tree.classes(node)].sum(), 'row')})",
        )
    )
    if agreement is not None:
        parts.append(
            f"The column {shortened(layout.target)!r} was left out. Its adjusted Rand index with "
            f"the clusters is {agreement:.2f}, where 1 is full agreement and 0 is chance."
        )
    return "\n\n".join(parts)


def settings(chosen: dict[str, Any]) -> str:
    gamma = f", gamma {chosen['gamma']:.12g}" if chosen["gamma"] else ""
    varied = ", varied by node" * chosen["node_kernels"]
    varied += f", {chosen['n_landmarks']:,} landmarks" if chosen["n_landmarks"] else ""
    return (
        f"kernel {chosen['kernel']}, C {chosen['C']:.12g}{gamma}, metric {chosen['metric']}{varied}"
    )


def chosen(estimator: Any) -> str:
    results, best = estimator.cv_results_, estimator.best_index_
    score = "unknown: no fold was finished"
    if best >= 0:
        folds = [column[best] for name, column in results.items() if name.startswith("split")]
        folds = [each for each in folds if not math.isnan(each)] or [math.nan]
        figure = "{:.4g}".format if estimator.scoring else "{:.2%}".format
        spread = f"{counted(len(folds), 'fold')}, from {figure(min(folds))} to {figure(max(folds))}"
        score = f"{figure(estimator.best_score_)} ({spread})"
        score += ", before the run-off, as time ran out" * bool(
            results["stage"][best] == "screening"
        )
    name = f"Cross-validated {estimator.scoring or 'accuracy'}"
    return aligned([["Chosen", settings(estimator.best_params_)], [name, score]])


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def evaluation(figures: dict[str, Any]) -> str:
    overall = [
        ["Rows", f"{figures['rows']:,}"],
        ["Accuracy", f"{figures['accuracy']:.2%}"],
        ["Balanced accuracy", f"{figures['balanced_accuracy']:.2%}"],
        ["Calibration error", f"{figures['calibration_error']:.2%}"],
    ]
    classes = [
        [shortened(c["label"]), f"{c['rows']:,}", percent(c["precision"]), percent(c["recall"])]
        for c in figures["classes"]
    ]
    parts = [
        aligned(overall, "<>"),
        aligned([["Class", "Rows", "Precision", "Recall"], *classes], "<>>>"),
    ]
    if misses := [
        [shortened(c["label"]), shortened(c["prediction"]), f"{c['rows']:,}"]
        for c in figures["confusions"]
    ]:
        parts.append(aligned([["Most confused", "Taken for", "Rows"], *misses], "<<>"))
    return "\n\n".join(parts)


def comparison(kernel: str, results: list[dict[str, Any]]) -> str:
    rows = [
        [
            each["method"] + "*" * (not each["converged"]),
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
    notes += ["* The solver reached its work limit in some fold."] * any(
        not each["converged"] for each in results
    )
    return "\n".join(
        [
            aligned([["Method", "Accuracy", "Deviation", "Fit", "Predict"], *rows], "<>>>>"),
            "",
            *notes,
        ]
    )
