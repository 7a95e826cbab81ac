"""The fitted steps that take a matrix of features to the rows on which one tree works."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self, runtime_checkable

import numpy as np

from svmtree._features.bins import Bins
from svmtree._features.checks import extreme_value_error
from svmtree._features.class_scores import LinearScores, ValueScores
from svmtree._features.crosses import Crosses
from svmtree._features.given_kernels import CallableKernel, PrecomputedKernel
from svmtree._features.scaler import LARGEST, Scaler, stored_values
from svmtree._features.selection import Omission, Selection
from svmtree._features.tfidf import TfIdf
from svmtree._features.warp import Warp
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.csr import Rows
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor


class Step(Protocol):
    """A fitted map from one matrix of numbers to another, row by row."""

    @property
    def width(self) -> int:
        """The number of columns that it gives."""

    def transform(self, X: Matrix) -> Matrix: ...

    def output_names(self, names: list[str]) -> list[str]:
        """Return a name for each column that it gives, from those of its input."""

    def to_onnx(self, X: Tensor) -> Tensor: ...

    def serialize(self) -> Content:
        """Return the step's entry in a model file. Its "kind" is a key of `_READERS`."""


@runtime_checkable
class LevellingStep(Protocol):
    """A step that is level beyond the training values, and so hides how far out a value is."""

    def overshoot(self, X: Matrix) -> Array:
        """Return how far each row lies beyond them."""

    def place_rows(self, X: Array, rng: np.random.Generator) -> None:
        """Overwrite the columns of `X` that it reads with values like the training values."""


# Each takes a step's entry, and the width of the step's input.
_READERS: dict[str, Callable[[Fields, int], Step]] = {
    "tfidf": TfIdf.deserialize,
    "selection": Selection.deserialize,
    "omission": Omission.deserialize,
    "crosses": Crosses.deserialize,
    "bins": Bins.deserialize,
    "warp": Warp.deserialize,
    "linear_scores": LinearScores.deserialize,
    "value_scores": ValueScores.deserialize,
    "precomputed_kernel": PrecomputedKernel.deserialize,
    "callable_kernel": CallableKernel.deserialize,
}


@dataclass(frozen=True)
class FeaturePipeline:
    """Runs `steps` in order and then `scaler`, which gives float32 rows, dense or sparse."""

    scaler: Scaler
    steps: tuple[Step, ...] = ()

    @property
    def width(self) -> int:
        return self.scaler.width

    @property
    def sparse(self) -> bool:
        return self.scaler.sparse

    @property
    def has_given_kernel(self) -> bool:
        """Whether its output is the values of the caller's kernel, instead of features."""
        return any(isinstance(step, PrecomputedKernel | CallableKernel) for step in self.steps)

    def behind(self, step: Step) -> "FeaturePipeline":
        return FeaturePipeline(self.scaler, (step, *self.steps))

    def transform(self, X: Matrix, rows: Array | None = None) -> Rows:
        """Return some rows of `X`, all by default, in shape (n_rows, width)."""
        if not self.steps:
            return self.scaler.transform(X, rows)
        return self.scaler.transform(self.apply_steps(X if rows is None else X[rows]))

    def apply_steps(self, X: Matrix) -> Matrix:
        for step in self.steps:
            X = step.transform(X)
        return X

    def transform_checked(self, X: Matrix, rows: Array) -> Rows:
        """Like `transform`, but refuse values that are missing or too large to train on."""
        found = self.transform(X, rows)
        values = stored_values(found)
        if not -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
            raise extreme_value_error(X, rows)
        return found

    def overshoot(self, X: Matrix) -> Array:
        """Return how far each row lies beyond where a step levels off, or else zeros."""
        for place, step in enumerate(self.steps):
            if isinstance(step, LevellingStep):
                for earlier in self.steps[:place]:
                    X = earlier.transform(X)
                return step.overshoot(X)
        return np.zeros(X.shape[0])

    def output_names(self, names: list[str]) -> list[str]:
        for step in self.steps:
            names = step.output_names(names)
        return names

    def to_onnx(self, X: Tensor) -> Tensor:
        for step in self.steps:
            X = step.to_onnx(X)
        return self.scaler.to_onnx(X)

    def serialize(self) -> Content:
        steps = [step.serialize() for step in self.steps]
        return {"steps": steps, "scaler": self.scaler.serialize()}

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        steps = []
        for entry in fields.sections("steps"):
            steps.append(_READERS[entry.choice("kind", _READERS)](entry, width))
            width = steps[-1].width
            require(width, "width")
        return cls(Scaler.deserialize(fields.section("scaler"), width), tuple(steps))
