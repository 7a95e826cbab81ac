"""Learn how much the labels of a row's copies count beside the model's probabilities.

A copy gets (votes + k p) / (n + k), from its n earlier observations and the model's p. One k
serves all rows. It is the likeliest when each observation is predicted from the others.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize_scalar

from svmtree._model.held_out import Judged
from svmtree._model.memory import Memory, Votes
from svmtree._model.ranking import Ranking
from svmtree._training.remembering import count_rows
from svmtree._tuning.averaging import Average
from svmtree._tuning.folds import Fold
from svmtree._utils.arrays import Array, SparseMatrix, segment_ids
from svmtree._utils.csr import Csr

_MODEL_ROWS = (0.05, 50.0)  # The range of k.
_LEAST_GAIN = 5.0  # In log likelihood. Less is no evidence that copies tell anything.
_FLOOR = 1e-3  # Of p. It keeps a few wild rows from deciding k.


class Voters(NamedTuple):
    """The training rows as voters on their own copies."""

    memory: Memory
    votes: Votes | None = None
    places: Array = np.empty(0, np.int64)  # Each sample's place in the memory.

    @classmethod
    def learn(cls, memory: Memory, whole: Fold, average: Average) -> Self:
        """Judge the votes on the rows that `average` was validated on."""
        counts = count_rows(whole.training)
        if memory.hashes.size == counts.sum() or not average.judged:
            return cls(memory)
        places = memory.find(whole.X)
        voters = cls(memory, None, places)
        tally = voters._tally(whole, counts)
        rows = np.concatenate([fold.validation.rows for fold in average.folds])
        judged = Judged.stack(average.judged)
        totals = tally.sum(1)[places[rows]]
        repeats = np.flatnonzero((places[rows] >= 0) & (totals > 1) & (judged.truth >= 0))
        if not repeats.size:
            return cls(memory)
        judged = judged.take(repeats)
        own = sp.csr_array((np.ones(repeats.size), judged.truth, np.arange(repeats.size + 1)))
        own.resize(repeats.size, tally.shape[1])
        others = tally[places[rows[repeats]]] - own
        observations = judged.weights * (counts.sum() / whole.training.weights.sum())
        model_rows = _fit_model_rows(others, judged, observations)
        if model_rows is None:
            return cls(memory)
        hits = _blend(judged, others, model_rows, None).hits
        accuracy = float(np.average(hits, weights=observations))
        weighted = Csr.from_scipy(_apply_factors(tally, whole.study.data.class_factors))
        return voters._replace(votes=Votes(weighted, model_rows, accuracy))

    def changes_folds(self, fold: Fold) -> bool:
        """Whether a fold's validation rows may be copies, on which its training rows vote."""
        return self.votes is not None and fold.study.structure.copies.are_split

    def blend(self, fold: Fold, judged: Judged, offsets: Array | None) -> Judged:
        """Return a fold's answers with the votes of its own training rows."""
        if self.votes is None or not self.changes_folds(fold):
            return judged
        tally = self._tally(fold, fold.training.weights)
        tally = _apply_factors(tally, fold.study.data.class_factors)
        places = self.places[fold.validation.rows]
        votes = sp.csr_array(tally[places] * (places >= 0)[:, None])
        return _blend(judged, votes, self.votes.model_rows, offsets)

    def _tally(self, fold: Fold, counts: Array) -> SparseMatrix:
        rows = fold.training.rows
        classes = fold.study.data.codes[rows]
        return self.memory.tally(self.places[rows], classes, counts, fold.present.size)


def _fit_model_rows(votes: SparseMatrix, judged: Judged, observations: Array) -> float | None:
    """Return k, or None if the votes add nothing to the model."""
    agreeing = votes[np.arange(votes.shape[0]), judged.truth]
    totals = votes.sum(1)
    own = np.maximum(judged.ranking.own, _FLOOR)

    def loss(log_k: float) -> float:
        k = math.exp(log_k)
        return -float(observations @ np.log((agreeing / own + k) / (totals + k)))

    best = minimize_scalar(loss, bounds=np.log(_MODEL_ROWS), options={"xatol": 0.02})
    return math.exp(best.x) if -best.fun > _LEAST_GAIN else None


def _apply_factors(tally: SparseMatrix, factors: Array) -> SparseMatrix:
    """Let the class weights move each row's votes, as they move the model's probabilities."""
    owners = segment_ids(tally.indptr)
    values = tally.data * factors[tally.indices]
    values *= tally.sum(1)[owners] / np.maximum(np.bincount(owners, values)[owners], 1e-300)
    return sp.csr_array((values, tally.indices, tally.indptr), tally.shape)


def _blend(judged: Judged, votes: SparseMatrix, model_rows: float, offsets: Array | None) -> Judged:
    """Return the answers with each row's `votes`, as `Memory.blend` would give them."""
    classes, probabilities, own, fit = judged.ranking
    n_rows, width = classes.shape
    totals = votes.sum(1) + model_rows
    cast = votes.tocoo()
    values = np.append(model_rows * probabilities, cast.data)
    places = np.append(np.arange(n_rows).repeat(width), cast.row), np.append(classes, cast.col)
    both = sp.csr_array((values, places), votes.shape)
    keys = both.data if offsets is None else both.data * np.exp(offsets)[both.indices]
    order = np.lexsort((-keys, segment_ids(both.indptr)))
    best = order[both.indptr[:-1, None] + np.arange(width)]
    own_votes = votes[np.arange(n_rows), np.maximum(judged.truth, 0)]
    own = (model_rows * own + own_votes) / totals
    ranking = Ranking(both.indices[best], both.data[best] / totals[:, None], own, fit)
    return judged._replace(ranking=ranking)
