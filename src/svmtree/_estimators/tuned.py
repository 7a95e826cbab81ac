"""The Sequential Discriminating Tree that chooses its own settings."""

import contextlib
import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from svmtree._estimators import parameters
from svmtree._estimators.computing import open_workers
from svmtree._estimators.reporting import report_progress, warn_if_unconverged, with_callbacks
from svmtree._estimators.scoring import Scoring, make_scorer
from svmtree._estimators.svc_attributes import SVCAttributes
from svmtree._estimators.validation import check_training_data, clear_fit
from svmtree._kernels.base import KINDS
from svmtree._model.ensemble import Ensemble
from svmtree._preprocessing.metrics import METRICS
from svmtree._solvers.learner import ignore_progress
from svmtree._training.clues import Clues
from svmtree._training.config import FitConfig
from svmtree._training.fitting import TOO_LARGE_TO_GATHER, FittedTree
from svmtree._training.folds import USUAL_FOLDS, given_splits, hardest_splits, shuffled_splits
from svmtree._training.gamma import guess_gamma
from svmtree._training.hierarchy import Grouping, parse_hierarchy
from svmtree._training.labelled import LabelledData
from svmtree._training.partitioned import Partitioned
from svmtree._training.remembering import remember_rows
from svmtree._training.sampling import Sample, draw_sample
from svmtree._training.structure import arrange_rows
from svmtree._tuning.assessment import assess_average
from svmtree._tuning.averaging import Average
from svmtree._tuning.budget import FinalFit
from svmtree._tuning.candidates import KERNELS, Candidate
from svmtree._tuning.evaluation import Evaluator
from svmtree._tuning.folds import Fold, Study, Validation, make_folds
from svmtree._tuning.portfolio import choose_families
from svmtree._tuning.results import results_table
from svmtree._tuning.search import GREAT_EFFORT, USUAL_EFFORT, Grid, Search
from svmtree._tuning.sizing import Sizing
from svmtree._utils import rules
from svmtree._utils.arrays import Array, InputData, Matrix, mean_row_length
from svmtree._utils.warn import warn_caller
from svmtree._utils.workers import OutOfTime, Workers, WorkersFactory

_Encode: TypeAlias = Callable[[Array], Matrix]

_SEARCH_SHARE = 0.6  # Of a time budget. The rest is for fitting the winner.
_GREAT_EFFORT_COSTS = 10  # The budget, in usual searches, from which a longer search is tried.
_RULES = {
    "Cs": parameters.one_or_many(rules.POSITIVE),
    "gammas": parameters.one_or_many(rules.POSITIVE),
    "kernels": parameters.one_or_many(rules.one_of(*KERNELS)),
    "metrics": parameters.one_or_many(rules.one_of(*METRICS)),
    "node_kernels": rules.FLAG,
    "n_landmarks": rules.one_of("auto") | parameters.RULES["n_landmarks"],
    "time_budget": rules.POSITIVE | rules.NONE,
    "scoring": rules.Rule(lambda v: isinstance(v, str) or callable(v), "a name, a callable")
    | rules.NONE,
}


class EncodedTable(NamedTuple):
    """A table's features, and a function that encodes it afresh under a fold's row weights."""

    X: Matrix
    encode: _Encode | None
    clues: Clues = Clues()


