"""Turn a candidate's validation scores into a result for each fold, and compare results."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import RANKED_CLASSES, Judged
from svmtree._model.members import Member, TreeMember, judge_rows
from svmtree._model.ranking import Ranking, rank_scores
from svmtree._predict.routine import apply_stages
from svmtree._tuning.folds import Fold
from svmtree._utils.arrays import Array, Matrix


class Scorer(Protocol):
    """The caller's metric."""

    def __call__(self, probabilities: Array, fold: Fold, offsets: Array) -> tuple[float, bool]:
        """Return the score of a fold's validation rows, and whether `offsets` could change it.

        A row's label is the class with the highest sum of log probability and offset.
        """


_TEMPERATURES = np.array([0.5, 1.0, 2.0, 4.0])
_COOLER = np.array([0.1, 0.25])  # Rows of new sources may call for these too.
_IMBALANCED = math.log(1.5)
_MOST_KEPT_ODDS = 1 << 24  # Of one candidate on one fold. With more, nothing is averaged.
_BRIER_CLASSES = 18  # Classes that matter to one row's Brier score.


class FoldResult(NamedTuple):
    """How one candidate did on the validation rows of one fold."""

    score: float  # Accuracy, or the user's score.
    row_scores: Array  # What choices rest on: one for each row, or the user's score again.
    weights: Array
    log_odds: Array | None = None  # Of a full fit, shape (n_rows, n_classes in the fold).
    ranking: Ranking | None = None  # Of a full fit, among the classes in the fold.
    strangeness: Array | None = None  # Of a full fit, on rows of new sources.


class Comparison(NamedTuple):
    """The paired difference between two candidates' selection scores."""

    gain: float
    noise: float  # Its standard error.


def selection_score(results: Sequence[FoldResult]) -> float:
    """Return the weighted mean row score over all folds, or -inf if it is not finite."""
    total = sum(each.row_scores @ each.weights for each in results)
    value = float(total) / (float(sum(each.weights.sum() for each in results)) or np.nan)
    return value if np.isfinite(value) else -np.inf


def compare_results(a: Sequence[FoldResult], b: Sequence[FoldResult]) -> Comparison:
    """Return how much better `a` is than `b` on the same rows."""
    gains = np.concatenate([x.row_scores - y.row_scores for x, y in zip(a, b, strict=True)])
    shares = np.concatenate([each.weights for each in a])
    shares /= shares.sum()
    gain = float(shares @ gains)
    return Comparison(gain, float(np.linalg.norm(shares * (gains - gain))))


class Evaluator(NamedTuple):
    """Scores candidates on a fold's validation rows.

    Without a scorer, selection uses the negative Brier score: a steadier guide than accuracy.
    """

    scorer: Scorer | None = None

    def evaluate_model(self, fold: Fold, member: Member, for_average: bool) -> FoldResult:
        """Return a full fit's result. It holds all log odds only where they are needed and few."""
        X = fold.X[fold.validation.rows]
        few = X.shape[0] * np.count_nonzero(fold.present) <= _MOST_KEPT_ODDS
        needs_odds = self.scorer or (for_average and few)
        if isinstance(member, TreeMember) and not needs_odds:
            result = _evaluate_best_classes(fold, Ensemble((member,), X.shape[1]), X)
        else:
            result = self._evaluate_odds(fold, member, X)
        if not few:
            result = result._replace(log_odds=None)
        # Short texts of a small set may be half unknown as a rule, which is then not strange.
        reads_terms = isinstance(member, TreeMember) and member.reads_terms
        if fold.study.structure.kind or fold.study.has_new_rows or reads_terms:
            result = result._replace(strangeness=apply_stages(member.lay_out_strangeness, X))
        return result

    def _evaluate_odds(self, fold: Fold, member: Member, X: Matrix) -> FoldResult:
        odds, fit = judge_rows(member, X, int(np.count_nonzero(fold.present)))
        calibrated = fold.study.structure.kind is None
        (result,) = self.evaluate_fold(fold, [odds[None]], calibrated)
        return result._replace(log_odds=odds, ranking=rank_odds(fold, odds, None, fit))

    def evaluate_fold(
        self, fold: Fold, batches: Iterable[Array], calibrated: bool
    ) -> list[FoldResult]:
        """Return a result for each candidate. Uncalibrated odds get their best temperature.

        Each batch holds log odds, shape (n_candidates, n_rows, n_classes).
        """
        truth = fold.validation_classes
        weights = fold.validation_costs
        temperatures = np.ones(1) if calibrated else _TEMPERATURES
        if fold.study.structure.kind and not calibrated:
            temperatures = np.append(_COOLER, temperatures)
        batches = list(batches) if self.scorer else batches
        parts = []
        done = 0
        for batch in batches:
            parts.append(_hits_and_briers(batch, truth[done : done + batch.shape[1]], temperatures))
            done += batch.shape[1]
        hits, briers = (np.concatenate(each, -1) for each in zip(*parts, strict=True))
        best = (briers @ weights).argmin(0)
        if self.scorer is None:
            accuracies = hits @ fold.validation.weights / fold.validation.weights.sum()
            return [FoldResult(accuracies[k], -briers[t, k], weights) for k, t in enumerate(best)]
        odds = np.concatenate(list(batches), 1) * temperatures[best][:, None, None]
        return [_apply_scorer(self.scorer, fold, each) for each in odds]


