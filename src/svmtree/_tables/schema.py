"""The columns that a model was trained on: finding them in a new table, and reading them."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from svmtree._tables import dates, numbers
from svmtree._tables.cells import TEXT, as_text, factorize, is_empty
from svmtree._tables.column import Column
from svmtree._tables.roles import infer_column
from svmtree._tables.table import Block, Table, loose_name, resize_columns
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, SparseMatrix
from svmtree._utils.fields import Fields, require
from svmtree._utils.text import format_list


class IndexRange(NamedTuple):
    """Features that go by number, as in a LIBSVM file."""

    base: int
    width: int


class ParsedColumns(NamedTuple):
    numbers: Matrix  # Of the number columns and then the date columns, with NaN where missing.
    counts: list[SparseMatrix]  # Of each of `TableSchema.blocks`.
    vectors: Sequence[Array] = ()  # Of each text column, from a sentence encoder.

    def take(self, rows: Array) -> "ParsedColumns":
        counts = [each[rows] for each in self.counts]
        return ParsedColumns(self.numbers[rows], counts, [each[rows] for each in self.vectors])


@dataclass(frozen=True)
class TableSchema:
    """`columns` has all of the training table's, in order; the label's is among the ignored."""

    columns: list[Column]
    named: bool
    target: str | None = None
    indexed: IndexRange | None = None
    sparse: bool = False  # Whether numbers are kept sparse.
    decimal: str | None = None  # The training file's mark, where it showed one.
    numbered: bool = False  # As in `Table`.
    source: str | None = None  # The column that names each row's source. New rows may lack it.
    source_is_feature: bool = True  # If not, it is read only to tell known sources from new ones.

    def having(self, *roles: str) -> list[Column]:
        """Return the columns that have one of the roles, in order."""
        return [column for column in self.columns if column.role in roles]

    @property
    def used(self) -> list[Column]:
        return self.having("number", "date", "category", "text")

    @property
    def needed(self) -> list[Column]:
        """The columns that new rows must have."""
        return [column for column in self.used if column.name != self.source]

    def shown_role(self, column: Column) -> str:
        is_hidden = column.name == self.source and not self.source_is_feature
        return "ignored" if is_hidden else column.role

    def without_source(self) -> Self:
        """Return the schema in which the source column is not read at all."""
        columns = [Column(c.name, "ignored") if c.name == self.source else c for c in self.columns]
        return replace(self, columns=columns, source=None, source_is_feature=True)

    @property
    def blocks(self) -> list[tuple[Column, list[str]]]:
        """Each vocabulary of each category or text column, in the order of the features."""
        return [(c, each) for c in self.having("category", "text") for each in c.vocabularies]

    @cached_property
    def used_names(self) -> frozenset[str]:
        return frozenset(column.name for column in self.used)

    @property
    def n_numbers(self) -> int:
        if self.indexed:
            return self.indexed.width
        return len(self.having("number")) + dates.N_FEATURES * len(self.having("date"))

    def align(self, table: Table) -> Table:
        """Return the table under the training table's names, or say which columns it lacks."""
        if self.indexed:
            return self._by_index(table)
        if table.indexed:
            table = self._with_named_block(table)
        if not self._matches_by_name(table):
            names = self._names_by_position(table)
            table = table.rename(dict(zip(table.names, names, strict=True)))
        return self._by_name(table)

    def parse(self, table: Table) -> ParsedColumns:
        """Return the numbers and counts of an aligned table, before any scaling."""
        return ParsedColumns(self.read_numbers(table), self.count_levels(table))

    def count_levels(self, table: Table) -> list[SparseMatrix]:
        """Return an aligned table's counts of each of `blocks`."""
        return [each for c in self.having("category", "text") for each in c.count_levels(table)]

    def read_numbers(self, table: Table) -> Matrix:
        """Return the `ParsedColumns.numbers` of an aligned table."""
        if self.indexed and table.block:
            base, width = self.indexed
            return resize_columns(table.block.matrix, base + width)[:, base:]
        marks = {c.name: c.mark or table.decimal or self.decimal for c in self.having("number")}
        parts = [_sparse_numbers(table, marks) if self.sparse else _dense_numbers(table, marks)]
        if not self.sparse:
            for place, column in enumerate(self.having("number")):
                if table.column(column.name).dtype.kind == "m":
                    parts[0][:, place] *= column.per_second
        parts += [
            dates.date_features(table, column.name, column.order) for column in self.having("date")
        ]
        if self.sparse:
            return sp.hstack(list(map(sp.csr_array, parts)), "csr")
        return np.hstack(parts)

    def empty_rows(self, table: Table) -> Array:
        """The rows of an aligned table in which every feature is missing."""
        rows = np.arange(0 if table.block else len(table))
        if not rows.size:
            return rows
        for column in self.used:
            cells = as_text(table.column(column.name)[rows])
            short = (np.strings.str_len(cells) < 8).nonzero()[0]  # Marks for a gap are short.
            distinct, places = factorize(cells[short])
            gaps = [
                numbers.is_marker(cell) and (not cell or cell not in column.levels)
                for cell in distinct
            ]
            rows = rows[short[np.array(gaps, bool)[places]]]
            if not rows.size:
                break
        return rows

    def serialize(self) -> Content:
        indexed = None
        if self.indexed:
            indexed = {"base": self.indexed.base, "width": self.indexed.width}
        return {
            "columns": [column.serialize() for column in self.columns],
            "named": self.named,
            "target": self.target,
            "indexed": indexed,
            "sparse": self.sparse,
            "decimal": self.decimal,
            "numbered": self.numbered,
            "source": self.source,
            "source_is_feature": self.source_is_feature,
        }

    @classmethod
    def deserialize(cls, fields: Fields) -> Self:
        columns = list(map(Column.deserialize, fields.sections("columns")))
        indexed = None
        require(len({column.name for column in columns}) == len(columns), "column names")
        if fields.has("indexed"):
            entry = fields.section("indexed")
            indexed = IndexRange(entry.whole("base", 0, 1), entry.whole("width", 1, 2**62))
        named = fields.value("named", bool)
        sparse = fields.value("sparse", bool)
        decimal = fields.choice("decimal", (".", ",")) if fields.has("decimal") else None
        schema = cls(
            columns,
            named,
            fields.value("target", str | None),
            indexed,
            sparse,
            decimal,
            fields.value("numbered", bool),
            fields.value("source", str | None),
            fields.value("source_is_feature", bool | None) is not False,
        )
        require(not indexed or (sparse and not schema.used), "columns")
        return schema

    def _matches_by_name(self, table: Table) -> bool:
        names = set(table.names)
        own = {column.name for column in self.columns}
        if table.named and (self.named or names >= own):
            return True
        # Keys that are not strings may be mere positions, so they count only if they are known.
        both = (table.named or table.numbered) and (self.named or self.numbered)
        return both and bool(names & own)

    def _by_name(self, table: Table) -> Table:
        present = set(table.names)
        known = {column.name for column in self.columns}
        spare = {loose_name(name): name for name in table.names if name not in known}
        absent = [column.name for column in self.columns if column.name not in present]
        renames = {spare[loose_name(name)]: name for name in absent if loose_name(name) in spare}
        present.update(renames.values())
        lacking = [column for column in self.used if column.name not in present]
        optional = table.keyed and len(lacking) < len(self.used)
        # An empty vector or record stands for all the columns that it would have made.
        parents = (f"{name}." for name in table.columns if lacking and name not in known)
        blank = tuple(name for name in parents if is_empty(table.columns[name[:-1]]).all())
        needed = [
            c.name
            for c in lacking
            if not (c.name == self.source or (optional and c.gaps) or c.name.startswith(blank))
        ]
        if needed:
            close = difflib.get_close_matches(needed[0], list(spare.values())[:10_000], 1)
            hint = f" Is {close[0]!r} meant to be {needed[0]!r}?" if close else ""
            raise table.fault(
                f"the model needs columns that are missing here: {format_list(needed)}.{hint}"
            )
        table = table.rename(renames)
        empty = {column.name: np.zeros(len(table), TEXT) for column in lacking}
        return replace(table, columns=table.columns | empty)

    def _names_by_position(self, table: Table) -> list[str]:
        everything = [column.name for column in self.columns]
        unlabelled = [name for name in everything if name != self.target]
        used = [column.name for column in self.used]
        for names in (everything, unlabelled, used, [column.name for column in self.needed]):
            if len(names) == len(table.names):
                return names
        raise table.fault(
            f"there are {len(table.names)} columns, but the model was trained on {len(unlabelled)} "
            "besides the label, and without names on both sides they go by position."
        )

    def _with_named_block(self, table: Table) -> Table:
        if table.columns or table.block is None:
            raise table.fault(
                "this is a LIBSVM file, but the model was trained on a table of columns."
            )
        names = [str(place + 1) for place in range(table.block.matrix.shape[1])]
        return replace(table, block=Block(table.block.matrix, names))

    def _by_index(self, table: Table) -> Table:
        base, width = self.indexed or (0, 0)
        if table.indexed and table.columns:  # A file, whose indices count from the same base.
            return table
        matrix = table.block.matrix if table.indexed and table.block else None
        if matrix is None and len(table.names) == width:
            matrix = sp.csr_array(_dense_numbers(table, dict.fromkeys(table.names, table.decimal)))
        if matrix is None:
            raise table.fault(f"the model needs a LIBSVM file, or a matrix of {width} columns.")
        shape = (len(table), matrix.shape[1] + base)
        shifted = sp.csr_array((matrix.data, matrix.indices + base, matrix.indptr), shape)
        return replace(table, columns={}, block=Block(shifted, None))


