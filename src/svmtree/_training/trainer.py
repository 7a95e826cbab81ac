"""Train and calibrate the functions of a given tree.

Each function is solved twice in a row: as a *trial* without the held-out rows, and from there in
*final* form with them. Calibration judges the trials, and the model keeps the finals.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from svmtree._model.beam_search import BeamSearch
from svmtree._model.constants import DEFAULT_CONSTANTS, PredictionConstants
from svmtree._model.held_out import HeldOut, Judged
from svmtree._model.ranking import Ranking
from svmtree._model.runoff import Rerankers, Runoff
from svmtree._model.tree import Tree
from svmtree._model.tree_model import NodeStatistics, TreeModel
from svmtree._solvers.learner import BinarySolutions, Problems, Stage, Train
from svmtree._training.calibration import CalibrationData, fit_blend, fit_node_slopes, rank_holdout
from svmtree._training.config import FitConfig, Progress
from svmtree._training.kernel_data import KernelData
from svmtree._training.rerankers import choose_pairs, choose_scorers, suits_scorers
from svmtree._training.validation.folds import Holdout, choose_holdout
from svmtree._utils.arrays import (
    Array,
    batch_slices,
    concatenate_ranges,
    offsets_from_sizes,
    segment_ids,
    stable_order,
    take_evenly,
)
from svmtree._utils.csr import Csr, Rows

Result = TypeVar("Result")

_TRIAL_TOL = 0.05  # Loose, because trials only serve calibration and as warm starts.
_LINEAR_TRIAL_FACTOR = 0.4  # A linear solver's `tol` is a duality gap, which is on another scale.
_MARGIN_SLACK = 5  # Times `tol`. A row on the margin lies there only as exactly as it was solved.
# The tree is surer of its own training rows than of new ones, so their lists reach further.
_TRAINING_WIDTH = 2 * DEFAULT_CONSTANTS.beam_width
# With many classes, the right one is often not among the best eight, and a branch that is left for
# want of room holds more probability than one that is left as hopeless.
_AMONG_MANY = DEFAULT_CONSTANTS._replace(list_length=16, size_cost=0.4)
# The short lists that vote for pairs. Each costs a descent, and only the common pairs must show.
_LISTS_PER_CLASS = 12
_LEAST_LISTS = 200
_STORED_ROWS = 128  # Of the kernel matrix, at a time. Each is as long as the training set.


class TrainingBackend(NamedTuple):
    """Training routines for node, pairwise and per-class SVMs.

    `class_sizes` counts the full dataset, even when only a sample is in memory.
    """

    train_nodes: Train
    train_pairs: Train
    train_scorers: Train
    class_sizes: Array
    # Pairwise SVMs must cover this share of the pairs in the short lists. Where any class may be
    # confused with any other they cover few, and per-class scorers do better. In an exact fit,
    # scorers are not worth their many rows.
    least_coverage: float = 0.0


class Trained(NamedTuple):
    model: TreeModel
    support: Array  # The support vectors' places among the training rows.
    gaps: Array  # The optimality gap of each two-class function.
    held_out: HeldOut | None
    steps: int


class _Solved(NamedTuple):
    """Problems with their solutions, without the held-out rows and with them."""

    problems: Problems
    trial: BinarySolutions
    final: BinarySolutions

    def drop_trial_weights(self) -> "_Solved":
        """Among very many classes, they take as much memory as the model."""
        nothing = self.trial.weights[np.empty(0, np.int64)]
        return self._replace(trial=self.trial._replace(weights=nothing))


@dataclass(frozen=True)
class Trainer:
    """Turns a tree and its training rows into a `TreeModel`."""

    data: KernelData
    tree: Tree
    config: FitConfig
    backend: TrainingBackend
    progress: Progress

    def fit(self) -> Trained:
        decision = "greedy" if self.tree.n_classes == 2 else self.config.decision
        problems = node_problems(self.tree, self.class_offsets)
        share = 0.5 if decision == "runoff" else 0.9
        nodes = self._train_stages(self.backend.train_nodes, problems, "nodes", share)
        slopes = self._fit_slopes(problems, nodes.trial)
        runoff = None
        evidence = None
        # Under greedy descent, a margin of m sets the two sides' scores 2m apart.
        if decision == "greedy":
            scale = float(np.median(slopes)) / 2
            used = None
        else:
            scale = 1.0
            used = slopes
        calibration = self._score_holdout(nodes.trial, used, scale)
        rerankers = None
        nodes = nodes.drop_trial_weights()
        solved = [nodes]
        if decision == "runoff":
            rerankers, problems = self._choose_rerankers(nodes, slopes, calibration)
        if rerankers and len(problems):
            if rerankers.pairs is None:
                train = self.backend.train_scorers
            else:
                train = self.backend.train_pairs
            solved.append(self._train_stages(train, problems, "run-off", 0.4))
            evidence = self._holdout_evidence(rerankers, solved[1].trial, calibration)
            solved[1] = solved[1].drop_trial_weights()
        held = self.holdout.shares > 0
        scorers = rerankers is not None and rerankers.pairs is None
        temperature, blend = fit_blend(calibration, evidence, self._holdout_weights[held], scorers)
        if rerankers and evidence is not None:
            runoff = Runoff(rerankers, blend)
        held_out = self._record_holdout(rank_holdout(calibration, evidence, temperature, blend))
        steps = max(stage.steps for each in solved for stage in (each.trial, each.final))
        return Trained(
            *self._build_model(solved, used, runoff, temperature * scale), held_out, steps
        )

    def _record_holdout(self, ranking: Ranking) -> HeldOut | None:
        rows = self.data.training_set
        held = self.holdout.shares > 0
        judged = Judged.plain(ranking, self._classes[held], rows.weights[held])
        if rows.copies.max() > 1:
            judged = judged.repeat((self.holdout.shares * rows.copies)[held])
        # A class's only row is never held out. By Good and Turing's estimate, new rows are of a
        # class that training lacks as often as training rows are alone in theirs.
        sizes = np.bincount(self._classes, rows.copies)
        unseen = float(np.count_nonzero(sizes == 1) / sizes.sum())
        record = HeldOut.join([judged])
        return None if record is None else replace(record, unseen=unseen)

    @property
    def class_offsets(self) -> Array:
        return self.data.training_set.class_offsets

    @cached_property
    def weights(self) -> Array:
        return self.config.weights(self.data.training_set)

    @cached_property
    def holdout(self) -> Holdout:
        return choose_holdout(self.data.training_set)

    @property
    def _constants(self) -> PredictionConstants:
        many = self.data.training_set.has_many_classes
        return _AMONG_MANY if many else DEFAULT_CONSTANTS

    @cached_property
    def _classes(self) -> Array:
        return segment_ids(self.class_offsets)

    @property
    def _leaf_places(self) -> Array:
        """The place of each row's class among the leaves, from left to right."""
        return self.tree.first[self.tree.n_inner :][self._classes]

    @property
    def _holdout_weights(self) -> Array:
        """Each row's held-out weight, scaled so that an observation counts as one on average."""
        weights = self.weights * self.holdout.shares
        return weights * self.holdout.observations / (weights.sum() or 1.0)

    def _train_stages(self, train: Train, problems: Problems, name: str, share: float) -> _Solved:
        """Solve the problems as trials and then in final form, as the progress phase `name`."""
        costs = self.config.C * self.weights
        factor = _LINEAR_TRIAL_FACTOR if self.data.learner.linear else 1.0
        trial_tol = max(self.config.tol, _TRIAL_TOL * factor)
        trial_costs = costs * (1 - self.holdout.shares)
        stages = [Stage(trial_costs, trial_tol), Stage(costs, self.config.tol)]
        with self.progress.phase(name, share) as report:
            return _Solved(problems, *train(problems, stages, report))

    def _fit_slopes(self, problems: Problems, trial: BinarySolutions) -> Array:
        """Return each node's slope, by Platt scaling on the held-out rows' trial margins."""
        places = (self.holdout.shares > 0)[problems.rows].nonzero()[0]
        signed = problems.signs[places] * trial.margins[places]
        nodes = problems.offsets.searchsorted(places, "right") - 1
        unit = max(0.05, np.minimum(np.abs(trial.margins), 1).mean())
        weights = self._holdout_weights[problems.rows[places]]
        return fit_node_slopes(signed, weights, nodes, len(problems), unit)

    def _map_batches(
        self, rows: Array, size: int, task: Callable[[Rows, slice], Result]
    ) -> list[Result]:
        """Run `task` on each batch of `rows`, and on its place among them."""
        if self.data.stored:
            size = min(size, _STORED_ROWS)
        parts = list(batch_slices(rows.size, size)) or [slice(0, 0)]
        return self.data.learner.workers.map(
            lambda part: task(self.data.scoring_rows(rows[part]), part), parts
        )

    def _make_search(
        self, solutions: BinarySolutions, slopes: Array | None, **constants: Any
    ) -> BeamSearch:
        functions = self.data.scoring_functions(solutions.weights, solutions.bias)
        return BeamSearch(self.tree, functions, slopes, self._constants._replace(**constants))

    def _score_holdout(
        self, trial: BinarySolutions, slopes: Array | None, scale: float
    ) -> CalibrationData:
        """Return the held-out rows' scores under the trial functions, times `scale`."""
        rows = self.holdout.shares.nonzero()[0]
        classes = self._classes[rows]
        length = min(self._constants.list_length, self.tree.n_classes)
        search = self._make_search(trial, slopes, list_length=length)

        def calibration(X: Rows, part: slice) -> CalibrationData:
            return CalibrationData.from_descent(self.tree, search.run(X), classes[part], scale)

        batches = self._map_batches(rows, search.batch_size, calibration)
        return CalibrationData(*map(np.concatenate, zip(*batches, strict=True)))

    def _short_lists(
        self, final: BinarySolutions, slopes: Array, rows: Array, length: int
    ) -> Array:
        """Return the top classes of some training rows, shape (n_rows, length)."""
        search = self._make_search(final, slopes, beam_width=_TRAINING_WIDTH, list_length=length)
        # Rows of neighbouring leaves need the same weights, which then stay in the cache.
        order = stable_order(self._leaf_places[rows])
        lists = np.empty((rows.size, length), np.int32)

        def fill(X: Rows, part: slice) -> None:
            lists[order[part]] = search.run(X).top_classes

        self._map_batches(rows[order], search.batch_size, fill)
        return lists

    def _choose_rerankers(
        self, nodes: _Solved, slopes: Array, calibration: CalibrationData
    ) -> tuple[Rerankers, Problems]:
        """Return the run-off's classifiers and problems: pairs where they suit, else scorers."""
        rows = self._reranker_rows(nodes)
        if not suits_scorers(self.backend.class_sizes.mean(), self.data.dimensions):
            wanted = max(_LEAST_LISTS, _LISTS_PER_CLASS * self.tree.n_classes)
            sample = take_evenly(rows, wanted)
            lists = self._short_lists(nodes.final, slopes, sample, calibration.top_classes.shape[1])
            lists = np.vstack([lists, calibration.top_classes])
            rerankers, problems, coverage = choose_pairs(lists, rows, self._classes)
            if coverage >= self.backend.least_coverage:
                return rerankers, problems
        length = max(12, 2 * self.tree.n_classes.bit_length())
        lists = self._short_lists(nodes.final, slopes, rows, length)
        return choose_scorers(lists, rows, self._classes)

    def _reranker_rows(self, nodes: _Solved) -> Array:
        """Return the rows that rerankers train on. With a kernel, support vectors are enough."""
        used = np.full(self.weights.size, self.data.learner.linear)
        if not self.data.learner.linear:
            rows = nodes.problems.rows
            signs = nodes.problems.signs
            least = np.minimum(signs * nodes.final.margins, signs * nodes.trial.margins)
            used[rows[least < 1 + _MARGIN_SLACK * self.config.tol]] = True
            # A class without a support vector keeps its first row.
            used[self.class_offsets[:-1]] |= ~np.logical_or.reduceat(used, self.class_offsets[:-1])
        return used.nonzero()[0]

    def _holdout_evidence(
        self, rerankers: Rerankers, trial: BinarySolutions, calibration: CalibrationData
    ) -> Array:
        """Return the trial rerankers' evidence on held-out rows, shape (3, n_rows, list_length)."""
        functions = self.data.scoring_functions(trial.weights, trial.bias)

        def evidence(X: Rows, part: slice) -> Array:
            top_classes = calibration.top_classes[part]
            scores = calibration.scores[part, : top_classes.shape[1]].copy()
            return rerankers.evidence(functions.bind(X), 0, top_classes, scores, self._constants)

        rows = self.holdout.shares.nonzero()[0]
        return np.concatenate(self._map_batches(rows, functions.batch_size, evidence), 1)

    def _build_model(
        self, solved: list[_Solved], slopes: Array | None, runoff: Runoff | None, temperature: float
    ) -> tuple[TreeModel, Array, Array]:
        """Return the model, its support and gaps, from the nodes' and any run-off's solutions."""
        parts = [each.final for each in solved]
        weights = Csr.stacked([part.weights for part in parts])
        bias = np.concatenate([part.bias for part in parts])
        functions, support = self.data.freeze(weights, bias, self._leaf_places)
        if self.data.learner.linear and not self.data.learner.squared:
            support = np.unique(np.concatenate([s.problems.rows[self._inside(s)] for s in solved]))
        statistics = self._node_statistics(solved[0])
        model = TreeModel(
            self.tree, functions, slopes, runoff, temperature, statistics, self._constants
        )
        return model, support, np.concatenate([part.gaps for part in parts])

    def _inside(self, solved: _Solved) -> Array:
        """Return a mask of the problems' rows that lie on or inside the margin."""
        return solved.problems.signs * solved.final.margins < 1 + _MARGIN_SLACK * self.config.tol

    def _node_statistics(self, nodes: _Solved) -> NodeStatistics:
        """Return each node's statistics, with counts scaled up from a sample to the full data."""
        problems = nodes.problems
        final = nodes.final
        inside = self._inside(nodes)
        inflation = self.backend.class_sizes / np.diff(self.class_offsets)
        stands_for = inflation[self._classes[problems.rows]]
        counts = np.add.reduceat([stands_for, stands_for * inside], problems.offsets[:-1], 1)
        rows, supports = counts.round().astype(np.int64)
        return NodeStatistics(rows, supports, np.maximum(final.squared_norms, 0))


def node_problems(tree: Tree, class_offsets: Array) -> Problems:
    """Return a problem for each inner node: its left classes (+1) against its right ones."""
    classes, sides, offsets = tree.members()
    sizes = np.diff(class_offsets)[classes]
    rows = concatenate_ranges(class_offsets[classes], sizes)
    return Problems(rows, sides.repeat(sizes), offsets_from_sizes(sizes)[offsets])
