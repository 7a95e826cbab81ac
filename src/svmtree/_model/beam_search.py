"""The whole search for a batch of rows: the descent, and then any run-off.

Kernel values and large sparse batches are quickest for many rows together, so those go down level
by level. Single rows and other linear work go through one compiled call, a row at a time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from svmtree._model.blocked import add_dots, add_row_expansions
from svmtree._model.constants import PredictionConstants
from svmtree._model.descent import (
    Descent,
    descend_level,
    descend_tree,
    make_settings,
    start_descent,
)
from svmtree._model.functions import DecisionFunctions
from svmtree._model.runoff import Rerankers, Runoff, add_evidence, compute_evidence, list_requests
from svmtree._model.sparse_linear import InvertedIndex, add_indexed_dots
from svmtree._model.tree import Tree
from svmtree._utils.arrays import Array, as_writable
from svmtree._utils.csr import Csr, Rows
from svmtree._utils.jit import compiled, helper

_ROWS_PER_CALL = 2048  # Going row by row, a batch only has to hide the cost of the call.
_WEIGHTS_PER_VALUE = 300  # A sparse batch with a value for so many weights is worth spreading them.
_ENDS_PER_BATCH = 1 << 19  # Bounds a descent's nodes and scores, at 4 MB each.
# A chunk's margins are taken at once: larger ones save look-ups, but compute more that go unused.
_CHUNK_LEVELS = 5
_CHUNK_RERANKERS = 16
_ONE_CHUNK_UP_TO = 64  # Functions. Of so few, a row needs a good part anyway.
_ROW_BY_ROW_FROM_CLASSES = 5000  # A row then needs a sliver of the kernel values, and shares few.


@dataclass(frozen=True)
class BeamSearch:
    """A tree and its functions, ready to score rows."""

    tree: Tree
    functions: DecisionFunctions
    slopes: Array | None
    constants: PredictionConstants
    runoff: Runoff | None = None

    @cached_property
    def batch_size(self) -> int:
        """How many rows are best searched together."""
        n_ends, _ = self.tree.count_ends(self.constants.most_branches)
        size = _ROWS_PER_CALL if self._prefers_by_row else self.functions.batch_size
        return min(size, max(16, _ENDS_PER_BATCH // n_ends))

    def run(self, X: Rows) -> Descent:
        """Return where the search of each row ended, with the final scores."""
        by_row = self._can_go_by_row if len(X) == 1 else self._prefers_by_row
        if by_row and not (isinstance(X, Csr) and self._suits_spreading(X)):
            return self._run_by_row(X)
        margins = self.functions.bind(X)
        descent = descend_tree(self.tree, margins, len(X), self.slopes, self.constants.beam)
        if self.runoff:
            self.runoff.rerank(margins, self.tree.n_inner, descent, self.constants)
        return descent

    def _suits_spreading(self, X: Csr) -> bool:
        return (
            len(X) > 16
            and _WEIGHTS_PER_VALUE * X.values.size > cast(Csr, self.functions.linear).values.size
        )

    @property
    def _can_go_by_row(self) -> bool:
        """The compiled search takes one dense kernel at most, and no sparse one or forest."""
        if self.functions.forest:
            return False
        most_kernels = 0 if self.functions.sparse else 1
        return len(self.functions.expansions) <= most_kernels

    @cached_property
    def _prefers_by_row(self) -> bool:
        many = self.tree.n_classes >= _ROW_BY_ROW_FROM_CLASSES and self.functions.linear is not None
        return self._can_go_by_row and (many or not self.functions.expansions)

    @cached_property
    def _model_arrays(self) -> tuple:
        """The arguments of `_search_rows` that are the same for all rows."""
        runoff = self.runoff or Runoff(Rerankers(0, np.empty(0, np.int64)), np.empty(0))
        reranking = runoff.rerankers.arrays, self.constants.evidence, as_writable(runoff.blend)
        settings = make_settings(self.slopes, self.constants.beam)
        return self.tree.arrays, settings, as_writable(self.functions.bias), reranking

    @cached_property
    def _index(self) -> InvertedIndex:
        return InvertedIndex(cast(Csr, self.functions.linear), self._assign_chunks())

    def _assign_chunks(self) -> Array:
        """Return each function's chunk: a few levels of one subtree, or neighbouring rerankers."""
        tree = self.tree
        count = self.functions.bias.size
        if count <= _ONE_CHUNK_UP_TO:
            return np.zeros(count, np.int64)
        tops = np.arange(tree.n_inner)
        for _ in range(_CHUNK_LEVELS):
            tops = np.where(tree.depths[tops] % _CHUNK_LEVELS, tree.parents[tops], tops)
        scorers = self.runoff is not None and self.runoff.rerankers.pairs is None
        places = tree.first[tree.n_inner :] if scorers else np.arange(count - tree.n_inner)
        keys = np.append(tops, tree.n_inner + places // _CHUNK_RERANKERS)
        return np.unique(keys, return_inverse=True)[1]

    def _run_by_row(self, X: Any) -> Descent:
        functions = self.functions
        beam = self.constants.beam
        terms: tuple
        if functions.sparse:
            terms = self._index.bind(X), None, None
        else:
            dense: list[Any] = functions.terms
            kernel = dense[0].bind_rows(X) if functions.expansions else None
            linear = None if functions.linear is None else dense[-1].bind_rows(X)
            terms = None, kernel, linear
        descent, state = start_descent(self.tree, len(X), self.slopes, beam)
        length = beam.list_length
        size = max(2 * descent.nodes.shape[1], length * length)
        scratch = (
            np.zeros((8, size), np.int64),
            np.empty((3, size)),
            np.empty((2, 1, length, length)),
            np.empty((1, 3, length)),
        )
        arguments: tuple = (*self._model_arrays, *terms, state, scratch)
        _search_rows(*arguments)
        return descent


@helper
def _fill_margins(
    bias: Array,
    index: tuple | None,
    kernel: tuple | None,
    linear: tuple | None,
    row: int,
    functions: Array,
    zeros: Array,
    out: Array,
) -> None:
    """Write one row's margins to `out`. Numba compiles only the terms that are not None."""
    for k in range(functions.size):
        out[k] = bias[functions[k]]
    if index is not None:
        add_indexed_dots(index, row, functions, out)
    if kernel is not None:
        add_row_expansions(kernel, row, functions, zeros, out)
    if linear is not None:
        offsets, blocks, coefs, values, stride = linear
        add_dots(offsets, blocks, coefs, values[row * stride :], stride, functions, zeros, out)


@compiled
def _search_rows(
    shape: tuple,
    settings: tuple,
    bias: Array,
    reranking: tuple,
    index: tuple | None,
    kernel: tuple | None,
    linear: tuple | None,
    state: tuple,
    scratch: tuple,
) -> None:
    """Take each row through the steps that `descend_tree` and `Runoff.rerank` take for a batch."""
    rerankers, constants, blend = reranking
    _, scores, top_classes, top_places, _, _, _ = state
    whole, real, squares, features = scratch
    zeros = whole[4]
    requests = whole[5:]
    margins = real[2]
    found = squares[0]
    listed = squares[1, 0]
    for row in range(len(scores)):
        count = 1
        turn = 0
        whole[0, 0] = 0
        whole[2, 0] = row
        real[0, 0] = np.inf if settings[0] else 0.0
        while count:
            nodes = whole[turn][:count]
            size = 2 * count
            _fill_margins(bias, index, kernel, linear, row, nodes, zeros, margins[:count])
            level = (nodes, whole[2 + turn][:count], real[turn], margins)
            turn = 1 - turn
            out = (whole[turn][:size], whole[2 + turn][:size], real[turn][:size])
            count = descend_level(shape, settings, level, out, state)
        if not blend.size:
            continue
        own = slice(row, row + 1)
        length = top_classes.shape[1]
        count = list_requests(top_classes[own], rerankers, requests)
        for k in range(count):
            requests[0, k] += len(shape[0])
        _fill_margins(bias, index, kernel, linear, row, requests[0][:count], zeros, margins[:count])
        for i in range(length):
            listed[0, i] = scores[row, top_places[row, i]]
            for j in range(length):
                found[0, i, j] = np.nan
        for k in range(count):
            found[0, requests[2, k] // length, requests[2, k] % length] = margins[k]
        compute_evidence(top_classes[own], listed, rerankers[0], found, constants, features)
        add_evidence(scores[own], top_places[own], features, blend)
