"""Pipeline steps for a kernel that the caller supplies, as a matrix or as a function.

They turn a row into its kernel values against the support vectors. The model is linear in those.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.rows import (
    Slot,
    through_python,
)
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, issparse, to_dense
from svmtree._utils.checks import RowError, extreme_value_error
from svmtree._utils.fields import Fields
from svmtree._utils.onnx_graph import Tensor

KernelFunction: TypeAlias = Callable[[Matrix, Matrix], Matrix]


class KernelNotFinite(RowError):
    def __str__(self) -> str:
        return f"The kernel returned NaN or infinity for row {self.row}."


@dataclass(frozen=True)
class PrecomputedKernel:
    """Picks the support vectors' columns out of a kernel matrix."""

    columns: Array

    @property
    def width(self) -> int:
        return self.columns.size

    def transform(self, X: Matrix) -> Array:
        return to_dense(_check_finite(X)[:, self.columns])

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        return through_python(plan, self.transform, X, plan.space("f8", ROWS, self.width))

    def output_names(self, names: list[str]) -> list[str]:
        return [f"support vector {k}" for k in range(self.width)]

    def to_onnx(self, X: Tensor) -> Tensor:
        return X.columns(self.columns)

    def serialize(self) -> Content:
        return {"kind": "precomputed_kernel", "columns": self.columns}

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        return cls(fields.indices("columns", width, None))


@dataclass(frozen=True)
class CallableKernel:
    """Calls the kernel on rows and the support vectors. A pickle can hold it, but no model file."""

    kernel: KernelFunction
    vectors: Matrix

    @property
    def width(self) -> int:
        return self.vectors.shape[0]

    def transform(self, X: Matrix) -> Array:
        return call_kernel(self.kernel, _check_finite(X), self.vectors)

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        return through_python(plan, self.transform, X, plan.space("f8", ROWS, self.width))

    def output_names(self, names: list[str]) -> list[str]:
        return [f"support vector {k}" for k in range(self.width)]

    def to_onnx(self, X: Tensor) -> Tensor:
        raise ValueError("A callable kernel is Python code, which ONNX cannot hold.")

    def serialize(self) -> Content:
        return {"kind": "callable_kernel", "kernel": self.kernel, "vectors": self.vectors}

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        return cls(fields.value("kernel", Callable), fields.value("vectors", object))


def call_kernel(kernel: KernelFunction, X: Matrix, Z: Matrix) -> Array:
    """Return the kernel's checked values, shape (len(X), len(Z))."""
    found = kernel(X, Z)
    values = found.toarray() if issparse(found) else np.asarray(found)
    if values.shape != (X.shape[0], Z.shape[0]):
        raise ValueError(
            f"The kernel returned shape {values.shape} for {X.shape[0]} and {Z.shape[0]} rows. "
            "It must take two matrices and return a value for every pair of their rows."
        )
    if not np.isfinite(values).all():
        raise KernelNotFinite(np.isfinite(values).all(1).argmin())
    return values


def _check_finite(X: Matrix) -> Matrix:
    if not np.isfinite(abs(X).max()):
        raise extreme_value_error(X)
    return X
