"""One or more trees, each behind its own feature pipeline, that answer together."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar, cast

import numpy as np

from svmtree._features.limits import Limits
from svmtree._model.background import Background
from svmtree._model.cautious import Cautious
from svmtree._model.corrections import Corrections
from svmtree._model.held_out import HeldOut, KnownSources
from svmtree._model.members import Member, TreeMember, deserialize_member, lay_out_mean
from svmtree._model.memory import Memory
from svmtree._model.novelty import STRANGE_FROM
from svmtree._model.ranking import Ranked, Ranking, lay_out_best, rank_scores
from svmtree._model.tree import Tree
from svmtree._predict.combine import AddShare, Odds, Shift, TakeLogs, TakePowers
from svmtree._predict.gating import Complement
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.ranking import Normalize
from svmtree._predict.routine import Feed, Routine, Routines
from svmtree._predict.rows import (
    Slot,
    make_dense,
    make_filled,
    on_some_rows,
)
from svmtree._predict.search import SpreadScores
from svmtree._predict.strangeness import AddOvershoot
from svmtree._utils.archive import VERSION, Content, check_pickle_version
from svmtree._utils.arrays import Array, Labels, Matrix
from svmtree._utils.fields import Fields, require
from svmtree._utils.text import format_count

# From a batch's scores to one result for each row.
Answer: TypeAlias = "Callable[[Array], Array] | BestClasses"

_MOST_RECALLED = 100  # Thresholds. A service asks for a few levels again and again.
_MOST_RANKED = 128  # A longer list is sorted out of the full row.

Result = TypeVar("Result")


class BestClasses(NamedTuple):
    """An `Answer` that needs only each row's best classes, which are found without a full sort."""

    k: int = 1
    flat: bool = True  # Whether the result has shape (n_samples,), and not (n_samples, k).
    labels: Labels | None = None  # What to give in place of the classes' numbers.

    def __call__(self, scores: Array) -> Array:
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
    limits: Limits | None = None  # Only for a member that does not level off by itself.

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
    def routines(self) -> Routines:
        return Routines(self)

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

    def predict_in_batches(self, X: Matrix | Feed, answer: Answer, n_jobs: int | None) -> Array:
        """Apply `answer` to one batch of rows after another, and join the results."""
        if isinstance(answer, BestClasses) and answer.k <= _MOST_RANKED:
            k = min(answer.k, self.tree.n_classes)
            return answer.finish(self.routines[Ensemble._lay_out_best, k](X, n_jobs)[0])
        found = self._score.map(lambda results, _: answer(results[0]), X, n_jobs)
        return np.concatenate(found) if found[1:] else found[0]

    def rank(self, X: Matrix, k: int, n_jobs: int | None, given: Array | None = None) -> Ranking:
        """Return each row's `k` best classes, and the probability of its class in `given`."""
        k = min(k, self.tree.n_classes)
        classes = np.zeros(X.shape[0], np.int64) if given is None else given

        def sort_in_full(results: list[Array], rows: slice) -> Ranking:
            scores, fit = self._add_fit(*results)
            return rank_scores(scores, self.probabilities(scores), k, classes[rows], fit)

        def add_own(results: list[Array], rows: slice) -> Ranking:
            return Ranked(*results).with_own(self.tree, classes[rows])

        if k <= _MOST_RANKED:
            batches = self.routines[Ensemble.lay_out_ranking, k].map(add_own, X, n_jobs)
        else:
            batches = self._score.map(sort_in_full, X, n_jobs)
        if len(batches) == 1:
            return batches[0]
        return Ranking(*map(np.concatenate, zip(*batches, strict=True)))

    def scores(self, X: Matrix) -> Array:
        """Return shape (n_samples, n_classes) for features of shape (n_samples, n_features)."""
        return self._score(X)[0]

    def strangeness(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return each row's distance from the training data, by each member, shape (n, members)."""
        return np.column_stack(self.routines[Ensemble.lay_out_strangeness,](X, n_jobs))

    def lay_out_strangeness(self, plan: Plan, X: Slot) -> tuple[Slot, ...]:
        plan.has_members = len(self.all_members) > 1
        found = tuple(member.lay_out_strangeness(plan, X) for member in self.members)
        # Without support vectors to measure against, only the limits show that a row is far out.
        if self.limits and not self.leader.n_stored_rows:
            every = np.arange(self.n_features)
            plan.add(AddOvershoot(make_dense(plan, X), every, *self.limits, STRANGE_FROM, found[0]))
        return found

    def lay_out_ranking(self, k: int, plan: Plan, X: Slot) -> Ranked:
        model = self.leader.model
        nodes, scores, fit = self._lay_out_candidates(plan, X)
        classes, places = lay_out_best(plan, self.tree, nodes, scores, k)
        if self.is_plain:
            model.weigh_ends(plan, nodes, scores, fit)
        else:
            if self.offsets is not None:
                plan.add(Shift(-self.offsets, scores))
            odds = Odds(scores, plan.space("f8"))
            plan.add(TakePowers(odds, model.constants.least_log_odds, plan.registers))
        probabilities = plan.space("f8", ROWS, k)
        plan.add(Normalize(nodes, self.tree.sizes, scores, places, probabilities))
        return Ranked(classes, probabilities, fit, nodes, scores)

    def lay_out_limits(self, plan: Plan, X: Slot) -> Slot:
        """Return the features as the members get them."""
        limits = self.limits
        return plan.share(("limits", X), partial(limits.lay_out, plan, X)) if limits else X

    def _add_fit(self, scores: Array, fit: Array | None = None) -> tuple[Array, Array]:
        return scores, self.leader.model.temperature * scores.max(1) if fit is None else fit

    @property
    def _score(self) -> Routine:
        return self.routines[Ensemble._lay_out_scores,]

    def _lay_out_best(self, k: int, plan: Plan, X: Slot) -> tuple[Slot]:
        nodes, scores, _ = self._lay_out_candidates(plan, X)
        return lay_out_best(plan, self.tree, nodes, scores, k)[:1]

    def _lay_out_candidates(self, plan: Plan, X: Slot) -> tuple[Slot, ...]:
        """Return nodes and scores as `FindBest` takes them, and the fit or room for it."""
        if self.is_plain:  # One tree needs no score for every class.
            ends = self._lay_out_ends(plan, X)
            return ends.nodes, ends.scores, plan.space("f8")
        return plan.space("i8", ROWS, 0), *self._lay_out_scores(plan, X)

    def _lay_out_ends(self, plan: Plan, X: Slot) -> Slot:
        rows = self.leader.lay_out_rows(plan, self.lay_out_limits(plan, X))
        return self.leader.model.search.lay_out(plan, rows)

    def _lay_out_scores(self, plan: Plan, X: Slot) -> tuple[Slot, ...]:
        """Return the scores and, unless they are those of one tree, each row's `Ranking.fit`."""
        if self.is_plain:
            ends = self._lay_out_ends(plan, X)
            scores = plan.space("f8", ROWS, self.tree.n_classes)
            plan.add(SpreadScores(self.tree.shape, ends.nodes, ends.scores, scores))
            return (scores,)
        plan.has_members = len(self.all_members) > 1
        if self.cautious:
            scores, fit = self._lay_out_both_models(plan, X, self.cautious)
        else:
            held = self.lay_out_limits(plan, X)
            scores, fit = self._lay_out_logs(plan, held, self.members, self.temperature)
        if self.priors is not None:
            plan.add(Shift(self.priors, scores))
        if self.memory:
            self.memory.lay_out(plan, X, scores)
        if self.offsets is not None:
            plan.add(Shift(self.offsets, scores))
        if self.corrections:
            self.corrections.lay_out(plan, X, scores)
        return scores, fit

    def _lay_out_logs(
        self, plan: Plan, X: Slot, members: tuple[Member, ...], temperature: float
    ) -> Slot:
        """Return the tempered logarithm of the members' mean probability, and their mean fit."""
        mean: Slot = lay_out_mean(plan, X, members, self.tree.n_classes)
        plan.add(TakeLogs(mean.values.flat(), temperature))
        return mean

    def _lay_out_both_models(self, plan: Plan, X: Slot, cautious: Cautious) -> Slot:
        """Return the log probabilities and the fit, with each model's share of each row."""
        held = self.lay_out_limits(plan, X)
        new = cautious.lay_out_shares(cast(KnownSources, self.known), plan, X, held)
        known = plan.space("f8")
        plan.add(Complement(new, known))
        values, fit = make_filled(plan, 0.0, self.tree.n_classes), make_filled(plan, 0.0)
        models = [
            (self.members, self.temperature, known),
            (cautious.members or self.members, cautious.temperature, new),
        ]
        for members, temperature, shares in models:
            with on_some_rows(plan, held, shares) as (own, rows):
                odds = self._lay_out_logs(plan, own, members, temperature)
                plan.add(TakePowers(Odds(odds.values, plan.space("f8")), -np.inf, plan.registers))
                total = Odds(values.whole(), fit.whole())
                plan.add(AddShare(odds, 1.0, rows, shares.whole(), np.empty(0), total))
        plan.add(TakeLogs(values.flat(), 1.0))
        return values, fit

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
            "limits": self.limits and self.limits.serialize(),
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
            fields.optional("limits", Limits.deserialize, n_features),
        )

    @cached_property
    def is_plain(self) -> bool:
        """Whether its scores are simply those of its one tree."""
        shifted = self.offsets is not None or self.priors is not None
        adjusted = self.temperature != 1 or shifted or self.corrections or self.cautious
        return len(self.members) == 1 and not (adjusted or (self.memory and self.memory.votes))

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


def _normalize(log_odds: Array) -> Array:
    odds = np.exp(log_odds)
    return odds / odds.sum(1, keepdims=True)


def _unpickle(content: Content, n_classes: int, n_features: int, version: int) -> Ensemble:
    check_pickle_version(version)
    return Ensemble.deserialize(Fields(content), n_classes, n_features)
