"""A code list or concordance as columns of text, and what each column looks like."""

import itertools
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from svmtree._io import readers
from svmtree._io.options import Expectation, ReadOptions
from svmtree._tables.cells import as_text, compose
from svmtree._tables.frames import as_table
from svmtree._tables.table import DataError, Table, distinct_names, loose_name, stack_tables
from svmtree._utils.arrays import InputData

MOSTLY = 0.9  # Published lists have footnotes, and a few odd codes.

# Digits with a few letters and separators, as in 11-1011.00 or C10.1, or up to four capitals.
_ONE_CODE = r"[A-Za-z]{0,3}[-._ ]?\d[\d.\-/_ ]{0,20}[A-Za-z]{0,2}\d{0,3}"
_CODE = re.compile(rf"{_ONE_CODE}(?: ?[-\u2013] ?{_ONE_CODE})?|[A-Z]{{1,4}}")
_FOOTNOTE_MARK = re.compile(r"(?<=\w) ?([*\u2020\u2021\u00b9\u00b2\u00b3]+|[(\[]\w[)\]])$")
_SECTION_WORD = re.compile(r"^(?i:section|chapter|division|part) (?=([A-Z]|[IVX]+)$)")
_CAPTION = re.compile(r"(?i)(source|note)s?(:.*)?|.*:")
_YEAR = re.compile(r"(19[5-9]|20[0-9])\d")
_GAPS = {"", "-", "nan", "null", "NULL", "N/A", "n/a"}
_PLAIN = {0xA0: " "} | {0xFF10 + digit: str(digit) for digit in range(10)}  # Full-width digits.
_USUAL_HEADING = re.compile(
    r"code|title|name|old|new|from|to|level\d*|description|parent|label|class|id|order|notes?"
)
# What a heading's words say of its column. The first that matches decides.
_MEANINGS = {
    "parent": r"\bparent|broader",
    "depth": r"^(code|hierarchy)? ?(level|depth)$",
    "contrary": r"exclu|exklu|esclu|ausge(schl|nom)|see ?also|elsewhere|\bnon? (inclu|compr)"
    r"|\b(not|except|nicht|niet|inte|ikke|pas|não)\b",
    "aside": r"^(sort|seq)|^(row|line|no|nr|#) ?(no|nr|num(ber)?)?$|^year|\bpartial"
    r"|\b(order|(head)?count|version|flag|total|status|valid(ity|from|to)?|url|link)s?\b"
    r"|\b(cross|x)?ref(erence)?( ?to|s?$)|employ(ment|ed|ees)$|\bdate$",
    "title": r"title|\bname|names?\b",
    "note": r"notes?\b|inclu|example|comment|remark|definition|synonym|key ?word",
    "description": r"descr",
    "code": r"code",
}


class ListFile(NamedTuple):
    """A list or concordance in a file, with what the command's flags say about it."""

    path: str
    reading: ReadOptions = ReadOptions()
    columns: Sequence[str] = ()  # As in --code-columns.


@dataclass(frozen=True, eq=False)
class SheetColumn:
    cells: list[str]
    heading: str = ""  # In its loose form, or empty.
    name: str = ""  # For the user.

    @cached_property
    def values(self) -> set[str]:
        return set(self.cells) - {""}

    @cached_property
    def wording(self) -> str:
        """The heading's words and numbers in lower case, as in "isic 3.1 code" for ISIC3.1Code."""
        parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name if self.heading else "")
        return " ".join(re.findall(r"[^\W\d_]+|\d+(?:\.\d+)*|#", parted.casefold()))

    @cached_property
    def meaning(self) -> str:
        """A key of `_MEANINGS`, or "" if the heading says nothing."""
        return next((key for key, words in _MEANINGS.items() if re.search(words, self.wording)), "")

    @cached_property
    def is_numbered(self) -> bool:
        """Whether half its values or more are codes with digits, among which words stand out."""
        numbered = sum(is_code(value) and not value.isalpha() for value in self.values)
        return 2 * numbered >= len(self.values) > 0

    @cached_property
    def looks_like_codes(self) -> bool:
        odd = sum(not is_code(value) for value in self.values)
        allowed = max((1 - MOSTLY) * len(self.values), len(self.values) > 4)
        return odd <= allowed and self.meaning != "title"

    @cached_property
    def is_words(self) -> bool:
        worded = sum(bool(re.search(r"[^\W\d_]", value)) for value in self.values)
        return 2 * worded > len(self.values) and not self.looks_like_codes

    @cached_property
    def is_count(self) -> bool:
        """Whether it rises in even steps, as a row's number or a sort order does."""
        filled = list(filter(None, self.cells))
        if not all(re.fullmatch(r"[1-9]\d{0,17}|0", cell) for cell in filled):
            return False
        steps = {int(b) - int(a) for a, b in itertools.pairwise(filled)}
        return len(steps) == 1 and steps.pop() > 0

    def share_of(self, labels: Collection[str]) -> float:
        """Return the share of the labels that it holds."""
        return len(self.values.intersection(labels)) / max(1, len(labels))


class Sheet(NamedTuple):
    table: Table  # Only for its source, and to find a column by the user's name for it.
    columns: list[SheetColumn]  # None is empty.
    asked: Sequence[str] = ()  # The columns that the user named.

    def fault(self, cause: str) -> DataError:
        return DataError(self.table.source, cause)

    def find_asked(self) -> list[SheetColumn]:
        names = [self.table.find(name) for name in self.asked]
        by_name = {column.name: column for column in self.columns}
        for name in names:
            if name not in by_name:
                raise self.fault(f"the column {name!r} is empty.")
        return [by_name[name] for name in names]


