"""Two-class functions that are sums of regression trees, on rows of bins."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svmtree._model.terms import Adder
from svmtree._predict.margins import LAST_BIN, WALKERS, AddTrees, NarrowBins
from svmtree._predict.plan import ONE, ROWS, Plan
from svmtree._predict.rows import Slot
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, offsets_from_sizes, segment_ids
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

_MOST_NODES = 256  # Of a tree, and `_MOST_COLUMNS`, so that a node packs into 64 bits.
_MOST_COLUMNS = 1 << 16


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
        trees = self.tree_offsets[offsets[0] : offsets[1] + 1]
        own = slice(trees[0], trees[-1])
        return Forest(self.nodes[own], self.values[own], trees - trees[0], offsets - offsets[0])

    def count_trees(self, function: int) -> int:
        return int(self.function_offsets[function + 1] - self.function_offsets[function])

    def lay_out(self, plan: Plan, X: Slot, chunks: Array | None) -> Adder:
        bins = plan.space("u1", ROWS, X.width).flat()
        plan.add(NarrowBins(X.flat(), bins))
        trees = self._packed, self.values, self.tree_offsets, self.function_offsets
        room = plan.space("u8", WALKERS * ONE), plan.space("u4", WALKERS * ONE)
        return lambda pairs: plan.add(AddTrees(*trees, bins, X.width, pairs, *room))

    @cached_property
    def _packed(self) -> Array:
        columns, thresholds, sets, lefts = self.nodes.T.astype(np.int64)
        places = np.arange(len(lefts)) - self.tree_offsets[segment_ids(self.tree_offsets)]
        return (lefts - places | thresholds << 8 | columns << 16 | sets << 32).view(np.uint64)

    def to_onnx(self, X: Tensor) -> Tensor:
        """Return each function's sum, shape (n_samples, n_functions). All trees step together."""
        graph = X.graph
        n_trees = self.tree_offsets.size - 1
        graph.expect(n_trees)
        columns, thresholds, sets, lefts = self.nodes.T.astype(np.int64)
        lefts = lefts + self.tree_offsets[segment_ids(self.tree_offsets)]
        tables = [graph.op("Identity", each) for each in (columns, thresholds, sets, lefts)]
        powers = graph.op("Identity", 1 << (np.arange(LAST_BIN + 1) & 31))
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
        require(thresholds.max() <= LAST_BIN, "trees")
        is_leaf = (lefts == places) & (thresholds == LAST_BIN) & (sets == 0)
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
