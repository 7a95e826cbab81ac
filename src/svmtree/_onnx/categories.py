"""The part of the graph that finds a cell's category, in any case and without naming rare ones.

No standard operator hashes a string, or gives its characters. So each bit of each character's
place in an alphabet is asked for by a regular expression, and the hash is worked out from those.
"""

import functools
import sys
import unicodedata
from collections import defaultdict

import numpy as np

from svmtree._tables import terms
from svmtree._tables.column import HIDDEN, Column, fold_case
from svmtree._tables.numbers import MARKERS
from svmtree._utils.onnx_graph import Tensor, count_up, sum_into

SPACE = r"[\s\x0b\x1c-\x1f\x85\p{Z}]"  # What Python strips.
_NO_LEVEL = -2  # For a gap, where training had none. A spelling that is not listed gives -1.
_LONGEST = 200  # Characters. Each takes about seven operators.


def flag_category(column: Column, cells: Tensor) -> Tensor:
    """Return a flag for each level, shape (n_samples, n_levels). An unseen cell has none."""
    readable = {level: k for k, level in enumerate(column.levels) if level != HIDDEN}
    spellings = _list_spellings(column, list(readable))
    usual = {"": spellings.get("", _NO_LEVEL)} | readable
    exact = _look_up(cells, keys_strings=list(usual), values_int64s=list(usual.values()))
    longest = max(column.longest, *map(len, spellings), 1)
    if longest > _LONGEST:
        raise ValueError(
            f"Column {column.name!r} has a category of more than {_LONGEST} characters, which "
            "ONNX cannot match. Train with that column as text."
        )
    hashes = terms.hash_strings(list(spellings)).view(np.int64).tolist()
    table = dict(zip(hashes, spellings.values(), strict=True))
    if column.hashes:
        hidden = column.hashes[0][:, 0].view(np.int64).tolist()
        table |= dict(zip(hidden, column.hidden_levels, strict=True))
    alphabet = sorted({*column.alphabet, *"".join(spellings), "0"})

    def match_loosely() -> Tensor:
        found, valid = _hash_cells(cells, alphabet, longest)
        loose = _look_up(found, keys_int64s=list(table), values_int64s=list(table.values()))
        return (exact >= 0).where(exact, valid.where(loose, -1))

    # That takes hundreds of operators, and most requests spell every category as training did.
    places = cells.graph.if_any(exact.equals(-1), match_loosely, exact)
    ones = (places >= 0).cast(np.float64)
    rows = count_up(cells.length())
    return sum_into(cells.length(), len(column.levels), rows, places.op("Max", 0), ones)


def _look_up(keys: Tensor, **table: list) -> Tensor:
    if not table["values_int64s"]:  # ONNX takes no empty table.
        return count_up(keys.length()) * 0 - 1
    return keys.op("LabelEncoder", domain="ai.onnx.ml", default_int64=-1, **table)


def _list_spellings(column: Column, levels: list[str]) -> dict[str, int]:
    """Return the usual spellings of the readable levels, in lower case, each with its place."""
    spellings = {*levels, *MARKERS, "true", "false", "0", "1"}
    spellings.update(unicodedata.normalize("NFD", level) for level in levels)
    spellings.update(level.upper() for level in levels)
    for digits in filter(str.isdecimal, [*levels, "0", "1"]):
        spellings.update([digits.lstrip("0") or "0", f"{digits}.0"])
    found = {text: column.find_category(text) for text in sorted(map(fold_case, spellings))}
    return {text: places[0] for text, places in found.items() if places}


def _hash_cells(cells: Tensor, alphabet: list[str], longest: int) -> tuple[Tensor, Tensor]:
    """Return `hash_strings` of the stripped cells in lower case, and whether that could be done."""
    codes = np.array([0, *map(ord, alphabet)])
    base = np.array([terms.HASH_BASE]).view(np.int64)
    by_bit = [
        [character for k, character in enumerate(alphabet, 1) if k >> bit & 1]
        for bit in range(len(alphabet).bit_length())
    ]
    solid = f"[^{SPACE[1:]}"
    total = count_up(cells.length()) * 0
    for position in range(longest):
        before = f"{solid}.{{{position - 1}}}" if position else ""
        place = total * 0
        for bit, characters in enumerate(by_bit):
            rest = _match_character(characters, may_be_space=position > 0)
            has_bit = cells.op("RegexFullMatch", pattern=f"(?s){SPACE}*{before}{rest}")
            place += has_bit.cast(np.int64) * (1 << bit)
        total = (place >= 1).where(total * base + cells.graph.op("Gather", codes, place), total)
    within = f"{SPACE}*{_spell_class(alphabet)}{{0,{longest}}}{SPACE}*"
    return total, cells.op("RegexFullMatch", pattern=within)


def _match_character(characters: list[str], may_be_space: bool) -> str:
    """Return a pattern for one of the characters and all after it. Outer spaces do not count."""
    spaces = [each for each in characters if each.isspace() and may_be_space]
    others = [each for each in characters if not each.isspace()]
    options = [f"{_spell_class(others)}.*"] if others else []
    if spaces:
        options.append(f"{_spell_class(spaces)}.*[^{SPACE[1:]}.*")
    if options:
        return f"(?:{'|'.join(options)})"
    return r"[^\x00-\x{10ffff}]"


def _spell_class(characters: list[str]) -> str:
    """Return a character class that holds each of the characters in every case."""
    cases = _list_other_cases()
    every = (each for character in characters for each in (character, *cases.get(character, ())))
    return "[" + "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in every) + "]"


@functools.cache
def _list_other_cases() -> dict[str, list[str]]:
    cases = defaultdict(list)
    for character in map(chr, range(sys.maxunicode + 1)):
        if character.lower() != character or character == "\u00a0":
            cases[fold_case(character)].append(character)
    return cases
