"""Run an exported graph on a few made-up rows, and refuse it if it disagrees with its model."""

import importlib.util

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from svmtree._io.onnx_columns import TOKENS, Input
from svmtree._model.predictor import Predictor
from svmtree._preprocessing import words
from svmtree._preprocessing.column import Column
from svmtree._preprocessing.frames import as_table
from svmtree._preprocessing.scaler import inverse_spread
from svmtree._preprocessing.schema import ParsedColumns
from svmtree._preprocessing.table_encoder import TableEncoder
from svmtree._preprocessing.warp import Warp
from svmtree._utils.arrays import Array, Matrix, to_dense
from svmtree._utils.csr import as_matrix
from svmtree._utils.extras import import_extra

_ROWS, _TOLERANCE = 16, 5e-3
_FLUKES = 1  # Rounding may tip a row onto another short list.


def check_graph(content: bytes, predictor: Predictor, inputs: list[Input]) -> None:
    """Raise `ValueError` unless the graph gives the model's answers. It needs ONNX Runtime."""
    if importlib.util.find_spec("onnxruntime") is None:
        return
    runtime, (feed, X) = import_extra("onnxruntime", "encoder"), _make_up_rows(predictor, inputs)
    (options := runtime.SessionOptions()).log_severity_level = 4
    try:
        labels, found = runtime.InferenceSession(content, options, ["CPUExecutionProvider"]).run(
            None, feed
        )
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise ValueError(
            f"ONNX Runtime cannot run this model's graph, so none was written ({error})."
        ) from None
    scores = predictor.ensemble.scores(X)
    clear = np.diff(np.sort(scores)[:, -2:])[:, 0] > _TOLERANCE
    wrong = ~(np.abs(found - predictor.ensemble.probabilities(scores)).max(1) <= _TOLERANCE)
    wrong |= clear & (labels != predictor.classes_[scores.argmax(1)])
    if wrong.sum() > _FLUKES:
        raise ValueError(
            f"The graph disagrees with the model on {wrong.sum()} of {_ROWS} trial rows, "
            "so none was written."
        )


def make_feed(
    encoder: TableEncoder, inputs: list[Input], columns: dict[str, list]
) -> dict[str, Array]:
    """Return a table's columns as the graph takes them."""
    feed = {}
    for name, role, dtype, _ in inputs:
        if role == "text":
            feed[name] = _pad(
                [list(map(ord, words.normalize(text))) for text in columns[name]], 0, dtype
            )
        elif role == "tokens" and encoder.sentences:
            feed[name] = _pad(
                encoder.sentences.tokenize(columns[name.removesuffix(TOKENS)]), -1, dtype
            )
        else:
            feed[name] = np.array(columns[name], dtype)
    return feed


def _pad(rows: list[list[int]], filler: int, dtype: DTypeLike) -> Array:
    length = max(1, *map(len, rows))
    return np.array([row + [filler] * (length - len(row)) for row in rows], dtype)


def _make_up_rows(predictor: Predictor, inputs: list[Input]) -> tuple[dict[str, Array], Matrix]:
    """Return the graph's inputs, and the model's own features of the same rows."""
    encoder, rng = predictor.encoder, np.random.default_rng(0)
    X = _make_up_features(predictor, rng)
    if not isinstance(encoder, TableEncoder):
        return {"X": (X := X.astype(inputs[0].dtype))}, X
    scaler = encoder.scaler
    numbers = X[:, : scaler.width] * inverse_spread(scaler.scale) + scaler.offset
    numbers[-1, encoder.flagged] = np.nan
    if inputs[0].role == "matrix":
        numbers = numbers.astype(inputs[0].dtype)
        parsed = sp.csr_array(numbers.astype(float)) if scaler.sparse else numbers.astype(float)
        return {"X": numbers}, encoder.encode(ParsedColumns(parsed, []))
    columns = {
        c.name: each.tolist()
        for c, each in zip(encoder.schema.having("number"), numbers.T, strict=False)
    }
    columns |= {
        c.name: _make_up_cells(c, rng) for c in encoder.schema.having("date", "category", "text")
    }
    return make_feed(encoder, inputs, columns), encoder.encode(encoder.parse(as_table(columns)))


def _make_up_features(predictor: Predictor, rng: np.random.Generator) -> Array:
    """Return rows that lie about where the leading tree's training rows did, as far as it tells."""
    pipeline, model, _ = predictor.ensemble.leader
    width, scaler = predictor.encoder.width, pipeline.scaler
    if isinstance(predictor.encoder, TableEncoder) and predictor.encoder.spans:
        width = predictor.encoder.scaler.width
    X = rng.random((_ROWS, width)) * (rng.random((_ROWS, width)) * width < 100)
    if pipeline.steps and isinstance(warp := pipeline.steps[-1], Warp):
        own = warp.columns < width
        X[:, warp.columns[own]] = warp.knots[own][
            :, rng.integers(warp.knots.shape[1], size=_ROWS)
        ].T
    elif not pipeline.steps and scaler.width == width:
        if (vectors := model.functions.vectors) is not None:
            X = 0.1 * X + to_dense(as_matrix(vectors[rng.integers(len(vectors), size=_ROWS)]))
        X = X * inverse_spread(scaler.scale) + scaler.offset
    return X


def _make_up_cells(column: Column, rng: np.random.Generator) -> list[str]:
    """Return known values, then an unseen one, and last a gap."""
    if column.role == "date":
        times = np.datetime64("2015-01-01T00:00:00") + rng.integers(300_000_000, size=_ROWS - 2)
        return [*map(str, times), "2024-02-29", ""]
    places = rng.integers(len(column.levels), size=(_ROWS - 2, 4 if column.role == "text" else 1))
    return [
        *(", ".join(column.levels[k] for k in row) for row in places),
        "Zzyzx \u00c5\u732b 5%",
        "",
    ]
