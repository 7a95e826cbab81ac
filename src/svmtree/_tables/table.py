"""A table as it was read: typed columns, and each row with its place in the source."""

import contextlib
import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from svmtree._tables.cells import TEXT, as_text, compose, factorize
from svmtree._utils.arrays import Array, SparseMatrix
from svmtree._utils.checks import ExtremeValue
from svmtree._utils.text import format_list

Value = TypeVar("Value")


class DataError(ValueError):
    """A fault in the user's data, told in one line."""

    def __init__(self, source: str, cause: str, place: str | None = None) -> None:
        where = f"{source}, {place}" if place else source
        super().__init__(": ".join(filter(None, [where, cause])))

    def __reduce__(self) -> tuple[object, ...]:
        # Unpickling would call `__init__` with the joined message alone.
        return ValueError, self.args


class Block(NamedTuple):
    """Number columns held as one sparse matrix. Without names, they go by their LIBSVM index."""

    matrix: SparseMatrix
    names: list[str] | None


@dataclass(frozen=True)
class Table:
    """Columns of equal length, typed as in `cells`. `lines` numbers the rows for messages."""

    columns: dict[str, Array]
    lines: Array
    source: str
    unit: str = "line"
    named: bool = True  # Otherwise the names are the positions, from 1.
    block: Block | None = None
    declared: dict[str, str] = field(default_factory=dict)  # Roles that the format states.
    weights: Array | None = None
    decimal: str | None = None  # The decimal mark, where the source settles it.
    parts: tuple[tuple[str, int], ...] = ()  # Of several sources: each one's name and line offset.
    positions: dict[str, int] = field(default_factory=dict)  # Of columns that stand amid the block.
    keyed: bool = False  # Whether a row may leave a column out, as in JSON.
    numbered: bool = False  # Whether an unnamed table's names are keys that were not strings.
    separator: str | None = None  # Of delimited text.
    in_memory: bool = False  # Whether it comes from Python, where advice must not name flags.
    listed: frozenset[str] = frozenset()  # The columns in which lists of words were joined.
    # What `distinct` has found, by the identity of the cells, which are held so that it lasts.
    _distinct: dict[int, tuple] = field(default_factory=dict, compare=False, repr=False)

    def __len__(self) -> int:
        return self.lines.size

    @property
    def names(self) -> list[str]:
        names = list(self.block.names) if self.block and self.block.names else []
        for name in self.columns:
            names.insert(self.positions.get(name, len(names)), name)
        return names

    @property
    def sources(self) -> list[str]:
        return [self.source, *(name for name, _ in self.parts)]

    @property
    def indexed(self) -> bool:
        return self.block is not None and self.block.names is None

    def column(self, name: str) -> Array:
        if name in self.columns or self.block is None or self.block.names is None:
            return self.columns[name]
        return self.block.matrix[:, [self.block.names.index(name)]].toarray()[:, 0]

    def distinct(self, name: str) -> tuple[list[str], Array]:
        """Return `factorize` of a column. A fit asks several times, so it is kept."""
        cells = self.column(name)
        if cells.dtype.kind != "T":
            return factorize(cells)
        if id(cells) not in self._distinct:
            self._distinct[id(cells)] = (cells, factorize(cells))
        return self._distinct[id(cells)][1]

    def rows(self, chosen: Array) -> "Table":
        return replace(
            self,
            columns={name: cells[chosen] for name, cells in self.columns.items()},
            lines=self.lines[chosen],
            block=Block(self.block.matrix[chosen], self.block.names) if self.block else None,
            weights=None if self.weights is None else self.weights[chosen],
            _distinct={},
        )

    def rename(self, names: dict[str, str]) -> "Table":
        block = self.block
        if block and block.names:
            block = Block(block.matrix, [names.get(name, name) for name in block.names])

        def rekey(values: dict[str, Value]) -> dict[str, Value]:
            return {names.get(name, name): value for name, value in values.items()}

        columns = rekey(self.columns)
        declared = rekey(self.declared)
        positions = rekey(self.positions)
        return replace(
            self,
            block=block,
            columns=columns,
            declared=declared,
            positions=positions,
            listed=frozenset(names.get(name, name) for name in self.listed),
        )

    def locate(self, row: int) -> tuple[str, int]:
        """Return a row's source, and its line there."""
        line = int(self.lines[row])
        source, offset = [(self.source, 0), *(part for part in self.parts if part[1] <= line)][-1]
        return source, line - offset

    def fault(self, cause: str, row: int | None = None, column: str | None = None) -> DataError:
        """Return an error that names the source and, if given, the row's line and the column."""
        source = self.source
        places = [] if column is None else [f"column {column!r}"]
        if row is not None:
            source, line = self.locate(row)
            places.insert(0, f"{self.unit} {line}")
        return DataError(source, cause, ", ".join(places))

    def advice(self, shell: str, python: str) -> str:
        """Return the wording that suits where the table came from."""
        return python if self.in_memory else shell

    def find(self, wanted: str) -> str:
        """The column that a user means by a name, or by a position counted from 1."""
        names = self.names
        for matches in (
            [n for n in names if n == wanted],
            [n for n in names if loose_name(n) == loose_name(wanted)],
        ):
            if len(matches) == 1:
                return matches[0]
        if (
            wanted.isascii()
            and wanted.isdecimal()
            and len(wanted) < 9
            and 0 < int(wanted) <= len(names)
        ):
            return names[int(wanted) - 1]
        close = difflib.get_close_matches(wanted, names[:10_000], 1)
        if close:
            hint = f"Did you mean {close[0]!r}?"
        else:
            hint = f"The columns are {format_list(names or ['unnamed'], 12)}."
        raise self.fault(f"there is no column {wanted!r}. {hint}")


