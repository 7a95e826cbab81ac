"""A `Predictor` as an ONNX graph of standard operators.

A graph cannot skip work row by row, so it computes every function and masks what a row would not
have reached. It gives the same answers, more slowly.
"""

import json
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from svmtree._model.corrections import LEAD
from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import KnownSources
from svmtree._model.members import Member
from svmtree._onnx.check import check_graph, check_rounding
from svmtree._onnx.columns import Input, encode_inputs, list_inputs
from svmtree._predict.routine import SQUARE_OVERFLOWS
from svmtree._serving.predictor import Encoder, Predictor
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.onnx_graph import STRING_OPSET, USUAL_OPSET, Graph, Tensor
from svmtree._utils.text import format_list
from svmtree._utils.warn import warn_caller


def serialize_onnx(predictor: Predictor, dtype: DTypeLike) -> bytes:
    """Return the bytes of a checked ONNX file. An input `X` gets the type `dtype`."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    inputs = list_inputs(predictor.encoder, dtype)
    if inputs[0].role == "matrix" and np.dtype(dtype) == np.float32:
        check_rounding(predictor)
    takes_strings = any(each.role in ("date", "category", "tokens") for each in inputs)
    graph = Graph(STRING_OPSET if takes_strings else USUAL_OPSET)

    def answer(chunk: list[Tensor]) -> list[Tensor]:
        scores, p = _add_ensemble(
            predictor.ensemble, encode_inputs(predictor.encoder, inputs, chunk)
        )
        return [scores.op("ArgMax", axis=1, keepdims=0), p.cast(np.float32)]

    tensors = [graph.input(each.name, each.dtype, each.shape) for each in inputs]
    best, probabilities = graph.in_chunks(tensors, answer, [np.int64, np.float32])
    kind = predictor.classes_.dtype
    if kind.kind in "biuf":
        classes = predictor.classes_.astype(kind.newbyteorder("="))
    else:
        classes = predictor.classes_.astype(str).astype(object)
    graph.output("label", graph.op("Gather", classes, best), classes.dtype, [])
    graph.output("probabilities", probabilities, np.float32, [classes.size])
    content = graph.serialize(
        {"classes": json.dumps(classes.tolist())} | _describe_inputs(predictor.encoder, inputs)
    )
    check_graph(content, predictor, inputs)
    _explain_first_steps(inputs)
    return content


def _describe_inputs(encoder: Encoder, inputs: list[Input]) -> dict[str, str]:
    """Return the metadata that a caller needs to feed the graph."""
    if inputs[0].role == "matrix":
        return {"features": json.dumps(encoder.feature_names()[: int(inputs[0].shape[0])])}
    found = {"roles": json.dumps({each.name: each.role for each in inputs})}
    if isinstance(encoder, TableEncoder) and encoder.sentences:
        found |= {"tokenizer": encoder.sentences.tokenizer, "prompt": encoder.sentences.prompt}
    return found


def _explain_first_steps(inputs: list[Input]) -> None:
    steps = {
        "text": "in NFKC form and lower case, as rows of code points padded with 0",
        "tokens": "from the tokenizer in the file's metadata, padded with -1",
    }
    for role, step in steps.items():
        names = [repr(each.name) for each in inputs if each.role == role]
        if names:
            warn_caller(
                f"ONNX cannot prepare text itself. Give {format_list(names)} {step}; "
                "the manual's page on deploying has the code."
            )


def _add_ensemble(ensemble: Ensemble, X: Tensor) -> tuple[Tensor, Tensor]:
    """Return the scores that decide the label, and the probabilities.

    Both have shape (n_samples, n_classes).
    """
    X = X.require_within(SQUARE_OVERFLOWS)
    held = ensemble.limits.to_onnx(X) if ensemble.limits else X
    scores, mean = _add_members(ensemble.members, held)
    total = mean if ensemble.temperature == 1 else mean.op("Pow", ensemble.temperature)
    cautious = ensemble.cautious
    if cautious:
        new = cautious.share_in_onnx(cast(KnownSources, ensemble.known), X, held)
        own = _add_members(cautious.members, held)[1] if cautious.members else mean
        own = own.op("Pow", cautious.temperature)
        total = total / total.sum() * (-new + 1.0) + own / own.sum() * new
    if ensemble.priors is not None:
        total = total * np.exp(ensemble.priors)
    if ensemble.memory:
        total = ensemble.memory.blend_in_onnx(X, total)
    factors = 1.0 if ensemble.offsets is None else np.exp(ensemble.offsets)
    if not ensemble.is_plain:
        scores = total * factors
    if ensemble.corrections:
        corrected = ensemble.corrections.to_onnx(X, ensemble.tree.n_classes)
        scores = corrected.where(scores.max() * np.exp(LEAD), scores)
        total = scores / factors
    return scores, total / total.sum().require_within(SQUARE_OVERFLOWS)


def _add_members(members: tuple[Member, ...], X: Tensor) -> tuple[Tensor, Tensor]:
    """Return the first member's own scores, and the mean of all their probabilities."""
    scores, probabilities = zip(*(member.to_onnx(X) for member in members), strict=True)
    shares = [p * member.weight for p, member in zip(probabilities, members, strict=True)]
    return scores[0], sum(shares[1:], shares[0])
