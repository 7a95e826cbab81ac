"""The one function that fits members on given folds. The main and the cautious model call it."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from svmtree._kernels.base import KINDS
from svmtree._model.members import Member
from svmtree._solvers.learner import ignore_progress
from svmtree._training.fitting import TOO_LARGE_TO_GATHER, FittedTree
from svmtree._training.kernel_data import guess_gamma
from svmtree._tuning.averaging import Average
from svmtree._tuning.candidates import Candidate, Family
from svmtree._tuning.contest import GREAT_EFFORT, USUAL_EFFORT, Grid
from svmtree._tuning.evaluation import Evaluator
from svmtree._tuning.final_fit import FinalFit, Sizing
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.representations.base import Entry, Wishes
from svmtree._tuning.rounds import Round
from svmtree._tuning.search import Search
from svmtree._tuning.settings import Job
from svmtree._utils.arrays import mean_row_length
from svmtree._utils.workers import OutOfTime, Workers

_SEARCH_SHARE = 0.6  # Of a time budget. The rest is for fitting the winner.
_GREAT_EFFORT_COSTS = 10  # The budget, in usual searches, from which a longer search is tried.
_SEARCH_PROGRESS = 0.85  # The search's usual share of a fit's time.
_MIDDLING_C = 4.0  # The commonest winner.
_GUESS_ROWS = 1000  # Enough for a median distance.


class Fitted(NamedTuple):
    """An average, with the fits that there was time for."""

    average: Average
    rounds: list[Round]
    fits: list[FittedTree]
    weights: list[float]  # Of each fit that was meant to be made.
    n_rows: int  # Distinct ones.
    n_fitted_rows: int

    @property
    def is_complete(self) -> bool:
        return len(self.fits) == len(self.weights)

    def list_members(self, whole: Fold) -> tuple[Member, ...]:
        """Return the weighted members, each behind the step that gave `whole` its features."""
        weights = self.weights[: len(self.fits)]
        pairs = zip(self.fits, weights, strict=True)
        members = [fit.member.weighted(weight / sum(weights)) for fit, weight in pairs]
        omission = whole.study.omission
        return tuple(member.behind(omission) if omission else member for member in members)


def fit_members(
    whole: Fold,
    folds: Iterable[Fold],
    job: Job,
    is_wanted: Callable[[Average], bool] = lambda _: True,
    brier: float = 1.0,
) -> Fitted | None:
    """Choose an average on `folds` and, if it `is_wanted`, fit it on all rows.

    `brier` is the best score so far on rows of the known sources, which tells an exact fit's cost.
    """
    sizing = _measure_size(whole, job)
    grid = _make_grid(job, whole)
    has_kernels = any(family.kernel != "linear" for family in grid.families)
    if sizing.in_parts and has_kernels and job.settings.n_landmarks is None:
        raise ValueError(TOO_LARGE_TO_GATHER)
    settings = job.settings
    search = Search(grid, Evaluator(settings.scorer), sizing, settings.cv is not None, brier)
    _run_search(search, folds, job)
    average = search.choice() or _guess_average(search.sized(_guess_candidate(whole, grid)), grid)
    if not is_wanted(average):
        return None
    progress = job.progress.part((1 - _SEARCH_PROGRESS) / len(average.weights))
    final = FinalFit(job.make_workers, job.deadline, progress, search.trials)
    fits, n_fitted_rows = final.fit_all(list(average.weights), whole, job.sample)
    weights = list(average.weights.values())
    return Fitted(average, search.rounds, fits, weights, sizing.n_rows, n_fitted_rows)


def _find_time(job: Job, share: float) -> float:
    """Return when that share of the time that is left will have passed."""
    now = time.monotonic()
    return now + share * (job.deadline - now)


def _run_search(search: Search, folds: Iterable[Fold], job: Job) -> None:
    started = time.monotonic()
    with (
        job.progress.phase("tuning", _SEARCH_PROGRESS) as report,
        contextlib.suppress(OutOfTime),
        job.make_workers(_find_time(job, _SEARCH_SHARE)) as workers,
    ):
        remaining = iter(folds)
        search.run(remaining, USUAL_EFFORT, workers, report)
        if started + _GREAT_EFFORT_COSTS * (time.monotonic() - started) < job.deadline < math.inf:
            search.run(remaining, GREAT_EFFORT, workers, ignore_progress)


def _measure_size(whole: Fold, job: Job) -> Sizing:
    wish = job.settings.n_landmarks
    row_length = mean_row_length(whole.X)
    if job.sample is None:
        return Sizing(wish, whole.training.rows.size, row_length, in_parts=False)
    n_rows = int(job.sample.class_sizes.sum())
    return Sizing(wish, n_rows, row_length, in_parts=not job.sample.is_everything)


def _make_grid(job: Job, whole: Fold) -> Grid:
    """Return the settings to search: those that were given, or else what suits the data."""
    settings = job.settings
    fixed = settings.metrics, settings.kernels, settings.gammas, settings.Cs, settings.node_kernels
    is_open = not any(fixed) and settings.n_landmarks == "auto" and job.sample is None
    has_gamma = settings.gammas is not None
    wishes = Wishes(
        settings.metrics, settings.kernels, has_gamma, bool(settings.time_budget), is_open
    )
    names = list(REPRESENTATIONS)
    if settings.metrics:
        unasked = [name for name in names if not REPRESENTATIONS[name].can_be_asked_for]
        names = settings.metrics + unasked
    families = []
    for name in names:
        representation = REPRESENTATIONS[name]
        own = [kernel for kernel in settings.kernels or () if kernel in representation.kernels]
        if own or not settings.kernels:
            kernels = representation.list_kernels(whole, wishes._replace(kernels=own or None))
            families += [Family(name, kernel) for kernel in kernels]
    return Grid(families, settings.gammas, settings.Cs, settings.node_kernels, is_open)


def _guess_average(leader: Candidate, grid: Grid) -> Average:
    """Return the leader beside the members that are known to do well without validation."""
    weights = {leader: 1.0}
    for name, kernel in grid.families:
        representation = REPRESENTATIONS[name]
        if representation.prior_weight:
            weights[representation.first_candidate(kernel)] = representation.prior_weight
    return Average(weights)


def _guess_candidate(whole: Fold, grid: Grid) -> Candidate:
    """Return middling settings from the grid, for when no candidate could be validated."""
    metric, kernel = grid.families[0]
    C = float(np.median(grid.Cs or [_MIDDLING_C]))
    if REPRESENTATIONS[metric].entry in (Entry.CHEAP, Entry.DIRECT):
        return REPRESENTATIONS[metric].first_candidate(kernel)
    if kernel == "linear":
        return Candidate(metric, kernel, None, C)
    if grid.gammas:
        return Candidate(metric, kernel, float(np.median(grid.gammas)), C)
    representation = REPRESENTATIONS[metric]
    sample = representation.view(whole, Workers()).subsample(_GUESS_ROWS)
    _, rows = sample.represent(representation, Workers())
    return Candidate(metric, kernel, float(guess_gamma(KINDS.index(kernel), rows)), C)
