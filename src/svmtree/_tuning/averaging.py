"""Combine the finalists from their out-of-fold predictions: weights, a temperature, and offsets."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp

from svmtree._model.held_out import Judged
from svmtree._model.ranking import Ranking
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.evaluation import (
    Evaluator,
    FoldResult,
    Scorer,
    judge_fold,
    judge_results,
    rank_odds,
    rarity,
    selection_score,
    spread_probabilities,
)
from svmtree._tuning.folds import Fold, Study, hardest_folds
from svmtree._tuning.rounds import Round
from svmtree._utils.arrays import Array

_LEAST_WEIGHT = 0.15  # A member with less is not worth its time at prediction.
_SPECIALIST_WEIGHT = 1 / 3  # With less, the leader outvotes it even where it is sure.
_GAIN_PER_LOSS = 4  # Points on known sources, for each that is lost on new ones.
_PRIOR_ROWS = 2.0  # Each member is credited with this many rows, which pulls the weights even.
_TEMPERATURE_SPREAD = 0.15  # The prior's standard deviation, on a logarithmic scale.
_NEW_SOURCES_SPREAD = 0.75
_MOST_SPREADS = 0.7 / _TEMPERATURE_SPREAD
_OFFSET_STEPS = (-1.0, -0.5, 0.5, 1.0)
_MOST_FREE_OFFSETS = 12
_RARE_SHARE = 0.1  # Of the classes.
_MOST_RARE_SIZE = 200  # Rows. A larger class is hardly learned better.
_TITLE_LEAD = 1.4  # For each e-fold of rows. It was chosen on three sets of intents.


class Average(NamedTuple):
    """The candidates to fit, the leader first, and how their answers are combined."""

    weights: dict[Candidate, float]
    temperature: float = 1.0
    offsets: Array | None = None
    folds: Sequence[Fold] = ()
    judged: Sequence[Judged] = ()  # Its answers on each of those.

    @property
    def leader(self) -> Candidate:
        return next(iter(self.weights))


def fit_average(final: Round, evaluator: Evaluator) -> tuple[Average, list[FoldResult]]:
    """Return the best combination of a round of full fits, and its result on each fold."""
    leader = final.winner()
    logs = {
        candidate: [log_softmax(result.log_odds, 1) for result in results]
        for candidate, results in final.results.items()
        if all(result.log_odds is not None for result in results)
    }
    options = [Average({leader: 1.0})]
    if leader not in logs:
        judged = judge_results(final.folds, final.results[leader])
        return options[0]._replace(folds=final.folds, judged=judged), final.results[leader]
    if len(logs) > 1 or final.folds[0].study.structure.kind:
        weights = _fit_weights(logs, leader, final.folds)
        weights = _admit_specialist(logs, weights, final)
        # A lone candidate under a caller's own metric may beat the average, which goes by log loss.
        options = [
            Average(weights, _fit_temperature(logs, weights, final.folds)),
            *options[: bool(evaluator.scorer)],
        ]
    tried = []
    for option in options:
        odds = [option.temperature * each for each in _mix(logs, option.weights)]
        pairs = list(zip(final.folds, odds, strict=True))
        if evaluator.scorer:
            offsets, scores = _fit_offsets(evaluator.scorer, pairs)
            results = [FoldResult(score, np.array([score]), np.ones(1)) for score in scores]
            tried.append((option._replace(offsets=offsets), results))
        else:
            tried.append(
                (option, [evaluator.evaluate_fold(f, [o[None]], True)[0] for f, o in pairs])
            )
    best, results = max(tried, key=lambda each: selection_score(each[1]))
    return best._replace(folds=final.folds, judged=_judge_average(best, logs, final)), results


def favour_bare_titles(study: Study) -> Array | None:
    """Return the log odds to add to the classes that have a title and no row, if there are any.

    No fold can validate those. They are taken to be as common as the rarer of the other classes,
    and the more rows those have, the further a mere title falls behind them.
    """
    if study.titles is None:
        return None
    data = study.data
    sizes = np.bincount(data.codes, (data.weights > 0) & ~study.titles, data.classes.size)
    if sizes.all() or not sizes.any():
        return None
    rare_size = min(np.quantile(sizes[sizes > 0], _RARE_SHARE), _MOST_RARE_SIZE)
    priors = _TITLE_LEAD * np.log(rare_size) * (sizes == 0)
    return priors if priors.any() else None


def _judge_average(
    average: Average, logs: dict[Candidate, list[Array]], final: Round
) -> list[Judged]:
    judged = []
    priors = favour_bare_titles(final.folds[0].study)
    for k, mixed in enumerate(_mix(logs, average.weights)):
        odds = average.temperature * mixed
        if priors is not None:
            odds += priors[final.folds[k].present]
        results = [final.results[member][k] for member in average.weights]
        fits = [cast(Ranking, result.ranking).fit for result in results]
        fit = np.dot(list(average.weights.values()), fits)
        ranking = rank_odds(final.folds[k], odds, average.offsets, fit)
        measured = [result.strangeness for result in results if result.strangeness is not None]
        judged.append(
            judge_fold(final.folds[k], ranking, np.max(measured, 0) if measured else None)
        )
    return judged


def _mix(logs: dict[Candidate, list[Array]], weights: dict[Candidate, float]) -> list[Array]:
    """Return the logarithm of the weighted mean probability, for each fold."""
    shares = np.array(list(weights.values()))[:, None, None]
    by_fold = zip(*(logs[candidate] for candidate in weights), strict=True)
    return [logsumexp(np.array(each), 0, shares) for each in by_fold]


def _true_class(values: list[Array], folds: list[Fold]) -> tuple[Array, Array]:
    """Return the true class's entry, and the weight, of each row whose class its fold knows."""
    found = []
    weights = []
    for each, fold in zip(values, folds, strict=True):
        truth = fold.validation_classes
        rows = np.flatnonzero(truth >= 0)
        found.append(each[rows, truth[rows]])
        weights.append(fold.validation_costs[rows])
    return np.concatenate(found), (joined := np.concatenate(weights)) / joined.mean()


