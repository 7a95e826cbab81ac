"""Read numbers as people type them, and refuse to guess where two readings are possible."""

import contextlib
import decimal as exact
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmtree._preprocessing.table import Table
from svmtree._utils.arrays import Array

# These mean "missing" among numbers. Among categories they are values like any other.
_WORDS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "none", "nil", "missing")
MARKERS = frozenset([*_WORDS, "", "?", "\\n", "-", "--", "---", ".", "\u2013", "\u2014"])

_CURRENCY = r"[$€£¥₹₩]|USD|EUR|GBP|CHF"
_DRESSED = re.compile(
    rf"([-+]?)\s*(?:{_CURRENCY})?\s*([-+]?)([\d.,][\d.,' ]*?)([eE][-+]?\d+)?\s*(%|{_CURRENCY})?(-?)"
)
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+|[1-9]\d?(?:[{0}]\d\d)+[{0}]\d{{3}}"
_DIGITS = {
    mark: re.compile(rf"({_GROUPED.format(other)}|\d*)(?:[{mark}](\d*))?")
    for mark, other in ((".", ","), (",", "."))
}
_LOOKALIKES = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_LOOKALIKES |= {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # Full-width forms.


class Reading(NamedTuple):
    values: Array  # NaN where a cell is missing or no number.
    strays: Array  # The rows that are neither.
    doubtful: Array  # The rows that would be another number under the other decimal mark.


def is_marker(cell: str) -> bool:
    return len(cell) < 8 and cell.casefold() in MARKERS


def parse_number(cell: str, mark: str = ".") -> float | None:
    if len(cell) > 400:
        return None
    cell = cell if cell.isascii() else cell.translate(_LOOKALIKES)
    bracketed = cell[:1] == "(" and cell[-1:] == ")"
    if not (dressed := _DRESSED.fullmatch(cell[1:-1] if bracketed else cell)):
        return None
    before, after, body, exponent, unit, behind = dressed.groups("")
    if not (digits := _DIGITS[mark].fullmatch(body)) or not any(digits.groups()):
        return None
    if len(signs := before + after + behind + "-" * bracketed) > 1:
        return None
    value = float(f"{signs}{re.sub(r'[^0-9]', '', digits[1]) or 0}.{digits[2] or 0}{exponent}")
    return value / 100 if unit == "%" else value


def is_number(cell: str) -> bool:
    return parse_number(cell) is not None or parse_number(cell, ",") is not None


def spelling_free(cell: str) -> object:
    """Equal for cells that differ only in case, or in how a number is spelled."""
    with contextlib.suppress(ArithmeticError):
        if "_" not in cell and (value := exact.Decimal(cell)).is_finite():
            return value
    return cell.casefold()


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that more of the cells can be read with, if they tell."""
    marked = (cell for cell in cells if "," in cell or "." in cell)
    lead = sum(
        (parse_number(cell) is not None) - (parse_number(cell, ",") is not None) for cell in marked
    )
    return "." if lead > 0 else "," if lead < 0 else None


def read(cells: Array, mark: str | None) -> Reading:
    """`mark` decides only where the column itself does not."""
    nothing = np.empty(0, np.int64)
    if cells.dtype.kind != "T":
        return Reading(cells.astype(float), np.isinf(cells).nonzero()[0], nothing)
    with contextlib.suppress(ValueError), np.errstate(over="ignore"):
        if mark != "," and not (np.strings.find(cells, "_") >= 0).any():  # Python would skip those.
            blank = cells == ""
            values = (np.where(blank, "nan", cells) if blank.any() else cells).astype(float)
            return Reading(values, np.isinf(values).nonzero()[0], nothing)
    distinct, places = factorize(cells)
    mark = decimal_mark(distinct[:2000]) or mark
    found = [math.nan if is_marker(cell) else _quickly(cell, mark or ".") for cell in distinct]
    stray = np.array([value is None or math.isinf(value) for value in found], bool)
    doubt = np.array([mark is None and "," in cell for cell in distinct], bool) & ~stray
    values = np.where(stray, math.nan, np.array(found, float))
    return Reading(values[places], stray[places].nonzero()[0], doubt[places].nonzero()[0])


def _quickly(cell: str, mark: str) -> float | None:
    if "_" not in cell and (mark == "." or "." not in cell):
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    return parse_number(cell, mark)


def factorize(cells: Array) -> tuple[list[str], Array]:
    """The distinct cells in order of appearance, and each cell's place among them."""
    seen: dict[str, int] = {}
    places = [seen.setdefault(cell, len(seen)) for cell in cells.tolist()]
    return list(seen), np.array(places, np.int64)


def read_checked(table: Table, name: str, advice: str = "") -> Array:
    """A column's numbers, with NaN for the missing ones."""
    cells = table.column(name)
    values, strays, doubtful = read(cells, table.decimal)
    if strays.size:
        others = f", nor are {strays.size - 1:,} more cells" * (strays.size > 1)
        cause = f"{str(cells[strays[0]])[:60]!r} is not a finite number{others}."
        raise table.fault(f"{cause} Correct or empty it{advice}.", strays[0], name)
    if doubtful.size:
        cause = f"the comma in {cells[doubtful[0]]!r} could mark decimals or thousands."
        raise table.fault(
            f"{cause} Pass --decimal , or --decimal . to say which.", doubtful[0], name
        )
    return values


def without_commas(table: Table) -> Table:
    """Numbers with decimal commas already read, so that the table can join one with points."""
    if table.decimal != ",":
        return table
    columns = dict(table.columns)
    for name, cells in table.columns.items():
        marked = cells.dtype.kind == "T" and re.search("[.,]", "".join(cells.tolist()))
        if marked and not (found := read(cells, ",")).strays.size:
            columns[name] = found.values
    return replace(table, columns=columns, decimal=".")
