"""Run an exported graph on a few made-up rows, and refuse it if it disagrees with its model."""

import importlib.util

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from svmtree._features.class_scores import LinearScores
from svmtree._features.pipeline import LevellingStep
from svmtree._features.row_keys import RowKeys
from svmtree._features.scaler import inverse_spread
from svmtree._onnx.columns import TOKENS, Input
from svmtree._serving.predictor import Predictor
from svmtree._tables import words
from svmtree._tables.column import HIDDEN, Column
from svmtree._tables.frames import as_table
from svmtree._tables.schema import ParsedColumns
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.arrays import Array, Matrix, to_dense
from svmtree._utils.csr import as_matrix
from svmtree._utils.extras import import_extra

_ROWS = 16  # Every export runs them, and a wrong graph is wrong on most rows.
_TOLERANCE = 5e-3  # In probability. The graph and the model round differently.
_ROUNDED_ROWS = 200  # More than `_ROWS`, since a small share of them has to be measured.
_ROUNDING_FLUKES = 0.02  # The share of those that may differ before float32 is refused.
_FLUKES = 1  # Rounding may tip a row onto another short list.


def check_graph(content: bytes, predictor: Predictor, inputs: list[Input]) -> None:
    """Raise `ValueError` unless the graph gives the model's answers. It needs ONNX Runtime."""
    if importlib.util.find_spec("onnxruntime") is None:
        return
    runtime = import_extra("onnxruntime", "encoder")
    feed, X = _make_up_rows(predictor, inputs)
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # Fatal only: the others come as exceptions.
    try:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        labels, found = session.run(None, feed)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise ValueError(
            f"ONNX Runtime cannot run this model's graph, so none was written ({error})."
        ) from None
    scores = predictor.ensemble.scores(X)
    clear = np.diff(np.sort(scores)[:, -2:])[:, 0] > _TOLERANCE
    # Negated, so that NaN counts as wrong.
    wrong = ~(np.abs(found - predictor.ensemble.probabilities(scores)).max(1) <= _TOLERANCE)
    wrong |= clear & (labels != predictor.classes_[scores.argmax(1)])
    if wrong.sum() > _FLUKES:
        raise ValueError(
            f"The graph disagrees with the model on {wrong.sum()} of {_ROWS} trial rows, "
            "so none was written."
        )


def check_rounding(predictor: Predictor) -> None:
    """Raise `ValueError` if rounding a model's input `X` to float32 would change its answers."""
    numbers = _make_up_numbers(predictor, np.random.default_rng(0), _ROUNDED_ROWS)
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32)
    if not np.isinf(rounded).any() and not _needs_exact_values(predictor):
        ensemble = predictor.ensemble
        exact, rough = (
            ensemble.probabilities(ensemble.scores(_encode_numbers(predictor, each)))
            for each in (numbers, rounded)
        )
        if np.mean(np.abs(exact - rough).max(1) > _TOLERANCE) <= _ROUNDING_FLUKES:
            return
    raise ValueError(
        "float32 is too coarse for this model's features, so no graph was written. "
        "Export it with dtype='float64', or --dtype float64."
    )


def _needs_exact_values(predictor: Predictor) -> bool:
    """Whether rounding would hide a corrected row, or a known number that is shifted first."""
    memory = predictor.ensemble.memory
    encoder = predictor.encoder
    is_scaled = isinstance(encoder, TableEncoder) and encoder.scaler.offset.any()
    keys = [memory.keys] if memory and memory.votes and isinstance(memory.keys, RowKeys) else []
    for member in predictor.ensemble.all_members:
        for step in getattr(member, "pipeline", predictor.ensemble.leader.pipeline).steps:
            if isinstance(step, LinearScores) and step.tables and step.tables.reads_numbers:
                keys.append(step.tables.keys)
    return bool(predictor.ensemble.corrections) or any(is_scaled or k.offsets.any() for k in keys)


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
    encoder = predictor.encoder
    rng = np.random.default_rng(0)
    numbers = _make_up_numbers(predictor, rng, _ROWS)
    if inputs[0].role == "matrix" or not isinstance(encoder, TableEncoder):
        numbers = numbers.astype(inputs[0].dtype)
        return {"X": numbers}, _encode_numbers(predictor, numbers)
    columns = {
        c.name: each.tolist()
        for c, each in zip(encoder.schema.having("number"), numbers.T, strict=False)
    }
    columns |= {
        c.name: _make_up_cells(c, rng) for c in encoder.schema.having("date", "category", "text")
    }
    return make_feed(encoder, inputs, columns), encoder.encode(encoder.parse(as_table(columns)))


def _make_up_numbers(predictor: Predictor, rng: np.random.Generator, n_rows: int) -> Array:
    """Return rows of the model's numbers in the caller's units. A table's last row has gaps."""
    encoder = predictor.encoder
    X = _make_up_features(predictor, rng, n_rows)
    if not isinstance(encoder, TableEncoder):
        return X
    scaler = encoder.scaler
    numbers = X[:, : scaler.width] * inverse_spread(scaler.scale) + scaler.offset
    numbers[-1, encoder.flagged] = np.nan
    return numbers


def _encode_numbers(predictor: Predictor, numbers: Array) -> Matrix:
    """Return the features of a model on numbers alone."""
    encoder = predictor.encoder
    numbers = numbers.astype(float)
    if not isinstance(encoder, TableEncoder):
        return numbers
    parsed = sp.csr_array(numbers) if encoder.scaler.sparse else numbers
    return encoder.encode(ParsedColumns(parsed, []))


def _make_up_features(predictor: Predictor, rng: np.random.Generator, n_rows: int) -> Array:
    """Return rows that lie about where the leading tree's training rows did, as far as it tells."""
    pipeline, model, _ = predictor.ensemble.leader
    width = predictor.encoder.width
    scaler = pipeline.scaler
    if isinstance(predictor.encoder, TableEncoder) and predictor.encoder.spans:
        width = predictor.encoder.scaler.width
    X = rng.random((n_rows, width)) * (rng.random((n_rows, width)) * width < 100)
    if pipeline.steps and isinstance(pipeline.steps[-1], LevellingStep):
        pipeline.steps[-1].place_rows(X, rng)
    elif not pipeline.steps and scaler.width == width:
        vectors = model.functions.vectors
        if vectors is not None:
            X = 0.1 * X + to_dense(as_matrix(vectors[rng.integers(len(vectors), size=n_rows)]))
        X = X * inverse_spread(scaler.scale) + scaler.offset
    return X


def _make_up_cells(column: Column, rng: np.random.Generator) -> list[str]:
    """Return known values, then an unseen one, and last a gap."""
    if column.role == "date":
        times = np.datetime64("2015-01-01T00:00:00") + rng.integers(300_000_000, size=_ROWS - 2)
        return [*map(str, times), "2024-02-29", ""]
    known = [level for level in column.levels if level != HIDDEN] or ["x"]
    places = rng.integers(len(known), size=(_ROWS - 2, 4 if column.role == "text" else 1))
    return [*(", ".join(known[k] for k in row) for row in places), "Zzyzx \u00c5\u732b 5%", ""]
