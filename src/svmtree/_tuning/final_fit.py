"""Fit the chosen candidates: exactly or on landmarks, and on as many rows as there is time for."""

import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from svmtree._features.training_set import make_training_set
from svmtree._training.config import SILENT, Progress
from svmtree._training.fitting import FittedTree
from svmtree._training.large import sampling
from svmtree._training.large.sampling import Sample, draw_sample
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.representations.base import Trial
from svmtree._utils.workers import OutOfTime, Workers, WorkersFactory

_SURE_ROWS = 500  # This much is fitted whatever the time, so that there is a model.
_GROWTH = 3
_NEARLY_ALL = 0.96  # Of the rows. The rest add too little for a second fit.

USUAL_LANDMARKS = 1000
# Rows times support vectors times the cost of a kernel value: some minutes on two cores. It is
# reckoned and not timed, so that the choice is the same on every machine.
_MOST_EXACT_WORK = 1e12


class Sizing(NamedTuple):
    """The facts about the data that decide between an exact fit and landmarks."""

    wish: int | str | None  # The estimator's `n_landmarks`.
    n_rows: int
    row_length: float
    in_parts: bool  # Whether the rows must not be gathered.

    def landmarks_for(self, candidate: Candidate, support_share: float) -> int | None:
        """Return the number of landmarks, or None for an exact fit.

        `support_share` is the expected share of the rows that become support vectors.
        """
        if candidate.gamma is None:
            return None
        if not isinstance(self.wish, str):
            return self.wish
        work = support_share * self.n_rows**2 * (self.row_length + 16)
        too_slow = self.n_rows > sampling.SAMPLE_ROWS and work > _MOST_EXACT_WORK
        return USUAL_LANDMARKS if self.in_parts or too_slow else None


class Fit(NamedTuple):
    """A fitted tree, and how much of the data there was time for."""

    fitted: FittedTree
    n_rows: int  # The number of distinct rows that it was fitted on.


class FinalFit(NamedTuple):
    """Fits the chosen candidates by `deadline`, which is on the clock of `time.monotonic`."""

    make_workers: WorkersFactory
    deadline: float
    progress: Progress
    trials: Mapping[Candidate, Sequence[Trial]]

    def fit_all(
        self, candidates: list[Candidate], whole: Fold, sample: Sample | None
    ) -> tuple[list[FittedTree], int]:
        """Return the fits that there is time for, the leader's first, and its number of rows."""
        leader, *others = candidates
        if sample is None and leader.n_landmarks:
            with self.make_workers() as workers:
                whole = REPRESENTATIONS[leader.metric].view(whole, workers)
                sample = draw_sample(whole.study.data, whole.study.seed, workers)
        if sample is None and self.deadline == math.inf:
            with self.make_workers() as workers:
                finish = partial(self._finish, whole, workers)
                return workers.map(finish, candidates), whole.training.rows.size
        if sample is None:
            best = self._fit_in_time(leader, whole)
        else:
            best = self._fit_everything(leader, whole, sample)
        fits = [best.fitted]
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            for candidate in others:
                workers.checkpoint()
                if sample is None:
                    fits.append(self._finish(whole, workers, candidate))
                else:
                    fits.append(self._fit(whole, candidate, workers, sample))
        return fits, best.n_rows

    def _finish(self, whole: Fold, workers: Workers, candidate: Candidate) -> FittedTree:
        """Return the fit on all rows. One that lacks only a few serves as it is, if it is dear."""
        representation = REPRESENTATIONS[candidate.metric]
        view = representation.view(whole, workers)
        trials = self.trials.get(candidate, ())
        for fold, fitted in trials[:1]:
            lacks_few = fold.training.rows.size >= _NEARLY_ALL * whole.training.rows.size
            if lacks_few and fold.present.all() and not fold.is_hard and len(trials) == 1:
                return _put_behind(fitted, view)
        return _put_behind(
            representation.finish(view, candidate, trials, workers, self.progress), view
        )

    def _fit(
        self, fold: Fold, candidate: Candidate, workers: Workers, sample: Sample | None = None
    ) -> FittedTree:
        representation = REPRESENTATIONS[candidate.metric]
        view = representation.view(fold, workers)
        progress = self.progress if sample else SILENT
        return _put_behind(
            representation.fit_member(view, candidate, workers, progress, sample), view
        )

    def _fit_in_time(self, candidate: Candidate, whole: Fold) -> Fit:
        """Return a fit on ever larger subsamples of the rows in memory, while there is time."""
        n_rows = whole.training.rows.size
        tried = [trial for trial in self.trials.get(candidate, ()) if trial.fold.present.all()]
        started = time.monotonic()
        with self.make_workers() as workers:
            if tried:
                best = Fit(
                    _put_behind(tried[0].fitted, tried[0].fold), tried[0].fold.training.rows.size
                )
            else:
                fold = whole.subsample(_SURE_ROWS)
                best = Fit(self._fit(fold, candidate, workers), fold.training.rows.size)
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            while (size := self._next_size(best.n_rows, n_rows, started)) < n_rows:
                fold = whole.subsample(size)
                started = time.monotonic()
                best = Fit(self._fit(fold, candidate, workers), fold.training.rows.size)
            if best.n_rows < n_rows:
                best = Fit(self._finish(whole, workers, candidate), n_rows)
        return best

    def _fit_everything(self, candidate: Candidate, whole: Fold, sample: Sample) -> Fit:
        """Return a fit on the sample and all rows beyond it or, if time runs out, on the sample."""
        if self.deadline < math.inf:
            alone = sample.alone
            training = make_training_set(alone.X, alone.codes, alone.weights, whole.study.seed)
            own = replace(whole, training=training)
            fitted, n_rows = self._replace(trials={})._fit_in_time(candidate, own)  # noqa: SLF001
            best = Fit(fitted._replace(support=sample.rows[fitted.support]), n_rows)
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            best = Fit(self._fit(whole, candidate, workers, sample), int(sample.class_sizes.sum()))
        return best

    def _next_size(self, done: int, n_rows: int, started: float) -> int:
        """Return how many rows to fit next, given that a fit on `done` rows began at `started`."""
        now = time.monotonic()
        # Time grows at most with the square of the rows.
        growth = math.sqrt(max(0.0, self.deadline - now) / max(now - started, 1e-3))
        factor = max(1.5, min(_GROWTH, growth))
        return n_rows if done * growth > n_rows / 1.5 else int(factor * done)


def _put_behind(fitted: FittedTree, view: Fold) -> FittedTree:
    """Return the fit with the steps that derive the columns that it was fitted on."""
    member = fitted.member
    for step in reversed(view.study.steps):
        member = member.behind(step)
    return fitted._replace(member=member)
