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
from svmtree._utils.warn import warn_caller

_OLD = re.compile(r"^(source|prev|former|orig|before)|\b(old|from)(code)?\b|^old|codeold$")
_NEW = re.compile(r"^(new|to ?(code)?$|target|current|revised|after)|(\b|code)new\b")
_NO_CODE = re.compile(r"(?i)new|retired|deleted|dropped|removed|none|n\.?a\.?")
_SAME = re.compile(r"(?i)unchanged|no change|same|=")
_PART = re.compile(r"(?i)^(ex\.?|part of) ?(?=\d)| ?(\(?(part|pt\.?)\)?|\*)$")
_VERSION = re.compile(r"\d+(?:\.\d+)*")
_ADVICE = "Head the two columns of --recode 'old' and 'new', or name them with --code-columns."


def read_concordance(given: InputData, labels: Collection[str]) -> dict[str, list[str]]:
    """Return each old code's successors, from a dict or a table with a row for each pair."""
    if isinstance(given, Mapping):
        return {cell_text(old): _list_successors(new) for old, new in given.items()}
    sheet = read_sheet(given, "recode", labels)
    columns = [
        _without_remarks(column, labels) for column in sheet.find_asked()[:2] or sheet.columns
    ]
    old, new = columns if sheet.asked else _order(_find_codes(sheet, columns, labels))
    if not old.share_of(labels) and new.share_of(labels) > 0.5:
        cause = f"the labels are in its column of new codes, {new.name!r}, and not in {old.name!r}."
        raise sheet.fault(f"{cause} {_ADVICE}")
    pairs = [pair for pair in zip(old.cells, new.cells, strict=True) if any(pair)]
    successors: dict[str, list[str]] = {}
    for olds, news in _fill_blanks(sheet, pairs):
        for code in _split_cell(olds, labels):
            found = [code] if _SAME.fullmatch(news) else _split_cell(news, labels)
            successors[code] = list(dict.fromkeys([*successors.get(code, []), *found]))
    _require_whole(sheet, old, successors, labels)
    _require_matched(sheet, successors.keys(), set(labels))
    _require_codes(sheet, successors, labels)
    return successors


def _without_remarks(column: SheetColumn, labels: Collection[str]) -> SheetColumn:
    """Among codes, a word such as "retired" is an empty cell. Beside EU, NA is a code."""
    remarks = set(filter(_NO_CODE.fullmatch, column.values)).difference(labels)
    if any(code.isalpha() and is_code(code) for code in column.values - remarks):
        remarks = {cell for cell in remarks if not is_code(cell)}
    cells = ["" if cell in remarks else cell for cell in column.cells]
    cleared = SheetColumn(cells, column.heading, column.name)
    are_codes = cleared.looks_like_codes or cleared.is_numbered
    return cleared if cleared.values and are_codes else column


def _split_cell(cell: str, labels: Collection[str]) -> list[str]:
    """Return the codes in a cell such as "11, 12" or "ex 22"."""
    codes = [_PART.sub("", part.strip()) for part in re.split(r"[,;+&\n]| and | or ", cell)]
    if cell not in labels and all(is_code(code) and not code.isalpha() for code in codes):
        return codes
    return [cell] if cell else []


def _require_whole(
    sheet: Sheet, old: SheetColumn, successors: dict[str, list[str]], labels: Collection[str]
) -> None:
    """If only a part of a code is said to move, the rest may stay, or may not."""
    for cell in sorted(old.values.difference(labels)):
        code = _PART.sub("", cell)
        if code in labels and len(successors.get(code, ())) == 1 and code not in old.values:
            raise sheet.fault(
                f"{cell!r} is only a part of {code!r}. For --recode, add a row for the rest."
            )


