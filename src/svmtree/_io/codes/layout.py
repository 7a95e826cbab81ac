"""The one rule that says which columns of a code list give the codes, the titles and the parents.

Headings decide where they can. Otherwise the codes are the first column that looks most like
codes, and the titles the nearest full column of words. A column holds parents only if its values
are codes of the list, or if it is a level of its own. Further words are more text for the code if
their heading says so, since under any other they may be exclusions. The rest is left out.
"""

import itertools
import re
from collections.abc import Collection
from typing import NamedTuple

from svmtree._io.codes.prefixes import imply_parents
from svmtree._io.codes.sheet import MOSTLY, Sheet, SheetColumn
from svmtree._utils.text import format_list

_OWN_TITLES = 0.6  # Distinct titles for each code, at the least. A few are just "Other".
_MOST_LEVELS = 8  # Of staggered titles. Every choice of so many columns is tried.
_LEVEL_HEADING = re.compile(
    r"section|division|major|minor|group|class|sector|chapter|categor|department|family|level\d"
)
_NAMES_HEADING = re.compile(r"^(id|class|label|key)$")


class Level(NamedTuple):
    codes: SheetColumn
    titles: SheetColumn | None = None


class Layout(NamedTuple):
    codes: SheetColumn  # Of the finest level.
    titles: list[SheetColumn]  # For each row's deepest code. Several are staggered.
    upper: list[Level]  # From the top.
    parents: SheetColumn | None
    keys: SheetColumn  # What the parents refer to: the codes, or the rows' ids.
    depths: SheetColumn | None
    notes: list[SheetColumn]

    def describe(self, sheet: Sheet, has_parents: bool) -> str:
        """Return which column gave what."""
        above = [level.codes for level in self.upper]
        above += filter(None, [self.parents or self.depths])
        own_titles = [level.titles for level in self.upper]
        given = {"codes": [self.codes], "titles": self.titles, "parents": above}
        given["more text"] = list(self.notes)
        used = [*itertools.chain(*given.values()), *own_titles]
        parts = [f"{role} from {_name(own)}" for role, own in given.items() if any(own)]
        if has_parents and not above:
            parts.insert(2, "parents from the codes")
        left_out = [column for column in sheet.columns if column not in used]
        return "; ".join(parts + [f"left out {_name(left_out)}"] * bool(left_out))


def find_layout(sheet: Sheet, labels: Collection[str]) -> Layout:
    """Return the columns' roles. `labels` are the training rows', which help to find the codes."""
    asked = sheet.find_asked()
    codes = asked[0] if asked else _find_codes(sheet, labels)
    others = [column for column in sheet.columns if column is not codes and column not in asked]
    parents = asked[2] if asked[2:] else _find_parents(codes, others)
    upper = [] if parents else _find_levels(codes, others, sheet)
    taken = [parents, *itertools.chain(*upper)]
    words = [c for c in others if c not in taken and _may_title(c, codes)]
    titles = asked[1:2] or _find_titles(codes, words, sheet)
    notes = [column for column in words if column not in titles]
    depths = next((column for column in others if _gives_depths(column, codes)), None)
    keys = _find_keys(parents, codes, others) if parents else codes
    return Layout(codes, titles, upper, parents, keys, None if parents or upper else depths, notes)


def _find_codes(sheet: Sheet, labels: Collection[str]) -> SheetColumn:
    columns = [c for c in sheet.columns if c.meaning not in ("parent", "depth", "contrary")]
    columns = columns or sheet.columns
    most = max(column.share_of(labels) for column in columns)
    labelled = [c for c in columns if c.share_of(labels) == most > 0.5]
    called = [column for column in columns if column.heading == "code"]
    for found in labelled, called:
        if len(found) == 1 and not (found[0].is_count and called and found != called):
            return found[0]
    pool = [c for c in labelled or columns if c.looks_like_codes and c.meaning != "aside"]
    if not pool:  # Then the classes' names are their codes.
        return max(labelled or columns, key=_rank_names)
    uncounted = [column for column in pool if not column.is_count or column.meaning == "code"]
    finest = [c for c in pool if not any(_is_level(c, other, sheet) for other in uncounted)] or pool
    sizes = [
        len(c.values) + sum(len(u.values) for u in pool if _has_own_rows(u, c)) for c in finest
    ]
    finest = [column for column, size in zip(finest, sizes, strict=True) if 2 * size > max(sizes)]
    best = max(finest, key=_rank_codes)
    if len(finest) > 1 and not any(_rank_codes(best)[:3]):
        advice = sheet.table.advice("Pass --code-columns CODE,TITLE", "Call the right one 'code'")
        raise sheet.fault(f"the codes could be in {_name(finest)}. {advice}.")
    return best


