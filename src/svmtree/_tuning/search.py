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
    """The values to try. None leaves them to the search."""

    families: list[Family]
    gammas: Sequence[float] | None = None
    Cs: Sequence[float] | None = None
    node_kernels: bool = False


class Search:
    """A search in rounds. `rounds` grows as it goes, so what it has found survives a deadline."""

    def __init__(self, grid: Grid, evaluator: Evaluator, sizing: Sizing, all_folds: bool) -> None:
        self._grid, self._evaluator, self._sizing = grid, evaluator, sizing
        self._all_folds = all_folds or evaluator.scorer is not None
        self._folds: list[Fold] = []
        self._support_shares: dict[Candidate, float] = {}
        self.rounds: list[Round] = []

    def run(self, folds: Iterable[Fold], workers: Workers, report: Report) -> None:
        """Screen the families, and fit the finalists in full. The results go into `rounds`."""
        self._collect_folds(folds, workers)
        if not self._folds:
            return
        sizes = self._screening_sizes()
        finalists = self._screen_families(sizes, workers, lambda share: report(0.7 * share))
        final_folds = self._subsample_folds(sizes[-1], _FINAL_VALIDATION, self._all_folds)
        self.rounds.append(final := Round("final", final_folds))
        # One at a time here, so that the leader is evaluated before any deadline.
        for batch in [finalists] if workers.cluster else [[each] for each in finalists]:
            self._fit_in_full(batch, workers)
            report(0.3 * len(batch) / len(finalists))
        if (winner := self.sized(final.winner())).n_landmarks:
            self._widen_kernel(winner, workers)
        elif self._grid.node_kernels and winner.gamma is not None:
            self._fit_in_full([winner._replace(node_kernels=True)], workers)

    def sized(self, candidate: Candidate) -> Candidate:
        """Return the candidate with the landmarks that a fit on all rows calls for."""
        if candidate.n_landmarks or candidate.node_kernels:
            return candidate
        share = self._support_shares.get(candidate, _USUAL_SUPPORT_SHARE)
        return candidate._replace(n_landmarks=self._sizing.landmarks_for(candidate, share))

    def winner(self) -> Candidate | None:
        """Return the last round's winner, or None if nothing was validated.

        A round that was cut short counts only if it got as far as the leader before it.
        """
        found: Candidate | None = None
        for each in self.rounds:
            if any(found is None or c.family == found.family for c in each.results):
                found = each.winner()
        return found

    def _collect_folds(self, folds: Iterable[Fold], workers: Workers) -> None:
        """Keep only as many folds as will be used, since each may hold an encoding of all rows."""
        for fold in folds:
            workers.checkpoint()
            self._folds.append(fold)
            rows = sum(each.validation.rows.size for each in self._folds)
            if rows >= _FINAL_VALIDATION and not self._all_folds:
                return

    def _screen_families(
        self, sizes: list[int], workers: Workers, report: Report
    ) -> list[Candidate]:
        """Run a screening round on each number of rows, and return the last one's survivors."""
        starts: dict[Family, Candidate | None] = dict.fromkeys(self._grid.families)

        def report_round(share: float) -> None:
            report(share / len(sizes))

        for size in sizes:
            folds = self._subsample_folds(size, _SCREENING_VALIDATION, all_folds=False)
            self.rounds.append(current := Round("screening", folds))
            climb = functools.partial(self._climb_gamma, workers)
            for results in workers.spread(climb, starts, starts.values(), report=report_round):
                current.results.update(results)
            starts = {each.family: each for each in current.survivors()}
        return list(filter(None, starts.values()))

    def _widen_kernel(self, candidate: Candidate, workers: Workers) -> None:
        """Halve gamma for as long as that helps.

        A few landmarks may cover the data only with a wider kernel than the exact fit's.
        """
        self.rounds.append(current := Round("landmarks", self.rounds[-1].folds))
        for _ in range(1 if self._grid.gammas else _MOST_STEPS):
            self._fit_in_full([candidate], workers)
            if current.winner() != candidate:
                return
            candidate = candidate._replace(gamma=(candidate.gamma or 0) / 2)

    def _screening_sizes(self) -> list[int]:
        """Return the number of training rows in each screening round."""
        linear = all(family.kernel == "linear" for family in self._grid.families)
        rows = max(fold.training.rows.size for fold in self._folds)
        first = max(_FIRST_ROWS, 8 * self._folds[0].present.size)
        last = min(rows, _MOST_LINEAR_ROWS if linear else _MOST_ROWS)
        return [first, last] if last > 1.6 * first and len(self._grid.families) > 1 else [last]

    def _subsample_folds(self, size: int, n_validation: int, all_folds: bool) -> list[Fold]:
        """Return the first folds that have enough validation rows, each cut to `size` rows."""
        counts = np.cumsum([fold.validation.rows.size for fold in self._folds])
        every = all_folds or self._evaluator.scorer
        count = len(counts) if every else counts.searchsorted(n_validation) + 1
        most = None if all_folds else max(n_validation, size // 2)
        return [fold.subsample(size, most) for fold in self._folds[:count]]

    def _climb_gamma(
        self, workers: Workers, family: Family, start: Candidate | None
    ) -> dict[Candidate, list[FoldResult]]:
        """Screen one family by hill climbing on gamma, and return its results.

        They also join the round at once. On a cluster, that round is only a copy.
        """
        current = self.rounds[-1]
        screens = [Screen(fold, family, workers) for fold in current.folds]
        Cs = self._choose_Cs(family, start)
        for gamma in self._propose_gammas(family, start):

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
        if family.kernel != "linear":
            return _KERNEL_CS.tolist()
        return (2.0 ** np.arange(-3, 6) if self._folds[0].study.sparse else _LINEAR_CS).tolist()

    def _propose_gammas(self, family: Family, start: Candidate | None) -> Iterator[float | None]:
        """Yield the values to try, each chosen once those before it have been evaluated."""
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
                    gamma = (current.best_in_family(family).gamma or first) * factor
                    if gamma not in tried:
                        tried.add(gamma)
                        yield gamma

    def _fit_in_full(self, candidates: list[Candidate], workers: Workers) -> None:
        """Fit whole models on the last round's folds, and add their results to that round."""
        folds, evaluator = self.rounds[-1].folds, self._evaluator

        def evaluate(candidate: Candidate, k: int) -> tuple[FoldResult, float]:
            fold = folds[k]
            member, support, _ = fit_candidate(fold, candidate, workers)
            model = Ensemble((member,), fold.X.shape[1])
            odds = model.predict_in_batches(fold.X[fold.validation.rows], model.log_odds, 1)
            (result,) = evaluator.evaluate_fold(fold, [odds[None]], calibrated=True)
            return result, support.size / fold.training.rows.size

        tasks = itertools.product(candidates, range(len(folds)))
        found = iter(workers.spread(evaluate, *zip(*tasks, strict=True)))
        for candidate in candidates:
            results, shares = zip(*itertools.islice(found, len(folds)), strict=True)
            self.rounds[-1].results[candidate] = list(results)
            self._support_shares[candidate] = float(np.mean(shares))
