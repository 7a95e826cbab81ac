"""A `Predictor` as an ONNX graph of standard operators.

A graph cannot skip work row by row, so it computes every function and masks what a row would not
have reached. It gives the same answers, more slowly.
"""

import json

import numpy as np
from numpy.typing import DTypeLike

from svmtree._io import onnx_decisions, onnx_margins
from svmtree._model.ensemble import Ensemble
from svmtree._model.predictor import Predictor
from svmtree._utils.onnx_graph import Graph, Tensor


def serialize_onnx(predictor: Predictor, dtype: DTypeLike) -> bytes:
    """Return the bytes of an ONNX file whose input has the type `dtype`."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    names, graph = predictor.encoder.onnx_inputs(), Graph()
    X = predictor.encoder.to_onnx(graph.input("X", dtype, len(names)).cast(np.float64))
    scores, probabilities = _add_ensemble(predictor.ensemble, X)
    kind = predictor.classes_.dtype
    numeric = kind.kind in "biuf"
    classes = predictor.classes_.astype(kind.newbyteorder("=") if numeric else str)
    classes = classes if numeric else classes.astype(object)
    label = graph.op("Gather", classes, scores.op("ArgMax", axis=1, keepdims=0))
    graph.output("label", label, classes.dtype, [])
    graph.output("probabilities", probabilities.cast(np.float32), np.float32, [classes.size])
    return graph.serialize({"features": json.dumps(names), "classes": json.dumps(classes.tolist())})


def _add_ensemble(ensemble: Ensemble, X: Tensor) -> tuple[Tensor, Tensor]:
    """Return the scores that decide the label, and the probabilities.

    Both have shape (n_samples, n_classes).
    """
    shares = []
    for pipeline, model, weight in ensemble.members:
        margins = onnx_margins.compute_margins(model.functions, pipeline.to_onnx(X), pipeline.width)
        scores = onnx_decisions.class_scores(model, margins)
        shares.append(onnx_decisions.class_probabilities(model, scores) * weight)
    total = sum(shares[1:], shares[0])
    total = total if ensemble.temperature == 1 else total.op("Pow", ensemble.temperature)
    if ensemble.offsets is not None:
        scores = total * np.exp(ensemble.offsets)
    elif len(shares) > 1:
        scores = total
    return scores, total / total.sum()