def _rank_codes(column: SheetColumn) -> tuple[bool, bool, bool, int]:
    """Codes are called so, or nest, or have letters or dots, or are at least in order."""
    codes = list(dict.fromkeys(filter(None, column.cells)))
    marked = any(not code.isdecimal() or code[0] == "0" != code for code in codes)
    is_sorted = codes == sorted(codes, key=lambda code: (len(code), code))
    regular = marked or (is_sorted and (len(codes) > 5 or len(set(map(len, codes))) == 1))
    nested = 2 * len(imply_parents(codes)) > len(codes)
    return column.meaning == "code", nested, regular and not column.is_count, len(codes)


def _rank_names(column: SheetColumn) -> tuple[bool, bool, int]:
    is_called = column.meaning == "code" or bool(_NAMES_HEADING.match(column.heading))
    return is_called, column.is_words and column.meaning in ("", "title"), len(column.values)


def _find_parents(codes: SheetColumn, others: list[SheetColumn]) -> SheetColumn | None:
    """Return the column that is called so, or else one that mostly names other codes."""
    called = [c for c in others if c.meaning == "parent" and not re.search("title|name", c.heading)]
    if called:
        return max(called, key=lambda column: column.share_of(codes.values))
    implied = imply_parents(list(dict.fromkeys(codes.cells)))
    for column in others:
        pairs = [pair for pair in zip(codes.cells, column.cells, strict=True) if all(pair)]
        is_partial = len(codes.values) <= 2 * len(pairs) < 2 * len(list(filter(None, codes.cells)))
        fits = all(parent in codes.values and parent != code for code, parent in pairs)
        agreeing = sum(implied.get(code, parent) == parent for code, parent in pairs)
        groups = len(column.values) < len(pairs) and agreeing >= MOSTLY * len(pairs)
        if not column.meaning and is_partial and fits and groups:
            return column
    return None


def _find_keys(parents: SheetColumn, codes: SheetColumn, others: list[SheetColumn]) -> SheetColumn:
    """Return the column that the parents' heading names, as parent_id does, or else the codes."""
    for column in others:
        is_named = parents.heading == f"parent{column.heading}" and column is not parents
        is_id = column.heading == "id" and parents.values.isdisjoint(codes.values)
        holds_them = column.share_of(parents.values) >= max(0.5, codes.share_of(parents.values))
        if (is_named or is_id) and holds_them:
            return column
    return codes


def _find_levels(codes: SheetColumn, others: list[SheetColumn], sheet: Sheet) -> list[Level]:
    """Return the levels above the codes, from the top, each with any column that titles it."""
    coded = [column for column in others if column.looks_like_codes]
    found = [column for column in coded if _is_level(column, codes, sheet)]
    words = [
        column
        for column in others
        if column.is_words and column.meaning in ("", "title", "description")
    ]
    levels = []
    for column in sorted(found, key=lambda c: (not _is_sure_level(c, codes), _rank_level(c))):
        titles = [each for each in words if gives_titles(each, column)]
        own = min(titles, key=lambda each: _rank_titles(each, column, sheet), default=None)
        if own or _is_sure_level(column, codes):
            words = [each for each in words if each is not own]
            levels.append(Level(column, own))
    if not imply_parents(list(dict.fromkeys(codes.cells))):
        named = [column for column in words if _names_level(column, codes)]
        levels += [Level(c) for c in named if not any(gives_titles(c, each) for each in found)]
    return sorted(levels, key=lambda level: _rank_level(level.codes))


