"""A split into random halves: the baseline that shows what learning the order is worth."""

import numpy as np

from svmtree._training.split_node import Node
from svmtree._utils.arrays import Array


def split(node: Node) -> Array:
    """Return each unit's side, +1 or -1."""
    # Seeded by the node's classes, so the order in which threads reach the nodes does not matter.
    rng = np.random.default_rng([node.context.seed, node.classes.min(), node.classes.size])
    return 1.0 - 2.0 * (rng.permutation(node.n_units) % 2)
