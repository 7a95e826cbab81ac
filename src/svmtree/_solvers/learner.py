"""What a learner is given and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from svmtree._solvers.base import NO_LIMIT, Solver
from svmtree._utils.arrays import Array, concatenate_ranges, offsets_from_sizes
from svmtree._utils.csr import Csr
from svmtree._utils.workers import Workers

Report = Callable[[float], None]


@dataclass(frozen=True)
class Problems:
    """Two-class problems. Problem k has the rows and signs in `offsets[k] : offsets[k + 1]`."""

    rows: Array
    signs: Array
    offsets: Array

    def __len__(self) -> int:
        return self.offsets.size - 1

    @property
    def sizes(self) -> Array:
        """The number of rows in each problem, shape (n_problems,)."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def efforts(self) -> Array:
        """A guess at each problem's fraction of the work, shape (n_problems,)."""
        efforts = self.sizes**1.5
        return efforts / efforts.sum()

    def span(self, k: int) -> slice:
        """Return problem k's slice of the flat arrays."""
        return slice(self.offsets[k], self.offsets[k + 1])

    def places(self, selected: Array) -> Array:
        """Return the positions of the selected problems' rows in the flat arrays."""
        first = self.offsets[selected]
        return concatenate_ranges(first, self.offsets[selected + 1] - first)

    def subset(self, selected: Array) -> Self:
        """Return the selected problems, in the order given."""
        places = self.places(selected)
        offsets = offsets_from_sizes(self.sizes[selected])
        return type(self)(self.rows[places], self.signs[places], offsets)

    @classmethod
    def on_same_rows(cls, rows: Array, signs: Array) -> Self:
        """Return one problem for each row of `signs`, which has shape (n_problems, len(rows))."""
        offsets = offsets_from_sizes([rows.size] * len(signs))
        return cls(np.tile(rows, len(signs)), signs.ravel(), offsets)


class Stage(NamedTuple):
    """Settings for one solve. The next stage starts from it, so costs may only rise."""

    costs: Array  # C times the weight of each training row. Zero holds a row out.
    tol: float


class BinarySolutions(NamedTuple):
    """The solutions of some problems at one stage. Most arrays have shape (n_problems,)."""

    weights: Csr  # A row for each problem: over features if linear, else over training rows.
    bias: Array
    margins: Array  # f on each problem's own rows, held out or not, laid out like `Problems.rows`.
    gaps: Array
    squared_norms: Array  # |w|^2 of each problem.
    steps: int = 0  # The most that any of them took.

    def subset(self, problems: Problems, selected: Array) -> "BinarySolutions":
        """Return the solutions of the selected ones of `problems`."""
        return BinarySolutions(
            weights=self.weights[selected],
            bias=self.bias[selected],
            margins=self.margins[problems.places(selected)],
            gaps=self.gaps[selected],
            squared_norms=self.squared_norms[selected],
            steps=self.steps,
        )


Train = Callable[[Problems, Sequence[Stage], Report], list[BinarySolutions]]


def merge_solutions(
    problems: Problems, groups: Sequence[Array], solved: Sequence[list[BinarySolutions]]
) -> list[BinarySolutions]:
    """Return each stage's solutions in the problems' order.

    `solved[g]` holds every stage's solutions of the problems whose indices are `groups[g]`.
    """
    numbers = np.concatenate(groups)
    order = numbers.argsort()
    places = problems.places(numbers)

    def join_stage(parts: Sequence[BinarySolutions]) -> BinarySolutions:
        margins = np.empty(places.size)
        margins[places] = np.concatenate([part.margins for part in parts])
        return BinarySolutions(
            weights=Csr.stacked([part.weights for part in parts], numbers),
            bias=np.concatenate([part.bias for part in parts])[order],
            margins=margins,
            gaps=np.concatenate([part.gaps for part in parts])[order],
            squared_norms=np.concatenate([part.squared_norms for part in parts])[order],
            steps=max(part.steps for part in parts),
        )

    return [join_stage(parts) for parts in zip(*solved, strict=True)]


class Sketch(NamedTuple):
    """A few features that stand in for the kernel: f = features @ v has |w|^2 = v' metric v.

    `features` has shape (n_rows, n_features), and `metric` (n_features, n_features).
    """

    features: Array
    metric: Array
    lean: float  # How strongly to prefer even splits: the cruder the features, the more.


def dual_bounds(signs: Array, costs: Array) -> tuple[Array, Array]:
    """Return the lower and upper bounds of the signed coefficients, each of shape (n_rows,)."""
    return np.minimum(signs, 0) * costs, np.maximum(signs, 0) * costs


def ignore_progress(_: float) -> None:
    """Discard a progress report."""


class Learner(ABC):
    """Trains two-class SVMs on subsets of one training set, and helps to choose splits."""

    workers: Workers
    linear: bool
    squared = False  # Whether the loss is the squared hinge.
    max_iter = NO_LIMIT  # The caller's bound on the steps of one solve.
    sample_size: int  # How many of a node's rows are used to choose its split.

    def finalists(self, n_rows: int) -> int:
        """Return how many candidate splits of a sample are worth solving in full."""
        return 1

    @abstractmethod
    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report = ignore_progress
    ) -> list[BinarySolutions]:
        """Return the solutions of all problems at each stage. `report` gets each fraction done."""

    @abstractmethod
    def sketch(self, rows: Array, groups: Array) -> Sketch:
        """Return features of the given rows that are good for telling their groups apart."""

    @abstractmethod
    def solver_with_mean(self, rows: Array, shares: Array, places: Array, targets: Array) -> Solver:
        """Return a hinge-loss solver on `rows[places]`.

        The position `rows.size` stands for the mean of `rows`, weighted by `shares`.
        """
