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

from svmtree._tables import words
from svmtree._tables.words import LETTER, LONE, SEPARATOR
from svmtree._utils.arrays import Array, SparseMatrix, offsets_from_sizes, wrap_csr
from svmtree._utils.jit import compiled, helper

WORDS, PAIRS, NGRAMS = range(3)  # Which terms a stream gives. Pairs come with the words.
UNKNOWN = ""  # In a vocabulary that has it, this term counts all those that it lacks.
LONGEST_NGRAM = 4  # Characters. Each further length adds a term for every character of a text.
# 2**64 over the golden ratio, which mixes bits well. It is odd, so ONNX can use its inverse.
# Model files hold hashes, so it must never change.
HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
SPACE = ord(" ")

_UNCLASSIFIED = 255  # The kind of a code point that has not been met yet.
_FEW_TERMS = 12  # So few are quickest sorted by insertion alone.
_BUCKETS_PER_TERM = 2  # So that few terms share a bucket, and need insertion.
_FRACTION_BITS = np.uint64(32)  # Of the fixed-point factor from a term to its bucket.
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
        _join_words(raw, _kinds_for(raw, symbols, kind), offsets, codes)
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
    return np.full(0x110000, _UNCLASSIFIED, np.uint8)


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).copy()


def _list_terms(stream: Stream, kind: int) -> tuple[Array, Array, Array]:
    """Return every term's hash and place in the stream, and where each text's terms begin."""
    most = stream.codes.size * (LONGEST_NGRAM if kind == NGRAMS else 1)
    hashes = np.empty(most, np.uint64)
    places = np.empty((most, 2), np.int32)
    offsets = np.zeros(stream.offsets.size, np.int64)
    if kind == NGRAMS:
        _hash_ngrams(*stream, hashes, places, offsets)
    else:
        _hash_words(*stream, kind, hashes, places, offsets)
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
    _hash_stretches(_code_points("".join(strings)), offsets, hashes)
    return hashes


