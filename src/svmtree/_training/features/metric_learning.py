"""Learn a weight and a monotone warp for each column, for the Laplacian kernel at gamma 1.

The loss is the cross-entropy of kernel ridge regression's leave-one-out predictions on a batch of
rows. With A = (K + ridge I)^-1 those are Y - AY / diag(A), so a step of Adam costs one Cholesky
factorisation and two passes over batch x batch x columns, however many rows there are.
"""

from collections import defaultdict

import numpy as np
from scipy.special import softmax

from svmtree._features.blurring import blur_values
from svmtree._features.training_set import TrainingSet
from svmtree._features.warp import Warp
from svmtree._kernels.base import LAPLACIAN, Kernel
from svmtree._kernels.dense import DenseGram
from svmtree._utils.arrays import Array, segment_ids, take_evenly, to_dense
from svmtree._utils.blas import invert_shifted
from svmtree._utils.checks import extreme_value_error
from svmtree._utils.jit import compiled, summing_helper
from svmtree._utils.workers import Workers

WARP_UP_TO_WIDTH = 1024  # Columns. They are held dense, and a step's cost grows with them.
_SEGMENTS = 32  # Of each curve, between quantiles. More allow sharper steps, on fewer rows each.
_STRETCHES = 6  # Of a column. A stretch is a run of segments.
_POOL_ROWS = 8000  # That batches are drawn from. A local batch has to search them all.
_BATCH_BY_ROOT = 5.0  # A batch's rows, over the root of all rows.
_BATCH_SIZES = (224, 384)
_RATE = 0.25  # Adam's, on log slopes. It is large because there are few steps.
# Gaussian priors on the log slopes of a column, a stretch and a segment, as precisions. The first
# is weak, so that a useless column can fade away.
_PRIORS = (0.05, 4.0, 8.0)
_FIRST_RIDGE = 0.3  # Where learning starts, as for the temperature.
_LEAST_RIDGE = 2e-3  # Keeps the float32 kernel matrix invertible.
_FIRST_TEMPERATURE = 5.0  # Turns predicted shares of a class into log odds.
_ANCHORS = 3  # The rows around which a local batch is drawn. Fewer make it denser.
_SCALE_PAIRS = 1000  # Random pairs of rows, on which a column's mean distance is measured.
_NEGLIGIBLE = 0.03  # The weakest columns go, as long as they make up at most this of the distance.


def learn_warp(
    training_set: TrainingSet, class_factors: Array, n_steps: int, seed: int, workers: Workers
) -> tuple[Warp, float]:
    """Return the metric of dense rows, and the ridge that suits it."""
    pool = take_evenly(np.arange(training_set.rows.size), _POOL_ROWS, at_most=True)
    X = to_dense(training_set.X[training_set.rows[pool]])
    if not np.abs(X).max(initial=0) < 1e150:
        raise extreme_value_error(training_set.X, training_set.rows)
    classes = segment_ids(training_set.class_offsets)[pool]
    weights = training_set.weights[pool] * class_factors[classes]
    return _WarpLearner(X, classes, weights, seed).fit(n_steps, workers)


def average_warps(warps: list[Warp]) -> Warp:
    """Return each column's mean curve, on the knots of the first warp that has the column."""
    curves = defaultdict(list)
    for warp in warps:
        for column, knots, heights in zip(warp.columns, warp.knots, warp.heights, strict=True):
            curves[column].append((knots, heights))
    columns = sorted(curves)
    knots = np.array([curves[column][0][0] for column in columns])
    heights = [
        sum(np.interp(own, *curve) for curve in curves[column])
        for column, own in zip(columns, knots, strict=True)
    ]
    return Warp(np.array(columns), knots, np.array(heights) / len(warps))