def _require_matched(sheet: Sheet, olds: Collection[str], labels: set[str]) -> None:
    """A label that the concordance names in another way would silently keep its old code."""
    unmatched = {_loosen(label): label for label in labels.difference(olds)}
    found = []
    for cell in sorted(set(olds) - labels):
        meant = [unmatched.get(_loosen(cell))]
        if is_code(cell) and (ends := re.fullmatch(r"(.+?) ?[-\u2013/] ?(.+)", cell)):
            alike = (each for each in labels if len(each) == len(ends[1]) == len(ends[2]))
            meant += sorted(each for each in alike if ends[1] <= each <= ends[2])
        elif not is_code(cell):
            meant += [word for word in re.findall(r"\S*\d\b", cell) if word in labels]
        found += [f"{cell!r} for {label!r}" for label in meant if label][:1]
    if found:
        raise sheet.fault(
            f"its old codes are not written as the labels are: {format_list(found)}. "
            "For --recode, give each a row of its own, and spell it as its label."
        )
    if labels and labels.isdisjoint(olds):  # It may list only changes, of which these have none.
        warn_caller(
            f"{sheet.table.source}: none of the labels, such as {min(labels)!r}, is among its old "
            "codes, so none changes."
        )


def _loosen(code: str) -> str:
    return re.sub(r"\.0$|[\W_]", "", code).lstrip("0").casefold()


def _require_codes(sheet: Sheet, successors: dict[str, list[str]], labels: Collection[str]) -> None:
    """A remark in place of a new code would become a class."""
    new = SheetColumn([code for own in successors.values() for code in own])
    odd = [cell for cell in new.values.difference(labels) if not is_code(cell)]
    remarks = [c for c in odd if " " in c or not (sheet.asked or re.search(r"\d", c))]
    if remarks and new.is_numbered:
        found = format_list([repr(cell) for cell in sorted(remarks)])
        raise sheet.fault(
            f"there are words among its new codes: {found}. Write a code there, or nothing for a "
            "retired one. With --code-columns OLD,NEW, a single word is taken as a code."
        )


def _find_codes(
    sheet: Sheet, columns: list[SheetColumn], labels: Collection[str]
) -> list[SheetColumn]:
    """Narrow the columns down by one test after another, as long as two are left."""
    tests = [
        lambda c: c.meaning in ("", "code"),
        lambda c: c.looks_like_codes,
        lambda c: not c.values <= {"0", "1", "Y", "N", "X", "P"},
        lambda c: c.meaning == "code" or _OLD.search(c.wording) or _NEW.search(c.wording),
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
    ages = [bool(_NEW.search(c.wording)) - bool(_OLD.search(c.wording)) for c in columns]
    if ages[0] != ages[1]:
        return columns[::-1] if ages[0] > ages[1] else columns
    left, right = _read_revisions([re.sub(r"\d+ digits?", "", c.wording) for c in columns])
    return columns[::-1] if left > right else columns


def _read_revisions(headings: list[str]) -> list[list[int]]:
    """Return two years, or two versions of one name. Other numbers cannot be compared."""
    years = [re.findall(r"\b(?:19|20)\d\d\b", heading) for heading in headings]
    if all(len(own) == 1 for own in years):
        return [[int(own[0])] for own in years]
    versions = [_VERSION.findall(heading) for heading in headings]
    names = {re.sub(r"codes?|[\d. ]", "", heading) for heading in headings}
    if len(names) == 1 and all(len(own) == 1 for own in versions):
        numbers = [own[0] for own in versions]
        if all(re.fullmatch(r"(19|20)?\d\d", number) for number in numbers):
            return [[_read_year(number)] for number in numbers]
        # A dot may have been left out, so 31 need not be later than 4.
        if all(re.fullmatch(r"\d(\.\d{1,9})*", number) for number in numbers):
            return [list(map(int, number.split("."))) for number in numbers]
    return [[], []]


def _read_year(digits: str) -> int:
    """Two digits are a year, so that 88 comes before 08."""
    number = int(digits)
    if len(digits) == 2:
        return number + (1900 if number >= 50 else 2000)
    return number


def _fill_blanks(sheet: Sheet, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A blank old code marks a new one, or else continues a split that is written only once."""
    uses = Counter(old for old, _ in set(pairs) if old)
    splits_are_written_out = max(uses.values(), default=0) > 1
    filled = []
    last_old, last_new = "", ""
    for old, new in pairs:
        if not old and last_old and last_new and not splits_are_written_out:
            is_sibling = is_code(new) and new[:-1] == last_new[:-1]
            has_changed = last_old != last_new
            if is_sibling and has_changed:
                old = last_old
            elif is_sibling or has_changed:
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
