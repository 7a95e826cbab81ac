"""Fit the chosen candidates: exactly or on landmarks, and on as many rows as there is time for."""

import contextlib
import math
import time
from dataclasses import replace
from typing import NamedTuple

from svmtree._features.training_set import make_training_set
from svmtree._training.config import Progress
from svmtree._training.fitting import FittedTree
from svmtree._training.large import sampling
from svmtree._training.large.sampling import Sample, draw_sample
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._utils.workers import OutOfTime, WorkersFactory

_SURE_ROWS = 500  # This much is fitted whatever the time, so that there is a model.
_GROWTH = 3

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

    def fit_all(
        self, candidates: list[Candidate], whole: Fold, sample: Sample | None
    ) -> tuple[list[FittedTree], int]:
        """Return the fits that there is time for, the leader's first, and its number of rows."""
        leader, *others = candidates
        if sample is None and leader.n_landmarks:
            with self.make_workers() as workers:
                sample = draw_sample(whole.study.data, whole.study.seed, workers)
        if sample is None:
            best = self._fit_held_rows(leader, whole)
        else:
            best = self._fit_everything(leader, whole, sample)
        fits = [best.fitted]
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            for candidate in others:
                workers.checkpoint()
                fit = REPRESENTATIONS[candidate.metric].fit_member
                fits.append(fit(whole, candidate, workers, self.progress, sample))
        return fits, best.n_rows

    def _fit_held_rows(self, candidate: Candidate, whole: Fold) -> Fit:
        """Return a fit on the rows in memory. Under a deadline, it fits ever larger subsamples."""
        fit = REPRESENTATIONS[candidate.metric].fit_member
        n_rows = whole.training.rows.size
        if self.deadline == math.inf:
            with self.make_workers() as workers:
                return Fit(fit(whole, candidate, workers, self.progress), n_rows)
        fold = whole.subsample(_SURE_ROWS)
        started = time.monotonic()
        with self.make_workers() as workers:
            best = Fit(fit(fold, candidate, workers), fold.training.rows.size)
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            while best.n_rows < n_rows:
                fold = whole.subsample(self._next_size(best.n_rows, n_rows, started))
                started = time.monotonic()
                best = Fit(fit(fold, candidate, workers), fold.training.rows.size)
        return best

    def _fit_everything(self, candidate: Candidate, whole: Fold, sample: Sample) -> Fit:
        """Return a fit on the sample and all rows beyond it or, if time runs out, on the sample."""
        if self.deadline < math.inf:
            alone = sample.alone
            training = make_training_set(alone.X, alone.codes, alone.weights, whole.study.seed)
            fitted, n_rows = self._fit_held_rows(candidate, replace(whole, training=training))
            best = Fit(fitted._replace(support=sample.rows[fitted.support]), n_rows)
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            fit = REPRESENTATIONS[candidate.metric].fit_member
            fitted = fit(whole, candidate, workers, self.progress, sample)
            best = Fit(fitted, int(sample.class_sizes.sum()))
        return best

    def _next_size(self, done: int, n_rows: int, started: float) -> int:
        """Return how many rows to fit next, given that a fit on `done` rows began at `started`."""
        now = time.monotonic()
        # Time grows at most with the square of the rows.
        growth = math.sqrt(max(0.0, self.deadline - now) / max(now - started, 1e-3))
        factor = max(1.5, min(_GROWTH, growth))
        return n_rows if done * growth > n_rows / 1.5 else int(factor * done)
