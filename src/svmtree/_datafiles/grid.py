"""Find the table in rows of cells: skip a title, tell a header from data, and check each row."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from svmtree._columns.dates import is_date
from svmtree._columns.labels import LABEL_NAMES
from svmtree._columns.numbers import decimal_mark, is_marker, is_number, number
from svmtree._columns.table import TEXT, Table, distinct_names, loose
from svmtree._datafiles.options import PIECE_CELLS, PIECE_CHARACTERS
from svmtree._datafiles.source import Source
from svmtree._limits import MOST_COLUMNS
from svmtree._text import counted

Row = tuple[int, list[str]]  # With its line number.

_SAMPLE_ROWS, _SAMPLE_CELLS = 1000, 200_000
_MOST_TITLE_ROWS = 30
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|average):?\s*", re.IGNORECASE)


def tables(
    rows: Iterable[Row], source: Source, decimal: str | None, unit: str = "line"
) -> Iterator[Table]:
    filled = (row for row in rows if any(row[1]) and any(map(str.strip, row[1])))
    if not (sample := sampled(filled)):
        return
    width = Counter(len(cells) for _, cells in reversed(sample)).most_common(1)[0][0]
    sample = _without_title(sample, width, source)
    cells = [[cell.strip() for cell in row] for _, row in sample]
    named = _has_header(cells, source, sample[0][0])
    header = _header(cells[0], cells[1:], width) if named else [""] * width
    if len(header) > MOST_COLUMNS:
        raise source.fault(f"there are more than the limit of {MOST_COLUMNS:,} columns.")
    decimal = source.options.decimal or decimal or _decimal_mark(cells[named:])
    body = _body(
        itertools.chain(sample[named:], filled),
        len(header),
        sample[0][1] if named else None,
        source,
    )
    body, names = _without_total(body, source), distinct_names(header)
    while piece := _piece(body):
        lines, grid = zip(*piece, strict=True)
        columns = dict(zip(names, np.strings.strip(np.array(grid, TEXT)).T, strict=True))
        yield Table(columns, np.array(lines), source.name, unit, named, decimal=decimal)


def sampled(rows: Iterator[Row]) -> list[Row]:
    sample, cells = [], 0
    for row in itertools.islice(rows, _SAMPLE_ROWS):
        sample.append(row)
        if (
            cells := cells + len(row[1]) + len(row[1][0] if row[1] else "") // 100
        ) > _SAMPLE_CELLS and len(sample) > 5:
            break
    return sample


def _piece(rows: Iterator[Row]) -> list[Row]:
    piece, cells, characters = [], 0, 0
    for row in rows:
        piece.append(row)
        cells += len(row[1]) + 2
        if len(piece) % 16 == 0:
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
    votes = Counter(mark for column in numeric if (mark := decimal_mark(column)))
    return votes.most_common(1)[0][0] if len(votes) == 1 else None


def _without_title(sample: list[Row], width: int, source: Source) -> list[Row]:
    """A title fills far fewer cells than the rows below it, or is a comment."""
    fills = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    usual, start = sorted(fills)[len(fills) // 2], 0
    for (_, cells), fill in zip(sample[:_MOST_TITLE_ROWS], fills, strict=False):
        values = [cell.strip() for cell in cells if cell.strip()]
        sparse = (
            fill <= usual / 2
            and (fill <= 2 or len(cells) < width - 1)
            and not all(map(is_number, values))
        )
        expected = (
            any(loose(cell) in source.options.expected for cell in values) and len(cells) == width
        )
        if expected or not (sparse or (values[0].startswith("#") and len(cells) != width)):
            break
        start += 1
    if start in (len(sample), _MOST_TITLE_ROWS):
        return sample
    if start:
        source.note(f"skipped {counted(start, 'line')} above the table on line {sample[start][0]}.")
    return sample[start:]


def _has_header(rows: list[list[str]], source: Source, line: int) -> bool:
    if source.options.header is not None:
        return source.options.header
    first, names = rows[0], {loose(cell) for cell in rows[0]}
    known = {name for name in names & source.options.expected if not name.isdecimal()}
    columns = list(itertools.islice(zip(*rows[1:300], strict=False), 2000))
    novel, repeated = [], 0
    for cell, column in zip(first, columns, strict=False):
        values = [each for each in column[:50] if not is_marker(each)]
        if values and sum(map(_is_typed, values)) > 0.8 * len(values):
            novel.append(not is_marker(cell) and not _is_typed(cell))
        else:
            repeated += cell in column and bool(cell)
    if (known and not repeated) or len(known) > 1 or (novel and sum(novel) > len(novel) / 2):
        return True
    if len(rows) == 1:
        return not any(map(_is_typed, first))
    if not novel:  # Nothing but words: names do not come back as values.
        return not repeated and len(names) == len(first) and max(map(len, first)) <= 40
    if any(novel) and not repeated:
        return True
    return not repeated and _numbers_are_names(first, columns, source, line)


def _is_typed(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _numbers_are_names(
    first: list[str], columns: list[tuple[str, ...]], source: Source, line: int
) -> bool:
    """Years or wavelengths may head columns of numbers."""
    values = [value for value in map(number, first) if value is not None]
    words = [
        (cell, Counter(column))
        for cell, column in zip(first, columns, strict=False)
        if not _is_typed(cell)
    ]
    counts_up = len(values) > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    if any(loose(cell) in LABEL_NAMES for cell, _ in words) or (
        counts_up and (words or len(values) > 4)
    ):
        return True
    if (
        any(cell and min(seen.values()) >= 3 and len(seen) > 1 for cell, seen in words)
        and len(columns[0]) < 299
    ):
        raise source.fault(
            "this could be the header or a row of data. Pass --header or --no-header.", line
        )
    return (
        any(len(seen) < len(columns[0]) / 5 for _, seen in words)
        and len(values) > 4
        and bool((np.diff(values) > 0).all())
    )


def _header(first: list[str], below: list[list[str]], width: int) -> list[str]:
    if len(first) == width - 1 and any(row[-1] for row in below if len(row) == width):
        return ["", *first]  # R leaves the column of row names without a heading.
    while len(first) > width and not first[-1]:
        first = first[:-1]
    return first


def _body(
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
            found = f"found {counted(len(cells), 'cell')} where the table has {width}."
            raise source.fault(f"{found} {cause}, or --delimiter may name another separator.", line)
    if skipped:
        source.note(f"skipped {counted(skipped, 'comment or repeated header line')}.")


def _without_total(rows: Iterator[Row], source: Source) -> Iterator[Row]:
    """A spreadsheet's last row may sum the others up. A "Total" anywhere else is a value."""
    for row in rows:
        if _TOTAL.fullmatch(row[1][0]) and any(map(is_number, row[1][1:])):
            if (following := next(rows, None)) is None:
                source.note(f"skipped the closing row of totals on line {row[0]}.")
                return
            yield from itertools.chain([row, following], rows)
            return
        yield row
