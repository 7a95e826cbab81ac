"""The hierarchical SVM's split: 2-means on the class means, in the kernel's feature space."""

import numpy as np

from svmtree._training import split_ridge
from svmtree._training.split_node import Node
from svmtree._utils.arrays import Array


def split(node: Node) -> Array:
    """Return each unit's side, +1 or -1."""
    sample = node.sample()
    sketch = node.context.learner.sketch(sample.rows, sample.units)
    shares = sample.costs / np.bincount(sample.units, sample.costs)[sample.units]
    means = split_ridge.unit_sums(sample, sketch.features * shares[:, None])
    means = split_ridge.whiten(means - means.mean(0), sketch.metric)
    # 2-means maximises the scatter between the sides, which is what this form explains.
    mass = np.full(len(means), 1 / len(means))
    scatter = np.sqrt(np.square(means).sum() * len(means)) or 1.0
    return split_ridge.best_splits(split_ridge.QuadraticForm(mass, means / scatter), 1)[0]
