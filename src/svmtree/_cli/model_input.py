"""Read a file as a fitted model needs it, a piece at a time."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from svmtree._cli.encoding import encode_in_parts
from svmtree._io import readers
from svmtree._io.codes.parents import read_parents
from svmtree._io.options import Expectation, ReadOptions
from svmtree._model.ensemble import Answer, BestClasses
from svmtree._model.ranking import Ranking
from svmtree._serving.predictor import Predictor
from svmtree._tables.cells import as_text, factorize, first_spellings
from svmtree._tables.column import Column
from svmtree._tables.drift import word_drift
from svmtree._tables.labels import absent_labels, default_target, named_target
from svmtree._tables.matrix_encoder import MatrixEncoder
from svmtree._tables.numbers import spelling_free
from svmtree._tables.origin import Batch
from svmtree._tables.schema import IndexRange, ParsedColumns, TableSchema
from svmtree._tables.spellings import settle_spellings
from svmtree._tables.table import Table, locate_errors, loose_name
from svmtree._tables.table_encoder import TableEncoder, add_vectors
from svmtree._trust.guarantees import CodeList
from svmtree._utils.arrays import Array, Matrix, batch_slices, issparse
from svmtree._utils.checks import canonical_sparse
from svmtree._utils.text import format_count, format_list
from svmtree._utils.warn import warn_caller

_WORD = re.compile(r"(?<![\w-])[^\W\d_]{3,}(?![\w]|-\d)")
UNLABELLED = -1  # In place of a class, for a row without a label.
_MOST_RESULTS = 1 << 21  # In one piece. It bounds the memory when a row gets one for each class.


class Piece(NamedTuple):
    """Some rows of the file, their features, and the name of the label column if there is one."""

    table: Table  # Under the training table's names.
    X: Matrix
    target: str | None
    schema: TableSchema  # As the piece was read: with the file's names, date orders and marks.
    known: Array | None = None  # Marks the rows of known sources, if a column tells.
    # The file's name of each column that the model knows by another, such as its position.
    shown: Mapping[str, str] = {}

    @property
    def used(self) -> frozenset[str]:
        """The columns that are features."""
        return self.schema.used_names

    @property
    def batch(self) -> Batch:
        return Batch(self.X, self.known)

    def take(self, rows: Array) -> "Piece":
        known = None if self.known is None else self.known[rows]
        return self._replace(table=self.table.rows(rows), X=self.X[rows], known=known)

    @property
    def model_table(self) -> Table:
        """The columns that are features, under the model's own names."""
        columns = {name: cells for name, cells in self.table.columns.items() if name in self.used}
        own = {name: original for original, name in self.shown.items()}
        return replace(self.table, columns=columns).rename(own)


