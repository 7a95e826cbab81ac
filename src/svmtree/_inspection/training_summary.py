"""Tell a newcomer how good a trained model is, for which rows that holds, and what to do next."""

import math
import shlex
from typing import TYPE_CHECKING

import numpy as np

from svmtree._inspection.summaries import KINDS_OF_ROW, list_row_kinds
from svmtree._model.held_out import HeldOut
from svmtree._serving.predictor import Predictor
from svmtree._utils.text import format_count, format_table, shorten

if TYPE_CHECKING:
    from svmtree._estimators.tuned import SDTClassifierCV

_BARELY_BETTER = 0.1  # The share of a guess's errors that a model should spare, at the least.
_RARE_BELOW = 0.2  # Of the rows.


def format_outcome(
    estimator: "SDTClassifierCV", predictor: Predictor, has_unfair_rows: bool, path: str
) -> str:
    """Return the parts of `svmtree train`'s summary that follow what was read."""
    ensemble = predictor.ensemble
    record = ensemble.known.held_out if ensemble.known else ensemble.held_out
    record = record or ensemble.held_out
    quality = _list_figures(estimator, predictor, record, has_unfair_rows)
    scope = list_row_kinds(ensemble)
    if record and not ensemble.known:
        scope.insert(0, ["Holds for", "new rows that are drawn like these"])
    stored = [["Holds", ensemble.describe_stored_rows()]] if ensemble.n_stored_rows else []
    rare = _find_unanswered_class(predictor, record)
    steps = _list_next_steps(predictor, shlex.quote(path), rare) if path != "-" else []
    parts = {
        "How good it is": quality,
        "For which rows": scope,
        "The model file": stored,
        "What to type next": steps,
    }
    return "\n\n".join(
        f"{title}\n{_indent(format_table(rows))}" for title, rows in parts.items() if rows
    )


def _indent(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())


def _list_figures(
    estimator: "SDTClassifierCV", predictor: Predictor, record: HeldOut | None, is_unfair: bool
) -> list[list[str]]:
    rows = []
    if estimator.scoring and not math.isnan(estimator.best_score_):
        rows.append([f"Cross-validated {estimator.scoring}", f"{estimator.best_score_:.4g}"])
    if record is None:
        cause = "too few rows"
        if estimator.time_budget:
            cause = "no fold was finished"
        elif is_unfair:
            cause = "too few rows are a fair sample; judge a review sheet's whole audit"
        return rows or [["Accuracy", f"unknown: {cause}"]]
    shares = _find_shares(predictor, record)
    commonest = shorten(str(predictor.classes_[shares.argmax()]))
    count = format_count(record.truth.size, "row")
    ensemble = predictor.ensemble
    if ensemble.known and ensemble.held_out and ensemble.held_out is not record:
        names = {
            kind: name.lower() for kind, name in KINDS_OF_ROW[ensemble.known.structure].items()
        }
        hard = f"{ensemble.held_out.accuracy:.1%} on {names['new']}"
        rows.append(["Accuracy", f"{hard}, and {record.accuracy:.1%} on {names['known']}"])
    else:
        rows.append(["Accuracy", f"{record.accuracy:.1%} on {count} that it was not trained on"])
    rows.append(["Guessing", f"{shares.max():.1%}, by always answering {commonest!r}"])
    is_priced = predictor.ensemble.offsets is not None or estimator.class_weight
    if 1 - record.accuracy > (1 - _BARELY_BETTER) * (1 - shares.max()) and not is_priced:
        rows.append(["So", "its answers are little better than that guess"])
    if shares.size == 2 and shares.min() > 0:
        rarer = int(shares.argmin())
        rows.append(["Finds", _describe_finds(record, rarer, str(predictor.classes_[rarer]))])
    if ensemble.offsets is not None and not estimator.scoring:
        rows.append(["Costs", "it gives up accuracy to miss fewer of the costly rows"])
    return rows


def _describe_finds(record: HeldOut, code: int, label: str) -> str:
    text = f"{_find_recall(record, code):.0%} of the rows of {shorten(label)!r}"
    is_flagged = record.ranking.classes[:, 0] == code
    if is_flagged.any():
        text += f", and {record.take(is_flagged).accuracy:.0%} of those that it flags are right"
    return text


def _find_shares(predictor: Predictor, record: HeldOut) -> np.ndarray:
    weights = record.weights * (record.truth >= 0) / record.weights.sum()
    return np.bincount(np.maximum(record.truth, 0), weights, predictor.classes_.size)


def _find_recall(record: HeldOut, code: int) -> float:
    return record.take(record.truth == code).accuracy


def _find_unanswered_class(predictor: Predictor, record: HeldOut | None) -> str | None:
    """Return the rarer of two labels, if the model mostly misses it and has no costs yet."""
    if record is None or predictor.classes_.size > 2 or predictor.ensemble.offsets is not None:
        return None
    shares = _find_shares(predictor, record)
    rarer = int(shares.argmin())
    is_missed = 0 < shares[rarer] < _RARE_BELOW and _find_recall(record, rarer) < 0.5
    return shorten(str(predictor.classes_[rarer]), 60) if is_missed else None


def _list_next_steps(predictor: Predictor, model: str, rare: str | None) -> list[list[str]]:
    steps = [[f"svmtree predict {model} NEW.csv", "answer new rows"]]
    if predictor.code_book:
        command = f"svmtree review {model} NEW.csv --precision 0.9 -o sheet.xlsx"
        steps.append([command, "send the doubtful ones to a person"])
    steps.append([f"svmtree evaluate {model} TEST.csv", "judge it on other labelled rows"])
    if rare:
        flag = f"--costs {shlex.quote(f'{rare}=10')}"
        steps.append([f"svmtree train ... {flag}", f"find more of {rare!r}, if a miss costs more"])
    return [*steps, [f"svmtree show {model}", "see its tree and its settings"]]
