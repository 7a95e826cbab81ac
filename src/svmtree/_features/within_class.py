"""Stretch the directions in which the rows of one class agree."""

import numpy as np

from svmtree._features.scaler import Scaler, fit_scaler
from svmtree._features.training_set import TrainingSet
from svmtree._utils.arrays import Array, batch_slices, segment_ids
from svmtree._utils.csr import as_matrix

WHITEN_UP_TO_WIDTH = 1024  # The eigenvectors take time with the cube of the width.
_LEAST_SHRINKAGE = 0.02  # So that a direction without any spread is not stretched without end.
_PRIOR_ROWS = 4  # The prior of equal spreads counts as this many rows; to whiten, for each feature.
_CHUNK_VALUES = 1e6  # Bounds the weighted copy of the rows.


def fit_within_class(training_set: TrainingSet, rotate: bool) -> Scaler:
    """Return the scaler of dense rows. With `rotate` it whitens, and otherwise it only scales."""
    standard = fit_scaler(training_set.X, training_set.rows, training_set.weights, False)
    width = standard.width
    rows = as_matrix(standard.transform(training_set.X, training_set.rows))
    within = _within_class_scatter(rows, training_set, rotate)
    n_classes = training_set.class_offsets.size - 1
    freedom = max(0, training_set.rows.size - n_classes)
    if not rotate:
        stretch = (within + _LEAST_SHRINKAGE + _PRIOR_ROWS / (_PRIOR_ROWS + freedom)) ** -0.5
        scale = standard.scale * stretch / np.sqrt(np.mean(stretch**2))
        return Scaler(width, False, standard.offset, scale)
    # The fewer rows there are to each feature, the less their covariance is believed.
    prior_rows = _PRIOR_ROWS * width
    shrinkage = min(1.0, _LEAST_SHRINKAGE + prior_rows / (prior_rows + freedom))
    values, vectors = np.linalg.eigh(within)
    values = (1 - shrinkage) * np.maximum(values, 0) + shrinkage * max(values.mean(), 1e-6)
    # The symmetric root keeps the axes near the features, which the Laplacian kernel relies on.
    rotation = (vectors * np.sqrt(values.mean() / values)) @ vectors.T
    return Scaler(width, False, standard.offset, standard.scale, rotation)


def _within_class_scatter(rows: Array, training_set: TrainingSet, full: bool) -> Array:
    """Return the covariance within classes, shape (width, width) if `full`, else its diagonal."""
    shares = training_set.weights / training_set.weights.sum()
    classes = segment_ids(training_set.class_offsets)
    sums = np.zeros((classes[-1] + 1, rows.shape[1]))
    width = rows.shape[1]
    scatter = np.zeros((width, width) if full else width)
    for part in batch_slices(len(rows), _CHUNK_VALUES / width):
        weighted = rows[part] * shares[part, None]
        if full:
            scatter += weighted.T @ rows[part]
        else:
            scatter += (weighted * rows[part]).sum(0)
        present, firsts = np.unique(classes[part], return_index=True)
        sums[present] += np.add.reduceat(weighted, firsts)
    means = sums / np.bincount(classes, shares)[:, None]
    between = means.T @ sums if full else (means * sums).sum(0)
    return scatter - between
