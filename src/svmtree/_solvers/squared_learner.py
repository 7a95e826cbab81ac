"""Kernel nodes under the squared hinge, whose margins rank noisy rows better than the hinge's.

That problem is a hard-margin SVM on K + diag(1 / 2C), so the hinge's solver serves for it too.
"""

from collections.abc import Sequence

import numpy as np

from svmtree._kernels.derived import ShiftedGram
from svmtree._solvers.kernel_learner import KernelLearner
from svmtree._solvers.learner import BinarySolutions, Problems, Report, Stage, ignore_progress
from svmtree._utils.arrays import Array, segment_ids

_NO_BOUND = 100.0  # In units of a row's cost. A coefficient is twice that times the row's slack.
_SAME_COST_WITHIN = 1.5  # Stages whose largest costs differ by more need their own diagonals.
_LARGEST_SHIFT = 1e6  # Keeps a row of almost no cost from overflowing float32.


class SquaredKernelLearner(KernelLearner):
    """Trains with the squared hinge. Its sketches for choosing splits are those of the hinge."""

    squared = True

    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report = ignore_progress
    ) -> list[BinarySolutions]:
        """Stages that only bring held-out rows in share a diagonal, and so a warm start."""
        costs = stages[-1].costs
        if any(stage.costs.max() < costs.max() / _SAME_COST_WITHIN for stage in stages):
            separate = []
            for stage in stages:
                stage_report = report if stage is stages[-1] else ignore_progress
                separate.append(self.train(problems, [stage], stage_report)[0])
            return separate
        shifts = np.divide(0.5, costs, out=np.zeros(costs.size), where=costs > 0)
        shifts = shifts.clip(max=_LARGEST_SHIFT)
        gram = ShiftedGram(self.gram, shifts.astype(np.float32))
        hard = KernelLearner(
            gram, self._cache_bytes * self.workers.count, self.workers, self._whole_up_to
        )
        hard.max_iter = self.max_iter
        found = hard.train(problems, [Stage(_NO_BOUND * c, tol) for c, tol in stages], report)
        return [_remove_shifts(solutions, problems, shifts) for solutions in found]


def _remove_shifts(found: BinarySolutions, problems: Problems, shifts: Array) -> BinarySolutions:
    """Return the solutions with the diagonal's part taken out of the margins and norms."""
    coefs = np.zeros(problems.rows.size)
    if found.weights.values.size:
        weights = found.weights.to_scipy().sorted_indices()
        coefs = weights[segment_ids(problems.offsets), problems.rows]
    excess = coefs * shifts[problems.rows]
    norms = found.squared_norms - np.add.reduceat(coefs * excess, problems.offsets[:-1])
    return found._replace(margins=found.margins - excess, squared_norms=norms)
