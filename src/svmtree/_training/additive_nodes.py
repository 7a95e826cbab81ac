"""Fit a tree whose nodes add up a curve of each column, under the logistic loss.

The hinge flattens the probabilities of a rare class, and these nodes do not. A curve is the sum of
the number itself, its rank, and ramps between its quantiles. The ramps are penalised most.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy.sparse as sp

from svmtree._features.blurring import blur_quantiles
from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler
from svmtree._features.training_set import TrainingSet
from svmtree._features.warp import Warp
from svmtree._model.functions import DecisionFunctions
from svmtree._model.members import TreeMember
from svmtree._model.tree import Tree
from svmtree._solvers.logistic import fit_logistic
from svmtree._training.config import FitConfig
from svmtree._training.fitting import FittedTree
from svmtree._training.logistic_nodes import build_model, find_order, list_node_rows
from svmtree._utils.arrays import Array, take_evenly, to_dense
from svmtree._utils.csr import Csr
from svmtree._utils.workers import Workers

_RAMPS = 8
_MOST_RAMPS = 240  # Of all columns together. A step's cost grows with the square of the columns.
_SAMPLE_ROWS = 4000  # That place the knots.
_TAIL = 0.002  # The share of the rows at each end beyond which a curve is level.
# The priors' standard deviations, in log odds.
_BY_DEVIATION = 0.5  # For one standard deviation of a number.
_BY_RANK = 1.0  # From its lowest rank to its highest.
_BY_RAMP = 0.35
_BY_FLAG = 0.5


def fit_additive_nodes(
    training_set: TrainingSet, config: FitConfig, workers: Workers
) -> FittedTree:
    """`config.C` multiplies the priors' variances."""
    X = to_dense(training_set.X[training_set.rows])
    warp = _place_curves(np.sort(take_evenly(X, _SAMPLE_ROWS), 0))
    rows = np.ones((len(X), warp.width + 1), np.float32)
    rows[:, :-1] = warp.transform(X)
    centre = rows[:, :-1].mean(0, dtype=float)
    rows[:, :-1] -= centre
    tree = find_order(training_set, config, workers)
    offsets = training_set.class_offsets
    task = partial(_fit_node, tree, rows, config.weights(training_set), offsets, config.C, workers)
    coefs = np.array(workers.spread(task, range(tree.n_inner)))
    linear = Csr.from_scipy(sp.csr_array(coefs[:, :-1]))
    model = build_model(tree, DecisionFunctions(coefs[:, -1].copy(), False, linear), offsets)
    member = TreeMember(FeaturePipeline(Scaler(warp.width, False, centre), (warp,)), model)
    return FittedTree(member, np.empty(0, np.int64), np.zeros(tree.n_inner), None, 0)


def _fit_node(
    tree: Tree, rows: Array, weights: Array, offsets: Array, C: float, workers: Workers, node: int
) -> Array:
    places, signs = list_node_rows(tree, node, offsets)
    precisions = np.full(rows.shape[1] - 1, 1 / C)
    return fit_logistic(rows[places], signs, weights[places], precisions, workers)


def _place_curves(ranked: Array) -> Warp:
    """Return the step that gives the terms, scaled so that each weight's prior is N(0, 1)."""
    last = len(ranked) - 1
    n_values = 1 + np.count_nonzero(np.diff(ranked, axis=0), 0)
    n_curved = max(1, int(np.count_nonzero(n_values > 2)))
    n_ramps = int(np.clip(_MOST_RAMPS // n_curved, 1, _RAMPS))
    shares = np.clip(np.linspace(0, 1, n_ramps + 1), _TAIL, 1 - _TAIL)
    quantiles = np.sort(blur_quantiles(ranked, np.round(last * shares).astype(int)), 0)
    ends = np.sort(blur_quantiles(ranked, np.array([0, last])), 0)
    terms: list[tuple[int, Array, Array]] = []
    for column in np.flatnonzero(n_values > 1).tolist() or [0]:
        knots, firsts = np.unique(quantiles[:, column], return_index=True)
        if n_values[column] <= 2 or knots.size < 2:
            terms.append((column, ends[:, column], np.array([0, _BY_FLAG])))
            continue
        deviation = np.clip(ranked[:, column], knots[0], knots[-1]).std()
        length = (knots[-1] - knots[0]) / max(deviation, 1e-300)
        terms.append((column, knots[[0, -1]], np.array([0, _BY_DEVIATION * length])))
        if knots.size > 2:
            terms.append((column, knots, _BY_RANK * shares[firsts]))
            terms += [
                (column, knots[k : k + 2], np.array([0, _BY_RAMP])) for k in range(knots.size - 1)
            ]
    columns, all_knots, all_heights = zip(*terms, strict=True)
    return Warp(np.array(columns), _pad(all_knots, n_ramps + 1), _pad(all_heights, n_ramps + 1))


def _pad(curves: Sequence[Array], size: int) -> Array:
    return np.array([own[np.minimum(np.arange(size), own.size - 1)] for own in curves])
