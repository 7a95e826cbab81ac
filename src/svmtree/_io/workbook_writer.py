"""Write a table as an Excel workbook, through openpyxl. Text stays text."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import IO, Any

import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from svmtree._io.review.record import OK, RECORD_TAB, CellDigest, SheetRecord
from svmtree._io.writers import Choices, Columns, Counts, TableWriter, ToFill, type_cells

# Excel's limits.
_MOST_ROWS = 1 << 20
_MOST_COLUMNS = 1 << 14
_LONGEST_CELL = 32_767
# In characters. Frozen columns must leave room on a small screen.
_WIDEST_COLUMN = 50
_WIDEST_FROZEN = 85
_WIDTH_TO_FILL = 24
# What XML cannot hold, and an underscore that would be taken for the start of an escape.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_PROMPT = f"Type {OK} if the prediction is right. If not, pick or type the right code or title."


class WorkbookWriter(TableWriter):
    def __init__(self, file: IO[Any], name: str, verbatim: bool) -> None:
        super().__init__(file, name, verbatim)
        refusal = f"{name}: a workbook holds at most {_MOST_ROWS:,} rows. Write CSV instead."
        self.limit: tuple[int, str] = (_MOST_ROWS - 1, refusal)
        self._book = openpyxl.Workbook(write_only=True)
        self._digest = CellDigest()
        self._bold = openpyxl.styles.Font("Calibri", 11, bold=True)
        self._left = openpyxl.styles.Alignment("left")  # Or a number would run into the next code.
        self._highlight = openpyxl.styles.PatternFill("solid", fgColor="FFF2CC")
        self._start_tab("Rows")

    def add_tab(self, title: str, columns: Columns) -> None:
        """Write a further table, after the last piece of the one before."""
        self._end_tab()
        self._start_tab(title)
        self.write(columns)

    def add_record(self, record: SheetRecord) -> None:
        """Keep a review sheet's record in a hidden tab, after all the others."""
        tab = self._book.create_sheet(RECORD_TAB)
        tab.sheet_state = "hidden"
        for chunk in record.to_chunks(self._digest.finish()):
            tab.append([chunk])

    def finish(self) -> None:
        self._end_tab()
        # A zip file that fails on the disk would fail once more when it is collected.
        self._book.save(content := io.BytesIO())
        self._file.write(content.getbuffer())

    def close(self) -> None:
        for tab in self._book.worksheets:
            with contextlib.suppress(Exception):  # It is closed already, or the disk is full.
                tab.close()

    def _start_tab(self, title: str) -> None:
        self._sheet = self._book.create_sheet(title)
        self._started = False
        self._n_rows = 1
        self._kinds: list[type] = [list]

    def _end_tab(self) -> None:
        self._sheet.auto_filter.ref = f"A1:{get_column_letter(len(self._kinds))}{self._n_rows}"
        letters = {
            kind: [get_column_letter(k) for k, own in enumerate(self._kinds, 1) if own is kind]
            for kind in (ToFill, Choices)
        }
        if letters[ToFill] and self._n_rows > 1:
            # The choices lie in the row itself, so that sorting takes them along.
            choices = letters[Choices]
            listed = f"${choices[0]}2:${choices[-1]}2" if choices else f'"{OK}"'
            drop_down = DataValidation("list", listed, allow_blank=True, showErrorMessage=False)
            drop_down.prompt = _PROMPT
            drop_down.showInputMessage = True
            drop_down.add(f"{letters[ToFill][0]}2:{letters[ToFill][0]}{self._n_rows}")
            self._sheet.data_validations.append(drop_down)

    def _begin(self, columns: Columns) -> None:
        self._require(len(columns) <= _MOST_COLUMNS, f"{_MOST_COLUMNS:,} columns")
        self._kinds = [type(cells) for _, cells in columns]
        self._sheet.freeze_panes = "A2"
        passed = 0
        for number, (heading, cells) in enumerate(columns, 1):
            dimension = self._sheet.column_dimensions[get_column_letter(number)]
            dimension.width = _measure_width(heading, cells)
            dimension.hidden = isinstance(cells, Choices)
            passed += dimension.width
            if isinstance(cells, ToFill) and passed <= _WIDEST_FROZEN:
                self._sheet.freeze_panes = f"{get_column_letter(number + 1)}2"
        headings = [self._make_text_cell(heading) for heading, _ in columns]
        for cell in headings:
            cell.font = self._bold
        self._append(headings)

    def _add(self, columns: Columns) -> None:
        self._n_rows += len(columns[0][1])
        if self._n_rows > _MOST_ROWS:
            raise ValueError(self.limit[1])
        for row in zip(*(self._make_cells(cells) for _, cells in columns), strict=True):
            self._append(list(row))

    def _append(self, cells: list[Any]) -> None:
        self._digest.add([None if cell is None else cell.value for cell in cells])
        self._sheet.append(cells)

    def _make_cells(self, cells: list[str]) -> Iterator[object]:
        for value in type_cells(cells):
            cell = value
            if isinstance(cells, ToFill):
                cell = self._make_text_cell(None)
                cell.fill = self._highlight
            elif isinstance(value, str):
                cell = self._make_text_cell(value)
            elif value is not None:
                cell = openpyxl.cell.WriteOnlyCell(self._sheet, value)
                cell.number_format = "#,##0" if isinstance(cells, Counts) else "0.000"
                cell.alignment = self._left
            yield cell

    def _make_text_cell(self, value: str | None) -> Any:
        text = value and _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        self._require(len(text or "") <= _LONGEST_CELL, f"{_LONGEST_CELL:,} characters in a cell")
        cell = openpyxl.cell.WriteOnlyCell(self._sheet, text)
        if text:
            cell.data_type = "s"  # Otherwise a leading = makes a formula, and #N/A an error.
        cell.number_format = "@"  # So it stays text when somebody edits it.
        return cell

    def _require(self, fits: bool, limit: str) -> None:
        if not fits:
            raise ValueError(f"{self._name}: a workbook holds at most {limit}. Write CSV instead.")


def _measure_width(heading: str, cells: list[str]) -> int:
    """Return the characters that show most cells whole, and the heading beside its filter."""
    if isinstance(cells, ToFill):
        return _WIDTH_TO_FILL
    lengths = sorted(map(len, cells[:1000])) or [0]
    return min(_WIDEST_COLUMN, max(len(heading) + 5, lengths[len(lengths) * 9 // 10] + 2))
