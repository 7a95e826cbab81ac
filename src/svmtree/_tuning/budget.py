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
    trained: FittedTree
    n_rows: int  # Distinct ones that it was fitted on.


class FinalFit(NamedTuple):
    candidate: Candidate
    make_workers: WorkersFactory
    deadline: float
    progress: Progress

    def on_held_rows(self, whole: Fold) -> Fit:
        n_rows = whole.training.rows.size
        fold = whole if self.deadline == math.inf else whole.subsample(_SURE_ROWS)
        started = time.monotonic()
        with self.make_workers() as workers:
            progress = self.progress if fold is whole else SILENT
            best = Fit(
                fit_candidate(fold, self.candidate, workers, progress), fold.training.rows.size
            )
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            while best.n_rows < n_rows:
                fold = whole.subsample(self._next_size(best.n_rows, n_rows, started))
                started = time.monotonic()
                trained = fit_candidate(fold, self.candidate, workers)
                best = Fit(trained, fold.training.rows.size)
        return best

    def on_everything(self, whole: Fold, sample: Sample) -> Fit:
        if self.deadline < math.inf:
            X, codes, weights, *_ = sample.alone
            training = make_training_set(X, codes, weights, whole.study.seed)
            trained, n_rows = self.on_held_rows(replace(whole, training=training))
            best = Fit(trained._replace(support=sample.rows[trained.support]), n_rows)
        with contextlib.suppress(OutOfTime), self.make_workers(self.deadline) as workers:
            trained = fit_candidate(whole, self.candidate, workers, self.progress, sample)
            best = Fit(trained, int(sample.class_sizes.sum()))
        return best

    def _next_size(self, done: int, n_rows: int, started: float) -> int:
        now = time.monotonic()
        # Time grows at most with the square of the rows.
        growth = math.sqrt(max(0.0, self.deadline - now) / max(now - started, 1e-3))
        return (
            n_rows if done * growth > n_rows / 1.5 else int(max(1.5, min(_GROWTH, growth)) * done)
        )
