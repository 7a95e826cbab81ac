"""A code list or concordance as columns of text, and what each column looks like."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from svmtree._io import readers
from svmtree._io.options import ReadOptions
from svmtree._tables.cells import as_text, compose
from svmtree._tables.frames import as_table
from svmtree._tables.table import DataError, loose_name, stack_tables
from svmtree._utils.arrays import InputData

# Digits with a few letters and separators, as in 11-1011.00 or C10.1, or up to four capitals.
_CODE = re.compile(r"(?:[A-Za-z]{0,3}[-._ ]?\d[\d.\-/_ ]{0,20}[A-Za-z]{0,2}\d{0,3}|[A-Z]{1,4})")
_CODE_HEADING = re.compile(r"^(code|id|class|label|key)$|code$")
_TITLE_HEADING = re.compile(r"title|name")
_ANY_HEADING = re.compile(r"^(old|new|from|to|level\d*|description|parent|label|class|id)$")
_GAPS = {"", "-", "nan", "null", "NULL", "N/A", "n/a"}
_MOSTLY = 0.9  # Published lists have footnotes, and a few odd codes.


class SheetColumn(NamedTuple):
    heading: str  # In its loose form, or empty.
    cells: list[str]

    @property
    def values(self) -> set[str]:
        return set(self.cells) - {""}

    @property
    def looks_like_codes(self) -> bool:
        values = self.values
        return sum(map(is_code, values)) >= _MOSTLY * len(values) and not self.is_called_title

    @property
    def is_called_code(self) -> bool:
        return bool(_CODE_HEADING.search(self.heading))

    @property
    def is_called_title(self) -> bool:
        return bool(_TITLE_HEADING.search(self.heading))

    def share_of(self, labels: Collection[str]) -> float:
        """Return the share of the labels that it holds."""
        return len(self.values.intersection(labels)) / max(1, len(labels))


class Sheet(NamedTuple):
    source: str
    columns: list[SheetColumn]  # None is empty.

    def fault(self, cause: str) -> DataError:
        return DataError(self.source, cause)


def is_code(cell: str) -> bool:
    return bool(_CODE.fullmatch(cell))


def read_sheet(given: InputData, argument: str) -> Sheet:
    """Read a file of any format, or a table in any container. `argument` names the latter."""
    is_file = isinstance(given, str | os.PathLike)
    if is_file:
        table = stack_tables(list(readers.read_pieces(os.fspath(given), ReadOptions(header=False))))
    else:
        table = as_table(given)
    cells = [[compose(cell) for cell in as_text(each).tolist()] for each in table.columns.values()]
    headings = list(table.columns) if table.named else [""] * len(cells)
    if not table.named and _starts_with_headings(cells):
        headings = [each[0] for each in cells]
        cells = [each[1:] for each in cells]
    columns = [
        SheetColumn(loose_name(heading), _clean(own))
        for heading, own in zip(headings, cells, strict=True)
    ]
    sheet = Sheet(table.source if is_file else argument, [each for each in columns if each.values])
    if not sheet.columns:
        raise sheet.fault("it holds no codes.")
    return sheet


def _clean(cells: list[str]) -> list[str]:
    """Empty the gaps. Whole numbers beside gaps are often saved as 11.0, and lose that ending."""
    cells = ["" if cell in _GAPS else cell for cell in cells]
    if all(re.fullmatch(r"([1-9]\d*\.0)?", cell) for cell in cells) and not all(cells):
        return [cell.removesuffix(".0") for cell in cells]
    return cells


def _starts_with_headings(cells: list[list[str]]) -> bool:
    """Whether the first row has a usual heading, or a word above a column of codes."""
    for first, *rest in cells:
        name = loose_name(first)
        if name in ("code", "title", "name") or _ANY_HEADING.match(name):
            return True
        below = SheetColumn("", rest)
        if first and below.values and below.looks_like_codes and not is_code(first):
            return True
    return False