def _rank_level(column: SheetColumn) -> tuple[int, int, int]:
    """A higher level starts no later, and has no more values."""
    start = next(row for row, cell in enumerate(column.cells) if cell)
    return start, len(column.values), max(map(len, column.values)) if column.looks_like_codes else 0


def _continue(last: str, cell: str) -> str:
    return cell or last


def _list_pairs(upper: SheetColumn, codes: SheetColumn) -> set[tuple[str, str]]:
    """Return each code with the value above it. A blank cell continues the one above."""
    continued = itertools.accumulate(upper.cells, _continue)
    return {pair for pair in zip(codes.cells, continued, strict=True) if pair[0]}


def _has_own_rows(upper: SheetColumn, codes: SheetColumn) -> bool:
    """Whether each of its values opens one run of rows without a finer code, as when staggered."""
    pairs = list(zip(upper.cells, codes.cells, strict=True))
    starts_first = next(not code for cell, code in pairs if cell or code)
    runs = [next(run) for _, run in itertools.groupby((p for p in pairs if p[0]), lambda p: p[0])]
    opens_runs = len(runs) == len(upper.values) and not any(code for _, code in runs)
    # A year or a cross-reference may happen to do so too.
    is_figure = all(map(str.isdecimal, upper.values)) and (all(upper.cells) or len(runs) == 1)
    return starts_first and opens_runs and (not is_figure or _are_prefixes(upper, codes))


def _are_prefixes(upper: SheetColumn, codes: SheetColumn) -> bool:
    pairs = {tuple(re.sub(r"\W", "", cell) for cell in pair) for pair in _list_pairs(upper, codes)}
    tells_something = len(upper.values) > 1 or len(min(upper.values)) > 1
    fit = (code.startswith(value.rstrip("0") or "0") and code != value for code, value in pairs)
    return tells_something and all(fit)


def _is_sure_level(upper: SheetColumn, codes: SheetColumn) -> bool:
    """Whether it needs no titles to show that it is a level."""
    is_called = bool(_LEVEL_HEADING.search(upper.heading)) and len(upper.values) > 1
    return is_called or _has_own_rows(upper, codes) or _are_prefixes(upper, codes)


def _is_level(upper: SheetColumn, codes: SheetColumn, sheet: Sheet) -> bool:
    """Whether its codes group the others, and are more than a year or a skill level that does."""
    if upper is codes or upper.meaning not in ("", "code"):
        return False
    pairs = _list_pairs(upper, codes)
    above = {value for _, value in pairs}
    if "" in above:
        return False
    if _has_own_rows(upper, codes):
        return True
    # A code under two values of a level that is called one is a fault, which is reported later.
    nests = len(pairs) == len(codes.values) or _LEVEL_HEADING.search(upper.heading)
    if len(above) >= len(codes.values) or not nests:
        return False
    words = [column for column in sheet.columns if column.is_words]
    own = [column for column in words if gives_titles(column, upper)]
    are_titled = own and any(gives_titles(c, codes) for c in words if c not in own)
    # Two values may go with two words by chance.
    is_telling = len(above) > 2 or any(column.meaning == "title" for column in own)
    return _is_sure_level(upper, codes) or bool(are_titled and is_telling and len(above) > 1)


def _names_level(words: SheetColumn, codes: SheetColumn) -> bool:
    """Whether the words group the codes, as the names of a level do."""
    pairs = _list_pairs(words, codes)
    runs = len(list(itertools.groupby(filter(None, words.cells))))
    is_coarser = 1 < len(words.values) < len(codes.values)
    if not codes.looks_like_codes:
        return is_coarser
    groups = len(pairs) == len(codes.values) and len(words.values) < _OWN_TITLES * len(pairs)
    in_runs = all(words.cells) and 3 <= runs == len(words.values)
    return is_coarser and groups and (in_runs or bool(_LEVEL_HEADING.search(words.heading)))


