"""Notice columns whose new values are mostly empty, unseen or far out of range.

For each column and each of those faults, training gives the share of cells that had it. A column is
reported when new cells have it far more often, by a margin that chance cannot explain. So a column
that was always patchy stays silent, and so does one odd row.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtree._features.blurring import round_between
from svmtree._tables.cells import as_text
from svmtree._tables.column import Column
from svmtree._tables.dates import N_FEATURES
from svmtree._tables.numbers import is_marker
from svmtree._tables.schema import ParsedColumns, TableSchema
from svmtree._tables.table import Table
from svmtree._tables.words import words
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, stride_for, take_evenly, to_dense
from svmtree._utils.fields import Fields, require

# Every prediction pays for the check, so it takes a sample; of texts, which cost more, a small one.
_SAMPLE_ROWS = 4000
_SAMPLE_TEXTS = 400
_TEXT_START = 300  # Of a text, only so many characters are looked at.
_MOST_SPARSE_WIDTH = 2000  # Columns. The sample is made dense, so wider tables go unwatched.
# Of a false alarm. Its chance is small because every column of every batch is tested.
LEAST_SURPRISE = -math.log(1e-5)
_BLUR = 0.01  # The limits move so much, lest a row's own number be worked out from them.
_REACH = 4.0  # How far beyond the middle 90% of training's values a value is far out.


@dataclass(frozen=True)
class ColumnProfile:
    """What the training columns were like: the numbers and dates first, then the others."""

    bounds: Array  # Shape (5, n_numbers): see `_usual_bounds`.
    rates: Array  # Shape (2, n_columns): the shares of empty cells, and of strange filled ones.

    @classmethod
    def fit(cls, schema: TableSchema, table: Table, parsed: ParsedColumns) -> Self:
        """Describe an aligned training table."""
        _, values = _sample_numbers(schema, parsed)
        bounds = np.array([_usual_bounds(each) for each in values.T]).reshape(-1, 5).T
        # Time moves on, so no date is too late.
        bounds[1, len(bounds.T) - len(schema.having("date")) :] = np.finfo(float).max
        counts = [_count_numbers(values, bounds)]
        counts += [_count_held_out(c, table) for c in schema.having("category", "text")]
        odd, total = np.concatenate(counts, 2)
        # Smoothed, since against a rate of 0 or 1 a single cell would be infinitely surprising.
        return cls(bounds, (odd + 1) / (total + 2))

    def check(self, schema: TableSchema, table: Table, parsed: ParsedColumns) -> dict[str, str]:
        """Return a message for each column of an aligned table that is unlike in training."""
        if len(table) < 2:
            return {}
        names, values = _sample_numbers(schema, parsed)
        others = schema.having("category", "text")
        counts = [_count_numbers(values, self.bounds)]
        counts += [_count_cells(c, _sample_cells(c, table), c.knows) for c in others]
        odd, total = np.concatenate(counts, 2)
        shares = odd / np.maximum(total, 1)
        rates = self.rates
        # Chernoff's bound on the binomial tail.
        surprise = total * (_divergence(shares, rates) + _divergence(1 - shares, 1 - rates))
        alarms = (shares > (1 + rates) / 2) & (surprise > LEAST_SURPRISE)
        strange = ["far outside the range of training"] * len(names)
        strange += [
            "unseen in training" if c.role == "category" else "mostly unknown words" for c in others
        ]
        names += [column.name for column in others]
        messages = {}
        for fault, k in zip(*alarms.nonzero(), strict=True):
            what = f"values are {strange[k]}" if fault else "cells are empty, unlike in training"
            messages[names[k]] = (
                f"{table.source}: in column {names[k]!r}, {shares[fault, k]:.0%} of the {what}. "
                "Predictions may be wrong."
            )
        messages.pop(schema.source or "", None)  # New sources are to be expected.
        return messages

    def serialize(self) -> Content:
        return {"bounds": self.bounds, "rates": self.rates}

    @classmethod
    def deserialize(cls, fields: Fields, schema: TableSchema) -> Self:
        n_numbers = len(find_number_places(schema))
        rates = fields.array(
            "rates", np.float64, 2, n_numbers + len(schema.having("category", "text"))
        )
        require(((rates > 0) & (rates < 1)).all(), "rates")
        return cls(fields.array("bounds", np.float64, 5, n_numbers), rates)


def find_number_places(schema: TableSchema) -> dict[str, int]:
    """Return the watched numbers by name. Of a date's features, only the day is watched."""
    if schema.sparse and schema.n_numbers > _MOST_SPARSE_WIDTH:
        return {}
    if schema.indexed:
        return {f"feature {schema.indexed.base + k}": k for k in range(schema.n_numbers)}
    places = {column.name: k for k, column in enumerate(schema.having("number"))}
    days = enumerate(schema.having("date"))
    return places | {column.name: len(places) + N_FEATURES * k for k, column in days}


def _sample_numbers(schema: TableSchema, parsed: ParsedColumns) -> tuple[list[str], Array]:
    places = find_number_places(schema)
    numbers = parsed.numbers
    sample = numbers[:: stride_for(numbers.shape[0], _SAMPLE_ROWS, at_most=True)]
    return list(places), to_dense(sample[:, list(places.values())])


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
    """Return shape (2, 2, n_columns): odd cells and all cells, for gaps and for strange values."""
    low, high, small, large, has_zeros = bounds
    sizes = np.abs(values)
    # No change of unit moves a zero, so where they are usual they would only hide one.
    judged = (sizes > 0) | ((sizes == 0) & (has_zeros == 0))
    far = judged & ((values < low) | (values > high) | (sizes < small) | (sizes > large))
    return np.array([[np.isnan(values), far], [np.ones_like(far), judged]]).sum(2)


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
    counts = np.array([[len(cells) - filled.total(), strange], [len(cells), filled.total()]])
    return counts[..., None]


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
