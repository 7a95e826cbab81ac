"""The representation that fits the learned warp's kernel tree in cells."""

import numpy as np

from svmtree._model.cells import CellsMember, find_nearest
from svmtree._training.config import SILENT, FitConfig, Progress
from svmtree._training.fitting import FittedTree
from svmtree._training.kernel_data import KernelSettings
from svmtree._training.large.cells import Partition
from svmtree._training.large.sampling import Sample
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations.base import Entry, Wishes
from svmtree._tuning.representations.learned_warp import LEARNED_FOR, LearnedWarp
from svmtree._utils.arrays import Array
from svmtree._utils.workers import Workers

# An exact tree costs its rows times its support vectors, and these are about as many as the errors.
_EXACT_UP_TO_ROWS = 8000  # On noisy rows. Each row trains two cells, so fewer would gain nothing.
_EXACT_ERRORS = 2200  # Rows times `needs_cells`' errors.
_MOST_EXACT_ROWS = 19_000
_TRIAL_CELLS = 4
_TRIAL_ROWS = 600  # Of the validation rows. More cells are tried until they hold so many.


class WarpInCells(LearnedWarp):
    name = "cells"
    entry = Entry.DIRECT
    can_be_asked_for = False
    can_lead = False
    tol = 0.1  # Two cells are averaged, which drowns what a closer solution would change.

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        return []  # The search turns to it where an exact tree would be slow.

    def fit_member(
        self,
        fold: Fold,
        candidate: Candidate,
        workers: Workers,
        progress: Progress = SILENT,
        sample: Sample | None = None,
    ) -> FittedTree:
        pipeline, rows = fold.represent(self, workers)
        with progress.phase("cells", 1.0):
            partition = Partition(fold.training, np.asarray(rows), fold.study.seed, workers)
            numbers = range(len(partition.centres))
            cells, support = partition.fit_cells(numbers, self._configure(fold, candidate), workers)
        n_classes = int(np.count_nonzero(fold.present))
        member = CellsMember(pipeline, partition.centres, tuple(cells), n_classes)
        return FittedTree(member, support, np.zeros(1), None, 0)

    def try_few(self, fold: Fold, candidate: Candidate, workers: Workers) -> tuple[Array, Array]:
        """Fit a few cells, and return the validation rows in them with their probabilities.

        The rows are places among the fold's validation rows.
        """
        fold = self.view(fold, workers)
        pipeline, rows = fold.represent(self, workers)
        partition = Partition(fold.training, np.asarray(rows), fold.study.seed, workers)
        asked = np.asarray(pipeline.transform_checked(fold.X, fold.validation.rows))
        nearest = find_nearest(asked, partition.centres, 1)[:, 0]
        numbers, sizes = np.unique(nearest, return_counts=True)
        numbers = numbers[: max(_TRIAL_CELLS, sizes.cumsum().searchsorted(_TRIAL_ROWS) + 1)]
        cells, _ = partition.fit_cells(numbers.tolist(), self._configure(fold, candidate), workers)
        probabilities = np.zeros((nearest.size, np.count_nonzero(fold.present)))
        for number, cell in zip(numbers, cells, strict=True):
            own = np.flatnonzero(nearest == number)
            probabilities[own[:, None], cell.classes] = cell.predict(asked[own])
        places = np.flatnonzero(np.isin(nearest, numbers))
        return places, probabilities[places]

    def _configure(self, fold: Fold, candidate: Candidate) -> FitConfig:
        kernel = KernelSettings(LEARNED_FOR, 1.0, loss=self.loss)
        return fold.config(candidate.C)._replace(kernel=kernel, tol=self.tol)


def needs_cells(n_rows: int, errors: float) -> bool:
    """Whether an exact tree would be slow. `errors` is 0 if perfect, and 1 for guessing."""
    most = np.clip(_EXACT_ERRORS / max(errors, 1e-9), _EXACT_UP_TO_ROWS, _MOST_EXACT_ROWS)
    return bool(n_rows > most)
