"""All the settings of one fit, and the receiver of its progress."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svmtree._features.training_set import TrainingSet
from svmtree._solvers.base import NO_LIMIT
from svmtree._solvers.learner import Report, ignore_progress
from svmtree._training.kernel_data import KernelSettings
from svmtree._training.splits.hierarchy import Grouping
from svmtree._training.splits.node import ClusteringSettings
from svmtree._utils.arrays import Array

USUAL_TOL = 1e-3  # As in LIBSVM.
_LEAST_COST = 1e-30  # C times the largest weight has to stay well inside the range of float32.
_LARGEST_COST = 1e30


class FitConfig(NamedTuple):
    """What `fit_tree_model` is told besides its data. Most are `SDTClassifier`'s parameters."""

    C: float
    grouping: Grouping  # The caller's hierarchy, over the classes that the data has.
    class_factors: Array  # From `class_weight`, shape (n_classes,).
    kernel: KernelSettings = KernelSettings()
    split: str = "margin"
    decision: str = "runoff"
    clustering: ClusteringSettings = ClusteringSettings()
    tol: float = USUAL_TOL
    seed: int = 0
    n_landmarks: int | None = None
    node_kernels: bool = False
    max_iter: int = NO_LIMIT

    def weights(self, training_set: TrainingSet) -> Array:
        """Return each training row's weight times its class's factor, shape (n_rows,)."""
        factors = self.class_factors.repeat(np.diff(training_set.class_offsets))
        weights = training_set.weights * factors
        if not _LEAST_COST <= self.C * float(weights.max()) <= _LARGEST_COST:
            raise ValueError(
                f"C times the largest weight must lie between {_LEAST_COST:g} and "
                f"{_LARGEST_COST:g}, but is {self.C * float(weights.max()):g}."
            )
        return weights


class Progress:
    """Receives reports of a fit's progress. This base class ignores them."""

    @contextlib.contextmanager
    def phase(self, name: str, share: float) -> Iterator[Report]:
        """Enter a phase that takes about `share` of the fit. Any thread may report on it."""
        yield ignore_progress

    def part(self, share: float) -> "Progress":
        """Return the progress of a fit that is only `share` of the whole."""
        return self


SILENT = Progress()
