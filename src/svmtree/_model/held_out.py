"""A model's answers on rows that it did not train on, from which every guarantee is worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from svmtree._model.gates import Gate, deserialize_gate
from svmtree._model.neighbours import Neighbours
from svmtree._model.novelty import STRANGE_FROM
from svmtree._model.ranking import Ranking
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array
from svmtree._utils.fields import Fields, require

RANKED_CLASSES = 16  # Of each row. Sums under a parent code count only these.
MOST_ROWS = 20_000  # Bounds the record's part of the model file.
STRANGE_FIT = -1e300  # Marks a row that is too far from the training data to be answered.
STRUCTURES = ("groups", "time", "order", "near copies")
_BY_ROW = ("truth", "weights", "folds", "copies", "distances")
_WITHIN_REACH = 0.98  # The share of held-out rows that are not too far, at the least.


class Judged(NamedTuple):
    """Some labelled rows with a model's answers. The arrays have shape (n_rows,)."""

    ranking: Ranking  # Its `own` is the true class's probability.
    truth: Array  # Each row's class, or -1 for a label that the scoring model lacked.
    weights: Array
    strangeness: Array  # Zero where it was not measured, as is the next.
    distances: Array  # From the training rows, as `KnownSources.near` is.
    copies: Array  # Marks the rows that repeat a training row, where rows recur by nature.

    @classmethod
    def plain(cls, ranking: Ranking, truth: Array, weights: Array) -> Self:
        zeros = np.zeros(truth.size)
        return cls(ranking, truth, weights, zeros, zeros, zeros.astype(bool))

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """Return the parts' rows one after another, with as many classes as each part ranks."""
        width = min(part.ranking.classes.shape[1] for part in parts)
        cut = [(c[:, :width], p[:, :width], *rest) for (c, p, *rest), *_ in parts]
        ranking = Ranking(*map(np.concatenate, zip(*cut, strict=True)))
        return cls(ranking, *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))

    @property
    def hits(self) -> Array:
        return self.ranking.classes[:, 0] == self.truth

    def take(self, rows: Array) -> "Judged":
        ranking = Ranking(*(each[rows] for each in self.ranking))
        return Judged(ranking, *(each[rows] for each in self[1:]))

    def repeat(self, counts: Array) -> "Judged":
        """Return a row of weight 1 for each observation, or for an even share of very many."""
        share = min(1, MOST_ROWS / max(1, counts.sum()))
        drawn = np.diff(np.round(share * counts.cumsum()), prepend=0).astype(np.int64)
        repeated = self.take(np.arange(counts.size).repeat(drawn))
        return repeated._replace(weights=np.ones(repeated.truth.size))


