"""Answers that come with a promise. Each row is judged by held-out rows as familiar as it is."""

import contextlib
import math
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import STRANGE_FIT, HeldOut
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.ranking import ANSWERED, COPY, NEW, STRANGE, Climb, Decide, Remembered, Rules
from svmtree._predict.routine import Feed, Routine
from svmtree._predict.rows import Slot
from svmtree._tables.origin import Batch
from svmtree._trust.familiarity import assess_rows, lay_out_familiarity, make_feed
from svmtree._trust.guarantees import CodeList, precision_thresholds, set_threshold
from svmtree._utils import rules
from svmtree._utils.arrays import Array, Labels, batch_slices
from svmtree._utils.warn import warn_caller

N_OUTCOMES = 2 * NEW
# Rows that fit worse than all but this share of the held-out ones are declined. An off-topic text
# looks like any other but for its fit, while an odd row of numbers also shows by its distance.
_ODD_SHARE = 0.005
_ODD_TEXT_SHARE = 0.04
_FALLBACKS = (0.99, 0.98, 0.95, 0.9, 0.8, 0.7)  # The precisions that a refusal may suggest.
_LEAST_BATCH = 20  # Rows. Of fewer, no share is worth a remark.
_FEW_ANSWERS = 0.1  # A batch with a smaller share of answers is told why.
_UNLIKE_FROM = 0.2  # The share by which a batch must differ from the held-out rows.
_MOST_NAMED = 3
_MOST_SCORES = 1 << 22  # At a time.


def predict_sets(
    ensemble: Ensemble, labels: Labels, batch: Batch, confidence: float, n_jobs: int | None
) -> list[Labels]:
    """Return each row's conformal set, the most probable label first."""
    rules.check("confidence", confidence, rules.BELOW_ONE)
    far = ensemble.recall(
        ("set", confidence), lambda: set_threshold(_far_rows(ensemble), confidence)
    )
    thresholds = np.full(batch.X.shape[0], far)
    if ensemble.known and ensemble.known.held_out:
        with contextlib.suppress(ValueError):  # Then the harder rows speak for these too.
            known = assess_rows(ensemble, batch, n_jobs).known
            find = partial(set_threshold, ensemble.known.held_out, confidence)
            thresholds[known] = ensemble.recall(("known set", confidence), find)
    recalled = np.full(thresholds.size, -1)
    if ensemble.memory:
        recalled = ensemble.memory.recall(ensemble.memory.find(batch.X), confidence)
    sets = []
    for part in batch_slices(thresholds.size, _MOST_SCORES / labels.size):
        scores = ensemble.predict_in_batches(batch.take(part).X, np.asarray, n_jobs)
        probabilities = ensemble.probabilities(scores)
        chosen = probabilities >= thresholds[part, None]
        copies = np.flatnonzero(recalled[part] >= 0)
        chosen[copies] = False
        chosen[copies, recalled[part][copies]] = True
        chosen[np.arange(len(scores)), scores.argmax(1)] = True
        for marks, p in zip(chosen, probabilities, strict=True):
            classes = np.flatnonzero(marks)
            sets.append(labels[classes[(-p[classes]).argsort(kind="stable")]])
    return sets


def _far_rows(ensemble: Ensemble) -> HeldOut | None:
    """Return the held-out rows that speak for rows of new sources.

    Folds cut by order alone split some sources. The rows that this leaves near their training rows
    would flatter the others.
    """
    held_out = ensemble.held_out
    sources = ensemble.known
    if held_out and not held_out.fresh and sources and sources.structure == "order":
        return held_out.beyond(math.inf if sources.near is None else sources.near)
    return held_out


class _Rule(NamedTuple):
    """When a row of one kind gets an answer."""

    thresholds: Array  # Of its probability, by best guess.
    least_fit: float
    reach: float

    @property
    def answers_any(self) -> bool:
        return bool(self.thresholds.min() < math.inf)


