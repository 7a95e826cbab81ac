"""Notice columns whose new values are unlike training's.

There are two tests. One finds a column that is mostly empty, unseen, far out of range or one and
the same text, and needs only a few rows. The other compares histograms. Each reports only a gap
that is both large and beyond chance, so a column that was always patchy stays silent, and so does
one odd row.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from svmtree._features.blurring import round_between
from svmtree._predict.encode import EMPTY_GAP, UNSEEN, UNSEEN_GAP
from svmtree._tables.cells import as_text, factorize
from svmtree._tables.column import Column
from svmtree._tables.dates import N_FEATURES
from svmtree._tables.histograms import EMPTY, LEAST_ROWS, WHOLE, ZERO, Histograms
from svmtree._tables.numbers import is_marker
from svmtree._tables.schema import ParsedColumns, TableSchema
from svmtree._tables.table import Table
from svmtree._tables.words import words
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, stride_for, take_evenly, to_dense
from svmtree._utils.fields import Fields, require
from svmtree._utils.text import format_list

# Every prediction pays for the check, so it takes a sample; of texts, which cost more, a small one.
_SAMPLE_ROWS = 4000
_SAMPLE_TEXTS = 400
_TEXT_START = 300  # Of a text, only so many characters are looked at.
_MOST_SPARSE_WIDTH = 2000  # Columns. The sample is made dense, so wider tables go unwatched.
# Of a false alarm. Its chance is small because every column of every batch is tested.
LEAST_SURPRISE = -math.log(1e-5)
_MOST_WARNINGS = 3
_SAME_FROM = 0.9  # The share of one text from which its column counts as constant.
_BLUR = 0.01  # The limits move so much, lest a row's own number be worked out from them.
_REACH = 4.0  # How far beyond the middle 90% of training's values a value is far out.


class ColumnCounts(NamedTuple):
    """What some new rows hold."""

    odd: Array  # As `_count_numbers` gives it, for all columns.
    bands: Array | None  # As `Histograms.count` does.

    def plus(self, other: "ColumnCounts") -> "ColumnCounts":
        bands = None if self.bands is None else self.bands + other.bands
        return ColumnCounts(self.odd + other.odd, bands)


@dataclass(frozen=True)
class ColumnProfile:
    """What the training columns were like: the numbers and dates first, then the others."""

    bounds: Array  # Shape (5, n_numbers): see `_usual_bounds`.
    # Shape (3, n_columns): the shares of empty cells, of strange filled ones, and of the commonest
    # text.
    rates: Array
    histograms: Histograms | None = None  # Models before format 4 have none.

    @classmethod
    def fit(cls, schema: TableSchema, table: Table, parsed: ParsedColumns) -> Self:
        """Describe an aligned training table."""
        values = _sample_numbers(schema, parsed)
        bounds = np.array([_usual_bounds(each) for each in values.T]).reshape(-1, 5).T
        # Time moves on, so no date is too late.
        bounds[1, len(bounds.T) - len(schema.having("date")) :] = np.finfo(float).max
        counts = [_count_numbers(values, bounds)]
        counts += [_count_held_out(c, table) for c in schema.having("category", "text")]
        odd, total = np.concatenate(counts, 2)
        # Smoothed, since against a rate of 0 or 1 a single cell would be infinitely surprising.
        rates = (odd + 1) / (total + 2)
        if schema.sparse:
            return cls(bounds, rates)
        categories = schema.having("category")
        is_gap = np.array([is_marker(level) for c in categories for level in c.levels], bool)
        cells = _sample_for_histograms(schema, table, parsed)
        return cls(bounds, rates, Histograms.fit(*cells, _count_levels(schema), is_gap))

    def check(self, schema: TableSchema, table: Table, parsed: ParsedColumns) -> dict[str, str]:
        """Return how an aligned table's columns differ from training, the most moved first."""
        if len(table) < 2:
            return {}
        found = self.describe(schema, self.count(schema, table, parsed))
        found.sort(key=lambda entry: -entry["gap"])
        return {entry["column"]: entry["change"] for entry in found if entry["moved"]}

    def count(self, schema: TableSchema, table: Table, parsed: ParsedColumns) -> ColumnCounts:
        others = schema.having("category", "text")
        counts = [_count_numbers(_sample_numbers(schema, parsed), self.bounds)]
        counts += [_count_cells(c, _sample_cells(c, table), c.knows) for c in others]
        bands = None
        if self.histograms:
            bands = self.histograms.count(*_sample_for_histograms(schema, table, parsed))
        return ColumnCounts(np.concatenate(counts, 2), bands)

    def describe(self, schema: TableSchema, counts: ColumnCounts) -> list[Content]:
        """Return each column's entry of `explain.drift`."""
        found = dict(self._describe_faults(schema, counts.odd))
        if self.histograms and counts.bands is not None:
            columns = schema.having("number") + schema.having("category")
            gaps = self.histograms.compare(counts.bands).tolist()
            for column, (gap, kind, is_clear), own in zip(columns, gaps, counts.bands, strict=True):
                if not found[column.name]["moved"]:
                    change = _describe_gap(column, gap, int(kind))
                    moved = bool(is_clear and own.sum() >= LEAST_ROWS)
                    found[column.name] = {"gap": gap, "change": change, "moved": moved}
        found.pop(schema.source or "", None)  # New sources are to be expected.
        return [{"column": name} | entry for name, entry in found.items()]

    def has_moved(
        self, schema: TableSchema, numbers: Array, levels: Array, texts: list[list[str]]
    ) -> bool:
        """Whether some gathered cells fail the test of the histograms, or may be constant."""
        samples = (own[:: stride_for(len(own), _SAMPLE_TEXTS, at_most=True)] for own in texts)
        if any(len(set(own)) <= 1 + (1 - _SAME_FROM) * len(own) for own in samples):
            return True
        if self.histograms is None:
            return False
        is_clear = self.histograms.compare(self.histograms.count(numbers, levels))[:, 2]
        if not is_clear.any():
            return False
        columns = schema.having("number") + schema.having("category")
        return any(columns[k].name != schema.source for k in np.flatnonzero(is_clear))

    def _describe_faults(self, schema: TableSchema, counts: Array) -> Iterator[tuple[str, Content]]:
        odd, total = counts
        shares = odd / np.maximum(total, 1)
        rates = self.rates
        # Chernoff's bound on the binomial tail.
        surprise = total * (_divergence(shares, rates) + _divergence(1 - shares, 1 - rates))
        limits = (1 + rates) / 2
        limits[0] = np.minimum(limits[0], rates[0] + EMPTY_GAP)  # A text has no histogram.
        limits[2] = np.maximum(limits[2], _SAME_FROM)
        alarms = (shares > limits) & (surprise > LEAST_SURPRISE)
        gaps = np.maximum(shares - rates, 0)
        strange = dict.fromkeys(find_number_places(schema), "far outside the range of training")
        for column in schema.having("category", "text"):
            is_text = column.role == "text"
            strange[column.name] = "mostly unknown words" if is_text else "unseen in training"
        for k, (name, how) in enumerate(strange.items()):
            fault = (gaps[:, k] + alarms[:, k]).argmax()
            what = (
                "cells are empty, unlike in training",
                f"values are {how}",
                "cells hold one and the same text, unlike in training",
            )
            change = f"{shares[fault, k]:.0%} of the {what[fault]}"
            yield (
                name,
                {"gap": float(gaps[fault, k]), "change": change, "moved": bool(alarms[fault, k])},
            )

    def serialize(self) -> Content:
        histograms = self.histograms and self.histograms.serialize()
        return {"bounds": self.bounds, "rates": self.rates, "histograms": histograms}

    @classmethod
    def deserialize(cls, fields: Fields, schema: TableSchema) -> Self:
        n_numbers = len(find_number_places(schema))
        width = n_numbers + len(schema.having("category", "text"))
        rates = fields.array("rates", np.float64, None, width)
        if len(rates) == 2:  # Before format 4 the commonest text was not counted, so none alarms.
            rates = np.vstack([rates, np.full(width, 1 - 1e-9)])
        require(len(rates) == 3 and ((rates > 0) & (rates < 1)).all(), "rates")
        shape = len(schema.having("number")), _count_levels(schema)
        histograms = fields.optional("histograms", Histograms.deserialize, *shape)
        require(not (histograms and schema.sparse), "histograms")
        return cls(fields.array("bounds", np.float64, 5, n_numbers), rates, histograms)


