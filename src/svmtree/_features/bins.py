"""The pipeline step before boosted nodes: a number becomes its bin, and a category its code."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtree._features.blurring import round_between, round_outwards
from svmtree._features.training_set import TrainingSet
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.routine import Routine
from svmtree._predict.rows import (
    Slot,
    make_dense,
)
from svmtree._predict.steps import FindBins, RequireFinite
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, batch_slices, take_evenly
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

MOST_LEVELS = 31  # With the code for an unseen one, a set of them fits 32 bits.
_MOST_BINS = 255
_SCORE_BINS = 63  # Scores are estimates, so finer bins would only cost time.
_ROWS_PER_BIN = 40  # Finer bins would mostly cost time.
_RARE_BINS = 4  # A class is rare if it would fill fewer bins than this.
_MOST_RARE = 8
_RARE_ENDS = (0.0, 0.1, 0.9, 1.0)  # Quantiles.
_CHUNK_VALUES = 1 << 17
_SAMPLE_ROWS = 50_000  # Enough for that many quantiles.


@dataclass(frozen=True)
class Bins:
    """Gives the numbers' bins first, and then the categories' codes, from 1, or 0 for none."""

    numbers: Array  # The columns that are numbers.
    # For each, the training minimum and then where each further bin begins, padded with the largest
    # float. Shape (n_numbers, n_edges).
    edges: Array
    highs: Array  # Each one's training maximum.
    flags: Array  # The first and the last column of each category, shape (n_categories, 2).

    @classmethod
    def fit(cls, training_set: TrainingSet, flags: Array, scores: range) -> Self:
        """Give each number bins of about equal size, or one for each value if it has few.

        The columns in `scores` are class scores. Further cuts keep a rare class apart.
        """
        X = training_set.X
        rows = training_set.rows
        is_number = np.ones(X.shape[1], bool)
        for first, last in flags:
            is_number[first : last + 1] = False
        numbers = np.flatnonzero(is_number)
        usual = int(np.clip(rows.size / _ROWS_PER_BIN, _SCORE_BINS, _MOST_BINS))
        rare = _list_rare_rows(training_set, usual)
        sampled = np.union1d(take_evenly(rows, _SAMPLE_ROWS), np.concatenate([rows[:0], *rare]))
        sample = X[np.ix_(sampled, numbers)].T
        sample.sort()
        ends = [np.quantile(X[own], _RARE_ENDS, 0, method="nearest")[:, numbers].T for own in rare]
        cuts = []
        for k, column in enumerate(numbers):
            around = np.array([own[k] for own in ends]).reshape(-1, len(_RARE_ENDS))
            cuts.append(_find_cuts(sample[k], _SCORE_BINS if column in scores else usual, around))
        edges = np.full((numbers.size, 1 + max(map(len, cuts), default=0)), np.finfo(float).max)
        edges[:, 0], highs = round_outwards(sample[:, 0].astype(float), sample[:, -1].astype(float))
        for row, own in zip(edges, cuts, strict=True):
            row[1 : 1 + own.size] = own
        return cls(numbers, edges, highs, flags)

    def bin_rows(self, X: Array, rows: Array) -> Array:
        """Return the bins of some rows that are known to be finite, as bytes."""
        out = np.empty((rows.size, self.width), np.uint8)
        find_bins = Routine(lambda plan, slot: (self.lay_out(plan, slot),))
        for part in batch_slices(rows.size, _CHUNK_VALUES / X.shape[1]):
            (out[part],) = find_bins(X[rows[part]])
        return out

    @property
    def width(self) -> int:
        return self.numbers.size + len(self.flags)

    @property
    def n_bins(self) -> Array:
        """Each output column's number of values, shape (width,)."""
        of_numbers = (self.edges < np.finfo(float).max).sum(1)
        return np.append(of_numbers, self.flags[:, 1] - self.flags[:, 0] + 2)

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        X = make_dense(plan, X)
        out = plan.space("f8", ROWS, self.width)
        plan.add(RequireFinite(X.flat(), plan.registers))
        plan.add(FindBins(X, self.numbers, self.edges, self.flags, out))
        return out

    @property
    def ranges(self) -> tuple[Array, Array, Array]:
        return self.numbers, self.edges[:, 0], self.highs

    def place_rows(self, X: Array, rng: np.random.Generator) -> None:
        """Draw values inside the bins, where rounding matters as little as it does to real rows."""
        for column, edges, high in zip(self.numbers, self.edges, self.highs, strict=True):
            if column < X.shape[1]:
                ends = np.append(edges[edges <= high], high)
                X[:, column] = rng.choice((ends[1:] + ends[:-1]) / 2, len(X))

    def output_names(self, names: list[str]) -> list[str]:
        categories = [names[first].partition(" = ")[0] for first in self.flags[:, 0]]
        return [names[column] for column in self.numbers] + categories

    def to_onnx(self, X: Tensor) -> Tensor:
        parts = []
        if self.numbers.size:
            starts = np.arange(self.numbers.size) * self.edges.shape[1]
            parts.append((X.columns(self.numbers).locate(self.edges) - starts).cast(np.float64))
        for first, last in self.flags.tolist():
            is_set = X.cut(first, last + 1, 1).op("Sign")
            parts.append((is_set * np.arange(1.0, last - first + 2)).max())
        return X.graph.op("Concat", *parts, axis=1)

    def serialize(self) -> Content:
        return {
            "kind": "bins",
            "numbers": self.numbers,
            "edges": self.edges,
            "highs": self.highs,
            "flags": self.flags,
        }

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        numbers = fields.indices("numbers", width, None)
        edges = fields.array("edges", np.float64, numbers.size, None)
        require(0 < edges.shape[1] <= _MOST_BINS, "edges")
        flags = fields.indices("flags", width, None, 2)
        require(np.isin(flags[:, 1] - flags[:, 0], range(MOST_LEVELS)).all(), "flags")
        return cls(numbers, edges, fields.array("highs", np.float64, numbers.size), flags)


def _list_rare_rows(training_set: TrainingSet, n_bins: int) -> list[Array]:
    """Return the rows of each class that is so small that it could hide in a few bins."""
    offsets = training_set.class_offsets
    sizes = np.diff(offsets)
    is_rare = sizes < min(_RARE_BINS * offsets[-1] / n_bins, sizes.max() / _RARE_BINS)
    rarest = [k for k in sizes.argsort(kind="stable") if is_rare[k] and sizes[k]][:_MOST_RARE]
    return [training_set.rows[offsets[k] : offsets[k + 1]] for k in rarest]


def _find_cuts(ranked: Array, most: int, around: Array) -> Array:
    """Return where each bin but the first begins: about halfway between two values.

    `around` has the `_RARE_ENDS` of each rare class, which get cuts of their own.
    """
    starts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))
    distinct = ranked[starts].astype(float)
    firsts = np.arange(1, distinct.size)
    if distinct.size > most:
        most = min(most, _MOST_BINS - around.size)
        # A very common value would otherwise take bins that the others need.
        sizes = np.minimum(np.diff(starts, append=ranked.size), ranked.size / most)
        wanted = np.arange(1, most) * sizes.sum() / most
        ends = distinct.searchsorted(around) + (np.array(_RARE_ENDS) > 0.5)
        firsts = np.append(sizes.cumsum().searchsorted(wanted) + 1, ends)
        firsts = np.unique(np.clip(firsts, 1, distinct.size - 1))
    return round_between(distinct[firsts - 1], distinct[firsts])
