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
from svmtree._model.forest import Forest
from svmtree._model.sparse_linear import SparseLinearTerm
from svmtree._utils.arrays import Array, batch_slices
from svmtree._utils.csr import Csr, Rows

# Takes function numbers and row numbers, each of shape (n_pairs,), and returns each pair's margin.
# Pairs with the same function should be adjacent.
Margins = Callable[[Array, Array], Array]

_BATCH_BYTES = 1 << 22  # A batch's kernel values should stay in cache while functions share them.


class Expansion(NamedTuple):
    """A weighted sum of one kernel's values at the support vectors, for each function."""

    kernel: Kernel
    coefs: Csr  # A row for each function, a column for each support vector.


class Term(Protocol):
    """A linear or kernel part that all the functions add to their margins."""

    @property
    def bytes_per_row(self) -> int: ...

    def bind(self, X: Any) -> Callable[[Array, Array, Array], None]:
        """Return a function that adds this term to the margins of (function, row) pairs."""
        ...


@dataclass(frozen=True)
class DecisionFunctions:
    """A model's two-class functions, which share their support vectors.

    f_k(x) = bias[k] + linear[k].x + the sum over expansions of coefs[k].K(vectors, x). `bias` has
    shape (n_functions,), and `vectors` has shape (n_support, n_features).
    """

    bias: Array
    sparse: bool  # Whether rows come as `Csr`.
    linear: Csr | None = None
    expansions: tuple[Expansion, ...] = ()
    vectors: Rows | None = None
    forest: Forest | None = None  # Adds its sums of regression trees.

    def __reduce__(self) -> tuple[object, ...]:
        fields = (self.bias, self.sparse, self.linear, self.expansions, self.vectors, self.forest)
        return DecisionFunctions, fields

    @cached_property
    def terms(self) -> list[Term]:
        kernel_term: Any = SparseKernelTerm if self.sparse else DenseKernelTerm
        terms = [kernel_term(kernel, coefs, self.vectors) for kernel, coefs in self.expansions]
        if self.linear is not None:
            linear_term = SparseLinearTerm if self.sparse else DenseLinearTerm
            terms.append(linear_term(self.linear))
        if self.forest:
            terms.append(self.forest)
        return terms

    @property
    def batch_size(self) -> int:
        """How many rows are best evaluated together."""
        return max(32, _BATCH_BYTES // sum(term.bytes_per_row for term in self.terms))

    def bind(self, X: Rows) -> Margins:
        """Return a function that gives margins on the rows of `X`, reusing kernel values."""
        adders = [term.bind(X) for term in self.terms]

        def margins(functions: Array, rows: Array) -> Array:
            out = self.bias[functions]
            for add in adders:
                add(functions, rows, out)
            return out

        return margins

    def evaluate_first(self, X: Rows) -> Array:
        """Return the first function's margin on every row, shape (n_samples,)."""
        found = np.empty(len(X))
        for part in batch_slices(len(X), self.batch_size):
            places = np.arange(part.stop - part.start)
            found[part] = self.bind(X[part])(np.zeros_like(places), places)
        return found
