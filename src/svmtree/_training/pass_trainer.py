"""Finish functions on all rows. A wave of them shares each pass."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmtree._solvers.learner import (
    BinarySolutions,
    Problems,
    Report,
    Stage,
    ignore_progress,
    merge_solutions,
)
from svmtree._training import pass_losses
from svmtree._training.kernel_data import KernelData
from svmtree._training.pass_losses import Block, LossQuery
from svmtree._training.pass_starts import Job, WarmStarter
from svmtree._utils.arrays import Array, batch_slices

_WAVE_BYTES = 1 << 29
_PAIR_SHARE, _SCORER_SHARE, _LEAST_RIVAL_LANDMARKS = 4, 2, 250


@dataclass(frozen=True)
class PassTrainer:
    starter: WarmStarter
    blocks: list[Any]  # Of the rows outside the sample, wherever they lie.

    def for_rivals(self, scorers: bool) -> "PassTrainer":
        """Rivals see several times as many rows as nodes do, and each has an easier task."""
        count, share = self.starter.landmarks.count, _SCORER_SHARE if scorers else _PAIR_SHARE
        fewer = max(count // share, min(count, _LEAST_RIVAL_LANDMARKS))
        landmarks = replace(self.starter.landmarks, count=fewer)
        return replace(self, starter=replace(self.starter, landmarks=landmarks, scorers=scorers))

    def train(
        self, problems: Problems, stages: Sequence[Stage], report: Report
    ) -> list[BinarySolutions]:
        """Problems whose rows are all in the sample need no pass."""
        growth = np.maximum.reduceat(self.starter.inflation[problems.rows], problems.offsets[:-1])
        large, held = (growth > 1).nonzero()[0], (growth == 1).nonzero()[0]
        groups, solved = list(large[:, None]), []
        job_bytes = self.starter.job_bytes + 8 * self.starter.width * len(self.blocks)
        for part in batch_slices(large.size, _WAVE_BYTES / job_bytes):
            solved += self._solved([problems.subset(group) for group in groups[part]], stages)
            report(problems.sizes[large[part]].sum() / problems.sizes.sum())
        if held.size:
            groups.append(held)
            solved.append(
                self.starter.landmarks.train(problems.subset(held), stages, ignore_progress)
            )
        return merge_solutions(problems, groups, solved)

    def _solved(
        self, problems: list[Problems], stages: Sequence[Stage]
    ) -> list[list[BinarySolutions]]:
        data, offsets = self.starter.landmarks.data, self.starter.landmarks.class_offsets
        workers, by_stage = data.learner.workers, []
        jobs = workers.map(lambda problem: self.starter.job(problem, stages[0].costs), problems)
        wave = _Wave(jobs, self.starter, self.blocks)
        for costs, tol in stages:
            wave.descend(Block(data.X, offsets, costs / self.starter.inflation), tol)
            by_stage.append(workers.map(functools.partial(_separators, data), jobs))
        return [list(each) for each in zip(*by_stage, strict=True)]


class _Wave:
    def __init__(self, jobs: list[Job], starter: WarmStarter, blocks: list[Any]) -> None:
        data, self._starter = starter.landmarks.data, starter
        self._jobs, self._blocks, self._workers = jobs, blocks, data.learner.workers
        self._ask = functools.partial(pass_losses.sum_losses, data.X, data.kernels, self._workers)
        # A new stage changes only the sample's costs, so the blocks' last answers still hold.
        self._last: dict[int, tuple[Array, Array]] = {}

    def descend(self, sample: Block, tol: float) -> None:
        running = [job.solver.steps(tol) for job in self._jobs]
        points = dict(enumerate(map(next, running)))

        def advanced(entry: tuple[int, Array]) -> tuple[int, Array] | None:
            k, totals = entry
            gradient = self._jobs[k].basis.gradient(totals[:-2])
            with contextlib.suppress(StopIteration):
                return k, running[k].send(np.append(gradient, totals[-2:]))
            return None

        while points:
            totals = zip(points, self._totals(points, sample), strict=True)
            points = dict(filter(None, self._workers.map(advanced, totals)))

    def _totals(self, points: dict[int, Array], sample: Block) -> list[Array]:
        asked = self._workers.map(lambda k: self._jobs[k].question(points[k]), points)
        questions = dict(zip(points, asked, strict=True))
        if new := [k for k in points if k not in self._last or self._last[k][0] is not points[k]]:
            for k, total in zip(
                new, self._beyond_the_sample([questions[k] for k in new]), strict=True
            ):
                self._last[k] = points[k], total
        here = zip(points, self._ask(asked, sample), strict=True)
        return [total + self._last[k][1] for k, total in here]

    def _beyond_the_sample(self, questions: list[LossQuery]) -> list[Array]:
        """A scorer's many rivals are represented by the probe; all of them would take N passes."""
        found = []
        if self._starter.scorers:
            found.append(self._ask([each.side(-1) for each in questions], self._starter.probe))
            questions = [each.side(1) for each in questions]
        found += self._workers.spread(functools.partial(self._ask, questions), self._blocks)
        return [np.sum(parts, 0) for parts in zip(*found, strict=True)]


def _separators(data: KernelData, job: Job) -> BinarySolutions:
    w, bias = job.solver.point[:-1], job.solver.point[-1:]
    weights = job.basis.weights(w)
    margins = data.make_functions(weights, bias).evaluate_first(data.X[job.problem.rows])
    return BinarySolutions(weights, bias, margins, np.array([job.solver.gap]), np.array([w @ w]))
