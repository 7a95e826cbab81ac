"""The split for linear trees of many classes: 2-means on the class means, a level at a time.

Its cost is a few passes over the means, where the search for the widest margin would return to
Python for every node, and on wide data take many times as long as the nodes themselves.
"""

import numpy as np
import scipy.sparse as sp

from svmtree._solvers.design import add_row, flat_rows, row_dot
from svmtree._utils.arrays import Array, issparse, offsets_from_sizes, segment_ids
from svmtree._utils.csr import Csr, Rows, as_matrix
from svmtree._utils.jit import compiled, helper
from svmtree._utils.workers import Workers

_TINY_BELOW_ROWS = 4  # To a class, on average.
_POWER_STEPS = 3  # A rough axis is enough for 2-means to start from.
_STEPS = 8  # The first steps seek the main axis, and the others are 2-means.
_LEAST_SHARE = 0.25  # Of a node's units on either side, which bounds the depth.


class MeansSplitter:
    """Divides nodes whose units are written as in `Grouping`."""

    def __init__(
        self, X: Rows, class_offsets: Array, weights: Array, groups: list[Array], workers: Workers
    ) -> None:
        """`groups` has the classes under each group of the caller's hierarchy."""
        averages = _averaging(np.arange(weights.size), class_offsets, weights, weights.size)
        nested = groups[:0:-1]
        if nested:  # Reversed, so that -g is the row of group g.
            classes = np.concatenate(nested)
            offsets = offsets_from_sizes(list(map(len, nested)))
            of_groups = _averaging(classes, offsets, np.ones(classes.size), averages.shape[0])
            averages = sp.vstack([averages, of_groups @ averages], "csr")
        means = averages @ as_matrix(X)
        self._steps = (_POWER_STEPS, _STEPS)
        if issparse(means):
            if weights.size < _TINY_BELOW_ROWS * (class_offsets.size - 1):
                # Tiny classes are known by their rare words. A node whose sides differ in common
                # ones would learn no others, and misroute a new row that lacks those.
                uses = np.bincount(means.indices)[means.indices]
                means.data = means.data / np.sqrt(uses)
                self._steps = (0, 2)
            lengths = np.sqrt((means * means).sum(1))  # In text, the direction says more.
            means = Csr.from_scipy(sp.diags_array(1 / np.maximum(lengths, 1e-30)) @ means)
        self._means = flat_rows(means)
        self._shape = means.shape
        self._workers = workers

    def split_level(self, level: list[list[int]]) -> list[Array]:
        """Return, for each node, which of its units go left."""
        offsets = offsets_from_sizes(list(map(len, level)))
        units = np.concatenate(level) % self._shape[0]
        nodes = segment_ids(offsets)
        along = np.random.default_rng(0).normal(size=units.size)
        sizes = np.diff(offsets)

        def project(part: Array) -> None:
            _project(
                self._means,
                self._steps,
                units,
                offsets[part[0] : part[-1] + 2],
                np.zeros(self._shape[1]),
                along,
            )

        self._workers.map(project, np.array_split(np.arange(len(level)), min(len(level), 4)))
        ranks = np.lexsort((along, nodes)).argsort() - offsets[nodes]
        least = np.ceil(_LEAST_SHARE * sizes)
        cuts = np.clip(np.add.reduceat(along < 0, offsets[:-1], dtype=int), least, sizes - least)
        return np.split(ranks < cuts[nodes], offsets[1:-1])


def _averaging(columns: Array, offsets: Array, weights: Array, width: int) -> sp.csr_array:
    """Return the matrix whose rows take the weighted mean of each segment of `columns`."""
    segments = segment_ids(offsets)
    shares = weights / np.bincount(segments, weights)[segments]
    return sp.csr_array((shares.astype(np.float32), columns, offsets), (offsets.size - 1, width))


@helper
def _clear(means: tuple, units: Array, direction: Array) -> None:
    for unit in units[: units.size if means[1].size else 0]:
        for feature in means[1][means[2][unit] : means[2][unit + 1]]:
            direction[feature] = 0
    for k in range(0 if means[1].size else direction.size):
        direction[k] = 0


@helper
def _step(means: tuple, units: Array, direction: Array, along: Array, by_sides: bool) -> None:
    """Project the means on their combination by `along`, or on the line between its two sides."""
    n_left = 0
    size = 1e-300
    for value in along:
        n_left = n_left + (value < 0)
        size = max(size, abs(value))
    if not 0 < n_left < units.size:
        return
    for k in range(units.size):
        if by_sides:
            along[k] = -1 / n_left if along[k] < 0 else 1 / (units.size - n_left)
        else:
            along[k] = along[k] / size
        add_row(means, units[k], along[k], direction)
    middle = 0.0
    for k in range(units.size):
        share = abs(along[k]) / 2 if by_sides else 1 / units.size
        along[k] = row_dot(means, units[k], direction)
        middle += share * along[k]
    for k in range(units.size):
        along[k] -= middle
    _clear(means, units, direction)


@compiled
def _project(
    means: tuple, steps: tuple, units: Array, offsets: Array, direction: Array, along: Array
) -> None:
    """Turn each node's random `along` into its units' places on an axis that parts them at zero."""
    for node in range(offsets.size - 1):
        span = slice(offsets[node], offsets[node + 1])
        own = along[span]
        mean = 0.0
        for value in own:
            mean += value / own.size
        for k in range(own.size):
            own[k] -= mean
        for step in range(steps[1] if own.size > 2 else 0):
            _step(means, units[span], direction, own, step >= steps[0])
