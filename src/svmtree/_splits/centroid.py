"""The hierarchical SVM's split: 2-means on the class means, in the kernel's feature space."""

import numpy as np

from svmtree._runtime.arrays import Array
from svmtree._splits import ridge
from svmtree._splits.node import Node


def split(node: Node) -> Array:
    sample = node.sample()
    sketch = node.context.learner.sketch(sample.rows, sample.units)
    shares = sample.costs / np.bincount(sample.units, sample.costs)[sample.units]
    means = ridge.unit_sums(sample, sketch.features * shares[:, None])
    means = ridge.whitened(means - means.mean(0), sketch.metric)
    # 2-means maximises the scatter between the sides, which is what this form explains.
    mass = np.full(len(means), 1 / len(means))
    scatter = np.sqrt(np.square(means).sum() * len(means)) or 1.0
    return ridge.best_splits(ridge.Form(mass, means / scatter), 1)[0]
