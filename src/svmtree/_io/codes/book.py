"""Read a code list in whichever layout it has."""

import re
from collections.abc import Collection, Mapping

from svmtree._io.codes.levels import Level, is_coarser, pair_titles, read_levels
from svmtree._io.codes.prefixes import imply_parents
from svmtree._io.codes.sheet import Sheet, SheetColumn, read_sheet
from svmtree._tables.code_book import CodeBook
from svmtree._utils.arrays import InputData

_DEPTH_HEADING = re.compile(r"(code|hierarchy)?(level|depth)")
_MOSTLY = 0.9


def read_code_book(given: InputData, labels: Collection[str]) -> CodeBook:
    """Return the list in a file, a table, or a dict from codes to titles.

    `labels` are the training rows', if any. They help to find codes that look like words.
    """
    if isinstance(given, Mapping) and all(isinstance(each, str) for each in given.values()):
        given = {"code": list(given), "title": list(given.values())}
    sheet = read_sheet(given, "codes")
    columns = [each for each in sheet.columns if not _numbers_rows(each, sheet, labels)]
    depths = next((each for each in columns if _DEPTH_HEADING.fullmatch(each.heading)), None)
    parents = _find_parent_column(columns)
    columns = [c for c in columns if c is not depths and c is not parents]
    columns = [c for c in columns if "parent" not in c.heading]
    codes = _find_code_columns(columns, labels)
    if not codes:
        raise sheet.fault("no column holds the codes. Call one 'code', and another 'title'.")
    words = [each for each in columns if each not in codes]
    levels, spare = pair_titles(codes, words)
    finest = max(reversed(levels), key=lambda level: len(level.codes.values))
    if len(levels) == 1 and _are_staggered(words):
        levels = [Level(finest.codes, _merge(words))]
        spare = []
    elif parents or depths:
        levels = [finest]
    elif len(levels) > 1 or not imply_parents(_list_codes(finest.codes)):
        named = [each for each in spare if is_coarser(each, finest.codes)]
        spare = [each for each in spare if each not in named]
        levels = _order_levels(levels + list(map(Level, named)), columns, finest)
    book = read_levels(sheet, levels, spare[0] if spare else None)
    if len(levels) == 1:
        book = _add_parents(book, finest.codes, parents, depths)
    return _check(sheet, book, any(level.titles for level in levels) or bool(spare))


def _are_staggered(words: list[SheetColumn]) -> bool:
    """Whether each row has its title in only one of several columns."""
    rows = zip(*(each.cells for each in words), strict=True)
    return len(words) > 1 and all(sum(map(bool, cells)) <= 1 for cells in rows)


def _merge(words: list[SheetColumn]) -> SheetColumn:
    return SheetColumn("", list(map("".join, zip(*(each.cells for each in words), strict=True))))


def _list_codes(column: SheetColumn) -> list[str]:
    return list(dict.fromkeys(filter(None, column.cells)))


def _numbers_rows(column: SheetColumn, sheet: Sheet, labels: Collection[str]) -> bool:
    """Whether it is a running number beside the real codes."""
    filled = list(filter(None, column.cells))
    counts = filled == [str(number + 1) for number in range(len(filled))]
    counts &= len(filled) >= _MOSTLY * len(column.cells)
    others = (each for each in sheet.columns if each is not column and each.looks_like_codes)
    beside_codes = any(len(each.values) >= _MOSTLY * len(filled) for each in others)
    return counts and beside_codes and column.share_of(labels) < 1


def _find_parent_column(columns: list[SheetColumn]) -> SheetColumn | None:
    """Return the column that is called so, or whose codes have rows of their own in another."""
    for column in columns:
        if "parent" in column.heading and not column.is_called_title:
            return column
    for column in columns:
        for codes in columns:
            differ = all(a != b for a, b in zip(column.cells, codes.cells, strict=True) if a)
            if differ and all(codes.cells) and column.values < codes.values:
                return column
    return None


def _find_code_columns(columns: list[SheetColumn], labels: Collection[str]) -> list[SheetColumn]:
    """Where no column looks like codes, the classes' names are their codes."""
    found = [each for each in columns if each.looks_like_codes]
    if not columns or any(each.share_of(labels) > 0.5 for each in found):
        return found
    labelled = max(columns, key=lambda each: each.share_of(labels))
    if labelled.share_of(labels) > 0.5:
        return [labelled]
    called = [each for each in columns if each.is_called_code]
    return found or called[:1] or [max(columns, key=lambda each: len(each.values))]


def _order_levels(levels: list[Level], columns: list[SheetColumn], finest: Level) -> list[Level]:
    """Return the levels from the top: as in the file if that ends in the finest, else by size."""
    in_file = sorted(levels, key=lambda level: columns.index(level.codes))
    if in_file[-1] is finest:
        return in_file
    upper = [level for level in reversed(in_file) if level is not finest]
    return [*sorted(upper, key=lambda level: len(level.codes.values)), finest]


def _add_parents(
    book: CodeBook, codes: SheetColumn, parents: SheetColumn | None, depths: SheetColumn | None
) -> CodeBook:
    """Return a flat list with the parents that a column names, or that depths or codes imply."""
    if parents:
        pairs = zip(codes.cells, parents.cells, strict=True)
        links = {code: parent for code, parent in pairs if code and parent not in ("", code)}
    elif depths and all(map(str.isdecimal, depths.values)):
        links = _follow_depths(codes, depths)
    else:
        links = imply_parents(list(book.titles))
    return CodeBook(dict.fromkeys(links.values(), "") | book.titles, links)


def _follow_depths(codes: SheetColumn, depths: SheetColumn) -> dict[str, str]:
    """A code's parent is the last one before it that is less deep."""
    links = {}
    path: list[tuple[int, str]] = []
    for code, depth in zip(codes.cells, depths.cells, strict=True):
        if code and depth:
            path = [step for step in path if step[0] < int(depth) and step[1] != code]
            if path:
                links[code] = path[-1][1]
            path.append((int(depth), code))
    return links


def _check(sheet: Sheet, book: CodeBook, has_titles: bool) -> CodeBook:
    """Return the list. One without titles is a list of names, which are their own titles."""
    try:
        book.list_paths(book.titles)
    except ValueError as error:
        raise sheet.fault(str(error)) from None
    if len(book.leaves) < 2:
        raise sheet.fault("a code list needs at least two codes on its lowest level.")
    if has_titles or SheetColumn("", book.leaves).looks_like_codes:
        return book
    return CodeBook({code: code.replace("_", " ") for code in book.titles}, book.parents)
