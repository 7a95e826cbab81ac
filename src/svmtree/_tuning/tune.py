"""From labelled rows to a whole model: the main one, what new rows get, and the votes of copies."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmtree._features.limits import Limits
from svmtree._features.pipeline import LevellingStep
from svmtree._model.background import Background
from svmtree._model.ensemble import Ensemble
from svmtree._model.members import Member, TreeMember
from svmtree._training.config import FitConfig, Progress
from svmtree._training.fitting import FittedTree
from svmtree._training.large.partitioned import Partitioned
from svmtree._training.large.sampling import Sample, draw_sample
from svmtree._training.remembering import doubt_guessed_classes, remember_rows, widen_reach
from svmtree._training.splits.hierarchy import Grouping
from svmtree._training.validation.folds import count_folds, given_splits, shuffled_splits
from svmtree._training.validation.structure import Structure, arrange_rows
from svmtree._tuning.assessment import Assessment, assess_independent_rows
from svmtree._tuning.averaging import favour_bare_titles, shift_average
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.folds import Fold, Study, Validation, make_folds
from svmtree._tuning.members import Fitted, fit_members
from svmtree._tuning.new_rows import NewRows
from svmtree._tuning.rounds import results_table
from svmtree._tuning.settings import Job, TuningData, TuningSettings
from svmtree._tuning.votes import Voters
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array
from svmtree._utils.workers import WorkersFactory

_LEAST_FAIR_ROWS = 30
_MAIN_SHARE = 0.45  # Of the time, where the rows have a structure.


class Tuned(NamedTuple):
    """The model, and the facts of its fit."""

    ensemble: Ensemble
    fits: list[FittedTree]  # Of each member.
    leader: Candidate
    results: Content  # As in `cv_results_`.
    best_index: int  # The row there that has the stated score, or -1 if nothing was validated.
    n_rows: int  # Distinct ones.
    n_fitted_rows: int  # Those that there was time for.


def tune(
    data: TuningData, settings: TuningSettings, make_workers: WorkersFactory, progress: Progress
) -> Tuned:
    """Return the best model that can be found and fitted in time."""
    started = time.monotonic()
    budget = settings.time_budget or math.inf
    whole, sample = _choose_rows(data, settings, make_workers)
    structure = whole.study.structure
    # The caller's own folds say what rows will come, and then one model serves them.
    has_new_rows = bool(structure.kind) and isinstance(settings.cv, int | None)
    if has_new_rows:
        shuffled = Structure.independent(structure.copies)
        whole = whole.under(whole.study._replace(structure=shuffled, has_new_rows=True))
    share = _MAIN_SHARE if has_new_rows else 1.0
    job = Job(settings, make_workers, progress.part(share), started + share * budget, sample)
    omission = data.clues.omit(data.clues.hidden_features, whole.X.shape[1])
    own = whole.under(whole.study.omit(omission, whole.training.rows))
    if sample is None:  # The columns of a collection's other rows could not be derived.
        own = own.with_derivation(data.clues.scaler)
    main = fit_members(own, _make_main_folds(whole, own, job), job)
    assert main is not None

    guessed = data.clues.guessed
    memory = remember_rows(whole.training, structure.copies.remembered, guessed)
    voters = Voters.learn(memory, whole, main.average)
    if data.costs is not None:  # A record keeps only its best classes, so they count from here on.
        main = main._replace(average=shift_average(main.average, np.log(data.costs)))
    if not _has_fair_rows(data):
        assessment = Assessment(None, [], is_scored=False)
    elif has_new_rows:
        job = job._replace(progress=progress.part(1 - share), deadline=started + budget)
        assessment = NewRows(whole, own, structure, data.clues, main, voters, job).assess()
    else:
        assessment = assess_independent_rows(main, voters, settings.scorer)
    ensemble = _join(main, assessment, voters, whole, own)
    if guessed is not None:
        ensemble = doubt_guessed_classes(ensemble, whole.training, guessed)
    results, best_index = results_table(
        main.rounds + assessment.rounds, main.average.leader if assessment.is_scored else None
    )
    fits = main.fits + assessment.fits
    leader = main.average.leader
    return Tuned(ensemble, fits, leader, results, best_index, main.n_rows, main.n_fitted_rows)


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
        only_training=_mark_only_training(data),
    )
    nothing = Validation(np.empty(0, np.int64), np.empty(0))
    return Fold(study, rows.whole, np.ones(rows.data.classes.size, bool), nothing)


def _has_fair_rows(data: TuningData) -> bool:
    """Whether enough rows are a fair sample to state a figure on."""
    clues = data.clues
    if clues.unfair is None:
        return True
    spared = clues.unfair if clues.titles is None else clues.unfair | clues.titles
    return int(np.count_nonzero(data.labelled.weights * ~spared)) >= _LEAST_FAIR_ROWS


def _mark_only_training(data: TuningData) -> Array | None:
    """Without a fair sample, the other rows still choose the settings better than a guess would."""
    clues = data.clues
    unfair = clues.unfair if _has_fair_rows(data) else None
    marks = [each for each in (clues.titles, unfair) if each is not None]
    return np.any(marks, 0) if marks else None


def _make_main_folds(whole: Fold, own: Fold, job: Job) -> Iterable[Fold]:
    """Return the caller's folds or else shuffled ones, on the features that `own` has."""
    study = whole.study
    cv = job.settings.cv
    if isinstance(cv, int | None):
        count = cv or count_folds(whole.training.rows.size)
        splits = shuffled_splits(whole.training, study.structure, count)
        folds = make_folds(study, splits)
    else:
        folds = make_folds(study, given_splits(cv, study.data.weights))
    return (fold.under(own.study) for fold in folds)


def _join(main: Fitted, assessment: Assessment, voters: Voters, whole: Fold, own: Fold) -> Ensemble:
    supports = [fit.support for fit in main.fits + assessment.fits]
    ensemble = Ensemble(
        main.list_members(own),
        whole.X.shape[1],
        temperature=main.average.temperature if main.is_complete else 1.0,
        offsets=main.average.offsets,
        held_out=assessment.held_out,
        known=assessment.known,
        memory=replace(voters.memory, votes=voters.votes),
        background=Background.of_matrix(whole.X, whole.training.rows),
        priors=favour_bare_titles(whole.study),
        cautious=assessment.cautious,
        n_support_rows=np.unique(np.concatenate(supports)).size,
    )
    if not whole.study.sparse and any(map(_loses_far_rows, ensemble.all_members)):
        ensemble = replace(ensemble, limits=Limits.fit(whole.X, whole.training.rows))
    return widen_reach(ensemble, whole.training)


def _loses_far_rows(member: Member) -> bool:
    """Whether it is a tree with no step that levels off beyond the training values."""
    if not isinstance(member, TreeMember) or member.pipeline.has_given_kernel:
        return False
    return not any(isinstance(step, LevellingStep) for step in member.pipeline.steps)