def _dense_numbers(table: Table, marks: dict[str, str | None]) -> Array:
    """Return the columns that `marks` names, each read with its decimal mark."""
    out = np.empty((len(marks), len(table)))
    for place, (name, mark) in enumerate(marks.items()):
        out[place] = numbers.read_checked(table, name, mark)
    return out.T


def _sparse_numbers(table: Table, marks: dict[str, str | None]) -> SparseMatrix:
    block = table.block or Block(sp.csr_array((len(table), 0)), [])
    apart = {name: mark for name, mark in marks.items() if name in table.columns}
    places = {name: place for place, name in enumerate([*(block.names or ()), *apart])}
    both = sp.hstack([block.matrix, sp.csr_array(_dense_numbers(table, apart))], "csr")
    return both[:, [places[name] for name in marks]]


def infer_schema(table: Table, roles: dict[str, str], date_order: str | None) -> TableSchema:
    """Infer every role that `roles` does not give. The role "label" marks the target."""
    target = next((name for name, role in roles.items() if role == "label"), None)
    if table.indexed and table.block:
        matrix = table.block.matrix
        # A file counts from 1 unless index 0 occurs. A matrix, which has no label, counts from 0.
        base = 1 if table.columns and not (matrix.indices == 0).any() else 0
        label = [Column(name, "ignored", "the label") for name in table.columns]
        return TableSchema(
            label, False, target, IndexRange(base, max(1, matrix.shape[1] - base)), True
        )

    features = [name for name in table.names if roles.get(name) not in ("label", "ignored")]

    def column(name: str) -> Column:
        if name == target:
            return Column(name, "ignored", "the label")
        if name in table.columns or name in roles:
            alone = features == [name]
            found = infer_column(table, name, roles.get(name), date_order, alone)
            return replace(found, gaps=bool(is_empty(table.column(name)).any()))
        return Column(name, "number")

    columns = list(map(column, table.names))
    sparse = table.block is not None
    schema = TableSchema(columns, table.named, target, None, sparse, table.decimal, table.numbered)
    if not schema.used:
        reasons = [f"{each.name} ({each.remark})" for each in schema.columns]
        raise table.fault(f"no column is left to learn from: {format_list(reasons)}.")
    return schema
