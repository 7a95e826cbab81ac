"""Gather the held-out rows that a tuned model's figures and promises rest on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svmtree._model.cautious import Cautious
from svmtree._model.held_out import HeldOut, Judged, KnownSources
from svmtree._training.fitting import FittedTree
from svmtree._tuning.averaging import Average
from svmtree._tuning.evaluation import Scorer, scored_result, spread_probabilities
from svmtree._tuning.members import Fitted
from svmtree._tuning.rounds import Round
from svmtree._tuning.votes import Voters
from svmtree._utils.arrays import Array

_NEAR_SHARES = np.arange(98, 18, -4) / 100  # Of known sources' rows.
_NOISE = 2.0  # Standard deviations of a count of errors, with those of the usual rate.
_STRAY_ERRORS = 0.002  # The errors that rows of new sources may add by passing as known, per row.


class Assessment(NamedTuple):
    """How the model does on each kind of row, and what serves the new ones."""

    held_out: HeldOut | None  # Of the hardest kind.
    rounds: list[Round]  # That come after the main model's.
    is_scored: bool  # Whether the last of all rounds speaks for the hardest kind.
    known: KnownSources | None = None
    cautious: Cautious | None = None
    fits: list[FittedTree] = []  # noqa: RUF012  (never changed)


def assess_independent_rows(main: Fitted, voters: Voters, scorer: Scorer | None) -> Assessment:
    """The folds' rows speak only for the whole average on all rows.

    Where they and a lone tree's own rows would both flatter the model, it gets none.
    """
    average = main.average
    rounds = []
    judged = []
    if main.is_complete and main.n_fitted_rows >= main.n_rows:
        judged = add_votes(average, voters)
    if judged and not scorer and voters.changes_folds(average.folds[0]):
        rounds = [state_score("votes", average, judged, scorer)]
    held_out = join_folds(average, judged)
    grouped = any(fold.study.structure.kind for fold in average.folds)
    spared = any(fold.study.only_training is not None for fold in average.folds)
    alone = len(main.fits) == 1 and average.offsets is None and not (grouped or spared)
    # The folds of a fit with landmarks have far fewer rows, and would make it too cautious.
    if alone and main.fits[0].held_out and (average.leader.n_landmarks or not held_out):
        held_out = main.fits[0].held_out
    return Assessment(held_out, rounds, is_scored=bool(average.folds))


def add_votes(average: Average, voters: Voters) -> list[Judged]:
    """Return the average's answers on each fold, as they are once copies have voted."""
    pairs = zip(average.folds, average.judged, strict=False)  # There may be no answers.
    return [voters.blend(fold, part, average.offsets) for fold, part in pairs]


def join_folds(average: Average, judged: Sequence[Judged], by_fold: bool = False) -> HeldOut | None:
    """Return the record of some answers on the average's folds."""
    if judged and average.folds[0].study.structure.copies.are_split:
        judged = [part.repeat(part.weights) for part in judged]
    return HeldOut.join(list(judged), by_fold)


def state_score(name: str, average: Average, judged: list[Judged], scorer: Scorer | None) -> Round:
    """Return a round that holds only the whole model's score on each of the average's folds."""
    scores = [np.average(part.hits, weights=part.weights) for part in judged]
    if scorer and average.log_odds:
        offsets = np.zeros(average.folds[0].present.size)
        offsets = offsets if average.offsets is None else average.offsets
        pairs = zip(average.folds, average.log_odds, strict=True)
        scores = [scorer(spread_probabilities(f, odds), f, offsets)[0] for f, odds in pairs]
    elif scorer:
        scores = list(average.scores)
    results = [scored_result(float(score)) for score in scores]
    return Round(name, list(average.folds), {average.leader: results}, is_pooled=True)


def find_near(known: list[Judged], new: list[Judged]) -> float | None:
    """Return the distance up to which rows of new sources err no more than known ones do."""
    known_distances, known_hits = _pool(known)
    new_distances, new_hits = _pool(new)
    for near in np.quantile(known_distances, _NEAR_SHARES):
        usual = 1 - known_hits[known_distances <= near].mean()
        strays = new_hits[new_distances <= near]
        expected = usual * strays.size
        allowed = expected + _NOISE * np.sqrt(expected) + _STRAY_ERRORS * new_hits.size
        if np.count_nonzero(~strays) <= allowed:
            return float(near)
    return None


def _pool(parts: list[Judged]) -> tuple[Array, Array]:
    return np.concatenate([p.distances for p in parts]), np.concatenate([p.hits for p in parts])
