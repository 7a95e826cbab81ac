"""Fit a kernel tree in each cell of a k-means partition, so that time is linear in the rows."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import scipy.sparse as sp

from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler
from svmtree._features.training_set import TrainingSet
from svmtree._model.cells import CELLS_PER_ROW, Cell, find_nearest
from svmtree._model.members import TreeMember
from svmtree._training.config import FitConfig
from svmtree._training.fitting import fit_tree_model
from svmtree._training.splits.hierarchy import parse_hierarchy
from svmtree._utils.arrays import (
    Array,
    offsets_from_sizes,
    segment_ids,
    stable_order,
    take_evenly,
)
from svmtree._utils.workers import Workers

_ROWS_PER_CELL = 1500  # Whose nearest it is. An exact fit on twice so many is quick.
_MOST_ROWS = 6000  # That train one cell. Clumps of equal rows would make some far larger.
_SAMPLE_PER_CELL = 100  # Rows, to place the centres by.
_LLOYD_STEPS = 10  # The cells need only be compact, and not optimal.


class Partition:
    """The training rows by cell, in a metric in which the kernel's gamma is known."""

    def __init__(self, training_set: TrainingSet, rows: Array, seed: int, workers: Workers) -> None:
        self._training_set = training_set
        self._rows = rows
        self._classes = segment_ids(training_set.class_offsets)
        self.centres = _place_centres(rows, seed, workers)
        cells = find_nearest(rows, self.centres, CELLS_PER_ROW).ravel()
        # A centre that no row is near to would make an empty cell.
        used, cells = np.unique(cells, return_inverse=True)
        self.centres = self.centres[used]
        self._members = stable_order(cells) // CELLS_PER_ROW
        self._offsets = offsets_from_sizes(np.bincount(cells))

    def fit_cells(
        self, numbers: Sequence[int], config: FitConfig, workers: Workers
    ) -> tuple[list[Cell], Array]:
        """Return the trees of some cells, and the caller's rows that are their support vectors.

        `config` has the kernel, and is for all classes.
        """
        places = [self._list_places(number) for number in numbers]
        parts = map(self._take_cell, places)
        found = workers.spread(partial(_fit_cell, config, workers), *zip(*parts, strict=True))
        support = np.concatenate([own[rows] for own, (_, rows) in zip(places, found, strict=True)])
        return [cell for cell, _ in found], np.unique(self._training_set.rows[support])

    def _list_places(self, number: int) -> Array:
        places = self._members[self._offsets[number] : self._offsets[number + 1]]
        return take_evenly(places, _MOST_ROWS, at_most=True)

    def _take_cell(self, places: Array) -> tuple[TrainingSet, Array]:
        """Return a cell's rows as a training set of their own, and the classes that it has."""
        classes, sizes = np.unique(self._classes[places], return_counts=True)
        own = self._training_set.subset(places, offsets_from_sizes(sizes))
        return own._replace(X=self._rows[places], rows=np.arange(places.size)), classes


def _fit_cell(
    config: FitConfig, workers: Workers, rows: TrainingSet, classes: Array
) -> tuple[Cell, Array]:
    if classes.size == 1:
        return Cell(classes, None), np.empty(0, np.int64)
    pipeline = FeaturePipeline(Scaler(rows.X.shape[1], False))
    own = config._replace(
        kernel=config.kernel._replace(pipeline=pipeline, rows=rows.X),
        grouping=parse_hierarchy(None, classes.tolist()),
        class_factors=config.class_factors[classes],
    )
    fitted = fit_tree_model(rows, own, workers)
    return Cell(classes, cast(TreeMember, fitted.member).model), fitted.support


def _place_centres(rows: Array, seed: int, workers: Workers) -> Array:
    """Return the centres of k-means on a sample, shape (n_cells, width)."""
    count = max(CELLS_PER_ROW, round(len(rows) / _ROWS_PER_CELL))
    drawn = np.random.default_rng(seed).permutation(len(rows))[: _SAMPLE_PER_CELL * count]
    sample = rows[drawn].astype(float)
    centres = sample[:count].copy()
    for _ in range(_LLOYD_STEPS):
        workers.checkpoint()
        nearest = find_nearest(sample, centres, 1)[:, 0]
        entries = np.ones(nearest.size), (nearest, np.arange(nearest.size))
        sums = sp.csr_array(entries, (count, nearest.size)) @ sample
        sizes = np.bincount(nearest, minlength=count)
        centres[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
    return centres
