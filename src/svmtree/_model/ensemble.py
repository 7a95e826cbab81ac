"""One or more trees, each behind its own feature pipeline, that answer together."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar, cast

import numpy as np

from svmtree._features.checks import remap_row_numbers
from svmtree._model.background import Background
from svmtree._model.cautious import Cautious
from svmtree._model.corrections import Corrections
from svmtree._model.held_out import HeldOut, KnownSources
from svmtree._model.members import Member, TreeMember, deserialize_member
from svmtree._model.memory import Memory
from svmtree._model.ranking import Ranking, measure_fit, rank_classes, rank_descent, rank_scores
from svmtree._model.tree import Tree
from svmtree._utils.archive import VERSION, Content, check_pickle_version
from svmtree._utils.arrays import Array, Labels, Matrix, batch_slices
from svmtree._utils.fields import Fields, require
from svmtree._utils.text import format_count
from svmtree._utils.workers import Workers, thread_count

# From a batch's scores to one result for each row.
Answer: TypeAlias = "Callable[[Array], Array] | BestClasses"

_MOST_SCORES = 1 << 19  # In one batch.
_MOST_RECALLED = 100  # Thresholds. A service asks for a few levels again and again.
_MOST_RANKED = 128  # A longer list is sorted out of the full row.

Result = TypeVar("Result")


class BestClasses(NamedTuple):
    """An `Answer` that needs only each row's best classes, which a single tree finds directly."""

    k: int = 1
    flat: bool = True  # Whether the result has shape (n_samples,), and not (n_samples, k).
    labels: Labels | None = None  # What to give in place of the classes' numbers.

    def __call__(self, scores: Array) -> Array:
        if self.k == 1:
            return self.finish(scores.argmax(1)[:, None])
        return self.finish((-scores).argsort(1, kind="stable")[:, : self.k])

    def finish(self, classes: Array) -> Array:
        classes = classes[:, 0] if self.flat else classes
        return classes if self.labels is None else self.labels[classes]