@dataclass(frozen=True)
class Selector:
    """Answers with a label, an ancestor or nothing, so that the answers keep a precision."""

    ensemble: Ensemble
    precision: float
    codes: CodeList

    def select(self, batch: Batch, n_jobs: int | None) -> tuple[Array, Array]:
        """Return each row's place in `codes.names`, or -1, and the counts that `explain` takes."""
        places, outcomes = self._routine(make_feed(batch), n_jobs)
        return places, np.bincount(outcomes, None, N_OUTCOMES)

    def answer(self, X: Feed | Batch, n_jobs: int | None) -> Array:
        """Return each row's label, ancestor or None, with a warning if `explain` has a remark."""
        places, outcomes = self._routine(make_feed(X) if isinstance(X, Batch) else X, n_jobs)
        if places.size >= _LEAST_BATCH or not self.answers_new_rows:
            remark = self.explain(np.bincount(outcomes, None, N_OUTCOMES))
            if remark:
                warn_caller(remark)
        return self._names[places]

    def explain(self, counts: Array) -> str:
        """Return why a batch gets few answers or no promise, or "" if all is well."""
        rows = counts.sum()
        answered, copies, strange, new = (
            counts[np.arange(N_OUTCOMES) & bit > 0].sum() for bit in (ANSWERED, COPY, STRANGE, NEW)
        )
        level = f"{100 * self.precision:g}%"
        if new > (1 - _FEW_ANSWERS) * rows and not self.answers_new_rows:
            return self._refusal
        if rows < _LEAST_BATCH:
            return ""
        expected = self.ensemble.held_out.copies.mean() if self.ensemble.held_out else 0.0
        if copies < (expected - _UNLIKE_FROM) * rows:
            return (
                f"Only {copies / rows:.0%} of these rows repeat a training row, where "
                f"{expected:.0%} of the held-out ones did, so a precision of {level} cannot be "
                "promised until the model is calibrated on rows like these."
            )
        if strange > (_UNLIKE_FROM + _ODD_TEXT_SHARE) * rows:
            return (
                f"{strange / rows:.0%} of these rows are unlike the held-out ones and "
                f"got no answer, so a precision of {level} cannot be promised for the others until "
                "the model is calibrated on rows like these."
            )
        if answered < _FEW_ANSWERS * rows:
            return (
                f"Only {answered:,} of {rows:,} rows got an answer, because held-out "
                f"rows as doubtful as the rest could not be shown to be right {level} of the time."
            )
        return ""

    @cached_property
    def answers_new_rows(self) -> bool:
        """Whether any row of the hardest kind can get an answer."""
        return self._new_rule.answers_any

    def list_unanswered(self, guesses: Container[str]) -> list[str]:
        """Return a few of the `guesses` that never become an answer, although other labels do."""
        least = np.min([rule.thresholds for rule in self._rules], 0)
        never = self.codes.names[: least.size][least == math.inf] if least.min() < math.inf else []
        return [label for label in never if label in guesses][:_MOST_NAMED]

    def share_answered(self, held_out: HeldOut) -> float:
        """Return the share of some of the model's held-out rows that get a label."""
        rule = self._make_rule(held_out)
        ranking = held_out.ranking
        sure = ranking.probabilities[:, 0] >= rule.thresholds[ranking.classes[:, 0]]
        return float(np.average(sure & (ranking.fit >= rule.least_fit), weights=held_out.weights))

    @cached_property
    def _refusal(self) -> str:
        level = f"{100 * self.precision:g}%"
        lower = (replace(self, precision=p) for p in _FALLBACKS if p < self.precision)
        reachable = next((each.precision for each in lower if each.answers_new_rows), None)
        advice = f"Ask for {reachable:g}, or calibrate" if reachable else "Calibrate"
        known = self.ensemble.known
        rows = "held-out rows"
        if known:
            rows += " of later dates" if known.structure == "time" else " of new sources"
        return (
            f"A precision of {level} cannot be shown on the {rows}, so no such row gets an answer. "
            f"{advice} the model on more labelled rows."
        )

    @cached_property
    def _names(self) -> Array:
        return np.append(self.codes.names, np.array([None]))

    @cached_property
    def _routine(self) -> Routine:
        return Routine(self._lay_out)

    def _lay_out(self, plan: Plan, X: Slot) -> tuple[Slot, Slot]:
        by_kind = Rules(*map(np.array, zip(*self._rules, strict=True)))
        ensemble = self.ensemble
        k = cast(HeldOut, ensemble.held_out).ranking.classes.shape[1]
        chains = self.codes.chains
        ranked = ensemble.lay_out_ranking(k if chains.shape[1] > 1 else 1, plan, X)
        masses = plan.space("f4", ROWS, chains.shape[1])
        plan.add(Climb(chains, ranked.classes, ranked.probabilities, masses))
        evidence = ranked.classes, masses, ranked.fit, lay_out_familiarity(ensemble, plan, X)
        memory = ensemble.memory
        labels, chances = (memory.classes, memory.chances) if memory else np.empty((2, 0))
        # Under costs a likely label is not the one to give, so only a certain one overrules.
        remembered = Remembered(labels, chances, 0.0 if ensemble.offsets is None else 1.0)
        answers = plan.space("i8")
        outcomes = plan.space("u1")
        plan.add(Decide(chains, *evidence, by_kind, remembered, self.precision, answers, outcomes))
        return answers, outcomes

    @property
    def _rules(self) -> list[_Rule]:
        return [self._new_rule, *filter(None, [self._known_rule])]

    @cached_property
    def _new_rule(self) -> _Rule:
        return self._make_rule(_far_rows(self.ensemble))

    @cached_property
    def _known_rule(self) -> _Rule | None:
        """None where the harder rows have to speak for the rows of known sources too."""
        if self.ensemble.known:
            with contextlib.suppress(ValueError):  # There are too few rows.
                rule = self._make_rule(self.ensemble.known.held_out)
                return rule if rule.answers_any else None
        return None

    def _make_rule(self, held_out: HeldOut | None) -> _Rule:
        rules.check("precision", self.precision, rules.BELOW_ONE)
        fits = held_out.ranking.fit[~held_out.copies] if held_out else np.empty(0)
        fits = fits[fits > STRANGE_FIT]
        share = _ODD_TEXT_SHARE if self.ensemble.leader.reads_terms else _ODD_SHARE
        if fits.size:
            least_fit = float(np.quantile(fits, share, method="lower"))
        else:
            least_fit = STRANGE_FIT / 2
        thresholds = precision_thresholds(held_out, self.precision, self.codes, least_fit)
        return _Rule(thresholds, least_fit, held_out.reach if held_out else 0.0)
