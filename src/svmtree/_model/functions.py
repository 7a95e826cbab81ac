"""All the two-class functions of a model, and their margins on a batch of rows.

A margin never depends on the rest of the batch: every sum is taken in a fixed order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from svmtree._kernels.base import Kernel
from svmtree._model.blocked import DenseKernelTerm, DenseLinearTerm, SparseKernelTerm
from svmtree._model.sparse_linear import SparseLinearTerm
from svmtree._utils.arrays import Array, batch_slices
from svmtree._utils.csr import Csr, Rows

# Given function and row numbers, pair by pair, the margins. Equal functions should be adjacent.
Margins = Callable[[Array, Array], Array]

_BATCH_BYTES = 1 << 22


class Expansion(NamedTuple):
    kernel: Kernel
    coefs: Csr  # A row for each function, a column for each support vector.


class Term(Protocol):
    bytes_per_row: int

    def bind(self, X: Any) -> Callable[[Array, Array, Array], None]:
        """A function that adds this term to the margins of (function, row) pairs."""
        ...


@dataclass(frozen=True)
class DecisionFunctions:
    """f_k(x) = bias[k] + linear[k].x + the sum over expansions of coefs[k].K(vectors, x)."""

    bias: Array
    sparse: bool  # Whether rows come as `Csr`.
    linear: Csr | None = None
    expansions: tuple[Expansion, ...] = ()
    vectors: Rows | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return DecisionFunctions, (
            self.bias,
            self.sparse,
            self.linear,
            self.expansions,
            self.vectors,
        )

    @cached_property
    def _terms(self) -> list[Term]:
        kernel_term: Any = SparseKernelTerm if self.sparse else DenseKernelTerm
        terms = [kernel_term(kernel, coefs, self.vectors) for kernel, coefs in self.expansions]
        if self.linear is not None:
            terms.append((SparseLinearTerm if self.sparse else DenseLinearTerm)(self.linear))
        return terms

    @property
    def batch_size(self) -> int:
        """How many rows are best evaluated together."""
        return max(32, _BATCH_BYTES // sum(term.bytes_per_row for term in self._terms))

    def bind(self, X: Rows) -> Margins:
        adders = [term.bind(X) for term in self._terms]

        def margins(functions: Array, rows: Array) -> Array:
            out = self.bias[functions]
            for add in adders:
                add(functions, rows, out)
            return out

        return margins

    def evaluate_first(self, X: Rows) -> Array:
        """The first function's margin on every row."""
        found = np.empty(len(X))
        for part in batch_slices(len(X), self.batch_size):
            places = np.arange(part.stop - part.start)
            found[part] = self.bind(X[part])(np.zeros_like(places), places)
        return found
