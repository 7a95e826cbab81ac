"""A hash of each distinct training row, by which a copy is known. No row can be read from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svmtree._features.training_set import fingerprint_rows
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.fields import Fields, require

_MOST_ROWS = 1_000_000  # They take 16 MB. Of more, the heaviest are kept.
# Where fewer of the rows repeat, new rows are seldom copies by chance. A copy is then taken to be
# the very same thing, as when an index entry is looked up.
_REPEATS_FROM = 0.01


@dataclass(frozen=True)
class Memory:
    """The arrays have an entry for each distinct row, sorted by hash."""

    hashes: Array
    classes: Array  # The row's commonest label.
    chances: Array  # That a new copy has this label too.
    skipped: Array  # The features that do not count, such as a date's.
    n_features: int

    @classmethod
    def fit(cls, hashes: Array, classes: Array, counts: Array, compared: Array) -> Self:
        """Summarise labelled rows, each of which stands for `counts` observations."""
        distinct, places = np.unique(hashes, return_inverse=True)
        n_classes = classes.max() + 1
        pairs, pair_places = np.unique(places * n_classes + classes, return_inverse=True)
        owners, labels = np.divmod(pairs, n_classes)
        votes = np.bincount(pair_places, counts)
        totals = np.bincount(owners, votes)
        order = np.lexsort((-votes, owners))
        best = order[owners[order].searchsorted(np.arange(distinct.size))]
        agreement = _measure_agreement(owners, votes, totals)
        # A lone row's chance is the agreement, and more copies bring it nearer to their own share.
        chances = votes[best] * agreement / (totals * agreement + 1 - agreement)
        kept = np.sort((-totals).argsort(kind="stable")[:_MOST_ROWS])
        top = labels[best].astype(np.int32)
        sureness = chances[kept].astype(np.float32)
        return cls(distinct[kept], top[kept], sureness, np.flatnonzero(~compared), compared.size)

    @cached_property
    def _direction(self) -> Array:
        direction = np.ones(self.n_features)
        direction[self.skipped] = 0
        return direction

    def find(self, X: Matrix) -> Array:
        """Return each row's place here, or -1 if it is no copy of a training row."""
        hashes = fingerprint_rows(X, self._direction, skip_unused=True)[1]
        places = np.minimum(self.hashes.searchsorted(hashes), self.hashes.size - 1)
        return np.where(self.hashes[places] == hashes, places, -1)

    def recall(self, places: Array, level: float) -> Array:
        """Return the class of the copies that are as sure as `level`, and -1 for all other rows."""
        return np.where((places >= 0) & (self.chances[places] >= level), self.classes[places], -1)

    def serialize(self) -> Content:
        return {name: getattr(self, name) for name in ("hashes", "classes", "chances", "skipped")}

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int, n_features: int) -> Self:
        hashes = fields.array("hashes", np.uint64, None)
        require(hashes.size, "hashes")
        return cls(
            hashes,
            fields.indices("classes", n_classes, hashes.size, dtype=np.int32),
            fields.array("chances", np.float32, hashes.size),
            fields.indices("skipped", n_features, None),
            n_features,
        )


def _measure_agreement(owners: Array, votes: Array, totals: Array) -> float:
    """Return how often two observations of one row have the same label."""
    repeated = totals > 1
    if repeated.mean() < _REPEATS_FROM:
        return 1.0
    same = np.bincount(owners, votes * (votes - 1))[repeated]
    return float(np.mean(same / (totals * (totals - 1))[repeated]))