def is_code(cell: str) -> bool:
    return bool(_CODE.fullmatch(cell))


def read_sheet(given: InputData, argument: str, labels: Collection[str]) -> Sheet:
    """Read a file of any format, or a table in any container. `argument` names the latter."""
    if isinstance(given, str | os.PathLike):
        given = ListFile(os.fspath(given))
    labels = set(labels)
    header = None
    asked: Sequence[str] = ()
    if isinstance(given, ListFile):
        # A code is no number, so its dot is no decimal mark.
        options = given.reading._replace(
            header=False, decimal=None, expected=Expectation(thin_rows=True)
        )
        table = stack_tables(list(readers.read_pieces(given.path, options)))
        header = None if given.reading.is_shared else given.reading.header
        asked = given.columns
    else:
        table = replace(as_table(given), source=argument)
    cells = [[compose(cell) for cell in as_text(each).tolist()] for each in table.columns.values()]
    headings = list(table.columns) if table.named else [""] * len(cells)
    if not table.named and header is not False:
        start = _find_header(cells, labels)
        if header or start >= 0:
            headings = [each[max(start, 0)] for each in cells]
            cells = [each[max(start, 0) + 1 :] for each in cells]
    cells = _without_captions(cells, headings, labels)
    names = distinct_names(headings)
    columns = [
        SheetColumn(_clean(own, labels), re.sub(r"[.:]", "", loose_name(heading)), name)
        for heading, name, own in zip(headings, names, cells, strict=True)
    ]
    table = table.rename(dict(zip(table.columns, names, strict=True)))
    sheet = Sheet(table, [each for each in columns if each.values], asked)
    if not sheet.columns:
        raise sheet.fault("it holds no codes.")
    return sheet


def _without_captions(
    columns: list[list[str]], headings: list[str], labels: Collection[str]
) -> list[list[str]]:
    """Drop a repeated header, and rows that open with the likes of "Source:" in place of a code."""
    is_numbered = bool(columns) and SheetColumn(columns[0]).is_numbered
    kept = []
    for row in zip(*columns, strict=True):
        is_caption = is_numbered and _CAPTION.fullmatch(row[0]) and row[0] not in labels
        is_header = any(headings) and list(row) == headings
        kept.append(not (is_caption or is_header))
    return [list(itertools.compress(cells, kept)) for cells in columns]


def _clean(cells: list[str], labels: Collection[str]) -> list[str]:
    """Empty the gaps, and trim codes such as 11.0 and 11*, unless the labels have them."""
    cells = [cell if cell in labels else cell.translate(_PLAIN) for cell in cells]
    cells = ["" if cell in _GAPS else cell for cell in cells]
    if all(re.fullmatch(r"((0|[1-9]\d*)\.0)?", cell) for cell in cells):
        bare = [cell.removesuffix(".0") for cell in cells]
    elif SheetColumn(cells).is_numbered:
        bare = [_FOOTNOTE_MARK.sub("", cell) for cell in cells]
        if any(cell[:1].isdigit() for cell in cells):  # Only numbers go under a section's letter.
            bare = [_SECTION_WORD.sub("", cell) for cell in bare]
    else:
        return cells
    changed = set(cells) - set(bare)
    stay_apart = len(set(bare)) == len(set(cells))  # As 1(a) and 1(b) must.
    return bare if stay_apart and changed.isdisjoint(labels) else cells


def _find_header(columns: list[list[str]], labels: Collection[str]) -> int:
    """Return the row of the headings, or -1.

    Anything may stand above two usual headings, and otherwise only captions and rows of one cell.
    """
    rows = list(itertools.islice(zip(*columns, strict=True), 30))
    for row, cells in enumerate(rows):
        if sum(bool(_USUAL_HEADING.fullmatch(loose_name(cell))) for cell in set(cells)) > 1:
            return row
    start = 0
    for row, cells in enumerate(rows):
        filled = list(filter(None, cells))
        is_caption = cells[0].endswith(":") and not cells[-1].endswith(":")
        is_wide = len(filled) > 1 or len(columns) == 1 or any(map(is_code, filled))
        if is_wide and not (is_caption and SheetColumn(columns[0]).is_numbered):
            start = row
            break
    firsts = [cells[start] for cells in columns]
    if any(_USUAL_HEADING.fullmatch(loose_name(cell)) for cell in firsts):
        return start
    below = [SheetColumn(cells[start + 1 :]) for cells in columns]
    coded = [(a, b) for a, b in zip(firsts, below, strict=True) if b.values and b.looks_like_codes]
    if any(first in labels for first, _ in coded):
        return -1
    years = {first for first, _ in coded if _YEAR.fullmatch(first)}
    is_header = any(first and _is_unlike(first, column) for first, column in coded)
    return start if is_header or 1 < len(years) == len(coded) else -1


def _is_unlike(cell: str, codes: SheetColumn) -> bool:
    """A section's letter and a range are like any codes, and other cells need the shape of one."""
    if re.fullmatch(r"[A-Z]|[IVX]+", cell) or (is_code(cell) and re.search(r"\d ?[-\u2013]", cell)):
        return False
    if _YEAR.fullmatch(cell):
        return all(len(code) != len(cell) for code in codes.values)
    letters = len(re.findall(r"[^\W\d_]", cell))
    counts = {len(re.findall(r"[^\W\d_]", code)) for code in codes.values if is_code(code)}
    return not is_code(cell) or letters > max(counts, default=0)
