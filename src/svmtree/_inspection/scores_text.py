"""Format a model's figures on labelled rows, and beside an older model's."""

from collections.abc import Callable

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Label
from svmtree._utils.text import format_count, format_percent, format_table, shorten

_LISTED = 10  # Classes that got worse, and rows that changed.
_MOSTLY_MISSED = 0.25  # A recall.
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
        *_format_unanswered(figures, name),
        format_table([["At precision", "Rows automated"], *automation], ">>") + _HINDSIGHT,
        format_table([["Class", "Rows", "Precision", "Recall"], *classes], "<>>>"),
    ]
    misses = [
        [name(c["label"]), name(c["prediction"]), f"{c['rows']:,}"] for c in figures["confusions"]
    ]
    if misses:
        parts.append(format_table([["Most confused", "Taken for", "Rows"], *misses], "<<>"))
    parts += [_format_rare(each, name(each["label"])) for each in figures["rare_classes"]]
    if "segments" in figures:
        parts.append(_format_segments(figures["segments"]))
    if any(each["moved"] for each in figures["drift"] or ()):
        parts.append(_format_drift([each for each in figures["drift"] if each["moved"]]))
    if "against" in figures:
        parts += _format_against(figures["against"], name)
    return "\n\n".join(parts)


def format_estimate(figures: Content) -> str:
    """Return the result of `explain.evaluate` on rows without labels."""
    estimate = f"{figures['estimated_accuracy']:.1%}"
    if figures["estimate_is_void"]:
        estimate = f"void, since columns have moved; the model itself would say {estimate}"
    elif figures["drift"] is None:
        estimate += ", if these rows are like training's, which this model cannot check"
    else:
        estimate += ", since no column has moved"
    facts = [["Rows", f"{figures['rows']:,}, without labels"], ["Estimated accuracy", estimate]]
    n_moved = sum(each["moved"] for each in figures["drift"] or ())
    listed = (figures["drift"] or [])[: max(_LISTED, n_moved)]
    return "\n\n".join([format_table(facts), *[_format_drift(listed)] * bool(listed)])


def _format_drift(columns: list[Content]) -> str:
    rows = [
        [shorten(c["column"]), f"{c['gap']:.0%}", f"moved: {c['change']}" if c["moved"] else ""]
        for c in columns
    ]
    return format_table([["Column", "Gap from training", ""], *rows], "<><")


def _format_unanswered(figures: Content, name: Callable[[Label], str]) -> list[str]:
    """A model that never gives a rare label may still look accurate, and automate every row."""
    recalls = {c["label"]: c["recall"] for c in figures["classes"]}
    missed = [c["label"] for c in figures["rare_classes"] if recalls[c["label"]] < _MOSTLY_MISSED]
    return [
        f"The model finds {recalls[label]:.0%} of the rows of {name(label)!r}, so its accuracy and "
        "the shares below\nspeak only of the others. If such a miss costs more, train with --costs."
        for label in missed[:1]
    ]


def _format_rare(found: Content, name: str) -> str:
    rows = [
        [
            f"{each['threshold']:.0%}",
            *(format_percent(each[key]) for key in ("flagged", "precision", "recall")),
            "-" if each["lift"] is None else f"{each['lift']:.1f}x",
        ]
        for each in found["thresholds"]
    ]
    header = ["From probability", "Rows flagged", "Precision", "Recall", "Lift"]
    return (
        f"{name!r} has {found['share']:.1%} of the rows, and an average precision of "
        f"{found['average_precision']:.3f}.\n{format_table([header, *rows], '>>>>>')}"
    )


def _format_segments(segments: list[Content]) -> str:
    rows = [
        [
            shorten(each["value"]) or "(empty)",
            f"{each['rows']:,}",
            format_percent(each["accuracy"]),
            "{:.1%} to {:.1%}".format(*each["accuracy_interval"]),
            *(format_percent(each[key]) for key in ("stated_accuracy", "calibration_error")),
            "-" if each["log_loss"] is None else f"{each['log_loss']:.3f}",
        ]
        for each in segments
    ]
    header = ["Segment", "Rows", "Accuracy", "95% interval", "Stated", "Calibration error"]
    return format_table([[*header, "Log loss"], *rows], "<>>>>>>")


def _judge_against(found: Content) -> str:
    """Return the verdict of all the figures whose interval leaves out zero."""
    signs = {"is more accurate": (found, 1)}
    signs["has better probabilities"] = found["log_loss"], -1
    signs["ranks the rows better"] = found["auc"], 1
    wins: dict[str, list[str]] = {"This model": [], "The old model": []}
    for claim, (entry, sign) in signs.items():
        if entry and entry["interval"][0] * entry["interval"][1] > 0:
            wins["This model" if sign * entry["interval"][0] > 0 else "The old model"].append(claim)
    verdicts = [f"{who} {' and '.join(claims)}." for who, claims in wins.items() if claims]
    return " ".join(verdicts) or "These rows cannot tell the two apart."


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
    others = "".join(
        f"Its {name} is {entry['old']:.4f}, and this model's {entry['new']:.4f} (95% interval of "
        f"the difference {entry['interval'][0]:+.4f} to {entry['interval'][1]:+.4f}).\n"
        for name, entry in (("log loss", found["log_loss"]), ("AUC", found["auc"]))
        if entry
    )
    parts = [
        f"The old model gets {found['accuracy']:.2%} right. The difference is "
        f"{100 * found['difference']:+.2f} points (95% interval {low:+.2f} to {high:+.2f}).\n"
        f"{others}{_judge_against(found)}\n{format_count(found['rows_changed'], 'row')} changed: "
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