def _make_table(hashes: Array) -> tuple[Array, Array]:
    """Return an open-addressing table: each slot's hash, and its first place in `hashes` or -1."""
    size = 2 << (hashes.size + hashes.size // 4).bit_length()
    keys = np.zeros(size, np.uint64)
    slots = np.full(size, -1, np.int32)
    _look_up(hashes, keys, slots, True, np.empty(hashes.size, np.int32))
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

    def count_one(self, text: str) -> tuple[Array, Array, Array]:
        """Return one short text's terms in order, their counts, and the offsets of that one row."""
        raw = _code_points(words.normalize(text))
        offsets = np.array([0, raw.size])
        codes = np.empty(2 * raw.size + 2, np.uint32)
        _join_words(raw, _kinds_for(raw, self._symbols, self._kind), offsets, codes)
        return self._count_terms(Stream(codes, offsets))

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
        _look_up(hashes, *self._table, False, terms)
        counts = np.empty(hashes.size)
        spare = np.empty(hashes.size, np.int32)
        buckets = np.empty(_BUCKETS_PER_TERM * hashes.size, np.uint32)
        size = _merge_terms(
            terms, offsets, self._width, self._counts_unknown, spare, buckets, counts
        )
        return terms[:size], counts[:size], offsets


@compiled
def _merge_terms(
    terms: Array,
    offsets: Array,
    width: int,
    counts_unknown: bool,
    spare: Array,
    buckets: Array,
    counts: Array,
) -> int:
    """Sort each text's terms, count the equal ones, and return how many are left. -1 is unknown."""
    size = np.uint64(0)
    start = 0
    for text in range(1, offsets.size):
        own = terms[start : offsets[text]]
        _sort_terms(own, width, spare, buckets)
        previous = -1
        count = 0
        for found in own:
            if found < 0 and not counts_unknown:
                continue
            term = max(found, 0)
            # Repeats come at random, so arithmetic is much quicker here than a branch.
            size += np.uint64(term != previous)
            count = count * (term == previous) + 1
            terms[size - np.uint64(1)] = term
            counts[size - np.uint64(1)] = count
            previous = term
        start = offsets[text]
        offsets[text] = size
    return int(size)


@helper
def _sort_terms(terms: Array, width: int, spare: Array, buckets: Array) -> None:
    """Terms are numbered by hash, so they spread evenly, and buckets leave little to insertion."""
    if terms.size > _FEW_TERMS:
        n_buckets = np.uint64(_BUCKETS_PER_TERM * terms.size)
        scale = (n_buckets << _FRACTION_BITS) // np.uint64(width + 1)
        for bucket in range(n_buckets):
            buckets[bucket] = 0
        for k in range(terms.size):
            spare[k] = terms[k]
            buckets[np.uint64(terms[k] + 1) * scale >> _FRACTION_BITS] += 1
        total = 0
        for bucket in range(n_buckets):
            size = buckets[bucket]
            buckets[bucket] = total
            total += size
        for term in spare[: terms.size]:
            own = np.uint64(term + 1) * scale >> _FRACTION_BITS
            terms[buckets[own]] = term
            buckets[own] += 1
    one = np.uint64(1)
    for k in range(1, terms.size):
        term = terms[k]
        at = np.uint64(k)
        while at and terms[at - one] > term:
            terms[at] = terms[at - one]
            at -= one
        terms[at] = term


@compiled
def _join_words(raw: Array, kinds: Array, offsets: Array, out: Array) -> None:
    """Write each text's stream to `out`, and change `offsets` to match."""
    count = start = 0
    for text in range(1, offsets.size):
        out[count] = SPACE
        count += 1
        for at in range(start, offsets[text]):
            if kinds[at] != LETTER and out[count - 1] != SPACE:
                out[count] = SPACE
                count += 1
            if kinds[at] != SEPARATOR:
                out[count] = raw[at]
                count += 1
                if kinds[at] == LONE or at + 1 == offsets[text]:
                    out[count] = SPACE
                    count += 1
        start = offsets[text]
        offsets[text] = count


@helper
def _hash(codes: Array, start: int, stop: int) -> np.uint64:
    total = np.uint64(0)
    for at in range(start, stop):
        total = total * HASH_BASE + np.uint64(codes[at])
    return total


@compiled
def _hash_stretches(codes: Array, offsets: Array, out: Array) -> None:
    for k in range(out.size):
        out[k] = _hash(codes, offsets[k], offsets[k + 1])


@compiled
def _hash_words(
    codes: Array, offsets: Array, kind: int, hashes: Array, places: Array, ends: Array
) -> None:
    """List the words, and for `PAIRS` each with the one before it."""
    count = 0
    for text in range(offsets.size - 1):
        before = start = offsets[text] + 1
        for stop in range(start, offsets[text + 1]):
            if codes[stop] == SPACE:
                places[count, 0] = start
                places[count, 1] = stop
                count += 1
                if kind == PAIRS and before < start:
                    places[count, 0] = before
                    places[count, 1] = stop
                    count += 1
                before = start
                start = stop + 1
        ends[text + 1] = count
    for k in range(count):
        hashes[k] = _hash(codes, places[k, 0], places[k, 1])


@compiled
def _hash_ngrams(codes: Array, offsets: Array, hashes: Array, places: Array, ends: Array) -> None:
    """List the runs of characters. Each hash follows from that of the next shorter run."""
    count = np.uint64(0)
    for text in range(offsets.size - 1):
        own = codes[offsets[text] : offsets[text + 1]]
        for last in range(1, own.size):
            total = np.uint64(0)
            power = np.uint64(1)
            for back in range(LONGEST_NGRAM):
                if back > last:
                    break
                code = own[np.uint64(last - back)]
                total += power * np.uint64(code)
                power *= HASH_BASE
                hashes[count] = total
                places[count, 0] = offsets[text] + last - back
                places[count, 1] = offsets[text] + last + 1
                count += np.uint64((back > 0) | (code != SPACE))  # A space alone is no term.
        ends[text + 1] = count


@compiled
def _look_up(hashes: Array, keys: Array, slots: Array, insert: bool, out: Array) -> None:
    """Write each hash's entry in the table to `out`, or -1. With `insert`, add the new ones."""
    mask = slots.size - 1
    for k in range(hashes.size):
        at = np.int64(hashes[k] * HASH_BASE >> np.uint64(32)) & mask
        while slots[at] >= 0 and keys[at] != hashes[k]:
            at = (at + 1) & mask
        if insert and slots[at] < 0:
            keys[at] = hashes[k]
            slots[at] = k
        out[k] = slots[at]
