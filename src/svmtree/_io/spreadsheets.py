"""Keep users' text from running as a formula, and take back what `svmtree suggest` wrote."""

import re
from dataclasses import replace

from svmtree._tables.cells import as_text, text_cells
from svmtree._tables.table import Table
from svmtree._utils.text import escape_controls

SUGGESTIONS = "suggested_labels"

_FORMULA = re.compile(r"\s*[=+\-@\uff1d].", re.DOTALL)
_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def defuse_cell(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell; numbers need none."""
    cell = _CONTROL.sub(lambda found: escape_controls(found[0]), cell)
    if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def strip_suggestions(table: Table) -> Table:
    """Without the suggestions and the apostrophes."""

    def typed(cell: str) -> str:
        if cell[:1] == "'" and defuse_cell(cell[1:]) == cell:
            return cell[1:]
        return cell

    columns = {
        typed(name): text_cells(map(typed, as_text(cells).tolist()))
        for name, cells in table.columns.items()
        if name != SUGGESTIONS
    }
    return replace(table, columns=columns, keyed=True)
