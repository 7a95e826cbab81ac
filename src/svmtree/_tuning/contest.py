"""The contest among kernels and scalings: many settings are screened on a sample of the rows.

Within a family, gamma climbs to a local optimum and every step covers a whole range of C.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svmtree._kernels.base import KINDS
from svmtree._solvers.learner import Report, ignore_progress
from svmtree._training.kernel_data import guess_gamma
from svmtree._tuning.candidates import Candidate, Family
from svmtree._tuning.evaluation import Evaluator, FoldResult
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.rounds import Round
from svmtree._tuning.screening import Screen
from svmtree._utils.workers import Workers

MOST_STEPS = 4  # Of gamma, in one direction.
_KERNEL_CS = 4.0 ** np.arange(-1, 4)
_LINEAR_CS = 4.0 ** np.arange(-3, 4)
_MOST_VALIDATION = 10_000  # Rows of one fold.
# Among many classes of sparse rows, this C does as well as a search, in a third of the time.
_MANY_CLASSES_C = 4.0


class Effort(NamedTuple):
    """How many rows each stage looks at, and how many candidates go on."""

    screening_rows: int
    screening_validation: int
    final_validation: int
    climbers: int  # Of each kernel, the families whose gamma is tuned.
    finalists: int


USUAL_EFFORT = Effort(1000, 400, 1200, 1, 2)
GREAT_EFFORT = Effort(2000, 2000, 6000, 4, 3)


class Grid(NamedTuple):
    """The values to try. None leaves them to the search."""

    families: list[Family]
    gammas: Sequence[float] | None = None
    Cs: Sequence[float] | None = None
    node_kernels: bool = False
    is_open: bool = False  # Whether the caller has fixed nothing.


def cut_folds(folds: list[Fold], size: int, n_validation: int, every: bool) -> list[Fold]:
    """Return the first folds that have enough validation rows, each cut to `size` training rows."""
    if folds[0].is_hard:  # Sources differ more than their rows do, so all of these count.
        return [fold.subsample(size, max(n_validation // 2, size // 8)) for fold in folds]
    counts = np.cumsum([fold.validation.rows.size for fold in folds])
    count = len(counts) if every else counts.searchsorted(n_validation) + 1
    most = max(n_validation, min(size // 2, _MOST_VALIDATION))
    return [fold.subsample(size, most) for fold in folds[:count]]


class Contest:
    """`rounds` grows as it goes, so what it has found survives a deadline."""

    def __init__(self, grid: Grid, evaluator: Evaluator, effort: Effort, folds: list[Fold]) -> None:
        self._grid = grid
        self._evaluator = evaluator
        self._effort = effort
        self._folds = folds
        self.rounds: list[Round] = []

    def screen(
        self, families: list[Family], sizes: list[int], workers: Workers, report: Report
    ) -> list[Candidate]:
        """Run a screening round on each number of rows, and return the last one's survivors."""
        if len(families) == 1 and (known := self._skip_screening(families[0])):
            return [known]
        starts: dict[Family, Candidate | None] = dict.fromkeys(families)
        every = self._evaluator.scorer is not None
        for size in sizes if families else ():
            folds = cut_folds(self._folds, size, self._effort.screening_validation, every)
            current = Round("screening", folds)
            self.rounds.append(current)
            if len(starts) > len({family.kernel for family in starts}):
                # A first guess at gamma is enough to tell which metrics suit each kernel.
                self._climb_families(starts, workers, ignore_progress, steps=1)
                ranked = [each.family for each in current.leaders()]
                starts = {
                    f: None
                    for k, f in enumerate(ranked)
                    if [r.kernel for r in ranked[:k]].count(f.kernel) < self._effort.climbers
                }
            self._climb_families(starts, workers, scale_report(report, 1 / len(sizes)))
            count = self._effort.finalists + self._folds[0].is_hard
            starts = {each.family: each for each in current.survivors(count)}
        return list(filter(None, starts.values()))

    def _skip_screening(self, family: Family) -> Candidate | None:
        """Return a lone linear family's candidate, if there are too many classes to search."""
        fold = self._folds[0]
        Cs = self._grid.Cs or [_MANY_CLASSES_C]
        quick = (
            self._effort == USUAL_EFFORT and fold.study.sparse and fold.training.has_many_classes
        )
        if quick and family.kernel == "linear" and len(Cs) == 1:
            return Candidate(*family, None, Cs[0])
        return None

    def _climb_families(
        self,
        starts: dict[Family, Candidate | None],
        workers: Workers,
        report: Report,
        steps: int | None = None,
    ) -> None:
        climb = functools.partial(self._climb_gamma, workers, steps)
        for results in workers.spread(climb, starts, starts.values(), report=report):
            self.rounds[-1].results.update(results)

    def _climb_gamma(
        self, workers: Workers, steps: int | None, family: Family, start: Candidate | None
    ) -> dict[Candidate, list[FoldResult]]:
        """Screen one family by hill climbing on gamma, and return its results.

        They also join the round at once. On a cluster, that round is only a copy.
        """
        current = self.rounds[-1]
        screens = [Screen(fold, family, workers) for fold in current.folds]
        Cs = self._choose_Cs(family, start)
        proposals = self._propose_gammas(family, start, workers)
        for gamma in itertools.islice(proposals, None if self._grid.gammas else steps):
            if Candidate(*family, gamma, Cs[0]) in current.results:
                continue

            def evaluate(k: int, gamma: float | None = gamma) -> list[FoldResult]:
                scores = screens[k].score_classes(gamma, Cs)
                return self._evaluator.evaluate_fold(current.folds[k], scores, calibrated=False)

            by_C = zip(*workers.map(evaluate, range(len(screens))), strict=True)
            found = {Candidate(*family, gamma, C): list(v) for C, v in zip(Cs, by_C, strict=True)}
            current.results.update(found)
        return {c: v for c, v in list(current.results.items()) if c.family == family}

    def _choose_Cs(self, family: Family, start: Candidate | None) -> list[float]:
        """Return the rising values of C to try, near those of `start` if there is one."""
        if self._grid.Cs is not None:
            Cs = sorted(self._grid.Cs)
            return [C for C in Cs if start is None or start.C / 16 <= C <= start.C * 64]
        if start is not None:  # More rows seldom want a smaller C.
            return [start.C * factor for factor in (0.25, 1.0, 4.0)]
        own = REPRESENTATIONS[family.metric].Cs
        if own:
            return list(own)
        if family.kernel != "linear":
            return _KERNEL_CS.tolist()
        return (2.0 ** np.arange(-3, 6) if self._folds[0].study.sparse else _LINEAR_CS).tolist()

    def _propose_gammas(
        self, family: Family, start: Candidate | None, workers: Workers
    ) -> Iterator[float | None]:
        """Yield the values to try, each chosen once those before it have been evaluated."""
        current = self.rounds[-1]
        if family.kernel == "linear" or self._grid.gammas is not None:
            yield from [None] if family.kernel == "linear" else self._grid.gammas or ()
            return
        representation = REPRESENTATIONS[family.metric]
        fixed = representation.fix_gamma(family.kernel)
        if fixed:
            yield fixed
            return
        first = start.gamma if start else None
        if not first:
            _, rows = representation.view(current.folds[0], workers).represent(
                representation, workers
            )
            first = guess_gamma(KINDS.index(family.kernel), rows)
        tried = {first}
        yield first
        for stride in (2.0,) if start else (4.0, 2.0):
            for factor in (stride, 1 / stride):
                for _ in range(MOST_STEPS):
                    gamma = (current.best_in_family(family).gamma or first) * factor
                    if gamma not in tried:
                        tried.add(gamma)
                        yield gamma


def scale_report(report: Report, share: float) -> Report:
    """Return a report for a task that makes up `share` of the whole."""
    return lambda done: report(share * done)
