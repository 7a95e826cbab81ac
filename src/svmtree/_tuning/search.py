"""The search: screen all families on a subsample, the best on more rows, and fit the finalists.

Within a family, gamma climbs to a local optimum and every step covers a whole range of C.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svmtree._kernels.base import KINDS
from svmtree._model.ensemble import Ensemble
from svmtree._solvers.learner import Report
from svmtree._training.gamma import guess_gamma
from svmtree._tuning.candidates import Candidate, Family, fit_candidate
from svmtree._tuning.evaluation import Evaluator, FoldResult
from svmtree._tuning.folds import Fold
from svmtree._tuning.rounds import Round
from svmtree._tuning.screening import Screen
from svmtree._tuning.sizing import Sizing
from svmtree._utils.workers import Workers

_KERNEL_CS, _LINEAR_CS = 4.0 ** np.arange(-1, 5), 4.0 ** np.arange(-3, 4)
_FIRST_ROWS, _MOST_ROWS, _MOST_LINEAR_ROWS = 1200, 16_000, 100_000
_SCREENING_VALIDATION, _FINAL_VALIDATION = 1500, 6000
_MOST_STEPS = 4
_USUAL_SUPPORT_SHARE = 0.5


class Grid(NamedTuple):
    """None leaves the values to the search."""

    families: list[Family]
    gammas: Sequence[float] | None = None
    Cs: Sequence[float] | None = None
    node_kernels: bool = False


class Search:
    """`rounds` grows as the search goes, so what it has found survives a deadline."""

    def __init__(self, grid: Grid, judge: Evaluator, sizing: Sizing, all_folds: bool) -> None:
        self._grid, self._judge, self._sizing = grid, judge, sizing
        self._all_folds = all_folds or judge.scorer is not None
        self._folds: list[Fold] = []
        self._support_shares: dict[Candidate, float] = {}
        self.rounds: list[Round] = []

    def run(self, folds: Iterable[Fold], workers: Workers, report: Report) -> None:
        self._take(folds, workers)
        if not self._folds:
            return
        sizes = self._sizes()
        finalists = self._screened(sizes, workers, lambda share: report(0.7 * share))
        enough = self._enough(sizes[-1], _FINAL_VALIDATION, self._all_folds)
        self.rounds.append(final := Round("final", enough))
        # One at a time here, so that the leader is judged before any deadline.
        for batch in [finalists] if workers.cluster else [[each] for each in finalists]:
            self._fit_in_full(batch, workers)
            report(0.3 * len(batch) / len(finalists))
        if (winner := self.sized(final.winner())).n_landmarks:
            self._widen(winner, workers)
        elif self._grid.node_kernels and winner.gamma is not None:
            self._fit_in_full([winner._replace(node_kernels=True)], workers)

    def sized(self, candidate: Candidate) -> Candidate:
        """With the landmarks that a fit on all rows calls for."""
        if candidate.n_landmarks or candidate.node_kernels:
            return candidate
        share = self._support_shares.get(candidate, _USUAL_SUPPORT_SHARE)
        return candidate._replace(n_landmarks=self._sizing.landmarks_for(candidate, share))

    def winner(self) -> Candidate | None:
        """A round that was cut short counts only if it got as far as the leader before it."""
        found: Candidate | None = None
        for each in self.rounds:
            if any(found is None or c.family == found.family for c in each.results):
                found = each.winner()
        return found

    def _take(self, folds: Iterable[Fold], workers: Workers) -> None:
        """Each may hold its own encoding of all rows, so none is made that would go unused."""
        for fold in folds:
            workers.checkpoint()
            self._folds.append(fold)
            rows = sum(each.validation.rows.size for each in self._folds)
            if rows >= _FINAL_VALIDATION and not self._all_folds:
                return

    def _screened(self, sizes: list[int], workers: Workers, report: Report) -> list[Candidate]:
        starts: dict[Family, Candidate | None] = dict.fromkeys(self._grid.families)
        for size in sizes:
            folds = self._enough(size, _SCREENING_VALIDATION, all_folds=False)
            self.rounds.append(current := Round("screening", folds))
            climb = functools.partial(self._climb, workers)
            for results in workers.spread(
                climb, starts, starts.values(), report=lambda share: report(share / len(sizes))
            ):
                current.results.update(results)
            starts = {each.family: each for each in current.survivors()}
        return list(filter(None, starts.values()))

    def _widen(self, candidate: Candidate, workers: Workers) -> None:
        """A few landmarks may cover the data only with a wider kernel than the exact fit's."""
        self.rounds.append(current := Round("landmarks", self.rounds[-1].folds))
        for _ in range(1 if self._grid.gammas else _MOST_STEPS):
            self._fit_in_full([candidate], workers)
            if current.winner() != candidate:
                return
            candidate = candidate._replace(gamma=(candidate.gamma or 0) / 2)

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
        return [fold.subsample(size, most) for fold in self._folds[:count]]

    def _climb(
        self, workers: Workers, family: Family, start: Candidate | None
    ) -> dict[Candidate, list[FoldResult]]:
        """Verdicts join the round at once, and are returned too: on a cluster it is a copy."""
        current = self.rounds[-1]
        screens = [Screen(fold, family, workers) for fold in current.folds]
        Cs = self._Cs(family, start)
        for gamma in self._gammas(family, start):

            def judged(k: int, gamma: float | None = gamma) -> list[FoldResult]:
                return self._judge.results(current.folds[k], screens[k].scores(gamma, Cs), False)

            by_C = zip(*workers.map(judged, range(len(screens))), strict=True)
            found = {Candidate(*family, gamma, C): list(v) for C, v in zip(Cs, by_C, strict=True)}
            current.results.update(found)
        return {c: v for c, v in list(current.results.items()) if c.family == family}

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
        first = (start and start.gamma) or guess_gamma(kind, current.folds[0].rows(family.metric))
        tried = {first}
        yield first
        for stride in (2.0,) if start else (4.0, 2.0):
            for factor in (stride, 1 / stride):
                for _ in range(_MOST_STEPS):
                    gamma = (current.best(family).gamma or first) * factor
                    if gamma not in tried:
                        tried.add(gamma)
                        yield gamma

    def _fit_in_full(self, candidates: list[Candidate], workers: Workers) -> None:
        folds, judge = self.rounds[-1].folds, self._judge

        def judged(candidate: Candidate, k: int) -> tuple[FoldResult, float]:
            fold = folds[k]
            member, support, _ = fit_candidate(fold, candidate, workers)
            model = Ensemble((member,), fold.X.shape[1])
            odds = model.predict_in_batches(fold.X[fold.validation.rows], model.log_odds, 1)
            return judge.results(fold, [odds[None]], True)[
                0
            ], support.size / fold.training.rows.size

        tasks = itertools.product(candidates, range(len(folds)))
        found = iter(workers.spread(judged, *zip(*tasks, strict=True)))
        for candidate in candidates:
            results, shares = zip(*itertools.islice(found, len(folds)), strict=True)
            self.rounds[-1].results[candidate] = list(results)
            self._support_shares[candidate] = float(np.mean(shares))
