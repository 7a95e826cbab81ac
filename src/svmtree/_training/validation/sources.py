"""Find the column that names each row's source: a patient, a customer or a recording.

New rows may have new sources, which the rows of known ones must not validate. A postcode or a
flight number looks much the same, but its values come back. So a column needs more evidence the
less its name says.
"""

import re
from collections.abc import Callable

import numpy as np

from svmtree._tables.column import Column
from svmtree._tables.numbers import is_marker
from svmtree._tables.roles import ID_NAME
from svmtree._tables.table import Table, loose_name
from svmtree._training.validation.likeness import Likeness
from svmtree._utils.arrays import Array, take_evenly

_SOURCE_NAME = re.compile(
    r"(subject|patient|participant|person|speaker|writer|author|customer|client|user|household"
    r"|account|session|visit|recording|record|batch|device|group)(id|no|nr|num(ber)?|name|code|key)?"
)
_LEAST_SOURCES = 3  # With two, a fold would train on a single source.
_MANY_SOURCES = 20  # Fewer values are a list of kinds, unless a name or their order says otherwise.
_LARGEST_SHARE = 0.1  # Of the rows, for one of many sources.
_BEYOND_CHANCE = 0.4  # Of Cohen's kappa.
_RUNS_PER_SOURCE = 2  # On average. Values that come back more often are no passing sources.
_BAND = 5  # Of successive values.
# A number names sources only if equal values bring rows this much closer than a band of them does.
_ALIKE_BESIDE_BAND = 0.7
_MOST_ROWS = 50_000  # To look at.
# How far apart the rows of one source may lie, where other rows of their class lie 1 apart.
_ALIKE_IF_NAMED = 0.85
_ALIKE_IF_IN_RUNS = 0.7
_ALIKE_ANYHOW = 0.2  # The rows of one town share much too, and give about 0.3.


def number_sources(table: Table, name: str) -> Array:
    """Return each row's source, numbered in sorted order, or -1 for a gap."""
    distinct, places = table.distinct(name)
    # Shorter first, so that whole numbers come in their own order.
    ranks = np.argsort(sorted(range(len(distinct)), key=lambda k: (len(distinct[k]), distinct[k])))
    return np.where(list(map(is_marker, distinct)), -1, ranks)[places]


def find_source_column(
    table: Table,
    columns: list[Column],
    rows: Array,
    classes: Array,
    in_time_order: bool,
    compare_without: Callable[[str], tuple[Likeness, Array]],
) -> str | None:
    """Return the name of the source column, if there is one. Of several, the coarsest.

    `rows` are those with weight. `compare_without` gives a `Likeness` on all other columns, and the
    distinct rows.
    """
    found = {}
    for column in columns:
        if not _may_name_sources(table, column, rows[:_MOST_ROWS]):
            continue
        sources = number_sources(table, column.name)
        if _names_sources(column, sources, rows, classes, in_time_order, compare_without):
            found[column.name] = sources.max()
    return min(found, key=found.__getitem__, default=None)


def _may_name_sources(table: Table, column: Column, rows: Array) -> bool:
    """A quick test that spares most columns of numbers from being read as text."""
    if column.name not in table.columns or column.role in ("date", "text"):
        return False
    cells = table.columns[column.name][rows]
    if cells.dtype.kind in "mMb":
        return False
    if cells.dtype.kind == "T":
        sample = take_evenly(cells, 200).tolist()
        if column.role == "number" and any("." in cell.rstrip("0")[:-1] for cell in sample):
            return False
    elif not np.array_equal(cells, np.round(cells), equal_nan=True):
        return False
    if _SOURCE_NAME.search(loose_name(column.name)) or ID_NAME.search(column.name):
        return True
    sizes = np.unique(take_evenly(cells, 1000), return_counts=True)[1]
    return sizes.size >= _MANY_SOURCES and sizes.max() < 2 * _LARGEST_SHARE * sizes.sum()


def _names_sources(
    column: Column,
    sources: Array,
    rows: Array,
    classes: Array,
    in_time_order: bool,
    compare_without: Callable[[str], tuple[Likeness, Array]],
) -> bool:
    name = column.name
    rows = rows[sources[rows] >= 0]
    sizes = np.bincount(sources[rows])
    sizes = sizes[sizes > 0]
    if sizes.size < _LEAST_SOURCES or 2 * sizes[sizes > 1].sum() < sizes.sum():
        return False
    called_source = _ends_with_source_word(name)
    many = sizes.size >= _MANY_SOURCES and sizes.max() < _LARGEST_SHARE * rows.size
    named = called_source or (sizes.size >= _MANY_SOURCES and bool(ID_NAME.search(name)))
    in_runs = _agreement(sources[rows[1:]], sources[rows[:-1]]) > _BEYOND_CHANCE
    # Validating forwards already meets new and old values of other columns as often as will be.
    if in_time_order and not called_source:
        return False
    if not (named or many):
        return False
    likeness, distinct = compare_without(name)
    distinct = distinct[sources[distinct] >= 0]
    by_source = distinct[sources[distinct].argsort(kind="stable")]
    same = sources[by_source[1:]] == sources[by_source[:-1]]
    if not same.any():  # The value repeats only where the whole row does.
        return False
    if called_source and in_runs:
        return True
    if called_source and many:
        labels = classes[by_source]
        if _agreement(labels[1:][same], labels[:-1][same]) > _BEYOND_CHANCE:
            return True
    ratio = likeness.of_neighbours(by_source, sources)
    if named:
        return ratio < _ALIKE_IF_NAMED
    if column.role == "number":
        # Rows with the same measurement are alike too, but no more than those with close ones.
        bands = sources // _BAND
        mixed = np.random.default_rng(0).permutation(distinct)
        by_band = mixed[bands[mixed].argsort(kind="stable")]
        if ratio > _ALIKE_BESIDE_BAND * likeness.of_neighbours(by_band, bands):
            return False
    never_returns = np.count_nonzero(np.diff(sources[rows])) < _RUNS_PER_SOURCE * sizes.size
    return ratio < (_ALIKE_IF_IN_RUNS if in_runs and never_returns else _ALIKE_ANYHOW)


def _ends_with_source_word(name: str) -> bool:
    """Whether the whole name is such a word, as `subject`, or it ends in one with a suffix."""
    loose = loose_name(name)
    suffixed = (match[2] for match in _SOURCE_NAME.finditer(loose) if match.end() == len(loose))
    return bool(_SOURCE_NAME.fullmatch(loose)) or any(suffixed)


def _agreement(a: Array, b: Array) -> float:
    """Return Cohen's kappa of two series of codes: 0 by chance, and 1 if they are equal."""
    chance = np.square(np.bincount(a) / a.size).sum()
    return float((np.mean(a == b) - chance) / max(1 - chance, 1e-9))
