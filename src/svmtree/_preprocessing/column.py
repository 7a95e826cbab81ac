"""What one column is taken for, and the features that it gives before any scaling."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from svmtree._preprocessing import terms
from svmtree._preprocessing.cells import as_text, factorize
from svmtree._preprocessing.dates import ORDERS
from svmtree._preprocessing.numbers import category_key
from svmtree._preprocessing.table import Table
from svmtree._utils.archive import Content
from svmtree._utils.arrays import SparseMatrix, offsets_from_sizes
from svmtree._utils.fields import Fields, require

ROLES = ("number", "date", "category", "text", "ignored")


@dataclass(frozen=True)
class Column:
    """A training column's name and role, and what it takes to read the column again."""

    name: str
    role: str
    remark: str = ""  # For the user: why it is ignored, or how much is missing.
    levels: list[str] = field(default_factory=list)  # The categories, or the vocabulary.
    pairs: bool = False  # Whether the vocabulary holds word pairs.
    order: str | None = None  # Of day and month.
    gaps: bool = False  # Whether some training row left it empty.
    symbols: bool = True  # Whether emoji and signs are words.
    per_second: float = 1.0  # What a typed duration of one second counts as.
    ngrams: list[str] = field(default_factory=list)  # Of characters, in a column of short texts.

    @property
    def vocabularies(self) -> list[list[str]]:
        """The levels, and then any n-grams. Each makes one block of features."""
        return [self.levels, self.ngrams] if self.ngrams else [self.levels]

    def count_levels(self, table: Table) -> list[SparseMatrix]:
        """Return each vocabulary's counts in each row, shape (n_samples, len(vocabulary))."""
        if self.role == "text":
            texts = as_text(table.column(self.name)).tolist()
            return [counter.count(texts) for counter in self._counters]
        distinct, places = factorize(table.column(self.name))
        hits = [self.find_category(cell) for cell in distinct]
        offsets = offsets_from_sizes([len(each) for each in hits])
        columns = np.fromiter((place for each in hits for place in each), np.int64, offsets[-1])
        flags = sp.csr_array(
            (np.ones(columns.size), columns, offsets), (len(hits), len(self.levels))
        )
        return [flags[places]]

    def serialize(self) -> Content:
        return {
            "name": self.name,
            "role": self.role,
            "remark": self.remark,
            "levels": self.levels,
            "pairs": self.pairs,
            "order": self.order,
            "gaps": self.gaps,
            "symbols": self.symbols,
            "per_second": self.per_second,
            "ngrams": self.ngrams,
        }

    @classmethod
    def deserialize(cls, fields: Fields) -> Self:
        name, remark = (fields.value(key, str) for key in ("name", "remark"))
        role, levels = fields.choice("role", ROLES), fields.strings("levels")
        require(levels or role not in ("category", "text"), "levels")
        order = fields.choice("order", ORDERS) if fields.has("order") else None
        pairs, gaps, symbols = (fields.value(key, bool) for key in ("pairs", "gaps", "symbols"))
        per_second = fields.number("per_second", 1)
        ngrams = fields.strings("ngrams") if role == "text" and fields.has("ngrams") else []
        return cls(name, role, remark, levels, pairs, order, gaps, symbols, per_second, ngrams)

    def knows(self, level: str) -> bool:
        """Whether training saw the category or word, in any spelling."""
        return level in self._places or (
            self.role == "category" and bool(self.find_category(level))
        )

    def find_category(self, cell: str) -> list[int]:
        """Return the cell's level in a list, which is empty if training never saw it."""
        if (place := self._places.get(cell)) is None:
            place = self._loose_places.get(category_key(cell))
        return [] if place is None else [place]

    @property
    def term_kinds(self) -> list[int]:
        """What each of a text column's `vocabularies` holds."""
        return [terms.PAIRS if self.pairs else terms.WORDS, *[terms.NGRAMS] * bool(self.ngrams)]

    @cached_property
    def _counters(self) -> list[terms.TermCounter]:
        return list(map(terms.TermCounter, self.vocabularies, self.term_kinds, [self.symbols] * 2))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _loose_places(self) -> dict[object, int]:
        return {category_key(level): place for level, place in reversed(self._places.items())}
