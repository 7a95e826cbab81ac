"""Fit candidates on folds, and judge by a quick trial whether a dear one is worth fitting."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from svmtree._features.scaler import inverse_spread
from svmtree._training.fitting import FittedTree
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.evaluation import Evaluator, FoldResult
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.representations.base import Trial
from svmtree._tuning.rounds import Round
from svmtree._utils.arrays import Array, segment_ids, take_evenly
from svmtree._utils.workers import Workers

_TRIAL_WEIGHT = 0.3  # Of the trial's probabilities, beside the members'.
_LEAST_GAIN = 0.012  # Of the Brier score. Less is not worth a dear member's time.
_BEYOND_NOISE = 2.0  # Standard errors. A win by chance costs as much time as a true one.
_NEIGHBOURS = 8
_ASKED_ROWS = 500
_KNOWN_ROWS = 4000


def try_candidates(
    candidates: Sequence[Candidate],
    folds: Sequence[Fold],
    evaluator: Evaluator,
    workers: Workers,
    needs_odds: bool = True,
) -> dict[Candidate, tuple[list[Trial], list[FoldResult]]]:
    """Return each candidate's fit and result on each fold. With `needs_odds`, for an average."""
    if not candidates:
        return {}
    views = {c: [REPRESENTATIONS[c.metric].view(f, workers) for f in folds] for c in candidates}

    def evaluate(candidate: Candidate, k: int) -> tuple[FittedTree, FoldResult]:
        fold = views[candidate][k]
        fitted = REPRESENTATIONS[candidate.metric].fit_member(fold, candidate, workers)
        return fitted, evaluator.evaluate_model(fold, fitted.member, needs_odds)

    tasks = itertools.product(views, range(len(folds)))
    found = iter(workers.spread(evaluate, *zip(*tasks, strict=True)))
    tried = {}
    for candidate, own in views.items():
        fits, results = zip(*itertools.islice(found, len(folds)), strict=True)
        tried[candidate] = list(map(Trial, own, fits)), list(results)
    return tried


def ask_neighbours(fold: Fold) -> tuple[Array, Array]:
    """Return some places among the validation rows, and the classes' shares around those rows."""
    known = take_evenly(np.arange(fold.training.rows.size), _KNOWN_ROWS)
    places = take_evenly(np.arange(fold.validation.rows.size), _ASKED_ROWS)
    X = fold.X[fold.training.rows[known]]
    centre = X.mean(0)
    scale = inverse_spread(X.std(0))
    X = (X - centre) * scale
    asked = (fold.X[fold.validation.rows[places]] - centre) * scale
    distances = np.square(X).sum(1) / 2 - asked @ X.T
    nearest = known[distances.argpartition(_NEIGHBOURS, 1)[:, :_NEIGHBOURS]]
    classes = segment_ids(fold.training.class_offsets)
    return places, np.eye(classes[-1] + 1)[classes[nearest]].mean(1)


def adds_to_members(tried: Round, places: Array, probabilities: Array) -> bool:
    """Whether `probabilities` for some of the first fold's rows clearly lower the Brier score."""
    all_odds = (results[0].log_odds for results in tried.results.values())
    options = [softmax(odds[places], 1) for odds in all_odds if odds is not None]
    if not options:
        return False
    options.append(np.mean(options, 0))
    truth = tried.folds[0].validation_classes[places, None] == np.arange(probabilities.shape[1])
    alone = min(options, key=lambda p: np.square(p - truth).sum())
    errors = np.square(alone - truth).sum(1)
    gains = errors - np.square(alone + _TRIAL_WEIGHT * (probabilities - alone) - truth).sum(1)
    noise = gains.std() / np.sqrt(gains.size)
    return bool(gains.mean() > max(_BEYOND_NOISE * noise, _LEAST_GAIN * errors.mean()))
