"""From training files to a fitted `TableClassifier`."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from svmtree import _datafiles
from svmtree._columns import numbers
from svmtree._columns.labels import training_labels, usual_target
from svmtree._columns.layout import Layout
from svmtree._columns.table import Table, as_text, loose
from svmtree._datafiles.options import Expectation, ReadOptions
from svmtree._estimators.table import TableClassifier
from svmtree._inputs.checks import ExtremeValue
from svmtree._runtime.arrays import Array
from svmtree._text import counted


class ColumnOptions(NamedTuple):
    """Each of the lists may hold several names in one entry, parted by commas."""

    target: str | None = None
    weight: str | None = None
    groups: str | None = None
    ignore: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    dates: str | None = None


class Prepared(NamedTuple):
    """A table's labelled rows, understood but not yet trained on."""

    model: TableClassifier
    table: Table
    layout: Layout
    labels: Array
    weights: Array | None
    groups: Array | None

    def fitted(self, estimator: Any) -> TableClassifier:
        self.model.estimator = estimator
        with placed(self.table, None):
            return self.model._fit(self.table, self.layout, self.labels, self.weights, self.groups)


def prepared(paths: Sequence[str], reading: ReadOptions, columns: ColumnOptions) -> Prepared:
    table, model, taken = read_with_roles(paths, reading, columns)
    target = table.find(columns.target) if columns.target else usual_target(table, taken)
    rows, labels = training_labels(
        table, target, lambda text: reading.note(f"{', '.join(table.sources)}: {text}")
    )
    table = table.rows(rows) if rows.size < len(table) else table
    groups = row_groups(table, columns)
    weights = row_weights(table, columns, reading)
    return Prepared(model, table, model._layout_of(table, target), labels, weights, groups)


def read_with_roles(
    paths: Sequence[str], reading: ReadOptions, columns: ColumnOptions
) -> tuple[Table, TableClassifier, set[str]]:
    """The table, a model that knows the roles asked for, and the columns that have one."""
    special = [name for name in (columns.weight, columns.groups) if name]
    asked = {role: getattr(columns, role) for role in ("numeric", "categorical", "text", "ignore")}
    names = filter(None, [columns.target, *special, *itertools.chain(*asked.values())])
    expected = Expectation(frozenset(map(loose, names)))
    table = _datafiles.whole(paths, reading._replace(expected=expected))
    roles = {role: named_columns(table, entries) for role, entries in asked.items()}
    roles["ignore"] += map(table.find, special)
    model = TableClassifier(None, **roles, dates=columns.dates)
    return table, model, set(itertools.chain(*roles.values()))


def row_groups(table: Table, columns: ColumnOptions) -> Array | None:
    """Numbers for the groups, and -1 where the cell is missing."""
    if not columns.groups:
        return None
    distinct, places = numbers.factorized(as_text(table.column(table.find(columns.groups))))
    return np.where(np.array(list(map(numbers.is_marker, distinct)))[places], -1, places)


def row_weights(table: Table, columns: ColumnOptions, reading: ReadOptions) -> Array | None:
    weights = _weights(table, table.find(columns.weight)) if columns.weight else table.weights
    if weights is not None and (absent := np.count_nonzero(weights == 0)):
        reading.note(
            f"{', '.join(table.sources)}: left out {counted(int(absent), 'row')} of weight 0."
        )
    return weights


def named_columns(table: Table, entries: Sequence[str]) -> list[str]:
    parts = (entry.split(",") if entry not in table.names else [entry] for entry in entries)
    return [table.find(name.strip()) for names in parts for name in names]


def _weights(table: Table, name: str) -> Array:
    weights = numbers.checked(table, name)
    if not (weights >= 0).all():
        raise table.fault(
            "a weight must be a number from 0 up.", int(np.argmin(weights >= 0)), name
        )
    return weights


@contextlib.contextmanager
def placed(table: Table, feature_names: Callable[[], list[str]] | None) -> Iterator[None]:
    """Report a value that the model refuses by its line in the file."""
    try:
        yield
    except ExtremeValue as error:
        column = feature_names()[error.column] if feature_names else None
        missing = "a value is missing, and this model cannot fill it in."
        cause = (
            missing
            if np.isnan(error.value)
            else f"the value {error.value:g} is too large to compute with."
        )
        raise table.fault(cause, error.row, column) from None
