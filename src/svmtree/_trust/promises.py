"""Answers that come with a promise. Each row is judged by held-out rows as familiar as it is."""

import contextlib
import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import STRANGE_FIT, HeldOut
from svmtree._model.ranking import Ranking
from svmtree._tables.origin import Batch
from svmtree._trust.familiarity import Familiarity, assess_rows
from svmtree._trust.guarantees import CodeList, precision_thresholds, set_threshold
from svmtree._utils import rules
from svmtree._utils.arrays import Array, Labels, batch_slices

# Rows that fit worse than all but this share of the held-out ones are declined. An off-topic text
# looks like any other but for its fit, while an odd row of numbers also shows by its distance.
_ODD_SHARE = 0.005
_ODD_TEXT_SHARE = 0.04
_FALLBACKS = (0.99, 0.98, 0.95, 0.9, 0.8, 0.7)  # The precisions that a refusal may suggest.
_LEAST_BATCH = 20  # Rows. Of fewer, no share is worth a remark.
_FEW_ANSWERS = 0.1  # A batch with a smaller share of answers is told why.
_UNLIKE_FROM = 0.2  # The share by which a batch must differ from the held-out rows.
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

    def select(self, batch: Batch, n_jobs: int | None) -> tuple[Array, Counter[str]]:
        """Return each row's place in `codes.names`, or -1, and the counts that `explain` takes."""
        new_rule = self._new_rule
        held_out = self.ensemble.held_out
        ranking = self.ensemble.rank(
            batch.X, held_out.ranking.classes.shape[1] if held_out else 1, n_jobs
        )
        familiarity = assess_rows(self.ensemble, batch, n_jobs)
        places, usual = self._apply(new_rule, ranking, familiarity)
        known = np.zeros(places.size, bool)
        if self._known_rule:
            known = familiarity.known
            known_places, known_usual = self._apply(self._known_rule, ranking, familiarity)
            places = np.where(known, known_places, places)
            usual = np.where(known, known_usual, usual)
        if self.ensemble.memory:
            recalled = self.ensemble.memory.recall(familiarity.copies, self.precision)
            places = np.where(recalled >= 0, recalled, places)
            places[self.ensemble.memory.mark_guesses(familiarity.copies)] = -1
        marks = {
            "rows": np.ones(places.size, bool),
            "answered": places >= 0,
            "copies": familiarity.copies >= 0,
            "strange": ~usual & (places < 0),
            "new": ~known & (places < 0),
        }
        return places, Counter({name: int(each.sum()) for name, each in marks.items()})

    def explain(self, counts: Counter[str]) -> str:
        """Return why a batch gets few answers or no promise, or "" if all is well."""
        rows = counts["rows"]
        level = f"{100 * self.precision:g}%"
        if counts["new"] > (1 - _FEW_ANSWERS) * rows and not self.answers_new_rows:
            return self._refusal
        if rows < _LEAST_BATCH:
            return ""
        expected = self.ensemble.held_out.copies.mean() if self.ensemble.held_out else 0.0
        if counts["copies"] < (expected - _UNLIKE_FROM) * rows:
            return (
                f"Only {counts['copies'] / rows:.0%} of these rows repeat a training row, where "
                f"{expected:.0%} of the held-out ones did, so a precision of {level} cannot be "
                "promised until the model is calibrated on rows like these."
            )
        if counts["strange"] > (_UNLIKE_FROM + _ODD_TEXT_SHARE) * rows:
            return (
                f"{counts['strange'] / rows:.0%} of these rows are unlike the held-out ones and "
                f"got no answer, so a precision of {level} cannot be promised for the others until "
                "the model is calibrated on rows like these."
            )
        if counts["answered"] < _FEW_ANSWERS * rows:
            return (
                f"Only {counts['answered']:,} of {rows:,} rows got an answer, because held-out "
                f"rows as doubtful as the rest could not be shown to be right {level} of the time."
            )
        return ""

    @property
    def answers_new_rows(self) -> bool:
        """Whether any row of the hardest kind can get an answer."""
        return self._new_rule.answers_any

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

    def _apply(
        self, rule: _Rule, ranking: Ranking, familiarity: Familiarity
    ) -> tuple[Array, Array]:
        """Return each row's answer under a rule, and whether it is like that rule's rows."""
        chains, masses = self.codes.climb(ranking)
        usual = (ranking.fit >= rule.least_fit) & (familiarity.strangeness <= rule.reach)
        sure = masses >= rule.thresholds[ranking.classes[:, :1]]
        found = chains[np.arange(len(chains)), sure.argmax(1)]
        return np.where(usual & sure[:, -1], found, -1), usual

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
