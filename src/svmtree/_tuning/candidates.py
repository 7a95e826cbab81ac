"""The settings that the search chooses between, and how one choice is fitted."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

from svmtree._preprocessing.checks import remap_row_numbers
from svmtree._preprocessing.metrics import LEARNED
from svmtree._training.fitting import FittedTree, fit_tree_model
from svmtree._training.kernel_data import KernelSettings
from svmtree._training.progress import SILENT, Progress
from svmtree._training.sampling import Sample
from svmtree._tuning.folds import Fold
from svmtree._utils.workers import Workers

KERNELS = ("rbf", "laplacian", "linear")


class Family(NamedTuple):
    """A metric and a kernel. The candidates of one family differ mainly in gamma and C."""

    metric: str
    kernel: str


class Candidate(NamedTuple):
    """One choice of all the settings that are tuned."""

    metric: str
    kernel: str
    gamma: float | None  # In the metric's units. None for the linear kernel.
    C: float
    node_kernels: bool = False
    n_landmarks: int | None = None

    @property
    def family(self) -> Family:
        return Family(self.metric, self.kernel)

    def richness(self, sparse: bool) -> int:
        """Return a rank that rises with how easily the candidate fits noise, or what it costs."""
        unusual = self.kernel != "linear" if sparse else self.kernel == "laplacian"
        return unusual + 2 * (self.metric in (*LEARNED, "warp")) + 4 * self.node_kernels


def kernel_settings(
    fold: Fold, family: Family, gamma: float | None, workers: Workers
) -> KernelSettings:
    """Return the family's kernel settings, with its metric fitted on the fold's training rows."""
    pipeline, rows = fold.transform(family.metric, workers)
    # Where a rare class is nowhere the likeliest, the hinge's optimum is a constant.
    loss = "squared_hinge" if family.metric == "warp" or fold.study.ranks_rows else "auto"
    return KernelSettings(family.kernel, gamma or 1.0, loss=loss, pipeline=pipeline, rows=rows)


def fit_candidate(
    fold: Fold,
    candidate: Candidate,
    workers: Workers,
    progress: Progress = SILENT,
    sample: Sample | None = None,
) -> FittedTree:
    """Fit on the fold's training rows or, given a `sample`, on it and all the rows beyond it."""
    if sample:
        fold = replace(fold, training=sample.training_set(fold.study.seed))
    with remap_row_numbers(sample.rows) if sample else contextlib.nullcontext():
        kernel = kernel_settings(fold, candidate.family, candidate.gamma, workers)
    config = fold.config(candidate.C)._replace(
        kernel=kernel, n_landmarks=candidate.n_landmarks, node_kernels=candidate.node_kernels
    )
    return fit_tree_model(fold.training, config, workers, progress, sample=sample)
