"""The Sequential Discriminating Tree that chooses its own settings."""

import contextlib
import math
import time
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import GroupKFold, check_cv

from svmtree._estimators import parameters as rules
from svmtree._estimators.base import TreeClassifier
from svmtree._estimators.computing import computing
from svmtree._estimators.data import forget, labelled
from svmtree._estimators.reporting import reporting, warn_if_unconverged, with_callbacks
from svmtree._estimators.scoring import scorer_of
from svmtree._inputs.canonical import canonical
from svmtree._inputs.frame import is_sparse
from svmtree._inputs.groups import group_codes, units_of
from svmtree._inputs.hierarchy import Grouping, grouping
from svmtree._inputs.labelled import Labelled
from svmtree._inputs.metrics import METRICS, usual_metrics
from svmtree._inputs.partitioned import Partitioned
from svmtree._kernels.base import KINDS
from svmtree._runtime.arrays import Array
from svmtree._runtime.workers import Hire, OutOfTime
from svmtree._streaming.fitting import TOO_LARGE_TO_GATHER
from svmtree._streaming.sampling import Sample, sample_of
from svmtree._training.recipe import Recipe
from svmtree._tuning.budget import FinalFit, Fit
from svmtree._tuning.candidates import KERNELS, Candidate, Family
from svmtree._tuning.folds import Fold, Study, Validation, dealt_folds, given_folds
from svmtree._tuning.judging import Judge
from svmtree._tuning.results import results_table
from svmtree._tuning.search import Grid, Search
from svmtree._tuning.sizing import Sizing
from svmtree._tuning.widths import usual_gamma

_USUAL_FOLDS = 5
_SEARCH_SHARE = 0.6  # Of a time budget. The rest is for fitting the winner.
_LINEAR_FROM_WIDTH = 2000  # On sparse data this wide, kernels cost much and add little.
_RULES = {
    "Cs": rules.some(rules.POSITIVE),
    "gammas": rules.some(rules.POSITIVE),
    "kernels": rules.some(rules.one_of(*KERNELS)),
    "metrics": rules.some(rules.one_of(*METRICS)),
    "node_kernels": rules.FLAG,
    "n_landmarks": rules.one_of("auto") | rules.RULES["n_landmarks"],
    "time_budget": rules.POSITIVE | rules.NONE,
    "scoring": rules.Rule(lambda v: isinstance(v, str) or callable(v), "a name, a callable")
    | rules.NONE,
}


