"""Turn a table of raw columns into one matrix of features."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from svmtree._features.blurring import SHARED_FROM
from svmtree._features.scaler import Scaler, inverse_spread
from svmtree._features.tfidf import TfIdf, document_frequencies
from svmtree._predict.encode import EncodeNumbers
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.routine import Routine, apply_stages
from svmtree._predict.rows import (
    Slot,
    make_dense,
)
from svmtree._tables.cell_stages import CellStages
from svmtree._tables.cells import as_text
from svmtree._tables.column import Column
from svmtree._tables.dates import N_FEATURES, limit_features
from svmtree._tables.drift import ColumnProfile, word_drift
from svmtree._tables.feature_names import name_features
from svmtree._tables.frames import as_table
from svmtree._tables.gathering import Cells, CellSpaces, Gatherer, Unusual
from svmtree._tables.histograms import LEAST_ROWS
from svmtree._tables.number_summary import (
    limit_dates,
    limit_sources,
    list_times,
    summarize_numbers,
    used_indices,
)
from svmtree._tables.origin import Batch, Origin
from svmtree._tables.schema import ParsedColumns, TableSchema
from svmtree._tables.sentence_encoder import SentenceEncoder
from svmtree._tables.table import DataError, Table
from svmtree._tables.terms import UNKNOWN
from svmtree._utils.archive import VERSION, Content, check_pickle_version
from svmtree._utils.arrays import Array, InputData, Matrix, as_csr, issparse, to_dense
from svmtree._utils.checks import ExtremeValue
from svmtree._utils.csr import as_matrix, join_columns
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor
from svmtree._utils.warn import warn_caller

_DENSE_UP_TO_WIDTH = 100  # Features. Beyond it, categories and terms make a row mostly zeros.
_BESIDE_TEXT = 0.5  # The length of all other columns together, beside a text's length of 1.
# The lengths of a text's two blocks. Their squares add up to 1, as for a text without n-grams.
_WORDS_LENGTH = 0.6
_NGRAMS_LENGTH = 0.8


class ColumnSpan(NamedTuple):
    """The features, from `start` up to `stop`, that one column of a table became."""

    name: str
    role: str  # "category", "text", or "vectors" for a sentence encoder's.
    start: int
    stop: int


@dataclass(frozen=True)
class TableEncoder:
    """The features are the numbers, a flag for each that can be missing, and the counts.

    With a sentence encoder, each text column's vector comes last.
    """

    schema: TableSchema
    fill: Array  # What a missing number becomes.
    scaler: Scaler  # Of the numbers.
    flagged: Array  # The numbers that were missing in some training row.
    flag_scale: float
    count_weights: list[TfIdf]  # For each of the schema's blocks.
    kept: Array | None = None  # Of indexed features, where nearly all never occur.
    profile: ColumnProfile | None = None  # Models of format 1 have none.
    sentences: SentenceEncoder | None = None
    limits: Array | None = None  # Of the dates' features, shape (2, n_date_features).
    origin: Origin | None = None  # Only models of format 3 have one.
    # Where numbers name the sources, they are held between these, as a later date is held.
    source_limits: Array | None = None

    @classmethod
    def fit(
        cls,
        schema: TableSchema,
        parsed: ParsedColumns,
        weights: Array,
        keep_units: bool = True,
        flags: Array | None = None,
    ) -> Self:
        """Learn fills, spreads and term weights from the rows that have a weight.

        With `keep_units`, a table of plain numbers stays unscaled, so that tuning can choose how.
        `flags` fixes the columns whose gaps are flagged, so that folds have the same features.
        """
        features = schema.used if schema.source_is_feature else schema.needed
        others = sum(column.role != "text" for column in features)
        unit = _BESIDE_TEXT / math.sqrt(max(1, others)) if schema.having("text") else 1.0
        count_weights = []
        for (column, levels), counts in zip(schema.blocks, parsed.counts, strict=True):
            if column.role == "text":
                step = TfIdf.fit(counts, weights, "1+log", _block_length(column, levels))
            else:
                seen = document_frequencies(counts, weights) > 0
                step = TfIdf(unit * seen, "1+log", False)
            count_weights.append(step)
        fill = np.zeros(1)
        flagged = np.empty(0, np.int64)
        kept = used_indices(schema, parsed)
        width = schema.n_numbers if kept is None else kept.size
        scaler = Scaler(width, schema.sparse, scale=np.array([unit]))
        by_date = [limit_features(d[weights > 0]) for d in list_times(schema, parsed).values()]
        limits = np.hstack(by_date) if by_date else None
        source_limits = None
        if not schema.sparse:
            numbers = limit_dates(parsed.numbers, limits)
            fill, spreads, flagged = summarize_numbers(numbers, weights)
            flagged = flagged if flags is None else flags
            # A gap must not pass for the median source. Their numbers are whole.
            for place in _find_source(schema):
                fill[place] += 0.5
                source_limits = limit_sources(numbers[weights > 0, place])
            if not keep_units or flagged.size or len(schema.having("number")) < len(schema.used):
                scaler = Scaler(width, False, fill, unit * inverse_spread(spreads))
        fitted = cls(schema, fill, scaler, flagged, unit, count_weights, kept)
        return replace(fitted, limits=limits, source_limits=source_limits)

    def hide_rare(self, parsed: ParsedColumns, weights: Array) -> Self:
        """Return the encoder with only hashes of what few rows hold. Its features stay the same."""
        rare = (document_frequencies(c, (weights > 0) * 1.0) < SHARED_FROM for c in parsed.counts)
        columns = []
        for column in self.schema.columns:
            if column.role in ("category", "text"):
                is_source = column.name == self.schema.source  # Its values may name people.
                column = column.hide([next(rare) | is_source for _ in column.vocabularies])
            columns.append(column)
        return replace(self, schema=replace(self.schema, columns=columns))

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (self.serialize(), VERSION)

    @property
    def width(self) -> int:
        if self.spans:
            return self.spans[-1].stop
        return self.scaler.width + self.flagged.size

    @property
    def date_features(self) -> Array:
        """The places of the features that dates became."""
        count = N_FEATURES * len(self.schema.having("date"))
        return np.arange(self.scaler.width - count, self.scaler.width)

    @property
    def unknown_features(self) -> list[int]:
        """The places of the features that count a text's unknown terms."""
        start = self.scaler.width + self.flagged.size
        found = []
        for column, levels in self.schema.blocks:
            if column.role == "text" and levels[0] == UNKNOWN:
                found.append(start)
            start += len(levels)
        return found

    def transform(self, X: InputData) -> Matrix:
        """Return the features of a table in any container, shape (n_samples, width)."""
        return self._transform_aligned(self.align(X))

    def read(self, X: InputData) -> Batch:
        """Return the features, and which rows are of a known source."""
        cells = None if self.origin else self.gather(X)
        if cells:
            with contextlib.suppress(Unusual):
                return Batch(self._features(cells)[0])
        table = self.align(X)
        known = self.origin.mark_known(self.schema, table) if self.origin else None
        return Batch(self._transform_aligned(table), known)

    def read_sources(self, X: InputData) -> Array | None:
        """Return each row's source as text, if the model knows of such a column and `X` has it."""
        name = self.schema.source
        table = self.align(X) if name else None
        return as_text(table.column(name)) if name and table and name in table.columns else None

    def gather(self, X: InputData) -> Cells | None:
        """Return rows in memory as a plan takes them, or None if they must be parsed as a table."""
        cells = self._gatherer.gather(X) if self._gatherer else None
        if cells and cells.n_rows >= LEAST_ROWS and self.profile:
            return None if self.profile.has_moved(self.schema, *cells.as_rows()) else cells
        return cells

    @cached_property
    def _gatherer(self) -> Gatherer | None:
        needs_table = self.schema.sparse or self.sentences
        return None if needs_table else Gatherer(self.schema, self._lay_out)

    @cached_property
    def _features(self) -> Routine:
        return Routine(lambda _, X: (X,))

    def _lay_out(self, plan: Plan) -> tuple[CellSpaces, Slot]:
        stages = CellStages(self.schema, self.count_weights, self.profile)
        spaces, numbers, levels = stages.lay_out_cells(plan)
        parts = [self._lay_out_numbers(plan, numbers)] if numbers.width else []
        X = stages.lay_out_counts(plan, spaces, levels, parts)
        return spaces, X if self.gives_sparse else make_dense(plan, X)

    def _transform_aligned(self, table: Table) -> Matrix:
        parsed = self.parse(table)
        for message in word_drift(table.source, self.find_drift(table, parsed)):
            warn_caller(message)
        return self.encode(parsed)

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Report a value that the model refuses under its column's name."""
        try:
            yield
        except ExtremeValue as error:
            names, columns = self.feature_sources()
            place = f"row {error.row}, column {names[columns[error.column]]!r}"
            raise DataError("X", "the value is too large to compute with.", place) from None

    def align(self, X: InputData) -> Table:
        """Return a table in any container under the names of training."""
        return self.schema.align(as_table(X, self.schema.used_names))

    def parse(self, table: Table) -> ParsedColumns:
        """Return the numbers, counts and vectors of an aligned table."""
        return add_vectors(self.schema.parse(table), self.schema, table, self.sentences)

    def find_drift(self, table: Table, parsed: ParsedColumns) -> dict[str, str]:
        """Return what `ColumnProfile.check` does, or nothing for a model without a profile."""
        if self.profile:
            return self.profile.check(self.schema, table, parsed)
        return {}

    def encode(self, parsed: ParsedColumns) -> Matrix:
        """Return the features, shape (n_samples, width). Many of them come as a sparse matrix."""
        if issparse(parsed.numbers):
            parts = [self._encode_sparse_numbers(parsed.numbers)]
        else:
            parts = [apply_stages(self._lay_out_numbers, parsed.numbers)]
        parts += [s.transform(c) for s, c in zip(self.count_weights, parsed.counts, strict=True)]
        parts += parsed.vectors
        if self.gives_sparse:
            return join_columns([as_csr(part) for part in parts if part.shape[1]])
        return np.hstack(list(map(to_dense, parts)))

    @cached_property
    def gives_sparse(self) -> bool:
        return self.schema.sparse or (bool(self.count_weights) and self.width > _DENSE_UP_TO_WIDTH)

    @cached_property
    def spans(self) -> tuple[ColumnSpan, ...]:
        """Where the features of each category or text column lie."""
        counted = self.schema.having("category", "text")
        sentences = self.sentences
        parts = [(c.name, c.role, sum(map(len, c.vocabularies))) for c in counted]
        if sentences:
            parts += [(c.name, "vectors", sentences.width) for c in counted if c.role == "text"]
        spans = []
        start = self.scaler.width + self.flagged.size
        for name, role, size in parts:
            spans.append(ColumnSpan(name, role, start, start + size))
            start += size
        return tuple(spans)

    def feature_sources(self) -> tuple[list[str], Array]:
        """Return the names of the columns that are used, and each feature's place among them."""
        if self.schema.indexed:
            return self.feature_names(), np.arange(self.width)
        numbers = self.schema.having("number") + self.schema.having("date")
        places = {c.name: k for k, c in enumerate(numbers + self.schema.having("category", "text"))}
        sizes = [N_FEATURES if column.role == "date" else 1 for column in numbers]
        of_numbers = np.arange(len(numbers)).repeat(sizes)
        others = [np.full(span.stop - span.start, places[span.name]) for span in self.spans]
        return list(places), np.concatenate([of_numbers, of_numbers[self.flagged], *others])

    def feature_names(self) -> list[str]:
        """Return a name for each feature, for explanations and messages."""
        names = name_features(self.schema, self.kept, self.flagged)
        for name, role, start, stop in self.spans:
            if role == "vectors":
                names += [f"{name}: vector {k}" for k in range(stop - start)]
        return names

    def numbers_to_onnx(self, X: Tensor) -> Tensor:
        """Return the filled and scaled numbers, followed by the flags of their gaps."""
        missing = X.op("IsNaN")
        if self.limits is not None or self.source_limits is not None:
            low, high = self._list_limits()
            X = X.op("Max", low).op("Min", high)
        numbers = self.scaler.to_onnx(missing.where(self.fill, X))
        if not self.flagged.size:
            return numbers
        flags = missing.cast(np.float64).columns(self.flagged) * self.flag_scale
        return numbers.op("Concat", flags, axis=1)

    def serialize(self) -> Content:
        return {
            "kind": "table",
            "schema": self.schema.serialize(),
            "fill": self.fill,
            "scaler": self.scaler.serialize(),
            "flagged": self.flagged,
            "flag_scale": self.flag_scale,
            "count_weights": [step.serialize() for step in self.count_weights],
            "kept": self.kept,
            "profile": self.profile.serialize() if self.profile else None,
            "sentences": self.sentences.serialize() if self.sentences else None,
            "limits": self.limits,
            "source_limits": self.source_limits,
            "origin": self.origin.serialize() if self.origin else None,
        }

    @classmethod
    def deserialize(cls, fields: Fields) -> Self:
        schema = TableSchema.deserialize(fields.section("schema"))
        n_indices = schema.indexed.width if schema.indexed else 0
        kept = fields.indices("kept", n_indices, None) if fields.has("kept") else None
        width = schema.n_numbers if kept is None else kept.size
        fill = fields.array("fill", np.float64, None)
        scaler = Scaler.deserialize(fields.section("scaler"), width)
        require(fill.size in (1, width) and scaler.sparse == schema.sparse, "scaling")
        flagged = fields.indices("flagged", 0 if schema.sparse else width, None)
        counted = schema.blocks
        entries = fields.sections("count_weights")
        require(len(counted) == len(entries), "count weights")
        steps = [TfIdf.deserialize(e, len(v)) for e, (_, v) in zip(entries, counted, strict=True)]
        n_dates = N_FEATURES * len(schema.having("date"))
        limits = fields.array("limits", np.float64, 2, n_dates) if fields.has("limits") else None
        has_numbered_source = fields.has("source_limits") and not schema.sparse
        return cls(
            schema,
            fill,
            scaler,
            flagged,
            fields.number("flag_scale"),
            steps,
            kept,
            fields.optional("profile", ColumnProfile.deserialize, schema),
            fields.optional("sentences", SentenceEncoder.deserialize),
            limits,
            fields.optional("origin", Origin.deserialize, schema),
            fields.array("source_limits", np.float64, 2) if has_numbered_source else None,
        )

    def _lay_out_numbers(self, plan: Plan, numbers: Slot) -> Slot:
        width = self.scaler.width
        out = plan.space("f8", ROWS, width + self.flagged.size)
        by_column = self.fill, self.scaler.offset, self.scaler.scale
        fill, offset, scale = (np.resize(each, width) for each in by_column)
        limits = self._list_limits()
        plan.add(
            EncodeNumbers(numbers, limits, fill, offset, scale, self.flagged, self.flag_scale, out)
        )
        return out

    def _list_limits(self) -> Array:
        limits = np.repeat([[-np.inf], [np.inf]], self.scaler.width, 1)
        if self.limits is not None:
            limits[:, self.date_features] = self.limits
        if self.source_limits is not None:
            limits[:, _find_source(self.schema)] = self.source_limits[:, None]
        return limits

    def _encode_sparse_numbers(self, numbers: Matrix) -> Matrix:
        numbers = as_csr(limit_dates(numbers, self.limits))
        numbers = numbers.copy() if self.kept is None else numbers[:, self.kept]
        numbers.data[np.isnan(numbers.data)] = 0
        return as_matrix(self.scaler.transform(numbers, dtype=float))


