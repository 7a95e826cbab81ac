"""Serve rows of new sources and later dates, where the training rows show that such will come.

The main model is tried on the hard folds first. Only if it does clearly worse there is a cautious
model chosen on them, and that is kept only if it then does clearly better.
"""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from svmtree._model.cautious import Cautious, share_by_distance
from svmtree._model.held_out import Judged, KnownSources
from svmtree._model.neighbours import Neighbours
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.folds import (
    USUAL_FOLDS,
    Split,
    hardest_splits,
    returning_splits,
)
from svmtree._training.validation.passing_time import has_lasting_change
from svmtree._training.validation.structure import Structure
from svmtree._tuning import gating
from svmtree._tuning.assessment import (
    Assessment,
    add_votes,
    assess_independent_rows,
    find_near,
    join_folds,
    state_score,
)
from svmtree._tuning.averaging import Average, cool_average, mix_averages, validate_average
from svmtree._tuning.evaluation import (
    Evaluator,
    FoldResult,
    compare_results,
    score_rows,
    selection_score,
)
from svmtree._tuning.folds import Fold, make_folds
from svmtree._tuning.members import Fitted, fit_members
from svmtree._tuning.representations.warp_in_cells import WarpInCells
from svmtree._tuning.settings import Job
from svmtree._tuning.votes import Voters
from svmtree._utils.arrays import Array
from svmtree._utils.workers import OutOfTime

_LEAST_ROWS = 30  # To validate on. Fewer show nothing of new rows.
_ENOUGH_ROWS = 100  # To speak for one kind of row, where another kind could instead.
# Every hard fold is needed, since sources differ more than their rows do. So each is cut short.
_TRAINING_ROWS = 7000
_VALIDATION_ROWS = 800
_LINEAR_TIME_ROWS = (30_000, 4000)  # The same two, where no member is an exact kernel tree.
_ROWS_OF_ALL_FOLDS = 70_000  # That large folds may train on together.
_LEAST_FOLDS = 2
_KNOWN_ROWS = 600  # Of the shuffled folds, on which the two models' shares are learned.
_HARMLESS_GAP = 0.015  # Of accuracy. A figure's own noise is about as large.
_HARDER_BY = 0.05  # Of the Brier score. Where new rows lose less, no other model can gain much.
_BEYOND_NOISE = 1.0  # Standard errors, for members of its own.
_COOLING_BEYOND_NOISE = 3.0  # A mere temperature changes no answer, and yet costs a gate.


class _HardFolds(NamedTuple):
    """The folds, cut short, and all the rows that each could have trained on."""

    folds: list[Fold]
    training_rows: list[Array]


