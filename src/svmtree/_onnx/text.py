"""The part of the graph that finds a text's terms: `_tables/terms.py`, written in tensors.

No standard operator splits a string into characters, so a text comes in as its code points.
"""

import numpy as np

from svmtree._predict.terms import LETTER
from svmtree._tables import terms
from svmtree._tables.column import Column
from svmtree._tables.sentence_encoder import POOLED_OUTPUT, SentenceEncoder
from svmtree._utils.arrays import Array
from svmtree._utils.onnx_graph import Tensor, count_up

_BASE = int(terms.HASH_BASE)
_DIGIT = 1024  # A power is the product of three, one for each digit of its exponent in this base.


def list_terms(column: Column, codes: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return, for each of the column's vocabularies, the row and the term of each occurrence."""
    codes = codes.cast(np.int64).op("Pad", [0, 1, 0, 1])
    kinds = _classify(codes, column.symbols)
    found = []
    for known, kind in zip(column.term_hashes, column.term_kinds, strict=True):
        stream, rows = _make_stream(
            codes, kinds.op("Min", LETTER) if kind == terms.NGRAMS else kinds
        )
        if kind == terms.NGRAMS:
            parts = _hash_ngrams(stream, rows)
        else:
            parts = _hash_words(stream, rows, kind == terms.PAIRS)
        hashes, rows = (
            codes.graph.op("Concat", *each, axis=0) for each in zip(*parts, strict=True)
        )
        keys = known.view(np.int64).tolist()
        table = {"keys_int64s": keys, "values_int64s": range(len(keys)), "default_int64": -1}
        places = hashes.op("LabelEncoder", domain="ai.onnx.ml", **table)
        # A term that is not found has place -1, and counts only for a leading unknown term.
        counted = places >= (-1 if known[0] == terms.hash_string(terms.UNKNOWN) else 0)
        found.append((rows.keep(counted), places.op("Max", 0).keep(counted)))
    return found


def _classify(codes: Tensor, symbols: bool) -> Tensor:
    """Return each character's kind, from a table of the runs of code points of one kind."""
    kinds = terms.character_kinds(np.arange(0x110000), symbols).astype(np.int64)
    starts = np.flatnonzero(np.diff(kinds, prepend=-1))
    runs = codes.cast(np.float64).reshape(-1, 1).locate(starts[None].astype(float))
    return codes.graph.op("Gather", kinds[starts], runs).op("Reshape", codes.op("Shape"))


def _make_stream(codes: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
    """Return all rows' streams as one, and the row of each code point.

    Every character offers a space and then itself, and a mask picks from those.
    """
    before = kinds.cut(0, -1, 1).op("Pad", [0, 1, 0, 0], 2)  # As if a word had just ended.
    spaced = (before >= 1) & (before.equals(LETTER) & kinds.equals(LETTER)).op("Not")

    def interleave(first: Tensor, second: Tensor) -> Tensor:
        return first.op("Unsqueeze", [2]).op("Concat", second.op("Unsqueeze", [2]), axis=2)

    kept = interleave(spaced, kinds >= 1)
    rows = codes * 0 + count_up(codes.length()).reshape(-1, 1)
    return interleave(codes * 0 + terms.SPACE, codes).keep(kept), interleave(rows, rows).keep(kept)


def _hash_ngrams(stream: Tensor, rows: Tensor) -> list[tuple[Tensor, Tensor]]:
    hashes = stream
    valid = stream.equals(terms.SPACE).op("Not")
    found = []
    for length in range(1, terms.LONGEST_NGRAM + 1):
        found.append((hashes.keep(valid), rows.cut(length - 1).keep(valid)))
        hashes = hashes.cut(0, -1) * _wrap([_BASE]) + stream.cut(length)
        valid = rows.cut(length).equals(rows.cut(0, -length))
    return found


def _hash_words(stream: Tensor, rows: Tensor, pairs: bool) -> list[tuple[Tensor, Tensor]]:
    """A stretch's hash is a difference of running sums, since the base has an inverse."""
    sums = (stream * _power(pow(_BASE, -1, 2**64), count_up(stream.length()))).op("CumSum", 0)
    spaces = stream.equals(terms.SPACE).op("NonZero").reshape(-1)
    found = []
    for n_words in (1, 2) if pairs else (1,):
        before = spaces.cut(0, -n_words)
        last = spaces.cut(n_words) - 1
        valid = rows.take(before).equals(rows.take(last + 1))
        hashes = (sums.take(last) - sums.take(before)) * _power(_BASE, last)
        found.append((hashes.keep(valid), rows.take(before).keep(valid)))
    return found


def _power(base: int, exponents: Tensor) -> Tensor:
    factors = []
    for unit in (1, _DIGIT, _DIGIT**2):
        table = _wrap([pow(base, unit * k, 2**64) for k in range(_DIGIT)])
        factors.append(exponents.graph.op("Gather", table, (exponents / unit).op("Mod", _DIGIT)))
    return factors[0] * factors[1] * factors[2]


def _wrap(values: list[int]) -> Array:
    """Return unsigned numbers as the signed ones that wrap around in the same way."""
    return np.array(values, np.uint64).view(np.int64)


def embed_tokens(encoder: SentenceEncoder, tokens: Tensor) -> Tensor:
    """Return the sentence vectors of token numbers that are padded with -1."""
    tokens.graph.expect(256 * encoder.width)
    if encoder.mixes_rows:
        tokens.graph.one_row_at_a_time()
        length = (tokens >= 0).cast(np.int64).sum().op("Max", 1).reshape(1)
        tokens = tokens.op("Slice", [0], length, [1])  # Padding would be mixed in too.
    mask = tokens >= 0
    ids = tokens.op("Max", 0)
    given = {"input_ids": ids, "attention_mask": mask.cast(np.int64), "token_type_ids": ids * 0}
    found = tokens.graph.include(encoder.graph.tobytes(), given, encoder.output_name).cast(
        np.float64
    )
    if encoder.output_name != POOLED_OUTPUT:
        weights = mask.cast(np.float64)
        if encoder.pooling in ("cls", "lasttoken"):
            # Only the first real token counts, from the front or from the back.
            ranks = weights.op("CumSum", 1, reverse=int(encoder.pooling != "cls"))
            weights = weights * ranks.equals(1.0).cast(np.float64)
        weights = weights.op("Unsqueeze", [2])
        if encoder.pooling == "max":
            found = (found + (weights - 1.0) * 1e9).max()
        else:
            found = (found * weights).sum()
    found = found.op("Flatten") * mask.cast(np.float64).max()
    return found / (found * found).sum().op("Sqrt").op("Max", 1e-12)
