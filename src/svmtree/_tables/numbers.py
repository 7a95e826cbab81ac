"""Read numbers as people type them, and refuse to guess where two readings are possible."""

import contextlib
import decimal as exact
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmtree._tables.cells import as_text, compose, factorize
from svmtree._tables.table import Table
from svmtree._utils.arrays import Array, take_evenly

# These mean "missing" among numbers. Among categories they are values like any other.
_WORDS = ("na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "nil", "missing")
EXCEL_ERRORS = ("#N/A", "#VALUE!", "#DIV/0!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!")
_TELLING_CELLS = 500  # Of a column, to find its decimal mark by.
_TELLING_DOTS = 40  # Where there is no comma, nearly every cell tells.
_BOOLEANS = {"false": 0, "true": 1}
MARKERS = frozenset(
    [
        *_WORDS,
        *map(str.lower, EXCEL_ERRORS),
        "",
        "?",
        "\\n",
        "-",
        "--",
        "---",
        ".",
        "\u2013",
        "\u2014",
    ]
)

_CURRENCY = r"[$€£¥₹₩]|USD|EUR|GBP|CHF"
_DRESSED = re.compile(
    rf"([-+]?)\s*(?:{_CURRENCY})?\s*([-+]?)([\d.,][\d.,' ]*?)([eE][-+]?\d+)?\s*(%|{_CURRENCY})?(-?)"
)
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+|[1-9]\d?(?:[{0}]\d\d)+[{0}]\d{{3}}"
_DIGITS = {
    mark: re.compile(rf"({_GROUPED.format(other)}|\d*)(?:[{mark}](\d*))?")
    for mark, other in ((".", ","), (",", "."))
}
_BRACKETED = re.compile(rf"(?:{_CURRENCY})?\s*\(\s*(.*?)\s*\)\s*(?:{_CURRENCY})?")
_ACCOUNTING_ZERO = re.compile(rf"(?:{_CURRENCY})\s*-|-\s*(?:{_CURRENCY})")
_BELOW = "<\u2264\u2266\u2a7d"  # With the forms of "at most".
_ABOVE = ">\u2265\u2267\u2a7e"
_BAND = re.compile(
    rf"(?:=?[{_BELOW}{_ABOVE}]|[<>]=) *[^<>=+ ][^<>]{{0,30}}"
    rf"|[^<>+]{{0,30}}(?:[\d%]|{_CURRENCY}) ?\+"
)
_THOUSANDS = re.compile(r"[^\d.]*[1-9]\d{0,2}\.\d{3}[^\d.%]*")  # With any sign, band or currency.
_HUNDREDS = re.compile(r"[^\d<>+]*[1-9]\d{0,2}[^\d+]*")
# As Python, pandas and clocks write them, and as in ISO 8601.
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? ?)?(?:([-+]?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?)?"
)
_PERIOD = re.compile(r"(-?)p(?=.*\d)(?:(-?\d+)d)?(?:t(?:(\d+)h)?(?:(\d+)m)?(?:(\d+(?:\.\d+)?)s)?)?")
_LOOKALIKES = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_LOOKALIKES |= {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # Full-width forms.


class Reading(NamedTuple):
    values: Array  # NaN where a cell is missing or no number.
    strays: Array  # The rows that are neither.
    doubtful: Array  # The rows that would be another number under the other decimal mark.


def is_marker(cell: str) -> bool:
    return len(cell) < 8 and cell.casefold() in MARKERS


def parse_number(cell: str, mark: str = ".") -> float | None:
    """Return the value of an amount, percentage, duration or plain number, or else None."""
    if len(cell) > 400:
        return None
    cell = cell if cell.isascii() else cell.translate(_LOOKALIKES)
    bracketed = _BRACKETED.fullmatch(cell) if "(" in cell else None
    dressed = _DRESSED.fullmatch(bracketed[1] if bracketed else cell)
    if not dressed:
        if _ACCOUNTING_ZERO.fullmatch(cell):
            return 0.0
        return _parse_band(cell, mark) if is_band(cell) else parse_duration(cell)
    before, after, body, exponent, unit, behind = dressed.groups("")
    digits = _DIGITS[mark].fullmatch(body)
    if not digits or not any(digits.groups()):
        return None
    signs = before + after + behind
    if bracketed:  # Accountants write a negative amount so.
        signs += "-"
    if len(signs) > 1:
        return None
    value = float(f"{signs}{re.sub(r'[^0-9]', '', digits[1]) or 0}.{digits[2] or 0}{exponent}")
    return value / 100 if unit == "%" else value


def is_band(cell: str) -> bool:
    """Whether it is written as an open-ended band or a detection limit, such as 3+ or <0.5."""
    return bool(_BAND.fullmatch(cell))


def _parse_band(cell: str, mark: str) -> float | None:
    """Return the number that lies beyond the bound by half of its last digit."""
    written = cell.lstrip(f"{_BELOW}{_ABOVE}= ").rstrip("+ ")
    bound = parse_number(written, mark)
    if bound is None or ":" in written:
        return None
    decimals = re.search(rf"[{mark}](\d+)", written)
    step = 0.5 * 10.0 ** -(len(decimals[1]) if decimals else 0)
    step *= 0.01 if "%" in written else 1
    exponent = re.search(r"\d[eE]([-+]?\d{1,2})\b", written)
    step *= 10.0 ** int(exponent[1]) if exponent else 1
    return bound - step if cell.lstrip("=")[0] in _BELOW else bound + step


def parse_duration(cell: str) -> float | None:
    """Return the seconds of a duration, or of a time of day since midnight, or else None."""
    if not 0 < len(cell) < 50:
        return None
    found = _CLOCK.fullmatch(cell.lower())
    if found:
        days, sign, hours, minutes, seconds, half = found.groups("")
    else:
        found = _PERIOD.fullmatch(cell.lower())
        if not found:
            return None
        sign, days, hours, minutes, seconds = found.groups("")
        half = ""
        if sign and days:
            days = str(-int(days))
    hour = int(hours or 0)
    if half:
        hour %= 12
    if half == "pm":
        hour += 12
    clock = 3600 * hour + 60 * int(minutes or 0) + float(seconds or 0)
    return 86400 * int(days or 0) + (-clock if sign == "-" else clock)


def are_booleans(cells: Iterable[str]) -> bool:
    """Whether all cells are true, false, 1, 0 or gaps."""
    return all(
        is_marker(c) or c.lower() in _BOOLEANS or c in ("0", "1", "0.0", "1.0") for c in cells
    )


def is_number(cell: str) -> bool:
    return parse_number(cell) is not None or parse_number(cell, ",") is not None


def spelling_free(cell: str) -> object:
    """Equal for cells that differ only in case, Unicode form, or how a number is spelled."""
    with contextlib.suppress(ArithmeticError):
        if "_" not in cell:  # Python would skip it, and read 1_0 as 10.
            value = exact.Decimal(cell)
            if value.is_finite():
                return value
    return compose(cell).casefold().replace("\u00a0", " ")


def category_key(cell: str) -> object:
    """Equal for the spellings that tools give one value: 007 and 7, True and 1, NA and nothing."""
    if is_marker(cell):
        return ""
    value = _BOOLEANS.get(cell.lower(), parse_duration(cell) if ":" in cell else None)
    return spelling_free(cell) if value is None else value


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that more of the cells can be read with, if they tell."""
    marked = (cell for cell in cells if "," in cell or "." in cell)
    lead = sum(
        (parse_number(cell) is not None) - (parse_number(cell, ",") is not None) for cell in marked
    )
    if lead > 0:
        return "."
    return "," if lead < 0 else None


def list_marked(cells: Array) -> Array:
    """Return the cells of text that hold a comma or a dot."""
    if cells.dtype.kind != "T":
        return cells[:0]
    return cells[(np.strings.find(cells, ",") >= 0) | (np.strings.find(cells, ".") >= 0)]


def find_mark(cells: Array) -> str | None:
    """Return the decimal mark that a column proves, if any."""
    marked = list_marked(cells)
    if not marked.size:
        return None
    has_commas = (np.strings.find(marked, ",") >= 0).any()
    return decimal_mark(
        take_evenly(marked, _TELLING_CELLS if has_commas else _TELLING_DOTS).tolist()
    )


def read(cells: Array, mark: str | None) -> Reading:
    """Read each cell by itself. `mark` decides only those with two readings, such as 1,234."""
    nothing = np.empty(0, np.int64)
    if cells.dtype.kind == "m":
        return Reading(cells / np.timedelta64(1, "s"), nothing, nothing)
    if cells.dtype.kind not in "TM":
        return Reading(cells.astype(float), np.isinf(cells).nonzero()[0], nothing)
    cells = as_text(cells)
    with contextlib.suppress(ValueError), np.errstate(over="ignore"):
        if mark != "," and not (np.strings.find(cells, "_") >= 0).any():  # Python would skip those.
            blank = cells == ""
            values = (np.where(blank, "nan", cells) if blank.any() else cells).astype(float)
            return Reading(values, np.isinf(values).nonzero()[0], nothing)
    distinct, places = factorize(cells)
    if are_booleans(distinct):
        distinct = [str(_BOOLEANS.get(cell.lower(), cell)) for cell in distinct]
    own = mark or "."
    other = "," if own == "." else "."
    found = [math.nan if is_marker(cell) else _parse_cell(cell, own) for cell in distinct]
    contrary = [k for k, value in enumerate(found) if value is None]
    for k in contrary:
        found[k] = _parse_cell(distinct[k], other)
    stray = np.array([value is None or math.isinf(value) for value in found], bool)
    doubt = np.zeros(stray.size, bool)
    contradicted = not stray[contrary].all()
    if contradicted or mark is None:
        doubt[:] = [
            (contradicted or "," in cell) and _parse_cell(cell, other) not in (None, value)
            for cell, value in zip(distinct, found, strict=True)
        ]
    values = np.where(stray, math.nan, np.array(found, float))
    doubt &= ~np.isnan(values)
    return Reading(values[places], stray[places].nonzero()[0], doubt[places].nonzero()[0])


def _parse_cell(cell: str, mark: str) -> float | None:
    if "_" not in cell and (mark == "." or "." not in cell):
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    return parse_number(cell, mark)


def settle_mark(table: Table, name: str) -> str | None:
    """Return a column's decimal mark: the one that it proves, or else its source's."""
    return find_mark(table.column(name)) or table.decimal


def read_column(table: Table, name: str) -> Array:
    """Return the numbers of a column that is there in full."""
    return read_checked(table, name, settle_mark(table, name))


def read_checked(table: Table, name: str, mark: str | None, advice: str = "") -> Array:
    """A column's numbers, with NaN for the missing ones. `mark` is its settled decimal mark."""
    cells = table.column(name)
    values, strays, doubtful = read(cells, mark)
    if strays.size:
        others = f", nor are {strays.size - 1:,} more cells" if strays.size > 1 else ""
        cause = f"{str(cells[strays[0]])[:60]!r} is not a finite number{others}."
        raise table.fault(f"{cause} Correct or empty it{advice}.", strays[0], name)
    settle = table.advice(
        "Pass --decimal , or --decimal . to say which.", "Convert the column to numbers first."
    )
    if doubtful.size:
        sign = "comma" if "," in cells[doubtful[0]] else "dot"
        cause = f"the {sign} in {cells[doubtful[0]]!r} could mark decimals or thousands."
        raise table.fault(f"{cause} {settle}", doubtful[0], name)
    if table.separator and not mark:
        row = _doubtful_dot(cells, table.separator)
        if row >= 0:
            cause = f"the dot in {cells[row]!r} could mark decimals or thousands."
            raise table.fault(f"{cause} {settle}", row, name)
    return values


def _doubtful_dot(cells: Array, separator: str) -> int:
    """Return the first row whose dot may well mark thousands, or -1.

    All dots must fit that reading. It is likely between semicolons, and wherever 850 stands beside
    2.400, since whoever writes the zeros of the one would write those of the other.
    """
    if cells.dtype.kind != "T":
        return -1
    dotted = np.strings.find(cells, ".") >= 0
    if not all(_THOUSANDS.fullmatch(cell) or is_marker(cell) for cell in cells[dotted]):
        return -1
    dotted[dotted] = [not is_marker(cell) for cell in cells[dotted]]
    if not dotted.any():
        return -1
    plain = any(map(_HUNDREDS.fullmatch, cells[~dotted]))
    padded = plain and any(re.search(r"0\D*$", cell) for cell in cells[dotted])
    return int(dotted.argmax()) if separator == ";" or padded else -1


def without_commas(table: Table) -> Table:
    """Numbers with decimal commas already read, so that the table can join one with points."""
    if table.decimal != ",":
        return table
    columns = dict(table.columns)
    for name, cells in table.columns.items():
        marked = cells.dtype.kind == "T" and re.search("[.,]", "".join(cells.tolist()))
        if marked:
            found = read(cells, find_mark(cells) or ",")
            if not found.strays.size:
                columns[name] = found.values
    return replace(table, columns=columns, decimal=".")
