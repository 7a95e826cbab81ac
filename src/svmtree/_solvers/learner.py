"""What a learner is given and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from svmtree._solvers.base import Solver
from svmtree._utils.arrays import Array, concatenate_ranges, offsets_from_sizes
from svmtree._utils.csr import Csr
from svmtree._utils.workers import Workers

Report = Callable[[float], None]


@dataclass(frozen=True)
class Problems:
    """Two-class problems. Problem k has the rows and signs from `offsets[k]` to `offsets[k + 1]`."""

    rows: Array
    signs: Array
    offsets: Array

    def __len__(self) -> int:
        return self.offsets.size - 1

    @property
    def sizes(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def efforts(self) -> Array:
        """A guess at each problem's share of the work."""
        efforts = self.sizes**1.5
        return efforts / efforts.sum()

    def span(self, k: int) -> slice:
        return slice(self.offsets[k], self.offsets[k + 1])

    def places(self, chosen: Array) -> Array:
        """Where the chosen problems' rows stand in the flat arrays."""
        return concatenate_ranges(
            self.offsets[chosen], self.offsets[chosen + 1] - self.offsets[chosen]
        )

    def subset(self, chosen: Array) -> Self:
        places = self.places(chosen)
        return type(self)(
            self.rows[places], self.signs[places], offsets_from_sizes(self.sizes[chosen])
        )

    @classmethod
    def on_same_rows(cls, rows: Array, signs: Array) -> Self:
        """One problem for each row of the matrix `signs`."""
        return cls(
            np.tile(rows, len(signs)), signs.ravel(), offsets_from_sizes([rows.size] * len(signs))
        )


class Stage(NamedTuple):
    """Settings for one solve. The next stage starts from it, so costs may only rise."""

    costs: Array  # C times the weight of each training row. Zero holds a row out.
    tol: float


class BinarySolutions(NamedTuple):
    """The solutions of some problems at one stage."""

    weights: Csr  # A row for each problem: over features if linear, else over training rows.
    bias: Array
    margins: Array  # f on each problem's own rows, held out or not, laid out like `Problems.rows`.
    gaps: Array
    squared_norms: Array


Train = Callable[[Problems, Sequence[Stage], Report], list[BinarySolutions]]


def merge_solutions(
    problems: Problems, groups: Sequence[Array], solved: Sequence[list[BinarySolutions]]
) -> list[BinarySolutions]:
    """Each stage's solutions in the problems' order, given those of groups of them."""
    numbers = np.concatenate(groups)
    order, places = numbers.argsort(), problems.places(numbers)

    def joined(parts: Sequence[BinarySolutions]) -> BinarySolutions:
        weights, *arrays = zip(*parts, strict=True)
        (bias, found, gaps, norms), margins = map(np.concatenate, arrays), np.empty(places.size)
        margins[places] = found
        return BinarySolutions(
            Csr.stacked(weights)[order], bias[order], margins, gaps[order], norms[order]
        )

    return [joined(parts) for parts in zip(*solved, strict=True)]


class Sketch(NamedTuple):
    """A few features that stand in for the kernel: f = features @ v has |w|^2 = v' metric v."""

    features: Array
    metric: Array
    lean: float  # Towards even splits: the cruder the features, the more.


def dual_bounds(signs: Array, costs: Array) -> tuple[Array, Array]:
    return np.minimum(signs, 0) * costs, np.maximum(signs, 0) * costs


def ignore_progress(_: float) -> None:
    pass


class Learner(ABC):
    workers: Workers
    linear: bool
    squared = False  # Whether the loss is the squared hinge.
    sample_size: int  # How many of a node's rows its split is chosen on.

    def finalists(self, n_rows: int) -> int:
        """How many candidate splits of a sample are worth solving in full."""
        return 1

    @abstractmethod
    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report = ignore_progress
    ) -> list[BinarySolutions]:
        """Solve every problem at every stage. `report` hears of each share of work done."""

    @abstractmethod
    def sketch(self, rows: Array, groups: Array) -> Sketch:
        """Features of the given rows, good for telling their groups apart."""

    @abstractmethod
    def solver_with_mean(self, rows: Array, shares: Array, places: Array, targets: Array) -> Solver:
        """A hinge solver on the rows `rows[places]`; place `rows.size` is their weighted mean."""
