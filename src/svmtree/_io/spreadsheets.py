"""Write CSV in which users' text stays text, and take back what `svmtree suggest` wrote."""

import csv
import re
from dataclasses import replace
from typing import IO

from svmtree._preprocessing.cells import as_text, text_cells
from svmtree._preprocessing.table import Table
from svmtree._utils.text import escape_controls

SUGGESTIONS = "suggested_labels"

_FORMULA = re.compile(r"\s*[=+\-@\uff1d].", re.DOTALL)
_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def defuse_cell(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell; numbers need none."""
    cell = _CONTROL.sub(lambda found: escape_controls(found[0]), cell)
    return "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def strip_suggestions(table: Table) -> Table:
    """Without the suggestions and the apostrophes."""

    def typed(cell: str) -> str:
        return cell[1:] if cell[:1] == "'" and defuse_cell(cell[1:]) == cell else cell

    columns = {
        typed(name): text_cells(map(typed, as_text(cells).tolist()))
        for name, cells in table.columns.items()
        if name != SUGGESTIONS
    }
    return replace(table, columns=columns, keyed=True)


class CsvOutput:
    def __init__(self, file: IO[str], verbatim: bool) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._verbatim = verbatim
        self._started = False

    def write(self, columns: list[tuple[str, list[str]]]) -> int:
        """Write some rows, after the headings if they are the first, and return their number."""
        if not self._started:
            self._writer.writerow(self._safe([heading for heading, _ in columns]))
            self._started = True
        self._writer.writerows(zip(*(self._safe(cells) for _, cells in columns), strict=True))
        return len(columns[0][1])

    def _safe(self, cells: list[str]) -> list[str]:
        if self._verbatim:
            return cells
        safe = {cell: defuse_cell(cell) for cell in set(cells)}
        return [safe[cell] for cell in cells]
