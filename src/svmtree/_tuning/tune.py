"""From labelled rows to an average of trees: make folds, search, and fit the best on all rows."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svmtree._kernels.base import KINDS
from svmtree._model.background import Background
from svmtree._model.ensemble import Ensemble
from svmtree._solvers.learner import ignore_progress
from svmtree._training.config import FitConfig, Progress
from svmtree._training.fitting import TOO_LARGE_TO_GATHER, FittedTree
from svmtree._training.kernel_data import guess_gamma
from svmtree._training.labelled import LabelledData
from svmtree._training.large.partitioned import Partitioned
from svmtree._training.large.sampling import Sample, draw_sample
from svmtree._training.splits.hierarchy import Grouping
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.copies import remember_rows
from svmtree._training.validation.folds import (
    USUAL_FOLDS,
    given_splits,
    hardest_splits,
    shuffled_splits,
)
from svmtree._training.validation.structure import arrange_rows
from svmtree._tuning.assessment import assess_average
from svmtree._tuning.averaging import Average, favour_bare_titles
from svmtree._tuning.candidates import Candidate, Family
from svmtree._tuning.evaluation import Evaluator, Scorer
from svmtree._tuning.final_fit import FinalFit, Sizing
from svmtree._tuning.folds import Fold, Study, Validation, make_folds
from svmtree._tuning.large_tables import LargeFit, fit_large_table, is_large_table
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.representations.base import Entry, Wishes
from svmtree._tuning.rounds import results_table
from svmtree._tuning.search import GREAT_EFFORT, USUAL_EFFORT, Grid, Search
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, InputData, Matrix, mean_row_length
from svmtree._utils.workers import OutOfTime, Workers, WorkersFactory

_SEARCH_SHARE = 0.6  # Of a time budget. The rest is for fitting the winner.
_LARGE_SHARE = 0.8  # Of a time budget, for a large table's usual fit.
_GREAT_EFFORT_COSTS = 10  # The budget, in usual searches, from which a longer search is tried.
_SEARCH_PROGRESS = 0.85  # The search's usual share of a fit's time.
_MIDDLING_C = 4.0  # The commonest winner.
_GUESS_ROWS = 1000  # Enough for a median distance.


class TuningData(NamedTuple):
    """The rows to tune on, with what is known about them."""

    labelled: LabelledData
    groups: InputData = None
    clues: Clues = Clues()
    # Gives all rows, in an encoding that is learned from those that have one of the given weights.
    recode: Callable[[Array], Matrix] | None = None


class TuningSettings(NamedTuple):
    """`SDTClassifierCV`'s parameters, checked. None leaves a choice to the search."""

    metrics: list[str] | None
    kernels: list[str] | None
    gammas: list[float] | None
    Cs: list[float] | None
    node_kernels: bool
    n_landmarks: int | str | None
    cv: int | Iterable[tuple[Array, Array]] | None  # A number of folds, or the folds' rows.
    scorer: Scorer | None
    ranks_rows: bool  # Whether the scorer looks beyond the most probable class.
    time_budget: float | None
    split: str
    decision: str
    hierarchy: Any
    seed: int


class Tuned(NamedTuple):
    """The model, and the facts of its fit."""

    ensemble: Ensemble
    fits: list[FittedTree]  # Of each member.
    leader: Candidate
    results: Content  # As in `cv_results_`.
    best_index: int  # The leader's row there, or -1 if nothing was validated.
    n_rows: int  # Distinct ones.
    n_fitted_rows: int  # Those that there was time for.


