"""Refuse values that cannot be computed with, and say where they are."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from svmtree._utils.arrays import Array, Matrix, SparseMatrix, as_csr, batch_slices, issparse

_CHUNK_VALUES = 1e6  # Made dense at once in the search for an extreme value.


class RowError(ValueError):
    """A fault in one row of X. The row's number is the first argument."""

    @property
    def row(self) -> int:
        return int(self.args[0])


class ExtremeValue(RowError):
    """A value of X that is missing, infinite or too large."""

    def __init__(self, row: int, column: int, value: float) -> None:
        super().__init__(row, column, value)
        self.column = column
        self.value = value

    def __str__(self) -> str:
        place = f"row {self.row}, column {self.column}"
        if np.isnan(self.value):
            advice = "Fill in or drop missing values, or use TableClassifier, which fills them in."
            return f"Input X contains NaN in {place}. {advice}"
        if np.isinf(self.value):
            return f"Input X contains infinity in {place}."
        return (
            f"The value {self.value:g} in {place} of X overflows the kernel. "
            "Scale the features, or lower gamma, degree or C."
        )


@contextlib.contextmanager
def remap_row_numbers(rows: Sequence[int] | Array) -> Iterator[None]:
    """For work on some of X's rows: report an extreme value by its row in the whole."""
    try:
        yield
    except RowError as error:
        raise type(error)(int(rows[error.row]), *error.args[1:]) from None


def canonical_sparse(X: Matrix) -> SparseMatrix:
    """CSR with sorted indices, no repeats and no stored zeros. The caller's data is not touched."""
    X = as_csr(X)
    if not X.has_canonical_format or not X.data.all():
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


def extreme_value_error(X: Matrix, rows: Array | None = None) -> ValueError:
    """The error for the first value of `X` that is not finite, or else for the largest."""
    rows = np.arange(X.shape[0]) if rows is None else np.sort(rows)
    worst = (-1.0, 0, 0)
    for part in batch_slices(rows.size, _CHUNK_VALUES / X.shape[1]):
        block = X[rows[part]]
        sizes = np.abs(block.toarray() if issparse(block) else block)
        sizes[np.isnan(sizes)] = np.inf
        row, column = np.unravel_index(sizes.argmax(), sizes.shape)
        if sizes[row, column] > worst[0]:
            worst = (float(sizes[row, column]), int(rows[part][row]), int(column))
    _, row, column = worst
    return ExtremeValue(int(row), int(column), float(X[row, column]))
