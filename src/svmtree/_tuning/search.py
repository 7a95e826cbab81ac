"""The search: screen all families on a subsample, the best on more rows, and fit the finalists.

Within a family, gamma climbs to a local optimum and every step covers a whole range of C.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svmtree._kernels.base import KINDS
from svmtree._learners.base import Report
from svmtree._runtime.workers import Workers
from svmtree._training.progress import Progress
from svmtree._tuning.candidates import Candidate, Family, fitted
from svmtree._tuning.folds import Fold
from svmtree._tuning.judging import Judge, Verdict
from svmtree._tuning.rounds import Round
from svmtree._tuning.screening import Screen
from svmtree._tuning.widths import usual_gamma

_KERNEL_CS, _LINEAR_CS = 4.0 ** np.arange(-1, 5), 4.0 ** np.arange(-3, 4)
_FIRST_ROWS, _MOST_ROWS, _MOST_LINEAR_ROWS = 1200, 16_000, 100_000
_SCREENING_VALIDATION, _FINAL_VALIDATION = 1500, 6000
_MOST_STEPS = 4


class Grid(NamedTuple):
    """None leaves the values to the search."""

    families: list[Family]
    gammas: Sequence[float] | None = None
    Cs: Sequence[float] | None = None
    node_kernels: bool = False


class Search:
    """`rounds` grows as the search goes, so what it has found survives a deadline."""

    def __init__(self, folds: list[Fold], grid: Grid, judge: Judge, all_folds: bool) -> None:
        self._folds, self._grid, self._judge = folds, grid, judge
        self._all_folds = all_folds or judge.scorer is not None
        self.rounds: list[Round] = []

    def run(self, workers: Workers, report: Report) -> None:
        if not self._folds:
            return
        starts: dict[Family, Candidate | None] = dict.fromkeys(self._grid.families)
        sizes = self._sizes()
        for size in sizes:
            folds = self._enough(size, _SCREENING_VALIDATION, all_folds=False)
            self.rounds.append(current := Round("screening", folds))
            done = functools.partial(report, 0.7 / len(sizes) / len(starts))
            workers.map(functools.partial(self._climb, workers, done), starts.items())
            starts = {each.family: each for each in current.survivors()}
        finalists = [each for each in starts.values() if each is not None]
        folds = self._enough(sizes[-1], _FINAL_VALIDATION, self._all_folds)
        self.rounds.append(final := Round("final", folds))
        for candidate in finalists:
            self._fit_in_full(candidate, workers)
            report(0.3 / len(finalists))
        if self._grid.node_kernels and (winner := final.winner()).gamma is not None:
            self._fit_in_full(winner._replace(node_kernels=True), workers)

    def winner(self) -> Candidate | None:
        """A round that was cut short counts only if it got as far as the leader before it."""
        found: Candidate | None = None
        for each in self.rounds:
            if any(found is None or c.family == found.family for c in each.verdicts):
                found = each.winner()
        return found

    def _sizes(self) -> list[int]:
        """The training rows of each screening round."""
        linear = all(family.kernel == "linear" for family in self._grid.families)
        rows = max(fold.training.rows.size for fold in self._folds)
        first = max(_FIRST_ROWS, 8 * self._folds[0].present.size)
        last = min(rows, _MOST_LINEAR_ROWS if linear else _MOST_ROWS)
        return [first, last] if last > 1.6 * first and len(self._grid.families) > 1 else [last]

    def _enough(self, size: int, n_validation: int, all_folds: bool) -> list[Fold]:
        """The first folds that together have enough rows to validate on."""
        counts = np.cumsum([fold.validation.rows.size for fold in self._folds])
        every = all_folds or self._judge.scorer
        count = len(counts) if every else counts.searchsorted(n_validation) + 1
        most = None if all_folds else max(n_validation, size // 2)
        return [fold.thinned(size, most) for fold in self._folds[:count]]

    def _climb(
        self, workers: Workers, done: Callable[[], None], entry: tuple[Family, Candidate | None]
    ) -> None:
        current, (family, start) = self.rounds[-1], entry
        screens = [Screen(fold, family, workers) for fold in current.folds]
        Cs = self._Cs(family, start)
        for gamma in self._gammas(family, start):

            def judged(k: int, gamma: float | None = gamma) -> list[Verdict]:
                return self._judge.verdicts(current.folds[k], screens[k].scores(gamma, Cs), False)

            by_C = zip(*workers.map(judged, range(len(screens))), strict=True)
            found = {Candidate(*family, gamma, C): list(v) for C, v in zip(Cs, by_C, strict=True)}
            current.verdicts.update(found)
        done()

    def _Cs(self, family: Family, start: Candidate | None) -> list[float]:
        if self._grid.Cs is not None:
            Cs = sorted(self._grid.Cs)
            return [C for C in Cs if start is None or start.C / 16 <= C <= start.C * 64]
        if start is not None:  # More rows seldom want a smaller C.
            return [start.C * factor for factor in (0.25, 1.0, 4.0)]
        if family.kernel != "linear":
            return _KERNEL_CS.tolist()
        return (2.0 ** np.arange(-3, 6) if self._folds[0].study.sparse else _LINEAR_CS).tolist()

    def _gammas(self, family: Family, start: Candidate | None) -> Iterator[float | None]:
        """The values to try, each chosen once those before it have been judged."""
        current = self.rounds[-1]
        if family.kernel == "linear" or self._grid.gammas is not None:
            yield from [None] if family.kernel == "linear" else self._grid.gammas or ()
            return
        kind = KINDS.index(family.kernel)
        first = (start and start.gamma) or usual_gamma(kind, current.folds[0].rows(family.metric))
        tried = {first}
        yield first
        for stride in (2.0,) if start else (4.0, 2.0):
            for factor in (stride, 1 / stride):
                for _ in range(_MOST_STEPS):
                    gamma = (current.best(family).gamma or first) * factor
                    if gamma not in tried:
                        tried.add(gamma)
                        yield gamma

    def _fit_in_full(self, candidate: Candidate, workers: Workers) -> None:
        def judged(fold: Fold) -> Verdict:
            model = fitted(fold, candidate, workers, Progress()).model
            odds = model.answers(fold.X[fold.validation.rows], model.log_odds, 1)
            return self._judge.verdicts(fold, [odds[None]], True)[0]

        self.rounds[-1].verdicts[candidate] = workers.map(judged, self.rounds[-1].folds)
