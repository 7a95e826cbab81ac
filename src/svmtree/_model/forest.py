"""Two-class functions that are sums of regression trees, on rows of bins."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, as_writable, offsets_from_sizes, segment_ids
from svmtree._utils.fields import Fields, require
from svmtree._utils.jit import compiled, helper
from svmtree._utils.onnx_graph import Tensor

_LAST_BIN = 255
_MOST_NODES = 256  # Of a tree, and `_MOST_COLUMNS`, so that a node packs into 64 bits.
_MOST_COLUMNS = 1 << 16
_BLOCK = 512  # Rows that meet one tree after another, while their bins stay in the cache.
_STEPS_PER_CALL = 2e6  # Rows times trees. It keeps Ctrl-C prompt.


@dataclass(frozen=True)
class Forest:
    """All functions' trees, one after another."""

    # Shape (n_nodes, 4): the column, threshold, set of categories and left child within the tree.
    # A row goes to the child after that if its bin is above the threshold or in the set. A leaf is
    # its own left child, and sends no row to the right.
    nodes: Array
    values: Array  # Shape (n_nodes,).
    tree_offsets: Array  # Where each tree's nodes begin.
    function_offsets: Array  # Where each function's trees begin.

    bytes_per_row = 512  # Nominal: it makes batches of some thousand rows.

    def select(self, function: int) -> "Forest":
        """Return the forest of one function alone."""
        offsets = self.function_offsets[function : function + 2]
        return Forest(self.nodes, self.values, self.tree_offsets, offsets)

    def count_trees(self, function: int) -> int:
        return int(self.function_offsets[function + 1] - self.function_offsets[function])

    def bind(self, X: Array) -> Callable[[Array, Array, Array], None]:
        bins = np.ascontiguousarray(np.clip(X, 0, _LAST_BIN), np.uint8)
        step = int(_STEPS_PER_CALL / max(1, np.diff(self.function_offsets).max())) + _BLOCK

        def add(functions: Array, rows: Array, out: Array) -> None:
            scratch = np.empty((2, _BLOCK), np.uint32)
            functions = np.require(functions, np.int64, ["C", "W"])
            rows = np.require(rows, np.int64, ["C", "W"])
            for start in range(0, rows.size, step):
                part = slice(start, start + step)
                pairs = functions[part], rows[part]
                _add_trees(self._arrays, bins, *pairs, scratch, out[part])

        return add

    @cached_property
    def _arrays(self) -> tuple[Array, ...]:
        columns, thresholds, sets, lefts = self.nodes.T.astype(np.uint64)
        packed = (
            lefts | thresholds << np.uint64(8) | columns << np.uint64(16) | sets << np.uint64(32)
        )
        return packed, *map(as_writable, (self.values, self.tree_offsets, self.function_offsets))

    def to_onnx(self, X: Tensor) -> Tensor:
        """Return each function's sum, shape (n_samples, n_functions). All trees step together."""
        graph = X.graph
        n_trees = self.tree_offsets.size - 1
        graph.expect(n_trees)
        columns, thresholds, sets, lefts = self.nodes.T.astype(np.int64)
        lefts = lefts + self.tree_offsets[segment_ids(self.tree_offsets)]
        tables = [graph.op("Identity", each) for each in (columns, thresholds, sets, lefts)]
        powers = graph.op("Identity", 1 << (np.arange(_LAST_BIN + 1) & 31))
        bins = X.cast(np.int64)
        at = bins.cut(0, 1, 1) * 0 + self.tree_offsets[:-1]
        for _ in range(_measure_depth(self.tree_offsets[:-1], lefts)):
            column, threshold, categories, left = (each.op("Gather", at) for each in tables)
            own = bins.op("GatherElements", column, axis=1)
            in_set = (categories / powers.op("Gather", own)).op("Mod", 2)
            at = left + in_set + threshold.op("Less", own).cast(np.int64)
        values = graph.op("Gather", self.values, at).cast(np.float64)
        totals = values.op("CumSum", 1).op("Pad", [0, 1, 0, 0]).columns(self.function_offsets)
        return totals.cut(1, None, 1) - totals.cut(0, -1, 1)

    def serialize(self) -> Content:
        return {
            "nodes": self.nodes,
            "values": self.values,
            "tree_sizes": np.diff(self.tree_offsets),
            "function_sizes": np.diff(self.function_offsets),
        }

    @classmethod
    def deserialize(cls, fields: Fields, n_functions: int, width: int) -> Self:
        """Every step must lead further into its own tree, or the descent would never end."""
        values = fields.array("values", np.float32, None)
        nodes = fields.array("nodes", np.uint32, values.size, 4)
        sizes = fields.indices("tree_sizes", values.size + 1, None)
        counts = fields.indices("function_sizes", sizes.size + 1, n_functions)
        require(sizes.size and sizes.all() and sizes.sum() == values.size, "trees")
        require(counts.sum() == sizes.size and sizes.max() <= _MOST_NODES, "trees")
        offsets = offsets_from_sizes(sizes)
        trees = segment_ids(offsets)
        places = np.arange(values.size) - offsets[trees]
        columns, thresholds, sets, lefts = nodes.T.astype(np.int64)
        require(thresholds.max() <= _LAST_BIN, "trees")
        is_leaf = (lefts == places) & (thresholds == _LAST_BIN) & (sets == 0)
        is_inner = (lefts > places) & (lefts + 1 < sizes[trees])
        require((is_leaf | is_inner).all() and columns.max() < min(width, _MOST_COLUMNS), "trees")
        return cls(nodes, values, offsets, offsets_from_sizes(counts))


