"""All the two-class functions of a model, and their margins on a batch of rows.

A margin never depends on the rest of the batch: every sum is taken in a fixed order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from svmtree._kernels.base import Kernel
from svmtree._model.forest import Forest
from svmtree._model.terms import (
    Adder,
    DenseKernelTerm,
    DenseLinearTerm,
    SparseKernelTerm,
    SparseLinearTerm,
    Term,
)
from svmtree._predict.margins import Pairs, SetBias
from svmtree._predict.plan import N_PAIRS, ONE, PAIRS, Plan, Run
from svmtree._predict.routine import RowsFeed
from svmtree._predict.rows import (
    Slot,
)
from svmtree._utils.arrays import Array, batch_slices, stable_order
from svmtree._utils.csr import Csr, Rows

# Takes function numbers and row numbers, each of shape (n_pairs,), and returns each pair's margin.
# Pairs with the same function should be adjacent.
Margins = Callable[[Array, Array], Array]

_MOST_PAIRS = 1 << 14  # In one call.
_BATCH_BYTES = 1 << 22  # A batch's kernel values should stay in cache while functions share them.


class Expansion(NamedTuple):
    """A weighted sum of one kernel's values at the support vectors, for each function."""

    kernel: Kernel
    coefs: Csr  # A row for each function, a column for each support vector.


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

    def lay_out(self, plan: Plan, X: Slot, chunks: Array | None) -> Adder:
        """Prepare the rows, and return what adds the stages that give some pairs' margins."""
        adders = [term.lay_out(plan, X, chunks) for term in self.terms]

        def add(pairs: Pairs) -> None:
            plan.add(SetBias(self.bias, pairs))
            for adder in adders:
                adder(pairs)

        return add

    def bind(self, X: Rows) -> Margins:
        """Return a function that gives margins on the rows of `X`, reusing kernel values."""
        plan = Plan()
        feed = RowsFeed(X)
        spaces, rows = feed.lay_out(plan)
        add = self.lay_out(plan, rows, None)
        pairs = make_pairs(plan, _MOST_PAIRS * ONE)
        first = len(plan.steps)
        add(pairs)
        run = Run(plan, feed.n_rows, feed.n_values)
        feed.write(run, spaces)
        registers = run[plan.registers]
        registers[N_PAIRS] = 0
        run.go()

        def margins(functions: Array, rows: Array) -> Array:
            out = np.empty(functions.size)
            own: Slot = pairs
            for part in batch_slices(out.size, _MOST_PAIRS):
                registers[N_PAIRS] = part.stop - part.start
                run[own.functions][:] = functions[part]
                run[own.rows][:] = rows[part]
                run.go(first)
                out[part] = run[own.margins]
            return out

        return margins

    def evaluate_first(self, X: Rows) -> Array:
        """Return the first function's margin on every row, shape (n_samples,)."""
        found = np.empty(len(X))
        for part in batch_slices(len(X), self.batch_size):
            places = np.arange(part.stop - part.start)
            found[part] = self.bind(X[part])(np.zeros_like(places), places)
        return found


def make_pairs(plan: Plan, capacity: Array) -> Pairs:
    return Pairs(*(plan.space(kind, capacity).cut(PAIRS) for kind in ("i8", "i8", "f8")))


def ask_python(plan: Plan, margins: Margins) -> Adder:
    """Return what lets a function of the caller's give the pairs' margins."""

    def answer(pairs: Slot, run: Run) -> None:
        functions = run[pairs.functions]
        order = stable_order(functions)  # Some terms are quickest with a function's rows together.
        run[pairs.margins][order] = margins(functions[order], run[pairs.rows][order])

    return lambda pairs: plan.add_python(partial(answer, pairs))
