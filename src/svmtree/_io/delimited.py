"""Delimited text. The separator is the one that gives the most regular table."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from svmtree._io import grid
from svmtree._io.lines import resembles_plain
from svmtree._io.source import Source
from svmtree._tables.table import Table, loose_name
from svmtree._utils.limits import LONGEST_LINE, MOST_COLUMNS
from svmtree._utils.text import format_count

# In order of preference: a comma may be a decimal mark, and a space part of a cell.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_WHOLE_LINE = "\x1f"  # A separator that text does not hold, so that each line is one cell.
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?\s*', re.IGNORECASE)
_STRICT = {"strict": True}
_UNQUOTED = {"quoting": csv.QUOTE_NONE}
Quoting: TypeAlias = dict[str, Any]  # Arguments for `csv.reader`.
_QUOTINGS: tuple[Quoting, ...] = (_STRICT, _STRICT | {"escapechar": "\\"}, _UNQUOTED)


def read(source: Source) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    sample = _sample(source)
    given = source.options.delimiter
    stated = _EXCEL_HINT.fullmatch(sample[0]) if sample else None
    delimiter = _NAMED.get(given or "", given)
    if source.options.is_shared and delimiter and not any(delimiter in line for line in sample):
        delimiter = None
    if not delimiter and stated:
        delimiter = stated[1]
    if delimiter and (len(delimiter) != 1 or delimiter in '"\\\r\n'):
        raise source.fault(
            f"the delimiter must be one character, 'tab' or 'space', not {delimiter!r}."
        )
    skip = int(stated is not None)
    _check_width(sample[skip:], source)
    candidates = [delimiter] if delimiter else _candidates(sample, source)
    delimiter, quoting = _dialect(sample[skip:], candidates)
    rows = _rows(itertools.islice(source.lines(), skip, None), delimiter, quoting, skip, source)
    yield from grid.read_tables(rows, source, delimiter)


def _check_width(sample: list[str], source: Source) -> None:
    """Refuse too many columns now, since trying every dialect on such lines takes long."""
    for line in (line for line in sample if len(line) > MOST_COLUMNS):
        unquoted = "".join(line.split('"')[::2])
        counts = [unquoted.count(delimiter) for delimiter in _DELIMITERS]
        # Spaces, which come last, count only in a line without any other separator.
        if (max(counts[:-1]) or counts[-1]) >= MOST_COLUMNS:
            raise source.fault(f"there are more than the limit of {MOST_COLUMNS:,} columns.")


def _sample(source: Source) -> list[str]:
    """The first lines and, if they hold no quote, those from the first quote on."""
    lines = source.lines()
    sample = _first(lines)
    if not any('"' in line for line in sample):
        sample += _first(itertools.dropwhile(lambda line: '"' not in line, lines))
    return sample


def _first(lines: Iterator[str]) -> list[str]:
    found = []
    size = 0
    for line in itertools.islice(lines, 1000):
        found.append(line)
        size = size + len(line)
        if size > 1 << 20 and len(found) > 5:
            break
    return found


def _candidates(sample: list[str], source: Source) -> list[str]:
    text = "".join(sample)
    expected = source.options.expected
    found = [delimiter for delimiter in _DELIMITERS if delimiter in text]
    if expected.lone_role and found and loose_name(sample[0].strip().strip('"')) in expected.names:
        found = []
    if expected.lone_role == "text":  # Its own spaces and commas must not cut it up.
        filled = [line for line in sample[:20] if line.strip()]
        if not source.options.header and resembles_plain(filled, expected):
            return [_WHOLE_LINE]
        found = [
            d for d in found if d != " " and max(_regularity(sample, d, q) for q in _QUOTINGS) > 0.9
        ]
    return found or [_WHOLE_LINE]


def _reader(lines: Iterable[str], delimiter: str, quoting: Quoting) -> Any:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    elif quoting is _STRICT:
        # Padding after a closing quote is harmless, but the parser refuses it.
        padded = re.compile(rf'(?<=[^"{re.escape(delimiter)} ]") +(?={re.escape(delimiter)}|$)')
        lines = (padded.sub("", line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **quoting)


def _regularity(sample: list[str], delimiter: str, quoting: Quoting) -> float:
    """The share of lines in rows of the most usual width, if that width is more than one."""
    reader = _reader(sample, delimiter, quoting)
    widths = Counter[int]()
    done = 0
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


def _quotings(sample: list[str], delimiter: str) -> tuple[Quoting, ...]:
    """Only files with tabs are commonly written without quoting."""
    if delimiter != "\t":
        return _QUOTINGS[:2]
    # Where every line is a whole row, two stray quotes must not join the lines between them.
    unpaired = any(line.count('"') % 2 for line in sample)
    return (_UNQUOTED, *_QUOTINGS[:2]) if unpaired else _QUOTINGS


def _dialect(sample: list[str], delimiters: list[str]) -> tuple[str, Quoting]:
    only = delimiters[0] if len(delimiters) == 1 and delimiters != [" "] else _WHOLE_LINE
    best = 0.4  # A less regular split is no table.
    chosen = (only, _STRICT)
    for delimiter in delimiters:
        for quoting in _quotings(sample, delimiter):
            regularity = _regularity(sample, delimiter, quoting)
            if regularity == 1:
                return delimiter, quoting
            # Spaces are everywhere, so beside a real separator they have to fit far better.
            if delimiter == " " and len(delimiters) > 1:
                regularity -= 0.3
            if regularity > best:
                best = regularity
                chosen = (delimiter, quoting)
    return chosen


def _rows(
    lines: Iterable[str], delimiter: str, quoting: Quoting, skipped: int, source: Source
) -> Iterator[grid.Row]:
    """Yield each row with its line. A blank row is passed over, unless its cells are quoted."""
    last = ""
    blank = 0

    def remember(text: str) -> str:
        nonlocal last
        last = text
        return last

    reader = _reader(map(remember, lines), delimiter, quoting)
    line = skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)) or '"' in last:
                yield line, cells
            elif len(cells) > 1:
                blank += 1
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise source.fault(
            f"a quoted cell that starts here is not closed properly ({error}).", line
        ) from None
    if blank:
        source.note(f"skipped {format_count(blank, 'row')} of empty cells.")
