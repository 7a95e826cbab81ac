"""A round of the search: candidates judged on the same folds, which lead, and their table."""

from dataclasses import dataclass, field

import numpy as np

from svmtree._tuning.candidates import Candidate, Family
from svmtree._tuning.evaluation import FoldResult, compare_results, selection_score
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations import REPRESENTATIONS
from svmtree._utils.archive import Content

_BEYOND_NOISE = 1.0
_HOPELESS = 4.0  # Standard errors.
_NODE_KERNELS_RICHNESS = 4  # More than any kernel and representation together.


@dataclass
class Round:
    """Candidates' results, one for each of `folds`."""

    name: str
    folds: list[Fold]
    results: dict[Candidate, list[FoldResult]] = field(default_factory=dict)
    weights: dict[Candidate, float] = field(default_factory=dict)  # Of those that are averaged.
    is_pooled: bool = False  # Whether a fold counts by its rows, as folds of unequal sources must.

    def mean_score(self, candidate: Candidate) -> float:
        """Return the mean over the folds that the metric could judge."""
        scores = np.array([result.score for result in self.results[candidate]])
        sizes = np.array([f.validation.weights.sum() if self.is_pooled else 1 for f in self.folds])
        known = ~np.isnan(scores)
        return float(np.average(scores[known], weights=sizes[known])) if known.any() else np.nan

    def best_in_family(self, family: Family) -> Candidate:
        """Return the family's best candidate. Ties go to the smoother one."""
        own = [each for each in list(self.results) if each.family == family]
        plain = [each for each in own if not each.node_kernels] or own
        return max(sorted(plain, key=lambda each: (each.C, each.gamma)), key=self._selection_score)

    def survivors(self, count: int = 2) -> list[Candidate]:
        """Return the winner and the best of each other kernel, unless that is far behind."""
        leaders = self.leaders()
        winner = self.winner()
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
        trees = (c for c in self.results if REPRESENTATIONS[c.metric].can_lead)
        families = sorted({each.family for each in trees})
        return sorted(map(self.best_in_family, families), key=self._selection_score, reverse=True)

    def _selection_score(self, candidate: Candidate) -> float:
        return selection_score(self.results[candidate])

    def _richness(self, candidate: Candidate) -> int:
        """Return a rank that rises with how easily the candidate fits noise, or what it costs."""
        if self.folds[0].study.sparse:
            unusual_kernel = candidate.kernel != "linear"
        else:
            unusual_kernel = candidate.kernel == "laplacian"
        own = REPRESENTATIONS[candidate.metric].richness
        return unusual_kernel + own + _NODE_KERNELS_RICHNESS * candidate.node_kernels

    def _measure_lead(self, a: Candidate, b: Candidate) -> float:
        """Return by how many standard errors `a` is ahead of `b`."""
        gain, noise = compare_results(self.results[a], self.results[b])
        return gain / max(noise, 1e-12)


def results_table(rounds: list[Round], winner: Candidate | None) -> tuple[Content, int]:
    """Return the table by column, and the last row in which the winner appears, or -1."""
    entries = [
        (number, each, candidate, each.results[candidate])
        for number, each in enumerate(rounds)
        for candidate in sorted(each.results, key=lambda c: (c.family, c.gamma, c.C))
    ]
    scores = [[result.score for result in results] for *_, results in entries]
    table: Content = {
        "round": np.array([number for number, *_ in entries], int),
        "stage": np.array([each.name for _, each, *_ in entries], str),
        "n_rows": np.array([each.folds[0].training.rows.size for _, each, *_ in entries], int),
        "params": [candidate._asdict() for *_, candidate, _ in entries],
    }
    for name, kind in zip(Candidate._fields, (str, str, float, float, bool, float), strict=True):
        table[f"param_{name}"] = np.array([params[name] for params in table["params"]], kind)
    for k in range(max(map(len, scores), default=0)):
        table[f"split{k}_test_score"] = np.array([s[k] if k < len(s) else np.nan for s in scores])
    table["mean_test_score"] = np.array([each.mean_score(c) for _, each, c, _ in entries])
    table["std_test_score"] = np.array([np.std(each) for each in scores])
    table["merit"] = np.array([selection_score(results) for *_, results in entries])
    table["weight"] = np.array([each.weights.get(c, 0.0) for _, each, c, _ in entries])
    rows = [
        row
        for row, entry in enumerate(entries)
        if winner and entry[2] in (winner, winner._replace(n_landmarks=None))
    ]
    return table, rows[-1] if rows else -1