@dataclass(frozen=True)
class HeldOut:
    """It holds no features, so any level of confidence can be chosen when predicting."""

    ranking: Ranking  # Its `own` is the true class's probability.
    truth: Array  # Each row's class, or -1 for a label that the scoring model lacked.
    weights: Array  # They add up to the number of equal rows that would say as much.
    folds: Array  # Each row's fold, where the folds are of different sources, and otherwise 0.
    copies: Array  # As in `Judged`.
    distances: Array
    fresh: bool = False  # Whether this very model scored them, and not its twin in a fold.
    reach: float = STRANGE_FROM  # The strangeness up to which these rows speak for new ones.
    unseen: float = 0.0  # The share of new rows whose class no held-out row can show to be lacking.
    guessed: Array | None = None  # The classes that were learned mostly from guessed labels.

    @classmethod
    def join(cls, parts: list[Judged], by_fold: bool = False) -> Self | None:
        """Return the record of all parts, or None without rows."""
        n_rows = sum(part.truth.size for part in parts)
        if not n_rows:
            return None
        rows = np.sort(np.random.default_rng(0).permutation(n_rows)[:MOST_ROWS])
        ranking, truth, weights, strangeness, distances, copies = Judged.stack(parts).take(rows)
        strangeness = np.clip(strangeness, -1e30, 1e30)
        usual = np.quantile(strangeness[truth >= 0], _WITHIN_REACH) if truth.max() >= 0 else 0
        reach = max(STRANGE_FROM, float(usual))
        ranking = Ranking(
            ranking.classes.astype(np.int32),
            ranking.probabilities.astype(np.float32),
            ranking.own * (truth >= 0),
            np.where(strangeness > reach, STRANGE_FIT, ranking.fit),
        )
        sizes = [part.truth.size for part in parts]
        folds = (np.arange(len(parts), dtype=np.int32) * by_fold).repeat(sizes)[rows]
        distances = np.clip(distances, -1e30, 1e30).astype(np.float32)
        return cls(ranking, truth, _scale_weights(weights), folds, copies, distances, reach=reach)

    @property
    def accuracy(self) -> float:
        return float(np.average(self.ranking.classes[:, 0] == self.truth, weights=self.weights))

    def beyond(self, near: float) -> "HeldOut":
        """Return the rows that are farther than `near`, or at least the farther half."""
        return self.take(self.distances >= min(near, np.median(self.distances)))

    def take(self, rows: Array) -> "HeldOut":
        ranking = Ranking(*(each[rows] for each in self.ranking))
        return replace(self, ranking=ranking, **{n: getattr(self, n)[rows] for n in _BY_ROW})

    def serialize(self) -> Content:
        names = (*_BY_ROW, "fresh", "reach", "unseen", "guessed")
        return self.ranking._asdict() | {name: getattr(self, name) for name in names}

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int) -> Self:
        truth = fields.array("truth", np.int64, None)
        classes = fields.indices("classes", n_classes, truth.size, None, dtype=np.int32)
        require(classes.size and -1 <= truth.min() <= truth.max() < n_classes, "truth")
        probabilities = fields.array("probabilities", np.float32, *classes.shape)
        own = fields.array("own", np.float64, truth.size)
        require(
            all(0 <= p.min() <= p.max() <= 1.001 for p in (probabilities, own)), "held-out rows"
        )
        ranking = Ranking(classes, probabilities, own, fields.array("fit", np.float64, truth.size))
        fresh = fields.value("fresh", bool)
        zeros = np.zeros(truth.size, np.int32)
        plain = cls(
            ranking,
            truth,
            np.ones(truth.size),
            zeros,
            zeros.astype(bool),
            zeros.astype(np.float32),
            fresh,
        )
        if not fields.has("weights"):  # Format 2 counted every row once.
            return plain
        weights = fields.array("weights", np.float64, truth.size)
        require(0 < weights.min() <= weights.max() <= truth.size, "held-out weights")
        return replace(
            plain,
            weights=weights,
            folds=fields.indices("folds", MOST_ROWS, truth.size, dtype=np.int32),
            distances=fields.array("distances", np.float32, truth.size),
            reach=fields.number("reach"),
            unseen=fields.number("unseen", 0, 1 - 1e-9),
            copies=fields.array("copies", np.bool_, truth.size),
            guessed=fields.indices("guessed", n_classes, None) if fields.has("guessed") else None,
        )


def _scale_weights(weights: Array) -> Array:
    """Return the weights so scaled that their sum is Kish's effective number of rows."""
    # A few very heavy rows would leave the others no say.
    weights = weights / np.quantile(weights, 0.99, method="lower")
    weights = np.clip(weights, 1e-12, 1)
    return weights * (weights.sum() / (weights @ weights))


class KnownSources(NamedTuple):
    """Held-out rows of the sources or times that training had, where the data shows such."""

    structure: str  # One of `STRUCTURES`.
    column: str | None = None  # That names the groups, or holds the dates.
    held_out: HeldOut | None = None
    # Up to this distance, a row counts as of a known source, unless a column says otherwise.
    near: float | None = None
    neighbours: Neighbours | None = None  # Without them, strangeness stands for the distance.
    gate: Gate | None = None  # Reads that column.
    date_column: str | None = None  # Where the groups also follow dates.

    def serialize(self) -> Content:
        held_out = None if self.held_out is None else self.held_out.serialize()
        neighbours = None if self.neighbours is None else self.neighbours.serialize()
        gate = None if self.gate is None else self.gate.serialize()
        return self._asdict() | {"held_out": held_out, "neighbours": neighbours, "gate": gate}

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int, n_features: int) -> Self:
        return cls(
            fields.choice("structure", STRUCTURES),
            fields.value("column", str | None),
            fields.optional("held_out", HeldOut.deserialize, n_classes),
            fields.number("near") if fields.has("near") else None,
            fields.optional("neighbours", Neighbours.deserialize, n_features),
            fields.optional("gate", deserialize_gate, n_features),
            fields.value("date_column", str | None),
        )
