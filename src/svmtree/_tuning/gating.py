"""Learn how to tell a row of a known source from a new one: by a column, or else by distance."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.special import expit

from svmtree._model.cautious import log_distances
from svmtree._model.gates import Gate, SourceGate, TimeGate
from svmtree._model.neighbours import Neighbours
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.structure import Structure
from svmtree._tuning.folds import Fold
from svmtree._utils.arrays import Array, Matrix, take_evenly, to_dense

_WIDTH = 32  # Random directions. So many keep distances to about an eighth.
_MOST_ROWS = 30_000  # They take 2 MB.
_MOST_FEATURES = 4096  # Each has its directions in the model file.
_SAMPLED_ROWS = 2000  # That give the features' spreads.
_POOL = 8  # Rows to a point, for a model that must hold no training rows.
_FLOOR = 1e-2  # Of a probability. It keeps a few wild rows from deciding the shares.
_SLOPE_SPREAD = 5.0  # The prior's standard deviation, for standardised log distances.


def fit_gate(whole: Fold, structure: Structure, clues: Clues) -> Gate | None:
    """Return the gate that reads the source column or else the date, if there is one."""
    rows = whole.training.rows
    if structure.kind == "groups" and clues.source:
        features = clues.source.features
        if not any(span.start == features[0] for span in clues.spans):
            features = features[:1]  # A number, without the flag of its gaps.
        named = rows[clues.source.is_named[rows]]
        own = range(int(features[0]), int(features[-1]) + 1)
        return SourceGate.fit(whole.X, named, own) if named.size else None
    if structure.kind != "time" or structure.column is None:
        return None
    feature = clues.find_day(structure.column)
    days = to_dense(whole.X[:, [feature]])[whole.study.data.weights > 0]
    # It absorbs rounding, and is far less than the step to a later date.
    slack = 1e-12 * float(np.abs(days).max())
    return TimeGate(feature, float(days.min()) - slack, float(days.max()) + slack)


def map_rows(whole: Fold, clues: Clues, pooled: bool) -> Neighbours | None:
    """Return a map of the training rows, or None for very wide ones, as most texts are."""
    X = whole.X
    if X.shape[1] > _MOST_FEATURES or (whole.study.sparse and not clues.spans):
        return None
    compared = whole.study.structure.copies.compared
    sample = to_dense(X[take_evenly(whole.training.rows, _SAMPLED_ROWS)]).astype(float)
    spreads = sample.std(0)
    for span in clues.spans:  # A rare flag must not outweigh all else.
        own = sample[:, span.start : span.stop]
        spreads[span.start : span.stop] = np.sqrt(np.square(own).sum(1).mean())
    scales = np.divide(compared, spreads, np.zeros(spreads.size), where=spreads > 1e-150)
    # Orthogonal directions keep distances exactly where the features are few.
    normal = np.random.default_rng(0).standard_normal((scales.size, min(_WIDTH, scales.size)))
    directions = np.linalg.qr(normal)[0] * np.sqrt(scales.size / normal.shape[1])
    empty = Neighbours(sample.mean(0), directions * scales[:, None], np.empty((0, 0)), pooled)
    return remap(empty, X, whole.training.rows)


def remap(neighbours: Neighbours, X: Matrix, rows: Array) -> Neighbours:
    """Return the map with other `rows` of `X` on it."""
    rows = take_evenly(rows, _MOST_ROWS, at_most=True)
    points = neighbours.project(X[rows])
    if neighbours.pooled:
        count = max(1, len(points) // _POOL)
        starts = np.arange(count) * len(points) // count
        # A k-d tree lists near rows one after another.
        sums = np.add.reduceat(points[KDTree(points, _POOL).indices], starts, dtype=float)
        points = sums / np.diff(starts, append=len(points))[:, None]
    return replace(neighbours, rows=points.astype(np.float16))


def fit_slopes(distances: Array, main: Array, cautious: Array, weights: Array) -> Array:
    """Return the `Cautious.slopes` under which the held-out rows of both kinds are likeliest.

    `main` and `cautious` have the probability that each model gave to each row's true class.
    """
    logs = log_distances(distances)
    middle = logs.mean(0)
    spread = max(float(logs.std(0).max()), 1e-3)
    design = np.column_stack([(logs - middle) / spread, np.ones(len(logs))])

    def loss(slopes: Array) -> tuple[float, Array]:
        shares = expit(design @ slopes)
        mixed = main + shares * (cautious - main) + _FLOOR
        pulls = weights * (cautious - main) * shares * (1 - shares) / mixed
        prior = slopes / _SLOPE_SPREAD**2
        return prior @ slopes / 2 - weights @ np.log(mixed), prior - pulls @ design

    found = minimize(loss, np.zeros(design.shape[1]), jac=True, method="BFGS").x
    slopes = found[:-1] / spread
    return np.append(slopes, found[-1] - slopes @ middle)
