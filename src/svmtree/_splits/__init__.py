"""Ways to divide a node's classes in two. Each takes a `Node` and gives every unit a side."""

from collections.abc import Callable

from svmtree._runtime.arrays import Array
from svmtree._splits import cccp, centroid, exhaustive, margin, random
from svmtree._splits.node import Node

Split = Callable[[Node], Array]

SPLITS: dict[str, Split] = {
    "margin": margin.split,
    "cccp": cccp.split,
    "exhaustive": exhaustive.split,
    "centroid": centroid.split,
    "random": random.split,
}
