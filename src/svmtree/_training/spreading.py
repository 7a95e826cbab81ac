"""Share a list of problems out to a cluster."""

from collections.abc import Sequence

import numpy as np

from svmtree._learners.base import Problems, Report, Separators, Stage, Train, ignore, reunited
from svmtree._runtime.arrays import Array
from svmtree._runtime.workers import Workers

_TASKS_PER_SLOT = 4


def spread(train: Train, workers: Workers) -> Train:
    """No solution depends on the problems that share its task, so the result is `train`'s own."""
    if (cluster := workers.cluster) is None:
        return train

    def on_cluster(problems: Problems, stages: Sequence[Stage], report: Report) -> list[Separators]:
        groups = _groups(problems.efforts, _TASKS_PER_SLOT * cluster.slots)
        parts = map(problems.only, groups)
        solved = workers.spread(lambda part: train(part, stages, ignore), parts, report=report)
        return reunited(problems, groups, solved)

    return on_cluster


def _groups(efforts: Array, count: int) -> list[Array]:
    """Runs of about equal effort, from the largest problem to the smallest."""
    order = (-efforts).argsort(kind="stable")
    group = ((efforts[order].cumsum() - efforts[order]) * count).astype(int)
    return np.split(order, np.diff(group).nonzero()[0] + 1)
