"""The one search at every size: cheap members come first, and a dear one only if it may pay.

1. Additive and boosted nodes take time in proportion to the rows.
2. The kernel tree on a learned metric follows, unless many rows show no interactions. Where an
   exact tree would be slow it is fitted in cells, and a few of those are tried first.
3. The contest among other kernels and scalings is held only where that kernel beats the cheap
   members, or where those do not suit the data or the caller's settings.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmtree._solvers.learner import Report, ignore_progress
from svmtree._tuning.averaging import Average, fit_average
from svmtree._tuning.candidates import Candidate, Family
from svmtree._tuning.contest import (
    MOST_STEPS,
    USUAL_EFFORT,
    Contest,
    Effort,
    Grid,
    cut_folds,
    scale_report,
)
from svmtree._tuning.evaluation import (
    Evaluator,
    FoldResult,
    compare_results,
    judge_results,
    score_rows,
    selection_score,
)
from svmtree._tuning.final_fit import Sizing
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._tuning.representations.base import Entry, Trial
from svmtree._tuning.representations.learned_warp import LEARNED_FOR, LearnedWarp
from svmtree._tuning.representations.warp_in_cells import WarpInCells, needs_cells
from svmtree._tuning.rounds import Round
from svmtree._tuning.trials import adds_to_members, ask_neighbours, try_candidates
from svmtree._utils.workers import Workers

# Of the search's progress.
_CHEAP_SHARE = 0.25
_KERNEL_SHARE = 0.3
_CONTEST_SHARE = 0.2
# The rows of a fold, where only exact fits are tried.
_MOST_ROWS = 16_000
_MOST_LINEAR_ROWS = 100_000
_ENOUGH_FOLDS = 3  # Of the five, if they hold `_ENOUGH_ROWS`.
_ENOUGH_ROWS = 750
_SCORED_ROWS = 6000  # To validate on, under the caller's own metric.
_USUAL_SUPPORT_SHARE = 0.5
# Gains, as shares of the Brier score.
_INTERACTIONS_GAIN = 0.03  # Of boosted over additive nodes. Below it, a kernel finds little too.
_KERNEL_GAIN = 0.05  # Of the kernel over the best cheap member, from which others are tried too.
_PERFECT = 1e-3  # Of the Brier score of guessing. No dear member can then add anything.
_INTERACTIONS_SHOW_FROM = 2000  # Rows. On fewer, boosted nodes miss what a kernel finds.


class Search:
    """`rounds` grows as it goes, so what it has found survives a deadline."""

    def __init__(
        self, grid: Grid, evaluator: Evaluator, sizing: Sizing, all_folds: bool, brier: float = 1.0
    ) -> None:
        """`brier` is a score that rows of the known sources are already known to reach."""
        self._brier = brier
        self._grid = grid
        self._evaluator = evaluator
        self._sizing = sizing
        self._all_folds = all_folds
        self._folds: list[Fold] = []
        self.rounds: list[Round] = []
        self.trials: dict[Candidate, list[Trial]] = {}
        self._average: Average | None = None
        self._effort = USUAL_EFFORT

    def run(self, folds: Iterator[Fold], effort: Effort, workers: Workers, report: Report) -> None:
        """Try the members, and average them. A second run, with more effort, adds rounds."""
        self._effort = effort
        self._collect_folds(folds, workers)
        if not self._folds:
            return
        cheap = self._list_first_candidates(Entry.CHEAP)
        sizes = self._list_sizes(has_cheap=bool(cheap))
        final = Round("final", self._choose_final_folds(sizes[-1], bool(cheap)))
        self.rounds.append(final)
        self._try(cheap, workers)
        report(_CHEAP_SHARE)
        contested, apart = self._try_kernels(bool(cheap), workers)
        report(_KERNEL_SHARE)
        finalists = self._hold_contest(contested, apart, sizes, workers, report)
        finalists += self._list_first_candidates(Entry.DIRECT)
        # Under a deadline one at a time, so that the leader at least is evaluated.
        for batch in [[each] for each in finalists] if workers.has_deadline else [finalists]:
            self._try(batch, workers)
        report(1 - _CHEAP_SHARE - _KERNEL_SHARE - _CONTEST_SHARE)
        winner = self.sized(final.winner())
        if winner.n_landmarks:
            self._widen_kernel(winner, workers)  # An average would multiply a long fit.
            self._average = None
            return
        if self._grid.node_kernels and winner.gamma is not None:
            self._try([winner._replace(node_kernels=True)], workers)
        self._combine_finalists(final)

    def choice(self) -> Average | None:
        """Return what to fit on all rows, or None if nothing was validated."""
        if self._average or not (winner := self._find_winner()):
            return self._average
        last = next(each for each in reversed(self.rounds) if winner in each.results)
        judged = judge_results(last.folds, last.results[winner])
        return Average({self.sized(winner): 1.0}, folds=last.folds, judged=judged)

    def sized(self, candidate: Candidate) -> Candidate:
        """Return the candidate with the landmarks that a fit on all rows calls for."""
        is_cells = candidate.metric == WarpInCells.name
        if candidate.n_landmarks or candidate.node_kernels or is_cells:
            return candidate
        trials = self.trials.get(candidate, ())
        shares = [own.fitted.support.size / own.fold.training.rows.size for own in trials]
        share = float(np.mean(shares or _USUAL_SUPPORT_SHARE))
        return candidate._replace(n_landmarks=self._sizing.landmarks_for(candidate, share))

    def _try(self, candidates: list[Candidate], workers: Workers) -> None:
        """Fit whole members on the last round's folds, and add their results to that round."""
        current = self.rounds[-1]
        study = current.folds[0].study
        alone = len(self._grid.families) == 1 and not self._grid.node_kernels
        needs_odds = not alone or study.has_new_rows or study.structure.kind is not None
        tried = try_candidates(candidates, current.folds, self._evaluator, workers, needs_odds)
        for candidate, (trials, results) in tried.items():
            self.trials[candidate] = trials
            current.results[candidate] = results

    def _try_kernels(self, has_cheap: bool, workers: Workers) -> tuple[list[Family], list[Family]]:
        """Try the learned metric if it may pay. Return the families that are left to screen."""
        contested = self._list_families(Entry.CONTEST)
        apart = self._list_families(Entry.APART)
        learned = Family(LearnedWarp.name, LEARNED_FOR)
        if learned not in apart or self._grid.Cs or self._grid.gammas:
            return contested, apart
        apart.remove(learned)
        is_thorough = self._effort != USUAL_EFFORT or not (self._grid.is_open and has_cheap)
        if self._folds[0].is_hard and self._grid.is_open:
            # A metric would be learned from the known sources' quirks.
            return [] if self._needs_cells() else contested, apart
        if not is_thorough and self._errors < _PERFECT:
            return [], apart
        leads = (is_thorough or self._shows_interactions(workers)) and self._try_metric(workers)
        is_worth_it = (leads or is_thorough) and not self._needs_cells()
        return contested if is_worth_it else [], apart

    def _try_metric(self, workers: Workers) -> bool:
        """Try the kernel on a learned metric, and return whether it beats the cheap members."""
        final = self.rounds[-1]
        cheap = sorted(filter(None, map(self._score_rows, final.results)), key=selection_score)
        candidate = LearnedWarp().learn_candidate(final.folds, workers)
        if self._needs_cells():
            candidate = candidate._replace(metric=WarpInCells.name)
            trial = WarpInCells().try_few(final.folds[0], candidate, workers)
            if not adds_to_members(final, *trial):
                return False
        self._try([candidate], workers)
        own = self._score_rows(candidate)
        if not (cheap and own):
            return True
        gain, noise = compare_results(own, cheap[-1])
        return gain + noise / 2 > -_KERNEL_GAIN * selection_score(cheap[-1])

    def _needs_cells(self) -> bool:
        """Cells cannot lead, so they come only beside a cheap member."""
        has_cheap = bool(self._list_families(Entry.CHEAP))
        return has_cheap and needs_cells(self._sizing.n_rows, self._errors)

    def _score_rows(self, candidate: Candidate) -> list[FoldResult]:
        """Return a candidate's Brier scores, whatever the caller's metric, if odds were kept."""
        final = self.rounds[-1]
        odds = [result.log_odds for result in final.results[candidate]]
        if any(each is None for each in odds):
            return []
        return score_rows(final.folds, odds)  # type: ignore[arg-type]

    @property
    def _errors(self) -> float:
        """The best Brier score so far, as a share of that of guessing the classes' shares."""
        final = self.rounds[-1]
        scores = [-selection_score(own) for own in map(self._score_rows, final.results) if own]
        shares = np.diff(final.folds[0].training.class_offsets) / final.folds[0].training.rows.size
        return float(min([*scores, self._brier]) / (1 - shares @ shares))

    def _shows_interactions(self, workers: Workers) -> bool:
        """Whether boosted nodes, or a row's neighbours, know what additive nodes do not."""
        final = self.rounds[-1]
        scored = list(filter(None, map(self._score_rows, final.results)))
        if final.folds[0].training.rows.size < _INTERACTIONS_SHOW_FROM or len(scored) < 2:
            return True
        additive, boosted = scored
        gain, noise = compare_results(boosted, additive)
        if gain + noise / 2 > -_INTERACTIONS_GAIN * selection_score(additive):
            return True
        return adds_to_members(final, *ask_neighbours(final.folds[0].derive(workers)))

    def _hold_contest(
        self,
        contested: list[Family],
        apart: list[Family],
        sizes: list[int],
        workers: Workers,
        report: Report,
    ) -> list[Candidate]:
        contest = Contest(self._grid, self._evaluator, self._effort, self._folds)
        try:
            finalists = contest.screen(
                contested, sizes, workers, scale_report(report, _CONTEST_SHARE)
            )
            for name in dict.fromkeys(family.metric for family in apart):
                own = [family for family in apart if family.metric == name]
                finalists += contest.screen(own, sizes[:1], workers, ignore_progress)[:1]
        finally:
            self.rounds[-1:-1] = contest.rounds
        return finalists

    def _list_families(self, entry: Entry) -> list[Family]:
        return [each for each in self._grid.families if REPRESENTATIONS[each.metric].entry == entry]

    def _list_first_candidates(self, entry: Entry) -> list[Candidate]:
        found = []
        for name, kernel in self._list_families(entry):
            first = REPRESENTATIONS[name].first_candidate(kernel)
            Cs = self._grid.Cs if REPRESENTATIONS[name].can_lead else None
            found += [first._replace(C=C) for C in Cs or [first.C]]
        return found

    def _combine_finalists(self, final: Round) -> None:
        exact = {c: found for c, found in final.results.items() if not self.sized(c).n_landmarks}
        # A tree with kernels by node is too like its plain twin to be averaged with it.
        winner = final.winner()
        exact.pop(winner._replace(node_kernels=not winner.node_kernels), None)
        self._average, results = fit_average(replace(final, results=exact), self._evaluator)
        final.weights = self._average.weights
        if len(final.weights) > 1 or self._average.offsets is not None:
            self.rounds.append(Round("average", final.folds, {self._average.leader: results}))

    def _find_winner(self) -> Candidate | None:
        """Return the winner of the last round that got anywhere, or None."""
        rounds = [each for each in self.rounds if each.leaders()]
        finals = [each for each in rounds if each.name != "screening"]
        return (finals or rounds)[-1].winner() if rounds else None

    def _collect_folds(self, folds: Iterator[Fold], workers: Workers) -> None:
        """Keep only as many folds as will be used, since each may hold an encoding of all rows."""
        while self._all_folds or not self._has_enough_folds():
            workers.checkpoint()
            fold = next(folds, None)
            if fold is None:
                return
            self._folds.append(fold)

    def _has_enough_folds(self) -> bool:
        if not self._folds or self._folds[0].is_hard:
            return False
        n_rows = sum(each.validation.rows.size for each in self._folds)
        if self._evaluator.scorer:
            return n_rows >= _SCORED_ROWS
        if self._effort == USUAL_EFFORT and len(self._folds) >= _ENOUGH_FOLDS:
            return n_rows >= _ENOUGH_ROWS
        return n_rows >= self._effort.final_validation

    def _choose_final_folds(self, size: int, has_cheap: bool) -> list[Fold]:
        """Exact fits alone are cut short, unless their folds are hard ones and so short already."""
        if has_cheap or self._folds[0].is_hard:
            return list(self._folds)
        if self._all_folds:
            return [fold.subsample(size) for fold in self._folds]
        return cut_folds(self._folds, size, self._effort.final_validation, every=True)

    def _list_sizes(self, has_cheap: bool) -> list[int]:
        """Return the number of training rows in each screening round."""
        linear = all(family.kernel == "linear" for family in self._grid.families)
        rows = max(fold.training.rows.size for fold in self._folds)
        first = max(self._effort.screening_rows, 8 * self._folds[0].present.size)
        last = min(rows, _MOST_LINEAR_ROWS if linear else _MOST_ROWS)
        screened = self._list_families(Entry.CONTEST) + self._list_families(Entry.APART)
        if last <= 1.6 * first or len(screened) < 2:
            return [last]
        # Beside other members, the contest's cost does not grow with the rows.
        return [first] if has_cheap and self._effort == USUAL_EFFORT else [first, last]

    def _widen_kernel(self, candidate: Candidate, workers: Workers) -> None:
        """Halve gamma for as long as that helps.

        A few landmarks may cover the data only with a wider kernel than the exact fit's.
        """
        current = Round("landmarks", self.rounds[-1].folds)
        self.rounds.append(current)
        for _ in range(1 if self._grid.gammas else MOST_STEPS):
            self._try([candidate], workers)
            if current.winner() != candidate:
                return
            candidate = candidate._replace(gamma=(candidate.gamma or 0) / 2)