@dataclass(frozen=True)
class NewRows:
    """`whole` has all the features, and `own` those of the `main` model."""

    whole: Fold
    own: Fold
    structure: Structure
    clues: Clues
    main: Fitted
    voters: Voters
    job: Job

    def assess(self) -> Assessment:
        """Return what serves new rows, and the records of both kinds of row."""
        # No hard fold can be made where, say, each class has only one source.
        if self._near_copies_are_harmless() or not self._hard.folds:
            return assess_independent_rows(self.main, self.voters, self.job.settings.scorer)
        with contextlib.suppress(OutOfTime):
            main = self.main
            if main.is_complete and main.n_fitted_rows >= main.n_rows and main.average.judged:
                return self._assess_in_time()
        # The shuffled folds alone would flatter new rows, so nothing is promised.
        known = KnownSources(self.structure.kind or "", self.structure.column)
        return Assessment(None, [], is_scored=False, known=known)

    def _near_copies_are_harmless(self) -> bool:
        """Whether they are the only structure, and rows without any do about as well."""
        average = self.main.average
        if self.structure.kind != "near copies" or not average.judged:
            return False
        twins = self.structure.twins
        alone = np.concatenate(
            [~np.isin(twins[f.validation.rows], twins[f.training.rows]) for f in average.folds]
        )
        if np.count_nonzero(alone) < _ENOUGH_ROWS:
            return False
        hits = Judged.stack(average.judged).hits
        return bool(hits.mean() - hits[alone].mean() < _HARMLESS_GAP)

    def _assess_in_time(self) -> Assessment:
        known = self.main.average
        new = self._validate(known, self._hard.folds, self.own)
        cautious = None
        fitted = None
        if new.log_odds and known.log_odds and (self._gate or self._map):
            other, fitted = self._choose_other(new)
            if other:
                members = fitted.list_members(self._cautious_whole) if fitted else ()
                cautious = Cautious(members, other.temperature)
                if self._gate:
                    new = mix_averages(new, other, [np.ones(len(each)) for each in new.log_odds])
                else:
                    known, new, slopes = self._share_by_distance(new, other, fitted)
                    cautious = replace(cautious, slopes=slopes)
        new_rows = self._judge(new, self._hard.training_rows)
        rounds = [state_score("new rows", new, new_rows, self.job.settings.scorer)]
        sources = self._describe_known(self._returning_rows or known, new_rows, bool(cautious))
        held_out = join_folds(new, new_rows, by_fold=True)
        return Assessment(held_out, rounds, True, sources, cautious, fitted.fits if fitted else [])

    def _choose_other(self, new: Average) -> tuple[Average | None, Fitted | None]:
        """Return what does best on the hard folds in the main model's place, and any new fits."""
        as_it_is = _score_rows(new)
        cooled = cool_average(new)
        bar = _score_rows(cooled)

        def is_better(average: Average) -> bool:
            if not average.log_odds or len(average.folds) < len(new.folds):
                return False
            gain, noise = compare_results(_score_rows(average), bar)
            return gain > _BEYOND_NOISE * noise

        usual_errors = -selection_score(_score_rows(self.main.average))
        if -selection_score(as_it_is) > (1 + _HARDER_BY) * usual_errors:
            whole = self._cautious_whole
            # Stopping by the very source that is judged would flatter boosted nodes.
            folds = [replace(f.under(whole.study), may_stop=False) for f in self._hard.folds]
            fitted = fit_members(whole, folds, self.job, is_better, usual_errors)
            if fitted and fitted.is_complete and fitted.n_fitted_rows >= fitted.n_rows:
                return fitted.average, fitted
        gain, noise = compare_results(bar, as_it_is)
        return (cooled if gain > _COOLING_BEYOND_NOISE * noise else None), None

    def _share_by_distance(
        self, new: Average, other: Average, fitted: Fitted | None
    ) -> tuple[Average, Average, Array]:
        """Return both models' joint answers on known and on new rows, and the shares' slopes."""
        known = self.main.average
        if fitted:
            sizes = np.cumsum([fold.validation.rows.size for fold in known.folds])
            known = known.first_folds(int(sizes.searchsorted(2 * _KNOWN_ROWS)) + 1)
            folds = [self._widen(fold) for fold in known.folds]
            other_known = self._validate(other, folds, self._cautious_whole)
        else:
            other_known = known.at_temperature(other.temperature)
        kinds = [
            (known, other_known, self._measure(known.folds, None)),
            (new, other, self._measure(new.folds, self._hard.training_rows)),
        ]
        columns = [_list_true_chances(*kind) for kind in kinds]
        n_rows = min(len(each[0]) for each in columns)
        # Either kind may be the one that comes, so they have the same say.
        columns = [(*each[:3], each[3] * n_rows / each[3].sum()) for each in columns]
        slopes = gating.fit_slopes(*map(np.concatenate, zip(*columns, strict=True)))
        known, new = (
            mix_averages(a, b, [share_by_distance(each, slopes) for each in distances])
            for a, b, distances in kinds
        )
        return known, new, slopes

    def _describe_known(self, known: Average, new: list[Judged], is_gated: bool) -> KnownSources:
        judged = self._judge(known, None)
        near = None if self._gate else find_near(judged, new)
        return KnownSources(
            self.structure.kind or "",
            self.structure.column,
            join_folds(known, judged),
            near,
            self._map if is_gated or near is not None else None,
            self._gate,
            self.structure.date_column if self.structure.kind == "groups" else None,
        )

    def _judge(self, average: Average, training_rows: list[Array] | None) -> list[Judged]:
        """Return the answers on each fold, with their rows' distances from its training rows."""
        judged = add_votes(average, self.voters)
        if self._map:
            distances = [each[:, 0] for each in self._measure(average.folds, training_rows)]
        else:
            distances = [part.strangeness for part in judged]
        return [p._replace(distances=own) for p, own in zip(judged, distances, strict=True)]

    def _measure(self, folds: Sequence[Fold], training_rows: list[Array] | None) -> list[Array]:
        """Return each fold's `Neighbours.measure`. Shuffled folds train on all but a few rows."""
        found = []
        for k, fold in enumerate(folds):
            key = training_rows is None, k
            if key not in self._distances and self._map:
                rows = self._list_training_rows(fold) if key[0] else (training_rows or [])[k]
                own = gating.remap(self._map, self.whole.X, rows)
                self._distances[key] = own.measure(self.whole.X[fold.validation.rows])
            found.append(self._distances[key])
        return found

    def _list_training_rows(self, fold: Fold) -> Array:
        """Return all the rows that a shuffled fold may train on, however it was cut short."""
        rows = self.whole.training.rows
        twins = self.structure.copies.twins
        others = rows[~np.isin(twins[rows], twins[fold.validation.rows])]
        return np.union1d(fold.training.rows, others)

    def _validate(self, average: Average, folds: Iterable[Fold], whole: Fold) -> Average:
        """Return the average's answers on folds of another kind than it was chosen on."""
        own = [replace(fold.under(whole.study), may_stop=False) for fold in folds]
        if whole is self.own:  # Its scores of values must know no more of new rows than they will.
            own = [fold.with_derivation(self.clues.scaler) for fold in own]
        evaluator = Evaluator(self.job.settings.scorer)
        with self.job.make_workers(self.job.deadline) as workers:
            return validate_average(average, own, evaluator, workers)

    def _widen(self, fold: Fold) -> Fold:
        """Return one of the main model's folds with all the features again."""
        if not fold.study.omission:
            return fold
        training = fold.training._replace(X=self.whole.X)
        return replace(fold, study=self.whole.study, training=training)

    def _cut_folds(self, splits: Iterable[Split], most: int | None) -> _HardFolds:
        study = self.whole.study
        is_exact = any(c.gamma and c.metric != WarpInCells.name for c in self.main.average.weights)
        sizes = (_TRAINING_ROWS, _VALIDATION_ROWS) if is_exact else _LINEAR_TIME_ROWS
        affordable = max(
            _LEAST_FOLDS, _ROWS_OF_ALL_FOLDS // min(self.whole.training.rows.size, sizes[0])
        )
        full = list(
            itertools.islice(make_folds(study, splits), min(most or affordable, affordable))
        )
        cut = [fold.subsample(*sizes) for fold in full]
        return _HardFolds(cut, [fold.training.rows for fold in full])

    @cached_property
    def _hard(self) -> _HardFolds:
        cv = self.job.settings.cv
        count = cv if isinstance(cv, int) else USUAL_FOLDS
        splits = hardest_splits(self.whole.training, self.structure, self.whole.study.data, count)
        hard = self._cut_folds(splits, None)
        if sum(fold.validation.rows.size for fold in hard.folds) < _LEAST_ROWS:
            is_given = self.structure.kind == "groups"  # Then even a few rows must be heeded.
            return hard if is_given else _HardFolds([], [])
        return hard

    @cached_property
    def _returning_rows(self) -> Average | None:
        """Where known sources come back at later dates, the promises are for those rows."""
        if not (self._gate and self.structure.kind == "groups" and self.structure.date_column):
            return None
        folds = self._cut_folds(returning_splits(self.structure, self.whole.study.data), 3).folds
        if sum(fold.validation.rows.size for fold in folds) < _ENOUGH_ROWS:
            return None
        return self._validate(self.main.average, folds, self.own)

    @cached_property
    def _cautious_whole(self) -> Fold:
        """All rows in their structure, without the source, and without a day that merely passes."""
        study = self.whole.study._replace(structure=self.structure)
        rows = self.whole.training.rows
        omitted = self.clues.source_features
        stretches = self.structure.stretches
        date = self.structure.date_column
        if date and stretches is not None:
            lasts = has_lasting_change(study.data, rows, stretches, self.clues, study.sparse)
            omitted = omitted if lasts else np.append(omitted, self.clues.find_day(date))
        if omitted.size == self.whole.X.shape[1]:
            omitted = self.clues.hidden_features
        study = study.omit(self.clues.omit(omitted, self.whole.X.shape[1]), rows)
        return self.whole.under(study).with_derivation(self.clues.scaler)

    @cached_property
    def _gate(self) -> gating.Gate | None:
        return gating.fit_gate(self.whole, self.structure, self.clues)

    @cached_property
    def _map(self) -> Neighbours | None:
        """A model without support vectors holds no training rows, and must not start to."""
        if self._gate:
            return None
        pooled = not any(fit.member.n_stored_rows for fit in self.main.fits)
        return gating.map_rows(self.whole, self.clues, pooled)

    @cached_property
    def _distances(self) -> dict[tuple[bool, int], Array]:
        return {}


def _score_rows(average: Average) -> list[FoldResult]:
    return score_rows(average.folds, average.log_odds)


def _list_true_chances(
    main: Average, other: Average, distances: list[Array]
) -> tuple[Array, Array, Array, Array]:
    """Return what `fit_slopes` takes, for the rows whose class their fold has."""
    parts = []
    for k, fold in enumerate(main.folds):
        truth = fold.validation_classes
        rows = np.flatnonzero(truth >= 0)
        a, b = (softmax(each.log_odds[k], 1)[rows, truth[rows]] for each in (main, other))
        parts.append((distances[k][rows], a, b, fold.validation_costs[rows]))
    found, a, b, weights = map(np.concatenate, zip(*parts, strict=True))
    return found, a, b, weights
