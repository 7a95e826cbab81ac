"""The whole fit, from a space to a model.

Each function is solved twice in a row: as a *trial* without the held-out rows, and from there in
*final* form with them. Calibration judges the trials, and the model keeps the finals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from svmtree._model.constants import DEFAULT_CONSTANTS
from svmtree._model.descent import Beam, Descent, descend_tree
from svmtree._model.functions import Margins
from svmtree._model.runoff import Rerankers, Runoff
from svmtree._model.tree import Tree
from svmtree._model.tree_model import NodeStatistics, TreeModel
from svmtree._solvers.learner import BinarySolutions, Problems, Stage, Train
from svmtree._training.calibration import CalibrationData, fit_blend
from svmtree._training.config import FitConfig
from svmtree._training.holdout import Holdout, choose_holdout
from svmtree._training.kernel_data import KernelData
from svmtree._training.progress import Progress
from svmtree._training.rerankers import choose_pairs, choose_scorers, suits_scorers
from svmtree._training.slopes import fit_node_slopes
from svmtree._utils.arrays import (
    Array,
    batch_slices,
    concatenate_ranges,
    offsets_from_sizes,
    segment_ids,
    take_evenly,
)
from svmtree._utils.csr import Csr

Result = TypeVar("Result")

_TRIAL_TOL = 0.05
# The tree is surer of its own training rows than of new ones, so their lists reach further.
_TRAINING_WIDTH = 2 * DEFAULT_CONSTANTS.beam_width
_LISTS_PER_CLASS, _LEAST_LISTS = 12, 200


class TrainingBackend(NamedTuple):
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
    trial: BinarySolutions
    final: BinarySolutions


@dataclass(frozen=True)
class Trainer:
    data: KernelData
    tree: Tree
    config: FitConfig
    backend: TrainingBackend
    progress: Progress

    def fit(self) -> tuple[TreeModel, Array, Array]:
        """Return the model, its support vectors' places in `data`, and each function's gap."""
        decision = "greedy" if self.tree.n_classes == 2 else self.config.decision
        problems = node_problems(self.tree, self.class_offsets)
        share = 0.5 if decision == "runoff" else 0.9
        nodes = self._solved(self.backend.train_nodes, problems, "nodes", share)
        slopes = self._slopes(problems, nodes.trial)
        if decision == "greedy":
            # A margin of m sets the two sides' scores 2m apart.
            scale = float(np.median(slopes)) / 2
            temperature, _ = self._blend(self._calibration_data(nodes.trial, None, scale), None)
            return self._frozen([nodes], None, None, temperature * scale)
        calibration = self._calibration_data(nodes.trial, slopes, 1.0)
        if decision == "runoff":
            rerankers, problems = self._choose_rerankers(nodes, slopes, calibration)
        if decision == "path" or not len(problems):
            return self._frozen([nodes], slopes, None, self._blend(calibration, None)[0])
        train = self.backend.train_scorers if rerankers.pairs is None else self.backend.train_pairs
        duels = self._solved(train, problems, "run-off", 0.4)
        evidence = self._evidence(rerankers, duels.trial, calibration)
        temperature, blend = self._blend(calibration, evidence, scorers=rerankers.pairs is None)
        return self._frozen([nodes, duels], slopes, Runoff(rerankers, blend), temperature)

    @property
    def class_offsets(self) -> Array:
        return self.data.training_set.class_offsets

    @cached_property
    def weights(self) -> Array:
        return self.config.weights(self.data.training_set)

    @cached_property
    def held(self) -> Holdout:
        return choose_holdout(self.data.training_set.copies, self.class_offsets)

    @cached_property
    def _classes(self) -> Array:
        return segment_ids(self.class_offsets)

    @property
    def _held_weights(self) -> Array:
        """Scaled so that a held-out row counts as one observation on average."""
        weights = self.weights * self.held.shares
        return weights * self.held.observations / (weights.sum() or 1.0)

    def _solved(self, train: Train, problems: Problems, name: str, share: float) -> _Solved:
        costs = self.config.C * self.weights
        trial_tol = max(self.config.tol, _TRIAL_TOL * (0.4 if self.data.learner.linear else 1.0))
        stages = [Stage(costs * (1 - self.held.shares), trial_tol), Stage(costs, self.config.tol)]
        with self.progress.phase(name, share) as report:
            return _Solved(problems, *train(problems, stages, report))

    def _slopes(self, problems: Problems, trial: BinarySolutions) -> Array:
        places = (self.held.shares > 0)[problems.rows].nonzero()[0]
        signed = problems.signs[places] * trial.margins[places]
        nodes = problems.offsets.searchsorted(places, "right") - 1
        unit = max(0.05, np.minimum(np.abs(trial.margins), 1).mean())
        weights = self._held_weights[problems.rows[places]]
        return fit_node_slopes(signed, weights, nodes, len(problems), unit)

    def _in_batches(
        self, solutions: BinarySolutions, rows: Array, task: Callable[[Margins, slice], Result]
    ) -> list[Result]:
        """Run `task` on the margins of each batch of `rows`, and on its place among them."""
        functions = self.data.make_functions(solutions.weights, solutions.bias)
        size = min(functions.batch_size, max(16, (1 << 19) // self.tree.n_classes))
        parts = list(batch_slices(rows.size, size)) or [slice(0, 0)]
        workers = self.data.learner.workers
        return workers.map(lambda part: task(functions.bind(self.data.X[rows[part]]), part), parts)

    def _descend(self, margins: Margins, part: slice, slopes: Array | None, beam: Beam) -> Descent:
        return descend_tree(self.tree, margins, part.stop - part.start, slopes, beam)

    def _calibration_data(
        self, trial: BinarySolutions, slopes: Array | None, scale: float
    ) -> CalibrationData:
        rows = self.held.shares.nonzero()[0]
        classes = self._classes[rows]
        beam = Beam(
            DEFAULT_CONSTANTS.beam_width, min(DEFAULT_CONSTANTS.list_length, self.tree.n_classes)
        )

        def calibration(margins: Margins, part: slice) -> CalibrationData:
            return CalibrationData.of(
                self._descend(margins, part, slopes, beam), classes[part], scale
            )

        batches = self._in_batches(trial, rows, calibration)
        return CalibrationData(*map(np.concatenate, zip(*batches, strict=True)))

    def _lists(self, final: BinarySolutions, slopes: Array, rows: Array, length: int) -> Array:
        def lists(margins: Margins, part: slice) -> Array:
            return self._descend(margins, part, slopes, Beam(_TRAINING_WIDTH, length)).top_classes

        return np.concatenate(self._in_batches(final, rows, lists))

    def _choose_rerankers(
        self, nodes: _Solved, slopes: Array, calibration: CalibrationData
    ) -> tuple[Rerankers, Problems]:
        rows = self._contenders(nodes)
        if not suits_scorers(self.backend.class_sizes.mean(), self.data.dimensions):
            wanted = max(_LEAST_LISTS, _LISTS_PER_CLASS * self.tree.n_classes)
            sample = take_evenly(rows, wanted)
            lists = self._lists(nodes.final, slopes, sample, calibration.top_classes.shape[1])
            lists = np.vstack([lists, calibration.top_classes])
            rerankers, problems, coverage = choose_pairs(lists, rows, self._classes)
            if coverage >= self.backend.least_coverage:
                return rerankers, problems
        length = max(12, 2 * self.tree.n_classes.bit_length())
        return choose_scorers(self._lists(nodes.final, slopes, rows, length), rows, self._classes)

    def _contenders(self, nodes: _Solved) -> Array:
        """The rows that rivals train on. With a kernel, the tree's support vectors are enough."""
        used = np.full(self.weights.size, self.data.learner.linear)
        if not self.data.learner.linear:
            rows, signs = nodes.problems.rows, nodes.problems.signs
            least = np.minimum(signs * nodes.final.margins, signs * nodes.trial.margins)
            used[rows[least < 1 + 5 * self.config.tol]] = True
            used[self.class_offsets[:-1]] |= ~np.logical_or.reduceat(used, self.class_offsets[:-1])
        return used.nonzero()[0]

    def _evidence(
        self, rerankers: Rerankers, trial: BinarySolutions, calibration: CalibrationData
    ) -> Array:
        def evidence(margins: Margins, part: slice) -> Array:
            top_classes = calibration.top_classes[part]
            scores = calibration.scores[part, : top_classes.shape[1]].copy()
            return rerankers.evidence(margins, 0, top_classes, scores, DEFAULT_CONSTANTS)

        return np.concatenate(self._in_batches(trial, self.held.shares.nonzero()[0], evidence), 1)

    def _blend(
        self, calibration: CalibrationData, evidence: Array | None, scorers: bool = False
    ) -> tuple[float, Array]:
        return fit_blend(calibration, evidence, self._held_weights[self.held.shares > 0], scorers)

    def _frozen(
        self,
        solved: list[_Solved],
        slopes: Array | None,
        runoff: Runoff | None,
        temperature: float,
    ) -> tuple[TreeModel, Array, Array]:
        parts = [each.final for each in solved]
        weights = Csr.stacked([part.weights for part in parts])
        bias = np.concatenate([part.bias for part in parts])
        places = self.tree.first[self.tree.n_inner :][self._classes]
        functions, support = self.data.freeze(weights, bias, places)
        model = TreeModel(
            self.tree,
            functions,
            slopes,
            runoff,
            temperature,
            self._facts(solved[0]),
        )
        return model, support, np.concatenate([part.gaps for part in parts])

    def _facts(self, nodes: _Solved) -> NodeStatistics:
        problems, final = nodes.problems, nodes.final
        inside = problems.signs * final.margins < 1 + 5 * self.config.tol
        stands_for = (self.backend.class_sizes / np.diff(self.class_offsets))[
            self._classes[problems.rows]
        ]
        counts = np.add.reduceat([stands_for, stands_for * inside], problems.offsets[:-1], 1)
        rows, supports = counts.round().astype(np.int64)
        return NodeStatistics(rows, supports, np.maximum(final.squared_norms, 0))


def node_problems(tree: Tree, class_offsets: Array) -> Problems:
    """Each inner node's left classes against its right ones."""
    classes, sides, offsets = tree.members()
    sizes = np.diff(class_offsets)[classes]
    rows = concatenate_ranges(class_offsets[classes], sizes)
    return Problems(rows, sides.repeat(sizes), offsets_from_sizes(sizes)[offsets])
