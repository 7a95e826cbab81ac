"""The ways of scaling features that the tuner chooses among, each learned from training rows."""

import numpy as np
import scipy.sparse as sp

from svmtree._preprocessing.pipeline import FeaturePipeline
from svmtree._preprocessing.scaler import Scaler, fit_scaler
from svmtree._preprocessing.tfidf import TfIdf
from svmtree._preprocessing.training_set import TrainingSet
from svmtree._utils.arrays import Array, Matrix, batch_slices, segment_ids, take_evenly
from svmtree._utils.csr import as_matrix

METRICS = ("standard", "uniform", "tfidf", "within", "whiten", "warp")
LEARNED = ("within", "whiten")
WHITEN_UP_TO_WIDTH = 1024
_LEAST_SHRINKAGE = 0.02


def default_metrics(X: Matrix, rows: Array, sparse: bool) -> list[str]:
    """Return the metrics worth trying besides "warp", the safest first."""
    if not sparse:
        learned = "whiten" if X.shape[1] <= WHITEN_UP_TO_WIDTH else "within"
        return ["standard", "uniform", learned] if X.shape[1] > 1 else ["standard"]
    sample = sp.csr_array(X[take_evenly(rows, 256)]).astype(float)
    squares = sample.power(2).sum(1)
    already_normalised = np.abs(squares[squares > 0] - 1).max(initial=0) < 1e-3
    return ["uniform"] if already_normalised else ["standard", "uniform", "tfidf"]


def fit_metric(metric: str, training_set: TrainingSet, sparse: bool) -> FeaturePipeline:
    """Return the pipeline of one of `METRICS` but "warp". With `sparse`, its rows stay sparse."""
    if metric in (LEARNED if sparse else ("tfidf",)):
        kind = "dense" if sparse else "wide, mostly zero"
        raise ValueError(f"The metric {metric!r} is only for {kind} data.")
    if metric == "tfidf":
        counts = sp.csr_array(training_set.X)[training_set.rows]
        step = TfIdf.fit(counts, training_set.weights, "log1p")
        return FeaturePipeline(Scaler(step.width, True), (step,))
    X, rows, weights, *_ = training_set
    scaler = fit_scaler(X, rows, weights, sparse, uniform=metric == "uniform")
    learned = metric in LEARNED
    return FeaturePipeline(_fit_within_class(metric, scaler, training_set) if learned else scaler)


def _fit_within_class(metric: str, standard: Scaler, training_set: TrainingSet) -> Scaler:
    """Stretch the directions in which rows of one class agree."""
    width, n_classes = standard.width, training_set.class_offsets.size - 1
    within = _within_class_scatter(
        as_matrix(standard.transform(training_set.X, training_set.rows)),
        training_set,
        metric == "whiten",
    )
    freedom = max(0, training_set.rows.size - n_classes)
    if metric == "within":
        stretch = (within + _LEAST_SHRINKAGE + 4 / (4 + freedom)) ** -0.5
        scale = standard.scale * stretch / np.sqrt(np.mean(stretch**2))
        return Scaler(width, False, standard.offset, scale)
    # The fewer rows there are to each feature, the less their covariance is believed.
    shrinkage = min(1.0, _LEAST_SHRINKAGE + 4 * width / (4 * width + freedom))
    values, vectors = np.linalg.eigh(within)
    values = (1 - shrinkage) * np.maximum(values, 0) + shrinkage * max(values.mean(), 1e-6)
    # The symmetric root keeps the axes near the features, which the Laplacian kernel relies on.
    rotation = (vectors * np.sqrt(values.mean() / values)) @ vectors.T
    return Scaler(width, False, standard.offset, standard.scale, rotation)


def _within_class_scatter(rows: Array, training_set: TrainingSet, full: bool) -> Array:
    shares, classes = (
        training_set.weights / training_set.weights.sum(),
        segment_ids(training_set.class_offsets),
    )
    sums, width = np.zeros((classes[-1] + 1, rows.shape[1])), rows.shape[1]
    scatter = np.zeros((width, width) if full else width)
    for part in batch_slices(len(rows), 1e6 / width):
        weighted = rows[part] * shares[part, None]
        scatter += weighted.T @ rows[part] if full else (weighted * rows[part]).sum(0)
        present, firsts = np.unique(classes[part], return_index=True)
        sums[present] += np.add.reduceat(weighted, firsts)
    means = sums / np.bincount(classes, shares)[:, None]
    return scatter - (means.T @ sums if full else (means * sums).sum(0))
