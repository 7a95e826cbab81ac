"""Calibrate on held-out rows: each node's slope, and then the scores as a whole.

The slopes come from Platt scaling, and the whole is a softmax over the path score and the run-off's
three features of evidence. All have Gaussian priors, which decide when classes are so small that
few rows, or none, can be held out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from svmtree._model.constants import DEFAULT_CONSTANTS
from svmtree._model.descent import Descent
from svmtree._model.ranking import Ranking
from svmtree._model.tree import Tree
from svmtree._utils.arrays import Array

_PATH_PRIOR = np.array([[1.0], [0.3]])  # Means, then standard deviations.
# The columns are the path score, a constant, the rerankers' margin and the log share of the list.
_RUNOFF_PRIOR = np.array([[0.85, 1.0, 3.0, -0.3], [0.3, 1.0, 1.5, 0.4]])
# For a path that fails to rank the unlisted classes, and may still be right within the list.
_UNRANKED_PRIOR = np.array([[0.1, 1.0, 3.0, 0.5], [1e-3, 3.0, 1.5, 1.0]])
_LEAST_TEMPERATURE = 0.02  # Stays positive, or the probabilities would reverse the ranking.
_LEAST_SCORE = -30.0  # One wild outlier must not flatten every probability.
_UNLISTED_KEPT = 8  # Unlisted scores with a column of their own. The rest hold little probability.
# Against scorers, the held-out rows overrate the path, whose slopes were fitted on them too.
_PATH_DISCOUNT = 0.7

_USUAL_SLOPE = 3.0  # Log odds for a unit of margin: a row on the margin is about 95% sure.
_WORST_ODDS = 12.0  # One wild outlier must not flatten every probability.
# Standard deviations of the log slope: of all nodes together around the usual value, and of one
# node around the rest. A node with no held-out row, or no held-out error, leans on them.
_SPREAD_OF_ALL = 0.7
_SPREAD_OF_ONE = 0.2


class CalibrationData(NamedTuple):
    """The scores of held-out rows, reduced to a size that does not grow with the classes.

    The columns are the short-listed classes, the true one, the best others, and all the rest as
    one.
    """

    top_classes: Array
    scores: Array
    log_counts: Array  # How many classes a column stands for.
    true_scores: Array
    true_places: Array  # Marks the true class in the list.
    levels: Array  # What was taken off each row's scores.

    @classmethod
    def from_descent(
        cls, tree: Tree, descent: Descent, classes: Array, scale: float
    ) -> "CalibrationData":
        """Return the descent's scores times `scale`, reduced. `classes` holds the true ones."""
        top_classes = descent.top_classes
        places = descent.top_places
        rows = np.arange(classes.size)[:, None]
        counts = descent.class_counts(tree)
        scores = np.maximum(
            (descent.scores - descent.scores.max(1, keepdims=True)) * scale, _LEAST_SCORE
        )
        own = (rows[:, 0], tree.find_holders(descent.nodes, classes))
        true_places = top_classes == classes[:, None]
        listed = scores[rows, places]
        true_scores = scores[own]
        # The true class keeps a column, since merging it could make its probability exceed 1.
        counts[own] -= 1
        counts[rows, np.where(places < 0, places[:, :1], places)] = 0
        order = np.where(counts > 0, -scores, np.inf).argsort(1, kind="stable")
        scores = scores[rows, order]
        counts = counts[rows, order]
        mean, total = _merge_columns(scores[:, _UNLISTED_KEPT:], counts[:, _UNLISTED_KEPT:])
        columns = np.hstack([listed, true_scores[:, None], scores[:, :_UNLISTED_KEPT], mean])
        unlisted = ~true_places.any(1, keepdims=True)
        with np.errstate(divide="ignore"):
            log_counts = np.log(
                np.hstack([places >= 0, unlisted, counts[:, :_UNLISTED_KEPT], total])
            )
        return cls(
            top_classes,
            columns,
            log_counts,
            true_scores,
            true_places,
            scale * descent.scores.max(1),
        )


def _merge_columns(scores: Array, counts: Array) -> tuple[Array, Array]:
    """Return one score and one count that stand for all the columns.

    They have the same total odds, and the same trend with the temperature.
    """
    odds = np.exp(scores) * counts
    total = odds.sum(1, keepdims=True)
    mean = (odds * scores).sum(1, keepdims=True) / np.maximum(total, 1e-300)
    return mean, total / np.exp(mean)


