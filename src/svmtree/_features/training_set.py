"""Put the training rows in an order that depends only on what they hold.

Rows of weight zero are dropped and equal rows of a class are merged, so that shuffling the rows,
or repeating one instead of weighting it, gives the very same model. Rows are ranked by a random
projection, not by a hash, because a shift of the features then leaves their order alone.
"""

from typing import NamedTuple

import numpy as np

from svmtree._features.recurrence import holds_measurements, recurs
from svmtree._utils.arrays import (
    Array,
    Matrix,
    batch_slices,
    issparse,
    mean_row_length,
    offsets_from_sizes,
    stable_order,
)
from svmtree._utils.checks import extreme_value_error
from svmtree._utils.jit import compiled

_MANY_CLASSES = 256  # Past this, steps whose cost grows faster than N log N are replaced.
_CHUNK_VALUES = 1 << 18  # Copied to float64 at once for fingerprints: 2 MiB.


class TrainingSet(NamedTuple):
    """Distinct rows, sorted by class and in seeded random order within each."""

    X: Matrix  # The caller's data, of which `rows` are used.
    rows: Array
    weights: Array
    class_offsets: Array
    copies: Array  # How many separate observations each row is taken for.
    twins: Array  # Shared by copies and near copies, which are always held out together.
    units: Array  # Shared by the rows of one source or time, or else as `twins`.

    @property
    def has_many_classes(self) -> bool:
        """Whether a fit takes the cheaper ways that keep its time near N log N in the classes."""
        return self.class_offsets.size - 1 > _MANY_CLASSES

    def select(self, marks: Array) -> "TrainingSet":
        """Return the rows that are marked."""
        upto = offsets_from_sizes(marks)
        return self.subset(np.flatnonzero(marks), upto[self.class_offsets])

    def subset(self, places: Array, class_offsets: Array) -> "TrainingSet":
        """Return the rows at `places`, of which class c starts at `class_offsets[c]`."""
        return TrainingSet(
            self.X,
            self.rows[places],
            self.weights[places],
            class_offsets,
            self.copies[places],
            self.twins[places],
            self.units[places],
        )


class Units(NamedTuple):
    """Which rows belong together, where that is known beforehand."""

    twins: Array  # Shape (n_samples,), as is the next.
    sources: Array
    splits_copies: bool  # Whether a row's weight counts separate observations.


def make_training_set(
    X: Matrix,
    codes: Array,
    weights: Array,
    seed: int,
    direction: Array | None = None,
    units: Units | None = None,
) -> TrainingSet:
    """Return the distinct rows of `X` that have weight, in the order of `TrainingSet`.

    `codes` and `weights` have shape (n_samples,), and `codes` numbers the classes that have any
    weight. `direction`, shape (n_features,), replaces the random one that ranks the rows.
    Without `units`, only equal rows belong together.
    """
    rng = np.random.default_rng(seed)
    if direction is None:
        direction = rng.random(int(X.shape[1])) + 0.5
    keys, hashes = fingerprint_rows(X, direction)
    kept = weights.nonzero()[0]
    if not np.isfinite(keys[kept]).all():
        raise extreme_value_error(X, kept)
    order = kept[_sorted(codes[kept], keys[kept], hashes[kept])]
    codes = codes[order]
    hashes = hashes[order]
    firsts = np.append(True, (codes[1:] != codes[:-1]) | (hashes[1:] != hashes[:-1])).nonzero()[0]
    shuffled = np.random.default_rng([seed, 1]).permutation(firsts.size)
    shuffled = shuffled[stable_order(codes[firsts][shuffled])]
    merged = np.add.reduceat(weights[order], firsts)[shuffled]
    offsets = offsets_from_sizes(np.bincount(codes[firsts]))
    rows = np.minimum.reduceat(order, firsts)[shuffled]
    once = np.ones(rows.size, np.int64)
    if units is not None:
        copies = once
        if units.splits_copies:
            copies = np.maximum(once, merged.round()).astype(np.int64)
        return TrainingSet(X, rows, merged, offsets, copies, units.twins[rows], units.sources[rows])
    patterns = np.unique(hashes[firsts][shuffled], return_inverse=True)[1]
    # At fixed settings a weight of k is k copies, so whole weights count as they stand.
    whole = (merged == merged.round()).all() and merged.sum() < 2**31
    counts = merged.astype(np.int64) if whole else None
    classes = codes[firsts][shuffled]
    if counts is not None and recurs(patterns, classes, counts) and not holds_measurements(X, rows):
        alone = np.arange(rows.size)
        return TrainingSet(X, rows, merged, offsets, counts, alone, alone)
    return TrainingSet(X, rows, merged, offsets, once, patterns, patterns)


def _sorted(codes: Array, keys: Array, hashes: Array) -> Array:
    """Return the order by class and then key. Hashes, slower to sort by, only settle true ties."""
    order = keys.argsort()
    ties = keys[order[1:]] == keys[order[:-1]]
    if (hashes[order[1:][ties]] != hashes[order[:-1][ties]]).any():
        order = np.lexsort((hashes, keys))
    return order[stable_order(codes[order])]


def hash_rows(X: Matrix, features: Array) -> Array:
    """Return each row's hash over the features that are marked."""
    return fingerprint_rows(X, features.astype(float), skip_unused=True)[1]


def fingerprint_rows(X: Matrix, direction: Array, skip_unused: bool = False) -> tuple[Array, Array]:
    """Each row's projection and 64-bit hash: the same for dense and sparse, float32 and float64.

    With `skip_unused`, the hash leaves out the features in which `direction` is zero.
    Model files hold such hashes, so they must never change.
    """
    used = (direction != 0) | (not skip_unused)
    keys = np.empty(X.shape[0])
    hashes = np.empty(X.shape[0], np.uint64)
    row_length = mean_row_length(X) + issparse(X)
    for part in batch_slices(X.shape[0], _CHUNK_VALUES / row_length):
        if issparse(X):
            offsets = X.indptr[part.start : part.stop + 1].astype(np.int64)
            span = slice(offsets[0], offsets[-1])
            values = X.data[span]
            columns = X.indices[span]
            offsets = offsets - offsets[0]
        else:
            values = X[part]
            columns = np.empty(0)
            offsets = np.arange(len(values) + 1) * X.shape[1]
        values = np.require(values, np.float64, ["C", "W"]).reshape(-1)
        rows = (values, values.view(np.uint64), columns.astype(np.uint32), offsets)
        _fingerprint(*rows, direction, used, keys[part], hashes[part])
    return keys, hashes


@compiled
def _fingerprint(
    values: Array,
    bits: Array,
    columns: Array,
    offsets: Array,
    direction: Array,
    used: Array,
    keys: Array,
    hashes: Array,
) -> None:
    for row in range(keys.size):
        key = 0.0
        digest = np.uint64(0)
        for at in range(offsets[row], offsets[row + 1]):
            column = np.uint64(columns[at] if columns.size else at - offsets[row])
            key += values[at] * direction[column]
            # Each value is mixed as in SplitMix64.
            z = bits[at] + column * np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            digest += (z ^ (z >> np.uint64(31))) * np.uint64((values[at] != 0) & used[column])
        keys[row] = key
        hashes[row] = digest