class SDTClassifierCV(TreeClassifier):
    """An `SDTClassifier` that scales its features and chooses its kernel, gamma and C.

    It needs no arguments, and takes raw numbers. Every choice is made by cross-validation on the
    training rows.

    Parameters
    ----------
    Cs, gammas : float or list of floats, default=None
        The values to try; a single one fixes the setting. None searches freely. Gamma applies to
        the scaled features.
    kernels : {"rbf", "laplacian", "linear"} or a list of them, default=None
        None tries all three, but only "linear" on sparse data of 2,000 features or more.
    metrics : {"standard", "uniform", "within", "whiten", "tfidf"} or a list of them, default=None
        How to scale the features. "standard" gives each the same spread, and "uniform" keeps their
        proportions. For dense data, "within" equalises their spread within classes, and "whiten"
        also undoes their correlation there. For sparse counts, "tfidf" damps them, weights rare
        features up and gives rows unit length. None tries those that suit the data.
    node_kernels : bool, default=False
        Also try a tree whose nodes each choose their own C and mix of kernels, or stay linear.
    n_landmarks : "auto", int or None, default="auto"
        As in `SDTClassifier`. "auto" takes 1,000, with a warning, where the exact fit would take
        many minutes or `X` is a large Dask collection. None is always exact.
    cv : int, splitter or iterable of splits, default=None
        As in scikit-learn; a number means stratified, shuffled folds, or with groups
        `GroupKFold`. None is 5, of which large data uses only as many as give 6,000 rows.
    scoring : str or callable, default=None
        As in scikit-learn, but a callable gets its rows as a matrix. None reports accuracy, and
        chooses by the steadier Brier score.
    time_budget : float, default=None
        Seconds for the whole fit. The search ends early, and if even the winner cannot be fitted
        on all rows in time, it is fitted on a sample, with a warning.
    split, decision, hierarchy, class_weight, n_jobs, scheduler, random_state, verbose
        As in `SDTClassifier`.

    Attributes
    ----------
    best_params_ : dict
        The chosen `metric`, `kernel`, `gamma`, `C`, `node_kernels` and `n_landmarks`. Gamma and C
        refer to the scaled features, so they do not carry over to an `SDTClassifier` on raw ones.
    best_score_ : float
        Their mean validation score; NaN if nothing could be validated.
    cv_results_ : dict of arrays
        A row for each candidate in each round. Scores compare only within a `round`.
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
        scoring: Any = None,
        time_budget: float | None = None,
        split: str = "margin",
        decision: str = "runoff",
        hierarchy: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        scheduler: str | None = None,
        random_state: Any = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then fit the winner on all rows. Rows of one of `groups` share a fold.

        None, NaN, an empty string and -1 mark a row that is in no group.
        """
        return self._fit(X, y, sample_weight, groups, None)

    @with_callbacks
    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, encode: Callable[[Array], Any] | None
    ) -> Self:
        started, budget = time.monotonic(), self._checked_budget()
        forget(self)
        judge = Judge(scorer_of(self, self.scoring, sample_weight is not None))
        with computing(self, X) as hire, reporting(self, X, y) as progress:
            with hire() as workers:
                data = labelled(self, X, y, sample_weight, workers)
            whole, sample = self._held(data, groups, encode, hire)
            sizing = _sizing(self.n_landmarks, whole, sample)
            search = Search(self._grid(whole), judge, sizing, all_folds=self.cv is not None)
            with (
                progress.phase("tuning", 0.85) as report,
                contextlib.suppress(OutOfTime),
                hire(started + _SEARCH_SHARE * budget) as workers,
            ):
                search.run(filter(None, self._folds(whole, groups)), workers, report)
            winner = self._winner(search, whole)
            final = FinalFit(winner, hire, started + budget, progress.part(0.15))
            (self._model, self.support_, gaps), n_used = self._final(final, whole, sample)
            self.classes_, self.optimality_gap_ = data.classes, float(gaps.max())
        warn_if_unconverged(self._model, gaps, whole.recipe(1.0).tol, self.classes_)
        if n_used < sizing.n_rows:
            message = f"The time budget allowed only {n_used:,} of {sizing.n_rows:,} distinct rows."
            warnings.warn(message, stacklevel=4)
        return self

    def _held(
        self, data: Labelled, groups: Any, encode: Any, hire: Hire
    ) -> tuple[Fold, Sample | None]:
        """The rows to search on: all of them, or of a Dask collection a sample."""
        seed = rules.seed_of(self.random_state)
        if not isinstance(data.X, Partitioned):
            return self._whole(data, seed, encode), None
        if groups is not None or not isinstance(self.cv, Integral | None):
            raise ValueError(
                "A Dask collection is tuned on a sample, "
                "so it takes no groups and only a number as cv."
            )
        with hire() as workers:
            sample = sample_of(data, seed, workers)
        whole = self._whole(sample.alone, seed, None)
        kernels = any(family.kernel != "linear" for family in self._grid(whole).families)
        if kernels and self.n_landmarks is None and not sample.is_everything:
            raise ValueError(TOO_LARGE_TO_GATHER)
        return whole, sample

    def _winner(self, search: Search, whole: Fold) -> Candidate:
        found = search.winner()
        self.cv_results_, self.best_index_ = results_table(search.rounds, found)
        scores = self.cv_results_["mean_test_score"]
        self.best_score_ = float(scores[self.best_index_]) if found else math.nan
        winner = search.sized(found or _untested_guess(whole, self._grid(whole)))
        self.best_params_ = winner._asdict()
        if winner.n_landmarks and self.n_landmarks == "auto":
            message = (
                f"There are too many rows for an exact kernel fit, so each node gets "
                f"{winner.n_landmarks:,} landmarks. More are slower and closer to it; set their "
                "number to choose, and to silence this."
            )
            warnings.warn(message, stacklevel=5)
        return winner

    def _final(self, final: FinalFit, whole: Fold, sample: Sample | None) -> Fit:
        if sample is None and final.candidate.n_landmarks:
            with final.hire() as workers:
                sample = sample_of(whole.study.data, whole.study.seed, workers)
        return final.on_held_rows(whole) if sample is None else final.on_everything(whole, sample)

    def _checked_budget(self) -> float:
        rules.check_all(self, **_RULES)
        if isinstance(self.cv, Integral):
            rules.check("cv", self.cv, rules.Rule(lambda v: v >= 2, "at least 2 folds"))
        return math.inf if self.time_budget is None else self.time_budget

    def _whole(self, data: Labelled, seed: int, encode: Callable[[Array], Any] | None) -> Fold:
        hierarchy, (*_, classes, factors, absent) = self.hierarchy, data
        usual = Recipe(1.0, Grouping([]), factors, self.split, self.decision, seed=seed)

        def recipe_for(present: Array) -> Recipe:
            lacking = [*absent.tolist(), *classes[~present].tolist()]
            groups = grouping(hierarchy, classes[present].tolist(), lacking)
            return usual._replace(grouping=groups, class_factors=factors[present])

        chosen = canonical(data.X, data.codes, data.weights, seed, None)
        study = Study(data, is_sparse(data.X, chosen.rows), seed, recipe_for, encode)
        nothing = Validation(np.empty(0, np.int64), np.empty(0))
        return Fold(study, data.X, chosen, np.ones(data.classes.size, bool), nothing)

    def _grid(self, whole: Fold) -> Grid:
        sparse = whole.study.sparse
        wide = sparse and whole.X.shape[1] >= _LINEAR_FROM_WIDTH and self.gammas is None
        kernels = rules.listed(self.kernels) or (["linear"] if wide else KERNELS)
        metrics = rules.listed(self.metrics) or usual_metrics(whole.X, whole.training.rows, sparse)
        families = [Family(metric, kernel) for metric in metrics for kernel in kernels]
        if self.metrics is None and not sparse:  # A linear function undoes any metric anyway.
            families = [f for f in families if f.kernel != "linear" or f.metric in metrics[:2]]
        gammas, Cs = (rules.listed(each, float) for each in (self.gammas, self.Cs))
        return Grid(families, gammas, Cs, bool(self.node_kernels))

    def _folds(self, whole: Fold, groups: Any) -> Any:
        data, cv = whole.study.data, self.cv
        if groups is None and (cv is None or isinstance(cv, Integral)):
            return dealt_folds(whole.study, whole.training, int(cv or _USUAL_FOLDS))
        if cv is None or isinstance(cv, Integral):
            groups = units_of(group_codes(groups, np.ones(data.codes.size)))
            cv = GroupKFold(int(cv or min(_USUAL_FOLDS, np.unique(groups).size)))
        splits = check_cv(cv).split(data.X, data.classes[data.codes], groups)
        return given_folds(whole.study, splits)


def _sizing(wish: Any, whole: Fold, sample: Sample | None) -> Sizing:
    X, in_parts = whole.X, sample is not None and not sample.is_everything
    n_rows = whole.training.rows.size if sample is None else int(sample.class_sizes.sum())
    return Sizing(wish, n_rows, X.nnz / X.shape[0] if sp.issparse(X) else X.shape[1], in_parts)


def _untested_guess(whole: Fold, grid: Grid) -> Candidate:
    (metric, kernel), C = grid.families[0], float(np.median(grid.Cs or [4.0]))
    if kernel == "linear":
        return Candidate(metric, kernel, None, C)
    gammas = grid.gammas or [usual_gamma(KINDS.index(kernel), whole.thinned(1000).rows(metric))]
    return Candidate(metric, kernel, float(np.median(gammas)), C)
