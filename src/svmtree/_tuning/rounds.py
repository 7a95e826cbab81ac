"""A round of the search: candidates judged on the same folds, and which of them lead."""

from dataclasses import dataclass, field

from svmtree._tuning.candidates import Candidate, Family
from svmtree._tuning.evaluation import FoldResult, compare_results, selection_score
from svmtree._tuning.folds import Fold

_BEYOND_NOISE, _HOPELESS = 1.0, 4.0  # Standard errors.


@dataclass
class Round:
    """Candidates' results, one for each of `folds`."""

    name: str
    folds: list[Fold]
    results: dict[Candidate, list[FoldResult]] = field(default_factory=dict)
    weights: dict[Candidate, float] = field(default_factory=dict)  # Of those that are averaged.

    def best_in_family(self, family: Family) -> Candidate:
        """Return the family's best candidate. Ties go to the smoother one."""
        own = [each for each in list(self.results) if each.family == family]
        plain = [each for each in own if not each.node_kernels] or own
        return max(sorted(plain, key=lambda each: (each.C, each.gamma)), key=self._selection_score)

    def survivors(self, count: int = 2) -> list[Candidate]:
        """Return the winner and the best of each other kernel, unless that is far behind."""
        leaders, winner = self.leaders(), self.winner()
        by_kernel = {winner.kernel: winner}
        for each in leaders:
            if not self._measure_lead(leaders[0], each) > _HOPELESS:
                by_kernel.setdefault(each.kernel, each)
        return list(by_kernel.values())[:count]

    def winner(self) -> Candidate:
        """Return the candidate to choose. A richer one has to win by more than the noise."""
        by_node = (each for each in self.results if each.node_kernels)
        winner, *others = sorted([*self.leaders(), *by_node], key=self._richness)
        for other in others:
            if self._measure_lead(other, winner) > _BEYOND_NOISE:
                winner = other
        return winner

    def leaders(self) -> list[Candidate]:
        """Return each family's best candidate, the best first."""
        families = sorted({each.family for each in self.results})
        return sorted(map(self.best_in_family, families), key=self._selection_score, reverse=True)

    def _selection_score(self, candidate: Candidate) -> float:
        return selection_score(self.results[candidate])

    def _richness(self, candidate: Candidate) -> int:
        return candidate.richness(self.folds[0].study.sparse)

    def _measure_lead(self, a: Candidate, b: Candidate) -> float:
        """Return by how many standard errors `a` is ahead of `b`."""
        gain, noise = compare_results(self.results[a], self.results[b])
        return gain / max(noise, 1e-12)
