"""Count words, word pairs and character n-grams, in compiled code.

Texts first become a *stream*: the code points of their words, with one space before, between and
after them. Every term is a stretch of that stream, and is found by its 64-bit polynomial hash.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmtree._predict.plan import ALL_ROWS, ONE, ROWS, VALUES, Plan
from svmtree._predict.rows import Slot, make_sparse
from svmtree._predict.terms import (
    BUCKETS_PER_TERM,
    HASH_BASE,
    LETTER,
    LONE,
    LONGEST_NGRAM,
    NGRAMS,
    PAIRS,
    SPACE,
    WORDS,
    CountTerms,
    ListTerms,
    MakeStream,
    hash_ngrams,
    hash_stretches,
    hash_words,
    join_words,
    look_up,
    merge_terms,
)
from svmtree._tables import words
from svmtree._utils.arrays import Array, SparseMatrix, offsets_from_sizes, wrap_csr

__all__ = ["HASH_BASE", "LONGEST_NGRAM", "NGRAMS", "PAIRS", "SPACE", "WORDS"]

UNKNOWN = ""  # In a vocabulary that has it, this term counts all those that it lacks.

_UNCLASSIFIED = 255  # The kind of a code point that has not been met yet.
_BATCH_CHARACTERS = 1 << 18  # It bounds the work arrays, which hold several terms a character.
_OVERLAP = 4096  # Characters, between the pieces of a long text. It spans any term that is real.


class Stream(NamedTuple):
    """Some texts' words. Text k has the code points from `offsets[k]` to `offsets[k + 1]`."""

    codes: Array
    offsets: Array


def _make_streams(texts: Sequence[str], symbols: bool, kind: int) -> Iterator[Stream]:
    """Yield the texts as streams, a batch at a time. For n-grams, no character stands alone."""
    normal = list(map(words.normalize, texts))
    ends = offsets_from_sizes(list(map(len, normal)))
    firsts = np.unique(ends[:-1] // _BATCH_CHARACTERS, return_index=True)[1].tolist()
    for first, last in zip(firsts, [*firsts[1:], len(normal)], strict=False):
        raw = _code_points("".join(normal[first:last]))
        offsets = ends[first : last + 1] - ends[first]
        codes = np.empty(2 * raw.size + offsets.size, np.uint32)
        join_words(raw, _kinds_for(raw, symbols, kind), offsets, codes)
        yield Stream(codes[: offsets[-1]], offsets)


def _kinds_for(codes: Array, symbols: bool, kind: int) -> Array:
    return np.minimum(character_kinds(codes, symbols), LETTER if kind == NGRAMS else LONE)


def character_kinds(codes: Array, symbols: bool) -> Array:
    """Return what `words.classify_characters` says of each code point."""
    known = _known_kinds(symbols)
    kinds = known.take(codes)
    if _UNCLASSIFIED not in kinds.tobytes():
        return kinds
    new = np.unique(codes[kinds == _UNCLASSIFIED])
    known[new] = words.classify_characters("".join(map(chr, new.tolist())), symbols)
    return known[codes]


@cache
def _known_kinds(symbols: bool) -> Array:
    kinds = np.full(0x110000, _UNCLASSIFIED, np.uint8)
    kinds[:128] = words.classify_characters("".join(map(chr, range(128))), symbols)
    return kinds


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).copy()


def _list_terms(stream: Stream, kind: int) -> tuple[Array, Array, Array]:
    """Return every term's hash and place in the stream, and where each text's terms begin."""
    most = stream.codes.size * (LONGEST_NGRAM if kind == NGRAMS else 1)
    hashes = np.empty(most, np.uint64)
    places = np.empty((most, 2), np.int32)
    offsets = np.zeros(stream.offsets.size, np.int64)
    if kind == NGRAMS:
        hash_ngrams(*stream, hashes, places, offsets)
    else:
        hash_words(*stream, kind, hashes, places, offsets)
    return hashes[: offsets[-1]], places, offsets


def collect_terms(texts: Sequence[str], kind: int) -> list[str]:
    """Return the distinct terms of some texts, by hash. So their order tells nothing of them."""
    found: set[str] = set()
    pieces = itertools.chain.from_iterable(map(_cut_text, texts))
    for stream in _make_streams(list(pieces), True, kind):
        hashes, places, _ = _list_terms(stream, kind)
        slots = _make_table(hashes)[1]
        text = stream.codes.tobytes().decode("utf-32-le")
        found.update(
            [text[a:b] for a, b in zip(*places[slots[slots >= 0]].T.tolist(), strict=True)]
        )
    listed = list(found)
    return [listed[k] for k in hash_strings(listed).argsort().tolist()]


def drop_single_pairs(vocabulary: list[str], texts: Sequence[str]) -> list[str]:
    """Return the vocabulary without the word pairs that only one of the texts has."""
    counts = TermCounter(hash_strings(vocabulary), PAIRS, True).count(texts)
    uses = np.bincount(counts.indices, minlength=len(vocabulary)).tolist()
    return [term for term, n in zip(vocabulary, uses, strict=True) if n > 1 or " " not in term]


