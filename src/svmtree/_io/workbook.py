"""Excel workbooks (.xlsx), through openpyxl."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from svmtree._io import grid
from svmtree._io.source import Source
from svmtree._preprocessing.frames import cell_text
from svmtree._preprocessing.table import DataError, Table
from svmtree._utils.limits import unpacking_fault
from svmtree._utils.text import format_list


def read(source: Source) -> Iterator[Table]:
    yield from grid.read_tables(_rows(source), source, unit="row")


def _rows(source: Source) -> Iterator[grid.Row]:
    try:
        sheet = _sheet(_workbook(source), source)
        sample = grid.sample_rows(_cells(sheet))
        used = [place for _, cells in sample for place, cell in enumerate(cells) if cell]
        width = max(used, default=0) + 1
        for row, cells in _cells(sheet, source.options.decimal or "."):
            yield row, cells + [""] * (width - len(cells))
    except (DataError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its XML and zip parsers raise.
        raise source.fault(f"this is not a readable .xlsx workbook ({error}).") from None


def _workbook(source: Source) -> Any:
    import openpyxl

    with zipfile.ZipFile(source.file) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        if "model.json" in archive.namelist():
            raise source.fault("this is a model file, where data was expected.")
    if fault := unpacking_fault(source.file.seek(0, 2), unpacked):
        raise source.fault(f"{fault}.")
    with warnings.catch_warnings(action="ignore"):  # They are about styles.
        return openpyxl.load_workbook(source.file, read_only=True, data_only=True)


def _sheet(workbook: Any, source: Source) -> Any:
    wanted, sheets = source.options.sheet, workbook.worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state them wrongly.
    if wanted is not None:
        by_name = {str(k): s for k, s in enumerate(sheets, 1)} | {s.title: s for s in sheets}
        if wanted not in by_name:
            raise source.fault(
                f"there is no sheet {wanted!r}, only {format_list(workbook.sheetnames)}."
            )
        return by_name[wanted]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    sizes = [
        sum(map(bool, (c for _, row in grid.sample_rows(_cells(s)) for c in row))) for s in visible
    ]
    # The first sheet, unless it is a mere cover for a far fuller one.
    chosen = next(
        sheet for sheet, size in zip(visible, sizes, strict=True) if 5 * size >= max(sizes)
    )
    if sum(map(bool, sizes)) > 1:
        source.note(f"reading the sheet {chosen.title!r} of {len(sheets)}. --sheet picks another.")
    return chosen


def _cells(sheet: Any, mark: str = ".") -> Iterator[grid.Row]:
    for row, cells in enumerate(sheet.iter_rows(), 1):
        texts = [_shown(cell, mark) for cell in cells]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            yield row, texts


def _shown(cell: Any, mark: str) -> str:
    value = cell.value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # A code such as 007.
    return cell_text(value).replace(".", mark) if isinstance(value, float) else cell_text(value)
