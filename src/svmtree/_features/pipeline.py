"""The fitted steps that take a matrix of features to the rows on which one tree works."""

import hashlib
import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, Self, runtime_checkable

import numpy as np

from svmtree._features.bins import Bins
from svmtree._features.class_scores import LinearScores, ValueScores
from svmtree._features.crosses import Crosses
from svmtree._features.given_kernels import CallableKernel, PrecomputedKernel
from svmtree._features.scaler import LARGEST, Scaler, stored_values
from svmtree._features.selection import Omission, Selection
from svmtree._features.tfidf import TfIdf
from svmtree._features.warp import Warp
from svmtree._predict.plan import Plan
from svmtree._predict.routine import Routine
from svmtree._predict.rows import Slot, make_dense
from svmtree._predict.strangeness import AddOvershoot
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, batch_slices
from svmtree._utils.checks import extreme_value_error, remap_row_numbers
from svmtree._utils.csr import Csr, Rows
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

_CHUNK_ROWS = 4096


class Step(Protocol):
    """A fitted map from one matrix of numbers to another, row by row."""

    @property
    def width(self) -> int:
        """The number of columns that it gives."""

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        """Add its stages to a plan, and return their result."""

    def output_names(self, names: list[str]) -> list[str]:
        """Return a name for each column that it gives, from those of its input."""

    def to_onnx(self, X: Tensor) -> Tensor: ...

    def serialize(self) -> Content:
        """Return the step's entry in a model file. Its "kind" is a key of `_READERS`."""


@runtime_checkable
class LevellingStep(Protocol):
    """A step that is level beyond the training values, and so hides how far out a value is."""

    @property
    def ranges(self) -> tuple[Array, Array, Array]:
        """The columns that it reads, and the lowest and the highest value that it tells apart."""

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
        if self.sparse or self.has_given_kernel:
            return self.scaler.transform(self.apply_steps(X if rows is None else X[rows]))
        rows = np.arange(X.shape[0]) if rows is None else rows
        out = np.empty((rows.size, self.width), np.float32)
        for part in batch_slices(rows.size, _CHUNK_ROWS):  # So that no copy of all is float64.
            with remap_row_numbers(range(part.start, part.stop)):
                out[part] = np.asarray(self.scaler.transform(self.apply_steps(X[rows[part]])))
        return out

    def apply_steps(self, X: Matrix) -> Matrix:
        return self._all_steps(X)[0]

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        """Return what the steps give. Members that begin alike share those stages."""
        for step in self.steps:
            key = X, _fingerprint(step) if plan.has_members else id(step)
            X = plan.share(key, partial(step.lay_out, plan, X))
        return X

    def lay_out_rows(self, is_bounded: bool, plan: Plan, X: Slot) -> tuple[Slot]:
        """Return what the steps and then the scaler give."""
        X = self.lay_out(plan, X)
        scale = partial(self.scaler.lay_out, plan, X, is_bounded)
        return (plan.share((X, id(self.scaler), is_bounded), scale),)

    def transform_for_tree(self, X: Matrix, is_bounded: bool) -> Rows:
        """Return the very rows that a prediction works on."""
        (rows,) = self._for_trees[is_bounded](X)
        return Csr.from_scipy(rows) if self.sparse else rows

    @cached_property
    def _for_trees(self) -> list[Routine]:
        return [Routine(partial(self.lay_out_rows, is_bounded)) for is_bounded in (False, True)]

    @cached_property
    def _all_steps(self) -> Routine:
        return Routine(self._lay_out_steps)

    def _lay_out_steps(self, plan: Plan, X: Slot) -> tuple[Slot]:
        return (self.lay_out(plan, X),)

    def transform_checked(self, X: Matrix, rows: Array) -> Rows:
        """Like `transform`, but refuse values that are missing or too large to train on."""
        with remap_row_numbers(rows):
            found = self.transform(X, rows)
        values = stored_values(found)
        if not -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
            raise extreme_value_error(X, rows)
        return found

    def lay_out_overshoot(self, plan: Plan, X: Slot, cost: float, out: Slot) -> None:
        """Add a cost to `out` for how far each row lies beyond where a step first levels off."""
        for k, step in enumerate(self.steps):
            if isinstance(step, LevellingStep):
                before = replace(self, steps=self.steps[:k]).lay_out(plan, X)
                plan.add(AddOvershoot(make_dense(plan, before), *step.ranges, cost, out))
                return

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


def _fingerprint(step: Step) -> bytes:
    """Return what is equal for equal steps, which are separate objects once they are loaded."""
    pickler = pickle.Pickler(content := io.BytesIO())
    pickler.fast = True  # Otherwise the bytes would show which arrays are one object.
    pickler.dump(step.serialize())
    return hashlib.blake2b(content.getbuffer()).digest()