def fit_blend(
    calibration: CalibrationData, evidence: Array | None, weights: Array, scorers: bool = False
) -> tuple[float, Array]:
    """Return the temperature, and the weights of the run-off's evidence relative to it.

    `evidence` has shape (3, n_rows, list_length). Without it, this is temperature scaling.
    """
    prior = _PATH_PRIOR if evidence is None else _RUNOFF_PRIOR
    features = np.zeros((prior.shape[1], *calibration.scores.shape))
    features[0] = calibration.scores
    length = calibration.top_classes.shape[1]
    true = calibration.true_scores[None]
    if evidence is not None:
        features[1:, :, :length] = np.clip(evidence, _LEAST_SCORE, 10.0)
        true = np.vstack([true, (features[1:, :, :length] * calibration.true_places).sum(2)])
    problem = features, calibration.log_counts, weights, true @ weights
    found = _maximize_posterior(*problem, prior[0], np.diag(prior[1] ** -2))
    if evidence is not None and found[0] < _UNRANKED_PRIOR[0, 0]:
        prior = _UNRANKED_PRIOR
        found = _maximize_posterior(*problem, prior[0], np.diag(prior[1] ** -2))
    if scorers:
        found = _discount_path(problem, found, prior)
    if found[0] < _LEAST_TEMPERATURE:  # The scores say next to nothing.
        return _LEAST_TEMPERATURE, prior[0, 1:] / prior[0, 0]
    logits = np.tensordot(found, features, 1)
    sharpening = _fit_sharpening(logits, found @ true, calibration.log_counts, weights)
    return float(found[0] * sharpening), found[1:] / found[0]


def rank_holdout(
    calibration: CalibrationData, evidence: Array | None, temperature: float, blend: Array
) -> Ranking:
    """Return the held-out rows' ranking, as the calibrated trial functions would give it."""
    top_classes, scores, log_counts, true_scores, true_places, _ = calibration
    length = top_classes.shape[1]
    scores = np.where(log_counts > -np.inf, scores, -np.inf)
    if evidence is not None:
        scores[:, :length] += np.tensordot(blend, evidence, 1)
        true_scores = true_scores + (np.tensordot(blend, evidence, 1) * true_places).sum(1)
    best = scores.max(1, keepdims=True)
    odds = np.exp(DEFAULT_CONSTANTS.damp(temperature * (scores - best)))
    own = np.exp(DEFAULT_CONSTANTS.damp(temperature * (true_scores[:, None] - best)))
    total = (odds * np.exp(log_counts)).sum(1, keepdims=True)
    order = (-odds[:, :length]).argsort(1, kind="stable")
    classes = np.take_along_axis(np.maximum(top_classes, 0), order, 1)
    p = np.take_along_axis(odds / total, order, 1)
    return Ranking(classes, p, (own / total)[:, 0], temperature * (best[:, 0] + calibration.levels))


def _discount_path(problem: tuple[Array, Array, Array, Array], found: Array, prior: Array) -> Array:
    """Fit again with a lower weight on the path within the list, which two features share."""
    within = np.array([1.0, 0, 0, 1])
    mean = prior[0].copy()
    mean[3] = _PATH_DISCOUNT * (found @ within) - mean[0]
    precision = np.diag(np.append(prior[1, :3] ** -2, 0)) + 1e6 * np.outer(within, within)
    return _maximize_posterior(*problem, mean, precision)


def _fit_sharpening(logits: Array, true_logits: Array, log_counts: Array, weights: Array) -> float:
    """Return the factor on the temperature that makes up for the damping of long odds."""
    top = np.where(log_counts > -np.inf, logits, -np.inf).max(1)
    behind = np.minimum(logits - top[:, None], 0)
    true_behind = np.minimum(true_logits - top, 0)
    factors = np.array([1.0, 1.15, 1.3])
    losses = []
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
        new_loss, probabilities = loss_and_probabilities(theta - step)
        while new_loss > loss:
            step /= 2
            new_loss, probabilities = loss_and_probabilities(theta - step)
        theta = theta - step
        loss = new_loss
    return theta


def fit_node_slopes(
    signed: Array, weights: Array, nodes: Array, n_nodes: int, unit: float
) -> Array:
    """Return each node's slope, shape (n_nodes,).

    Each held-out row brings its signed margin and its weight to every node on its path. `unit` is
    the size of a training row's margin: 1, unless a small C keeps all margins short.
    """
    usual = np.log([_USUAL_SLOPE / unit])
    (common,) = _fit_log_slopes(signed, weights, np.zeros_like(nodes), usual, _SPREAD_OF_ALL)
    return np.exp(_fit_log_slopes(signed, weights, nodes, np.full(n_nodes, common), _SPREAD_OF_ONE))


def _fit_log_slopes(
    signed: Array, weights: Array, groups: Array, prior: Array, spread: float
) -> Array:
    """Return each group's most probable log slope under a Gaussian prior, by Newton steps."""
    logs = prior.copy()
    for _ in range(30):
        odds = np.clip(signed * np.exp(logs)[groups], -_WORST_ODDS, 40)
        wrong = expit(-odds)
        pull = weights * wrong * odds
        gradient = (logs - prior) / spread**2 - np.bincount(groups, pull, logs.size)
        curvature = np.bincount(groups, pull * odds * (1 - wrong), logs.size)
        step = gradient / (curvature + np.maximum(gradient, 0) + 1 / spread**2)
        logs -= np.clip(step, -1, 1)
        if np.abs(step).max() < 0.02:
            break
    return logs