class Recoder(NamedTuple):
    """A parsed table that can be encoded afresh for each fold, always into the same features."""

    schema: TableSchema
    parsed: ParsedColumns
    flagged: Array

    def encode(self, weights: Array) -> Matrix:
        """Return all rows in the encoding that those with weight would give."""
        encoder = TableEncoder.fit(self.schema, self.parsed, weights, flags=self.flagged)
        return encoder.encode(self.parsed)


def _find_source(schema: TableSchema) -> list[int]:
    """Return the source's place among the numbers, in a list that is empty if it has none."""
    return [k for k, column in enumerate(schema.having("number")) if column.name == schema.source]


def add_vectors(
    parsed: ParsedColumns,
    schema: TableSchema,
    table: Table,
    sentences: SentenceEncoder | None,
    show_progress: bool = False,
) -> ParsedColumns:
    """Return `parsed` with the vectors of each text column, if there is a sentence encoder."""
    if sentences is None:
        return parsed
    columns = (as_text(table.column(column.name)).tolist() for column in schema.having("text"))
    return parsed._replace(vectors=[sentences.embed(texts, show_progress) for texts in columns])


def _block_length(column: Column, vocabulary: list[str]) -> float:
    if not column.ngrams:
        return 1.0
    if vocabulary is column.ngrams:
        return _NGRAMS_LENGTH
    return _WORDS_LENGTH


def _unpickle(content: Content, version: int) -> TableEncoder:
    check_pickle_version(version)
    return TableEncoder.deserialize(Fields(content))
