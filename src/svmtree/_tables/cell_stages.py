"""Lay out the stages that take a table's gathered cells to its features."""

import itertools
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from svmtree._features.tfidf import TfIdf
from svmtree._predict.encode import SetFlags, Watch
from svmtree._predict.plan import ALL_ROWS, ONE, ROWS, VALUES, Plan
from svmtree._predict.rows import Slot, join_columns, make_sparse
from svmtree._tables.column import Column
from svmtree._tables.drift import LEAST_SURPRISE, ColumnProfile, find_number_places
from svmtree._tables.gathering import CellSpaces
from svmtree._tables.numbers import is_marker
from svmtree._tables.schema import TableSchema
from svmtree._utils.arrays import Array, offsets_from_sizes


class _Counted(NamedTuple):
    """A category or text column, its weights, and its place among the columns of its role."""

    column: Column
    steps: list[TfIdf]
    place: int
    rates: Array  # As in `ColumnProfile`. There are none if it is not watched.


class CellStages:
    def __init__(
        self, schema: TableSchema, weights: Sequence[TfIdf], profile: ColumnProfile | None
    ) -> None:
        self._schema = schema
        self._profile = profile
        self._places = np.array(list(find_number_places(schema).values()), np.int64)
        steps = iter(weights)
        counters = {"category": itertools.count(), "text": itertools.count()}
        self._counted = []
        for k, column in enumerate(schema.having("category", "text"), self._places.size):
            rates = profile.rates[:, k] if profile else np.empty(0)
            own = [next(steps) for _ in column.vocabularies]
            self._counted.append(_Counted(column, own, next(counters[column.role]), rates))
        self._categories = [each for each in self._counted if each.column.role == "category"]

    def lay_out_cells(self, plan: Plan) -> tuple[CellSpaces, Slot, Slot]:
        """Return the spaces that the cells are written to, and the numbers and levels as rows."""
        numbers = plan.space("f8", ROWS, self._schema.n_numbers)
        levels = plan.space("i8", ROWS, len(self._categories))
        texts = [
            (plan.space("u4", VALUES), plan.space("i8", ROWS + ONE))
            for _ in self._schema.having("text")
        ]
        if numbers.width or levels.width:
            plan.add(self._make_watch(plan, numbers, levels))
        return CellSpaces(numbers.flat(), levels.flat(), texts), numbers, levels

    def lay_out_counts(
        self, plan: Plan, spaces: CellSpaces, levels: Slot, first: list[Slot]
    ) -> Slot:
        """Return the weighted counts of the categories and texts, behind any `first` features."""
        parts = [*first, *self._list_blocks(plan, spaces, levels)]
        return reduce(lambda left, right: join_columns(plan, left, right), parts)

    def _list_blocks(self, plan: Plan, spaces: CellSpaces, levels: Slot) -> Iterator[Slot]:
        weights = [each.steps[0].weights for each in self._categories]
        firsts = offsets_from_sizes(list(map(len, weights))).tolist()
        joined = np.concatenate([np.empty(0), *weights])
        for role, group in itertools.groupby(self._counted, lambda each: each.column.role):
            run = list(group)
            if role == "category":
                first, stop = run[0].place, run[-1].place + 1
                out = make_sparse(plan, len(run) * ALL_ROWS, firsts[stop] - firsts[first])
                plan.add(SetFlags(levels, first, stop, firsts[first], joined, out))
                yield out
                continue
            for column, steps, place, rates in run:
                for k, (counter, step) in enumerate(zip(column.counters, steps, strict=True)):
                    watched = rates[:0] if k else rates  # The words speak for the n-grams.
                    counts = counter.lay_out(plan, *spaces.texts[place], watched, LEAST_SURPRISE)
                    yield step.lay_out(plan, counts)

    def _make_watch(self, plan: Plan, numbers: Slot, levels: Slot) -> Watch:
        bounds = np.empty((5, 0))
        rates = np.empty((2, 0))
        if self._profile:
            bounds = self._profile.bounds
            by_column = [each.rates for each in self._categories]
            rates = np.column_stack([self._profile.rates[:, : self._places.size], *by_column])
            names = [*find_number_places(self._schema), *(c.column.name for c in self._categories)]
            # New sources are to be expected, and no share reaches this rate.
            rates[:, [name == self._schema.source for name in names]] = 2.0
        is_gap = [is_marker(level) for each in self._categories for level in each.column.levels]
        marks = np.array(is_gap, np.uint8)
        return Watch(
            numbers, self._places, bounds, levels, marks, rates, LEAST_SURPRISE, plan.registers
        )
