"""From training files to a fitted `TableClassifier`."""

import argparse
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmtree._cli import flags
from svmtree._cli.review import look_up_corrections, read_corrections
from svmtree._estimators.settling import SettledTable, settle_no_rows, settle_table
from svmtree._estimators.table import TableClassifier, fit_settled_table
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._io import readers
from svmtree._io.codes.book import read_code_book
from svmtree._io.options import Expectation, ReadOptions
from svmtree._tables import numbers
from svmtree._tables.cells import as_text
from svmtree._tables.labels import default_target, training_labels
from svmtree._tables.schema import TableSchema
from svmtree._tables.table import Table, locate_errors, loose_name, named_columns
from svmtree._training.validation.sources import number_sources
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count, format_list

_ROLES = ("numeric", "categorical", "text", "ignore")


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


class CodeOptions(NamedTuple):
    """The files that `svmtree train` takes beside the data."""

    codes: str | None = None
    recode: str | None = None
    corrections: Sequence[str] = ()


NO_LISTS = CodeOptions()


class PreparedData(NamedTuple):
    """A table's labelled rows, understood but not yet trained on."""

    model: TableClassifier
    settled: SettledTable
    labels: Array
    weights: Array | None
    corrected: Array | None = None

    @property
    def table(self) -> Table:
        return self.settled.table

    @property
    def schema(self) -> TableSchema:
        return self.settled.schema

    def fit(self, estimator: SDTClassifierCV) -> TableClassifier:
        self.model.estimator = estimator
        with locate_errors(self.table, None):
            return fit_settled_table(
                self.model, self.settled, self.labels, self.weights, self.corrected
            )


def column_options(arguments: argparse.Namespace) -> ColumnOptions:
    return ColumnOptions(**{name: getattr(arguments, name) for name in ColumnOptions._fields})


def read_training_data(
    arguments: argparse.Namespace, look: bool = True, lists: CodeOptions = NO_LISTS
) -> PreparedData:
    reading = flags.read_options(arguments)
    return prepare_data(arguments.data, reading, column_options(arguments), look, lists)


def prepare_data(
    paths: Sequence[str],
    reading: ReadOptions,
    columns: ColumnOptions,
    look: bool = True,
    lists: CodeOptions = NO_LISTS,
) -> PreparedData:
    """Read and understand the files. With `look`, a column that names sources is sought."""
    if paths:
        table, model, taken = read_with_roles(paths, reading, columns)
        target = table.find(columns.target) if columns.target else default_target(table, taken)
        sheets = _read_sheets(lists, reading, target, as_text(table.column(target)))
        n_old_rows = len(table)
        table = readers.join_tables([table, *(_fit_sheet(each, table, columns) for each in sheets)])
    else:
        target = columns.target or "class"
        sheets = _read_sheets(lists, reading, target, np.empty(0, str))
        if not any(map(len, sheets)):
            model = TableClassifier(text=columns.text, codes=lists.codes, recode=lists.recode)
            return PreparedData(model, settle_no_rows(model), np.empty(0, object), None)
        n_old_rows = 0
        table = readers.join_tables(sheets)
        # So few rows cannot show their roles. The last column before the label is the text.
        texts = columns.text or table.names[-2:-1]
        model = _assign_roles(table, columns._replace(text=texts))[0]
        model.ignore = [name for name in table.names if name not in (*(model.text or ()), target)]
    model.set_params(codes=lists.codes, recode=lists.recode)
    sources = ", ".join(table.sources)
    literal = target in (model.categorical or ())
    rows, labels = training_labels(
        table,
        target,
        lambda text: reading.note(f"{sources}: {text}"),
        bool(columns.target),
        literal,
        listed=bool(lists.codes),
    )
    if not columns.target and rows.size < len(table) / 2:
        reading.note(f"{sources}: {target!r} was guessed to be the label. If not, pass --target.")
    if rows.size < len(table):
        table = table.rows(rows)
    weights = row_weights(table, columns, reading)
    with locate_errors(table, None):
        settled = settle_table(model, table, target, labels, weights, columns.groups, look)
    for sheet in sheets:
        _require_columns(sheet, settled.schema)
    return PreparedData(model, settled, labels, weights, rows >= n_old_rows if sheets else None)


def _read_sheets(lists: CodeOptions, reading: ReadOptions, target: str, old: Array) -> list[Table]:
    """Return the corrections. Only the `old` labels have a say in how the code list is read."""
    sheets = read_corrections(lists.corrections, reading, target)
    if not (sheets and lists.codes) or lists.recode:  # Then they may be codes of either list.
        return sheets
    book = read_code_book(lists.codes, set(old.tolist()) - {""})
    return [look_up_corrections(sheet, target, book) for sheet in sheets]


def _fit_sheet(sheet: Table, table: Table, columns: ColumnOptions) -> Table:
    """Return corrections with only the training table's columns. Each weighs 1, unless it says."""
    known = {loose_name(name): name for name in table.columns}
    cells = {known[loose_name(n)]: c for n, c in sheet.columns.items() if loose_name(n) in known}
    if columns.weight:
        cells.setdefault(table.find(columns.weight), np.ones(len(sheet)))
    return replace(sheet, columns=cells)


def _require_columns(sheet: Table, schema: TableSchema) -> None:
    """A corrected row that lacked a feature would be equal to no old row."""
    present = set(map(loose_name, sheet.columns))
    lacking = [column.name for column in schema.needed if loose_name(column.name) not in present]
    if lacking:
        raise sheet.fault(f"the corrections lack the columns {format_list(lacking)}.")


def read_with_roles(
    paths: Sequence[str], reading: ReadOptions, columns: ColumnOptions
) -> tuple[Table, TableClassifier, set[str]]:
    """The table, a model that knows the roles asked for, and the columns that have one."""
    asked = (name for role in _ROLES for name in getattr(columns, role))
    names = filter(None, [columns.target, columns.weight, columns.groups, *asked])
    expected = Expectation(frozenset(map(loose_name, names)))
    table = readers.read_files(paths, reading._replace(expected=expected))
    return table, *_assign_roles(table, columns)


def _assign_roles(table: Table, columns: ColumnOptions) -> tuple[TableClassifier, set[str]]:
    roles = {role: named_columns(table, getattr(columns, role)) for role in _ROLES}
    roles["ignore"] += [table.find(name) for name in (columns.weight, columns.groups) if name]
    model = TableClassifier(dates=columns.dates).set_params(**roles)
    return model, set(itertools.chain(*roles.values()))


def row_groups(table: Table, columns: ColumnOptions) -> Array | None:
    """Numbers for the groups, and -1 where the cell is missing."""
    if columns.groups:
        return number_sources(table, table.find(columns.groups))
    return None


def row_weights(table: Table, columns: ColumnOptions, reading: ReadOptions) -> Array | None:
    weights = _weights(table, table.find(columns.weight)) if columns.weight else table.weights
    if weights is None:
        return None
    absent = np.count_nonzero(weights == 0)
    if absent:
        reading.note(
            f"{', '.join(table.sources)}: left out {format_count(int(absent), 'row')} of weight 0."
        )
    return weights


def _weights(table: Table, name: str) -> Array:
    weights = numbers.read_column(table, name)
    if not (weights >= 0).all():
        raise table.fault(
            "a weight must be a number from 0 up.", int(np.argmin(weights >= 0)), name
        )
    return weights
