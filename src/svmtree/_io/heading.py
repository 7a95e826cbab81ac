"""Tell what the first rows of a grid are: a title, the columns' names, or data."""

import itertools
import re
from collections import Counter

import numpy as np

from svmtree._io.options import Expectation
from svmtree._io.spreadsheets import SUGGESTIONS
from svmtree._tables.dates import is_date
from svmtree._tables.labels import LABEL_NAMES
from svmtree._tables.numbers import is_marker, is_number, parse_number
from svmtree._tables.table import loose_name

Cells = list[str]
Below = list[tuple[str, tuple[str, ...]]]  # Each cell of the first row, with those under it.

_MOST_TITLE_ROWS = 30  # A run of thin rows this long is taken for data with many gaps.
# A corner of the table tells names from data, and each of its cells may have to be parsed.
_ROWS_LOOKED_AT = 300
_COLUMNS_LOOKED_AT = 2000
_TEXT_WORDS = {
    *("text", "answer", "response", "verbatim", "description", "desc", "comment", "message"),
    *("query", "question", "q", "sentence", "utterance", "title", "name", "job", "occupation"),
    *("activity", "industry", "product", "item", "content", "input", "free", "raw"),
}
_LONGEST_NAME = 40  # Characters. Where nothing else tells, a longer cell is taken for data.


def title_length(rows: list[Cells], width: int, expected: Expectation) -> int:
    """A title fills far fewer cells than the rows below, is a comment, or tops a fuller header."""
    usual = sorted(sum(map(bool, cells)) for cells in rows)[len(rows) // 2]

    def is_title(place: int) -> bool:
        values = [cell for cell in rows[place] if cell]
        cells = rows[place]
        comment = "".join(values[:1]).startswith("#")
        if len(cells) == width and any(loose_name(cell) in expected.names for cell in values):
            return False
        if expected.thin_rows and len(cells) == width and len(values) > 1 and not comment:
            return False
        if comment and len(cells) != width:
            return True
        if (comment or len(values) < width) and _plainly_headed(rows[place + 1 :], width):
            return True
        short = len(values) <= 2 or len(cells) < width - 1
        return short and len(values) <= usual / 2 and not all(map(is_number, values))

    length = sum(1 for _ in itertools.takewhile(is_title, range(len(rows))[:_MOST_TITLE_ROWS]))
    return 0 if length in (len(rows), _MOST_TITLE_ROWS) else length


def _plainly_headed(rows: list[Cells], width: int) -> bool:
    full = len(rows) > 1 and len(set(filter(None, rows[0]))) == width
    if not full:
        return False
    words, typed = _words_over_numbers(_below(rows))
    return 0 < words == typed


def names_texts(cell: str) -> bool:
    """Whether a cell is made of words by which people name a column of texts, like "Job title"."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    is_plain = cell.isascii() and 0 < len(words) <= 3
    return is_plain and all(word.removesuffix("s") in _TEXT_WORDS for word in words)


def has_header(rows: list[Cells], expected: Expectation) -> bool | None:
    """None where it is truly in doubt."""
    first = rows[0]
    names = {loose_name(cell) for cell in rows[0]}
    shared = names & expected.names
    wanted = expected.names
    known = sum(not name.isdecimal() for name in shared)
    if (
        SUGGESTIONS in first
        or known > 1
        or (known and shared == wanted)
        or len(shared) >= max(2, len(wanted) - 1)
    ):
        return True
    below = _below(rows)
    words, typed = _words_over_numbers(below)
    if words > typed / 2:
        return True
    if expected.headless or (expected.lone_role == "text" and not known and " " in first[0]):
        return False
    if len(rows) == 1:
        return bool(known) or not any(map(_is_typed, first))
    if any(cell and cell in column and not _mostly_typed(column) for cell, column in below):
        return False  # Names do not come back as values.
    if known or words:
        return True
    if typed:
        return _numbers_are_names(below)
    return len(names) == len(first) and max(map(len, first)) <= _LONGEST_NAME


def _below(rows: list[Cells]) -> Below:
    columns = itertools.islice(zip(*rows[1:_ROWS_LOOKED_AT], strict=False), _COLUMNS_LOOKED_AT)
    return list(zip(rows[0], columns, strict=False))


def _words_over_numbers(below: Below) -> tuple[int, int]:
    """How many columns of numbers or dates start with a word, and how many there are."""
    firsts = [cell for cell, column in below if _mostly_typed(column)]
    return sum(not is_marker(cell) and not _is_typed(cell) for cell in firsts), len(firsts)


def _is_typed(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _mostly_typed(column: tuple[str, ...]) -> bool:
    values = [cell for cell in column[:50] if not is_marker(cell)]
    return sum(map(_is_typed, values)) > 0.8 * len(values)


def _numbers_are_names(below: Below) -> bool | None:
    """Positions, years or wavelengths may head columns of numbers."""
    parsed = (parse_number(cell) for cell, _ in below)
    values = [value for value in parsed if value is not None]
    words = {cell: Counter(column) for cell, column in below if cell and not _is_typed(cell)}
    counts_up = len(values) > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    if any(loose_name(cell) in LABEL_NAMES for cell in words):
        return True
    if counts_up and (words or len(values) > 4):
        return True
    # Above a column of frequent values, a word of its own is a name or else a class of one row.
    frequent = any(len(seen) > 1 and min(seen.values()) >= 3 for seen in words.values())
    if frequent and len(values) > 4 and (np.diff(values) > 0).all():
        return True
    return None if frequent else False


def header(rows: list[Cells], width: int) -> Cells:
    first, *data = rows
    first = [first[0].removeprefix("# "), *first[1:]]  # As NumPy writes a header.
    if len(first) == width - 1 and any(row[-1] for row in data if len(row) == width):
        return ["", *first]  # R leaves the column of row names without a heading.
    while len(first) > width and not first[-1]:
        first = first[:-1]
    return first
