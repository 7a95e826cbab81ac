"""Find and count the terms of texts. `_tables/terms.py` says what a stream and a term are."""

from typing import NamedTuple

import numpy as np

from svmtree._predict.encode import EMPTY_GAP, may_alarm
from svmtree._predict.plan import FAULT, FLAGS
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper
from svmtree._utils.stages import (
    Bytes,
    Floats,
    Indices,
    Ints,
    Keys,
    ShortIntRows,
    ShortInts,
    Sparse,
    stage,
    unpack,
)

SEPARATOR, LETTER, LONE = range(3)  # What a character is. A lone one is a word by itself.
WORDS, PAIRS, NGRAMS = range(3)  # Which terms a stream gives. Pairs come with the words.
LONGEST_NGRAM = 4  # Characters. Each further length adds a term for every character of a text.
# 2**64 over the golden ratio, which mixes bits well. It is odd, so ONNX can use its inverse.
# Model files hold hashes, so it must never change.
HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
SPACE = ord(" ")

_FEW_TERMS = 12  # So few are quickest sorted by insertion alone.
BUCKETS_PER_TERM = 2  # So that few terms share a bucket, and need insertion.
_FRACTION_BITS = np.uint64(32)  # Of the fixed-point factor from a term to its bucket.
_LONGEST_MARKER = 7  # Characters, of a mark for a gap.


@compiled
def merge_terms(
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
        n_buckets = np.uint64(BUCKETS_PER_TERM * terms.size)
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
def join_words(raw: Array, kinds: Array, offsets: Array, out: Array) -> None:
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
def hash_stretches(codes: Array, offsets: Array, out: Array) -> None:
    for k in range(out.size):
        out[k] = _hash(codes, offsets[k], offsets[k + 1])


@compiled
def hash_words(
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
def hash_ngrams(codes: Array, offsets: Array, hashes: Array, places: Array, ends: Array) -> None:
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
def look_up(hashes: Array, keys: Array, slots: Array, insert: bool, out: Array) -> None:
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


class MakeStream(NamedTuple):
    raw: Indices
    raw_offsets: Ints
    known_kinds: Bytes  # By code point.
    last_kind: int  # For n-grams, no character stands alone.
    kinds: Bytes
    codes: Indices
    offsets: Ints


@stage(MakeStream)
def _make_stream(address: int) -> None:
    own = unpack(address, MakeStream)
    for at in range(own.raw_offsets[-1]):
        own.kinds[at] = min(own.known_kinds[own.raw[at]], own.last_kind)
    for text in range(own.offsets.size):
        own.offsets[text] = own.raw_offsets[text]
    join_words(own.raw, own.kinds, own.offsets, own.codes)


class ListTerms(NamedTuple):
    codes: Indices
    offsets: Ints
    kind: int
    hashes: Keys
    places: ShortIntRows
    ends: Ints


@stage(ListTerms)
def _list_terms(address: int) -> None:
    codes, offsets, kind, hashes, places, ends = unpack(address, ListTerms)
    ends[0] = 0
    if kind == NGRAMS:
        hash_ngrams(codes, offsets, hashes, places, ends)
    else:
        hash_words(codes, offsets, kind, hashes, places, ends)


class CountTerms(NamedTuple):
    hashes: Keys
    keys: Keys  # With `slots`, the vocabulary's table.
    slots: ShortInts
    counts_unknown: int
    terms: ShortInts
    spare: ShortInts
    buckets: Indices
    out: Sparse  # Its offsets are first those of the hashes.
    raw_offsets: Ints
    rates: Floats  # Of empty and of strange texts in training. Without any, nothing is watched.
    surprise: float
    registers: Ints


@stage(CountTerms)
def _count_terms(address: int) -> None:
    own = unpack(address, CountTerms)
    counts, indices, offsets, width = own.out
    terms = own.terms
    look_up(own.hashes[: offsets[-1]], own.keys, own.slots, width < 0, terms)
    n_texts = offsets.size - 1
    if own.rates.size and n_texts > 1:
        n_empty = n_short = n_strange = 0 * n_texts
        for text in range(n_texts):
            n_unknown = 0
            for at in range(offsets[text], offsets[text + 1]):
                n_unknown += terms[at] < 0
            length = own.raw_offsets[text + 1] - own.raw_offsets[text]
            n_empty += length == 0
            n_short += length <= _LONGEST_MARKER
            n_strange += 2 * n_unknown > offsets[text + 1] - offsets[text]
        stops = may_alarm(n_empty, n_texts, own.rates[0], EMPTY_GAP, own.surprise)
        stops |= may_alarm(n_short, n_texts, own.rates[0], 1.0, own.surprise)
        stops |= may_alarm(n_strange, n_texts, own.rates[1], 1.0, own.surprise)
        own.registers[FLAGS] |= FAULT * stops
    is_counted = own.counts_unknown != 0
    for at in range(merge_terms(terms, offsets, width, is_counted, own.spare, own.buckets, counts)):
        indices[at] = terms[at]
