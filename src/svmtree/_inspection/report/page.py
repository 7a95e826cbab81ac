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

from svmtree._estimators.base import Model, get_predictor
from svmtree._inspection import structure, summaries
from svmtree._inspection.explain import column_importance, importance, tracing
from svmtree._inspection.tally import Evaluation
from svmtree._inspection.view import ModelView
from svmtree._model.guarantees import CodeList
from svmtree._model.predictor import Predictor
from svmtree._utils.archive import Content
from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.text import escape_controls

# The lengths of the page's lists: enough to show a pattern, and short enough to read through.
_FEATURES_PER_NODE = 8
_CONFUSIONS = 30
_COLUMNS = 20
_NODES_WITH_FEATURES = 2000  # The upper ones. Ranking takes a pass over the rows for each.


def render_report(
    title: str, model: Model, evaluation: Evaluation, codes: CodeList, advance: Callable[[], Any]
) -> str:
    content = _content(title, ModelView(get_predictor(model)), evaluation, advance)
    content["levels"] = evaluation.tally.levels(codes) if codes.levels.any() else []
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
    title: str, view: ModelView, evaluation: Evaluation, advance: Callable[[], Any]
) -> dict[str, Any]:
    tally = evaluation.tally
    nodes = []
    with single_threaded_blas():
        for node, errors in enumerate(tracing.count_node_errors(view.tree, tally.pairs)):
            shape = {
                "children": view.tree.children[node].tolist(),
                "reached": errors["rows"],
                "errors": errors["errors"],
            }
            nodes.append(
                structure.node_facts(view, node)
                | shape
                | {"features": _features(view, node, evaluation)}
            )
            advance()
    return {
        "title": escape_controls(title),
        "labels": list(map(escape_controls, evaluation.labels)),
        "nodes": nodes,
        "average": view.ensemble.describe_average(),
        "columns": _rank_columns(view, evaluation),
        "figures": tally.figures(range(len(evaluation.labels)), _CONFUSIONS),
        "calibration": tally.calibration(),
        "automation": tally.automation_curve().T.round(4).tolist(),
        "mistakes": evaluation.mistakes,
    }


def _rank_columns(view: ModelView, evaluation: Evaluation) -> list[Content]:
    if view.pipeline.has_given_kernel or not (evaluation.truth < view.tree.n_classes).any():
        return []
    found = column_importance.rank_columns(view, evaluation.X, evaluation.truth)[:_COLUMNS]
    return [each | {"column": escape_controls(each["column"])} for each in found]


def _features(view: ModelView, node: int, evaluation: Evaluation) -> list[list[Any]]:
    if view.pipeline.has_given_kernel or node >= _NODES_WITH_FEATURES:
        return []
    found = importance.rank_features(
        view, node, (evaluation.X, evaluation.truth), _FEATURES_PER_NODE
    )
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