def score_rows(folds: Sequence[Fold], log_odds: Sequence[Array]) -> list[FoldResult]:
    """Return results that go by the Brier score of each fold's log odds, as they are."""
    pairs = zip(folds, log_odds, strict=True)
    return [Evaluator().evaluate_fold(fold, [odds[None]], True)[0] for fold, odds in pairs]


def _evaluate_best_classes(fold: Fold, model: Ensemble, X: Matrix) -> FoldResult:
    """Return a tree's result from each row's best few classes, which it finds directly."""
    truth = fold.validation_classes
    best = model.rank(X, RANKED_CLASSES, 1, np.maximum(truth, 0))
    briers = np.where(truth < 0, 1, 1 - 2 * best.own + np.square(best.probabilities).sum(1))
    accuracy = np.average(best.classes[:, 0] == truth, weights=fold.validation.weights)
    return FoldResult(float(accuracy), -briers, fold.validation_costs, None, best)


def _hits_and_briers(odds: Array, truth: Array, temperatures: Array) -> tuple[Array, Array]:
    """Return hits by candidate and row, and Brier scores by temperature, candidate and row."""
    hits = odds.argmax(2) == truth
    odds = odds - odds.max(2, keepdims=True)
    own = np.where(truth < 0, -np.inf, odds[:, np.arange(truth.size), truth])
    if odds.shape[2] > _BRIER_CLASSES:
        odds = np.partition(odds, -_BRIER_CLASSES, 2)[:, :, -_BRIER_CLASSES:]
    scaled: Array = np.multiply.outer(temperatures, np.maximum(odds, -15).transpose(2, 0, 1))
    powers = np.exp(scaled, dtype=np.float32)
    totals = powers.sum(1)
    true = np.exp(np.multiply.outer(temperatures, own)) / totals
    briers = 1 - 2 * true + np.square(powers).sum(1) / np.square(totals)
    # A row whose class the fold lacks would merely reward the vaguest candidate.
    return hits, np.where(truth < 0, 1, briers)


def spread_probabilities(fold: Fold, odds: Array) -> Array:
    """Return the probabilities of all classes. Those that the fold lacks get zero."""
    probabilities = np.zeros((len(odds), fold.present.size))
    probabilities[:, fold.present] = softmax(odds, 1)
    return probabilities


def rank_odds(fold: Fold, odds: Array, offsets: Array | None, fit: Array) -> Ranking:
    """Return the ranking of a fold's validation rows, from their log odds."""
    scores = odds if offsets is None else odds + offsets[fold.present]
    return rank_scores(
        scores, softmax(odds, 1), RANKED_CLASSES, np.maximum(fold.validation_classes, 0), fit
    )


def judge_fold(fold: Fold, ranking: Ranking, strangeness: Array | None) -> Judged:
    """Return a fold's answers, with classes numbered as in the whole data."""
    classes = np.flatnonzero(fold.present)
    truth = fold.validation_classes
    return Judged(
        ranking._replace(classes=classes[ranking.classes]),
        np.where(truth < 0, -1, classes[truth]),
        fold.validation.weights,
        np.zeros(truth.size) if strangeness is None else strangeness,
        np.zeros(truth.size),
        fold.mark_copies(),
    )


def judge_results(folds: list[Fold], results: list[FoldResult]) -> list[Judged]:
    """Return one candidate's answers on each fold, or none if it was only screened."""
    return [
        judge_fold(fold, result.ranking, result.strangeness)
        for fold, result in zip(folds, results, strict=True)
        if result.ranking
    ]


def rarity(fold: Fold) -> Array:
    """Return minus the log of each class's share: the offsets that make all equally likely."""
    data = fold.study.data
    totals = np.bincount(data.codes, data.weights) * data.class_factors
    return np.log(totals.max() / totals)


def _apply_scorer(scorer: Scorer, fold: Fold, odds: Array) -> FoldResult:
    """Return the user's score of one candidate, under the best of a few rough offsets."""
    probabilities = spread_probabilities(fold, odds)
    offsets = rarity(fold)
    score, movable = scorer(probabilities, fold, 0 * offsets)
    if movable and offsets.max() > _IMBALANCED:
        score = max(score, *(scorer(probabilities, fold, k * offsets)[0] for k in (0.5, 1)))
    return scored_result(score)


def scored_result(score: float) -> FoldResult:
    """Return the result of the user's score. A fold that it cannot judge has no say."""
    is_known = not math.isnan(score)
    return FoldResult(score, np.array([score if is_known else 0]), np.array([float(is_known)]))
