"""Finish functions by quasi-Newton passes over all rows. A *wave* of them shares each pass."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from svmtree._solvers.learner import (
    BinarySolutions,
    Problems,
    Report,
    Stage,
    ignore_progress,
    merge_solutions,
)
from svmtree._training.kernel_data import KernelData
from svmtree._training.large import pass_losses
from svmtree._training.large.pass_losses import Block, LossQuery
from svmtree._training.large.pass_starts import Job, WarmStarter
from svmtree._utils.arrays import Array, batch_slices

_WAVE_BYTES = 1 << 29  # For the jobs that share a pass. More memory would mean fewer passes.
# A reranker's landmarks are a node's divided by these, down to a floor. See `for_rerankers`.
_PAIR_SHARE = 4
_SCORER_SHARE = 2
_LEAST_RERANKER_LANDMARKS = 250


@dataclass(frozen=True)
class PassTrainer:
    """Trains functions on a sample in memory together with blocks of further rows."""

    starter: WarmStarter
    blocks: Sequence[object]  # The rows outside the sample: `Block`s, or handles on a cluster.

    def for_rerankers(self, scorers: bool) -> "PassTrainer":
        """Return a trainer with fewer landmarks, for per-class scorers or else for pairs.

        Rerankers see several times as many rows as nodes do, and each has an easier task.
        """
        count = self.starter.landmarks.count
        share = _SCORER_SHARE if scorers else _PAIR_SHARE
        fewer = max(count // share, min(count, _LEAST_RERANKER_LANDMARKS))
        landmarks = replace(self.starter.landmarks, count=fewer)
        return replace(self, starter=replace(self.starter, landmarks=landmarks, scorers=scorers))

    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report
    ) -> list[BinarySolutions]:
        """Return each stage's solutions. A problem within the sample needs no pass."""
        growth = np.maximum.reduceat(self.starter.inflation[problems.rows], problems.offsets[:-1])
        large = (growth > 1).nonzero()[0]
        held = (growth == 1).nonzero()[0]
        groups = list(large[:, None])
        solved = []
        job_bytes = self.starter.job_bytes + 8 * self.starter.width * len(self.blocks)
        for part in batch_slices(large.size, _WAVE_BYTES / job_bytes):
            solved += self._solve_wave([problems.subset(group) for group in groups[part]], stages)
            report(problems.sizes[large[part]].sum() / problems.sizes.sum())
        if held.size:
            groups.append(held)
            in_sample = problems.subset(held)
            solved.append(self.starter.landmarks.train(in_sample, stages, ignore_progress))
        return merge_solutions(problems, groups, solved)

    def _solve_wave(
        self, problems: list[Problems], stages: Sequence[Stage]
    ) -> list[list[BinarySolutions]]:
        """Return each problem's solutions, stage by stage."""
        data = self.starter.landmarks.data
        offsets = self.starter.landmarks.class_offsets
        workers = data.learner.workers
        by_stage = []
        jobs = workers.map(lambda each: self.starter.make_job(each, stages[0].costs), problems)
        wave = _Wave(jobs, self.starter, self.blocks)
        for costs, tol in stages:
            wave.descend(Block(data.X, offsets, costs / self.starter.inflation), tol)
            by_stage.append(workers.map(functools.partial(_make_solution, data), jobs))
        return [list(each) for each in zip(*by_stage, strict=True)]


class _Wave:
    """Jobs that step together, so that one pass over the blocks serves them all."""

    def __init__(self, jobs: list[Job], starter: WarmStarter, blocks: Sequence[object]) -> None:
        data = starter.landmarks.data
        self._starter = starter
        self._jobs = jobs
        self._blocks = blocks
        self._workers = data.learner.workers
        self._ask = functools.partial(pass_losses.sum_losses, data.X, data.kernels, self._workers)
        # A new stage changes only the sample's costs, so the blocks' last sums still hold.
        self._last: dict[int, tuple[Array, Array]] = {}

    def descend(self, sample: Block, tol: float) -> None:
        """Step every job's solver until it has reached `tol`."""
        running = [job.solver.steps(tol) for job in self._jobs]
        points = dict(enumerate(map(next, running)))

        def advance(entry: tuple[int, Array]) -> tuple[int, Array] | None:
            k, totals = entry
            gradient = self._jobs[k].basis.transform_gradient(totals[:-2])
            with contextlib.suppress(StopIteration):
                return k, running[k].send(np.append(gradient, totals[-2:]))
            return None

        while points:
            totals = zip(points, self._sum_losses(points, sample), strict=True)
            points = dict(filter(None, self._workers.map(advance, totals)))

    def _sum_losses(self, points: dict[int, Array], sample: Block) -> list[Array]:
        """Return the gradient and loss over all rows, for each job that has a point."""
        asked = self._workers.map(lambda k: self._jobs[k].make_query(points[k]), points)
        queries = dict(zip(points, asked, strict=True))
        new = [k for k in points if k not in self._last or self._last[k][0] is not points[k]]
        if new:
            outside = self._sum_outside_sample([queries[k] for k in new])
            for k, total in zip(new, outside, strict=True):
                self._last[k] = points[k], total
        here = zip(points, self._ask(asked, sample), strict=True)
        return [total + self._last[k][1] for k, total in here]

    def _sum_outside_sample(self, queries: list[LossQuery]) -> list[Array]:
        """Return each query's sums over the rows outside the sample.

        The probe stands in for a scorer's negative classes, which would take a pass for each class.
        """
        found = []
        if self._starter.scorers:
            found.append(self._ask([each.select_side(-1) for each in queries], self._starter.probe))
            queries = [each.select_side(1) for each in queries]
        found += self._workers.spread(functools.partial(self._ask, queries), self._blocks)
        return [np.sum(parts, 0) for parts in zip(*found, strict=True)]


def _make_solution(data: KernelData, job: Job) -> BinarySolutions:
    w = job.solver.point[:-1]
    bias = job.solver.point[-1:]
    weights = job.basis.to_weights(w)
    margins = data.make_functions(weights, bias).evaluate_first(data.X[job.problem.rows])
    return BinarySolutions(weights, bias, margins, np.array([job.solver.gap]), np.array([w @ w]))