def gives_titles(words: SheetColumn, codes: SheetColumn) -> bool:
    """Whether each code has one of the words, and mostly one of its own."""
    pairs = [(code, word) for code, word in zip(codes.cells, words.cells, strict=True) if word]
    coded = {pair for pair in pairs if pair[0]}
    n_codes = len({code for code, _ in coded})
    n_rows = max(len(pairs), sum(map(bool, codes.cells)))
    are_together = sum(bool(code) for code, _ in pairs) >= MOSTLY * n_rows
    return are_together and MOSTLY * len(coded) <= n_codes <= len(words.values) / _OWN_TITLES


def _may_title(words: SheetColumn, codes: SheetColumn) -> bool:
    """Whether it has words of its own for the codes, and not the same few for all."""
    pairs = {pair for pair in zip(codes.cells, words.cells, strict=True) if pair[1]}
    is_varied = len(words.values) >= _OWN_TITLES * len(pairs) or words.meaning == "title"
    return words.is_words and is_varied and words.meaning in ("", "title", "description", "note")


def _find_titles(codes: SheetColumn, words: list[SheetColumn], sheet: Sheet) -> list[SheetColumn]:
    """Return a full column of words, or several that have each row's title in turn."""
    rows = [row for row, code in enumerate(codes.cells) if code]

    def is_full(columns: Collection[SheetColumn]) -> bool:
        return sum(any(c.cells[row] for c in columns) for row in rows) >= MOSTLY * len(rows)

    ranked = sorted(words, key=lambda column: _rank_titles(column, codes, sheet))
    partial = [column for column in ranked if column.meaning != "note" and not is_full([column])]
    subsets = (itertools.combinations(partial[:_MOST_LEVELS], n) for n in range(2, _MOST_LEVELS))
    staggered = [list(own) for own in itertools.chain(*subsets) if _are_apart(own) and is_full(own)]
    options = [[c] for c in ranked if is_full([c]) or (c.meaning == "title" and not staggered)]
    options += sorted(staggered, key=lambda own: (_measure_words(own), -len(own)))[:1]
    shortest = min((_measure_words(own) for own in options), default=0)

    def rank(own: list[SheetColumn]) -> tuple[int, bool]:
        return _rank_titles(own[0], codes, sheet)[0], _measure_words(own) > 2 * shortest

    return min(options, key=rank, default=ranked[:1])


def _are_apart(columns: Collection[SheetColumn]) -> bool:
    return all(sum(map(bool, row)) <= 1 for row in zip(*(c.cells for c in columns), strict=True))


def _rank_titles(words: SheetColumn, codes: SheetColumn, sheet: Sheet) -> tuple[int, int, bool]:
    """By heading, then the nearest, and of two as near the one on the right."""
    gap = sheet.columns.index(words) - sheet.columns.index(codes)
    return {"title": 0, "note": 2}.get(words.meaning, 1), abs(gap), gap < 0


def _measure_words(columns: list[SheetColumn]) -> float:
    values = [value for column in columns for value in column.values]
    return sum(map(len, values)) / len(values)


def _gives_depths(column: SheetColumn, codes: SheetColumn) -> bool:
    """Whether it numbers the levels of an outline, on which the codes' lengths agree."""
    pairs = [pair for pair in zip(codes.cells, column.cells, strict=True) if all(pair)]
    if column.meaning != "depth" or not all(depth.isdecimal() for _, depth in pairs):
        return False
    depths = [int(depth) for _, depth in pairs]
    is_outline = all(
        b <= a + 1 for a, b in itertools.pairwise([min(depths, default=0) - 1, *depths])
    )
    lengths = {(len(code), depth) for code, depth in pairs}
    return (
        is_outline and len(set(depths)) > 1 and len(lengths) == len({size for size, _ in lengths})
    )


def _name(columns: Collection[SheetColumn | None]) -> str:
    names = [repr(c.name) if c.heading else f"column {c.name}" for c in columns if c]
    return format_list(names)
