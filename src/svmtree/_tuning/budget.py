"""Fit the winner before a deadline, on as many rows as there is time for."""

import contextlib
import math
import time
from dataclasses import replace
from typing import NamedTuple

from svmtree._preprocessing.training_set import make_training_set
from svmtree._training.fitting import FittedTree
from svmtree._training.progress import SILENT, Progress
from svmtree._training.sampling import Sample
from svmtree._tuning.candidates import Candidate, fit_candidate
from svmtree._tuning.folds import Fold
from svmtree._utils.workers import OutOfTime, WorkersFactory

_SURE_ROWS = 500  # This much is fitted whatever the time, so that there is a model.
_GROWTH = 3


class Fit(NamedTuple):
    """A fitted tree, and how much of the data there was time for."""

    fitted: FittedTree
    n_rows: int  # The number of distinct rows that it was fitted on.


class FinalFit(NamedTuple):
    """Fits the winning candidate by `deadline`, which is on the clock of `time.monotonic`."""

    candidate: Candidate
    make_workers: WorkersFactory
    deadline: float
    progress: Progress

    def on_held_rows(self, whole: Fold) -> Fit:
        """Return a fit on the rows in memory. Under a deadline, it fits ever larger subsamples."""
        n_rows = whole.training.rows.size
        fold = whole if self.deadline == math.inf else whole.subsample(_SURE_ROWS)
        started = time.monotonic()
        with self.make_workers() as workers:
            progress = self.progress if fold is whole else SILENT
            fitted = fit_candidate(fold, self.candidate, workers, progress)
            best = Fit(fitted, fold.training.rows.size)
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            while best.n_rows < n_rows:
                fold = whole.subsample(self._next_size(best.n_rows, n_rows, started))
                started = time.monotonic()
                fitted = fit_candidate(fold, self.candidate, workers)
                best = Fit(fitted, fold.training.rows.size)
        return best

    def on_everything(self, whole: Fold, sample: Sample) -> Fit:
        """Return a fit on the sample and all rows beyond it or, if time runs out, on the sample."""
        if self.deadline < math.inf:
            X, codes, weights, *_ = sample.alone
            training = make_training_set(X, codes, weights, whole.study.seed)
            fitted, n_rows = self.on_held_rows(replace(whole, training=training))
            best = Fit(fitted._replace(support=sample.rows[fitted.support]), n_rows)
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            fitted = fit_candidate(whole, self.candidate, workers, self.progress, sample)
            best = Fit(fitted, int(sample.class_sizes.sum()))
        return best

    def fit_others(
        self, candidates: list[Candidate], whole: Fold, sample: Sample | None
    ) -> list[FittedTree]:
        """Return the fits of the average's other members, as far as there is time for them."""
        trees = []
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            for candidate in candidates:
                workers.checkpoint()
                trees.append(fit_candidate(whole, candidate, workers, self.progress, sample))
        return trees

    def _next_size(self, done: int, n_rows: int, started: float) -> int:
        """Return how many rows to fit next, given that a fit on `done` rows began at `started`."""
        now = time.monotonic()
        # Time grows at most with the square of the rows.
        growth = math.sqrt(max(0.0, self.deadline - now) / max(now - started, 1e-3))
        factor = max(1.5, min(_GROWTH, growth))
        return n_rows if done * growth > n_rows / 1.5 else int(factor * done)