def _cut_text(text: str) -> Iterator[str]:
    """Yield a text in overlapping pieces, or whole if it is short."""
    for start in range(0, max(1, len(text) - _OVERLAP), _BATCH_CHARACTERS):
        yield text[start : start + _BATCH_CHARACTERS + _OVERLAP]


def hash_string(string: str) -> int:
    """Return what `hash_strings` does, for one."""
    base = int(HASH_BASE)
    total = 0
    for character in string:
        total = (total * base + ord(character)) & 0xFFFF_FFFF_FFFF_FFFF
    return total


def hash_strings(strings: Sequence[str]) -> Array:
    """Return the hash that each string has as a term, shape (len(strings),)."""
    hashes = np.empty(len(strings), np.uint64)
    offsets = offsets_from_sizes(list(map(len, strings)))
    hash_stretches(_code_points("".join(strings)), offsets, hashes)
    return hashes


def _make_table(hashes: Array) -> tuple[Array, Array]:
    """Return an open-addressing table: each slot's hash, and its first place in `hashes` or -1."""
    size = 2 << (hashes.size + hashes.size // 4).bit_length()
    keys = np.zeros(size, np.uint64)
    slots = np.full(size, -1, np.int32)
    look_up(hashes, keys, slots, True, np.empty(hashes.size, np.int32))
    return keys, slots


class TermCounter:
    """Counts the terms of a fixed vocabulary."""

    def __init__(self, hashes: Array, kind: int, symbols: bool) -> None:
        self._table = _make_table(hashes)
        self._kind = kind
        self._symbols = symbols
        self._width = hashes.size
        self._counts_unknown = hashes[0] == hash_string(UNKNOWN)

    def count(self, texts: Sequence[str]) -> SparseMatrix:
        """Return how often each term occurs in each text, shape (n_texts, n_terms)."""
        if max(map(len, texts)) <= _BATCH_CHARACTERS:
            return self._count_short(texts)
        parts: list[SparseMatrix] = []
        for is_long, run in itertools.groupby(texts, lambda text: len(text) > _BATCH_CHARACTERS):
            own = list(run)
            if is_long:
                parts += map(self._count_long, own)
            else:
                parts.append(self._count_short(own))
        return sp.vstack(parts, "csr")

    def lay_out(self, plan: Plan, raw: Slot, offsets: Slot, rates: Array, surprise: float) -> Slot:
        """Return the counts of normalised texts, whose characters `character_kinds` has met."""
        is_ngrams = self._kind == NGRAMS
        # Only a character that stands alone gains a space.
        length = (1 if is_ngrams else 2) * VALUES + 2 * ALL_ROWS
        most = length * (LONGEST_NGRAM if is_ngrams else 1)
        out = make_sparse(plan, most, self._width)
        with plan.borrowing():
            stream = plan.space("u4", length), plan.space("i8", ROWS + ONE)
            kinds = _known_kinds(self._symbols), LETTER if is_ngrams else LONE
            plan.add(MakeStream(raw, offsets, *kinds, plan.space("u1", VALUES), *stream))
            hashes = plan.space("u8", most)
            plan.add(ListTerms(*stream, self._kind, hashes, plan.space("i4", most, 2), out.offsets))
            room = [plan.space("i4", most), plan.space("i4", most)]
            room.append(plan.space("u4", BUCKETS_PER_TERM * most))
            fields = (hashes, *self._table, self._counts_unknown, *room, out, offsets)
            plan.add(CountTerms(*fields, rates, surprise, plan.registers))  # type: ignore[arg-type,call-arg]
        return out

    def _count_short(self, texts: Sequence[str]) -> SparseMatrix:
        parts = list(map(self._count_stream, _make_streams(texts, self._symbols, self._kind)))
        return sp.vstack(parts, "csr") if len(parts) > 1 else parts[0]

    def _count_long(self, text: str) -> SparseMatrix:
        """Add up the pieces and take away their overlaps. The words that were cut then cancel."""
        total = np.zeros((1, self._width))
        for k, piece in enumerate(_cut_text(text)):
            total += self._count_short([piece]).toarray()
            if k:
                total -= self._count_short([piece[:_OVERLAP]]).toarray()
        return sp.csr_array(np.maximum(total, 0))

    def _count_stream(self, stream: Stream) -> SparseMatrix:
        terms, counts, offsets = self._count_terms(stream)
        return wrap_csr(counts, terms, offsets.astype(np.int32), self._width)

    def _count_terms(self, stream: Stream) -> tuple[Array, Array, Array]:
        hashes, _, offsets = _list_terms(stream, self._kind)
        terms = np.empty(hashes.size, np.int32)
        look_up(hashes, *self._table, False, terms)
        counts = np.empty(hashes.size)
        spare = np.empty(hashes.size, np.int32)
        buckets = np.empty(BUCKETS_PER_TERM * hashes.size, np.uint32)
        size = merge_terms(
            terms, offsets, self._width, self._counts_unknown, spare, buckets, counts
        )
        return terms[:size], counts[:size], offsets
