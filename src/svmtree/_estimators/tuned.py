"""The Sequential Discriminating Tree that chooses its own settings."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from svmtree._estimators import parameters
from svmtree._estimators.computing import open_workers
from svmtree._estimators.costs import list_costs
from svmtree._estimators.reporting import report_progress, warn_if_unconverged, with_callbacks
from svmtree._estimators.scoring import Scoring, make_scorer
from svmtree._estimators.svc_attributes import SVCAttributes
from svmtree._estimators.validation import check_training_data, clear_fit
from svmtree._training.labelled import LabelledData
from svmtree._training.validation.clues import Clues
from svmtree._tuning.representations import list_kernels, list_metrics
from svmtree._tuning.settings import TuningData, TuningSettings
from svmtree._tuning.tune import Tuned, tune
from svmtree._utils import rules
from svmtree._utils.archive import pickled_under
from svmtree._utils.arrays import Array, InputData, Label, Matrix
from svmtree._utils.warn import warn_caller

_SCORING = rules.Rule(lambda v: isinstance(v, str) or callable(v), "a name, a callable")
_RULES = {
    "Cs": parameters.one_or_many(rules.POSITIVE),
    "gammas": parameters.one_or_many(rules.POSITIVE),
    "node_kernels": rules.FLAG,
    "n_landmarks": rules.one_of("auto") | parameters.RULES["n_landmarks"],
    "time_budget": rules.POSITIVE | rules.NONE,
    "scoring": _SCORING | rules.NONE,
}


@pickled_under("svmtree")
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
    kernels : "rbf" or "laplacian" or "linear" or "boosted" or a list of them, default=None
        None tries those that suit the data: only "linear" on sparse data of 2,000 features or more.
        With nothing fixed, a table gets additive and boosted nodes first, and kernels beside them
        if a trial favours that.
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
        None finds out whether the rows come in groups or in time order. If so, it also validates
        on new groups or later rows, and may fit a second model for those. A number means so many
        stratified, shuffled folds, and as many of whole `groups`. Either way, copies share a fold.
        Anything else is as in scikit-learn.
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
    accuracies_ : dict
        The validated accuracy on each kind of row that the data shows: "known" for rows like those
        of training, "new" for new sources or later dates, and "repeated" for copies.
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

    def fit(
        self, X: InputData, y: InputData, sample_weight: InputData = None, groups: InputData = None
    ) -> Self:
        """Search, then fit the winner on all rows. Rows of one of `groups` share a fold.

        None, NaN, an empty string and -1 mark a row that is in no group. Only the proportions of
        the weights matter.
        """
        if isinstance(groups, str):
            raise ValueError("Only a TableClassifier takes a column's name as groups.")
        return self._fit_features(X, y, sample_weight, groups, Clues())

    @property
    def best_estimator_(self) -> Self:
        check_is_fitted(self)
        best = self.best_params_
        if best["metric"] not in list_metrics():
            return copy.copy(self)
        fixed = {f"{name}s": best[name] for name in ("C", "gamma", "kernel", "metric")}
        kept = {name: best[name] for name in ("node_kernels", "n_landmarks")}
        return copy.copy(self).set_params(**fixed, **kept)

    @with_callbacks
    def _fit_features(
        self,
        X: InputData,
        y: InputData,
        sample_weight: InputData,
        groups: InputData,
        clues: Clues,
        recode: Callable[[Array], Matrix] | None = None,
        costs: Mapping[Label, float] | None = None,
    ) -> Self:
        """Do the work of `fit`. A table also gives what `TuningData` takes about its features."""
        self._check_parameters()
        clear_fit(self)
        with open_workers(self, X) as make_workers, report_progress(self, X, y) as progress:
            with make_workers() as workers:
                data = check_training_data(self, X, y, sample_weight, workers)
            if self.class_weight and self.Cs is None:
                data = _with_usual_factors(data)
            settings = self._make_settings(data, groups, weighted=sample_weight is not None)
            by_class = list_costs(costs, data.classes.tolist()) if costs else None
            given = TuningData(data, groups, clues, recode, by_class)
            tuned = tune(given, settings, make_workers, progress)
            self._keep(tuned, data)
            if not clues.spans:
                self._keep_support_rows(data)
        self._warn_of_shortcuts(tuned)
        return self

    def _check_parameters(self) -> None:
        metrics = parameters.one_or_many(rules.one_of(*list_metrics()))
        kernels = parameters.one_or_many(rules.one_of(*list_kernels()))
        parameters.check_all(self, metrics=metrics, kernels=kernels, **_RULES)
        if isinstance(self.cv, Integral):
            rules.check("cv", self.cv, rules.Rule(lambda v: v >= 2, "at least 2 folds"))

    def _make_settings(
        self, data: LabelledData, groups: InputData, weighted: bool
    ) -> TuningSettings:
        return TuningSettings(
            metrics=parameters.as_list(self.metrics),
            kernels=parameters.as_list(self.kernels),
            gammas=parameters.as_list(self.gammas, float),
            Cs=parameters.as_list(self.Cs, float),
            node_kernels=bool(self.node_kernels),
            n_landmarks=self.n_landmarks,
            cv=self._read_cv(data, groups),
            scorer=make_scorer(self, self.scoring, weighted),
            ranks_rows=self.scoring not in (None, "accuracy"),
            time_budget=self.time_budget,
            split=self.split,
            decision=self.decision,
            hierarchy=self.hierarchy,
            seed=parameters.make_seed(self.random_state),
        )

    def _read_cv(
        self, data: LabelledData, groups: InputData
    ) -> int | Iterator[tuple[Array, Array]] | None:
        if self.cv is None:
            return None
        if isinstance(self.cv, Integral):
            return int(self.cv)
        return check_cv(self.cv).split(data.X, data.classes[data.codes], groups)

    def _keep(self, tuned: Tuned, data: LabelledData) -> None:
        """Set the fitted attributes."""
        self.cv_results_ = tuned.results
        self.best_index_ = tuned.best_index
        self.best_params_ = tuned.leader._asdict()
        self.best_score_ = math.nan
        if tuned.best_index >= 0:
            self.best_score_ = float(tuned.results["mean_test_score"][tuned.best_index])
        supports = [fit.support for fit in tuned.fits]
        self.support_ = np.unique(np.concatenate(supports)) if supports[1:] else supports[0]
        self.optimality_gap_ = max(float(fit.gaps.max()) for fit in tuned.fits)
        self._support_rows = None
        self._set_predictor(data.classes, tuned.ensemble)

    def _warn_of_shortcuts(self, tuned: Tuned) -> None:
        if tuned.leader.n_landmarks and self.n_landmarks == "auto":
            warn_caller(
                f"There are too many rows for an exact kernel fit, so each node gets "
                f"{tuned.leader.n_landmarks:,} landmarks. More are slower and closer to it; set "
                "their number to choose, and to silence this."
            )
        for fit in tuned.fits:
            warn_if_unconverged(fit, self.classes_)
        if tuned.n_fitted_rows < tuned.n_rows:
            warn_caller(
                f"The time budget allowed only {tuned.n_fitted_rows:,} of {tuned.n_rows:,} "
                "distinct rows."
            )


def _with_usual_factors(data: LabelledData) -> LabelledData:
    """Scale the class weights to a mean of 1. Their size would otherwise act as a C."""
    mean = np.average(data.class_factors[data.codes], weights=data.weights)
    return data._replace(class_factors=data.class_factors / mean)