@dataclass(frozen=True)
class Ensemble:
    """Gives one score for each sample and class, from which every other answer follows.

    The score is the logarithm of the members' weighted mean probability, times `temperature`, plus
    the class's prior and offset. A single member without those passes its own scores through. The
    first member leads: its tree is the one that is shown and explained.

    Those members are the main model. A row of a new source or a later date gets the `cautious` one,
    and a copy of a training row also the votes in `memory`.
    """

    members: tuple[Member, ...]
    n_features: int
    temperature: float = 1.0
    offsets: Array | None = None  # They move the decision, and leave the probabilities alone.
    held_out: HeldOut | None = None  # Of the hardest kind of new row.
    known: KnownSources | None = None
    memory: Memory | None = None
    corrections: Corrections | None = None
    background: Background | None = None
    priors: Array | None = None  # Log odds that move the probabilities too.
    cautious: Cautious | None = None
    n_support_rows: int | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # For a cluster's workers. The cached functions could not be sent.
        return _unpickle, (self.serialize(), self.tree.n_classes, self.n_features, VERSION)

    def recall(self, key: Hashable, find: Callable[[], Result]) -> Result:
        """Return what `find` gives, which is found only once for each key."""
        found = self._found
        if key not in found:
            value = find()
            if len(found) >= _MOST_RECALLED:
                return value
            found[key] = value
        return found[key]

    @cached_property
    def _found(self) -> dict[Hashable, Any]:
        return {}

    @property
    def leader(self) -> TreeMember:
        return cast(TreeMember, self.members[0])

    @property
    def tree(self) -> Tree:
        return self.leader.model.tree

    @property
    def all_members(self) -> tuple[Member, ...]:
        return self.members + (self.cautious.members if self.cautious else ())

    @property
    def n_stored_rows(self) -> int:
        """The distinct training rows that the trees hold as support vectors.

        Files before format 4 do not say, and then a row counts for every tree that holds it.
        """
        total = sum(member.n_stored_rows for member in self.all_members)
        if self.n_support_rows is not None:
            return min(total, self.n_support_rows)
        return min(total, self.memory.hashes.size) if self.memory else total

    def describe_stored_rows(self) -> str:
        """Return what a reader of the model's file could learn of the training rows."""
        if not self.n_stored_rows:
            return "no training rows"
        held = f"{format_count(self.n_stored_rows, 'support vector')}, which are training rows"
        neighbours = self.known and self.known.neighbours
        if neighbours and not neighbours.pooled:
            held += f", and a coarse projection of {len(neighbours.rows):,}"
        return f"{held}; linear and boosted nodes hold none"

    def describe_average(self) -> str:
        """Return a sentence that says whose tree is shown, or "" if there is only one."""
        if len(self.members) == 1:
            return ""
        return (
            f"The model averages {len(self.members)} members. "
            f"This is the leading tree, with {self.leader.weight:.0%} of the weight."
        )

    def predict_in_batches(self, X: Matrix, answer: Answer, n_jobs: int | None) -> Array:
        """Apply `answer` to one batch of rows after another, and join the results."""
        if isinstance(answer, BestClasses) and self._is_one_tree and self._has_votes:
            return answer.finish(self.rank(X, answer.k, n_jobs).classes)
        if isinstance(answer, BestClasses) and self.is_plain and answer.k <= _MOST_RANKED:
            k = min(answer.k, self.tree.n_classes)
            found = self._map_batches(
                lambda X, _: rank_classes(self.tree, self.leader.descend(X), k)[0], X, n_jobs, False
            )
            return answer.finish(np.concatenate(found) if found[1:] else found[0])
        found = self._map_batches(lambda X, _: answer(self.scores(X)), X, n_jobs, True)
        return np.concatenate(found) if found[1:] else found[0]

    def rank(self, X: Matrix, k: int, n_jobs: int | None, given: Array | None = None) -> Ranking:
        """Return each row's `k` best classes, and the probability of its class in `given`."""
        k = min(k, self.tree.n_classes)
        full_rows = not self._is_one_tree or k > _MOST_RANKED
        classes = np.zeros(X.shape[0], np.int64) if given is None else given

        def rank_in_full(X: Matrix, given: Array) -> Ranking:
            scores, fit = self.scores_and_fit(X)
            return rank_scores(scores, self.probabilities(scores), k, given, fit)

        def rank_batch(X: Matrix, part: slice) -> Ranking:
            if full_rows:
                return rank_in_full(X, classes[part])
            ranking = rank_descent(self.leader.model, self.leader.descend(X), k, classes[part])
            if self._has_votes:  # Only the copies need a score for every class.
                copies = np.flatnonzero(cast(Memory, self.memory).find(X) >= 0)
                for some in batch_slices(copies.size, _MOST_SCORES / self.tree.n_classes):
                    rows = copies[some]
                    blended = rank_in_full(X[rows], classes[part][rows])
                    for whole, own in zip(ranking, blended, strict=True):
                        whole[rows] = own
            return ranking

        batches = self._map_batches(rank_batch, X, n_jobs, full_rows)
        return Ranking(*map(np.concatenate, zip(*batches, strict=True)))

    def _map_batches(
        self,
        task: Callable[[Matrix, slice], Result],
        X: Matrix,
        n_jobs: int | None,
        full_rows: bool,
    ) -> list[Result]:
        """Return `task` of each batch and its place. With `full_rows`, it scores all classes."""
        n_rows = X.shape[0]
        size = min(member.batch_size for member in self.all_members)
        size = min(size, max(16, _MOST_SCORES // self.tree.n_classes)) if full_rows else size
        if n_rows <= size:
            return [task(X, slice(0, n_rows))]

        def run_batch(part: slice) -> Result:
            with remap_row_numbers(range(part.start, part.stop)):
                return task(X[part], part)

        with Workers(thread_count(n_jobs)) as workers:
            return workers.map(run_batch, batch_slices(n_rows, -(-n_rows // -(-n_rows // size))))

    def scores(self, X: Matrix) -> Array:
        """Return shape (n_samples, n_classes) for features of shape (n_samples, n_features)."""
        if self.is_plain:
            return self.leader.scores(X)
        return self.scores_and_fit(X)[0]

    def scores_and_fit(self, X: Matrix) -> tuple[Array, Array]:
        """Return `scores`, and each row's `Ranking.fit`."""
        if self.is_plain:
            descent = self.leader.descend(X)
            return descent.class_scores(self.tree), measure_fit(self.leader.model, descent)
        if self.cautious:
            scores, fit = self._mix_models(self.cautious, X)
        else:
            scores, fit = _average(self.members, self.temperature, X)
        if self.priors is not None:
            scores += self.priors
        if self.memory:
            self.memory.blend(X, scores)
        if self.offsets is not None:
            scores += self.offsets
        if self.corrections:
            self.corrections.overrule(X, scores)
        return scores, fit

    def _mix_models(self, cautious: Cautious, X: Matrix) -> tuple[Array, Array]:
        """Return the log probabilities and the fit, with each model's share of each row."""
        new = cautious.share_rows(cast(KnownSources, self.known), X)
        total = np.zeros((new.size, self.tree.n_classes))
        fit = np.zeros(new.size)
        models = [
            (self.members, self.temperature, 1 - new),
            (cautious.members or self.members, cautious.temperature, new),
        ]
        for members, temperature, shares in models:
            rows = np.flatnonzero(shares)
            if rows.size:
                with remap_row_numbers(rows):
                    scores, own_fit = _average(members, temperature, X[rows])
                total[rows] += shares[rows, None] * _normalize(scores)
                fit[rows] += shares[rows] * own_fit
        return np.log(np.maximum(total, 1e-300)), fit

    def strangeness(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return each row's distance from the training data, by each member, shape (n, members)."""

        def measure(X: Matrix, _: slice) -> Array:
            return np.column_stack([member.strangeness(X) for member in self.members])

        return np.concatenate(self._map_batches(measure, X, n_jobs, False))

    def log_odds(self, scores: Array) -> Array:
        """Return calibrated log odds relative to each sample's top class, shaped like `scores`."""
        model = self.leader.model
        if self.is_plain:
            return model.log_odds(scores)
        scores = scores if self.offsets is None else scores - self.offsets
        return model.clip_log_odds(scores - scores.max(1, keepdims=True), scores.argmax(1))

    def probabilities(self, scores: Array) -> Array:
        return _normalize(self.log_odds(scores))

    def log_probabilities(self, scores: Array) -> Array:
        odds = self.log_odds(scores)
        return odds - np.log(np.exp(odds).sum(1, keepdims=True))

    def groups(self, scores: Array, confidence: float, labels: Labels) -> Array:
        """Return the labels under each row's deepest node that is probable enough, best first."""
        found = np.empty(len(scores), object)
        for row, node in enumerate(self._confident_nodes(scores, confidence)):
            classes = np.sort(self.tree.classes(node))
            found[row] = labels[classes[(-scores[row, classes]).argsort(kind="stable")]]
        return found

    def serialize(self) -> Content:
        return {
            "members": [member.serialize() for member in self.members],
            "temperature": self.temperature,
            "offsets": self.offsets,
            "priors": self.priors,
            "held_out": self.held_out and self.held_out.serialize(),
            "known": self.known and self.known.serialize(),
            "memory": self.memory and self.memory.serialize(),
            "corrections": self.corrections and self.corrections.serialize(),
            "background": self.background and self.background.serialize(),
            "n_support_rows": self.n_support_rows,
            "cautious": self.cautious and self.cautious.serialize(),
        }

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int, n_features: int) -> Self:
        entries = fields.sections("members")
        members = [deserialize_member(entry, n_classes, n_features) for entry in entries]
        require(members and isinstance(members[0], TreeMember), "members")
        known = fields.optional("known", KnownSources.deserialize, n_classes, n_features)
        return cls(
            tuple(members),
            n_features,
            fields.number("temperature", 1e-3, 1e3),
            _read_shifts(fields, "offsets", n_classes),
            fields.optional("held_out", HeldOut.deserialize, n_classes),
            known,
            fields.optional("memory", Memory.deserialize, n_classes, n_features),
            fields.optional("corrections", Corrections.deserialize, n_classes, n_features),
            fields.optional("background", Background.deserialize, n_features),
            _read_shifts(fields, "priors", n_classes),
            fields.optional("cautious", Cautious.deserialize, known, n_classes, n_features),
            fields.whole("n_support_rows", 0, 2**62) if fields.has("n_support_rows") else None,
        )

    @cached_property
    def is_plain(self) -> bool:
        """Whether its scores are simply those of its one tree."""
        return self._is_one_tree and not self._has_votes

    @property
    def _has_votes(self) -> bool:
        return bool(self.memory and self.memory.votes)

    @cached_property
    def _is_one_tree(self) -> bool:
        shifted = self.offsets is not None or self.priors is not None
        adjusted = self.temperature != 1 or shifted or self.corrections or self.cautious
        return len(self.members) == 1 and not adjusted

    def _confident_nodes(self, scores: Array, confidence: float) -> Array:
        tree = self.tree
        upto = np.zeros((len(scores), tree.n_classes + 1))
        self.probabilities(scores)[:, tree.order].cumsum(1, out=upto[:, 1:])
        mass = upto[:, tree.first + tree.sizes] - upto[:, tree.first]
        # The root stands in where rounding leaves every node short; no class is ever ruled out.
        reaches = (mass >= confidence) & (confidence < 1)
        return np.where(reaches, tree.depths + mass / 2, -1.0).argmax(1)


top_class = BestClasses()  # The `Answer` that gives the number of each sample's best class.


def _read_shifts(fields: Fields, key: str, n_classes: int) -> Array | None:
    """Return the log odds that are added to each class, if any. Larger ones would overflow."""
    if not fields.has(key):
        return None
    shifts = fields.array(key, np.float64, n_classes)
    require(np.abs(shifts).max() < 500, key)
    return shifts


def _average(members: tuple[Member, ...], temperature: float, X: Matrix) -> tuple[Array, Array]:
    """Return the tempered logarithm of the members' mean probability, and their mean fit."""
    mean: Any = 0.0
    fit: Any = 0.0
    for member in members:
        odds, own_fit = member.judge(X)
        mean += member.weight * _normalize(odds)
        fit += member.weight * own_fit
    return temperature * np.log(mean), fit


def _normalize(log_odds: Array) -> Array:
    odds = np.exp(log_odds)
    return odds / odds.sum(1, keepdims=True)


def _unpickle(content: Content, n_classes: int, n_features: int, version: int) -> Ensemble:
    check_pickle_version(version)
    return Ensemble.deserialize(Fields(content), n_classes, n_features)
