"""Read dates, and turn them into numbers that a kernel can compare."""

import contextlib
import re
from datetime import datetime

import numpy as np

from svmtree._tables.numbers import is_marker
from svmtree._tables.table import Table
from svmtree._utils.arrays import Array

ORDERS = ("day-first", "month-first")
N_FEATURES = 6  # Of one date: the day, a sine and a cosine of two cycles, and the weekday.
_CYCLES = (330, 0.9, 6)  # The days from which dates span a year, a day and a week, or nearly.
_JUST_BEYOND = 1e-5  # Days, under a second. It keeps a later date apart from the last one.

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = re.compile(
    rf"(?:[a-z]{{3,9}}, )?(\d{{1,4}}|{_NAME})(?:st|nd|rd|th)?"
    rf"[-/., ]{{1,2}}(\d\d?|{_NAME})(?:st|nd|rd|th)?"
    r"[-/., ]{1,2}(\d{4}|\d\d?)"
    r"(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]m)? ?"
    r"(?:z|utc|[-+]\d\d(?::?\d\d)?)?)?"
)


def parse_date(cell: str, order: str) -> datetime | None:
    """The local time that a cell shows. `order` settles dates such as 01/02/2024."""
    found = _DATE.fullmatch(cell[:60].lower())
    if not found:
        return None
    a, b, c, hour, minute, second, half = found.groups("")
    if len(a) == 4 and a.isdigit():
        year = a
        month = b
        day = c
    elif len(c) == 1 or (len(c) == 2 and "." in cell[:3] and min(len(a), len(b)) == 1):
        return None  # More likely a version number.
    else:
        month_first = a.isalpha() or (b.isdigit() and order == "month-first")
        year = c
        month = a if month_first else b
        day = b if month_first else a
    with contextlib.suppress(ValueError):
        if len(year) == 4:
            century = 0
        else:
            century = 1900 if int(year) > 68 else 2000  # As in POSIX and `strptime`.
        month_number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
        hours = int(hour or 0)
        if half:
            hours %= 12
        if half == "pm":
            hours += 12
        return datetime(
            century + int(year), month_number, int(day), hours, int(minute or 0), int(second or 0)
        )
    return None


def is_date(cell: str) -> bool:
    return any(parse_date(cell, order) for order in ORDERS)


def find_order(table: Table, name: str, given: str | None) -> str | None:
    """Return the order that a whole input's dates prove, or else the given one."""
    if table.column(name).dtype.kind == "M":
        return given
    for cell in table.distinct(name)[0]:
        day_first, month_first = (parse_date(cell, order) for order in ORDERS)
        if (day_first is None) != (month_first is None):
            return "month-first" if day_first is None else "day-first"
    return given


def date_features(table: Table, name: str, order: str | None) -> Array:
    """Return days since 1970, the season and time of day as points on circles, and the weekday.

    The shape is (n_samples, 6), with NaN where a date is missing.
    """
    times = table.column(name)
    if times.dtype.kind != "M":
        times = parse_column(table, name, order)
    days = (times.astype("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(86400, "s")
    angles = 2 * np.pi * np.array([days / 365.2425, days % 1])
    # Day 0 was a Thursday, so adding 3 makes Monday 0.
    return np.vstack([days, np.sin(angles), np.cos(angles), (days // 1 + 3) % 7]).T


def limit_features(days: Array) -> Array:
    """Return the bounds of a column's features, shape (2, 6), given its days in training.

    A later date counts as just after the last one, and a cycle that training did not go through is
    left out. Otherwise the mere passing of time would make every new row strange.
    """
    known = days[~np.isnan(days)]
    if not known.size:
        return np.zeros((2, N_FEATURES))
    year, day, week = (float(np.ptp(known) >= length) for length in _CYCLES)
    lows = [known.min() - _JUST_BEYOND, -year, -day, -year, -day, 0]
    highs = [known.max() + _JUST_BEYOND, year, day, year, day, 6 * week]
    return np.array([lows, highs])


def parse_column(table: Table, name: str, order: str | None) -> Array:
    """Each cell is read by itself, so that no date depends on its neighbours."""
    distinct, places = table.distinct(name)
    times = []
    for k, cell in enumerate(distinct):
        try:
            times.append(None if is_marker(cell) else _parse_cell(cell, order, table))
        except ValueError as error:
            raise table.fault(f"{cell[:60]!r} {error}", int((places == k).argmax()), name) from None
    return np.array(times, "M8[s]")[places]


def _parse_cell(cell: str, order: str | None, table: Table) -> datetime:
    found = parse_date(cell, order) if order else None
    if found:
        return found
    day_first, month_first = (parse_date(cell, each) for each in ORDERS)
    found = day_first or month_first
    if found is None:
        raise ValueError("is not a date. Correct or empty it.")
    if order:
        other = "month-first" if day_first is None else "day-first"
        advice = table.advice(f"if all are {other}, pass --dates {other}", "pass ISO dates")
        raise ValueError(
            f"is {other}, but the column's dates are {order}. Correct it, or {advice}."
        )
    dotted = re.match(r"\d\d?\.\d", cell)  # Nobody who writes dots puts the month first.
    if day_first and month_first and day_first != month_first and not dotted:
        advice = table.advice(
            "Pass --dates day-first or --dates month-first.",
            "Fit with dates='day-first' or dates='month-first'.",
        )
        raise ValueError(f"could start with the day or the month. {advice}")
    return found
