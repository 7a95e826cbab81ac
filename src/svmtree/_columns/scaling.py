"""What is learned from the training rows' values: fills, spreads, and how rare each term is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from svmtree._columns import dates
from svmtree._columns.layout import Layout, Parsed
from svmtree._runtime.arrays import Array

_DENSE_UP_TO_WIDTH, _HASHED_FROM_WIDTH = 100, 100_000
_BESIDE_TEXT = 0.5  # The length of all other columns together, beside a text's length of 1.
_DATE_PARTS = ("", " season", " time of day", " season'", " time of day'", " weekday")


@dataclass(frozen=True)
class Scaling:
    """The features are the numbers, then a flag for each that can be missing, then the counts."""

    fill: Array
    centre: Array
    scale: Array
    flagged: Array
    flag_scale: float
    count_scales: list[Array]  # Zero for a level that the training rows lack.
    kept: Array | None = None  # Of indexed features, where nearly all never occur.

    def applied(self, layout: Layout, parsed: Parsed) -> Any:
        if layout.sparse:
            parts = [parsed.numbers.copy() if self.kept is None else parsed.numbers[:, self.kept]]
            parts[0].data = (
                np.nan_to_num(parts[0].data, nan=0, posinf=np.inf, neginf=-np.inf) * self.scale
            )
        else:
            missing = np.isnan(parsed.numbers)
            filled = (np.where(missing, self.fill, parsed.numbers) - self.centre) * self.scale
            parts = [filled, missing[:, self.flagged] * self.flag_scale]
        columns = layout.having("category", "text")
        for column, counts, scale in zip(columns, parsed.counts, self.count_scales, strict=True):
            weighted = counts.copy()
            weighted.data = (1 + np.log(counts.data)) * scale[counts.indices]
            parts.append(normalize(weighted, copy=False) if column.role == "text" else weighted)
        if layout.sparse or (columns and sum(part.shape[1] for part in parts) > _DENSE_UP_TO_WIDTH):
            joined = sp.hstack(list(map(sp.csr_array, parts)), "csr")
            joined.eliminate_zeros()
            joined.sort_indices()
            return joined
        return np.hstack([part.toarray() if sp.issparse(part) else part for part in parts])

    def n_features(self, layout: Layout) -> int:
        n_numbers = layout.n_numbers if self.kept is None else self.kept.size
        return n_numbers + self.flagged.size + sum(scale.size for scale in self.count_scales)

    def feature_names(self, layout: Layout) -> list[str]:
        if layout.indexed:
            base, width = layout.indexed
            return [
                f"feature {base + k}" for k in (range(width) if self.kept is None else self.kept)
            ]
        names = [column.name for column in layout.having("number")]
        names += [
            c.name + _DATE_PARTS[k] for c in layout.having("date") for k in range(dates.N_FEATURES)
        ]
        names += [f"{names[place]} is missing" for place in self.flagged]
        for column in layout.having("category", "text"):
            prefix = (
                f"{column.name} = "
                if column.role == "category"
                else f"{column.name}: " * (len(layout.used) > 1)
            )
            names += [prefix + level for level in column.levels]
        return names


def scaling_of(layout: Layout, parsed: Parsed, weights: Array, keep_units: bool = True) -> Scaling:
    """A table of plain numbers may keep its units, so that tuning can choose how to scale it."""
    others = len(layout.used) - len(layout.having("text"))
    unit = _BESIDE_TEXT / np.sqrt(max(1, others)) if layout.having("text") else 1.0
    count_scales = []
    for column, counts in zip(layout.having("category", "text"), parsed.counts, strict=True):
        using = weights @ (counts > 0)
        idf = 1 + np.log((1 + weights.sum()) / (1 + using))
        count_scales.append((idf if column.role == "text" else unit) * (using > 0))
    fill, centre, scale, flagged = np.zeros(1), np.zeros(1), np.array([unit]), np.empty(0, np.int64)
    if not layout.sparse:
        fill, spread, flagged = _summaries(parsed.numbers, weights)
        if not keep_units or flagged.size or len(layout.having("number")) < len(layout.used):
            centre = fill
            scale = np.divide(unit, spread, out=np.zeros(spread.size), where=spread > 1e-150)
    kept = None
    if layout.indexed and layout.n_numbers > max(_HASHED_FROM_WIDTH, parsed.numbers.nnz):
        kept = np.union1d(parsed.numbers.indices, [0]).astype(np.int64)
    return Scaling(fill, centre, scale, flagged, float(unit), count_scales, kept)


def _summaries(numbers: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each column's median, its deviation once filled with that, and which columns have gaps."""
    rows, (medians, spreads) = weights.nonzero()[0], np.zeros((2, numbers.shape[1]))
    weights, gaps = weights[rows], np.zeros(numbers.shape[1], bool)
    for place, column in enumerate(numbers.T):
        known = ~np.isnan(values := column[rows])
        gaps[place] = not known.all()
        if known.any():
            order = values.argsort()[: known.sum()]
            below = weights[order].cumsum()
            medians[place] = values[order[below.searchsorted(below[-1] / 2)]]
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = np.where(known, values - medians[place], 0)
            offsets -= weights @ offsets / weights.sum()
            spreads[place] = np.sqrt(weights @ offsets**2 / weights.sum())
    return medians, np.nan_to_num(spreads, nan=np.inf), gaps.nonzero()[0]
