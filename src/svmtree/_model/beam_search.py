"""The whole search of one tree: the descent, and then any run-off."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmtree._model.constants import PredictionConstants
from svmtree._model.descent import Descent, lay_out_descent
from svmtree._model.functions import DecisionFunctions
from svmtree._model.runoff import Runoff
from svmtree._model.tree import Tree
from svmtree._predict.plan import Plan
from svmtree._predict.routine import Routine, RowsFeed
from svmtree._predict.rows import Slot
from svmtree._utils.arrays import Array
from svmtree._utils.csr import Rows

_ENDS_PER_BATCH = 1 << 19  # Bounds a descent's nodes and scores, at 4 MB each.
_MOST_ROWS = 2048
# A chunk's margins are taken at once: larger ones save look-ups, but compute more that go unused.
_CHUNK_LEVELS = 5
_CHUNK_RERANKERS = 16
_ONE_CHUNK_UP_TO = 64  # Functions. Of so few, a row needs a good part anyway.


@dataclass(frozen=True)
class BeamSearch:
    """A tree and its functions, ready to score rows."""

    tree: Tree
    functions: DecisionFunctions
    slopes: Array | None
    constants: PredictionConstants
    runoff: Runoff | None = None

    @property
    def batch_size(self) -> int:
        """How many rows' descents may be held at once."""
        n_ends, _ = self.tree.count_ends(self.constants.most_branches)
        return min(_MOST_ROWS, max(16, _ENDS_PER_BATCH // n_ends))

    def run(self, X: Rows) -> Descent:
        """Return where the search of each row ended, with the final scores."""
        return Descent(*self._routine(RowsFeed(X)))

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        """Return the `Ends` of rows that have been through the tree's pipeline."""
        add_margins = self.functions.lay_out(plan, X, self._assign_chunks())
        beam = self.constants.beam
        ends = lay_out_descent(plan, self.tree, add_margins, self.slopes, beam)
        if self.runoff:
            rerankers, blend = self.runoff
            first = self.tree.n_inner
            rerankers.lay_out(
                plan, add_margins, first, ends, beam.list_length, self.constants, blend
            )
        return ends

    @cached_property
    def _routine(self) -> Routine:
        return Routine(self.lay_out)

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
