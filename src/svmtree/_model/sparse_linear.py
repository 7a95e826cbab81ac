"""Linear functions of sparse rows. Each holds weights only for the features that it uses."""

from collections.abc import Callable

import numpy as np

from svmtree._utils.arrays import Array
from svmtree._utils.csr import Csr
from svmtree._utils.jit import compiled, helper

_SEARCH_COST = 24  # Of looking one weight up, relative to spreading one into a dense array.


class SparseLinearTerm:
    """The linear part of the functions, on sparse rows."""

    bytes_per_row = 2048

    def __init__(self, weights: Csr) -> None:
        self._weights = weights

    def bind(self, X: Csr) -> Callable[[Array, Array, Array], None]:
        spread = np.zeros(X.width, np.float32)
        return lambda *request: _add_dots(self._weights.arrays, X.arrays, spread, *request)


@helper
def _find_weight(features: Array, weights: Array, feature: int) -> np.float32:
    """Return a feature's weight by binary search, or zero if the function does not use it."""
    at, size = 0, features.size
    while size > 1:
        half = size // 2
        at += half * (features[at + half] <= feature)
        size -= half
    return weights[at] if size and features[at] == feature else np.float32(0)


@compiled
def _add_dots(W: tuple, X: tuple, spread: Array, functions: Array, rows: Array, out: Array) -> None:
    """Add the dot product of each (function, row) pair to `out`.

    A function's weights are spread into a dense array where that is cheaper than searching them.
    """
    values, indices, offsets = X
    first = stored = 0
    for end in range(1, functions.size + 1):
        stored += offsets[rows[end - 1] + 1] - offsets[rows[end - 1]]
        if end < functions.size and functions[end] == functions[first]:
            continue
        span = slice(W[2][functions[first]], W[2][functions[first] + 1])
        weights, features = W[0][span], W[1][span]
        n_spread = features.size if stored * _SEARCH_COST > features.size else 0
        for k in range(n_spread):
            spread[features[k]] = weights[k]
        for k in range(first, end):
            total, row = 0.0, slice(offsets[rows[k]], offsets[rows[k] + 1])
            x, used = values[row], indices[row]
            for j in range(x.size):
                weight = spread[used[j]] if n_spread else _find_weight(features, weights, used[j])
                total += np.float64(weight) * x[j]
            out[k] += total
        for k in range(n_spread):
            spread[features[k]] = 0
        first, stored = end, 0
