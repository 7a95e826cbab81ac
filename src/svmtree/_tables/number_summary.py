"""What a table's encoder learns of the numbers and dates: fills, spreads and limits."""

import numpy as np
import scipy.sparse as sp

from svmtree._features.blurring import SHARED_FROM, round_between
from svmtree._features.scaler import weighted_moments
from svmtree._tables.dates import N_FEATURES
from svmtree._tables.schema import ParsedColumns, TableSchema
from svmtree._utils.arrays import Array, Matrix, issparse, to_dense

_HASHED_FROM_WIDTH = 100_000  # Features. Among fewer, those that never occur cost little to keep.
_BEYOND_SOURCES = 1e-3  # Of their range, so that float32 too tells a bound from the last source.


def list_times(schema: TableSchema, parsed: ParsedColumns) -> dict[str, Array]:
    """Return each date column in days since 1970, with NaN for gaps."""
    first = len(schema.having("number"))
    return {
        column.name: to_dense(parsed.numbers[:, [first + N_FEATURES * k]])[:, 0]
        for k, column in enumerate(schema.having("date"))
    }


def limit_dates(numbers: Matrix, limits: Array | None) -> Matrix:
    """Return the numbers with the dates' features, which come last, held within their limits."""
    if limits is None:
        return numbers
    first = numbers.shape[1] - limits.shape[1]
    held = np.clip(to_dense(numbers[:, first:]), *limits)
    if issparse(numbers):
        return sp.hstack([numbers[:, :first], sp.csr_array(held)], "csr")
    return np.hstack([numbers[:, :first], held])


def limit_sources(numbers: Array) -> Array | None:
    """Return bounds just beyond the sources' numbers. A higher number is no stranger a source."""
    known = numbers[~np.isnan(numbers)]
    if not known.size:
        return None
    margin = 0.5 + _BEYOND_SOURCES * np.ptp(known)
    return np.array([known.min() - margin, known.max() + margin])


def used_indices(schema: TableSchema, parsed: ParsedColumns) -> Array | None:
    """Return the indices that occur, if the features look hashed: far more than stored values."""
    numbers = parsed.numbers
    if schema.indexed and issparse(numbers):
        hashed = schema.n_numbers > max(_HASHED_FROM_WIDTH, numbers.nnz)
        if hashed:
            return np.union1d(numbers.indices, [0]).astype(np.int64)
    return None


def summarize_numbers(numbers: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return each column's median, its deviation once filled with that, and those with gaps."""
    numbers = numbers[weights > 0]
    weights = weights[weights > 0]
    missing = np.isnan(numbers)
    medians = np.zeros(numbers.shape[1])
    for place in np.flatnonzero(~missing.all(0)):
        known = ~missing[:, place]
        values = numbers[known, place]
        medians[place] = np.quantile(values, 0.5, weights=weights[known], method="inverted_cdf")
        if weights[known][values == medians[place]].sum() < SHARED_FROM:  # It would be a row's own.
            own = medians[place : place + 1]
            higher = values[values > own]
            rounded = float(f"{own[0]:.2g}")  # For want of a neighbour.
            medians[place] = round_between(own, higher.min())[0] if higher.size else rounded
    np.copyto(numbers, medians, where=missing)
    _, variances = weighted_moments(numbers, np.arange(weights.size), weights, False, medians)
    return medians, np.sqrt(np.nan_to_num(variances, nan=np.inf)), np.flatnonzero(missing.any(0))
