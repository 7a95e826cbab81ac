"""Decide what each column of a training table is."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmtree._features.blurring import SHARED_FROM
from svmtree._tables import dates, numbers, terms, words
from svmtree._tables.cells import compose
from svmtree._tables.column import Column
from svmtree._tables.numbers import is_marker
from svmtree._tables.table import Table
from svmtree._utils.arrays import Array, take_evenly
from svmtree._utils.text import format_count

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key)$|^(index|row|no\.?|#)$)|[a-z]I[dD]$")
_COUNTER_NAME = re.compile(r"(?i:(^|[\W_])(no|nr|num|number|seq)\.?$)|[a-z](No|Nr|Number)$")
# What pandas, Arrow, Dask, polars and R call a saved row index.
_INDEX_NAME = re.compile(
    r"unnamed: \d+(\.\d+)?|level_\d|__\w*index\w*__|row[_.]?(nr|num(ber)?|idx|index|names?|id)|idx",
    re.IGNORECASE,
)
# What R, Spark, DuckDB and Excel call any first column that lacks a name.
_FILLER_NAME = re.compile(r"X(\.?1)?|V1|\.\.\.1|_c0|[cC]olumn0*1?|1")
_CODE = re.compile(r"0\d+")
_ENOUGH_TO_TELL = 10  # Rows. In fewer, any column may be distinct throughout.
_STRAY_SHARE = 0.1  # Of a column's numbers. So few words among them are slips, not categories.
# Longer documents gain little from word pairs and character n-grams, and have millions of them.
_SHORT_UP_TO_WORDS = 60
_NGRAMS_UP_TO_CHARACTERS = 8_000_000  # They make a fit several times as large.
# Past this, most terms are pairs that occur once. They fill the model and tell next to nothing.
_SINGLE_PAIRS_UP_TO_TERMS = 1_000_000
_TITLE = re.compile(r"(?:[^\W\d_]|[-/.() ]){4,}")
_STEM = 6  # Letters. Names of people and places often share shorter parts.
_TITLES_FROM = 20  # Distinct values. Fewer make a closed list, which is a category.


def infer_column(
    table: Table, name: str, role: str | None, date_order: str | None, alone: bool = False
) -> Column:
    """Return what a column is taken for. `role` is the user's word, if any.

    `alone` says that the table has no other feature.
    """
    if role == "ignored":
        return Column(name, role, "as asked")
    cells = table.column(name)
    forced = role is not None
    role = role or table.declared.get(name)
    if role in ("identifier", "index"):
        return Column(name, "ignored", "an identifier" if role == "identifier" else "a row index")
    mark = numbers.settle_mark(table, name) if role in ("number", None) else None
    if role == "number" or (role is None and _holds_numbers(cells, mark)):
        advice = table.advice("--categorical or --ignore", "categorical= or ignore=")
        values = numbers.read_checked(table, name, mark, f", or pass the column to {advice}")
        column = _number_column(name, values, forced, _has_index_name(table, name))
        return replace(column, mark=mark)
    distinct, places = table.distinct(name)
    present = np.array([not is_marker(cell) for cell in distinct])
    spelled = list(itertools.compress(distinct, present))
    if len(distinct) == 1 and not forced:
        return Column(name, "ignored", "constant" if spelled else "empty")
    found = role or _role_of_words(name, spelled, int(present[places].sum()), alone)
    if found == "date":
        return Column(name, found, order=dates.find_order(table, name, date_order))
    if found == "text":
        return _text_column(name, distinct)
    if found == "ignored":
        return Column(name, found, "an identifier")
    mixed = role is None and 0.5 < _share(numbers.is_number, spelled) < 1
    levels = _list_levels(distinct, np.bincount(places))
    remark = format_count(len(levels), "value")
    if mixed:
        remark += ", some of them numbers"
    return Column(name, found, remark, levels)


def _list_levels(cells: list[str], counts: Array) -> list[str]:
    """Return the sorted categories. A rare spelling of a commoner one is no category of its own."""
    uses = Counter[str]()
    for cell, count in zip(cells, counts.tolist(), strict=True):
        uses[compose(cell)] += count
    ranked = sorted(uses, key=lambda level: (-uses[level], level))
    usual = {numbers.category_key(level): level for level in reversed(ranked)}
    return sorted({*usual.values(), *(level for level in ranked if uses[level] >= SHARED_FROM)})


def _has_index_name(table: Table, name: str) -> bool:
    """A filler name counts only on the first column, and only if no other is named alike."""
    if not (table.named and _FILLER_NAME.fullmatch(name) and name == table.names[0]):
        return False
    return not {"2", "Y", "X2", "V2", "_c1", "column1", "Column2"} & set(table.names)


def _text_column(name: str, texts: list[str]) -> Column:
    short = words.mean_length(sorted(texts)) <= _SHORT_UP_TO_WORDS
    levels = terms.collect_terms(texts, terms.PAIRS if short else terms.WORDS)
    if not levels:
        return Column(name, "ignored", "0 terms")
    if short and len(levels) > _SINGLE_PAIRS_UP_TO_TERMS:
        levels = terms.drop_single_pairs(levels, texts)
    remark = format_count(len(levels), "term")
    ngrams = []
    if short and sum(map(len, texts)) <= _NGRAMS_UP_TO_CHARACTERS:
        ngrams = [terms.UNKNOWN, *terms.collect_terms(texts, terms.NGRAMS)]
        remark += f", {format_count(len(ngrams) - 1, 'character n-gram')}"
    return Column(name, "text", remark, [terms.UNKNOWN, *levels], short, ngrams=ngrams)


def _share(test: Callable[[str], bool], cells: list[str]) -> float:
    sample = take_evenly(cells, 200)
    if sample:
        return float(np.mean([test(cell) for cell in sample]))
    return 0.0


def _holds_numbers(cells: Array, mark: str | None) -> bool:
    """A few stray words do not count against it: they are reported, not made into categories."""
    if cells.dtype.kind != "T":
        return cells.dtype.kind != "M"
    sample = [cell for cell in take_evenly(cells, 500).tolist() if not is_marker(cell)]
    if sample and numbers.are_booleans(sample):
        return numbers.are_booleans(set(cells.tolist())) or _share(numbers.is_number, sample) > 0.5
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
    # A short scale with a band, such as 1, 2, 3+ and never, is a list of answers.
    if strays.size and np.unique(found).size <= 10 and any(map(numbers.is_band, sample)):
        return False
    always_allowed = 1 if found.size >= 4 else 0
    if strays.size <= max(_STRAY_SHARE * found.size, always_allowed):
        return True
    # Among many measurements even frequent words are strays. Among whole numbers they may be codes.
    typed = set(cells[strays].tolist())
    no_codes = (found != np.round(found)).any() or not re.search(r"\d", "".join(typed))
    return np.unique(found).size > 10 and (
        len(typed) <= 3 or (no_codes and strays.size < found.size)
    )


def _number_column(name: str, values: Array, forced: bool, filler_name: bool) -> Column:
    found = values[~np.isnan(values)]
    missing = values.size - found.size
    if not forced and (not found.size or (not missing and found.min() == found.max())):
        return Column(name, "ignored", "constant" if found.size else "empty")
    if not forced and found.size >= _ENOUGH_TO_TELL and (found == np.round(found)).all():
        # A counter that is called one shows in any order of the rows.
        steps = np.diff(np.sort(found) if _COUNTER_NAME.search(name) else found)
        distinct = np.unique(found).size / found.size
        counts_rows = (steps > 0).all() and (steps == 1).mean() > 0.7  # Some rows may be gone.
        if _INDEX_NAME.fullmatch(name) or (filler_name and distinct > 0.9):
            return Column(name, "ignored", "a row index")
        if counts_rows or (ID_NAME.search(name) and distinct > 0.5):
            return Column(name, "ignored", "an identifier")
    return Column(name, "number", f"{missing:,} missing" if missing else "")


def _role_of_words(name: str, values: list[str], filled: int, alone: bool) -> str:
    if _share(dates.is_date, values) > 0.8:
        return "date"
    unique = len(values) > 0.9 * filled and filled >= _ENOUGH_TO_TELL
    if ID_NAME.search(name) or _INDEX_NAME.fullmatch(name):
        return "ignored" if unique else "category"
    spaced = _share(lambda cell: " " in cell or not cell.isascii(), values)
    varied = len(values) > 0.5 * filled or len(values) > 200
    if varied and spaced > 0.5 and words.mean_length(values) >= (2 if unique else 3):
        return "text"
    if spaced > 0.25 and (alone or len(values) >= _TITLES_FROM) and _share_words(values):
        return "text"
    if _are_compounds(values, alone):
        return "text"
    return "ignored" if unique else "category"


def _are_compounds(values: list[str], alone: bool) -> bool:
    """Whether these are one-word titles, as German has them, whose parts tell about new ones."""
    if _share(lambda cell: bool(_TITLE.fullmatch(cell)), values) < 0.8:
        return False
    many = len(values) >= _TITLES_FROM
    if alone and many:  # A category would have nothing to go by for a new value.
        return True
    lowered = {value.lower() for value in take_evenly(values, 2000)}
    parts = [{v[k : k + _STEM] for k in range(min(len(v), 60) - _STEM + 1)} for v in lowered]
    return (alone or many) and _mostly_overlap(parts)


def _share_words(values: list[str]) -> bool:
    """Whether most values have a word in common with another, as titles do and names do not."""
    split = [{w for w in words.words(v) if not w.isdigit()} for v in take_evenly(values, 2000)]
    return _mostly_overlap(split)


def _mostly_overlap(parts: list[set[str]]) -> bool:
    uses = Counter(part for each in parts for part in each)
    return sum(any(uses[part] > 1 for part in each) for each in parts) > len(parts) / 2
