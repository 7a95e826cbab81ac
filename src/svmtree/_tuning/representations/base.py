"""What the tuner asks of a representation. The defaults are those of a tree on scaled features."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from svmtree._training.config import SILENT, USUAL_TOL, Progress
from svmtree._training.fitting import FittedTree, fit_tree_model
from svmtree._training.kernel_data import KernelSettings
from svmtree._training.large.sampling import Sample
from svmtree._tuning.candidates import KERNELS, Candidate
from svmtree._tuning.folds import Features, Fold
from svmtree._utils.checks import remap_row_numbers
from svmtree._utils.workers import Workers


class Entry(Enum):
    """How a representation's candidates get into the search's final round."""

    CHEAP = auto()  # It is tried first, as `first_candidate` says, and shows what else may pay.
    CONTEST = auto()  # By beating the others on a subsample.
    APART = auto()  # It errs on other rows than the rest, so it goes on however it compares.
    DIRECT = auto()  # It has no settings to screen, and enters as `first_candidate` says.


class Wishes(NamedTuple):
    """What the caller has fixed. None leaves a choice to the representations."""

    metrics: list[str] | None
    kernels: list[str] | None
    has_gamma: bool
    ample: bool  # Whether there is time for what seldom wins.
    is_open: bool = False  # Whether nothing at all is fixed.


class Trial(NamedTuple):
    """A candidate's fit on one fold, which is as the representation sees it."""

    fold: Fold
    fitted: FittedTree


class Representation:
    """Decides whether it suits the data, how it is fitted, and with which grid and loss."""

    name: str
    kernels: tuple[str, ...] = KERNELS  # It never hears of a wish for any other.
    entry = Entry.CONTEST
    can_lead = True  # Only a `TreeMember` can, since the leader's tree is the one that is shown.
    can_be_asked_for = True  # Otherwise it joins whenever it suits, whatever `metrics` says.
    richness = 0  # A richer candidate has to win by more than the noise.
    prior_weight = 0.0  # Beside the first tree's 1, where nothing can be validated.
    loss = "auto"
    Cs: Sequence[float] | None = None  # None takes those that are usual for the kernel.
    tol = USUAL_TOL
    takes_derived = False  # Whether it sees class scores and crosses in place of wide columns.
    features_name = ""  # Shared by the representations that learn the same features.

    def view(self, fold: Fold, workers: Workers) -> Fold:
        """Return the fold as the other methods expect it."""
        return fold.derive(workers) if self.takes_derived else fold

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        """Return the kernels to try it with, or none if it does not suit the data.

        If the caller has asked for it in vain, raise `ValueError`.
        """
        raise NotImplementedError

    def fit_features(self, fold: Fold, workers: Workers) -> Features:
        """Learn the pipeline from a fold's training rows."""
        raise NotImplementedError

    def prepare(self, folds: Sequence[Fold], workers: Workers) -> None:
        """Learn at once what several folds will need, if that costs less than one by one."""

    def fix_gamma(self, kernel: str) -> float | None:
        """Return the one gamma to try, or None to search for it."""
        return None

    def first_candidate(self, kernel: str) -> Candidate:
        """Return the settings with which a `DIRECT` entry is fitted."""
        return Candidate(self.name, kernel, None, 1.0)

    def kernel_settings(
        self, fold: Fold, kernel: str, gamma: float | None, workers: Workers
    ) -> KernelSettings:
        """Return the kernel's settings, with the pipeline fitted on the fold's training rows."""
        pipeline, rows = fold.represent(self, workers)
        # Where a rare class is nowhere the likeliest, the hinge's optimum is a constant.
        loss = "squared_hinge" if fold.study.ranks_rows else self.loss
        return KernelSettings(kernel, gamma or 1.0, loss=loss, pipeline=pipeline, rows=rows)

    def fit_member(
        self,
        fold: Fold,
        candidate: Candidate,
        workers: Workers,
        progress: Progress = SILENT,
        sample: Sample | None = None,
    ) -> FittedTree:
        """Fit on the fold's training rows or, given a `sample`, on it and all rows beyond it."""
        if sample:
            fold = replace(fold, training=sample.training_set(fold.study.seed))
        with remap_row_numbers(sample.rows) if sample else contextlib.nullcontext():
            kernel = self.kernel_settings(fold, candidate.kernel, candidate.gamma, workers)
        config = fold.config(candidate.C)._replace(
            kernel=kernel,
            tol=self.tol,
            n_landmarks=candidate.n_landmarks,
            node_kernels=candidate.node_kernels,
        )
        return fit_tree_model(fold.training, config, workers, progress, sample=sample)

    def finish(
        self,
        whole: Fold,
        candidate: Candidate,
        trials: Sequence[Trial],
        workers: Workers,
        progress: Progress,
    ) -> FittedTree:
        """Fit on all rows, with whatever can be kept of the candidate's fits on the folds."""
        return self.fit_member(whole, candidate, workers, progress)
