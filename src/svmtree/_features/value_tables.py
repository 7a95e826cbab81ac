"""Tables of class scores for a column's exact value, or for those of a few columns at once."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Self

import numpy as np

from svmtree._features.row_keys import RowKeys
from svmtree._predict.keys import CopyScores, FindKeys
from svmtree._predict.plan import Plan
from svmtree._predict.rows import (
    Slot,
)
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor


@dataclass(frozen=True)
class ValueTable:
    """A row's key is the sum of those of its `parts`. One that training lacks scores zero."""

    parts: Array
    keys: Array  # Sorted.
    scores: Array  # Shape (n_keys, n_scores).

    def serialize(self) -> Content:
        return dict(vars(self))

    @classmethod
    def deserialize(cls, fields: Fields, n_parts: int) -> Self:
        keys = fields.array("keys", np.uint64, None)
        scores = fields.array("scores", np.float32, keys.size, None)
        parts = fields.indices("parts", n_parts, None)
        require(scores.size and parts.size, "value table")
        return cls(parts, keys, scores)


@dataclass(frozen=True)
class ValueTables:
    """A *part* is the run of features that one column became."""

    keys: RowKeys
    parts: Array  # Where each starts and stops, shape (n_parts, 2). They do not overlap.
    tables: tuple[ValueTable, ...]

    @property
    def width(self) -> int:
        return sum(table.scores.shape[1] for table in self.tables)

    @property
    def reads_numbers(self) -> bool:
        return bool((np.diff(self.parts) == 1).any())

    @cached_property
    def owners(self) -> Array:
        """Each feature's part, or -1."""
        return list_owners(self.parts, self.keys.n_features)

    def lay_out(self, plan: Plan, X: Slot, first: int, out: Slot) -> None:
        """Write the scores to the columns of zeros from `first` on."""
        by_part = self.keys.lay_out(plan, X, self.owners, len(self.parts))
        places = plan.space("i8")
        for table in self.tables:
            plan.add(FindKeys(by_part, table.parts, table.keys, places))
            plan.add(CopyScores(places, table.scores, first, out))
            first += table.scores.shape[1]

    def output_names(self, names: list[str]) -> list[str]:
        found = []
        for table in self.tables:
            columns = (_name_column(names, *self.parts[part]) for part in table.parts)
            found += [f"value of {' and '.join(columns)}"] * table.scores.shape[1]
        return found

    def to_onnx(self, X: Tensor) -> Tensor:
        by_part = [self.keys.to_onnx(X, int(start), int(stop)) for start, stop in self.parts]
        found = []
        for table in self.tables:
            first, *others = (by_part[part] for part in table.parts)
            places = RowKeys.locate_in_onnx(sum(others, first), table.keys)
            X.graph.reserve(table.scores.nbytes)
            # The place -1 gathers the last row.
            padded = np.pad(table.scores, ((0, 1), (0, 0)))
            found.append(X.graph.op("Gather", padded, places).cast(np.float64))
        return X.graph.op("Concat", *found, axis=1)

    def serialize(self) -> Content:
        tables = [table.serialize() for table in self.tables]
        return {"keys": self.keys.serialize(), "parts": self.parts, "tables": tables}

    @classmethod
    def deserialize(cls, fields: Fields, n_features: int) -> Self:
        parts = fields.indices("parts", n_features + 1, None, 2)
        in_order = (parts[:, 0] < parts[:, 1]).all() and (parts[1:, 0] >= parts[:-1, 1]).all()
        tables = tuple(ValueTable.deserialize(own, len(parts)) for own in fields.sections("tables"))
        require(in_order and tables, "value tables")
        return cls(RowKeys.deserialize(fields.section("keys"), n_features), parts, tables)


def list_owners(parts: Array, n_features: int) -> Array:
    owners = np.full(n_features, -1)
    for part, (start, stop) in enumerate(parts):
        owners[start:stop] = part
    return owners


def _name_column(names: list[str], start: int, stop: int) -> str:
    """The features of a category or text are named after it, and then after a value or term."""
    if stop - start == 1:
        return names[start]
    pairs = zip(names[start], names[stop - 1], strict=False)
    shared = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return shared.rstrip(" =:") or "the text"