def tune(
    data: TuningData, settings: TuningSettings, make_workers: WorkersFactory, progress: Progress
) -> Tuned:
    """Return the best average that can be found and fitted in time."""
    started = time.monotonic()
    budget = settings.time_budget or math.inf
    whole, sample = _choose_rows(data, settings, make_workers)
    if sample is None and _leaves_all_open(settings) and is_large_table(whole):
        deadline = started + _LARGE_SHARE * budget
        with contextlib.suppress(OutOfTime), make_workers(deadline) as workers:
            large = fit_large_table(whole, Evaluator(settings.scorer), workers, progress)
            if large:
                return _sum_up_large_table(large, whole)
        # The search below can stop at any time, so it gets whatever is left.
        budget -= time.monotonic() - started
        started = time.monotonic()
    sizing = _measure_size(settings, whole, sample)
    grid = _make_grid(settings, whole)
    has_kernels = any(family.kernel != "linear" for family in grid.families)
    if sizing.in_parts and has_kernels and settings.n_landmarks is None:
        raise ValueError(TOO_LARGE_TO_GATHER)

    search = Search(grid, Evaluator(settings.scorer), sizing, all_folds=settings.cv is not None)
    with (
        progress.phase("tuning", _SEARCH_PROGRESS) as report,
        contextlib.suppress(OutOfTime),
        make_workers(started + _SEARCH_SHARE * budget) as workers,
    ):
        folds = _make_folds(whole, settings)
        search.run(folds, USUAL_EFFORT, workers, report)
        if _GREAT_EFFORT_COSTS * (time.monotonic() - started) < budget < math.inf:
            search.run(folds, GREAT_EFFORT, workers, ignore_progress)
    choice = search.choice()
    results, best_index = results_table(search.rounds, choice.leader if choice else None)
    average = choice or _guess_average(search.sized(_guess_candidate(whole, grid)), grid)

    own_progress = progress.part((1 - _SEARCH_PROGRESS) / len(average.weights))
    final = FinalFit(make_workers, started + budget, own_progress)
    fits, n_fitted_rows = final.fit_all(list(average.weights), whole, sample)
    weights = list(average.weights.values())
    ensemble = _join_members(fits, weights, average, whole, n_fitted_rows >= sizing.n_rows)
    return Tuned(ensemble, fits, average.leader, results, best_index, sizing.n_rows, n_fitted_rows)


def _leaves_all_open(settings: TuningSettings) -> bool:
    """Whether the caller has asked for nothing that only the search can give."""
    fixed = (
        settings.metrics,
        settings.kernels,
        settings.gammas,
        settings.Cs,
        settings.node_kernels,
    )
    return not any(fixed) and settings.n_landmarks == "auto" and isinstance(settings.cv, int | None)


def _sum_up_large_table(large: LargeFit, whole: Fold) -> Tuned:
    leader = large.average.leader
    results, best_index = results_table(large.rounds, leader)
    ensemble = _join_members(large.fits, large.weights, large.average, whole, on_all_rows=True)
    n_rows = whole.training.rows.size
    return Tuned(ensemble, large.fits, leader, results, best_index, n_rows, n_rows)


def _choose_rows(
    data: TuningData, settings: TuningSettings, make_workers: WorkersFactory
) -> tuple[Fold, Sample | None]:
    """Return the rows to search on as one fold, and for a Dask collection their `Sample`."""
    if not isinstance(data.labelled.X, Partitioned):
        return _make_whole_fold(data, settings, look=settings.cv is None), None
    if data.groups is not None or not isinstance(settings.cv, int | None):
        raise ValueError(
            "A Dask collection is tuned on a sample, so it takes no groups and only a number as cv."
        )
    with make_workers() as workers:
        sample = draw_sample(data.labelled, settings.seed, workers)
    whole = _make_whole_fold(TuningData(sample.alone), settings, look=False)
    return whole, sample.in_units_of(whole.study.structure.copies.unit_weight)


