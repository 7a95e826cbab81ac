"""A fitted model: one score for each row and class, from which every other answer follows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from svmtree._inputs.checks import refuse_extreme
from svmtree._inputs.embeddings import Called, Precomputed
from svmtree._inputs.frame import LARGEST, Frame, stored_values
from svmtree._kernels.base import POLY
from svmtree._prediction.descent import USUAL_BEAM, descend
from svmtree._prediction.functions import Functions
from svmtree._prediction.runoff import Runoff
from svmtree._runtime.arrays import Array, slices, writable
from svmtree._runtime.csr import Rows
from svmtree._runtime.workers import Workers, thread_count
from svmtree._tree import Tree

TAIL = 8.0  # The log odds at which damping sets in.
LEAST_LOG_ODDS = -200.0  # Keeps every probability above zero.
_LEAST_LEAD = 1e-9  # Keeps the winner's probability the largest after rounding.
_SQUARE_OVERFLOWS = 1e150
_MOST_SCORES = 1 << 19  # In one batch.


def heavy_tailed(log_odds: Array) -> Array:
    """Long odds are damped: a class far behind wins more often than a softmax would allow."""
    return TAIL * np.arcsinh(log_odds / TAIL)


class NodeFacts(NamedTuple):
    """What training found at each inner node. Prediction needs none of it."""

    rows: Array  # Distinct ones.
    supports: Array  # Rows on or inside the margin.
    squared_norms: Array


@dataclass(frozen=True)
class Model:
    """`functions` holds the inner nodes' functions in node order, and then the run-off's."""

    tree: Tree
    frame: Frame
    functions: Functions
    slopes: Array | None  # None for greedy descent.
    runoff: Runoff | None
    temperature: float  # Turns scores into log odds.
    facts: NodeFacts
    embedding: Precomputed | Called | None = None

    def answers(self, X: Any, answer: Callable[[Array], Array], n_jobs: int | None) -> Array:
        """Apply `answer` to the scores of one batch of rows after another, and join the results."""
        size = min(self.functions.batch_size, max(16, _MOST_SCORES // self.tree.n_classes))
        n_batches = -(-X.shape[0] // size)
        if n_batches == 1:
            return answer(self.scores(X, slice(0, X.shape[0])))
        parts = slices(X.shape[0], -(-X.shape[0] // n_batches))
        with Workers(thread_count(n_jobs)) as workers:
            return np.concatenate(workers.map(lambda part: answer(self.scores(X, part)), parts))

    def log_odds(self, scores: Array) -> Array:
        """Against each row's best class."""
        rows, winners = np.arange(len(scores)), scores.argmax(1)
        odds = heavy_tailed((scores - scores[rows, winners][:, None]) * self.temperature)
        np.clip(odds, LEAST_LOG_ODDS, -_LEAST_LEAD, out=odds)
        odds[rows, winners] = 0
        return odds

    def probabilities(self, scores: Array) -> Array:
        odds = np.exp(self.log_odds(scores))
        return odds / odds.sum(1, keepdims=True)

    def log_probabilities(self, scores: Array) -> Array:
        odds = self.log_odds(scores)
        return odds - np.log(np.exp(odds).sum(1, keepdims=True))

    def groups(self, scores: Array, confidence: float, labels: Array) -> Array:
        """The labels of each row's deepest node that is probable enough, the best first."""
        found = np.empty(len(scores), object)
        for row, node in enumerate(self._confident_nodes(scores, confidence)):
            members = np.sort(self.tree.classes(node))
            found[row] = labels[members[(-scores[row, members]).argsort(kind="stable")]]
        return found

    def _confident_nodes(self, scores: Array, confidence: float) -> Array:
        tree = self.tree
        upto = np.zeros((len(scores), tree.n_classes + 1))
        self.probabilities(scores)[:, tree.order].cumsum(1, out=upto[:, 1:])
        mass = upto[:, tree.first + tree.sizes] - upto[:, tree.first]
        # The root stands in where rounding leaves every node short; no class is ever ruled out.
        reaches = (mass >= confidence) & (confidence < 1)
        return np.where(reaches, tree.depths + mass / 2, -1.0).argmax(1)

    def scores(self, X: Any, part: slice) -> Array:
        rows = self.framed(X, part)
        margins = self.functions.on(rows)
        slopes = None if self.slopes is None else writable(self.slopes)
        descent = descend(self.tree, margins, len(rows), slopes, USUAL_BEAM)
        scores = descent.scores
        if self.runoff is not None:
            scores = self.runoff.settled(margins, self.tree.n_inner, descent)
        if not np.isfinite(scores).all():
            raise refuse_extreme(X, part.start + np.flatnonzero(~np.isfinite(scores).all(1)))
        return scores

    def framed(self, X: Any, part: slice) -> Rows:
        batch = X if part.stop - part.start == X.shape[0] else X[part]
        if self.embedding is not None:
            if not np.isfinite(abs(batch).max()):
                raise refuse_extreme(X, np.arange(part.start, part.stop))
            batch = self.embedding(batch, np.arange(part.start, part.stop))
        rows = self.frame.apply(batch)
        values = stored_values(rows)
        if not np.isfinite(values).all():
            if not (self._fades and float(abs(batch).max()) < _SQUARE_OVERFLOWS):
                raise refuse_extreme(X, np.arange(part.start, part.stop))
            np.clip(values, -10 * LARGEST, 10 * LARGEST, out=values)
        return rows

    @property
    def _fades(self) -> bool:
        """Whether all rows far from the data get the same margins."""
        kinds = [expansion.kernel.kind for expansion in self.functions.expansions]
        return self.functions.linear is None and POLY not in kinds
