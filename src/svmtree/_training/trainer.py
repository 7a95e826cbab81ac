"""The whole fit, from a space to a model.

Each function is solved twice in a row: as a *trial* without the held-out rows, and from there in
*final* form with them. Calibration judges the trials, and the model keeps the finals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from svmtree._learners.base import Problems, Separators, Stage, Train
from svmtree._prediction.descent import USUAL_BEAM, Beam, Descent, descend
from svmtree._prediction.functions import Margins
from svmtree._prediction.model import Model, NodeFacts
from svmtree._prediction.runoff import Rivals, Runoff
from svmtree._runtime.arrays import Array, owners, ranges, slices, starts_of
from svmtree._runtime.csr import Csr
from svmtree._training import rivals as choose
from svmtree._training.blend import Contest, fitted_blend
from svmtree._training.holdout import Holdout
from svmtree._training.progress import Progress
from svmtree._training.slopes import node_slopes
from svmtree._training.space import Space
from svmtree._tree import Tree

Result = TypeVar("Result")

_TRIAL_TOL = 0.05
# The tree is surer of its own training rows than of new ones, so their lists reach further.
_TRAINING_WIDTH = 2 * USUAL_BEAM.width
_LISTS_PER_CLASS, _LEAST_LISTS = 12, 200


class Trained(NamedTuple):
    model: Model
    support: Array  # The rows that are support vectors; from a `Trainer`, rows of its space.
    gaps: Array  # Of each function.


class Crew(NamedTuple):
    """What trains the functions, and on how many rows: the space may hold only a sample."""

    train_nodes: Train
    train_pairs: Train
    train_scorers: Train
    class_sizes: Array
    # Where any class may be confused with any other, pairs settle few of a list's duels and scorers
    # do better. In an exact fit they are not worth their many rows.
    least_coverage: float = 0.0


class _Solved(NamedTuple):
    problems: Problems
    trial: Separators
    final: Separators


@dataclass(frozen=True)
class Trainer:
    space: Space
    tree: Tree
    class_starts: Array
    weights: Array
    held: Holdout
    C: float
    tol: float
    progress: Progress
    crew: Crew

    def trained(self, decision: str) -> Trained:
        decision = "greedy" if self.tree.n_classes == 2 else decision
        problems = node_problems(self.tree, self.class_starts)
        share = 0.5 if decision == "runoff" else 0.9
        nodes = self._solved(self.crew.train_nodes, problems, "nodes", share)
        slopes = self._slopes(problems, nodes.trial)
        if decision == "greedy":
            # A margin of m sets the two sides' scores 2m apart.
            scale = float(np.median(slopes)) / 2
            temperature, _ = self._blend(self._contest(nodes.trial, None, scale), None)
            return self._frozen([nodes], None, None, temperature * scale)
        contest = self._contest(nodes.trial, slopes, 1.0)
        if decision == "runoff":
            rivals, problems = self._rivals(nodes, slopes, contest)
        if decision == "path" or not len(problems):
            return self._frozen([nodes], slopes, None, self._blend(contest, None)[0])
        train = self.crew.train_scorers if rivals.pairs is None else self.crew.train_pairs
        duels = self._solved(train, problems, "run-off", 0.4)
        evidence = self._evidence(rivals, duels.trial, contest)
        temperature, blend = self._blend(contest, evidence, scorers=rivals.pairs is None)
        return self._frozen([nodes, duels], slopes, Runoff(rivals, blend), temperature)

    @property
    def _classes(self) -> Array:
        return owners(self.class_starts)

    @property
    def _held_weights(self) -> Array:
        """Scaled so that a held-out row counts as one observation on average."""
        weights = self.weights * self.held.shares
        return weights * self.held.observations / (weights.sum() or 1.0)

    def _solved(self, train: Train, problems: Problems, name: str, share: float) -> _Solved:
        costs = self.C * self.weights
        trial_tol = max(self.tol, _TRIAL_TOL * (0.4 if self.space.learner.linear else 1.0))
        stages = [Stage(costs * (1 - self.held.shares), trial_tol), Stage(costs, self.tol)]
        with self.progress.phase(name, share) as report:
            return _Solved(problems, *train(problems, stages, report))

    def _slopes(self, problems: Problems, trial: Separators) -> Array:
        places = (self.held.shares > 0)[problems.rows].nonzero()[0]
        signed = problems.signs[places] * trial.margins[places]
        nodes = problems.starts.searchsorted(places, "right") - 1
        unit = max(0.05, np.minimum(np.abs(trial.margins), 1).mean())
        weights = self._held_weights[problems.rows[places]]
        return node_slopes(signed, weights, nodes, len(problems), unit)

    def _in_batches(
        self, separators: Separators, rows: Array, task: Callable[[Margins, slice], Result]
    ) -> list[Result]:
        """Run `task` on the margins of each batch of `rows`, and on its place among them."""
        functions = self.space.functions(separators.weights, separators.bias)
        size = min(functions.batch_size, max(16, (1 << 19) // self.tree.n_classes))
        parts = list(slices(rows.size, size)) or [slice(0, 0)]
        workers = self.space.learner.workers
        return workers.map(lambda part: task(functions.on(self.space.X[rows[part]]), part), parts)

    def _descend(self, margins: Margins, part: slice, slopes: Array | None, beam: Beam) -> Descent:
        return descend(self.tree, margins, part.stop - part.start, slopes, beam)

    def _contest(self, trial: Separators, slopes: Array | None, scale: float) -> Contest:
        rows = self.held.shares.nonzero()[0]
        classes = self._classes[rows]
        beam = USUAL_BEAM._replace(list_length=min(USUAL_BEAM.list_length, self.tree.n_classes))

        def contest(margins: Margins, part: slice) -> Contest:
            return Contest.of(self._descend(margins, part, slopes, beam), classes[part], scale)

        batches = self._in_batches(trial, rows, contest)
        return Contest(*map(np.concatenate, zip(*batches, strict=True)))

    def _lists(self, final: Separators, slopes: Array, rows: Array, length: int) -> Array:
        def lists(margins: Margins, part: slice) -> Array:
            return self._descend(margins, part, slopes, Beam(_TRAINING_WIDTH, length)).listed

        return np.concatenate(self._in_batches(final, rows, lists))

    def _rivals(self, nodes: _Solved, slopes: Array, contest: Contest) -> tuple[Rivals, Problems]:
        rows = self._contenders(nodes)
        if not choose.suits_scorers(self.crew.class_sizes.mean(), self.space.dimensions):
            wanted = max(_LEAST_LISTS, _LISTS_PER_CLASS * self.tree.n_classes)
            sample = rows[:: max(1, rows.size // wanted)]
            lists = self._lists(nodes.final, slopes, sample, contest.listed.shape[1])
            lists = np.vstack([lists, contest.listed])
            rivals, problems, coverage = choose.pairs(lists, rows, self._classes)
            if coverage >= self.crew.least_coverage:
                return rivals, problems
        length = max(12, 2 * self.tree.n_classes.bit_length())
        return choose.scorers(self._lists(nodes.final, slopes, rows, length), rows, self._classes)

    def _contenders(self, nodes: _Solved) -> Array:
        """The rows that rivals train on. With a kernel, the tree's support vectors are enough."""
        used = np.full(self.weights.size, self.space.learner.linear)
        if not self.space.learner.linear:
            rows, signs = nodes.problems.rows, nodes.problems.signs
            least = np.minimum(signs * nodes.final.margins, signs * nodes.trial.margins)
            used[rows[least < 1 + 5 * self.tol]] = True
            used[self.class_starts[:-1]] |= ~np.logical_or.reduceat(used, self.class_starts[:-1])
        return used.nonzero()[0]

    def _evidence(self, rivals: Rivals, trial: Separators, contest: Contest) -> Array:
        def evidence(margins: Margins, part: slice) -> Array:
            listed = contest.listed[part]
            scores = contest.scores[part, : listed.shape[1]].copy()
            return rivals.evidence(margins, 0, listed, scores)

        return np.concatenate(self._in_batches(trial, self.held.shares.nonzero()[0], evidence), 1)

    def _blend(
        self, contest: Contest, evidence: Array | None, scorers: bool = False
    ) -> tuple[float, Array]:
        return fitted_blend(contest, evidence, self._held_weights[self.held.shares > 0], scorers)

    def _frozen(
        self,
        solved: list[_Solved],
        slopes: Array | None,
        runoff: Runoff | None,
        temperature: float,
    ) -> Trained:
        parts = [each.final for each in solved]
        weights = Csr.stacked([part.weights for part in parts])
        bias = np.concatenate([part.bias for part in parts])
        places = self.tree.first[self.tree.n_inner :][self._classes]
        functions, support = self.space.frozen(weights, bias, places)
        model = Model(
            self.tree,
            self.space.frame,
            functions,
            slopes,
            runoff,
            temperature,
            self._facts(solved[0]),
        )
        return Trained(model, support, np.concatenate([part.gaps for part in parts]))

    def _facts(self, nodes: _Solved) -> NodeFacts:
        problems, final = nodes.problems, nodes.final
        inside = problems.signs * final.margins < 1 + 5 * self.tol
        stands_for = (self.crew.class_sizes / np.diff(self.class_starts))[
            self._classes[problems.rows]
        ]
        counts = np.add.reduceat([stands_for, stands_for * inside], problems.starts[:-1], 1)
        rows, supports = counts.round().astype(np.int64)
        return NodeFacts(rows, supports, np.maximum(final.squared_norms, 0))


def node_problems(tree: Tree, class_starts: Array) -> Problems:
    """Each inner node's left classes against its right ones."""
    classes, sides, starts = tree.members()
    sizes = np.diff(class_starts)[classes]
    rows = ranges(class_starts[classes], sizes)
    return Problems(rows, sides.repeat(sizes), starts_of(sizes)[starts])