def _make_whole_fold(data: TuningData, settings: TuningSettings, look: bool) -> Fold:
    """Return a fold that trains on all rows. With `look`, their structure is sought."""
    rows = arrange_rows(data.labelled, data.clues, settings.seed, data.groups, look)
    config = FitConfig(
        1.0,
        Grouping([]),
        rows.data.class_factors,
        split=settings.split,
        decision=settings.decision,
        seed=settings.seed,
    )
    study = Study(
        data=rows.data,
        sparse=rows.sparse,
        structure=rows.structure,
        config=config,
        hierarchy=settings.hierarchy,
        recode=data.recode,
        spans=data.clues.spans,
        ranks_rows=settings.ranks_rows,
        titles=data.clues.titles,
    )
    nothing = Validation(np.empty(0, np.int64), np.empty(0))
    return Fold(study, rows.whole, np.ones(rows.data.classes.size, bool), nothing)


def _measure_size(settings: TuningSettings, whole: Fold, sample: Sample | None) -> Sizing:
    row_length = mean_row_length(whole.X)
    if sample is None:
        return Sizing(settings.n_landmarks, whole.training.rows.size, row_length, in_parts=False)
    n_rows = int(sample.class_sizes.sum())
    return Sizing(settings.n_landmarks, n_rows, row_length, in_parts=not sample.is_everything)


def _make_grid(settings: TuningSettings, whole: Fold) -> Grid:
    """Return the settings to search: those that were given, or else what suits the data."""
    has_gamma = settings.gammas is not None
    wishes = Wishes(settings.metrics, settings.kernels, has_gamma, bool(settings.time_budget))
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
    return Grid(families, settings.gammas, settings.Cs, settings.node_kernels)


def _make_folds(whole: Fold, settings: TuningSettings) -> Iterator[Fold]:
    """Yield the folds to choose on: the hardest kind, and then any of known sources."""
    study = whole.study
    if not isinstance(settings.cv, int | None):
        yield from make_folds(study, given_splits(settings.cv, study.data.weights))
        return
    count = settings.cv or USUAL_FOLDS
    yield from make_folds(study, hardest_splits(whole.training, study.structure, study.data, count))
    if study.structure.kind:
        splits = shuffled_splits(whole.training, study.structure, count)
        yield from make_folds(study, splits, of_known_sources=True)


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
    if REPRESENTATIONS[metric].entry == Entry.DIRECT:
        return REPRESENTATIONS[metric].first_candidate(kernel)
    if kernel == "linear":
        return Candidate(metric, kernel, None, C)
    if grid.gammas:
        return Candidate(metric, kernel, float(np.median(grid.gammas)), C)
    _, rows = whole.subsample(_GUESS_ROWS).represent(REPRESENTATIONS[metric], Workers())
    return Candidate(metric, kernel, float(guess_gamma(KINDS.index(kernel), rows)), C)


def _join_members(
    fits: list[FittedTree], weights: list[float], average: Average, whole: Fold, on_all_rows: bool
) -> Ensemble:
    """Return the average of the members that there was time for, with its held-out rows.

    The folds' rows speak only for the whole average on all rows. A tree's own take no account of
    sources. Where both would flatter the model, it gets none.
    """
    complete = len(fits) == len(weights)
    weights = weights[: len(fits)]
    members = tuple(
        fit.member.weighted(weight / sum(weights))
        for fit, weight in zip(fits, weights, strict=True)
    )
    temperature = average.temperature if complete else 1.0
    priors = favour_bare_titles(whole.study)
    ensemble = Ensemble(members, whole.X.shape[1], temperature, average.offsets, priors=priors)
    if not (complete and on_all_rows):
        average = average._replace(judged=())
    held_out, known = assess_average(average, whole)
    structure = whole.study.structure
    alone = len(fits) == 1 and average.offsets is None and structure.kind is None
    # The folds of a fit with landmarks have far fewer rows, and would make it too cautious.
    if alone and fits[0].held_out and (average.leader.n_landmarks or not held_out):
        held_out = fits[0].held_out
    memory = remember_rows(whole.training, structure.copies.remembered)
    background = Background.of_matrix(whole.X, whole.training.rows)
    return replace(ensemble, held_out=held_out, known=known, memory=memory, background=background)
