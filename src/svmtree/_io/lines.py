"""One text on each line: plain, or with a label in fastText's form, as in `__label__spam`."""

import csv
import re
from collections.abc import Iterable, Iterator

import numpy as np

from svmtree._io.options import PIECE_CELLS, PIECE_CHARACTERS, Expectation
from svmtree._io.source import Source
from svmtree._tables.cells import text_cells
from svmtree._tables.labels import TAGS_ADVICE
from svmtree._tables.table import Table, loose_name
from svmtree._utils.text import format_list

# As in fastText, only ASCII white space ends a label. Its own scripts leave a comma after it.
_ID = re.compile(r"[\w-]*\d[\w-]*")
_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?: , )?", re.ASCII)
_WORD = re.compile(r"\S+", re.ASCII)


def resembles_fasttext(lines: list[str], may_be_csv: bool) -> bool:
    """Whether the first line and most others start or end with a label."""

    def is_label(word: str) -> bool:
        return word.startswith("__label__") and not (may_be_csv and "," in word[:-1])

    ends = ((_WORD.findall(line[:1000])[0], _WORD.findall(line[-1000:])[-1]) for line in lines)
    marked = [is_label(first) or is_label(last) for first, last in ends]
    return any(marked[:1]) and 2 * sum(marked) > len(marked)


def resembles_plain(lines: list[str], expected: Expectation) -> bool:
    """Whether the input of a model on one text is bare texts, whatever commas they hold.

    It is a table if it has a header, or regular columns that the training table would explain.
    """
    for delimiter in "\t,;|":
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader((line[:5000] for line in lines), delimiter=delimiter)
        ]
        if rows and _has_heading(rows, f"{delimiter} " in lines[0], expected):
            return False
        if any(len(expected.names.intersection(map(loose_name, row))) > 1 for row in rows):
            return False
        widths = set(map(len, rows))
        width = widths.pop() if len(widths) == 1 else 0
        if width > 1 and _heads_ids(rows):
            return False
        if width > 1:
            known = expected.labels | {"", "?"}
            labelled = any(
                2 * sum(c in known for c in cells) > len(rows) for cells in zip(*rows, strict=True)
            )
            if labelled or (
                width in (expected.width, expected.width - 1)
                and (expected.width > 2 or delimiter == "\t")
            ):
                return False
    return True


def _has_heading(rows: list[list[str]], spaced: bool, expected: Expectation) -> bool:
    """Whether the first row names the text's column. `spaced` says that it reads like prose."""
    names = list(map(loose_name, rows[0]))
    wanted = loose_name(expected.text_and_label[0])
    if wanted not in names:
        return False
    if len(names) == 1:
        return True
    regular = [row for row in rows[1:] if len(row) == len(names)]
    if len(rows) > 1 and all(len(row) == 1 for row in rows[1:]):
        return False
    others = (cell for row in regular for k, cell in enumerate(row) if names[k] != wanted)
    return not spaced or (len(regular) == len(rows) - 1 > 0 and not any(" " in c for c in others))


def _heads_ids(rows: list[list[str]]) -> bool:
    """Whether a word tops a column of distinct numbers or ids, which no text is cut into."""
    return any(
        not re.search(r"\d", first)
        and len(set(rest)) == len(rest) > 1
        and all(map(_ID.fullmatch, rest))
        for first, *rest in zip(*rows, strict=True)
    )


def read_plain(source: Source) -> Iterator[Table]:
    """Yield a row for every line, blank or not, so that output lines up with input."""
    return _make_tables(enumerate(source.lines(), 1), source)


def read_fasttext(source: Source) -> Iterator[Table]:
    def rows() -> Iterator[tuple[int, str, str]]:
        for line, text in enumerate(source.lines(), 1):
            labels = list(dict.fromkeys(_LABEL.findall(text)))
            if len(labels) > 1:
                cause = f"the row has several labels ({format_list(labels, 3)}). {TAGS_ADVICE}"
                raise source.fault(cause, line)
            if text.strip():
                yield line, _LABEL.sub("", text), "".join(labels)

    return _make_tables(rows(), source)


def _make_tables(rows: Iterable[tuple], source: Source) -> Iterator[Table]:
    """Yield rows of a line number, a text and perhaps a label, a piece at a time."""
    names = source.options.expected.text_and_label
    rows = iter(rows)
    for piece in iter(lambda: _next_piece(rows), []):
        lines, *cells = zip(*piece, strict=True)
        columns = dict(zip(names, map(text_cells, cells), strict=False))
        yield Table(columns, np.array(lines), source.name, declared={names[0]: "text"})


def _next_piece(rows: Iterator[tuple]) -> list[tuple]:
    piece = []
    size = 0
    for row in rows:
        piece.append(row)
        size = size + len(row[1])
        if size > PIECE_CHARACTERS // 8 or 4 * len(piece) > PIECE_CELLS:
            break
    return piece