def _fit_weights(
    logs: dict[Candidate, list[Array]], leader: Candidate, folds: list[Fold]
) -> dict[Candidate, float]:
    """Maximise the mixture's likelihood by EM, and drop the members that add little."""
    members = [leader, *(candidate for candidate in logs if candidate != leader)]
    columns, row_weights = zip(*(_true_class(logs[each], folds) for each in members), strict=True)
    # The floor keeps a few wild rows from earning a vague member its place.
    chances = np.exp(columns) + 1e-2
    weights = np.full(len(members), 1 / len(members))
    for _ in range(300):
        credit = chances * weights[:, None]
        weights = credit / credit.sum(0) @ row_weights[0] + _PRIOR_ROWS
        weights /= weights.sum()
    kept = {
        c: w
        for c, w in zip(members, weights.tolist(), strict=True)
        if w >= _LEAST_WEIGHT or c == leader
    }
    return {candidate: weight / sum(kept.values()) for candidate, weight in kept.items()}


def _admit_specialist(
    logs: dict[Candidate, list[Array]], weights: dict[Candidate, float], final: Round
) -> dict[Candidate, float]:
    """Give the best tree on known sources a real vote, if that gains far more than it costs."""
    specialist = final.specialist()
    if not specialist or specialist not in logs or weights.get(specialist, 0) > _SPECIALIST_WEIGHT:
        return weights
    others = {candidate: w for candidate, w in weights.items() if candidate != specialist}
    scale = (1 - _SPECIALIST_WEIGHT) / sum(others.values())
    admitted = {candidate: scale * w for candidate, w in others.items()}
    admitted[specialist] = _SPECIALIST_WEIGHT

    def measure(weights: dict[Candidate, float]) -> Array:
        pairs = zip(_mix(logs, weights), final.folds, strict=True)
        return np.array([np.mean(odds.argmax(1) == f.validation_classes) for odds, f in pairs])

    gains = measure(admitted) - measure(weights)
    known = np.array([fold.of_known_sources for fold in final.folds])
    worth_it = gains[known].mean() > _GAIN_PER_LOSS * -gains[~known].mean()
    return admitted if worth_it else weights


def _fit_temperature(
    logs: dict[Candidate, list[Array]], weights: dict[Candidate, float], folds: list[Fold]
) -> float:
    """A mean of probabilities is too shy, and a tree on a learned metric too sure.

    On new sources, trees that were calibrated on known ones may be far too sure.
    """
    hard = hardest_folds(folds)
    mixed = [each for k, each in enumerate(_mix(logs, weights)) if k in hard]
    folds = [folds[k] for k in hard]
    spread = _NEW_SOURCES_SPREAD if folds[0].study.structure.kind else _TEMPERATURE_SPREAD
    bounds = (-_MOST_SPREADS * spread, _MOST_SPREADS * _TEMPERATURE_SPREAD)

    def loss(log_temperature: float) -> float:
        scaled = [log_softmax(math.exp(log_temperature) * each, 1) for each in mixed]
        own, row_weights = _true_class(scaled, folds)
        return (log_temperature / spread) ** 2 / 2 - float(own @ row_weights)

    return math.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 0.01}).x)


def _fit_offsets(scorer: Scorer, pairs: list[tuple[Fold, Array]]) -> tuple[Array | None, Array]:
    """Return the class offsets that suit the caller's metric, if any do, and each fold's score."""
    probabilities = [(spread_probabilities(fold, odds), fold) for fold, odds in pairs]

    def score(offsets: Array) -> Array:
        return np.array([scorer(each, fold, offsets)[0] for each, fold in probabilities])

    direction = rarity(pairs[0][0])
    best = 0 * direction
    if not scorer(*probabilities[0], best)[1]:
        return None, score(best)
    if direction.any():
        # The curve is rough, so each point is judged together with its neighbours.
        amounts = np.arange(-1, 14) / 8
        curve = np.convolve([score(k * direction).mean() for k in amounts], [1, 2, 1], "valid")
        best = amounts[1 + np.nan_to_num(curve, nan=-np.inf).argmax()] * direction
    scores = score(best)
    # A class moves on its own only for a gain that holds across the folds.
    for unit in np.eye(best.size) if best.size <= _MOST_FREE_OFFSETS and len(pairs) > 2 else ():
        for trial in best + np.multiply.outer(_OFFSET_STEPS, unit):
            found = score(trial)
            gains = found - scores
            if gains.min() > 0 and gains.mean() > 3 * gains.std(ddof=1) / math.sqrt(gains.size):
                best = trial
                scores = found
    return (best if best.any() else None), scores
