"""Calibrate the scores as a whole: a softmax over at most four features, on held-out rows.

The features are the path score and the run-off's evidence. Their weights have Gaussian priors,
which decide when classes are so small that few rows, or none, can be held out.
"""

from typing import NamedTuple

import numpy as np

from svmtree._model.constants import DEFAULT_CONSTANTS
from svmtree._model.descent import Descent
from svmtree._utils.arrays import Array

_PATH_PRIOR = np.array([[1.0], [0.3]])  # Means, then standard deviations.
_RUNOFF_PRIOR = np.array([[0.85, 1.0, 3.0, -0.3], [0.3, 1.0, 1.5, 0.4]])
_LEAST_TEMPERATURE = 0.02
_LEAST_SCORE = -30.0  # One wild outlier must not flatten every probability.
_UNLISTED_KEPT = 8
# Against scorers, the held-out rows overrate the path, whose slopes were fitted on them too.
_PATH_DISCOUNT = 0.7


class CalibrationData(NamedTuple):
    """The scores of held-out rows, reduced to a size that does not grow with the classes.

    The columns are the short-listed classes, the best of the others, and all the rest as one.
    """

    top_classes: Array
    scores: Array
    log_counts: Array  # How many classes a column stands for.
    true_scores: Array
    true_places: Array  # Marks the true class in the list.

    @classmethod
    def from_descent(cls, descent: Descent, classes: Array, scale: float) -> "CalibrationData":
        """Return the descent's scores times `scale`, reduced. `classes` holds the true ones."""
        top_classes, rows = descent.top_classes, np.arange(classes.size)
        scores = (descent.scores - descent.scores.max(1, keepdims=True)) * scale
        in_list, true_scores = scores[rows[:, None], top_classes], scores[rows, classes]
        scores[rows[:, None], np.where(top_classes < 0, top_classes[:, :1], top_classes)] = -np.inf
        columns = np.hstack([np.where(top_classes < 0, -np.inf, in_list), scores])
        log_counts = np.zeros(columns.shape)
        if (n_rest := scores.shape[1] - _UNLISTED_KEPT) > 1:
            scores.partition(n_rest, 1)
            mean, log_count = _merge_columns(scores[:, :n_rest])
            columns = np.hstack([columns[:, : top_classes.shape[1]], scores[:, n_rest:], mean])
            log_counts = np.hstack([log_counts[:, : columns.shape[1] - 1], log_count])
        log_counts[columns == -np.inf] = -np.inf
        columns, true_scores = (np.maximum(each, _LEAST_SCORE) for each in (columns, true_scores))
        return cls(top_classes, columns, log_counts, true_scores, top_classes == classes[:, None])


def _merge_columns(scores: Array) -> tuple[Array, Array]:
    """Return one score and one log count that stand for all the columns.

    They have the same total odds, and the same trend with the temperature.
    """
    floored = np.maximum(scores, _LEAST_SCORE)
    odds = np.exp(floored)
    total = odds.sum(1, keepdims=True)
    mean = (odds * floored).sum(1, keepdims=True) / total
    return mean, np.log(total) - mean


def fit_blend(
    calibration: CalibrationData, evidence: Array | None, weights: Array, scorers: bool = False
) -> tuple[float, Array]:
    """Return the temperature, and the weights of the run-off's evidence relative to it.

    `evidence` has shape (3, n_rows, list_length). Without it, this is temperature scaling.
    """
    prior = _PATH_PRIOR if evidence is None else _RUNOFF_PRIOR
    features = np.zeros((prior.shape[1], *calibration.scores.shape))
    features[0], length = calibration.scores, calibration.top_classes.shape[1]
    true = calibration.true_scores[None]
    if evidence is not None:
        features[1:, :, :length] = np.clip(evidence, _LEAST_SCORE, 10.0)
        true = np.vstack([true, (features[1:, :, :length] * calibration.true_places).sum(2)])
    problem = features, calibration.log_counts, weights, true @ weights
    found = _maximize_posterior(*problem, prior[0], np.diag(prior[1] ** -2))
    found = _discount_path(problem, found) if scorers else found
    if found[0] < _LEAST_TEMPERATURE:  # The scores say next to nothing.
        return _LEAST_TEMPERATURE, prior[0, 1:] / prior[0, 0]
    logits = np.tensordot(found, features, 1)
    sharpening = _fit_sharpening(logits, found @ true, calibration.log_counts, weights)
    return float(found[0] * sharpening), found[1:] / found[0]


def _discount_path(problem: tuple[Array, Array, Array, Array], found: Array) -> Array:
    """Fit again with a lower weight on the path within the list, which two features share."""
    within, mean = np.array([1.0, 0, 0, 1]), _RUNOFF_PRIOR[0].copy()
    mean[3] = _PATH_DISCOUNT * (found @ within) - mean[0]
    precision = np.diag(np.append(_RUNOFF_PRIOR[1, :3] ** -2, 0)) + 1e6 * np.outer(within, within)
    return _maximize_posterior(*problem, mean, precision)


def _fit_sharpening(logits: Array, true_logits: Array, log_counts: Array, weights: Array) -> float:
    """Return the factor on the temperature that makes up for the damping of long odds."""
    top = np.where(log_counts > -np.inf, logits, -np.inf).max(1)
    behind, true_behind = np.minimum(logits - top[:, None], 0), np.minimum(true_logits - top, 0)
    factors, losses = np.array([1.0, 1.15, 1.3]), []
    for factor in factors:
        totals = np.exp(DEFAULT_CONSTANTS.damp(factor * behind) + log_counts).sum(1)
        loss = weights @ (np.log(totals) - DEFAULT_CONSTANTS.damp(factor * true_behind))
        losses.append(loss + ((factor - 1.1) / 0.15) ** 2 / 2)
    curvature, slope, _ = np.polyfit(factors, losses, 2)
    return float(np.clip(-slope / (2 * max(curvature, 1e-9)), 0.9, 1.5))


def _maximize_posterior(
    features: Array, log_counts: Array, weights: Array, target: Array, mean: Array, precision: Array
) -> Array:
    """Return the most probable softmax weights, by Newton's method with step halving.

    `target` is the weighted sum of the true classes' features.
    """
    flat = features.reshape(len(features), -1)

    def loss_and_probabilities(theta: Array) -> tuple[float, Array]:
        logits = (theta @ flat).reshape(log_counts.shape) + log_counts
        top = logits.max(1, keepdims=True)
        odds = np.exp(logits - top)
        totals = odds.sum(1, keepdims=True)
        loss = weights @ (np.log(totals) + top)[:, 0] - theta @ target
        return loss + (theta - mean) @ precision @ (theta - mean) / 2, odds / totals

    theta = mean.copy()
    loss, probabilities = loss_and_probabilities(theta)
    for _ in range(25):
        expected = np.einsum("frc,rc->fr", features, probabilities)
        gradient = expected @ weights - target + precision @ (theta - mean)
        hessian = (flat * (probabilities * weights[:, None]).reshape(-1)) @ flat.T
        hessian += precision - (expected * weights) @ expected.T
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 0.2:  # Well inside the estimate's own uncertainty.
            return theta - step
        while (trial := loss_and_probabilities(theta - step))[0] > loss:
            step /= 2
        theta, (loss, probabilities) = theta - step, trial
    return theta
