"""Read the ancestors of a model's labels, top first."""

import functools
import itertools
from collections.abc import Collection

from svmtree._io import jsonlines, readers
from svmtree._io.codes.layout import gives_titles
from svmtree._io.codes.sheet import SheetColumn
from svmtree._io.options import ReadOptions
from svmtree._io.source import Source, open_source
from svmtree._tables.cells import as_text, cell_text
from svmtree._tables.labels import absent_labels
from svmtree._tables.numbers import is_marker
from svmtree._tables.table import DataError, stack_tables

Parents = dict[str, list[str]]
Level = dict[str, str]  # Each code's ancestor on one level, or an empty string.

_NAMESAKES = 1.25  # A name such as "other" may stand under several parents.


def read_parents(path: str, labels: Collection[str], options: ReadOptions) -> Parents:
    """Return the ancestors of those of `labels` that a table or JSON file lists."""
    with open_source(path, options._replace(header=False)) as source:
        kind = readers.detect_format(source)
        values = [value for _, value in jsonlines.read_values(source)] if kind == "jsonl" else []
        found = _from_lists(values, set(labels))
        if not found:
            # A header is only one more row, in which no label is found.
            pieces = list(readers.READERS[kind](source))
            columns = stack_tables(pieces).columns.values() if pieces else ()
            found = _from_columns([as_text(c).tolist() for c in columns], set(labels), source)
    if not any(found.values()):
        example = next(iter(labels))
        raise DataError(path, f"it gives no parent for the model's labels, such as {example!r}.")
    return found


def _from_lists(values: list[object], labels: set[str]) -> Parents:
    """Read an object that maps labels to lists, or records that each hold a label and a list."""
    found: Parents = {}
    for record in (value for value in values if isinstance(value, dict)):
        lists = {key: list(map(cell_text, v)) for key, v in record.items() if isinstance(v, list)}
        found |= {key: path for key, path in lists.items() if key in labels}
        texts = (cell_text(v) for v in record.values() if isinstance(v, str))
        named = [text for text in texts if text in labels]
        if named and len(lists) == 1:
            found[named[-1]] = next(iter(lists.values()))
    return found


def _from_columns(columns: list[list[str]], labels: set[str], source: Source) -> Parents:
    """Read a column of labels beside columns of ancestors, or a column of codes beside parents."""
    codes = max(columns, key=lambda cells: len(labels.intersection(cells)), default=[])
    rows = [row for row, code in enumerate(codes) if code]
    codes = [codes[row] for row in rows]
    columns = [_blank_gaps([cells[row] for row in rows], codes, labels) for cells in columns]
    levels = _find_levels(codes, columns, labels, source)
    found = {code: [level[code] for level in levels if level[code]] for code in set(codes)}
    for code in labels & found.keys():
        path = found[code]
        # The top ancestor may be a code with a parent of its own. A cycle ends the climb.
        while path and found.get(path[0]) and found[path[0]][-1] not in (*path, code):
            path.insert(0, found[path[0]][-1])
    return {code: found[code] for code in labels & found.keys()}


def _blank_gaps(cells: list[str], codes: list[str], labels: set[str]) -> list[str]:
    """Return the cells with every mark for a gap emptied. NA may be a code among others."""
    own = {cell for cell, code in zip(cells, codes, strict=True) if code in labels}
    real = {"NA"} - absent_labels(own) | labels
    return ["" if is_marker(cell) and cell not in real else cell for cell in cells]


def _find_levels(
    codes: list[str], columns: list[list[str]], labels: set[str], source: Source
) -> list[Level]:
    """Return each level's value for each code, top first. Levels that do not nest are refused."""
    levels: dict[int, Level] = {}
    for number, cells in enumerate(columns, 1):
        pairs = list(zip(codes, cells, strict=True))
        level = dict.fromkeys(codes, "") | {code: cell for code, cell in pairs if cell}
        filled = [cell for _, cell in set(pairs) if cell]
        # A level's values repeat, unlike a title's. One that all labels share says nothing.
        if len(set(filled)) == len(filled) or len({c for code, c in pairs if code in labels}) < 2:
            continue
        clashes = [code for code, cell in pairs if cell and level[code] != cell]
        if clashes:
            reason = f"the code {clashes[0]!r} has several values there"
            source.note(f"column {number} is no level, as {reason}.")
        else:
            levels[number] = level

    levels = _without_titles(levels, labels)

    def compare(a: int, b: int) -> int:
        links = _link(levels[a], levels[b])
        finer = len({first for first, _ in links}) - len({second for _, second in links})
        if finer:
            return finer
        # Of two that part the codes alike, the one with more gaps is the lower.
        return sum(map(bool, levels[b].values())) - sum(map(bool, levels[a].values()))

    order = sorted(levels, key=functools.cmp_to_key(compare))
    for upper, lower in itertools.pairwise(order):
        links = _link(levels[lower], levels[upper])
        if len(links) > _NAMESAKES * len({cell for cell, _ in links}):
            raise source.fault(
                f"column {lower} does not nest in column {upper}, so they cannot both be "
                "ancestors. Remove the one that is not."
            )
    return [levels[number] for number in order]


def _without_titles(levels: dict[int, Level], labels: set[str]) -> dict[int, Level]:
    """Return the levels less those that only put another's codes into words."""
    columns = {
        k: SheetColumn([level[c] for c in labels if c in level]) for k, level in levels.items()
    }
    codes = [column for column in columns.values() if column.looks_like_codes]
    titles = [
        number
        for number, column in columns.items()
        if not column.looks_like_codes and any(gives_titles(column, each) for each in codes)
    ]
    return {number: level for number, level in levels.items() if number not in titles}


def _link(a: Level, b: Level) -> set[tuple[str, str]]:
    """Return the pairs of values of the codes that have both levels."""
    return {(cell, b[code]) for code, cell in a.items() if cell and b[code]}
