"""Find which rows belong together, so that validation asks what new rows will ask.

Shuffled folds tell how a model does on more rows from the sources that it knows. Where rows come
in groups, in time order or merely in runs, new rows are harder, and folds have to follow that.
"""

from typing import NamedTuple, Self

import numpy as np

from svmtree._features.training_set import TrainingSet, Units, make_training_set
from svmtree._training.groups import group_codes
from svmtree._training.labelled import LabelledData
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.copies import Copies, find_copies, join_near_copies
from svmtree._training.validation.likeness import Likeness
from svmtree._training.validation.near_copies import sketch_rows
from svmtree._training.validation.ordering import (
    cut_file,
    cut_time,
    is_sorted_time,
    mark_sorted_features,
    spans_time,
)
from svmtree._utils.arrays import (
    Array,
    InputData,
)

# Of a usual neighbour's distance. The first allows for one changed word in a short sentence. Within
# a source, such neighbours are just what new rows will have.
_NEAR_COPY = 0.4
_NEAR_COPY_IN_SOURCE = 0.1
_NEAR_COPIES_FROM = 0.025  # The share of rows that are one too many. Fewer barely move a figure.
_POOLS = 5  # Of sparse features, in `Likeness`.
_ALIKE_IN_ORDER = 0.8  # Grouped data gives 0.1 to 0.5, and a shuffled file 1.
_ALIKE_IN_TIME = 0.5  # In a shuffled file, where a date may be just one more feature.


class Structure(NamedTuple):
    """How the rows belong together. The arrays have shape (n_samples,)."""

    kind: str | None  # One of `STRUCTURES`, or None for independent rows.
    units: Array  # Each row's source, stretch of time or block. Without a kind, its twins'.
    twins: Array  # Shared by copies and near copies, unless rows recur.
    copies: Copies
    column: str | None = None  # That names the groups, or holds the dates.
    stretches: Array | None = None  # Of time, where the rows follow a date.
    date_column: str | None = None

    @classmethod
    def independent(cls, copies: Copies) -> Self:
        """Return the structure of shuffled folds, in which only exact copies belong together."""
        return cls(None, copies.twins, copies.twins, copies)

    def as_units(self) -> Units:
        return Units(self.twins, self.units, self.copies.are_split)


class ArrangedRows(NamedTuple):
    """Training data that is ready to be split into folds."""

    data: LabelledData  # With weights in units of a usual row's.
    whole: TrainingSet
    structure: Structure
    sparse: bool


def arrange_rows(
    data: LabelledData, clues: Clues, seed: int, groups: InputData, look: bool
) -> ArrangedRows:
    """Find the structure. `groups` overrules it, and without `look` only copies are sought."""
    distinct = make_training_set(data.X, data.codes, data.weights, seed)
    sparse = clues.are_sparse(data.X, distinct.rows)
    structure = Structure.independent(find_copies(data, distinct, clues))
    if look or groups is not None:
        structure = _find_structure(data, distinct, clues, structure.copies, groups, look)
    copies = structure.copies
    data = data._replace(weights=data.weights / copies.unit_weight)
    whole = make_training_set(data.X, data.codes, data.weights, seed, units=structure.as_units())
    return ArrangedRows(data, whole, structure, sparse)


def _find_structure(
    data: LabelledData,
    distinct: TrainingSet,
    clues: Clues,
    copies: Copies,
    groups: InputData,
    look: bool,
) -> Structure:
    sparse = clues.are_sparse(data.X, distinct.rows)
    dates = _list_ordering_dates(data, distinct.rows, clues, sparse) if look else []
    date = dates[0] if dates else None
    stretches = cut_time(clues.times[date], data.weights) if date else None
    blocks = None
    if groups is None and not date:
        blocks = _find_blocks(data, distinct.rows, clues, sparse)
    independent = groups is None and not date and blocks is None
    widest = _NEAR_COPY if sparse or independent else _NEAR_COPY_IN_SOURCE
    twins = join_near_copies(data, distinct, clues, copies, widest)
    if groups is not None:
        codes = group_codes(groups, data.weights)
        # A row that is in no group makes one with its twins.
        units = np.where(codes >= 0, codes, codes.max() + 1 + twins)
        column = clues.source.column if clues.source else None
        return Structure("groups", units, twins, copies, column, stretches, date)
    if stretches is not None:
        return Structure("time", stretches, twins, copies, date, stretches, date)
    if blocks is not None:
        return Structure("order", blocks, twins, copies)
    n_clumps, n_rows = (np.unique(each[distinct.rows]).size for each in (twins, copies.twins))
    if n_clumps < (1 - _NEAR_COPIES_FROM) * n_rows:
        return Structure("near copies", twins, twins, copies)
    return Structure.independent(copies)


def _find_blocks(data: LabelledData, distinct: Array, clues: Clues, sparse: bool) -> Array | None:
    """Return each row's block of the file, if neighbouring rows are alike."""
    plain = clues.mark_plain_features(data.X.shape[1])
    likeness = _make_likeness(data, clues, sparse)
    in_order = np.sort(distinct)
    if likeness.of_neighbours(in_order) >= _ALIKE_IN_ORDER:
        return None
    if not sparse:
        likeness.columns[mark_sorted_features(data.X, in_order, data.codes)] = -1
        if likeness.of_neighbours(in_order) >= _ALIKE_IN_ORDER:
            return None
    rows = np.flatnonzero(data.weights)
    blocks = np.zeros(data.codes.size, np.int64)
    blocks[rows] = cut_file(data.codes[rows], sketch_rows(data.X, rows, plain, sparse))
    return blocks


def _list_ordering_dates(
    data: LabelledData, distinct: Array, clues: Clues, sparse: bool
) -> list[str]:
    """Return the date columns that the rows follow. `distinct` are the rows less their copies."""
    likeness = _make_likeness(data, clues, sparse)
    times = clues.times.items()
    return [name for name, days in times if _orders_rows(days, distinct, data.weights, likeness)]


def _make_likeness(data: LabelledData, clues: Clues, sparse: bool) -> Likeness:
    """Sparse features say little singly, so they are pooled."""
    plain = clues.mark_plain_features(data.X.shape[1])
    columns = np.arange(plain.size) if clues.columns is None else clues.columns.copy()
    if sparse and clues.columns is None:
        columns %= _POOLS
    if np.ptp(columns[plain]) == 0:
        columns = np.arange(plain.size) % _POOLS
    return Likeness(data.X, data.codes, np.where(plain, columns, -1))


def _orders_rows(days: Array, distinct: Array, weights: Array, likeness: Likeness) -> bool:
    """Whether the file is sorted by a date, or rows that are close in time are alike."""
    if is_sorted_time(days[weights > 0]):
        return True
    if not spans_time(days[distinct]):
        return False
    rows = distinct[~np.isnan(days[distinct])]
    return likeness.of_neighbours(rows[days[rows].argsort(kind="stable")]) < _ALIKE_IN_TIME
