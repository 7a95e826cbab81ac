"""Read a code list: its codes, titles and parents, and whatever else it says of each code."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from svmtree._io.codes.layout import Layout, find_layout
from svmtree._io.codes.prefixes import find_ranges, imply_parents
from svmtree._io.codes.sheet import Sheet, SheetColumn, is_code, read_sheet
from svmtree._tables.code_book import CodeBook
from svmtree._utils.arrays import InputData
from svmtree._utils.text import format_list

_PARTING = " > "  # Between the names on a path, where the last alone would be ambiguous.
_OPEN_END = re.compile(r"(?i)([,&/-]|\b(and|or|of|for|in|the))$")

Path = tuple[str, ...]


def read_code_book(given: InputData, labels: Collection[str]) -> CodeBook:
    """Return the list in a file, a table, or a dict from codes to titles.

    `labels` are the training rows', if any. They help to find codes that look like words.
    """
    is_dict = isinstance(given, Mapping) and all(isinstance(each, str) for each in given.values())
    if is_dict:
        given = {"code": list(given), "title": list(given.values())}
    sheet = read_sheet(given, "codes", labels)
    layout = find_layout(sheet, labels)
    book = _read_rows(sheet, layout)
    if not (is_dict or sheet.asked):
        _refuse_phrases(sheet, layout.codes, book.titles.keys() - set(labels))
    if not layout.upper:
        book = _add_parents(book, layout)
    try:
        book.list_paths(book.titles)
    except ValueError as error:
        raise sheet.fault(str(error)) from None
    if len(book.leaves) < 2:
        raise sheet.fault("a code list needs at least two codes on its lowest level.")
    if not (layout.titles or layout.codes.looks_like_codes):  # Names are their own titles.
        book = replace(book, titles={code: code.replace("_", " ") for code in book.titles})
    return replace(book, reading=layout.describe(sheet, bool(book.parents)))


def _refuse_phrases(sheet: Sheet, codes: SheetColumn, unused: set[str]) -> None:
    """Several words among numbers may be a code, but are more often a subheading or a remark."""
    phrases = sorted(cell for cell in unused & codes.values if " " in cell and not is_code(cell))
    if phrases and codes.is_numbered:
        found = format_list([repr(cell) for cell in phrases])
        advice = sheet.table.advice("pass --code-columns CODE,TITLE", "give a dict of titles")
        raise sheet.fault(
            f"there are words among the codes: {found}. "
            f"Delete such rows, or {advice} to keep them as codes."
        )


def _read_titles(layout: Layout) -> list[str]:
    """Return each row's title, with any rest of it from the rows below that have no code."""
    columns = [layout.codes, *(level.codes for level in layout.upper)]
    rows = range(len(layout.codes.cells))
    titles = ["".join(column.cells[row] for column in layout.titles) for row in rows]
    last = None
    for row, title in enumerate(titles):
        if any(column.cells[row] for column in columns):
            last = row
        elif last is not None and (title[:1].islower() or _OPEN_END.search(titles[last])):
            titles[last] = f"{titles[last]} {title}".strip()
        else:  # A subheading, which belongs to no code.
            last = None
    return titles


def _read_rows(sheet: Sheet, layout: Layout) -> CodeBook:
    """Return the codes under their levels. A blank cell continues the one above it."""
    levels = [*layout.upper, (layout.codes, None)]
    titles: dict[Path, str] = {}
    notes: dict[Path, list[str]] = defaultdict(list)
    current = [""] * len(levels)
    for row, title in enumerate(_read_titles(layout)):
        path: Path = ()
        for depth, (codes, own) in enumerate(levels):
            cell = codes.cells[row]
            is_footnote = codes.looks_like_codes and not (title or is_code(cell))
            if cell and not is_footnote:
                current[depth:] = [cell] + [""] * (len(levels) - depth - 1)
                path = _make_path(current, [column for column, _ in levels])
                titles[path] = titles.get(path) or (own.cells[row] if own else "")
        if path:
            titles[path] = titles[path] or title
            notes[path] += [title, *(column.cells[row] for column in layout.notes)]
    names = _name_paths(sheet, list(titles), layout.codes.looks_like_codes)
    parents = {names[path]: names[path[:-1]] for path in titles if len(path) > 1}
    further = {
        names[path]: [text for text in dict.fromkeys(texts) if text not in ("", titles[path])]
        for path, texts in notes.items()
    }
    return CodeBook({names[path]: title for path, title in titles.items()}, parents, further)


def _make_path(cells: list[str], levels: list[SheetColumn]) -> Path:
    """A code that is merely repeated on the next level is one code."""
    path: list[str] = []
    for cell, level in zip(cells, levels, strict=True):
        if cell and not (path and cell == path[-1] and level.looks_like_codes):
            path.append(cell)
    return tuple(path)


def _name_paths(sheet: Sheet, paths: list[Path], leaves_are_codes: bool) -> dict[Path, str]:
    """Return each path's last name or, where several share it, the whole path."""
    inner = {path[:-1] for path in paths}
    uses = Counter(path[-1] for path in paths)
    leaves = defaultdict(list)
    for path in paths:
        if path not in inner:
            leaves[path[-1]].append(path)
    for code, own in leaves.items():
        if len(own) > 1 and leaves_are_codes:
            first, second = (_PARTING.join(path[:-1]) for path in own[:2])
            raise sheet.fault(f"the code {code!r} stands under both {first!r} and {second!r}.")
    names = {}
    for path in paths:
        # A class keeps its name before a parent does, since the labels use it.
        alone = uses[path[-1]] == 1 or leaves.get(path[-1]) == [path]
        names[path] = path[-1] if alone else _PARTING.join(path)
        if not alone and len(path) == 1:
            names[path] += f"{_PARTING}any"
    return names


def _add_parents(book: CodeBook, layout: Layout) -> CodeBook:
    """Return a flat list with the parents that a column names, or that depths or codes imply."""
    codes = list(book.titles)
    if layout.parents:
        by_key = dict(zip(layout.keys.cells, layout.codes.cells, strict=True))
        above = [by_key.get(cell, cell) if cell else "" for cell in layout.parents.cells]
        pairs = zip(layout.codes.cells, above, strict=True)
        links = {code: up for code, up in pairs if code in book.titles and up not in ("", code)}
        # One value that stands above everything, such as 0 or ROOT, only says "no parent".
        unlisted = set(links.values()) - book.titles.keys()
        if len(unlisted) == 1 and len(links) == len(codes):
            links = {code: up for code, up in links.items() if up not in unlisted}
    elif layout.depths:
        links = _follow_depths(layout.codes, layout.depths)
    else:
        links = imply_parents(codes)
    empty = find_ranges(codes).keys() - links.values()  # A range is no class.
    titles = dict.fromkeys(links.values(), "") | book.titles
    titles = {code: title for code, title in titles.items() if code not in empty}
    return replace(book, titles=titles, parents={c: up for c, up in links.items() if c in titles})


def _follow_depths(codes: SheetColumn, depths: SheetColumn) -> dict[str, str]:
    """A code's parent is the last one before it that is less deep."""
    links = {}
    path: list[tuple[int, str]] = []
    for code, depth in zip(codes.cells, depths.cells, strict=True):
        if code and depth:
            above = itertools.takewhile(lambda step: step[0] < int(depth), path)  # noqa: B023
            path = [step for step in above if step[1] != code]
            if path:
                links[code] = path[-1][1]
            path.append((int(depth), code))
    return links
