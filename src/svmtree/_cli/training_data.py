"""From training files to a fitted `TableClassifier`."""

import argparse
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmtree._cli import flags
from svmtree._cli.coded_by import GUESS, MODEL, PERSON, list_bookkeeping, read_coded_by
from svmtree._cli.corrections import CodeOptions, Sheet, read_sheets
from svmtree._estimators.review_marks import ReviewMarks
from svmtree._estimators.settling import SettledTable, settle_no_rows, settle_table
from svmtree._estimators.table import TableClassifier, fit_settled_table
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._io import readers
from svmtree._io.codes.sheet import ListFile
from svmtree._io.options import Expectation, ReadOptions
from svmtree._io.review.judgements import Audit
from svmtree._tables import numbers
from svmtree._tables.labels import absent_labels, default_target, training_labels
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


NO_LISTS = CodeOptions()


class PreparedData(NamedTuple):
    """A table's labelled rows, understood but not yet trained on."""

    model: TableClassifier
    settled: SettledTable
    labels: Array
    weights: Array | None
    marks: ReviewMarks
    whole_table: Table  # With the rows that have no label.
    rows: Array  # The labelled ones among those.
    audits: Sequence[Audit] = ()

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
                self.model, self.settled, self.labels, self.weights, self.marks
            )


def column_options(arguments: argparse.Namespace) -> ColumnOptions:
    return ColumnOptions(**{name: getattr(arguments, name) for name in ColumnOptions._fields})


def code_options(
    arguments: argparse.Namespace, corrections: Sequence[str], has_data: bool
) -> CodeOptions:
    """The flags that say how to read reach every file, but one of several may speak for itself."""
    names = [name.strip() for name in (arguments.code_columns or "").split(",") if name.strip()]
    if names and not (len(names) in (2, 3) and (arguments.codes or arguments.recode)):
        arguments.refuse("--code-columns takes CODE,TITLE or CODE,TITLE,PARENT, and needs --codes")
    is_shared = bool(has_data or corrections or arguments.recode)
    reading = flags.read_options(arguments)._replace(is_shared=is_shared)
    codes = arguments.codes and ListFile(arguments.codes, reading, names)
    recode = arguments.recode and ListFile(arguments.recode, reading, () if codes else names)
    return CodeOptions(codes or None, recode or None, corrections)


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
        known = set(table.distinct(target)[0]) if lists.corrections else set()
        inputs = [name for name in table.names if name not in (model.ignore or ())]
        sheets = read_sheets(lists, reading, target, known - absent_labels(known), inputs)
        marks = _mark_rows(read_coded_by(table), sheets)
        table = readers.join_tables([table, *(_fit_sheet(s.table, table, columns) for s in sheets)])
    else:
        target = columns.target or "class"
        sheets = read_sheets(lists, reading, target, (), columns.text)
        columns = _recall_roles(columns, sheets)
        marks = _mark_rows(np.empty(0, object), sheets)
        if not marks.reviewed.size:
            model = TableClassifier(text=columns.text, codes=lists.codes, recode=lists.recode)
            settled = settle_no_rows(model)
            nothing = np.empty(0, object)
            return PreparedData(model, settled, nothing, None, marks, settled.table, nothing)
        table = readers.join_tables([sheet.table for sheet in sheets if len(sheet.table)])
        model = _assign_roles(table, columns)[0]
        used = [*(model.text or ()), *(model.numeric or ()), *(model.categorical or ()), target]
        used += [n for s in sheets if s.record for n in s.record.columns]
        model.ignore = [name for name in table.names if name not in used]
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
    whole_table = table
    if rows.size < len(table):
        table = table.rows(rows)
    weights = row_weights(table, columns, reading)
    counts = np.concatenate([[], *(sheet.judged.fair_counts for sheet in sheets)])
    if counts.max(initial=0) > 1:  # In a fair sample, an input counts as often as it came.
        counts = np.pad(
            np.maximum(counts, 1), (len(whole_table) - counts.size, 0), constant_values=1
        )
        weights = counts[rows] * (1 if weights is None else weights)
    with locate_errors(table, None):
        settled = settle_table(model, table, target, labels, weights, columns.groups, look)
    for sheet in sheets:
        _require_columns(sheet.table, settled.schema)
    audits = [sheet.judged.audit for sheet in sheets if sheet.judged.audit]
    marks = ReviewMarks(*(each[rows] for each in marks))
    return PreparedData(model, settled, labels, weights, marks, whole_table, rows, audits)


def _mark_rows(coded_by: Array, sheets: list[Sheet]) -> ReviewMarks:
    """Return the marks of the training file's rows, followed by those of each sheet's."""
    guessed = np.isin(coded_by, [MODEL, GUESS])
    # Beside a model's answers, a person's are the ones that were hard.
    unfair = (coded_by == PERSON) & (MODEL in coded_by.tolist())
    parts = [ReviewMarks.none(coded_by.size)._replace(unfair=unfair, guessed=guessed)]
    for sheet in sheets:
        every = np.ones(len(sheet.table), bool)
        unfair = sheet.judged.fair_counts == 0
        parts.append(
            ReviewMarks(every, ~sheet.judged.confirmed, unfair, ~every, every & sheet.is_current)
        )
    return ReviewMarks(*map(np.concatenate, zip(*parts, strict=True)))


def _recall_roles(columns: ColumnOptions, sheets: list[Sheet]) -> ColumnOptions:
    """A few rows cannot show their roles, so a sheet's record says them.

    Without one, the last column before the corrections is the text.
    """
    if columns.text or not sheets:
        return columns
    record = sheets[-1].record
    if record is None:
        return columns._replace(text=sheets[-1].table.names[-2:-1])
    by_role = {"text": "text", "numeric": "number", "categorical": "category"}
    recorded = record.columns.items()
    roles = {flag: [n for n, c in recorded if c.role == role] for flag, role in by_role.items()}
    return columns._replace(**roles)  # type: ignore[arg-type]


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
    asked = {columns.target, *itertools.chain(*roles.values())}
    roles["ignore"] += [name for name in list_bookkeeping(table) if name not in asked]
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
