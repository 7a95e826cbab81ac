"""The metrics on offer. Each is a frame, learned from training rows alone."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmtree._inputs import frame as frames
from svmtree._inputs.canonical import Canonical
from svmtree._inputs.checks import refuse_extreme
from svmtree._inputs.frame import Frame
from svmtree._runtime.arrays import Array, owners, slices
from svmtree._runtime.csr import as_matrix

METRICS = ("standard", "uniform", "tfidf", "within", "whiten")
LEARNED = ("within", "whiten")
WHITEN_UP_TO_WIDTH = 1024
_LEAST_SHRINKAGE = 0.02


def usual_metrics(X: Any, rows: Array, sparse: bool) -> list[str]:
    """The metrics worth trying, the safest first."""
    if not sparse:
        learned = LEARNED if X.shape[1] <= WHITEN_UP_TO_WIDTH else LEARNED[:1]
        return ["standard", "uniform", *learned] if X.shape[1] > 1 else ["standard"]
    sample = sp.csr_array(X[rows[:: max(1, rows.size // 256)]]).astype(float)
    squares = sample.power(2).sum(1)
    already_normalised = np.abs(squares[squares > 0] - 1).max(initial=0) < 1e-3
    return ["uniform"] if already_normalised else ["standard", "uniform", "tfidf"]


def frame_for(metric: str, X: Any, chosen: Canonical, sparse: bool) -> Frame:
    if metric in (LEARNED if sparse else ("tfidf",)):
        kind = "dense" if sparse else "wide, mostly zero"
        raise ValueError(f"The metric {metric!r} is only for {kind} data.")
    if metric == "tfidf":
        return Frame(X.shape[1], True, np.zeros(1), _idf(X, chosen), counts=True)
    offset = frames.centre(X, chosen.rows, sparse)
    means, variances = frames.moments(X, chosen.rows, chosen.weights, sparse, offset)
    if not np.isfinite(variances.sum()):
        raise refuse_extreme(X, chosen.rows)
    if metric == "uniform":
        spread = variances.sum() + np.square(means - offset).sum() if sparse else variances.mean()
        return Frame(X.shape[1], sparse, offset, _inverse(np.sqrt([spread])))
    if sparse:  # Dividing by the deviation would blow rare features up.
        centred = Frame(X.shape[1], True, offset, _inverse(np.sqrt(variances)))
        largest = abs(as_matrix(centred.apply(X, chosen.rows))).max(0).toarray().ravel()
        return Frame(X.shape[1], True, offset, centred.scale * _inverse(largest.astype(float)))
    standard = Frame(X.shape[1], False, means, _inverse(np.sqrt(variances)))
    return standard if metric == "standard" else _learned(metric, standard, X, chosen)


def _inverse(spreads: Array) -> Array:
    """A feature that was constant in training is ignored."""
    return np.divide(1, spreads, out=np.zeros(spreads.size), where=spreads > 1e-150)


def _idf(X: Any, chosen: Canonical) -> Array:
    rows = sp.csr_array(X)[chosen.rows]
    using = np.bincount(rows.indices, chosen.weights.repeat(np.diff(rows.indptr)), X.shape[1])
    return (1 + np.log((1 + chosen.weights.sum()) / (1 + using))) * (using > 0)


def _learned(metric: str, standard: Frame, X: Any, chosen: Canonical) -> Frame:
    """Stretch the directions in which rows of one class agree."""
    width, n_classes = standard.width, chosen.class_starts.size - 1
    within = _within_class_scatter(standard.apply(X, chosen.rows), chosen, metric == "whiten")
    freedom = max(0, chosen.rows.size - n_classes)
    if metric == "within":
        stretch = (within + _LEAST_SHRINKAGE + 4 / (4 + freedom)) ** -0.5
        scale = standard.scale * stretch / np.sqrt(np.mean(stretch**2))
        return Frame(width, False, standard.offset, scale)
    # The fewer rows there are to each feature, the less their covariance is believed.
    shrinkage = min(1.0, _LEAST_SHRINKAGE + 4 * width / (4 * width + freedom))
    values, vectors = np.linalg.eigh(within)
    values = (1 - shrinkage) * np.maximum(values, 0) + shrinkage * max(values.mean(), 1e-6)
    # The symmetric root keeps the axes near the features, which the Laplacian kernel relies on.
    rotation = (vectors * np.sqrt(values.mean() / values)) @ vectors.T
    return Frame(width, False, standard.offset, standard.scale, rotation)


def _within_class_scatter(rows: Any, chosen: Canonical, full: bool) -> Array:
    shares, classes = chosen.weights / chosen.weights.sum(), owners(chosen.class_starts)
    sums, width = np.zeros((classes[-1] + 1, rows.shape[1])), rows.shape[1]
    scatter = np.zeros((width, width) if full else width)
    for part in slices(len(rows), 1e6 / width):
        weighted = rows[part] * shares[part, None]
        scatter += weighted.T @ rows[part] if full else (weighted * rows[part]).sum(0)
        present, firsts = np.unique(classes[part], return_index=True)
        sums[present] += np.add.reduceat(weighted, firsts)
    means = sums / np.bincount(classes, shares)[:, None]
    return scatter - (means.T @ sums if full else (means * sums).sum(0))
