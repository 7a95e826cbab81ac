"""Platt scaling: fit the slope a of P(correct side) = 1 / (1 + exp(-a * signed margin)).

There is no intercept, so the more probable side is always the side that the SVM chose.
"""

import numpy as np
from scipy.special import expit

from svmtree._utils.arrays import Array

_USUAL_SLOPE = 3.0
_WORST_ODDS = 12.0  # One wild outlier must not flatten every probability.
# Standard deviations of the log slope: of all nodes together around the usual value, and of one
# node around the rest. A node with no held-out row, or no held-out error, leans on them.
_SPREAD_OF_ALL, _SPREAD_OF_ONE = 0.7, 0.2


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
