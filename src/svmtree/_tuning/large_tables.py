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
from svmtree._training.validation.folds import USUAL_FOLDS, Split, hardest_splits, shuffled_splits
from svmtree._tuning.averaging import Average, fit_average
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.evaluation import Evaluator, FoldResult
from svmtree._tuning.folds import Fold, make_folds, mix_folds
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
_FOLDS_OF_SOURCES = 2  # Each costs a whole fit.
_TRIAL_WEIGHT = 0.3  # Of the cells, in the trial's average.
_LEAST_GAIN = 0.012  # Of the boosted nodes' Brier score. Less is not worth the cells' time.
_BEYOND_NOISE = 2.0  # Standard errors. A win by chance costs as much time as a true one.


class LargeFit(NamedTuple):
    average: Average
    fits: list[FittedTree]  # One or more of each candidate in the average.
    weights: list[float]  # Of each fit.
    rounds: list[Round]


def is_large_table(whole: Fold) -> bool:
    """Whether the rows are many, and a table's or a dense matrix's."""
    return suits_boosting(whole, _FROM_ROWS, _UP_TO_CLASSES)


def fit_large_table(
    whole: Fold, evaluator: Evaluator, workers: Workers, progress: Progress
) -> LargeFit | None:
    """Return the fitted average, or None if no fold can be made.

    Independent rows are split once or twice, and the members of those folds are the model. Rows
    with a structure are fitted again in full, since their folds lack sources or the latest time.
    """
    folds = workers.map(partial(_with_class_scores, workers), _make_folds(whole))
    if not folds:
        return None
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
    if fit_again:
        whole = _with_class_scores(workers, whole)
        fits = {candidate: [fit(candidate, whole)] for candidate in average.weights}
    return LargeFit(
        average,
        [fitted for candidate in average.weights for fitted in fits[candidate]],
        [weight for candidate, weight in average.weights.items() for _ in fits[candidate]],
        [current, Round("average", folds, {boosted: results})],
    )


def _make_folds(whole: Fold) -> list[Fold]:
    """All folds share the whole table's encoding, which takes nothing from the labels."""
    study = whole.study._replace(recode=None)
    structure = study.structure
    n_rows = whole.training.rows.size
    count = round(1 / min(_VALIDATION_SHARE, _ENOUGH_VALIDATION_ROWS / n_rows))
    twice = structure.kind is None and n_rows <= _TWICE_UP_TO_ROWS
    wanted = itertools.islice(shuffled_splits(whole.training, structure, count), 1 + twice)
    shuffled = [_keep_classes(whole, split) for split in wanted]
    if structure.kind is None:
        return list(make_folds(study, shuffled))
    splits = hardest_splits(whole.training, structure, study.data, USUAL_FOLDS)
    new = list(itertools.islice(make_folds(study, splits), _FOLDS_OF_SOURCES))
    known = list(make_folds(study, shuffled, of_known_sources=True))
    return mix_folds(new + known, n_rows, _ENOUGH_VALIDATION_ROWS)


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