def loose_name(name: str) -> str:
    """A column's name without the differences that retyping it brings."""
    return "".join(compose(name).casefold().replace("_", " ").replace("-", " ").split())


def stack_tables(tables: Sequence[Table]) -> Table:
    """One table under another. A column that some lack is empty there."""
    if len(tables) == 1:
        return tables[0]
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.columns):
        parts = [t.columns[name] if name in t.columns else np.zeros(len(t), TEXT) for t in tables]
        mixed = len({part.dtype.kind for part in parts}) > 1
        columns[name] = np.concatenate(list(map(as_text, parts)) if mixed else parts)
    block = tables[0].block
    weights = None
    if block is not None:
        matrices = [table.block.matrix for table in tables if table.block]
        width = max(matrix.shape[1] for matrix in matrices)
        block = Block(
            sp.vstack([resize_columns(matrix, width) for matrix in matrices], "csr"), block.names
        )
    if any(table.weights is not None for table in tables):
        weights = np.concatenate(
            [np.ones(len(t)) if t.weights is None else t.weights for t in tables]
        )
    marks = {table.decimal for table in tables} - {None}
    lines = np.concatenate([t.lines for t in tables])
    decimal = marks.pop() if len(marks) == 1 else None
    listed = frozenset().union(*(table.listed for table in tables))
    return replace(
        tables[0],
        _distinct={},
        listed=listed,
        columns=columns,
        lines=lines,
        block=block,
        weights=weights,
        decimal=decimal,
    )


def resize_columns(matrix: SparseMatrix, width: int) -> SparseMatrix:
    if matrix.shape[1] >= width:
        return matrix[:, :width] if matrix.shape[1] > width else matrix
    return sp.csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], width))


def distinct_names(header: Sequence[str]) -> list[str]:
    """Empty names become positions, and repeated ones get a suffix as in pandas."""
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for place, cell in enumerate(header, 1):
        name = base = " ".join(cell.split()) or str(place)
        while name in names:
            repeats[base] = repeats.get(base, 0) + 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    return list(names)


def named_columns(table: Table, entries: Sequence[str]) -> list[str]:
    """Return the columns that some flags name. One entry may hold several, parted by commas."""
    parts = (entry.split(",") if entry not in table.names else [entry] for entry in entries)
    return [table.find(name.strip()) for names in parts for name in names]


@contextlib.contextmanager
def locate_errors(table: Table, feature_names: Callable[[], list[str]] | None) -> Iterator[None]:
    """Report a value that the model refuses by its line in the file."""
    try:
        yield
    except ExtremeValue as error:
        column = feature_names()[error.column] if feature_names else None
        missing = "a value is missing, and this model cannot fill it in."
        if np.isnan(error.value):
            cause = missing
        else:
            cause = f"the value {error.value:g} is too large to compute with."
        raise table.fault(cause, error.row, column) from None
