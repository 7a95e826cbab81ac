"""How a row becomes kernel values where the kernel is the caller's own.

To the model these values are features, and its functions are linear in them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from svmtree._inputs.frame import dense
from svmtree._runtime.arrays import Array


class Precomputed(NamedTuple):
    support: Array

    def __call__(self, X: Any, rows: Array) -> Array:
        return dense(X[:, self.support])


class Called(NamedTuple):
    kernel: Callable[[Any, Any], Any]
    vectors: Any

    def __call__(self, X: Any, rows: Array) -> Array:
        return called(self.kernel, X, self.vectors, rows)


def called(kernel: Callable[[Any, Any], Any], X: Any, Z: Any, rows: Array) -> Array:
    """The kernel's checked answer. `rows` numbers the rows of `X` for messages."""
    values = kernel(X, Z)
    values = dense(values) if hasattr(values, "toarray") else np.asarray(values)
    if values.shape != (X.shape[0], Z.shape[0]):
        raise ValueError(
            f"The kernel returned shape {values.shape} for {X.shape[0]} and {Z.shape[0]} rows. "
            "It must take two matrices and return a value for every pair of their rows."
        )
    if not np.isfinite(values).all():
        row = rows[np.isfinite(values).all(1).argmin()]
        raise ValueError(f"The kernel returned NaN or infinity for row {row}.")
    return values
