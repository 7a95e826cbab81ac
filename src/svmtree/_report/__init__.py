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

from svmtree._runtime.blas import single_threaded_blas
from svmtree._text import printable
from svmtree._views import importance, structure, summaries, tracing
from svmtree._views.subject import Subject
from svmtree._workflows.evaluating import Evaluation

_FEATURES_PER_NODE, _CONFUSIONS = 8, 30


def page(title: str, estimator: Any, evaluation: Evaluation, advance: Callable[[], Any]) -> str:
    content = _content(title, Subject(estimator), evaluation, advance)
    html, style, script = (
        files(__name__).joinpath(f"report.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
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
    title: str, subject: Subject, evaluation: Evaluation, advance: Callable[[], Any]
) -> dict[str, Any]:
    tally, nodes = evaluation.tally, []
    with single_threaded_blas():
        for node, errors in enumerate(tracing.errors(subject.tree, tally.pairs)):
            shape = {
                "children": subject.tree.children[node].tolist(),
                "reached": errors["rows"],
                "errors": errors["errors"],
            }
            nodes.append(
                structure.facts(subject, node)
                | shape
                | {"features": _features(subject, node, evaluation)}
            )
            advance()
    return {
        "title": printable(title),
        "settings": _settings(subject),
        "labels": list(map(printable, evaluation.labels)),
        "nodes": nodes,
        "figures": tally.figures(range(len(evaluation.labels)), _CONFUSIONS),
        "calibration": tally.calibration(),
    }


def _features(subject: Subject, node: int, evaluation: Evaluation) -> list[list[Any]]:
    if subject.model.embedding is not None:
        return []
    found = importance.ranked(subject, node, (evaluation.X, evaluation.truth), _FEATURES_PER_NODE)
    return [
        [printable(each["feature"]), float(f"{each['importance']:.3g}"), each["side"]]
        for each in found
    ]


def _settings(subject: Subject) -> str:
    inner: Any = getattr(subject.estimator, "estimator_", subject.estimator)
    chosen = (
        summaries.settings(inner.best_params_)
        if hasattr(inner, "best_params_")
        else f"kernel {inner.kernel}, C {inner.C}"
    )
    return printable(f"{chosen}, decision {inner.decision}")
