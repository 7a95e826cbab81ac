"""A fitted model as an ONNX graph of standard operators.

A graph cannot skip work row by row, so it computes every function and masks what a row would not
have reached. It gives the same answers, more slowly.
"""

import json
from typing import Any

import numpy as np

from svmtree._estimators.base import TreeEstimator
from svmtree._estimators.table import TableClassifier
from svmtree._files import PathLike, replacing
from svmtree._onnx import decisions, margins
from svmtree._onnx.graph import Graph, Tensor
from svmtree._text import listing


def export_onnx(model: Any, path: PathLike, *, dtype: Any = "float32") -> None:
    """Write a fitted model on numeric features as ONNX. Needs the `onnx` extra.

    The graph's input `X` has shape (n_rows, n_features) and type `dtype`, float32 or float64. Its
    outputs are `label` and `probabilities`; its metadata lists `features` and `classes` as JSON.
    """
    content = serialised(model, dtype)
    with replacing(path) as file:
        file.write(content)


def serialised(model: Any, dtype: Any) -> bytes:
    if not isinstance(model, TreeEstimator):
        raise TypeError(f"Only svmtree's trees can be exported, not a {type(model).__name__}.")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    fitted, names, graph = model._fitted, _input_names(model), Graph()
    X = graph.input("X", dtype, len(names)).cast(np.float64)
    X = _filled(model, X) if isinstance(model, TableClassifier) else X
    scores = decisions.scores(fitted, margins.of_all_functions(fitted, X))
    kind = model.classes_.dtype
    numeric = kind.kind in "biuf"
    classes = model.classes_.astype(kind.newbyteorder("=") if numeric else str)
    classes = classes if numeric else classes.astype(object)
    label = graph.op("Gather", classes, scores.op("ArgMax", axis=1, keepdims=0))
    graph.output("label", label, classes.dtype, [])
    probabilities = decisions.probabilities(fitted, scores).cast(np.float32)
    graph.output("probabilities", probabilities, np.float32, [classes.size])
    return graph.serialised(
        {"features": json.dumps(names), "classes": json.dumps(classes.tolist())}
    )


def _input_names(model: TreeEstimator) -> list[str]:
    if not isinstance(model, TableClassifier):
        return model._feature_names()
    if others := [f"{c.name} ({c.role})" for c in model._layout.having("date", "category", "text")]:
        raise ValueError(
            f"Only models on numeric features can be exported, and this one also reads "
            f"{listing(others)}. "
            "Train without those columns, or deploy the model file itself."
        )
    if model._scaling.kept is not None:
        raise ValueError("This model's features are too many and too sparse for a dense input.")
    return model._feature_names()[: model._layout.n_numbers]


def _filled(model: TableClassifier, X: Tensor) -> Tensor:
    scaling, missing = model._scaling, X.op("IsNaN")
    filled = (missing.where(scaling.fill, X) - scaling.centre) * scaling.scale
    if not scaling.flagged.size:
        return filled
    return filled.op(
        "Concat", missing.cast(np.float64).columns(scaling.flagged) * scaling.flag_scale, axis=1
    )
