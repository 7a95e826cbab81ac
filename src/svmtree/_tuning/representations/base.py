"""What the tuner asks of a representation. The defaults are those of a tree on scaled features."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from svmtree._features.checks import remap_row_numbers
from svmtree._training.config import SILENT, Progress
from svmtree._training.fitting import FittedTree, fit_tree_model
from svmtree._training.kernel_data import KernelSettings
from svmtree._training.large.sampling import Sample
from svmtree._tuning.candidates import KERNELS, Candidate
from svmtree._tuning.folds import Features, Fold
from svmtree._utils.workers import Workers


class Entry(Enum):
    """How a representation's candidates get into the search's final round."""

    CONTEST = auto()  # By beating the others on a subsample.
    COSTLY = auto()  # It is slow to learn, so it is screened on the final round's very folds.
    APART = auto()  # It errs on other rows than the rest, so it goes on however it compares.
    DIRECT = auto()  # It has no settings to screen, and enters as `first_candidate` says.


class Wishes(NamedTuple):
    """What the caller has fixed. None leaves a choice to the representations."""

    metrics: list[str] | None
    kernels: list[str] | None
    has_gamma: bool
    ample: bool  # Whether there is time for what seldom wins.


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
    shares_distances = True  # Whether screening may hold one matrix of distances for every gamma.

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        """Return the kernels to try it with, or none if it does not suit the data.

        If the caller has asked for it in vain, raise `ValueError`.
        """
        raise NotImplementedError

    def fit_features(self, fold: Fold, workers: Workers) -> Features:
        """Learn the pipeline from a fold's training rows."""
        raise NotImplementedError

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
            kernel=kernel, n_landmarks=candidate.n_landmarks, node_kernels=candidate.node_kernels
        )
        return fit_tree_model(fold.training, config, workers, progress, sample=sample)
