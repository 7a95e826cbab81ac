"""Combine the finalists from their out-of-fold predictions: weights, a temperature, and offsets."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax

from svmtree._model.held_out import Judged
from svmtree._model.ranking import Ranking
from svmtree._training.boosted_nodes import BOOSTED
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.evaluation import (
    Evaluator,
    FoldResult,
    Scorer,
    judge_fold,
    judge_results,
    rank_odds,
    rarity,
    scored_result,
    selection_score,
    spread_probabilities,
)
from svmtree._tuning.folds import Fold, Study
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.rounds import Round
from svmtree._tuning.trials import try_candidates
from svmtree._utils.arrays import Array
from svmtree._utils.workers import Workers

_LEAST_WEIGHT = 0.15  # A member with less is not worth its time at prediction.
_BOOSTED_LEAD_FROM_ROWS = 20_000
_PRIOR_ROWS = 2.0  # Each member is credited with this many rows, which pulls the weights even.
_HARD_PRIOR_SHARE = 0.02  # Of the rows of hard folds, likewise.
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
    log_odds: Sequence[Array] = ()  # Behind those answers, before priors and offsets.
    scores: Sequence[float] = ()  # Of each fold, where there are too many log odds to keep.

    @property
    def leader(self) -> Candidate:
        return next(iter(self.weights))

    def at_temperature(self, temperature: float) -> "Average":
        """Return it with other log odds. Only `mix_averages` makes answers of them."""
        log_odds = [temperature / self.temperature * odds for odds in self.log_odds]
        return self._replace(temperature=temperature, log_odds=log_odds)

    def first_folds(self, count: int) -> "Average":
        return self._replace(
            folds=self.folds[:count], judged=self.judged[:count], log_odds=self.log_odds[:count]
        )


def fit_average(final: Round, evaluator: Evaluator) -> tuple[Average, list[FoldResult]]:
    """Return the best combination of a round of full fits, and its result on each fold."""
    leader = _choose_leader(final)
    logs = _list_logs(final)
    options = [Average({leader: 1.0})]
    if leader not in logs:
        return _judge_leader(options[0], final), final.results[leader]
    is_hard = final.folds[0].study.structure.kind is not None
    if len(logs) > 1 or is_hard:
        weights = _fit_weights(logs, leader, final.folds)
        spread = _NEW_SOURCES_SPREAD if is_hard else _TEMPERATURE_SPREAD
        temperature = _fit_temperature(_mix(logs, weights), final.folds, spread)
        # A lone candidate under a caller's own metric may beat the average, which goes by log loss.
        options = [Average(weights, temperature), *options[: bool(evaluator.scorer)]]
    tried = []
    for option in options:
        odds = [option.temperature * each for each in _mix(logs, option.weights)]
        pairs = list(zip(final.folds, odds, strict=True))
        if evaluator.scorer:
            offsets, scores = _fit_offsets(evaluator.scorer, pairs)
            results = list(map(scored_result, scores))
            tried.append((option._replace(offsets=offsets), results))
        else:
            tried.append(
                (option, [evaluator.evaluate_fold(f, [o[None]], True)[0] for f, o in pairs])
            )
    best, results = max(tried, key=lambda each: selection_score(each[1]))
    return _judge_average(best, logs, final), results


def _choose_leader(final: Round) -> Candidate:
    """A large table is led by its boosted nodes, which are nearly always its best tree."""
    boosted = [candidate for candidate in final.leaders() if candidate.kernel == BOOSTED]
    n_rows = final.folds[0].X.shape[0]
    is_large = n_rows >= _BOOSTED_LEAD_FROM_ROWS and final.winner().gamma is None
    return boosted[0] if boosted and is_large else final.winner()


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


def validate_average(
    average: Average, folds: list[Fold], evaluator: Evaluator, workers: Workers
) -> Average:
    """Return the average with its answers on other folds, on which its members are fitted again."""
    for name in dict.fromkeys(candidate.metric for candidate in average.weights):
        REPRESENTATIONS[name].prepare(folds, workers)
    tried = try_candidates(list(average.weights), folds, evaluator, workers)
    results = {candidate: own for candidate, (_, own) in tried.items()}
    final = Round("final", folds, results)
    logs = _list_logs(final)
    if logs.keys() == results.keys():
        return _judge_average(average, logs, final)
    return _judge_leader(average, final)


def shift_average(average: Average, offsets: Array) -> Average:
    """Return the average that answers under other offsets, if its log odds were kept."""
    if not average.log_odds:
        return average
    judged = [
        _judge_odds(fold, odds, offsets, old.ranking.fit, old.strangeness)
        for fold, odds, old in zip(average.folds, average.log_odds, average.judged, strict=True)
    ]
    return average._replace(offsets=offsets, judged=judged)


def cool_average(average: Average) -> Average:
    """Return the average at the temperature that suits its folds of new rows."""
    plain = [odds / average.temperature for odds in average.log_odds]
    return average.at_temperature(_fit_temperature(plain, average.folds, _NEW_SOURCES_SPREAD))


def mix_averages(main: Average, other: Average, shares: list[Array]) -> Average:
    """Return `main` with the answers in which `other` has a share of each row of each fold."""
    log_odds = []
    judged = []
    for k, share in enumerate(shares):
        own, others = (softmax(each.log_odds[k], 1) for each in (main, other))
        mixed = own + share[:, None] * (others - own)
        log_odds.append(np.log(np.maximum(mixed, 1e-300)))
        own_fit, other_fit = (each.judged[k].ranking.fit for each in (main, other))
        fit = (1 - share) * own_fit + share * other_fit
        strangeness = main.judged[k].strangeness
        judged.append(_judge_odds(main.folds[k], log_odds[k], main.offsets, fit, strangeness))
    return main._replace(log_odds=log_odds, judged=judged)


def _list_logs(final: Round) -> dict[Candidate, list[Array]]:
    """Return the log probabilities on each fold, of the candidates that kept them."""
    return {
        candidate: [log_softmax(result.log_odds, 1) for result in results]
        for candidate, results in final.results.items()
        if all(result.log_odds is not None for result in results)
    }


def _judge_leader(average: Average, final: Round) -> Average:
    results = final.results[average.leader]
    judged = judge_results(final.folds, results)
    scores = [result.score for result in results]
    return average._replace(folds=final.folds, judged=judged, log_odds=(), scores=scores)


def _judge_average(average: Average, logs: dict[Candidate, list[Array]], final: Round) -> Average:
    log_odds = [average.temperature * mixed for mixed in _mix(logs, average.weights)]
    judged = []
    for k, odds in enumerate(log_odds):
        results = [final.results[member][k] for member in average.weights]
        fits = [cast(Ranking, result.ranking).fit for result in results]
        fit = np.dot(list(average.weights.values()), fits)
        measured = [result.strangeness for result in results if result.strangeness is not None]
        strangeness = np.max(measured, 0) if measured else None
        judged.append(_judge_odds(final.folds[k], odds, average.offsets, fit, strangeness))
    return average._replace(folds=final.folds, judged=judged, log_odds=log_odds)


def _judge_odds(
    fold: Fold, odds: Array, offsets: Array | None, fit: Array, strangeness: Array | None
) -> Judged:
    priors = favour_bare_titles(fold.study)
    if priors is not None:
        odds = odds + priors[fold.present]
    return judge_fold(fold, rank_odds(fold, odds, offsets, fit), strangeness)


def _mix(logs: dict[Candidate, list[Array]], weights: dict[Candidate, float]) -> list[Array]:
    """Return the logarithm of the weighted mean probability, for each fold."""
    shares = np.array(list(weights.values()))[:, None, None]
    by_fold = zip(*(logs[candidate] for candidate in weights), strict=True)
    return [logsumexp(np.array(each), 0, shares) for each in by_fold]


def _true_class(values: list[Array], folds: Sequence[Fold]) -> tuple[Array, Array]:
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
    prior = _PRIOR_ROWS
    if folds[0].study.structure.kind:  # Rows of one source err together, and so show little.
        prior += _HARD_PRIOR_SHARE * row_weights[0].size
    for _ in range(300):
        credit = chances * weights[:, None]
        weights = credit / credit.sum(0) @ row_weights[0] + prior
        weights /= weights.sum()
    kept = {
        c: w
        for c, w in zip(members, weights.tolist(), strict=True)
        if w >= _LEAST_WEIGHT or c == leader
    }
    return {candidate: weight / sum(kept.values()) for candidate, weight in kept.items()}


def _fit_temperature(mixed: Sequence[Array], folds: Sequence[Fold], spread: float) -> float:
    """A mean of probabilities is too shy, and a tree on a learned metric too sure.

    On new sources, trees that were calibrated on known ones may be far too sure.
    """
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