class SDTClassifierCV(SVCAttributes):
    """Trees that scale their features and choose their kernel, gamma and C, averaged.

    It needs no arguments, and takes raw numbers. Every choice is made by cross-validation on the
    training rows. The model is the weighted average of the best few trees that are unlike each
    other. `best_params_`, `children_` and the printed tree are those of the leading one.

    Parameters
    ----------
    Cs, gammas : float or list of floats, default=None
        The values to try; a single one fixes the setting. None searches freely. Gamma applies to
        the scaled features.
    kernels : "rbf" or "laplacian" or "linear" or a list of them, default=None
        None tries those that suit the data: only "linear" on sparse data of 2,000 features or more.
    metrics : str or list of str, default=None
        How to scale the features. "standard" gives each the same spread, and "uniform" keeps their
        proportions. For dense data, "within" equalises their spread within classes, "whiten" also
        undoes their correlation there, and "warp" learns a weight and a monotone curve for each.
        For sparse counts, "tfidf" damps them, weights rare features up and gives rows unit length.
        None tries those that suit the data.
    node_kernels : bool, default=False
        Also try a tree whose nodes each choose their own C and mix of kernels, or stay linear.
    n_landmarks : "auto", int or None, default="auto"
        As in `SDTClassifier`. "auto" takes 1,000, with a warning, where the exact fit would take
        many minutes or `X` is a large Dask collection. None is always exact.
    cv : int, splitter or iterable of splits, default=None
        None finds out whether the rows come in groups or in time order, and validates on new
        groups or later rows if so. A number means so many stratified, shuffled folds, or folds of
        whole `groups`. Either way, copies and near copies share a fold. Anything else is as in
        scikit-learn.
    scoring : str or callable, default=None
        As in scikit-learn, but a callable gets its rows as a matrix. None reports accuracy, and
        chooses by the steadier Brier score. For a metric on labels, such as "balanced_accuracy",
        each class gets an offset, so `predict` may differ from the most probable class.
    time_budget : float, default=None
        Seconds for the whole fit. Ample time buys a wider search on more rows. With little, the
        search ends early, and if even the winner cannot be fitted on all rows in time, it is
        fitted on a sample, with a warning.
    split, decision, hierarchy, class_weight, n_jobs, scheduler, random_state, verbose
        As in `SDTClassifier`.

    Attributes
    ----------
    best_params_ : dict
        The chosen `metric`, `kernel`, `gamma`, `C`, `node_kernels` and `n_landmarks`. Gamma and C
        refer to the scaled features, so they do not carry over to an `SDTClassifier` on raw ones.
    best_score_ : float
        The average's mean validation score, on the hardest kind of new row that the data shows;
        NaN if nothing could be validated.
    cv_results_ : dict of arrays
        A row for each candidate in each round. Scores compare only within a `round`. The
        members of the average have a `weight`.
    best_estimator_ : SDTClassifierCV
        This fitted model, with its parameters fixed at `best_params_`. A clone of it fits the
        leading tree alone, without a search.
    best_index_ : int
        The winner's row in `cv_results_`, or -1.
    classes_, support_, children_, hierarchy_, optimality_gap_, n_features_in_, feature_names_in_
        As in `SDTClassifier`.
    """

    def __init__(
        self,
        *,
        Cs: float | Sequence[float] | None = None,
        gammas: float | Sequence[float] | None = None,
        kernels: str | Sequence[str] | None = None,
        metrics: str | Sequence[str] | None = None,
        node_kernels: bool = False,
        n_landmarks: int | str | None = "auto",
        cv: Any = None,
        scoring: Scoring = None,
        time_budget: float | None = None,
        split: str = "margin",
        decision: str = "runoff",
        hierarchy: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        scheduler: str | None = None,
        random_state: parameters.Seed = None,
        verbose: bool | int = False,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.kernels = kernels
        self.metrics = metrics
        self.node_kernels = node_kernels
        self.n_landmarks = n_landmarks
        self.cv = cv
        self.scoring = scoring
        self.time_budget = time_budget
        self.split = split
        self.decision = decision
        self.hierarchy = hierarchy
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.scheduler = scheduler
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(
        self, X: InputData, y: InputData, sample_weight: InputData = None, groups: InputData = None
    ) -> Self:
        """Search, then fit the winner on all rows. Rows of one of `groups` share a fold.

        None, NaN, an empty string and -1 mark a row that is in no group. Only the proportions of
        the weights matter.
        """
        if isinstance(groups, str):
            raise ValueError("Only a TableClassifier takes a column's name as groups.")
        X = (table := X if isinstance(X, EncodedTable) else EncodedTable(X, None)).X
        self._check_parameters()
        started, budget = time.monotonic(), self.time_budget or math.inf
        clear_fit(self)
        evaluator = Evaluator(make_scorer(self, self.scoring, sample_weight is not None))
        with open_workers(self, X) as make_workers, report_progress(self, X, y) as progress:
            with make_workers() as workers:
                data = check_training_data(self, X, y, sample_weight, workers)
            whole, sample = self._choose_rows(data, groups, table, make_workers)
            sizing = _make_sizing(self.n_landmarks, whole, sample)
            grid = self._make_grid(whole)
            search = Search(grid, evaluator, sizing, all_folds=self.cv is not None)
            with (
                progress.phase("tuning", 0.85) as report,
                contextlib.suppress(OutOfTime),
                make_workers(started + _SEARCH_SHARE * budget) as workers,
            ):
                folds = self._make_folds(whole, groups)
                search.run(folds, USUAL_EFFORT, workers, report)
                if _GREAT_EFFORT_COSTS * (time.monotonic() - started) < budget < math.inf:
                    search.run(folds, GREAT_EFFORT, workers, ignore_progress)
            average = self._record_choice(search, whole)
            final = FinalFit(
                average.leader,
                make_workers,
                started + budget,
                progress.part(0.15 / len(average.weights)),
            )
            trees, n_used = self._refit(final, list(average.weights), whole, sample)
            in_full = n_used >= sizing.n_rows and len(trees) == len(average.weights)
            ensemble = _add_records(
                self._join_trees(trees, average), trees, average, whole, in_full
            )
            self._set_predictor(data.classes, ensemble)
            self._support_rows = None
            if not table.clues.spans:
                self._keep_support_rows(data)
        for fitted in trees:
            warn_if_unconverged(fitted, whole.config(1.0).tol, self.classes_)
        if n_used < sizing.n_rows:
            message = f"The time budget allowed only {n_used:,} of {sizing.n_rows:,} distinct rows."
            warn_caller(message)
        return self

    @property
    def best_estimator_(self) -> Self:
        check_is_fitted(self)
        if (best := self.best_params_)["metric"] == "encoder":  # That is no value of `metrics`.
            return copy.copy(self)
        fixed = {f"{name}s": best[name] for name in ("C", "gamma", "kernel", "metric")}
        kept = {name: best[name] for name in ("node_kernels", "n_landmarks")}
        return copy.copy(self).set_params(**fixed, **kept)

    def _choose_rows(
        self,
        data: LabelledData,
        groups: InputData,
        table: EncodedTable,
        make_workers: WorkersFactory,
    ) -> tuple[Fold, Sample | None]:
        """Return the rows to search on as one fold, and their `Sample` if one was drawn.

        Only a Dask collection is sampled.
        """
        seed = parameters.make_seed(self.random_state)
        if not isinstance(data.X, Partitioned):
            return self._make_whole_fold(data, seed, table, groups, self.cv is None), None
        if groups is not None or not isinstance(self.cv, Integral | None):
            raise ValueError(
                "A Dask collection is tuned on a sample, "
                "so it takes no groups and only a number as cv."
            )
        with make_workers() as workers:
            sample = draw_sample(data, seed, workers)
        whole = self._make_whole_fold(sample.alone, seed, table, None, look=False)
        sample = sample.in_units_of(whole.study.structure.copies.unit_weight)
        kernels = any(family.kernel != "linear" for family in self._make_grid(whole).families)
        if kernels and self.n_landmarks is None and not sample.is_everything:
            raise ValueError(TOO_LARGE_TO_GATHER)
        return whole, sample

    def _record_choice(self, search: Search, whole: Fold) -> Average:
        """Return what to fit, and record the search in `cv_results_` and `best_*`."""
        found = search.choice()
        average = found or Average(
            {search.sized(_guess_candidate(whole, self._make_grid(whole))): 1.0}
        )
        self.cv_results_, self.best_index_ = results_table(search.rounds, found and found.leader)
        scores = self.cv_results_["mean_test_score"]
        self.best_score_ = float(scores[self.best_index_]) if found else math.nan
        self.best_params_ = average.leader._asdict()
        if average.leader.n_landmarks and self.n_landmarks == "auto":
            warn_caller(
                f"There are too many rows for an exact kernel fit, so each node gets "
                f"{average.leader.n_landmarks:,} landmarks. More are slower and closer to it; set "
                "their number to choose, and to silence this."
            )
        return average

    def _join_trees(self, trees: list[FittedTree], average: Average) -> Ensemble:
        """Return the trees' average. Time may have run out before all the trees were fitted."""
        weights = list(average.weights.values())[: len(trees)]
        members = tuple(
            t.member._replace(weight=w / sum(weights)) for t, w in zip(trees, weights, strict=True)
        )
        temperature = average.temperature if len(trees) == len(average.weights) else 1.0
        self.support_ = (
            np.unique(np.concatenate([tree.support for tree in trees]))
            if trees[1:]
            else trees[0].support
        )
        self.optimality_gap_ = max(float(tree.gaps.max()) for tree in trees)
        return Ensemble(members, self.n_features_in_, temperature, average.offsets)

    def _refit(
        self, final: FinalFit, candidates: list[Candidate], whole: Fold, sample: Sample | None
    ) -> tuple[list[FittedTree], int]:
        """Return the chosen trees, and the number of rows that there was time for."""
        if sample is None and final.candidate.n_landmarks:
            with final.make_workers() as workers:
                sample = draw_sample(whole.study.data, whole.study.seed, workers)
        leader, n_used = (
            final.on_held_rows(whole) if sample is None else final.on_everything(whole, sample)
        )
        return [leader, *final.fit_others(candidates[1:], whole, sample)], n_used

    def _check_parameters(self) -> None:
        parameters.check_all(self, **_RULES)
        if isinstance(self.cv, Integral):
            rules.check("cv", self.cv, rules.Rule(lambda v: v >= 2, "at least 2 folds"))

    def _make_whole_fold(
        self, data: LabelledData, seed: int, table: EncodedTable, groups: InputData, look: bool
    ) -> Fold:
        """Return a fold that trains on all rows and validates on none.

        With `look`, the rows' structure is found from the data, unless there are `groups`.
        """
        hierarchy, (*_, classes, factors, absent) = self.hierarchy, data
        usual = FitConfig(
            1.0, Grouping([]), factors, split=self.split, decision=self.decision, seed=seed
        )

        def config_for(present: Array) -> FitConfig:
            lacking = [*absent.tolist(), *classes[~present].tolist()]
            groups = parse_hierarchy(hierarchy, classes[present].tolist(), lacking)
            return usual._replace(grouping=groups, class_factors=factors[present])

        data, training_set, structure, sparse = arrange_rows(data, table.clues, seed, groups, look)
        ranks_rows = self.scoring not in (None, "accuracy")
        spans = table.clues.spans
        study = Study(data, sparse, seed, structure, config_for, table.encode, spans, ranks_rows)
        nothing = Validation(np.empty(0, np.int64), np.empty(0))
        return Fold(study, training_set, np.ones(data.classes.size, bool), nothing)

    def _make_grid(self, whole: Fold) -> Grid:
        """Return the settings to search: those that were given, or else what suits the data."""
        asked = parameters.as_list(self.metrics), parameters.as_list(self.kernels)
        families = choose_families(whole, *asked, self.gammas is not None, bool(self.time_budget))
        gammas, Cs = (parameters.as_list(each, float) for each in (self.gammas, self.Cs))
        return Grid(families, gammas, Cs, bool(self.node_kernels))

    def _make_folds(self, whole: Fold, groups: InputData) -> Iterator[Fold]:
        """Return the folds to choose the model on."""
        data = whole.study.data
        structure = whole.study.structure
        if not isinstance(self.cv, Integral | None):
            pairs = check_cv(self.cv).split(data.X, data.classes[data.codes], groups)
            yield from make_folds(whole.study, given_splits(pairs, data.weights))
            return
        count = int(self.cv or USUAL_FOLDS)
        yield from make_folds(whole.study, hardest_splits(whole.training, structure, data, count))
        if structure.kind:
            splits = shuffled_splits(whole.training, structure, count)
            yield from make_folds(whole.study, splits, of_known_sources=True)


def _add_records(
    ensemble: Ensemble, trees: list[FittedTree], average: Average, whole: Fold, in_full: bool
) -> Ensemble:
    """Return the ensemble with the records that describe it best, and none that would flatter it.

    The folds' are of the whole average on all rows, so they need a fit `in_full`. A tree's own
    takes no account of sources.
    """
    structure = whole.study.structure
    of_folds, known = assess_average(average if in_full else average._replace(judged=()), whole)
    alone = len(trees) == 1 and average.offsets is None
    own = trees[0].held_out if alone and structure.kind is None else None
    # The folds of a fit with landmarks have far fewer rows, and would make it too cautious.
    held_out = (own or of_folds) if average.leader.n_landmarks else (of_folds or own)
    memory = remember_rows(whole.training, structure.copies.remembered)
    return replace(ensemble, held_out=held_out, known=known, memory=memory)


def _make_sizing(n_landmarks: int | str | None, whole: Fold, sample: Sample | None) -> Sizing:
    """Return the facts about the data's size that decide whether a fit takes landmarks."""
    X, in_parts = whole.X, sample is not None and not sample.is_everything
    n_rows = whole.training.rows.size if sample is None else int(sample.class_sizes.sum())
    return Sizing(n_landmarks, n_rows, mean_row_length(X), in_parts)


def _guess_candidate(whole: Fold, grid: Grid) -> Candidate:
    """Return middling settings from the grid, for when no candidate could be validated."""
    (metric, kernel), C = grid.families[0], float(np.median(grid.Cs or [4.0]))
    if kernel == "linear":
        return Candidate(metric, kernel, None, C)
    gammas = grid.gammas or [
        guess_gamma(KINDS.index(kernel), whole.subsample(1000).transform(metric, Workers())[1])
    ]
    return Candidate(metric, kernel, float(np.median(gammas)), C)
