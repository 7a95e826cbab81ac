"""The HTML report: one page that holds its own style, script and data.

Users' text reaches the page only as JSON, and the script puts it there only as text.
"""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

from svmtree._estimators.base import Model
from svmtree._inspection import structure, summaries
from svmtree._inspection.evaluation import Evaluation, Mistake
from svmtree._inspection.explain import column_importance, importance, tracing
from svmtree._inspection.explain.effects import choose_classes, find_role, trace_effects
from svmtree._inspection.explain.reasons import format_words, list_reasons
from svmtree._inspection.view import ModelView
from svmtree._serving.predictor import Predictor
from svmtree._trust.guarantees import CodeList
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.text import escape_controls, shorten

# The lengths of the page's lists: enough to show a pattern, and short enough to read through.
_FEATURES_PER_NODE = 8
_CONFUSIONS = 30
_COLUMNS = 20
_REASONS = 5
_EFFECTS = 4  # Columns, each with curves for as many classes.
_EFFECT_ROWS = 500
_EFFECTS_UP_TO_CLASSES = 2000
_MATRIX_SIZE = 100  # More classes share its rows and columns.
_NODES_WITH_FEATURES = 2000  # The upper ones. Ranking takes a pass over the rows for each.


def render_report(
    title: str, model: Model, evaluation: Evaluation, codes: CodeList, advance: Callable[[], Any]
) -> str:
    content = _content(title, evaluation, codes, advance)
    content["settings"] = _settings(model)
    html, style, script = (
        files(__package__).joinpath(f"report.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    # With "<" escaped, no text of a user's can close the script element that holds the data.
    data = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    parts = {
        "style": style,
        "script": script,
        "data": data,
        "style_hash": _hash(style),
        "script_hash": _hash(script),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda found: parts[found[1]], html)


def _hash(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _content(
    title: str, evaluation: Evaluation, codes: CodeList, advance: Callable[[], Any]
) -> dict[str, Any]:
    view = evaluation.view
    tally = evaluation.tally
    data = evaluation.sample()
    figures = evaluation.figures(codes, _CONFUSIONS)
    _number_labels(figures, evaluation)
    columns = _rank_columns(view, *data)
    nodes = []
    with single_threaded_blas():
        for node, errors in enumerate(tracing.count_node_errors(view.tree, tally.pairs)):
            shape = {
                "children": view.tree.children[node].tolist(),
                "reached": errors["rows"],
                "errors": errors["errors"],
            }
            nodes.append(
                structure.node_facts(view, node) | shape | {"features": _features(view, node, data)}
            )
            advance()
    return {
        "title": escape_controls(title),
        "labels": [escape_controls(view.describe(label)) for label in evaluation.labels],
        "nodes": nodes,
        "average": view.ensemble.describe_average(),
        "columns": [e | {"column": _name(evaluation, e["column"])} for e in columns],
        "effects": _trace_effects(evaluation, data[0], [e["column"] for e in columns]),
        "figures": figures,
        "matrix": _fold_confusions(evaluation),
        "calibration": tally.calibration(),
        "automation": tally.automation_curve().T.round(4).tolist(),
        "mistakes": [_describe_mistake(evaluation, each) for each in evaluation.mistakes],
    }


def _number_labels(figures: Content, evaluation: Evaluation) -> None:
    """Replace the labels by their places, so that the page holds each only once."""
    places = {label: place for place, label in enumerate(evaluation.labels)}
    for each in figures["classes"] + figures["confusions"] + figures["rare_classes"]:
        each.pop("title", None)
        each.update({key: places[each[key]] for key in ("label", "prediction") if key in each})
    for each in figures.get("segments", ()):
        each.update(value=escape_controls(each["value"]), classes=None, calibration=None)
    for each in figures["drift"] or ():
        each["column"] = escape_controls(each["column"])


def _fold_confusions(evaluation: Evaluation) -> Content:
    """Return the confusion matrix in the tree's order: each band's classes, and its counts."""
    tree = evaluation.view.tree
    size = min(tree.n_classes, _MATRIX_SIZE)
    bands = np.arange(tree.n_classes) * size // tree.n_classes
    of_class = bands[tree.first[tree.n_inner :]]
    counts = np.zeros((size, size), np.int64)
    for (true, guess), count in evaluation.tally.pairs.items():
        if true < tree.n_classes:
            counts[of_class[true], of_class[guess]] += count
    return {
        "firsts": tree.order[bands.searchsorted(np.arange(size))].tolist(),
        "sizes": np.bincount(bands).tolist(),
        "cells": np.column_stack([*counts.nonzero(), counts[counts > 0]]).tolist(),
    }


def _describe_mistake(evaluation: Evaluation, mistake: Mistake) -> Content:
    view = evaluation.view
    reasons: list[Content] = []
    if not view.pipeline.has_given_kernel:
        (reasons,) = list_reasons(view, mistake.X, mistake.table, _REASONS, evaluation.shown)
    cells = [
        [
            shorten(e["column"]),
            shorten(e["value"], 200),
            round(e["contribution"], 2),
            format_words(e),
        ]
        for e in reasons
    ]
    names = ("place", "label", "prediction", "probability")
    return {name: getattr(mistake, name) for name in names} | {"reasons": cells}


def _name(evaluation: Evaluation, column: str) -> str:
    return escape_controls(evaluation.shown.get(column, column))


def _rank_columns(view: ModelView, X: Matrix, truth: Array) -> list[Content]:
    if view.pipeline.has_given_kernel or not (truth < view.tree.n_classes).any():
        return []
    return column_importance.rank_columns(view, X, truth)[:_COLUMNS]


def _trace_effects(evaluation: Evaluation, X: Matrix, columns: list[str]) -> list[Content]:
    view = evaluation.view
    if view.tree.n_classes > _EFFECTS_UP_TO_CLASSES:
        return []
    found = []
    for column in [name for name in columns if find_role(view, name) != "text"][:_EFFECTS]:
        points = trace_effects(view, X, column, _EFFECT_ROWS)
        if len(points) < 2:
            continue
        p = np.array([list(each["probabilities"].values()) for each in points])
        values = [each["value"] for each in points]
        found.append(
            {
                "column": _name(evaluation, column),
                "role": find_role(view, column),
                "values": [escape_controls(v) if isinstance(v, str) else v for v in values],
                "curves": [[k, p[:, k].round(4).tolist()] for k in choose_classes(p, _EFFECTS)],
            }
        )
    return found


def _features(view: ModelView, node: int, data: tuple[Matrix, Array]) -> list[list[Any]]:
    if view.pipeline.has_given_kernel or node >= _NODES_WITH_FEATURES:
        return []
    found = importance.rank_features(view, node, data, _FEATURES_PER_NODE)
    return [
        [escape_controls(each["feature"]), float(f"{each['importance']:.3g}"), each["side"]]
        for each in found
    ]


def _settings(model: Model) -> str:
    if isinstance(model, Predictor):
        return ""
    inner: Any = getattr(model, "estimator_", model)
    if hasattr(inner, "best_params_"):
        chosen = summaries.format_settings(inner.best_params_)
    else:
        chosen = f"kernel {inner.kernel}, C {inner.C}"
    return escape_controls(f"{chosen}, decision {inner.decision}")
