"""A large table gets no search, but boosted nodes, and cells if a trial favours them."""

import itertools
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from svmtree._training.boosted_nodes import BOOSTED
from svmtree._training.config import Progress
from svmtree._training.features.cross_fitting import add_class_scores
from svmtree._training.fitting import FittedTree
from svmtree._training.validation.folds import Split, shuffled_splits
from svmtree._tuning.averaging import Average, fit_average
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.evaluation import Evaluator, FoldResult
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.representations.boosted import BoostedNodes, suits_boosting
from svmtree._tuning.representations.warp_in_cells import WarpInCells
from svmtree._tuning.rounds import Round
from svmtree._utils.arrays import Array
from svmtree._utils.workers import Workers

_FROM_ROWS = 20_000  # Below, the search and an exact fit take seconds, and may do better.
_UP_TO_CLASSES = 200  # Beyond, categories get no class scores.
_VALIDATION_SHARE = 0.1
_ENOUGH_VALIDATION_ROWS = 10_000
# Two fits on different nine tenths use every row, and their mean beats one fit on all rows. Beyond
# this size, so few rows are held out that the second is not worth its time.
_TWICE_UP_TO_ROWS = 200_000
_BOOSTED_PROGRESS = 0.8  # Their usual share of the time.
_TRIAL_WEIGHT = 0.3  # Of the cells, in the trial's average.
_LEAST_GAIN = 0.012  # Of the boosted nodes' Brier score. Less is not worth the cells' time.
_BEYOND_NOISE = 2.0  # Standard errors. A win by chance costs as much time as a true one.


class LargeFit(NamedTuple):
    average: Average
    rounds: list[Round]
    fits: list[FittedTree]  # One or more of each candidate in the average.
    weights: list[float]  # Of each fit.


def is_large_table(whole: Fold) -> bool:
    """Whether the rows are many, and a table's or a dense matrix's."""
    return suits_boosting(whole, _FROM_ROWS, _UP_TO_CLASSES)


def fit_large_table(
    whole: Fold,
    folds: list[Fold],
    evaluator: Evaluator,
    workers: Workers,
    progress: Progress,
    is_wanted: Callable[[Average], bool],
) -> LargeFit | None:
    """Return the fitted average, if it `is_wanted`.

    The members of shuffled folds are the model. Those of hard folds are fitted again in full, since
    they lack sources or the latest time.
    """
    folds = workers.map(partial(_with_class_scores, workers), folds)
    fit_again = bool(whole.study.structure.kind) or not all(f.present.all() for f in folds)
    boosted = BoostedNodes().first_candidate(BOOSTED)
    cells = WarpInCells().first_candidate()
    share = 1 / (len(folds) + fit_again)
    steps = {
        boosted: progress.part(_BOOSTED_PROGRESS * share),
        cells: progress.part((1 - _BOOSTED_PROGRESS) * share),
    }
    current = Round("final", folds)
    fits: dict[Candidate, list[FittedTree]] = {}

    def fit(candidate: Candidate, fold: Fold) -> FittedTree:
        representation = REPRESENTATIONS[candidate.metric]
        return representation.fit_member(fold, candidate, workers, steps[candidate])

    def validate(candidate: Candidate, fold: Fold) -> tuple[FittedTree, FoldResult]:
        fitted = fit(candidate, fold)
        return fitted, evaluator.evaluate_model(fold, fitted.member, for_average=True)

    def add(candidate: Candidate) -> None:
        found = workers.map(partial(validate, candidate), folds)
        fits[candidate] = [fitted for fitted, _ in found]
        current.results[candidate] = [result for _, result in found]

    # The trial runs on the threads that the largest nodes would leave idle.
    tasks: list[Callable[[], Any]] = [
        partial(add, boosted),
        partial(WarpInCells().try_few, folds[0], workers),
    ]
    _, trial = workers.map(operator.call, tasks)
    if _trial_gains(folds[0], current.results[boosted][0], *trial):
        add(cells)
    average, results = fit_average(current, evaluator)
    current.weights = average.weights
    if not is_wanted(average):
        return None
    if fit_again:
        whole = _with_class_scores(workers, whole)
        fits = {candidate: [fit(candidate, whole)] for candidate in average.weights}
    return LargeFit(
        average,
        [current, Round("average", folds, {boosted: results})],
        [fitted for candidate in average.weights for fitted in fits[candidate]],
        [weight for candidate, weight in average.weights.items() for _ in fits[candidate]],
    )


def split_large_table(whole: Fold) -> list[Split]:
    """Return one or two shuffled folds, which each hold out a tenth at most."""
    n_rows = whole.training.rows.size
    count = round(1 / min(_VALIDATION_SHARE, _ENOUGH_VALIDATION_ROWS / n_rows))
    splits = shuffled_splits(whole.training, whole.study.structure, count)
    wanted = itertools.islice(splits, 2 if n_rows <= _TWICE_UP_TO_ROWS else 1)
    return [_keep_classes(whole, split) for split in wanted]


def _with_class_scores(workers: Workers, fold: Fold) -> Fold:
    scores = add_class_scores(fold.training, fold.study.spans, workers, for_trees=True)
    return replace(fold, class_scores=scores)


def _keep_classes(whole: Fold, split: Split) -> Split:
    """Return the split with the classes that lie wholly among its validation rows moved back."""
    codes = whole.study.data.codes
    lacking = (np.bincount(codes, split.training) == 0)[codes]
    return Split(split.training + split.validation * lacking, split.validation * ~lacking)


def _trial_gains(fold: Fold, boosted: FoldResult, places: Array, in_cells: Array) -> bool:
    """Whether a share of the cells' probabilities clearly lowers the Brier score at `places`."""
    if boosted.log_odds is None:
        return False
    alone = softmax(boosted.log_odds[places], 1)
    mixed = alone + _TRIAL_WEIGHT * (in_cells - alone)
    truth = fold.validation_classes[places, None] == np.arange(alone.shape[1])
    errors = np.square(alone - truth).sum(1)
    gains = errors - np.square(mixed - truth).sum(1)
    noise = gains.std() / np.sqrt(gains.size)
    return bool(gains.mean() > max(_BEYOND_NOISE * noise, _LEAST_GAIN * errors.mean()))
