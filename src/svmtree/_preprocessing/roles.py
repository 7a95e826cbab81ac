"""Decide what each column of a training table is."""

import itertools
import re
from collections.abc import Callable

import numpy as np

from svmtree._preprocessing import dates, numbers, words
from svmtree._preprocessing.column import Column
from svmtree._preprocessing.numbers import factorize, is_marker
from svmtree._preprocessing.table import Table, as_text
from svmtree._utils.arrays import Array, take_evenly
from svmtree._utils.text import format_count

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key)$|^(index|row|no\.?|#|unnamed: 0)$)|[a-z]I[dD]$"
)
_CODE = re.compile(r"0\d+")
_ENOUGH_TO_TELL = 10  # Rows. In fewer, any column may be distinct throughout.
_STRAY_SHARE = 0.1
_ADVICE = ", or pass the column to --categorical or --ignore"


def infer_column(table: Table, name: str, role: str | None, date_order: str | None) -> Column:
    """`role` is the user's word, if any."""
    if role == "ignored":
        return Column(name, role, "as asked")
    cells, forced = table.column(name), role is not None
    role = role or table.declared.get(name)
    if role == "identifier":
        return Column(name, "ignored", "an identifier")
    if role == "number" or (role is None and _holds_numbers(cells, table.decimal)):
        return _number_column(name, numbers.read_checked(table, name, _ADVICE), forced)
    distinct, places = factorize(as_text(cells))
    present = np.array([not is_marker(cell) for cell in distinct])
    values = list(itertools.compress(distinct, present))
    if len(distinct) == 1 and not forced:
        return Column(name, "ignored", "constant" if values else "empty")
    found = role or _role_of_words(name, values, int(present[places].sum()))
    if found == "date":
        return Column(name, found, order=dates.find_order(table, name, date_order))
    if found == "text":
        return _text_column(name, distinct)
    if found == "ignored":
        return Column(name, found, "an identifier")
    mixed = role is None and 0.5 < _share(numbers.is_number, values) < 1
    remark = format_count(len(distinct), "value") + ", some of them numbers" * mixed
    return Column(name, found, remark, sorted(distinct))


def _text_column(name: str, texts: list[str]) -> Column:
    terms = words.vocabulary(texts, pairs := words.wants_pairs(texts))
    return Column(
        name, "text" if terms else "ignored", format_count(len(terms), "term"), terms, pairs
    )


def _share(test: Callable[[str], bool], cells: list[str]) -> float:
    sample = take_evenly(cells, 200)
    return float(np.mean([test(cell) for cell in sample])) if sample else 0.0


def _holds_numbers(cells: Array, mark: str | None) -> bool:
    """A few stray words do not count against it: they are reported, not made into categories."""
    if cells.dtype.kind != "T":
        return True
    sample = [cell for cell in take_evenly(cells, 500).tolist() if not is_marker(cell)]
    if sample and _share(numbers.is_number, sample) < 0.2:
        return False
    if (
        len({len(cell) for cell in sample}) == 1
        and any(map(_CODE.fullmatch, sample))
        and len(sample[0]) > 2
    ):
        return False  # Postal codes and the like.
    values, strays, _ = numbers.read(cells, mark)
    found = values[np.isfinite(values)]
    if not found.size:
        return False
    if strays.size <= max(_STRAY_SHARE * found.size, found.size >= 4):
        return True
    # Among many measurements even frequent words are strays. Among whole numbers they may be codes.
    typed = set(cells[strays].tolist())
    no_codes = (found != np.round(found)).any() or not re.search(r"\d", "".join(typed))
    return np.unique(found).size > 10 and (
        len(typed) <= 3 or (no_codes and strays.size < found.size)
    )


def _number_column(name: str, values: Array, forced: bool) -> Column:
    found = values[~np.isnan(values)]
    missing = values.size - found.size
    if not forced and (not found.size or (not missing and found.min() == found.max())):
        return Column(name, "ignored", "constant" if found.size else "empty")
    if not forced and found.size >= _ENOUGH_TO_TELL and (found == np.round(found)).all():
        counts_rows = (np.diff(found) == 1).all()
        if counts_rows or (_ID_NAME.search(name) and np.unique(found).size > 0.9 * found.size):
            return Column(name, "ignored", "an identifier")
    return Column(name, "number", f"{missing:,} missing" * (missing > 0))


def _role_of_words(name: str, values: list[str], filled: int) -> str:
    if _share(dates.is_date, values) > 0.8:
        return "date"
    varied = len(values) > 0.5 * filled or len(values) > 200
    unique = len(values) > 0.9 * filled and filled >= _ENOUGH_TO_TELL
    spaced = _share(lambda cell: " " in cell or not cell.isascii(), values) > 0.5
    if (
        varied
        and spaced
        and not _ID_NAME.search(name)
        and words.mean_length(values) >= (2 if unique else 3)
    ):
        return "text"
    named_so = _ID_NAME.search(name) and len(values) > max(_ENOUGH_TO_TELL, 0.3 * filled)
    return "ignored" if unique or named_so else "category"
