"""Fit the winner before a deadline, on as many rows as there is time for."""

import contextlib
import math
import time

from svmtree._runtime.workers import OutOfTime, Workers
from svmtree._training.progress import Progress
from svmtree._training.trainer import Trained
from svmtree._tuning.candidates import Candidate, fitted
from svmtree._tuning.folds import Fold

_SURE_ROWS = 500  # This much is fitted whatever the time, so that there is a model.
_GROWTH = 3


def fitted_in_time(
    whole: Fold, candidate: Candidate, threads: int, deadline: float, progress: Progress
) -> tuple[Trained, Fold]:
    """The model, and the part of the data that it was fitted on."""
    n_rows = whole.training.rows.size
    fold = whole if deadline == math.inf else whole.thinned(_SURE_ROWS)
    started = time.monotonic()
    with Workers(threads) as workers:
        best = fitted(fold, candidate, workers, progress if fold is whole else Progress()), fold
    with contextlib.suppress(OutOfTime), Workers(threads, deadline) as workers:
        while (done := fold.training.rows.size) < n_rows:
            now = time.monotonic()
            # Time grows at most with the square of the rows.
            affordable = done * math.sqrt(max(0.0, deadline - now) / max(now - started, 1e-3))
            fold = whole.thinned(
                n_rows
                if affordable > n_rows / 1.5
                else int(max(1.5, min(_GROWTH, affordable / done)) * done)
            )
            started = now
            best = fitted(fold, candidate, workers, Progress()), fold
    return best
