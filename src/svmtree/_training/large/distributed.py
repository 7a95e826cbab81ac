"""Share a list of two-class problems out to a cluster."""

from collections.abc import Sequence

import numpy as np

from svmtree._solvers.learner import (
    BinarySolutions,
    Problems,
    Report,
    Stage,
    Train,
    ignore_progress,
    merge_solutions,
)
from svmtree._utils.arrays import Array
from svmtree._utils.workers import Workers

_TASKS_PER_SLOT = 4  # Several even out the load, while each costs a round trip.


def distribute_training(train: Train, workers: Workers) -> Train:
    """Return a form of `train` that runs on the workers' cluster, if they have one.

    No solution depends on the problems that share its task, so the result is `train`'s own.
    """
    cluster = workers.cluster
    if cluster is None:
        return train

    def train_on_cluster(
        problems: Problems, stages: Sequence[Stage], report: Report
    ) -> list[BinarySolutions]:
        groups = _group_by_effort(problems.efforts, _TASKS_PER_SLOT * cluster.slots)
        parts = map(problems.subset, groups)
        solved = workers.spread(
            lambda part: train(part, stages, ignore_progress), parts, report=report
        )
        return merge_solutions(problems, groups, solved)

    return train_on_cluster


def _group_by_effort(efforts: Array, count: int) -> list[Array]:
    """Return about `count` groups of equal effort, from the largest problem to the smallest."""
    order = (-efforts).argsort(kind="stable")
    group = ((efforts[order].cumsum() - efforts[order]) * count).astype(int)
    return np.split(order, np.diff(group).nonzero()[0] + 1)
