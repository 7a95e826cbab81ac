"""What one column is taken for, and the features that it gives before any scaling."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmtree._columns import words
from svmtree._columns.numbers import factorized, is_marker, spelling_free
from svmtree._columns.table import Table, as_text
from svmtree._runtime.arrays import starts_of

ROLES = ("number", "date", "category", "text", "ignored")


@dataclass(frozen=True)
class Column:
    name: str
    role: str
    remark: str = ""  # For the user: why it is ignored, or how much is missing.
    levels: list[str] = field(default_factory=list)  # The categories, or the vocabulary.
    pairs: bool = False  # Whether the vocabulary holds word pairs.
    order: str | None = None  # Of day and month.
    gaps: bool = False  # Whether some training row left it empty.

    def counts(self, table: Table) -> Any:
        """How often each level occurs in each row. What training never saw counts for nothing."""
        distinct, places = factorized(as_text(table.column(self.name)))
        if self.role == "text":
            known = self._places
            hits = [
                [known[t] for t in words.terms(cell, self.pairs) if t in known] for cell in distinct
            ]
        else:
            hits = [self._category(cell) for cell in distinct]
        starts = starts_of([len(each) for each in hits])
        columns = np.fromiter((place for each in hits for place in each), np.int64, starts[-1])
        counts = sp.csr_array(
            (np.ones(columns.size), columns, starts), (len(hits), len(self.levels))
        )
        counts.sum_duplicates()
        return counts[places]

    def _category(self, cell: str) -> list[int]:
        """Another tool may have respelled the cell: 007 as 7, true as True, NA as nothing."""
        place = self._places.get(cell, self._loose_places.get(_loosely(cell)))
        return [] if place is None else [place]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _loose_places(self) -> dict[object, int]:
        return {_loosely(level): place for level, place in reversed(self._places.items())}


def _loosely(cell: str) -> object:
    return "" if is_marker(cell) else spelling_free(cell)
