"""Read a concordance: what each code of an old list became in the revised one.

It reads from left to right, unless its headings say otherwise.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from svmtree._io.codes.sheet import Sheet, SheetColumn, is_code, read_sheet
from svmtree._tables.cells import cell_text
from svmtree._utils.arrays import InputData
from svmtree._utils.text import format_list

_OLD = re.compile(r"^(old|from|source|prev|former|orig|before)|(old|from)$")
_NEW = re.compile(r"^(new|to(code)?$|target|current|revised|after)|new$")
_NO_CODE = re.compile(r"(?i)new|retired|deleted|dropped|removed|none|n\.?a\.?")
_ADVICE = "Head the two columns of --recode 'old' and 'new', or name them with --code-columns."


def read_concordance(given: InputData, labels: Collection[str]) -> dict[str, list[str]]:
    """Return each old code's successors, from a dict or a table with a row for each pair."""
    if isinstance(given, Mapping):
        return {cell_text(old): _list_successors(new) for old, new in given.items()}
    sheet = read_sheet(given, "recode", labels)
    columns = [_without_remarks(column) for column in sheet.find_asked()[:2] or sheet.columns]
    old, new = columns if sheet.asked else _order(_find_codes(sheet, columns, labels))
    if not old.share_of(labels) and new.share_of(labels) > 0.5:
        cause = f"the labels are in its column of new codes, {new.name!r}, and not in {old.name!r}."
        raise sheet.fault(f"{cause} {_ADVICE}")
    pairs = [pair for pair in zip(old.cells, new.cells, strict=True) if any(pair)]
    successors: dict[str, list[str]] = {}
    for code, successor in _fill_blanks(sheet, pairs):
        own = successors.setdefault(code, [])
        if successor and successor not in own:
            own.append(successor)
    successors.pop("", None)
    return successors


def _without_remarks(column: SheetColumn) -> SheetColumn:
    """Among codes, a word such as "retired" is an empty cell."""
    cells = ["" if _NO_CODE.fullmatch(cell) else cell for cell in column.cells]
    cleared = SheetColumn(cells, column.heading, column.name)
    return cleared if cleared.values and cleared.looks_like_codes else column


def _find_codes(
    sheet: Sheet, columns: list[SheetColumn], labels: Collection[str]
) -> list[SheetColumn]:
    """Narrow the columns down by one test after another, as long as two are left."""
    tests = [
        lambda c: c.meaning in ("", "code"),
        lambda c: c.looks_like_codes,
        lambda c: not c.values <= {"0", "1", "Y", "N", "X", "P"},
        lambda c: c.meaning == "code" or _OLD.search(c.heading) or _NEW.search(c.heading),
        lambda c: re.search(r"\d", c.heading),
        lambda c: len(c.values) > 1,
        lambda c: not c.is_count or c.share_of(labels) > 0.5,
    ]
    for test in tests:
        passed = list(filter(test, columns))
        if len(passed) >= 2:
            columns = passed
    if len(columns) != 2:
        found = format_list([repr(column.name) for column in columns])
        raise sheet.fault(f"a concordance needs two columns of codes, and has {found}. {_ADVICE}")
    return columns


def _order(columns: list[SheetColumn]) -> list[SheetColumn]:
    """Return the old codes first. Words in the headings decide, and then years or revisions."""
    ages = [bool(_NEW.search(c.heading)) - bool(_OLD.search(c.heading)) for c in columns]
    numbers = [re.findall(r"\d+", column.heading) for column in columns]
    if ages[0] == ages[1] and all(numbers):
        ages = [_read_revision(own[-1]) for own in numbers]
    return columns[::-1] if ages[0] > ages[1] else columns


def _read_revision(digits: str) -> int:
    """Two digits are a year, so that 88 comes before 08."""
    number = int(digits[:9])
    if len(digits) == 2:
        return number + (1900 if number >= 50 else 2000)
    return number


def _fill_blanks(sheet: Sheet, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A blank old code marks a new one, or else continues a split that is written only once."""
    uses = Counter(old for old, _ in set(pairs) if old)
    splits_are_written_out = max(uses.values(), default=0) > 1
    has_retired = any(not new for _, new in pairs)
    filled = []
    last_old, last_new = "", ""
    for old, new in pairs:
        if not old and last_old and last_new and not splits_are_written_out:
            is_sibling = is_code(new) and new[:-1] == last_new[:-1]
            has_changed = last_old != last_new
            if is_sibling and has_changed:
                old = last_old
            elif (is_sibling or has_changed) and not has_retired:
                raise sheet.fault(
                    f"{new!r} has no old code, so it could be new, or a part of {last_old!r}. "
                    "For --recode, write the old code beside it, or delete the row."
                )
        filled.append((old, new))
        last_old, last_new = old, new
    return filled


def _list_successors(new: InputData) -> list[str]:
    if new is None:
        return []
    return list(dict.fromkeys(map(cell_text, [new] if np.isscalar(new) else new)))
