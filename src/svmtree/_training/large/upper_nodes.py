"""Make the largest nodes of a kernel tree linear, where there are many classes.

An exact kernel node takes time that grows with the square of its rows, and then has support vectors
in proportion to them. A split of the class means is nearly a plane anyway, unless classes lie in
several patches, which a trial on a sample finds out.
"""

from collections.abc import Sequence

import numpy as np

from svmtree._solvers.learner import (
    BinarySolutions,
    Learner,
    Problems,
    Report,
    Stage,
    Train,
    merge_solutions,
)
from svmtree._solvers.linear_learner import LinearLearner
from svmtree._training.config import FitConfig
from svmtree._training.kernel_data import KernelData
from svmtree._training.splits.means import MeansSplitter
from svmtree._utils.arrays import segment_ids
from svmtree._utils.csr import Csr

_KERNEL_UP_TO_ROWS = 1024  # Of a node. So few are quick to solve exactly.
# Planes cost a point or so of accuracy, and fewer rows are quick anyway.
_EXACT_UP_TO_ROWS = 30_000
# The trial only compares two error rates, so it is small and loose. Half its rows are held out.
_TRIAL_ROWS = 4000
_TRIAL_TOL = 0.05
_TOLERATED = 0.03  # The share of rows on which the plane may do worse than the kernel.


def plan_upper_nodes(data: KernelData, config: FitConfig) -> FitConfig:
    """Return the settings with `linear_above` set, if that suits the data."""
    training_set = data.training_set
    workers = data.learner.workers
    exact = (
        config.split != "margin" or config.n_landmarks or config.node_kernels or not data.kernels
    )
    if exact or not training_set.has_many_classes or len(data.X) <= _EXACT_UP_TO_ROWS:
        return config
    offsets = training_set.class_offsets
    costs = config.C * config.weights(training_set)
    (sides,) = MeansSplitter(data.X, offsets, costs, [], workers).split_level(
        [list(range(offsets.size - 1))]
    )
    rows = np.random.default_rng(0).permutation(costs.size)[:_TRIAL_ROWS]
    trial = Problems.on_same_rows(rows, 2.0 * sides[None, segment_ids(offsets)[rows]] - 1)
    costs[rows[::2]] = 0

    def held_out_error(learner: Learner) -> float:
        (found,) = learner.train(trial, [Stage(costs, _TRIAL_TOL)])
        return float(np.mean((trial.signs * found.margins)[::2] < 0))

    linear = held_out_error(LinearLearner(data.X, True, workers))
    kernel = held_out_error(data.learner)
    if linear <= kernel + _TOLERATED:
        return config._replace(linear_above=_KERNEL_UP_TO_ROWS)
    return config


def with_linear_upper_nodes(data: KernelData, config: FitConfig, train: Train) -> Train:
    """Return a form of `train` that makes the problems above `config.linear_above` linear."""

    def train_nodes(
        problems: Problems, stages: Sequence[Stage], report: Report
    ) -> list[BinarySolutions]:
        large = problems.sizes > config.linear_above
        if not large.any():
            return train(problems, stages, report)
        groups = [np.flatnonzero(own) for own in (large, ~large) if own.any()]
        planes = LinearLearner(data.X, True, data.learner.workers).train(
            problems.subset(groups[0]), stages
        )
        solved = [[each._replace(weights=_shift(each.weights, len(data.X))) for each in planes]]
        solved += [train(problems.subset(group), stages, report) for group in groups[1:]]
        return merge_solutions(problems, groups, solved)

    return train_nodes


def _shift(weights: Csr, n_rows: int) -> Csr:
    """Return linear weights in the columns that `KernelData` describes."""
    return Csr(
        weights.values, weights.indices + np.uint32(n_rows), weights.offsets, n_rows + weights.width
    )