class _WarpLearner:
    """A segment's rise is its share of the rows, times the exponential of a sum of parameters.

    There is one for all columns, one for its column, one for its stretch and one of its own. So
    learning starts from the rank transform, and no monotone change of a column alters the result.
    """

    def __init__(self, X: Array, classes: Array, weights: Array, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._classes = classes
        self._weights = weights
        self._knots, ranks = map(np.array, zip(*map(_place_knots, X.T), strict=True))
        self._columns = np.arange(X.shape[1])
        # Each value as a position among its column's knots, from which any heights follow.
        places = np.broadcast_to(np.arange(_SEGMENTS + 1.0), ranks.shape)
        positions = Warp(self._columns, self._knots, places.copy()).transform(X)
        segments = np.minimum(positions.astype(np.int64), _SEGMENTS - 1)
        self._shares = (positions - segments).astype(np.float32)
        self._segments = segments + _SEGMENTS * self._columns
        middles = (ranks[:, 1:] + ranks[:, :-1]) / 2
        self._stretches = (_STRETCHES * (self._columns[:, None] + middles)).astype(np.int64)
        self._first_rises = np.diff(ranks)
        self._first_rises /= self._measure_columns(self._first_rises).sum() or 1.0
        self._priors = np.bincount(classes, weights) / weights.sum()

    def fit(self, n_steps: int, workers: Workers) -> tuple[Warp, float]:
        n_rows, width = self._segments.shape
        sizes = [3, width, width * _STRETCHES, width * _SEGMENTS, self._priors.size]
        theta = np.zeros(sum(sizes))
        parts = np.split(theta, np.cumsum(sizes)[:-1])
        parts[0][1:] = np.log([_FIRST_RIDGE, _FIRST_TEMPERATURE])
        decay = np.repeat([0, *_PRIORS, 1], sizes) / n_rows
        batch_size = int(np.clip(_BATCH_BY_ROOT * np.sqrt(n_rows), *_BATCH_SIZES))
        momentum, scale = np.zeros((2, theta.size))
        for step in range(1, n_steps + 1):
            workers.checkpoint()
            rises = self._compute_rises(parts)
            crowded = 4 * self._priors.size > batch_size  # A random batch has few rows of a class.
            local = crowded or (step > n_steps / 5 and step % 2 == 1)
            rows = self._draw_batch(rises, batch_size, local)
            gradient = self._compute_gradient(parts, rises, rows) + decay * theta
            momentum += 0.2 * (gradient - momentum)
            scale += 0.05 * (gradient**2 - scale)
            rate = _RATE * min(1, 2 * (1 - (step - 1) / n_steps)) / (1 - 0.8**step)
            theta -= rate * momentum / (np.sqrt(scale / (1 - 0.95**step)) + 1e-8)
        ridge = float(np.exp(parts[0][1])) + _LEAST_RIDGE
        return self._make_warp(self._compute_rises(parts)), ridge

    def _compute_rises(self, parts: list[Array]) -> Array:
        overall, by_column, by_stretch, by_segment, _ = parts
        logs = by_column[:, None] + by_stretch[self._stretches] + by_segment.reshape(-1, _SEGMENTS)
        return self._first_rises * np.exp(overall[0] + logs)

    def _apply(self, rises: Array, rows: Array) -> Array:
        out = np.empty((rows.size, len(rises)), np.float32)
        starts = (rises.cumsum(1) - rises).ravel()
        _look_up(starts, rises.ravel(), self._segments, self._shares, rows, out)
        return out

    def _measure_columns(self, rises: Array) -> Array:
        """Return each column's mean distance between random rows."""
        first, second = self._rng.integers(len(self._segments), size=(2, _SCALE_PAIRS))
        return np.abs(self._apply(rises, first) - self._apply(rises, second)).mean(0, dtype=float)

    def _draw_batch(self, rises: Array, size: int, local: bool) -> Array:
        """Return random rows, or the nearest to a few, which are as dense as the whole data."""
        rows = np.arange(len(self._segments))
        if rows.size <= size or not local:
            return self._rng.permutation(rows)[:size]
        anchors = self._rng.choice(rows, _ANCHORS, replace=False)
        gram = DenseGram(Kernel(LAPLACIAN, 0.05), self._apply(rises, rows))
        nearest = (
            (-gram.columns(rows).matrix(anchors)).argsort(1, kind="stable")[:, :size].T.ravel()
        )
        return nearest[np.sort(np.unique(nearest, return_index=True)[1])[:size]]

    def _compute_gradient(self, parts: list[Array], rises: Array, rows: Array) -> Array:
        ridge, temperature = np.exp(parts[0][1:]).tolist()
        U = self._apply(rises, rows)
        places = np.arange(rows.size)
        K = DenseGram(Kernel(LAPLACIAN), U).columns(places).matrix(places)
        A = invert_shifted(K, ridge + _LEAST_RIDGE)
        present, truth = np.unique(self._classes[rows], return_inverse=True)
        Y = (np.eye(present.size)[truth] - self._priors[present]).astype(np.float32)
        diagonal = A.diagonal()[:, None]
        alpha = A @ Y
        left_out = Y - alpha / diagonal
        pull = softmax(
            temperature * left_out + np.log(self._priors[present]) + parts[4][present], 1
        )
        pull[places, truth] -= 1
        pull *= (self._weights[rows] / self._weights[rows].sum())[:, None]
        # The chain rule, from the predictions to the kernel matrix and on to the rows.
        scaled = (temperature * pull / diagonal).astype(np.float32)
        half = (A @ scaled) @ alpha.T
        by_kernel = (half + half.T) / 2 - (A * ((scaled * alpha).sum(1) / diagonal[:, 0])) @ A
        whole, partly = np.zeros((2, rises.size))
        _add_pulls(by_kernel * K, U.T.copy(), self._segments, self._shares, rows, whole, partly)
        beyond = whole.reshape(rises.shape)[:, ::-1].cumsum(1)[:, ::-1].ravel() - whole
        by_log = -2 * (beyond + partly) * rises.ravel()
        return np.concatenate(
            [
                [by_log.sum(), by_kernel.trace() * ridge, (pull * left_out).sum() * temperature],
                by_log.reshape(rises.shape).sum(1),
                np.bincount(self._stretches.ravel(), by_log, parts[2].size),
                by_log,
                np.bincount(present, pull.sum(0), self._priors.size),
            ]
        )

    def _make_warp(self, rises: Array) -> Warp:
        spreads = self._measure_columns(rises)
        order = spreads.argsort(kind="stable")
        n_dropped = np.count_nonzero(spreads[order].cumsum() <= _NEGLIGIBLE * spreads.sum())
        # A rare flag adds little to the mean distance, yet much to that of its own rows.
        weak = np.isin(self._columns, order[:n_dropped]) & (rises.sum(1) <= 10 * spreads)
        kept = np.flatnonzero(~weak) if not weak.all() else self._columns[:1]
        heights = np.hstack([np.zeros((len(rises), 1)), rises.cumsum(1)])
        return Warp(kept, self._knots[kept], heights[kept])


def _place_knots(values: Array) -> tuple[Array, Array]:
    """Return a column's knots, at its quantiles, and their ranks from 0 to 1."""
    distinct, counts = np.unique(values, return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / values.size
    chosen = np.arange(distinct.size)
    if distinct.size > _SEGMENTS + 1:
        wanted = np.linspace(ranks[0], ranks[-1], _SEGMENTS + 1)
        chosen = np.unique(np.minimum(ranks.searchsorted(wanted), distinct.size - 1))
    chosen = chosen[np.minimum(np.arange(_SEGMENTS + 1), chosen.size - 1)]
    return blur_values(distinct, counts)[chosen], ranks[chosen]


@compiled
def _look_up(
    starts: Array, rises: Array, segments: Array, shares: Array, rows: Array, out: Array
) -> None:
    for k in range(rows.size):
        for column in range(out.shape[1]):
            segment = segments[rows[k], column]
            out[k, column] = starts[segment] + shares[rows[k], column] * rises[segment]


@summing_helper
def _signed_sum(weights: Array, values: Array, own: float) -> np.float32:
    total = zero = np.float32(0)
    for k in range(weights.size):
        total += (weights[k] if own > values[k] else zero) - (
            weights[k] if own < values[k] else zero
        )
    return total


@compiled
def _add_pulls(
    G: Array,
    columns: Array,
    segments: Array,
    shares: Array,
    rows: Array,
    whole: Array,
    partly: Array,
) -> None:
    """Add each cell's sum of G times the signs of its differences to its segment's totals."""
    for k in range(rows.size):
        for column in range(columns.shape[0]):
            pull = _signed_sum(G[k], columns[column], columns[column, k])
            whole[segments[rows[k], column]] += pull
            partly[segments[rows[k], column]] += pull * shares[rows[k], column]
