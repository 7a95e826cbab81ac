"""The column that tells whether a row is of a source, or a time, that training had."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np

from svmtree._tables import dates
from svmtree._tables.cells import compose
from svmtree._tables.schema import TableSchema
from svmtree._tables.table import Table
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.fields import Fields, require


class Batch(NamedTuple):
    """Some rows' features, and which of them are of a known source, if a column tells."""

    X: Matrix
    known: Array | None = None

    def take(self, rows: Array | slice) -> "Batch":
        return Batch(self.X[rows], None if self.known is None else self.known[rows])


@dataclass(frozen=True)
class Origin:
    """A source column with its values, or a date column with its range, as format 3 has them."""

    column: str
    sources: Array | None = None  # Sorted hashes, so that a model file names nobody.
    days: Array | None = None  # The first and the last.

    def mark_known(self, schema: TableSchema, table: Table) -> Array | None:
        """Mark an aligned table's rows that training knows. Without the column, give None."""
        if self.column not in table.columns:
            return None
        if self.sources is not None:
            names, places = table.distinct(self.column)
            return np.isin(_hash_names(names), self.sources)[places]
        order = next(each.order for each in schema.columns if each.name == self.column)
        days = dates.date_features(table, self.column, order)[:, 0]
        first, last = cast(Array, self.days)
        return (days >= first) & (days <= last)

    def serialize(self) -> Content:
        return {"column": self.column, "sources": self.sources, "days": self.days}

    @classmethod
    def deserialize(cls, fields: Fields, schema: TableSchema) -> Self:
        column = fields.value("column", str)
        if fields.has("sources"):
            return cls(column, sources=fields.array("sources", np.uint64, None))
        require(any(each.name == column for each in schema.having("date")), "origin")
        return cls(column, days=fields.array("days", np.float64, 2))


def _hash_names(names: list[str]) -> Array:
    digests = (hashlib.blake2b(compose(name).encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)
