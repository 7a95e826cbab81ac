"""Read a list that has a column for each level, in full rows or staggered, with titles or none."""

from collections import Counter, defaultdict
from typing import NamedTuple

from svmtree._io.codes.sheet import Sheet, SheetColumn
from svmtree._tables.code_book import CodeBook

_OWN_TITLES = 0.6  # Distinct titles for each code, at the least. A few are just "Other".
_MOSTLY = 0.9
_PARTING = " > "  # Between the names on a path, where the last alone would be ambiguous.

Path = tuple[str, ...]


class Level(NamedTuple):
    codes: SheetColumn
    titles: SheetColumn | None = None


def pair_titles(
    codes: list[SheetColumn], words: list[SheetColumn]
) -> tuple[list[Level], list[SheetColumn]]:
    """Return each column of codes with any column that titles it, and the words left over."""
    levels = [Level(column) for column in codes]
    spare = []
    for column in sorted(words, key=lambda each: not each.is_called_title):
        fitting = [k for k, each in enumerate(codes) if gives_titles(column, each)]
        free = [k for k in fitting if levels[k].titles is None]
        if free:
            coarsest = min(free, key=lambda k: len(codes[k].values))
            levels[coarsest] = Level(codes[coarsest], column)
        elif not fitting:
            spare.append(column)
    return levels, spare


def gives_titles(words: SheetColumn, codes: SheetColumn) -> bool:
    """Whether each code has one of the words, and mostly one of its own."""
    pairs = [(code, word) for code, word in zip(codes.cells, words.cells, strict=True) if word]
    coded = {pair for pair in pairs if pair[0]}
    n_codes = len({code for code, _ in coded})
    covered = sum(bool(code) for code, _ in pairs) >= _MOSTLY * len(pairs)
    return covered and _MOSTLY * len(coded) <= n_codes <= len(words.values) / _OWN_TITLES


def is_coarser(words: SheetColumn, codes: SheetColumn) -> bool:
    """Whether the words group the codes, as the names of a level do."""
    pairs = {pair for pair in zip(codes.cells, words.cells, strict=True) if all(pair)}
    return 1 < len(words.values) < _OWN_TITLES * len(pairs) and len(pairs) <= len(codes.values)


def read_levels(sheet: Sheet, levels: list[Level], shared: SheetColumn | None) -> CodeBook:
    """Return the list, given its levels from the top. A blank cell continues the one above it.

    A title in `shared` belongs to the deepest code of its row.
    """
    titles: dict[Path, str] = {}
    current = [""] * len(levels)
    for row in range(len(levels[0].codes.cells)):
        path: Path = ()
        for depth, (codes, own) in enumerate(levels):
            if codes.cells[row]:
                current[depth:] = [codes.cells[row]] + [""] * (len(levels) - depth - 1)
                path = _make_path(current, levels)
                titles[path] = titles.get(path) or (own.cells[row] if own else "")
        if path and shared:
            titles[path] = titles[path] or shared.cells[row]
    names = _name_paths(sheet, list(titles), levels[-1].codes.looks_like_codes)
    parents = {names[path]: names[path[:-1]] for path in titles if len(path) > 1}
    return CodeBook({names[path]: title for path, title in titles.items()}, parents)


def _make_path(cells: list[str], levels: list[Level]) -> Path:
    """A code that is merely repeated on the next level is one code."""
    path: list[str] = []
    for cell, level in zip(cells, levels, strict=True):
        if cell and not (path and cell == path[-1] and level.codes.looks_like_codes):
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
