"""Format a model's figures on labelled rows, and beside an older model's."""

from collections.abc import Callable

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Label
from svmtree._utils.text import format_count, format_percent, format_table, shorten

_LISTED = 10  # Classes that got worse, and rows that changed.
_HINDSIGHT = (
    "\nThese shares are the best possible on this file. predict --precision keeps a safety margin,"
    "\nand answers fewer rows; with few held-out rows, far fewer."
)


def format_evaluation(figures: Content, describe: Callable[[Label], str]) -> str:
    """Return the result of `explain.evaluate` as tables. `describe` adds a label's title."""

    def name(label: Label) -> str:
        return shorten(describe(label))

    classes = [
        [
            name(c["label"]),
            f"{c['rows']:,}",
            format_percent(c["precision"]),
            format_percent(c["recall"]),
        ]
        for c in figures["classes"]
        if c["rows"] or c["precision"] is not None
    ]
    automation = [
        [f"{e['precision']:.0%}", format_percent(e["share"])] for e in figures["automation"]
    ]
    parts = [
        format_table(_list_overall(figures), "<><"),
        format_table([["At precision", "Rows automated"], *automation], ">>") + _HINDSIGHT,
        format_table([["Class", "Rows", "Precision", "Recall"], *classes], "<>>>"),
    ]
    misses = [
        [name(c["label"]), name(c["prediction"]), f"{c['rows']:,}"] for c in figures["confusions"]
    ]
    if misses:
        parts.append(format_table([["Most confused", "Taken for", "Rows"], *misses], "<<>"))
    if "against" in figures:
        parts += _format_against(figures["against"], name)
    return "\n\n".join(parts)


def _list_overall(figures: Content) -> list[list[str]]:
    low, high = figures["accuracy_interval"]
    optional = [
        ("Top-5 accuracy", "top5_accuracy", ".2%"),
        ("Macro F1", "macro_f1", ".4f"),
        ("Log loss", "log_loss", ".4f"),
        ("AUC", "auc", ".4f"),
        ("Calibration error", "calibration_error", ".2%"),
    ]
    levels = figures.get("levels", ())
    return [
        ["Rows", f"{figures['rows']:,}", ""],
        ["Accuracy", f"{figures['accuracy']:.2%}", f"(95% interval {low:.1%} to {high:.1%})"],
        ["Commonest class", f"{figures['majority_share']:.2%}", ""],
        ["Balanced accuracy", f"{figures['balanced_accuracy']:.2%}", ""],
        *(
            [name, format(figures[k], form), ""]
            for name, k, form in optional
            if figures[k] is not None
        ),
        *([f"Accuracy at level {e['level']}", f"{e['accuracy']:.2%}", ""] for e in levels),
    ]


def _format_against(found: Content, name: Callable[[Label], str]) -> list[str]:
    low, high = (100 * each for each in found["interval"])
    verdict = "These rows cannot tell the two apart."
    if low > 0:
        verdict = "This model is more accurate."
    elif high < 0:
        verdict = "The old model is more accurate."
    parts = [
        f"The old model gets {found['accuracy']:.2%} right. The difference is "
        f"{100 * found['difference']:+.2f} points (95% interval {low:+.2f} to {high:+.2f}).\n"
        f"{verdict} {format_count(found['rows_changed'], 'row')} changed: "
        f"{found['rows_gained']:,} to the right label, and {found['rows_lost']:,} away from it."
    ]
    worse = [
        [
            name(c["label"]),
            f"{c['rows']:,}",
            format_percent(c["old_recall"]),
            format_percent(c["recall"]),
        ]
        for c in found["worse_classes"][:_LISTED]
    ]
    if worse:
        parts.append(format_table([["Got worse", "Rows", "Old recall", "Recall"], *worse], "<>>>"))
    changes = [
        [c["row"], name(c["label"]), name(c["old"]), name(c["new"])]
        for c in found["changes"][:_LISTED]
    ]
    if changes:
        parts.append(format_table([["Changed row", "Label", "Old", "New"], *changes], "><<<"))
    return parts
