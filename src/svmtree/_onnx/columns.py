"""The graph's inputs, and the part that turns a table's raw columns into features."""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from svmtree._onnx.categories import flag_category
from svmtree._onnx.text import embed_tokens, list_terms
from svmtree._serving.predictor import Encoder
from svmtree._tables.numbers import MARKERS
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.onnx_graph import Tensor

TOKENS = ".tokens"  # Ends the name of a text column's second input, for a sentence encoder.
_ISO_DATE = (
    r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?)?"
)
_LEAP_YEAR = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)"
_NO_SUCH_DAY = r"(0000-|\d{4}-(02-(29|30)|(0[2469]|11)-31)).*"
_GAP = "(?i:" + "|".join(re.escape(marker) for marker in sorted(MARKERS)) + ")"


class Input(NamedTuple):
    """One input of the graph. Its `shape` leaves the rows out."""

    name: str
    role: str  # A column's, or "tokens", or "matrix".
    dtype: DTypeLike
    shape: tuple[int | str, ...] = ()


def list_inputs(encoder: Encoder, dtype: DTypeLike) -> list[Input]:
    """Return one matrix `X` for a model on numbers alone, and else an input for each column."""
    if not isinstance(encoder, TableEncoder):
        return [Input("X", "matrix", dtype, (encoder.width,))]
    if encoder.kept is not None:
        raise ValueError("This model's features are too many and too sparse for a dense input.")
    if not encoder.schema.having("date", "category", "text"):
        return [Input("X", "matrix", dtype, (encoder.schema.n_numbers,))]
    types = {"number": np.float64, "date": object, "category": object, "text": np.int32}
    inputs = []
    for column in encoder.schema.used:
        shape = (f"{column.name} length",) if column.role == "text" else ()
        inputs.append(Input(column.name, column.role, types[column.role], shape))
    if encoder.sentences:
        for column in encoder.schema.having("text"):
            inputs.append(
                Input(column.name + TOKENS, "tokens", np.int64, (f"{column.name} tokens",))
            )
    return inputs


def encode_inputs(encoder: Encoder, inputs: list[Input], tensors: list[Tensor]) -> Tensor:
    """Return the features that `encoder.transform` would, as dense float64."""
    graph = tensors[0].graph
    given = {each.name: tensor for each, tensor in zip(inputs, tensors, strict=True)}
    graph.expect(encoder.width)
    if not isinstance(encoder, TableEncoder):
        return tensors[0].cast(np.float64)
    if inputs[0].role == "matrix":
        return encoder.numbers_to_onnx(tensors[0].cast(np.float64))
    schema = encoder.schema
    numbers = [given[column.name].reshape(-1, 1) for column in schema.having("number")]
    numbers += [
        part for column in schema.having("date") for part in _date_features(given[column.name])
    ]
    parts = [encoder.numbers_to_onnx(graph.op("Concat", *numbers, axis=1))] if numbers else []
    steps = iter(encoder.count_weights)
    for column in schema.having("category", "text"):
        cells = given[column.name]
        if column.role == "text":
            for rows, terms in list_terms(column, cells):
                parts.append(next(steps).occurrences_to_onnx(cells.length(), rows, terms))
        else:
            parts.append(next(steps).to_onnx(flag_category(column, cells)))
    sentences = encoder.sentences
    if sentences:
        parts += [embed_tokens(sentences, given[c.name + TOKENS]) for c in schema.having("text")]
    return graph.op("Concat", *parts, axis=1)


def _date_features(cells: Tensor) -> list[Tensor]:
    """Return what `dates.date_features` does, for ISO dates. Any other spelling is an error."""
    gap = cells.op("RegexFullMatch", pattern=_GAP)
    leap_day = cells.op("RegexFullMatch", pattern=f"{_LEAP_YEAR}-02-29.*")
    exists = cells.op("RegexFullMatch", pattern=_NO_SUCH_DAY).op("Not").op("Or", leap_day)
    valid = cells.op("RegexFullMatch", pattern=_ISO_DATE) & exists
    text = valid.where(cells, "1970-01-01")
    # The time follows a T or a space, if at all. What is appended makes every split succeed.
    day, clock = _split(text.op("StringConcat", "T0"), "T", 2)
    day, spaced = _split(day.op("StringConcat", " 0"), " ", 2)
    year, month, days = (each.cast(np.float64) for each in _split(day, "-", 3))
    # The year is taken to begin in March, so that a leap day comes last.
    early = (month >= 3.0).op("Not").cast(np.float64)
    year = year - early
    month = month + early * 12.0 - 3.0
    leaps = (year / 4.0).op("Floor") - (year / 100.0).op("Floor") + (year / 400.0).op("Floor")
    # From March on, five months have 153 days. The last term makes 1970-01-01 day 0.
    whole = year * 365.0 + leaps + ((month * 153.0 + 2.0) / 5.0).op("Floor") + days - 719469.0
    seconds = whole * 0.0
    for each in (clock, spaced):
        hour, minute, second = (
            p.cast(np.float64) for p in _split(each.op("StringConcat", ":0:0"), ":", 3)
        )
        seconds += hour * 3600.0 + minute * 60.0 + second.op("Floor")
    days = (whole + seconds / 86400.0).require(valid.op("Or", gap), "a cell is no ISO date")
    angles = [days * (2 * math.pi / 365.2425), seconds * (2 * math.pi / 86400)]
    waves = [(angle + shift).op("Sin") for shift in (0.0, math.pi / 2) for angle in angles]
    # Day 0 was a Thursday.
    weekday = (whole.cast(np.int64) + 3).op("Mod", 7).cast(np.float64)
    return [gap.where(np.nan, each).reshape(-1, 1) for each in (days, *waves, weekday)]


def _split(texts: Tensor, delimiter: str, count: int) -> list[Tensor]:
    """Return the first `count` parts of each text."""
    parts, _ = texts.graph.ops("StringSplit", 2, [texts], {"delimiter": delimiter})
    return [parts.op("Gather", k, axis=1) for k in range(count)]
