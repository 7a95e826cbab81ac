"""Ways to divide a node's classes in two. Each takes a `Node` and gives every unit a side."""

from collections.abc import Callable

from svmtree._training import (
    split_cccp,
    split_centroid,
    split_exhaustive,
    split_margin,
    split_random,
)
from svmtree._training.split_node import Node
from svmtree._utils.arrays import Array

Split = Callable[[Node], Array]

SPLITS: dict[str, Split] = {
    "margin": split_margin.split,
    "cccp": split_cccp.split,
    "exhaustive": split_exhaustive.split,
    "centroid": split_centroid.split,
    "random": split_random.split,
}