def word_drift(source: str, changes: dict[str, str], told: Container[str] = ()) -> list[str]:
    """Return the warnings for the moved columns that were not `told` of. Many share one."""
    names = [name for name in changes if name not in told]
    messages = [
        f"{source}: in column {name!r}, {changes[name]}. Predictions may be wrong."
        for name in names[:_MOST_WARNINGS]
    ]
    others = list(map(repr, names[_MOST_WARNINGS:]))
    if others:
        messages.append(f"{source}: these columns have moved too: {format_list(others, 20)}.")
    return messages


def find_number_places(schema: TableSchema) -> dict[str, int]:
    """Return the watched numbers by name. Of a date's features, only the day is watched."""
    if schema.sparse and schema.n_numbers > _MOST_SPARSE_WIDTH:
        return {}
    if schema.indexed:
        return {f"feature {schema.indexed.base + k}": k for k in range(schema.n_numbers)}
    places = {column.name: k for k, column in enumerate(schema.having("number"))}
    days = enumerate(schema.having("date"))
    return places | {column.name: len(places) + N_FEATURES * k for k, column in days}


def _sample_numbers(schema: TableSchema, parsed: ParsedColumns) -> Array:
    places = find_number_places(schema)
    numbers = parsed.numbers
    sample = numbers[:: stride_for(numbers.shape[0], _SAMPLE_ROWS, at_most=True)]
    return to_dense(sample[:, list(places.values())])


