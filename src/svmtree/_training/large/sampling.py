"""Draw a sample of large data. Rows are ranked by a hash, so order and parts do not matter."""

from typing import NamedTuple

import numpy as np

from svmtree._features.training_set import TrainingSet, fingerprint_rows, make_training_set
from svmtree._training.labelled import LabelledData
from svmtree._training.large.partitioned import Partitioned
from svmtree._utils.arrays import Array, Matrix, offsets_from_sizes, segment_ids
from svmtree._utils.checks import extreme_value_error, remap_row_numbers
from svmtree._utils.workers import Workers

SAMPLE_ROWS = 50_000  # They are held in one place, and decide the tree, landmarks and starts.
_LEAST_PER_CLASS = 32  # So that a rare class has rows both to train on and to hold out.
_SPARE_PER_ROW = 2  # Spare rows for each row of the sample. See `Sample.spare`.


class Sample(NamedTuple):
    """A stratified sample that is held in memory, and the rows that remain outside it."""

    data: LabelledData  # Distinct rows, weighted so that each class weighs what all its rows do.
    rows: Array  # Their numbers in the whole.
    inflation: Array  # For each class, the factor that this puts on the weights.
    rest: LabelledData  # All rows, in parts; those that the sample holds have weight zero.
    spare: Array  # The rows that would come next, for estimates that must not rest on the sample.
    spare_weights: Array

    @property
    def is_everything(self) -> bool:
        """Whether no row with any weight lies outside the sample."""
        return not self.rest.weights.any()

    @property
    def alone(self) -> LabelledData:
        """The data for a fit on the sample only: classes keep their shares, not their weight."""
        return self.data._replace(weights=self.data.weights / self.inflation.max())

    def in_units_of(self, weight: float) -> "Sample":
        """Return the sample with all weights divided by `weight`."""
        return self._replace(
            data=self.data._replace(weights=self.data.weights / weight),
            rest=self.rest._replace(weights=self.rest.weights / weight),
            spare_weights=self.spare_weights / weight,
        )

    def training_set(self, seed: int) -> TrainingSet:
        """Return the sample as a training set. Errors name rows by their numbers in the whole."""
        with remap_row_numbers(self.rows):
            return make_training_set(self.data.X, self.data.codes, self.data.weights, seed)

    @property
    def class_sizes(self) -> Array:
        """The number of rows of each class, in and outside the sample, shape (n_classes,)."""
        others = np.bincount(self.rest.codes, self.rest.weights > 0, self.inflation.size)
        return np.bincount(self.data.codes) + others


def draw_sample(data: LabelledData, seed: int, workers: Workers) -> Sample:
    """Return a sample of about `SAMPLE_ROWS` distinct rows, or of all if there are no more."""
    X = Partitioned.from_matrix(data.X)
    used = X.split_values(data.weights > 0)
    hashes = np.concatenate(X.map_parts(workers.spread, _hash_rows, used))
    shift, factor = np.random.default_rng(seed).integers(0, 2**64, 2, np.uint64)
    order, firsts, places = _rank_rows((hashes + shift) * (factor | np.uint64(1)), data)
    places = places / _class_quotas(data)[data.codes[order]]
    others = data.weights.copy()
    others[order[places < 1]] = 0
    merged = np.add.reduceat(data.weights[order], firsts.nonzero()[0])
    distinct = order[firsts]
    places = places[firsts]
    taken = places < 1
    spare = (places >= 1) & (places < 1 + _SPARE_PER_ROW)
    rows = distinct[taken]
    codes = data.codes[distinct[taken]]
    inflation = 1 + np.bincount(data.codes, others) / np.bincount(codes, merged[taken])
    weights = merged[taken] * inflation[codes]
    rest = data._replace(X=X, weights=others)
    own = data._replace(X=X.gather_rows(rows, workers), codes=codes, weights=weights)
    return Sample(own, rows, inflation, rest, distinct[spare], merged[spare])


def _hash_rows(X: Matrix, used: Array) -> Array:
    """Return each row's hash, after checking that the `used` rows are finite."""
    keys, hashes = fingerprint_rows(X, np.ones(X.shape[1]))
    if not np.isfinite(keys[used]).all():
        raise extreme_value_error(X, used.nonzero()[0])
    return hashes


def _class_quotas(data: LabelledData) -> Array:
    """Return each class's quota: its proportion, or a quarter of an even share if more."""
    totals = np.bincount(data.codes, data.weights)
    few = np.count_nonzero(data.weights) <= SAMPLE_ROWS
    least = max(_LEAST_PER_CLASS, SAMPLE_ROWS / (1 if few else 4 * totals.size))
    return np.maximum(least, SAMPLE_ROWS * totals / totals.sum())


def _rank_rows(ranks: Array, data: LabelledData) -> tuple[Array, Array, Array]:
    """Return the rows by class and rank, which are first among equals, and places in a class."""
    order = data.weights.nonzero()[0]
    order = order[np.lexsort((ranks[order], data.codes[order]))]
    ranks = ranks[order]
    offsets = offsets_from_sizes(np.bincount(data.codes[order]))
    firsts = np.append(True, ranks[1:] != ranks[:-1])
    firsts[offsets[:-1]] = True
    distinct = firsts.cumsum()
    return order, firsts, distinct - distinct[offsets[:-1]][segment_ids(offsets)]
