"""Find the tree's shape: divide the classes, level by level, until each stands alone."""

import numpy as np

from svmtree._model.tree import Tree
from svmtree._solvers.learner import Report
from svmtree._training.config import FitConfig
from svmtree._training.hierarchy import Grouping
from svmtree._training.kernel_data import KernelData
from svmtree._training.progress import SILENT, Progress
from svmtree._training.split_node import Node, SplitContext
from svmtree._training.splits import SPLITS, Split
from svmtree._utils.arrays import Array

_HEAVY_FROM_ROWS = 2000


def grow_tree(data: KernelData, config: FitConfig, progress: Progress = SILENT) -> Tree:
    """Return the tree that `config.split` finds within the caller's hierarchy."""
    offsets, weights = data.training_set.class_offsets, config.weights(data.training_set)
    context = SplitContext(data.learner, offsets, weights, config.C, config.seed, config.clustering)
    with progress.phase("splits", 0.1) as report:
        return _split_levels(context, SPLITS[config.split], config.grouping, report)


def _split_levels(context: SplitContext, split: Split, grouping: Grouping, report: Report) -> Tree:
    """Return the tree, numbered breadth first. Units are written as in `Grouping`."""
    under = grouping.classes()
    n_inner, class_size = under[0].size - 1, context.weights.size / under[0].size

    def members(group: int) -> list[int]:
        return [unit for unit in grouping.members[group] if unit >= 0 or under[-unit].size]

    def unwrap(units: list[int]) -> list[int]:
        """Replace a group that stands alone by its members."""
        while len(units) == 1 and units[0] < 0:
            units = members(-units[0])
        return units

    def split_units(units: list[int]) -> list[list[int]]:
        left = np.array([True, False])
        if len(units) > 2:
            sides = split(Node(context, *_classes_and_units(units, under)))
            left = sides == sides[0]
        return [unwrap(np.array(units)[side].tolist()) for side in (left, ~left)]

    level = [unwrap(members(0))]
    children: list[int] = []
    numbered = 1
    while level:
        heavy = [len(units) > 2 and len(units) * class_size > _HEAVY_FROM_ROWS for units in level]
        pairs = context.learner.workers.map_mixed(split_units, level, heavy, spread=True)
        parts = [half for pair in pairs for half in pair]
        report(len(level) / n_inner)
        level = [units for units in parts if len(units) > 1]
        for units in parts:
            children.append(numbered if len(units) > 1 else n_inner + units[0])
            numbered += len(units) > 1
    return Tree(np.reshape(children, (-1, 2)))


def _classes_and_units(units: list[int], under: list[Array]) -> tuple[Array, Array]:
    """Return all the classes under `units`, and the index of the unit that each belongs to."""
    if min(units) >= 0:
        return np.array(units), np.arange(len(units))
    parts = [np.array([unit]) if unit >= 0 else under[-unit] for unit in units]
    return np.concatenate(parts), np.arange(len(units)).repeat([part.size for part in parts])