def _measure_depth(level: Array, lefts: Array) -> int:
    """Return the most steps that a row can take from one of the nodes in `level`."""
    depth = 0
    while True:
        level = lefts[level][lefts[level] != level]
        if not level.size:
            return depth
        level = np.unique(np.append(level, level + 1))
        depth += 1


@compiled
def _add_trees(
    forest: tuple, bins: Array, functions: Array, rows: Array, scratch: Array, out: Array
) -> None:
    """Add to each pair's margin, a block of one function's rows at a time."""
    packed, values, tree_offsets, function_offsets = forest
    start = 0
    while start < rows.size:
        function = functions[start]
        stop = start + 1
        while stop < min(rows.size, start + _BLOCK) and functions[stop] == function:
            stop += 1
        for tree in range(function_offsets[function], function_offsets[function + 1]):
            root = tree_offsets[tree]
            _find_leaves(packed[root:], bins, rows[start:stop], scratch)
            own = values[root:]
            for k in range(np.uint64(stop - start)):
                out[np.uint64(start) + k] += own[scratch[0, k]]
        start = stop


@helper
def _find_leaves(tree: Array, bins: Array, rows: Array, scratch: Array) -> None:
    """Write each row's leaf to `scratch[0]`. All rows take one step, and then those not yet there.

    No branch depends on a row, since each would be mispredicted.
    """
    nodes = scratch[0]
    waiting = scratch[1]
    byte = np.uint64(0xFF)
    count = np.uint64(rows.size)
    for k in range(count):
        nodes[k] = 0
        waiting[k] = k
    while count:
        still = np.uint64(0)
        for at in range(count):
            k = waiting[at]
            node = tree[nodes[k]]
            own = np.uint64(bins[np.uint64(rows[k]), (node >> np.uint64(16)) & np.uint64(0xFFFF)])
            in_set = (node >> (np.uint64(32) + (own & np.uint64(31)))) & np.uint64(1)
            following = (node & byte) + (np.uint64(own > (node >> np.uint64(8)) & byte) | in_set)
            nodes[k] = following
            waiting[still] = k
            still += np.uint64(tree[following] & byte != following)
        count = still
