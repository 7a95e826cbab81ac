"""Answers that come with a promise, and scores that say when to doubt one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from svmtree._model.ensemble import Ensemble
from svmtree._model.guarantees import CodeList, precision_threshold, set_threshold
from svmtree._model.held_out import RANKED_CLASSES, HeldOut
from svmtree._model.novelty import STRANGE_FROM
from svmtree._model.ranking import Ranking
from svmtree._utils import rules
from svmtree._utils.arrays import Array, Labels, Matrix

EMPTY_SETS = (
    "no class is probable enough for the set, which is left empty. Those rows are among the "
    "misses that the level allows; predict gives their best guess."
)
_ODD_SHARE = 0.005  # Rows that fit worse than all but this share of held-out ones are declined.
_FALLBACKS = (0.99, 0.98, 0.95, 0.9, 0.8, 0.7)
_STRANGE_FIT = -1e300
# What a unit of strangeness costs in fit. Unknown terms have lowered the fit already.
_DISTANCE_COST, _UNKNOWN_COST = 2.0, 0.25


def predict_sets(
    ensemble: Ensemble, labels: Labels, X: Matrix, confidence: float, n_jobs: int | None
) -> list[Labels]:
    """Return each row's conformal set, the most probable label first."""
    rules.check("confidence", confidence, rules.BELOW_ONE)
    threshold = set_threshold(ensemble.held_out, confidence)

    def choose(scores: Array) -> Array:
        found = np.empty(len(scores), object)
        for row, p in enumerate(ensemble.probabilities(scores)):
            classes = np.flatnonzero(p >= threshold)
            found[row] = labels[classes[(-p[classes]).argsort(kind="stable")]]
        return found

    return list(ensemble.predict_in_batches(X, choose, n_jobs))


@dataclass(frozen=True)
class Selector:
    """Answers with a label, an ancestor or nothing, so that the answers keep a precision."""

    ensemble: Ensemble
    precision: float
    codes: CodeList

    @cached_property
    def threshold(self) -> float:
        """Infinity means that no answer can be given."""
        rules.check("precision", self.precision, rules.BELOW_ONE)
        return precision_threshold(
            self.ensemble.held_out, self.precision, self.codes, self._least_fit
        )

    @property
    def refusal(self) -> str:
        """Why nothing is answered, or "" if something is."""
        if self.threshold < np.inf:
            return ""
        lower = (replace(self, precision=p) for p in _FALLBACKS if p < self.precision)
        reachable = next((each.precision for each in lower if each.threshold < np.inf), None)
        advice = f"Ask for {reachable:g}, or calibrate" if reachable else "Calibrate"
        return (
            f"A precision of {100 * self.precision:g}% cannot be shown on the held-out rows, "
            f"so no row gets an answer. {advice} the model on more labelled rows."
        )

    def select(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return each row's place in `codes.names`, or -1 for no answer."""
        threshold, held_out = self.threshold, cast(HeldOut, self.ensemble.held_out)
        ranking = self.ensemble.rank(X, held_out.ranking.classes.shape[1], n_jobs)
        chains, masses = self.codes.climb(ranking)
        usual = _mark_strange(self.ensemble, X, ranking, n_jobs).fit >= self._least_fit
        found = chains[np.arange(len(chains)), (masses >= threshold).argmax(1)]
        return np.where(usual & (masses[:, -1] >= threshold), found, -1)

    @property
    def share_answered(self) -> float:
        """The share of the held-out rows that get a label."""
        threshold, ranking = self.threshold, cast(HeldOut, self.ensemble.held_out).ranking
        usual = ranking.fit >= self._least_fit
        return float(np.mean(usual & (ranking.probabilities[:, 0] >= threshold)))

    @cached_property
    def _least_fit(self) -> float:
        fits = np.empty(0) if self.ensemble.held_out is None else self.ensemble.held_out.ranking.fit
        fits = fits[fits > _STRANGE_FIT]
        return float(np.quantile(fits, _ODD_SHARE, method="lower")) if fits.size else _STRANGE_FIT


def _mark_strange(ensemble: Ensemble, X: Matrix, ranking: Ranking, n_jobs: int | None) -> Ranking:
    """Give the rows that are far from the training data the worst possible fit."""
    strange = ensemble.strangeness(X, n_jobs).max(1) > STRANGE_FROM
    return ranking._replace(fit=np.where(strange, _STRANGE_FIT, ranking.fit))


def score_familiarity(ensemble: Ensemble, X: Matrix, n_jobs: int | None) -> Array:
    """Return how like the training data each row is, shape (n_samples,)."""
    costs = [
        m.weight * (_DISTANCE_COST if m.model.functions.expansions else _UNKNOWN_COST)
        for m in ensemble.members
    ]
    return ensemble.rank(X, 1, n_jobs).fit - ensemble.strangeness(X, n_jobs) @ costs


def rank_fresh_rows(
    ensemble: Ensemble, X: Matrix, truth: Array, n_jobs: int | None
) -> tuple[Ranking, Array]:
    """Return one part of `HeldOut.join`. A label that the model lacks has a number past its own."""
    truth = np.where(truth < ensemble.tree.n_classes, truth, -1)
    ranking = ensemble.rank(X, RANKED_CLASSES, n_jobs, np.maximum(truth, 0))
    return _mark_strange(ensemble, X, ranking, n_jobs), truth


def with_fresh_rows(ensemble: Ensemble, parts: list[tuple[Ranking, Array]]) -> Ensemble:
    """Return a copy whose held-out rows are `parts`, from `rank_fresh_rows`."""
    return replace(ensemble, held_out=HeldOut.join(parts, fresh=True))
