"""Excel workbooks (.xlsx), through openpyxl.

Unlike calamine, it reads a row at a time and gives each cell's format, which codes such as 007
need. Its quick mode skips merged cells and formulas, so those are looked up in the sheet's XML.
"""

import contextlib
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, TypeAlias

from svmtree._io import grid
from svmtree._io.source import Source
from svmtree._tables.cells import cell_text
from svmtree._tables.table import DataError, Table
from svmtree._utils.text import format_count, format_list
from svmtree._utils.warn import warn_caller

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet as Sheet

Place: TypeAlias = tuple[int, int]  # A row and a column, from 1.

_STRICT_NAMESPACE = re.compile(rb"purl\.oclc\.org/ooxml/(spreadsheetml|officeDocument)/")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+):[A-Z]+(\d+)"')
_FORMULA = re.compile(
    rb'<c r="([A-Z]+\d+)"([^>]*)>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*)</v>)?'
)
_CODE_FORMAT = re.compile(r"(0+)(?:\.(0+))?")
_PARTED_FORMAT = re.compile(r'0+(?:(?:[- ]|\\[-./ ]|"[-./ ]")0+)+')  # As in 00000-0000.
_LOCALE = re.compile(r"^\[\$-\w+\]")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")  # How XML holds a control character, in ECMA-376.


def read(source: Source) -> Iterator[Table]:
    yield from grid.read_tables(_read_rows(source), source)


def read_values(source: Source) -> Iterator[tuple[str, Iterator[tuple[object, ...]]]]:
    """Yield each tab's title, and its rows of values as they are stored."""

    def read_rows(sheet: "Sheet") -> Iterator[tuple[object, ...]]:
        with _refusing_damage(source):
            sheet.reset_dimensions()
            yield from sheet.iter_rows(values_only=True)

    with _refusing_damage(source):
        sheets = _open_workbook(source).wb.worksheets
    for sheet in sheets:
        yield sheet.title, read_rows(sheet)


def read_errors(source: Source) -> dict[Place, str]:
    """Return the cells such as #N/A, which `read` takes for gaps."""
    with _refusing_damage(source):
        sheet = _choose_sheet(_open_workbook(source).wb.worksheets, source)
        cells = (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "e")
        return {(cell.row, cell.column): cell_text(cell.value) for cell in cells}


@contextlib.contextmanager
def _refusing_damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its XML and zip parsers raise.
        raise source.fault(f"this is not a readable .xlsx workbook ({error}).") from None


def _read_rows(source: Source) -> Iterator[grid.Row]:
    with _refusing_damage(source):
        reader = _open_workbook(source)
        sheet = _choose_sheet(reader.wb.worksheets, source)
        merged, uncomputed = _scan_sheet(reader, sheet.title)
        if uncomputed:
            warn_caller(
                f"{source.name}: {format_count(len(uncomputed), 'formula')} never got a result, "
                f"the first in row {min(uncomputed)[0]}, and so count as empty cells. "
                "Open the workbook in a spreadsheet program, and save it."
            )
        width = max((len(cells) for _, cells in grid.sample_rows(_sheet_rows(sheet))), default=1)
        rows = _sheet_rows(sheet, source.options.decimal or ".", uncomputed)
        yield from _fill_merged(rows, merged, width)


def _open_workbook(source: Source) -> "ExcelReader":
    from openpyxl.reader.excel import ExcelReader

    file = source.file
    with zipfile.ZipFile(file) as archive:
        # The Strict variant differs, as far as values go, only in its namespaces.
        if _STRICT_NAMESPACE.search(archive.read("_rels/.rels")):
            usual = rb"schemas.openxmlformats.org/\1/2006/"
            file = io.BytesIO()
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as copy:
                for name in archive.namelist():
                    copy.writestr(name, _STRICT_NAMESPACE.sub(usual, archive.read(name)))
    with warnings.catch_warnings(action="ignore"):  # They are about styles.
        reader = ExcelReader(file, read_only=True, data_only=True)
        reader.read()
    return reader


