"""Delimited text. The separator is the one that gives the most regular table."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from svmtree._columns.table import Table, loose
from svmtree._datafiles import grid
from svmtree._datafiles.source import Source
from svmtree._limits import LONGEST_LINE

# In order of preference: a comma may be a decimal mark, and a space part of a cell.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_WHOLE_LINE = "\x1f"
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_STRICT = {"strict": True}
_QUOTINGS: tuple[dict[str, Any], ...] = (
    _STRICT,
    {"strict": True, "escapechar": "\\"},
    {"quoting": csv.QUOTE_NONE},
)


def read(source: Source) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    sample = _sample(source)
    stated = (
        re.fullmatch(r'"?sep=([^"\n])"?\s*', sample[0], re.IGNORECASE) if sample else None
    )  # Excel's hint.
    delimiter = _NAMED.get(source.options.delimiter or "", source.options.delimiter) or (
        stated and stated[1]
    )
    if delimiter and (len(delimiter) != 1 or delimiter in '"\\\r\n'):
        raise source.fault(
            f"the delimiter must be one character, 'tab' or 'space', not {delimiter!r}."
        )
    skip = int(stated is not None)
    delimiter, quoting = _dialect(
        sample[skip:], [delimiter] if delimiter else _candidates(sample, source)
    )
    rows = _rows(itertools.islice(source.lines(), skip, None), delimiter, quoting, skip, source)
    yield from grid.tables(rows, source)


def _sample(source: Source) -> list[str]:
    lines, size = [], 0
    for line in itertools.islice(source.lines(), 1000):
        lines.append(line)
        if (size := size + len(line)) > 1 << 20 and len(lines) > 5:
            break
    return lines


def _candidates(sample: list[str], source: Source) -> list[str]:
    if source.options.width == 1 and loose(sample[0].strip().strip('"')) in source.options.expected:
        return [_WHOLE_LINE]
    text = "".join(sample)
    return [delimiter for delimiter in _DELIMITERS if delimiter in text] or [_WHOLE_LINE]


def _reader(lines: Iterable[str], delimiter: str, quoting: dict[str, Any]) -> Any:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    elif (
        quoting is _STRICT
    ):  # Padding after a closing quote is harmless, but the parser refuses it.
        padded = re.compile(rf'(?<=[^"{re.escape(delimiter)} ]") +(?={re.escape(delimiter)}|$)')
        lines = (padded.sub("", line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **quoting)


def _regularity(sample: list[str], delimiter: str, quoting: dict[str, Any]) -> float:
    """The share of lines in rows of the most usual width, if that width is more than one."""
    reader, widths, done = _reader(sample, delimiter, quoting), Counter[int](), 0
    try:
        for cells in reader:
            if any(cells) and not cells[0].startswith("#"):
                widths[len(cells)] += reader.line_num - done
            done = reader.line_num
    except csv.Error:
        if reader.line_num < len(sample):  # Otherwise the sample merely ends inside quotes.
            widths[0] += len(sample) - done
    regular = max((count for width, count in widths.items() if width > 1), default=0)
    return regular / max(1, widths.total())


def _dialect(sample: list[str], delimiters: list[str]) -> tuple[str, dict[str, Any]]:
    best, chosen = (
        0.4,
        (delimiters[0] if len(delimiters) == 1 and delimiters != [" "] else _WHOLE_LINE, _STRICT),
    )
    for delimiter in delimiters:
        # Only files with tabs are commonly written without any quoting.
        for quoting in _QUOTINGS if delimiter == "\t" else _QUOTINGS[:2]:
            regularity = _regularity(sample, delimiter, quoting)
            if regularity == 1:
                return delimiter, quoting
            # Spaces are everywhere, so beside a real separator they have to fit far better.
            regularity -= 0.3 * (delimiter == " " and len(delimiters) > 1)
            if regularity > best:
                best, chosen = regularity, (delimiter, quoting)
    return chosen


def _rows(
    lines: Iterable[str], delimiter: str, quoting: dict[str, Any], skipped: int, source: Source
) -> Iterator[grid.Row]:
    reader, line = _reader(lines, delimiter, quoting), skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise source.fault(
            f"a quoted cell that starts here is not closed properly ({error}).", line
        ) from None
