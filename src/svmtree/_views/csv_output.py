"""Write CSV in which users' text stays text."""

import csv
import re
from typing import IO

from svmtree._text import printable

_FORMULA = re.compile(r"\s*[=+\-@\uff1d].", re.DOTALL)
_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def defused(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell; numbers need none."""
    cell = _CONTROL.sub(lambda found: printable(found[0]), cell)
    return "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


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
        safe = {cell: defused(cell) for cell in set(cells)}
        return [safe[cell] for cell in cells]
