"""From rows of cells, as in delimited text and workbooks, to tables."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from svmtree._io import heading
from svmtree._io.options import PIECE_CELLS, PIECE_CHARACTERS
from svmtree._io.source import Source
from svmtree._tables.cells import TEXT
from svmtree._tables.numbers import decimal_mark, is_marker, is_number
from svmtree._tables.table import Table, distinct_names, loose_name
from svmtree._utils.limits import MOST_COLUMNS
from svmtree._utils.text import format_count, shorten

Row = tuple[int, list[str]]  # With its line number.

# The sample that settles width, title and header. The limit on cells keeps wide tables cheap.
_SAMPLE_ROWS = 1000
_TABLE_ENDING = re.compile(r"\.(csv|tsv|xlsx)(\.\w+)?$", re.IGNORECASE)
_MOST_HEADING_WORDS = 3
_SAMPLE_CELLS = 200_000
_TOTAL = re.compile(r"\s*(?:((?:grand )?totals?)|sum|average):?\s*", re.IGNORECASE)


def read_tables(
    rows: Iterable[Row], source: Source, separator: str | None = None
) -> Iterator[Table]:
    """Yield the rows under any title and header, a piece at a time. A workbook has no separator."""
    filled = itertools.dropwhile(lambda row: not any(map(str.strip, row[1])), rows)
    sample = sample_rows(filled)
    if not sample:
        return
    width = Counter(len(cells) for _, cells in reversed(sample)).most_common(1)[0][0]
    cells = [[cell.strip() for cell in row] for _, row in sample]
    title = heading.title_length(cells, width, source.options.expected)
    if title:
        sample = sample[title:]
        cells = cells[title:]
        source.note(
            f"skipped {format_count(title, 'line')} above the table on line {sample[0][0]}."
        )
    named = _is_named(cells, source, sample[0][0])
    names = distinct_names(heading.header(cells, width) if named else [""] * width)
    if named and len(names) > len(cells[0]):
        source.note("the header is one name short, so the first column is taken for row names.")
    # pandas and R write their row index first, under an empty name.
    first = [row[0] for row in cells[1:]]
    is_index = named and not heading.header(cells, width)[0] and all(map(str.isdecimal, first))
    declared = {names[0]: "index"} if is_index and width > 1 else {}
    header_rows = 1 if named else 0
    decimal = source.options.decimal
    # A workbook's number cells have no mark, whatever its text cells use.
    if separator and not decimal:
        decimal = _decimal_mark(cells[header_rows:]) or source.options.expected.decimal
    rest = itertools.chain(sample[header_rows:], filled)
    header = sample[0][1] if named else None
    body = _without_total(_check_widths(rest, len(names), header, source), source)
    for piece in iter(lambda: _next_piece(body), []):
        lines, grid = zip(*piece, strict=True)
        columns = dict(zip(names, np.strings.strip(np.array(grid, TEXT)).T, strict=True))
        yield Table(
            columns,
            np.array(lines),
            source.name,
            "line" if separator else "row",
            named,
            declared=declared,
            decimal=decimal,
            separator=separator,
        )


def sample_rows(rows: Iterator[Row]) -> list[Row]:
    sample = []
    size = 0
    for row in itertools.islice(rows, _SAMPLE_ROWS):
        sample.append(row)
        size += len(row[1]) + sum(map(len, row[1])) // 100
        if size > _SAMPLE_CELLS and len(sample) > 5:
            break
    return sample


def _is_named(rows: list[list[str]], source: Source, line: int) -> bool:
    if max(map(len, rows)) > MOST_COLUMNS:
        raise source.fault(f"there are more than the limit of {MOST_COLUMNS:,} columns.")
    named = source.options.header
    expected = source.options.expected
    is_lone_text = expected.lone_role == "text" and expected.headless and len(rows[0]) == 1
    if named is None and is_lone_text and _TABLE_ENDING.search(source.name):
        return _heads_texts(rows[0][0], source, line)
    if named is None:
        named = heading.has_header(rows, source.options.expected)
    if named is None:
        raise source.fault("this could be names or data. Pass --header or --no-header.", line)
    return named


def _heads_texts(cell: str, source: Source, line: int) -> bool:
    """Whether a lone column has a header, for a model that never learned a name for it."""
    named = heading.names_texts(cell)
    if named and loose_name(cell) not in source.options.expected.names:
        source.options.note(f"{source.name}: {cell!r} is taken as the header; see --no-header.")
    elif not named and len(cell.split()) <= _MOST_HEADING_WORDS:
        source.options.note(
            f"{source.name}: {shorten(cell)!r}, on line {line}, is taken as a text and gets a "
            "prediction. If it names the column, pass --header."
        )
    return named


def _next_piece(rows: Iterator[Row]) -> list[Row]:
    piece = []
    cells = 0
    characters = 0
    for row in rows:
        piece.append(row)
        cells += len(row[1]) + 2
        if len(piece) % 16 == 0:  # An estimate will do, and spares measuring every cell.
            characters += 16 * sum(map(len, row[1]))
        if cells > PIECE_CELLS or characters > PIECE_CHARACTERS:
            break
    return piece


def _decimal_mark(rows: list[list[str]]) -> str | None:
    """A column votes only if it is all numbers: "1,2" among words is no decimal."""
    columns = itertools.islice(zip(*rows[:200], strict=False), 300)
    numeric = (
        column for column in columns if all(is_marker(c) or is_number(c) for c in column[:20])
    )
    votes = Counter(mark for mark in map(decimal_mark, numeric) if mark)
    return votes.most_common(1)[0][0] if len(votes) == 1 else None


def _check_widths(
    rows: Iterable[Row], width: int, header: list[str] | None, source: Source
) -> Iterator[Row]:
    skipped = 0
    for line, cells in rows:
        if (cells == header and width > 1) or (len(cells) != width and cells[0].startswith("#")):
            skipped += 1
        elif len(cells) == width:
            yield line, cells
        elif len(cells) > width and not any(map(str.strip, cells[width:])):
            yield line, cells[:width]
        else:
            cause = "The file may be cut short" if len(cells) < width else "A cell may need quotes"
            found = f"found {format_count(len(cells), 'cell')} where the table has {width}."
            raise source.fault(f"{found} {cause}, or --delimiter may name another separator.", line)
    if skipped:
        source.note(f"skipped {format_count(skipped, 'comment or repeated header line')}.")


def _without_total(rows: Iterator[Row], source: Source) -> Iterator[Row]:
    """A spreadsheet's last row may sum the others up. A "Total" anywhere else is a value."""
    for row in rows:
        word = _TOTAL.fullmatch(row[1][0])
        # "Average" may well be a grade, so it has to come with an empty cell.
        if word and any(map(is_number, row[1][1:])) and (word[1] or not all(row[1])):
            following = next(rows, None)
            if following is None:
                source.note(f"skipped the closing row of totals on line {row[0]}.")
                return
            yield from itertools.chain([row, following], rows)
            return
        yield row
