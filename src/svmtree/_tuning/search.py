"""The search: screen a short portfolio on a subsample, fit the best in full, and average them.

Within a family, gamma climbs to a local optimum and every step covers a whole range of C.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmtree._kernels.base import KINDS
from svmtree._solvers.learner import Report, ignore_progress
from svmtree._training.kernel_data import guess_gamma
from svmtree._tuning.averaging import Average, fit_average
from svmtree._tuning.candidates import Candidate, Family
from svmtree._tuning.evaluation import Evaluator, FoldResult, judge_results
from svmtree._tuning.final_fit import Sizing
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.representations.base import Entry
from svmtree._tuning.rounds import Round
from svmtree._tuning.screening import Screen
from svmtree._utils.workers import Workers

_KERNEL_CS = 4.0 ** np.arange(-1, 4)
_LINEAR_CS = 4.0 ** np.arange(-3, 4)
_FINAL_SHARE = 0.6  # Of the search's time, with any costly representation.
_MOST_ROWS = 16_000
_MOST_LINEAR_ROWS = 100_000
_MOST_VALIDATION = 10_000  # Rows of one fold.
# Among many classes of sparse rows, this C does as well as a search, in a third of the time.
_MANY_CLASSES_C = 4.0
_ENOUGH_FOLDS = 3  # Of the five, unless they hold few rows.
_MOST_STEPS = 4
_USUAL_SUPPORT_SHARE = 0.5


class Effort(NamedTuple):
    """How many rows each stage looks at, and how many candidates go on."""

    screening_rows: int
    screening_validation: int
    final_validation: int
    climbers: int  # Of each kernel, the families whose gamma is tuned.
    finalists: int  # Besides the learned warp.


USUAL_EFFORT = Effort(1000, 400, 1200, 1, 2)
GREAT_EFFORT = Effort(2000, 2000, 6000, 4, 3)


class Grid(NamedTuple):
    """The values to try. None leaves them to the search."""

    families: list[Family]
    gammas: Sequence[float] | None = None
    Cs: Sequence[float] | None = None
    node_kernels: bool = False


class Search:
    """A search in rounds. `rounds` grows as it goes, so what it has found survives a deadline."""

    def __init__(self, grid: Grid, evaluator: Evaluator, sizing: Sizing, all_folds: bool) -> None:
        self._grid = grid
        self._evaluator = evaluator
        self._sizing = sizing
        self._all_folds = all_folds or evaluator.scorer is not None
        self._folds: list[Fold] = []
        self._support_shares: dict[Candidate, float] = {}
        self.rounds: list[Round] = []
        self._average: Average | None = None
        self._effort = USUAL_EFFORT

    def run(self, folds: Iterator[Fold], effort: Effort, workers: Workers, report: Report) -> None:
        """Screen the families, and fit the finalists in full. A second run adds further rounds."""
        self._effort = effort
        self._collect_folds(folds, workers)
        if not self._folds:
            return
        sizes = self._screening_sizes()
        final_folds = self._folds  # Hard ones come cut short.
        if not self._has_hard_folds:
            final_folds = self._subsample_folds(sizes[-1], effort.final_validation, self._all_folds)
        finalists = self._screen_all(sizes, final_folds, workers, report)
        final = Round("final", final_folds)
        self.rounds.append(final)
        # Under a deadline one at a time, so that the leader at least is evaluated.
        batches = [[each] for each in finalists] if workers.has_deadline else [finalists]
        share = _FINAL_SHARE / 2 if self._list_families(Entry.COSTLY) else _FINAL_SHARE
        for batch in batches:
            self._fit_in_full(batch, workers)
            report(share * len(batch) / len(finalists))
        winner = self.sized(final.winner())
        if winner.n_landmarks:
            self._widen_kernel(winner, workers)  # An average would multiply a long fit.
            self._average = None
            return
        if self._grid.node_kernels and winner.gamma is not None:
            self._fit_in_full([winner._replace(node_kernels=True)], workers)
        self._combine_finalists(final)

    def _list_families(self, entry: Entry) -> list[Family]:
        return [each for each in self._grid.families if REPRESENTATIONS[each.metric].entry == entry]

    def _screen_all(
        self, sizes: list[int], final_folds: list[Fold], workers: Workers, report: Report
    ) -> list[Candidate]:
        """Return the finalists, each chosen as its representation's `Entry` says."""
        costly = self._list_families(Entry.COSTLY)
        finalists: list[Candidate] = []

        def hold_contest() -> None:
            families = self._list_families(Entry.CONTEST)
            own_report = _scale_report(report, 1 - _FINAL_SHARE)
            finalists.extend(self._screen_families(families, sizes, workers, own_report))

        tasks: list[Callable[[], object]] = [hold_contest]
        if not workers.cluster:
            # Small fits spend much of their time in Python, so costly learning runs beside them.
            names = dict.fromkeys(family.metric for family in costly)
            for name, fold in itertools.product(names, final_folds):
                tasks.append(functools.partial(fold.represent, REPRESENTATIONS[name], workers))
        workers.map(operator.call, tasks)
        apart = self._list_families(Entry.APART)
        finalists += self._screen_families(apart, sizes[:1], workers, ignore_progress)
        if costly:
            current = Round("screening", final_folds)
            self.rounds.append(current)
            own_report = _scale_report(report, _FINAL_SHARE / 2)
            self._climb_families(dict.fromkeys(costly), workers, own_report)
            finalists += current.survivors(1)
        for name, kernel in self._list_families(Entry.DIRECT):
            first = REPRESENTATIONS[name].first_candidate(kernel)
            Cs = self._grid.Cs if REPRESENTATIONS[name].can_lead else None
            finalists += [first._replace(C=C) for C in Cs or [first.C]]
        return finalists

    def choice(self) -> Average | None:
        """Return what to fit on all rows, or None if nothing was validated."""
        if self._average or not (winner := self._find_winner()):
            return self._average
        last = next(each for each in reversed(self.rounds) if winner in each.results)
        judged = judge_results(last.folds, last.results[winner])
        return Average({self.sized(winner): 1.0}, folds=last.folds, judged=judged)

    def _combine_finalists(self, final: Round) -> None:
        exact = {c: found for c, found in final.results.items() if not self.sized(c).n_landmarks}
        # A tree with kernels by node is too like its plain twin to be averaged with it.
        winner = final.winner()
        exact.pop(winner._replace(node_kernels=not winner.node_kernels), None)
        self._average, results = fit_average(replace(final, results=exact), self._evaluator)
        final.weights = self._average.weights
        if len(final.weights) > 1 or self._average.offsets is not None:
            self.rounds.append(Round("average", final.folds, {self._average.leader: results}))

    def sized(self, candidate: Candidate) -> Candidate:
        """Return the candidate with the landmarks that a fit on all rows calls for."""
        if candidate.n_landmarks or candidate.node_kernels:
            return candidate
        share = self._support_shares.get(candidate, _USUAL_SUPPORT_SHARE)
        return candidate._replace(n_landmarks=self._sizing.landmarks_for(candidate, share))

    def _find_winner(self) -> Candidate | None:
        """Return the last round's winner, or None if nothing was validated.

        A round that was cut short counts only if it got as far as the leader before it.
        """
        found: Candidate | None = None
        for each in self.rounds:
            if any(found is None or c.family == found.family for c in each.results):
                found = each.winner()
        return found

    def _collect_folds(self, folds: Iterator[Fold], workers: Workers) -> None:
        """Keep only as many folds as will be used, since each may hold an encoding of all rows."""
        while self._all_folds or not self._has_enough_folds():
            workers.checkpoint()
            fold = next(folds, None)
            if fold is None:
                return
            self._folds.append(fold)

    @property
    def _has_hard_folds(self) -> bool:
        """Whether they are of new rows. Sources differ more than rows do, so all folds count."""
        study = self._folds[0].study if self._folds else None
        return bool(study and study.has_new_rows and study.structure.kind)

    def _has_enough_folds(self) -> bool:
        if self._has_hard_folds:
            return False
        n_rows = sum(each.validation.rows.size for each in self._folds)
        if self._effort == USUAL_EFFORT and len(self._folds) >= _ENOUGH_FOLDS:
            return n_rows >= self._effort.screening_validation
        return n_rows >= self._effort.final_validation

    def _screen_families(
        self, families: list[Family], sizes: list[int], workers: Workers, report: Report
    ) -> list[Candidate]:
        """Run a screening round on each number of rows, and return the last one's survivors."""
        if len(families) == 1 and (known := self._skip_screening(families[0])):
            return [known]
        starts: dict[Family, Candidate | None] = dict.fromkeys(families)
        for size in sizes if families else ():
            folds = self._subsample_folds(size, self._effort.screening_validation, all_folds=False)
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
            self._climb_families(starts, workers, _scale_report(report, 1 / len(sizes)))
            count = self._effort.finalists + self._has_hard_folds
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

    def _widen_kernel(self, candidate: Candidate, workers: Workers) -> None:
        """Halve gamma for as long as that helps.

        A few landmarks may cover the data only with a wider kernel than the exact fit's.
        """
        current = Round("landmarks", self.rounds[-1].folds)
        self.rounds.append(current)
        for _ in range(1 if self._grid.gammas else _MOST_STEPS):
            self._fit_in_full([candidate], workers)
            if current.winner() != candidate:
                return
            candidate = candidate._replace(gamma=(candidate.gamma or 0) / 2)

    def _screening_sizes(self) -> list[int]:
        """Return the number of training rows in each screening round."""
        linear = all(family.kernel == "linear" for family in self._grid.families)
        rows = max(fold.training.rows.size for fold in self._folds)
        first = max(self._effort.screening_rows, 8 * self._folds[0].present.size)
        most = _MOST_LINEAR_ROWS if linear else _MOST_ROWS
        last = min(rows, most)
        screened = len(self._grid.families) - len(self._list_families(Entry.DIRECT))
        if last > 1.6 * first and screened > 1:
            return [first, last]
        return [last]

    def _subsample_folds(self, size: int, n_validation: int, all_folds: bool) -> list[Fold]:
        """Return the first folds that have enough validation rows, each cut to `size` rows."""
        if self._has_hard_folds:
            return [fold.subsample(size, max(n_validation // 2, size // 8)) for fold in self._folds]
        counts = np.cumsum([fold.validation.rows.size for fold in self._folds])
        every = all_folds or self._evaluator.scorer
        count = len(counts) if every else counts.searchsorted(n_validation) + 1
        most = None if all_folds else max(n_validation, min(size // 2, _MOST_VALIDATION))
        return [fold.subsample(size, most) for fold in self._folds[:count]]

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
            _, rows = current.folds[0].represent(representation, workers)
            first = guess_gamma(KINDS.index(family.kernel), rows)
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
        folds = self.rounds[-1].folds
        evaluator = self._evaluator
        alone = len(self._grid.families) == 1 and not self._grid.node_kernels
        study = folds[0].study
        needs_odds = not alone or study.has_new_rows or study.structure.kind is not None

        def evaluate(candidate: Candidate, k: int) -> tuple[FoldResult, float]:
            fold = folds[k]
            fitted = REPRESENTATIONS[candidate.metric].fit_member(fold, candidate, workers)
            result = evaluator.evaluate_model(fold, fitted.member, needs_odds)
            return result, fitted.support.size / fold.training.rows.size

        tasks = itertools.product(candidates, range(len(folds)))
        found = iter(workers.spread(evaluate, *zip(*tasks, strict=True)))
        for candidate in candidates:
            results, shares = zip(*itertools.islice(found, len(folds)), strict=True)
            self.rounds[-1].results[candidate] = list(results)
            self._support_shares[candidate] = float(np.mean(shares))


def _scale_report(report: Report, share: float) -> Report:
    """Return a report for a task that makes up `share` of the whole."""
    return lambda done: report(share * done)
