"""What is being chosen, and how a choice is fitted."""

from dataclasses import replace
from typing import Any, NamedTuple

from svmtree._inputs.canonical import Canonical
from svmtree._inputs.metrics import LEARNED
from svmtree._kernels.base import KINDS, Kernel
from svmtree._runtime.workers import Workers
from svmtree._streaming.fitting import landmark_crew, streamed
from svmtree._streaming.sampling import Sample
from svmtree._training.progress import Progress
from svmtree._training.space import USUAL_CACHE_BYTES, Space, kernel_space, linear_space
from svmtree._training.trainer import Trained
from svmtree._tuning import nodewise
from svmtree._tuning.folds import Fold

KERNELS = ("rbf", "laplacian", "linear")


class Family(NamedTuple):
    metric: str
    kernel: str


class Candidate(NamedTuple):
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
        """Ranks candidates by how easily they could fit noise, or how much they cost."""
        unusual = self.kernel != "linear" if sparse else self.kernel == "laplacian"
        return unusual + 2 * (self.metric in LEARNED) + 4 * self.node_kernels


def space_for(fold: Fold, family: Family, gamma: float | None, workers: Workers) -> Space:
    frame, rows = fold.frame(family.metric), fold.rows(family.metric)
    if gamma is None:
        return linear_space(frame, rows, "auto", workers)
    kernel = Kernel(KINDS.index(family.kernel), float(gamma))
    return kernel_space(frame, rows, kernel, fold.training, USUAL_CACHE_BYTES, workers)


def fitted(fold: Fold, candidate: Candidate, workers: Workers, progress: Progress) -> Trained:
    space = space_for(fold, candidate.family, candidate.gamma, workers)
    recipe = fold.recipe(candidate.C)
    tree = recipe.tree(space, fold.training, progress)
    crew = landmark_crew(space, fold.training, candidate.n_landmarks)
    if candidate.node_kernels:
        costs = candidate.C * recipe.weights(fold.training)
        space, train_nodes = nodewise.chosen(space, tree, fold.training.class_starts, costs)
        crew = crew._replace(train_nodes=train_nodes)
    return recipe.trained(space, fold.training, tree, progress, crew)


def fitted_on_everything(
    sample: Sample, whole: Fold, candidate: Candidate, workers: Workers, progress: Progress
) -> Trained:
    def space_of(X: Any, chosen: Canonical) -> Space:
        fold = replace(whole, X=X, training=chosen)
        return space_for(fold, candidate.family, candidate.gamma, workers)

    return streamed(sample, whole.recipe(candidate.C), space_of, candidate.n_landmarks, progress)