@dataclass(frozen=True)
class ModelInput:
    """A file together with the predictor that it is read for."""

    predictor: Predictor
    path: str
    reading: ReadOptions
    target: str | None = None
    index_base: int = 1  # Of LIBSVM files, for a model that was not trained on one.
    dates: str | None = None
    limit: tuple[int, str] | None = None  # The most rows, and what to say of more.
    _told: set[str] = field(default_factory=set, init=False)
    _drifted: set[str] = field(default_factory=set, init=False)

    @cached_property
    def labels(self) -> list[str]:
        return as_text(np.array(self.predictor.classes_.tolist())).tolist()

    @property
    def columns(self) -> list[str] | None:
        """The names of the columns that the model needs, if it has any."""
        schema = self._trained_schema
        return [column.name for column in schema.needed] if schema else self._matrix_names

    def pieces(self, results_per_row: int = 1) -> Iterator[Piece]:
        """Yield the file in pieces, small enough for their results to fit the memory."""
        schema = self._trained_schema
        empty: list[int] = []
        settled: dict[str, str] = {}
        for table in self._read_tables():
            schema = self._name_columns(schema or self._plain_schema(table), table)
            aligned = schema.align(table)
            text = self._check_columns(schema, table)
            if text:
                self.note_once(f"{table.source}: {text}")
            schema = settle_spellings(schema, aligned, settled)
            target = aligned.find(self.target) if self.target else schema.target
            shown = self._match_names(schema)
            for run, X in self._encode(schema, aligned):
                rows = np.arange(run.start, run.stop)
                for part in batch_slices(rows.size, _MOST_RESULTS / results_per_row):
                    own = aligned.rows(rows[part])
                    known = self._mark_known(schema, own)
                    features = X if len(own) == rows.size else X[part]
                    yield Piece(own, features, target, schema, known, shown)
            empty += aligned.lines[schema.empty_rows(aligned)].tolist()
        if empty:
            first = f"{table.unit} {empty[0]}"
            found = f"{format_count(len(empty), 'row')} without any feature, the first at {first}"
            self.reading.note(f"{table.source}: {found}; a prediction there is a guess.")

    def _read_tables(self) -> Iterable[Table]:
        """Under a limit the file is read to its end first, so that a refusal comes quickly."""
        tables = readers.read_pieces(self.path, self._read_options())
        if self.limit is None:
            return tables
        most_rows, refusal = self.limit
        held = []
        for table in tables:
            held.append(table)
            if sum(map(len, held)) > most_rows:
                raise ValueError(refusal)
        return held

    def _match_names(self, schema: TableSchema) -> dict[str, str]:
        if schema.indexed:
            return {}
        trained = self._trained_schema
        names = (
            [c.name for c in trained.used] if trained else self.predictor.encoder.feature_names()
        )
        return dict(zip(names, (column.name for column in schema.used), strict=True))

    def score_piece(self, piece: Piece) -> Array:
        """Return the class scores, shape (n_rows, n_classes)."""
        return self._answer_piece(piece, np.asarray)

    def classify_piece(self, piece: Piece) -> Array:
        """Return each row's best class."""
        return self._answer_piece(piece, BestClasses())

    def _answer_piece(self, piece: Piece, answer: Answer) -> Array:
        predictor = self.predictor
        with locate_errors(piece.table, predictor.encoder.feature_names):
            return predictor.ensemble.predict_in_batches(piece.X, answer, predictor.n_jobs)

    def read_code_list(self, path: str | None) -> CodeList:
        """Return the labels as text, with their ancestors from a file or else from the model."""
        if path is None:
            book = self.predictor.code_book
            parents = book.list_paths(self.labels) if book else None
        else:
            parents = read_parents(path, self.labels, self.reading._replace(is_shared=True))
            lacking = [each for each in self.labels if each not in parents]
            if lacking:
                self.reading.note(f"{path}: it lacks the labels {format_list(lacking, 3)}.")
        return CodeList.build(np.array(self.labels, object), cast(Any, parents))

    def rank_piece(self, piece: Piece, k: int) -> Ranking:
        with locate_errors(piece.table, self.predictor.encoder.feature_names):
            return self.predictor.ensemble.rank(piece.X, k, self.predictor.n_jobs)

    def truth(self, piece: Piece, strangers: dict[str, int]) -> Array:
        """Each row's class. Labels that the model lacks get further numbers, in `strangers`."""
        distinct, places = factorize(piece.table.column(self._label_column(piece)))
        codes = {label: code for code, label in enumerate(self.labels)}
        absent = absent_labels([*self.labels, *distinct]) - set(self.labels)
        forms = first_spellings([*self.labels, *distinct])
        distinct = [label if label in codes else forms[label] for label in distinct]
        respelled = self._match_spellings(piece.table, distinct)

        def code(label: str) -> int:
            known = codes.get(respelled.get(label, label))
            if known is None and label not in absent:
                return strangers.setdefault(label, len(codes) + len(strangers))
            return UNLABELLED if known is None else known

        return np.array(list(map(code, distinct)))[places]

    def has_labels(self, piece: Piece) -> bool:
        """Whether the file has a label column, or was said to have one."""
        schema = self._trained_schema
        if piece.target is None:
            return bool(schema and named_target(piece.table, schema.used_names))
        return bool(self.target) or piece.target in piece.table.names

    def _label_column(self, piece: Piece) -> str:
        schema = self._trained_schema
        if piece.target is None and schema:
            found = named_target(piece.table, schema.used_names)
            if found:
                return found
        if piece.target is None:
            raise piece.table.fault("no label column was found. Name it with --target.")
        if piece.target not in piece.table.names:
            cause = f"the label column {piece.target!r} is missing."
            raise piece.table.fault(f"{cause} Name it with --target.")
        return piece.target

    def _match_spellings(self, table: Table, found: list[str]) -> dict[str, str]:
        """Another tool may have written true as True, or 1 as 1.0, throughout the file."""
        known = set(self.labels)
        by_value = table.indexed or self.predictor.classes_.dtype.kind in "biuf"
        # A text label that the file also spells as the model does has no other spelling there.
        candidates = known if by_value else known - set(found)
        unmet = {spelling_free(label): label for label in candidates}
        keys = {label: spelling_free(label) for label in found if label not in known}
        matches = {label: unmet[key] for label, key in keys.items() if key in unmet}
        if matches and not by_value:
            label, meant = next(iter(matches.items()))
            self.note_once(f"{table.source}: labels such as {label!r} are taken for {meant!r}.")
        return matches

    def note_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.reading.note(text)

    @property
    def _trained_schema(self) -> TableSchema | None:
        encoder = self.predictor.encoder
        if not isinstance(encoder, TableEncoder):
            return None
        columns = [replace(c, order=self.dates or c.order) for c in encoder.schema.columns]
        return replace(encoder.schema, columns=columns)

    @property
    def _matrix_names(self) -> list[str] | None:
        encoder = self.predictor.encoder
        return encoder.names if isinstance(encoder, MatrixEncoder) else None

    def _read_options(self) -> ReadOptions:
        schema = self._trained_schema
        target = [self.target] if self.target else []
        if schema is None:
            names = [*(self._matrix_names or ()), *target]
            return self.reading._replace(expected=Expectation(frozenset(map(loose_name, names))))
        names = [*(column.name for column in schema.columns if schema.named), *target]
        lone = schema.used[0].role if len(schema.used) == 1 else None
        expected = Expectation(
            frozenset(map(loose_name, names)), not schema.named, schema.decimal, lone
        )
        if lone == "text":
            bare = not schema.named and len(schema.columns) == 1
            if bare:  # A file that names its columns most likely calls this one so.
                expected = expected._replace(names=expected.names | {"text"})
            text = "text" if bare else schema.used[0].name
            columns = (text, schema.target or "label")
            expected = expected._replace(
                text_and_label=columns, labels=frozenset(self.labels), width=len(schema.columns)
            )
        return self.reading._replace(expected=expected)

    def _encode(self, schema: TableSchema, table: Table) -> Iterable[tuple[slice, Matrix]]:
        """Return runs of the rows, with their features."""
        numbers = schema.read_numbers(table)
        if not isinstance(self.predictor.encoder, TableEncoder):
            X = canonical_sparse(numbers) if issparse(numbers) else numbers
            return [(slice(0, len(table)), X)]
        encoder = replace(self.predictor.encoder, schema=schema)
        parsed = ParsedColumns(numbers, [])
        changes = encoder.find_drift(table, parsed)
        for message in word_drift(table.source, changes, self._drifted):
            warn_caller(message)
        self._drifted.update(changes)
        parsed = add_vectors(parsed, schema, table, encoder.sentences)
        return encode_in_parts(encoder, table, parsed, self.predictor.n_jobs)

    def _name_columns(self, schema: TableSchema, table: Table) -> TableSchema:
        """Give a model that was fitted on bare texts or a matrix the names of a labelled file."""
        if schema.named or schema.target or schema.indexed or table.block:
            return schema
        names = table.names
        known = {column.name for column in schema.columns}
        if len(names) <= len(known) or (table.named and known <= set(names)):
            return schema
        target = table.find(self.target) if self.target else named_target(table)
        others = [name for name in names if name != target]
        wordy = [name for name in others if _holds_words(table, name)] if len(known) == 1 else []
        if len(known) == 1 and "text" in map(loose_name, others):
            others = [table.find("text")]
        elif [c.role for c in schema.columns] == ["text"] and len(wordy) == 1 < len(others):
            others = wordy
            target = target or self._find_label_column(table)
        elif target is None and len(names) == len(known) + 1:
            target = self._find_label_column(table)
            others = [name for name in names if name != target]
        if len(others) != len(known):
            return schema
        columns = [replace(c, name=name) for c, name in zip(schema.columns, others, strict=True)]
        columns += [Column(name, "ignored") for name in names if name not in others]
        columns.sort(key=lambda column: names.index(column.name))
        return replace(schema, columns=columns, named=table.named, target=target)

    def _find_label_column(self, table: Table) -> str | None:
        """Return the last column that mostly holds the model's labels, if any does."""
        for name in reversed(table.names):
            if np.isin(as_text(table.column(name))[:200].tolist(), self.labels).mean() > 0.5:
                return name
        return None

    def _mark_known(self, schema: TableSchema, table: Table) -> Array | None:
        encoder = self.predictor.encoder
        if isinstance(encoder, TableEncoder) and encoder.origin:
            return encoder.origin.mark_known(schema, table)
        return None

    def _check_columns(self, schema: TableSchema, table: Table) -> str | None:
        if schema.named and not table.named:
            return "there is no header, so the columns are taken in the order of training."
        if not (schema.indexed and table.block):
            return None
        base, width = schema.indexed
        indices = table.block.matrix.indices
        if (indices < base).any() and not isinstance(self.predictor.encoder, TableEncoder):
            raise table.fault(
                "index 0 occurs, so the indices do not count from 1. Pass --index-base 0."
            )
        if (indices < base).any() or (indices >= base + width).any():
            return f"the model knows indices {base} to {base + width - 1}; the others are ignored."
        return None

    def _plain_schema(self, table: Table) -> TableSchema:
        """For a model that was fitted on a matrix in Python."""
        width = self.predictor.encoder.width
        names = self._matrix_names
        if table.indexed:
            return TableSchema(
                [Column("label", "ignored")],
                False,
                "label",
                IndexRange(self.index_base, width),
                True,
            )
        by_name = names is not None and table.named
        features = set(names or ()) if by_name else set()
        spare = len(table.names) > width and set(table.columns) - features
        target = table.find(self.target) if self.target else None
        if not target:
            target = default_target(table, features) if spare else None
        used = (names or []) if by_name else [n for n in table.names if n != target]
        if len(used) != width:
            raise table.fault(
                f"there are {len(table.names)} columns, but the model takes {width} and a label."
            )
        columns = [Column(name, "number") for name in used]
        if target is not None:
            columns.insert(
                len(used) if by_name else table.names.index(target), Column(target, "ignored")
            )
        return TableSchema(columns, table.named, target, None, table.block is not None)


def _holds_words(table: Table, name: str) -> bool:
    """Whether most cells have a run of letters that stands alone, unlike an id's or a code's."""
    cells = as_text(table.column(name)[:200]).tolist()
    return 2 * sum(bool(_WORD.search(cell)) for cell in cells) > len(cells)
