"""Two-class logistic regression on dense rows, by Newton's method with a sampled Hessian."""

import numpy as np
from scipy.linalg.lapack import dpotrs
from scipy.special import expit

from svmtree._utils.arrays import Array, cholesky
from svmtree._utils.workers import Workers

_MOST_STEPS = 25
_HESSIAN_ROWS_PER_COLUMN = 12  # The rows of most curvature, and an even sample of the others.
_LEAST_GAIN = 0.05  # In log likelihood, as the next step is expected to give.
_BIAS_PRECISION = 1e-3  # Keeps the bias finite.


def fit_logistic(
    X: Array, signs: Array, weights: Array, precisions: Array, workers: Workers
) -> Array:
    """Return the weights that minimise the logistic loss plus half the penalised squares.

    `X` is float32, and its last column is all ones. `precisions` has an entry for each other one.
    """
    penalties = np.append(precisions, _BIAS_PRECISION)
    left, right = (weights[signs == side].sum() + 0.5 for side in (1, -1))
    coefs = np.append(np.zeros(precisions.size), np.log(left / right))
    margins = np.full(signs.size, coefs[-1])
    for _ in range(_MOST_STEPS):
        workers.checkpoint()
        wrong = expit(-signs * margins)
        gradient = penalties * coefs - (weights * signs * wrong).astype(np.float32) @ X
        hessian = _sample_hessian(X, weights * wrong * (1 - wrong))
        hessian[np.diag_indices_from(hessian)] += penalties
        step = -dpotrs(cholesky(hessian, 1e-7), gradient)[0]
        moves = X @ step.astype(np.float32)
        length = _search_line(signs * margins, signs * moves, weights, coefs, step, penalties)
        coefs += length * step
        margins += length * moves
        if -length * (gradient @ step) < 2 * _LEAST_GAIN:
            break
    return coefs


def _sample_hessian(X: Array, curvatures: Array) -> Array:
    """Rows are drawn by their curvature, evenly along its running sum."""
    count = _HESSIAN_ROWS_PER_COLUMN * X.shape[1]
    if count < len(X):
        unit = curvatures.sum() / count + 1e-300
        drawn = np.diff(np.floor(curvatures.cumsum() / unit), prepend=0)
        rows = np.flatnonzero(drawn)
        X = X[rows]
        curvatures = drawn[rows] * unit
    scaled = X * np.sqrt(curvatures, dtype=np.float32)[:, None]
    return (scaled.T @ scaled).astype(float)


def _search_line(
    signed: Array, moves: Array, weights: Array, coefs: Array, step: Array, penalties: Array
) -> float:
    """Return the step's best length, by a few safeguarded Newton steps of its own."""
    low, high = 0.0, 4.0
    length = 1.0
    for _ in range(8):
        wrong = expit(-signed - length * moves)
        pulls = weights * wrong * moves
        slope = (penalties * step) @ (coefs + length * step) - pulls.sum()
        curvature = (penalties * step) @ step + pulls @ ((1 - wrong) * moves) + 1e-300
        low, high = (low, length) if slope > 0 else (length, high)
        better = length - slope / curvature
        better = better if low <= better <= high else (low + high) / 2
        if abs(better - length) < 0.1 * length:
            return better
        length = better
    return length