def _describe_gap(column: Column, gap: float, kind: int) -> str:
    shares = {EMPTY: "empty cells", ZERO: "zeros", WHOLE: "whole numbers"}
    what = shares.get(kind, "one of the values" if column.role == "category" else None)
    if what:
        return f"the share of {what} differs from training's by {100 * gap:.0f} points"
    return f"the values have shifted from training's, by {gap:.0%} of the rows"


def _count_levels(schema: TableSchema) -> list[int]:
    return [len(column.levels) for column in schema.having("category")]


def _sample_for_histograms(
    schema: TableSchema, table: Table, parsed: ParsedColumns
) -> tuple[Array, Array]:
    """Return the numbers and the levels of some rows, as `Histograms.count` takes them."""
    rows = take_evenly(np.arange(len(table)), _SAMPLE_ROWS, at_most=True)
    levels = np.empty((rows.size, len(schema.having("category"))), np.int64)
    first = 0
    for k, column in enumerate(schema.having("category")):
        distinct, places = factorize(table.column(column.name)[rows])
        levels[:, k] = np.array([number_level(column, cell, first) for cell in distinct])[places]
        first += len(column.levels)
    return to_dense(parsed.numbers[rows])[:, : len(schema.having("number"))], levels


def number_level(column: Column, cell: str, first: int) -> int:
    """Return a cell's level, counted from `first`, or what stands in for one."""
    found = column.find_category(cell)
    if found:
        return first + found[0]
    return UNSEEN_GAP if is_marker(cell) else UNSEEN


def _usual_bounds(values: Array) -> Array:
    """Return the limits of a value and of its magnitude, and 1 if zeros are usual."""
    has_zeros = (values == 0).any()
    largest = np.finfo(float).max
    values = values[np.abs(values) > 0]
    if not values.size:
        return np.array([-largest, largest, 0, largest, 1])
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    small, large = np.quantile(np.abs(values), [0.05, 0.95], method="nearest")
    with np.errstate(over="ignore"):
        span = high - low or large
        low = max(low - _REACH * span, values.min() - span)
        high = min(high + _REACH * span, values.max() + span)
        magnitudes = small / (5 * _REACH), large * _REACH
        ends = np.array([low, high, *magnitudes])
        slack = _BLUR * np.array([span, span, *magnitudes])
        return np.nan_to_num([*round_between(ends - slack, ends + slack), has_zeros])


def _count_numbers(values: Array, bounds: Array) -> Array:
    """Return shape (2, 3, n_columns): odd cells and all cells, for each of the `rates`."""
    low, high, small, large, has_zeros = bounds
    sizes = np.abs(values)
    # No change of unit moves a zero, so where they are usual they would only hide one.
    judged = (sizes > 0) | ((sizes == 0) & (has_zeros == 0))
    far = judged & ((values < low) | (values > high) | (sizes < small) | (sizes > large))
    none = np.zeros_like(far)
    return np.array([[np.isnan(values), far, none], [~none, judged, none]]).sum(2)


def _sample_cells(column: Column, table: Table) -> list[str]:
    count = _SAMPLE_TEXTS if column.role == "text" else _SAMPLE_ROWS
    return as_text(take_evenly(table.column(column.name), count, at_most=True)).tolist()


def _count_cells(column: Column, cells: list[str], knows: Callable[[str], bool]) -> Array:
    """Return what `_count_numbers` does, for one column of categories or texts."""
    filled = Counter(cell for cell in cells if not is_marker(cell))
    strange = 0
    for cell, count in filled.items():
        parts = words(cell[:_TEXT_START]) if column.role == "text" else [cell]
        if 2 * sum(map(knows, parts)) < len(parts):
            strange += count
    odd = [len(cells) - filled.total(), strange, 0]
    total = [len(cells), filled.total(), 0]
    if column.role == "text" and len(cells) >= LEAST_ROWS:
        odd[2] = max(filled.values(), default=0)
        total[2] = len(cells)
    return np.array([odd, total])[..., None]


def _count_held_out(column: Column, table: Table) -> Array:
    """Count a training cell as strange if the other cells would not have known it."""
    cells = table.column(column.name)
    if column.role == "category":
        uses = Counter(as_text(cells).tolist())
    else:
        wider = set(as_text(take_evenly(cells, _SAMPLE_ROWS)).tolist())
        wider |= set(_sample_cells(column, table))
        uses = Counter(word for cell in wider for word in set(words(cell[:_TEXT_START])))
    return _count_cells(column, _sample_cells(column, table), lambda part: uses[part] > 1)


def _divergence(p: Array, q: Array) -> Array:
    """Return p log(p / q). SciPy's `rel_entr` takes longer to import than a row to predict."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(p > 0, p * np.log(p / q), 0.0)
