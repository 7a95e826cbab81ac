"""A key of each distinct training row, by which a copy is known and gets its remembered labels."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from svmtree._features.row_keys import RowKeys, find_keys
from svmtree._features.training_set import fingerprint_rows
from svmtree._predict.combine import AddVotes
from svmtree._predict.margins import Weights
from svmtree._predict.plan import Plan
from svmtree._predict.ranking import GUESSED
from svmtree._predict.rows import Slot, through_python
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, SparseMatrix, segment_ids
from svmtree._utils.csr import Csr
from svmtree._utils.fields import Fields, csr_content, require
from svmtree._utils.onnx_graph import Tensor, count_up, expand_ranges, sum_into

_MOST_ROWS = 1_000_000  # They take 16 MB. Of more, the heaviest are kept.
# Where fewer of the rows repeat, new rows are seldom copies by chance. A copy is then taken to be
# the very same thing, as when an index entry is looked up.
_REPEATS_FROM = 0.01


class Votes(NamedTuple):
    """How often each remembered row had each label, and what that counts against the model."""

    counts: Csr  # Shape (n_rows, n_classes).
    model_rows: float  # The model's probabilities count as so many further rows.
    accuracy: float  # On copies, each judged without its own vote.

    def serialize(self) -> Content:
        return self._asdict() | {"counts": csr_content(self.counts)}

    @classmethod
    def deserialize(cls, fields: Fields, n_rows: int, n_classes: int) -> Self:
        counts = fields.csr("counts", n_rows, n_classes)
        require(counts.values.min(initial=1) >= 0, "votes")
        return cls(counts, fields.number("model_rows", 1e-3, 1e6), fields.number("accuracy", 0, 1))


@dataclass(frozen=True)
class Memory:
    """The arrays have an entry for each distinct row, sorted by key."""

    hashes: Array
    classes: Array  # The row's commonest label.
    chances: Array  # That a new copy has this label too.
    keys: "RowKeys | BitHashes"
    votes: Votes | None = None  # Only where copies tell more than the model does.

    @classmethod
    def fit(cls, keys: RowKeys, hashes: Array, classes: Array, counts: Array) -> Self:
        """Summarise labelled rows, each of which stands for `counts` observations."""
        distinct, places = np.unique(hashes, return_inverse=True)
        votes = sp.csr_array((counts.astype(float), (places, classes)))
        owners = segment_ids(votes.indptr)
        totals = votes.sum(1)
        best = np.lexsort((-votes.data, owners))[votes.indptr[:-1]]
        agreement = _measure_agreement(owners, votes.data, totals)
        # A lone row's chance is the agreement, and more copies bring it nearer to their own share.
        chances = votes.data[best] * agreement / (totals * agreement + 1 - agreement)
        kept = np.sort((-totals).argsort(kind="stable")[:_MOST_ROWS])
        top = votes.indices[best].astype(np.int32)
        return cls(distinct[kept], top[kept], chances[kept].astype(np.float32), keys)

    def find(self, X: Matrix) -> Array:
        """Return each row's place here, or -1 if it is no copy of a training row."""
        return find_keys(self.hashes, self.keys.compute(X))

    def recall(self, places: Array, level: float) -> Array:
        """Return the class of the copies that are as sure as `level`, and -1 for all other rows."""
        return np.where((places >= 0) & (self.chances[places] >= level), self.classes[places], -1)

    def mark_guesses(self, places: Array) -> Array:
        return (places >= 0) & (self.chances[places] == GUESSED)

    def tally(self, places: Array, classes: Array, counts: Array, n_classes: int) -> SparseMatrix:
        """Return the `counts` by remembered row and class, less guesses and places of -1."""
        own = (places >= 0) & ~self.mark_guesses(places)
        entries = counts[own].astype(float), (places[own], classes[own])
        return sp.csr_array(entries, (self.hashes.size, n_classes))

    def lay_out(self, plan: Plan, X: Slot, scores: Slot) -> None:
        """Add the votes of the rows that are copies to their log odds."""
        if self.votes:
            counts = Weights(*self.votes.counts.arrays)
            plan.add(AddVotes(self.lay_out_places(plan, X), counts, self.votes.model_rows, scores))

    def lay_out_places(self, plan: Plan, X: Slot) -> Slot:
        """Return what `find` does."""
        if isinstance(self.keys, BitHashes):
            return through_python(plan, self.find, X, plan.space("i8"))
        return plan.share((X, id(self)), partial(self.keys.lay_out_places, plan, X, self.hashes))

    def blend_in_onnx(self, X: Tensor, odds: Tensor) -> Tensor:
        """Return what `lay_out` does, for odds in place of their logarithms."""
        if self.votes is None or not isinstance(self.keys, RowKeys):
            return odds
        graph = X.graph
        counts = self.votes.counts
        graph.reserve(16 * counts.values.size)
        # The place -1 gathers the last entry, which is for a row without votes.
        places = RowKeys.locate_in_onnx(self.keys.to_onnx(X), self.hashes)
        firsts = graph.op("Gather", counts.offsets, places)
        sizes = graph.op("Gather", np.append(np.diff(counts.offsets), 0), places)
        owners, entries = expand_ranges(firsts, sizes)
        classes = graph.op("Gather", counts.indices.astype(np.int32), entries).cast(np.int64)
        values = graph.op("Gather", counts.values, entries).cast(np.float64)
        rows = count_up(X.length()).take(owners)
        votes = sum_into(X.length(), counts.width, rows, classes, values)
        return odds / odds.sum() * self.votes.model_rows + votes

    def serialize(self) -> Content:
        content: Content = {name: getattr(self, name) for name in ("hashes", "classes", "chances")}
        if isinstance(self.keys, BitHashes):
            return content | {"skipped": self.keys.skipped}
        return content | {
            "keys": self.keys.serialize(),
            "votes": self.votes and self.votes.serialize(),
        }

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int, n_features: int) -> Self:
        hashes = fields.array("hashes", np.uint64, None)
        require(hashes.size, "hashes")
        classes = fields.indices("classes", n_classes, hashes.size, dtype=np.int32)
        chances = fields.array("chances", np.float32, hashes.size)
        keys = fields.optional("keys", RowKeys.deserialize, n_features)
        if keys is None:
            skipped = fields.indices("skipped", n_features, None)
            return cls(hashes, classes, chances, BitHashes(skipped, n_features))
        votes = fields.optional("votes", Votes.deserialize, hashes.size, n_classes)
        return cls(hashes, classes, chances, keys, votes)


class BitHashes(NamedTuple):
    """The keys of format 3, which hash each value's very bits."""

    skipped: Array
    n_features: int

    def compute(self, X: Matrix) -> Array:
        direction = np.ones(self.n_features)
        direction[self.skipped] = 0
        return fingerprint_rows(X, direction, skip_unused=True)[1]


def _measure_agreement(owners: Array, votes: Array, totals: Array) -> float:
    """Return how often two observations of one row have the same label."""
    repeated = totals > 1
    if repeated.mean() < _REPEATS_FROM:
        return 1.0
    same = np.bincount(owners, votes * (votes - 1))[repeated]
    return float(np.mean(same / (totals * (totals - 1))[repeated]))
