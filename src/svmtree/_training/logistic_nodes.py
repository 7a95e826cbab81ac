"""What the trees whose nodes give true log odds share: their order, and their model."""

import numpy as np

from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import fit_scaler
from svmtree._features.training_set import TrainingSet
from svmtree._model.constants import PredictionConstants
from svmtree._model.functions import DecisionFunctions
from svmtree._model.tree import Tree
from svmtree._model.tree_model import NodeStatistics, TreeModel
from svmtree._training.config import FitConfig
from svmtree._training.kernel_data import KernelSettings, make_kernel_data
from svmtree._training.splits.induction import grow_tree
from svmtree._utils.arrays import Array, concatenate_ranges, offsets_from_sizes
from svmtree._utils.workers import Workers

_ORDER_ROWS = 2000  # The order of the classes shows on so few.
_ORDER_ROWS_PER_CLASS = 8  # At the least.
_ORDER_C = 4.0
_CONSTANTS = PredictionConstants(logistic=True, tail=100.0)  # True log odds need no damping.


def find_order(training_set: TrainingSet, config: FitConfig, workers: Workers) -> Tree:
    """Return the tree that an RBF kernel finds on a standardised sample of the dense rows."""
    offsets = training_set.class_offsets
    sizes = np.diff(offsets)
    if sizes.size == 2 and not config.grouping.members:
        return Tree(np.array([[1, 2]]))
    wanted = np.maximum(_ORDER_ROWS_PER_CLASS, np.ceil(sizes * _ORDER_ROWS / offsets[-1]))
    taken = np.minimum(sizes, wanted).astype(np.int64)
    places = concatenate_ranges(offsets[:-1], taken)
    sample = training_set.subset(places, offsets_from_sizes(taken))
    sample = sample._replace(X=sample.X[sample.rows].astype(float), rows=np.arange(places.size))
    sample = sample._replace(weights=sample.weights / sample.weights.mean())
    scaler = fit_scaler(sample.X, sample.rows, sample.weights, False)
    kernel = KernelSettings("rbf", 1 / scaler.width, pipeline=FeaturePipeline(scaler))
    data = make_kernel_data(sample, kernel, workers)
    return grow_tree(data, config._replace(C=_ORDER_C, kernel=kernel))


def list_node_rows(tree: Tree, node: int, class_offsets: Array) -> tuple[Array, Array]:
    """Return a node's places among rows that are sorted by class, and +1 for those on its left."""
    classes = tree.classes(node)
    sizes = np.diff(class_offsets)[classes]
    on_left = np.arange(classes.size) < tree.sizes[tree.children[node, 0]]
    signs = np.where(on_left, 1.0, -1.0).repeat(sizes)
    return concatenate_ranges(class_offsets[classes], sizes), signs


def build_model(tree: Tree, functions: DecisionFunctions, class_offsets: Array) -> TreeModel:
    """A node's margin is its log odds already, so the slopes and the temperature are 1."""
    sizes = np.diff(class_offsets)
    n_rows = np.array([sizes[tree.classes(node)].sum() for node in range(tree.n_inner)])
    squares = np.zeros(tree.n_inner)
    if functions.linear is not None:
        squares += functions.linear.to_scipy().power(2).sum(1)
    statistics = NodeStatistics(n_rows, np.zeros_like(n_rows), squares)
    return TreeModel(tree, functions, np.ones(tree.n_inner), None, 1.0, statistics, _CONSTANTS)
