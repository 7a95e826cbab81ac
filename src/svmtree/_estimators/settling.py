"""Settle what a training table's columns are: their roles, and which one names the sources."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from svmtree._estimators.equal_rows import number_equal_rows
from svmtree._estimators.targets import check_weights
from svmtree._features.scaler import inverse_spread
from svmtree._features.training_set import make_training_set
from svmtree._tables import dates, numbers
from svmtree._tables.cells import TEXT, factorize, text_cells
from svmtree._tables.column import Column
from svmtree._tables.number_summary import list_times
from svmtree._tables.roles import infer_column
from svmtree._tables.schema import ParsedColumns, TableSchema, infer_schema
from svmtree._tables.table import Table
from svmtree._tables.table_encoder import TableEncoder
from svmtree._training.validation.clues import Clues, Source
from svmtree._training.validation.likeness import Likeness
from svmtree._training.validation.ordering import is_sorted_time
from svmtree._training.validation.sources import find_source_column, number_sources
from svmtree._utils.arrays import Array, InputData, Matrix, issparse
from svmtree._utils.text import format_count

_ROLES = {"numeric": "number", "categorical": "category", "text": "text", "ignore": "ignored"}
_LONGEST_NUMBER = 2**22  # Longer numbers of sources would blur in float32, and measure nothing.


class SettledTable(NamedTuple):
    """A training table with its columns' roles and its rows' groups."""

    table: Table
    schema: TableSchema
    groups: InputData = None


def infer_table_schema(model: Any, table: Table, target: str | None) -> TableSchema:
    """Return the table's schema, with the roles that a `TableClassifier` asks for."""
    return infer_schema(table, _asked_roles(model, table, target), model.dates)


def settle_table(
    model: Any,
    table: Table,
    target: str | None,
    y: InputData,
    sample_weight: InputData,
    groups: InputData,
    look: bool,
) -> SettledTable:
    """Return the table as a `TableClassifier` understands it.

    `groups` may be a column's name. With `look` and without `groups`, such a column is sought.
    """
    roles = _asked_roles(model, table, target)
    source = table.find(groups) if isinstance(groups, str) else None
    if source and source == target:
        raise table.fault(f"column {source!r} cannot be both the label and the groups.")
    given = {source: "ignored"} if source else {}
    schema = infer_schema(table, given | roles, model.dates)
    lone = schema.used[0] if len(schema.used) == 1 else None
    if model.codes is not None and lone and lone.role == "category" and lone.name not in roles:
        # Titles are texts, so a few short answers are too.
        schema = infer_schema(table, given | roles | {lone.name: "text"}, model.dates)
    if groups is None and look:
        weights = check_weights(sample_weight, len(table))
        source = _find_source(schema.align(table), schema, y, weights)
    if source is None:
        return SettledTable(table, schema, groups)
    sources = number_sources(table, source)
    is_feature = (given | roles).get(source) != "ignored"
    own = next(column for column in schema.columns if column.name == source)
    if own.role == "ignored" or (source not in roles and _has_long_numbers(table, own)):
        own = infer_column(table, source, "category", None)
    remark = f"names {format_count(np.unique(sources[sources >= 0]).size, 'source')}"
    columns = [replace(own, remark=remark) if c.name == source else c for c in schema.columns]
    schema = replace(schema, columns=columns, source=source, source_is_feature=is_feature)
    return SettledTable(table, schema, sources)


def _has_long_numbers(table: Table, column: Column) -> bool:
    if column.role != "number":
        return False
    return bool(np.nanmax(np.abs(numbers.read_column(table, column.name))) > _LONGEST_NUMBER)


def settle_no_rows(model: Any) -> SettledTable:
    """Return an empty table of one text, for a code list alone. The model's `text` may name it."""
    names = [model.text] if isinstance(model.text, str) else list(model.text or ())
    if len(names) > 1:
        raise ValueError("Without rows, a model learns from titles alone, and reads only one text.")
    name = str(names[0]) if names else "1"
    table = Table({name: np.zeros(0, TEXT)}, np.zeros(0, np.int64), "codes", named=name != "1")
    return SettledTable(table, TableSchema([Column(name, "text")], table.named))


def _asked_roles(model: Any, table: Table, target: str | None) -> dict[str, str]:
    roles = {} if target is None else {target: "label"}
    for parameter, role in _ROLES.items():
        names = getattr(model, parameter)
        for name in map(table.find, [names] if isinstance(names, str) else map(str, names or ())):
            if roles.setdefault(name, role) != role and (name, role) != (target, "category"):
                raise table.fault(f"column {name!r} cannot be both {roles[name]} and {role}.")
    return roles


def _find_source(table: Table, schema: TableSchema, y: InputData, weights: Array) -> str | None:
    classes = _number_labels(y)
    if schema.sparse or classes.size != len(table):
        return None
    rows = np.flatnonzero(weights)
    times = (dates.date_features(table, c.name, c.order)[rows, 0] for c in schema.having("date"))
    in_time_order = any(map(is_sorted_time, times))

    @cache
    def encode() -> tuple[Matrix, Array, list[str], Array]:
        parsed = schema.parse(table)
        encoder = TableEncoder.fit(schema, parsed, weights)
        X = encoder.encode(parsed)
        names, columns = encoder.feature_sources()
        columns[encoder.date_features] = -1
        return X, make_training_set(X, classes, weights, 0).rows, names, columns

    def compare_without(name: str) -> tuple[Likeness, Array]:
        X, distinct, names, columns = encode()
        own = names.index(name) if name in names else -1
        return Likeness(X, classes, np.where(columns == own, -1, columns)), distinct

    only_feature = schema.used[0].name if len(schema.used) == 1 else None
    columns = [c for c in schema.columns if c.name not in (schema.target, only_feature)]
    return find_source_column(table, columns, rows, classes, in_time_order, compare_without)


def _number_labels(y: InputData) -> Array:
    """Return a number for each label that does not depend on the rows' order."""
    distinct, places = factorize(text_cells(np.asarray(y, object).flat))
    return np.argsort(np.argsort(distinct))[places]


def usual_row_weight(parsed: ParsedColumns, weights: Array) -> float:
    """Return the median weight of a distinct row, so that term weights need not heed the scale."""
    if not parsed.counts:
        return 1.0
    merged = np.bincount(number_equal_rows(parsed), weights)
    return float(np.quantile(merged[merged > 0], 0.5, method="lower"))


def gather_clues(encoder: TableEncoder, table: Table, parsed: ParsedColumns) -> Clues:
    """Return what the table knows about the encoder's features and the rows. It is aligned."""
    schema = encoder.schema
    clues = Clues(encoder.spans, None, encoder.date_features, list_times(schema, parsed))
    clues = clues._replace(scaler=encoder.scaler)
    if issparse(parsed.numbers) and not schema.source:
        return clues
    names, columns = encoder.feature_sources()
    if not issparse(parsed.numbers):
        clues = clues._replace(columns=columns)
    if not schema.source:
        return clues
    features = np.flatnonzero(columns == names.index(schema.source))
    is_named = number_sources(table, schema.source) >= 0
    source = Source(schema.source, features, is_named, schema.source_is_feature)
    others = [column.role for column in schema.needed]
    if set(others) == {"number"} and not (encoder.flagged.size or schema.sparse):
        units = np.ones(encoder.width)
        units[: encoder.scaler.width] = inverse_spread(encoder.scaler.scale)
        source = source._replace(units=units)
    return clues._replace(source=source)