def _choose_sheet(sheets: "list[Sheet]", source: Source) -> "Sheet":
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state them wrongly.
    wanted = source.options.sheet
    if wanted is not None:
        by_name = {str(k): s for k, s in enumerate(sheets, 1)} | {s.title: s for s in sheets}
        if wanted in by_name:
            return by_name[wanted]
        if not source.options.is_shared:
            titles = format_list([sheet.title for sheet in sheets])
            raise source.fault(f"there is no sheet {wanted!r}, only {titles}.")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    samples = (grid.sample_rows(_sheet_rows(sheet)) for sheet in visible)
    sizes = [sum(bool(cell) for _, row in sample for cell in row) for sample in samples]
    # The first sheet, unless it is a mere cover for a far fuller one.
    chosen = next(s for s, size in zip(visible, sizes, strict=True) if 5 * size >= max(sizes))
    if sum(map(bool, sizes)) > 1:
        source.note(f"reading the sheet {chosen.title!r} of {len(sheets)}. --sheet picks another.")
    return chosen


def _scan_sheet(reader: "ExcelReader", title: str) -> tuple[dict[Place, int], set[Place]]:
    """Return the last row of each merged cell, and the formulas that have no result."""
    from openpyxl.utils import coordinate_to_tuple

    path = next(rel.target for sheet, rel in reader.parser.find_sheets() if sheet.name == title)
    empty = set()
    zero = set()
    computed = False
    with reader.archive.open(path) as file:
        tail = b""
        for block in iter(lambda: file.read(1 << 22), b""):
            text, _, tail = (tail + block).rpartition(b"</c>")
            for place, attributes, value in _FORMULA.findall(text):
                if not value and b't="str"' not in attributes:
                    empty.add(place)
                elif value == b"0":
                    zero.add(place)
                else:
                    computed = True
        merged = {coordinate_to_tuple(a.decode()): int(last) for a, last in _MERGED.findall(tail)}
    # XlsxWriter stores 0 for every formula, and asks for all to be computed on opening.
    if not computed and b'fullCalcOnLoad="1"' in reader.archive.read(
        reader.parser.workbook_part_name
    ):
        empty |= zero
    return merged, {coordinate_to_tuple(place.decode()) for place in empty}


def _sheet_rows(
    sheet: "Sheet", mark: str = ".", skipped: Collection[Place] = ()
) -> Iterator[grid.Row]:
    for row, cells in enumerate(sheet.iter_rows(), 1):
        texts = ["" if (row, k) in skipped else _show(c, mark) for k, c in enumerate(cells, 1)]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            yield row, texts
        elif any(c.data_type == "e" or (row, k) in skipped for k, c in enumerate(cells, 1)):
            yield row, [""]  # The row is there, though all its cells are gaps.


def _fill_merged(
    rows: Iterator[grid.Row], merged: dict[Place, int], width: int
) -> Iterator[grid.Row]:
    """Pad the rows, and give a merged cell's value to every row that it spans."""
    spanning: dict[int, tuple[int, str]] = {}
    for row, cells in rows:
        cells += [""] * (width - len(cells))
        if merged:
            for k, cell in enumerate(cells):
                if (row, k + 1) in merged:
                    spanning[k] = merged[row, k + 1], cell
                elif k in spanning and row <= spanning[k][0]:
                    cells[k] = spanning[k][1]
        yield row, cells


def _show(cell: "ReadOnlyCell", mark: str) -> str:
    """Return a cell as text. An error is a gap, and a code such as 007 or 10.20 keeps its zeros."""
    value = None if cell.data_type == "e" else cell.value
    if isinstance(value, str):
        return cell_text(_ESCAPE.sub(lambda found: chr(int(found[1], 16)), value))
    text = cell_text(value)
    if type(value) not in (int, float):
        return text
    shown = _LOCALE.sub("", (cell.number_format or "").split(";")[0])
    digits = _CODE_FORMAT.fullmatch(shown)
    if digits:
        padded = f"{value:0{len(digits[0])}.{len(digits[2] or '')}f}"
        if float(padded) == value:  # A format must not round the value.
            text = padded
    elif _PARTED_FORMAT.fullmatch(shown) and text.isdecimal():
        return _fill_digits(re.sub(r'[\\"]', "", shown), text)
    return text.replace(".", mark)


def _fill_digits(pattern: str, digits: str) -> str:
    """Return the pattern with digits in place of its zeros. Any surplus goes in front."""
    places = pattern.count("0")
    digits = digits.zfill(places)
    own = iter(digits[-places:])
    return digits[:-places] + "".join(next(own) if each == "0" else each for each in pattern)
