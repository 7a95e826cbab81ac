"""Find the tree's shape: divide the classes, level by level, until each stands alone."""

from collections.abc import Callable
from functools import partial

import numpy as np

from svmtree._model.tree import Tree
from svmtree._solvers.learner import Report
from svmtree._training.config import SILENT, FitConfig, Progress
from svmtree._training.kernel_data import KernelData
from svmtree._training.splits.hierarchy import Grouping
from svmtree._training.splits.means import MeansSplitter
from svmtree._training.splits.node import Node, SplitContext
from svmtree._training.splits.strategies import SPLITS, Split
from svmtree._training.validation.folds import choose_holdout
from svmtree._utils.arrays import Array

# Takes the units of each node, written as in `Grouping`, and marks those of one side.
_SplitLevel = Callable[[list[list[int]]], list[Array]]

_HEAVY_FROM_ROWS = 2000  # Of a node. Smaller ones are too quick to be worth a task of their own.


def grow_tree(data: KernelData, config: FitConfig, progress: Progress = SILENT) -> Tree:
    """Return the tree that `config.split` finds within the caller's hierarchy."""
    offsets = data.training_set.class_offsets
    weights = config.weights(data.training_set)
    context = SplitContext(data.learner, offsets, weights, config.C, config.seed, config.clustering)
    under = config.grouping.classes()
    split: _SplitLevel = partial(_split_each, context, SPLITS[config.split], under)
    if config.split == "margin" and data.training_set.has_many_classes and data.learner.linear:
        # A tree that had seen the held-out rows would make their scores far too sure.
        unseen = weights * (1 - choose_holdout(data.training_set).shares)
        split = MeansSplitter(data.X, offsets, unseen, under, data.learner.workers).split_level
    with progress.phase("splits", 0.1) as report:
        return _split_levels(split, config.grouping, under, report)


def _split_each(
    context: SplitContext, split: Split, under: list[Array], level: list[list[int]]
) -> list[Array]:
    def split_units(units: list[int]) -> Array:
        if len(units) == 2:
            return np.array([True, False])
        return split(Node(context, *_classes_and_units(units, under))) > 0

    class_size = context.weights.size / under[0].size
    heavy = [len(units) > 2 and len(units) * class_size > _HEAVY_FROM_ROWS for units in level]
    return context.learner.workers.map_mixed(split_units, level, heavy, spread=True)


def _split_levels(
    split: _SplitLevel, grouping: Grouping, under: list[Array], report: Report
) -> Tree:
    """Return the tree, numbered breadth first. A node's first unit goes left."""

    def members(group: int) -> list[int]:
        return [unit for unit in grouping.members[group] if unit >= 0 or under[-unit].size]

    def unwrap(units: list[int]) -> list[int]:
        """Replace a group that stands alone by its members."""
        while len(units) == 1 and units[0] < 0:
            units = members(-units[0])
        return units

    level = [unwrap(members(0))]
    numbered = 1
    n_inner = under[0].size - 1
    children: list[int] = []
    while level:
        parts = [
            unwrap([unit for unit, own in zip(units, sides, strict=True) if own == side])
            for units, sides in zip(level, map(np.ndarray.tolist, split(level)), strict=True)
            for side in (sides[0], not sides[0])
        ]
        report(len(level) / n_inner)
        level = [units for units in parts if len(units) > 1]
        for units in parts:
            if len(units) > 1:
                children.append(numbered)
                numbered += 1
            else:
                children.append(n_inner + units[0])
    return Tree(np.reshape(children, (-1, 2)))


def _classes_and_units(units: list[int], under: list[Array]) -> tuple[Array, Array]:
    """Return all the classes under `units`, and the index of the unit that each belongs to."""
    if min(units) >= 0:
        return np.array(units), np.arange(len(units))
    parts = [np.array([unit]) if unit >= 0 else under[-unit] for unit in units]
    return np.concatenate(parts), np.arange(len(units)).repeat([part.size for part in parts])
