"""What one column is taken for, and the features that it gives before any scaling."""

import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Self, cast

import numpy as np
import scipy.sparse as sp

from svmtree._tables import terms
from svmtree._tables.dates import ORDERS
from svmtree._tables.numbers import category_key, is_marker
from svmtree._tables.table import Table
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, SparseMatrix, offsets_from_sizes
from svmtree._utils.fields import Fields, require
from svmtree._utils.limits import LONGEST_LINE

ROLES = ("number", "date", "category", "text", "ignored")
HIDDEN = "\0"  # Stands for a rare term or category, of which only a hash is kept.
_FRACTION = re.compile(r"-?\d{1,20}\.\d{1,30}(e-\d\d)?", re.ASCII)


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
    mark: str | None = None  # Of decimals, where training showed one.
    # For each vocabulary, the hashes of the entries that stand there as `HIDDEN`.
    hashes: tuple[Array, ...] = field(default=(), compare=False)
    alphabet: str = ""  # The characters of the hidden categories, and the length of the longest.
    longest: int = 0

    @property
    def vocabularies(self) -> list[list[str]]:
        """The levels, and then any n-grams. Each makes one block of features."""
        return [self.levels, self.ngrams] if self.ngrams else [self.levels]

    def count_levels(self, table: Table) -> list[SparseMatrix]:
        """Return each vocabulary's counts in each row, shape (n_samples, len(vocabulary))."""
        distinct, places = table.distinct(self.name)
        if self.role == "text":
            counts = [counter.count(distinct) for counter in self.counters]
            return counts if len(distinct) == places.size else [each[places] for each in counts]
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
            "mark": self.mark,
            "hidden": [{"hashes": each} for each in self.hashes],
            "alphabet": self.alphabet,
            "longest": self.longest,
        }

    @classmethod
    def deserialize(cls, fields: Fields) -> Self:
        name, remark = (fields.value(key, str) for key in ("name", "remark"))
        role = fields.choice("role", ROLES)
        levels = fields.strings("levels")
        require(levels or role not in ("category", "text"), "levels")
        order = fields.choice("order", ORDERS) if fields.has("order") else None
        pairs, gaps, symbols = (fields.value(key, bool) for key in ("pairs", "gaps", "symbols"))
        per_second = fields.number("per_second", 1)
        ngrams = fields.strings("ngrams") if role == "text" and fields.has("ngrams") else []
        column = cls(name, role, remark, levels, pairs, order, gaps, symbols, per_second, ngrams)
        mark = fields.choice("mark", (".", ",")) if fields.has("mark") else None
        entries = fields.sections("hidden") if fields.has("hidden") else []
        if not entries:
            return replace(column, mark=mark)
        require(len(entries) == len(column.vocabularies), "hashes")
        forms = (2,) if role == "category" else ()
        hashes = tuple(
            entry.array("hashes", np.uint64, vocabulary.count(HIDDEN), *forms)
            for entry, vocabulary in zip(entries, column.vocabularies, strict=True)
        )
        alphabet = fields.value("alphabet", str)
        longest = fields.whole("longest", 0, LONGEST_LINE)
        return replace(column, mark=mark, hashes=hashes, alphabet=alphabet, longest=longest)

    def hide(self, rare: list[Array]) -> Self:
        """Return the column with only hashes of the entries that `rare` marks in each vocabulary.

        A category gets two: of its spelling in any case, and of `category_key`.
        """
        shown = []
        hidden = []
        for vocabulary, marks in zip(self.vocabularies, rare, strict=True):
            entries = np.array(vocabulary, object)
            marks = (marks | (entries == HIDDEN)) & (entries != terms.UNKNOWN)
            if self.role == "category":
                marks &= ~np.array(list(map(is_marker, vocabulary)))
            hidden.append(entries[marks].tolist())
            entries[marks] = HIDDEN
            shown.append(entries.tolist())
        if self.role == "text":
            hashes = tuple(map(terms.hash_strings, hidden))
            return replace(
                self, levels=shown[0], ngrams=shown[-1] if self.ngrams else [], hashes=hashes
            )
        folded = list(map(fold_case, hidden[0]))
        both = np.column_stack([terms.hash_strings(folded), _hash_keys(hidden[0])])
        alphabet = "".join(sorted(set("".join(folded))))
        longest = max(map(len, folded), default=0)
        return replace(self, levels=shown[0], hashes=(both,), alphabet=alphabet, longest=longest)

    @cached_property
    def term_hashes(self) -> list[Array]:
        """The hash of every entry, in each vocabulary of a text column."""
        found = list(map(terms.hash_strings, self.vocabularies))
        for hashes, hidden in zip(found, self.hashes, strict=False):
            # `HIDDEN` hashes to 0, as does the unknown term, which comes before them all.
            zeros = np.flatnonzero(hashes == 0)
            hashes[zeros[zeros.size - hidden.size :]] = hidden
        return found

    def knows(self, level: str) -> bool:
        """Whether training saw the category or word, in any spelling."""
        if self.role == "category":
            return bool(self.find_category(level))
        return level in self._places or terms.hash_string(level) in self._hidden_places

    def find_category(self, cell: str) -> list[int]:
        """Return the cell's level in a list, which is empty if training never saw it."""
        place = self._find_place(cell)
        if place is None and _FRACTION.fullmatch(cell):
            place = self._find_place(_respell_single(cell))
        return [] if place is None else [place]

    def _find_place(self, cell: str) -> int | None:
        place = self._places.get(cell)
        if place is None:
            place = self._loose_places.get(category_key(cell))
        if place is None and self._hidden_places:
            place = self._hidden_places.get(terms.hash_string(_spell_key(cell)))
        return place

    @property
    def hidden_levels(self) -> list[int]:
        """The places of the levels of which only hashes are kept."""
        if self.hashes:
            return [k for k, level in enumerate(self.levels) if level == HIDDEN]
        return []

    @property
    def term_kinds(self) -> list[int]:
        """What each of a text column's `vocabularies` holds."""
        kinds = [terms.PAIRS if self.pairs else terms.WORDS]
        if self.ngrams:
            kinds.append(terms.NGRAMS)
        return kinds

    @cached_property
    def counters(self) -> list[terms.TermCounter]:
        pairs = zip(self.term_hashes, self.term_kinds, strict=True)
        return [terms.TermCounter(hashes, kind, self.symbols) for hashes, kind in pairs]

    @cached_property
    def _places(self) -> dict[str, int]:
        hidden = HIDDEN if self.hashes else None
        return {level: place for place, level in enumerate(self.levels) if level != hidden}

    @cached_property
    def _loose_places(self) -> dict[object, int]:
        # Reversed, so that the first of several spellings wins.
        return {category_key(level): place for level, place in reversed(self._places.items())}

    @cached_property
    def _hidden_places(self) -> dict[int, int]:
        if not self.hashes:
            return {}
        hashes = self.hashes[0] if self.role == "text" else self.hashes[0][:, 1]
        return dict(zip(hashes.tolist(), self.hidden_levels, strict=True))


def fold_case(text: str) -> str:
    """Return the text in lower case and with plain spaces, a character for a character."""
    if text.isascii():
        return text.lower()
    return "".join(character.lower()[0] for character in text).replace("\u00a0", " ")


def _respell_single(cell: str) -> str:
    """A float32 is 0.1 in an array, and 0.10000000149011612 in Python. Return the other form."""
    single = np.float32(cell)
    if float(single) == float(cell):
        return str(single)
    return repr(float(single)) if str(single) == cell else cell


def _spell_key(cell: str) -> str:
    """Return a text that is equal for two cells if their `category_key` is."""
    key = category_key(cell)
    if isinstance(key, str):
        return key
    sign, digits, exponent = Decimal(cast(Decimal, key)).as_tuple()
    spelled = "".join(map(str, digits))
    short = spelled.rstrip("0")
    if short:
        return f"{sign} {short} {int(exponent) + len(spelled) - len(short)}"
    return "0"


def _hash_keys(cells: list[str]) -> Array:
    return terms.hash_strings(list(map(_spell_key, cells)))
