"""Find the columns that give the label away, and so are probably unknown at prediction."""

from collections.abc import Iterator

import numpy as np

from svmtree._tables.cells import factorize, is_empty
from svmtree._tables.column import Column
from svmtree._tables.numbers import read
from svmtree._tables.table import Table
from svmtree._utils.arrays import Array, take_evenly

_SAMPLE_ROWS = 5000
_LEAST_ROWS = 20  # Fewer may agree by chance.
_LEAST_OTHER_ROWS = 10  # Outside the commonest class, likewise.
_ERRORS_LEFT = 0.02  # Of those of always guessing the commonest class.
_MOST_SUBCODES = 20  # Of one class, in a column of numbers.
_WIDEST_GAP = 0.03  # Between two bands, as a share of the range.
_OPPOSITES = {"empty": "filled", "zero": "other than zero"}
_PROBE_ROWS = 100  # Of one class. They rule out most columns quickly.


def find_leaks(table: Table, columns: list[Column], codes: Array) -> dict[str, str]:
    """Return what gives the label away, for each such column of an aligned table."""
    rows = take_evenly(np.arange(codes.size), _SAMPLE_ROWS)
    codes = np.unique(codes[rows], return_inverse=True)[1]
    sizes = np.bincount(codes)
    n_others = codes.size - sizes.max()
    if codes.size < max(_LEAST_ROWS, 2 * sizes.size) or n_others < _LEAST_OTHER_ROWS:
        return {}
    found = {}
    for column in columns:
        if column.name not in table.columns:
            continue
        cells = table.columns[column.name][rows]
        for how, values, labels in _list_readings(column, cells, len(columns) > 1, codes):
            n_others = labels.size - np.bincount(labels).max()
            is_close = _count_errors(values, labels) <= _ERRORS_LEFT * n_others
            if is_close and n_others >= _LEAST_OTHER_ROWS:
                found[column.name] = how
                break
    return found


def _list_readings(
    column: Column, cells: Array, has_others: bool, codes: Array
) -> Iterator[tuple[str, Array, Array]]:
    """Yield ways to read a column as values, each with the labels that those may give away.

    A lone column is all that there is to learn from, so only a plain copy is suspect there.
    """
    n_classes = codes.max() + 1
    probe = take_evenly(np.flatnonzero(codes == np.bincount(codes).argmax()), _PROBE_ROWS)
    n_probed = len(factorize(cells[probe])[0])
    are_codes = column.role == "number" and n_probed <= _MOST_SUBCODES < probe.size / 2
    if n_probed == 1 or (has_others and (column.role == "category" or are_codes)):
        distinct, values = factorize(cells)
        if len(distinct) == n_classes:
            yield "has one value for each class", values, codes
        elif has_others:
            yield "has values that each belong to one class", values, codes
    if not has_others:
        return
    marks = {"empty": is_empty(cells)}
    if column.role == "number" and n_classes == 2:  # Among more, a flag may well define a class.
        marks["zero"] = cells == ("0" if cells.dtype.kind == "T" else np.zeros((), cells.dtype))
    for name, is_marked in marks.items():
        for side, how in (is_marked, name), (~is_marked, _OPPOSITES[name]):
            if 0 < side.sum() < side.size:
                is_own = codes == np.bincount(codes[side]).argmax()
                yield f"is {how} for just one class", side * 1, is_own * 1
    if column.role == "number" and _may_be_banded(cells, codes):
        yield "has a separate range for each class", _cut_by_class(cells, codes), codes


def _may_be_banded(cells: Array, codes: Array) -> bool:
    """Whether the label seldom changes along a sample's values, and does so without a gap.

    Bands are cut from a continuum. Classes that a measurement tells apart have room between them.
    """
    rows = take_evenly(np.arange(codes.size), 2 * _PROBE_ROWS)
    values = read(cells[rows], None).values
    order = values.argsort()[: np.count_nonzero(np.isfinite(values))]
    changes = np.flatnonzero(np.diff(codes[rows][order]))
    if not 0 < changes.size <= np.unique(codes[rows]).size + _PROBE_ROWS / 10:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.diff(values[order])[changes].max() < _WIDEST_GAP * np.ptp(values[order]))


def _cut_by_class(cells: Array, codes: Array) -> Array:
    """Return each row's band, where a band begins at nearly the lowest value of a class."""
    values = read(cells, None).values
    sizes = np.bincount(codes)
    firsts = sizes.cumsum() - sizes + (sizes * _ERRORS_LEFT / 4).astype(int)
    return np.sort(values[np.lexsort((values, codes))[firsts]]).searchsorted(values, "right")


def _count_errors(values: Array, codes: Array) -> int:
    """Return how many rows lack the label that most of the other rows of their value have."""
    pairs, counts = np.unique(values * (codes.max() + 1) + codes, return_counts=True)
    owners = pairs // (codes.max() + 1)
    most = np.maximum.reduceat(counts, np.flatnonzero(np.diff(owners, prepend=-1)))
    return int(codes.size - most[most > 1].sum())
