"""Fit a tree whose nodes are gradient-boosted. A round costs n log N, and not n N."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from svmtree._features.bins import MOST_LEVELS, Bins
from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler
from svmtree._features.training_set import TrainingSet
from svmtree._model.ensemble import Ensemble
from svmtree._model.forest import Forest
from svmtree._model.functions import DecisionFunctions
from svmtree._model.held_out import MOST_ROWS, RANKED_CLASSES, HeldOut, Judged
from svmtree._model.members import Member, TreeMember
from svmtree._model.tree import Tree
from svmtree._solvers.booster import BinnedRows, Boosted, BoostingSettings, boost
from svmtree._solvers.tree_growing import NEVER
from svmtree._tables.table_encoder import ColumnSpan
from svmtree._training.config import SILENT, FitConfig, Progress
from svmtree._training.features.cross_fitting import dense_width, derive_columns
from svmtree._training.fitting import FittedTree
from svmtree._training.logistic_nodes import build_model, find_order, list_node_rows
from svmtree._training.validation.folds import choose_stopping_rows
from svmtree._utils.arrays import Array, offsets_from_sizes, segment_ids, take_evenly
from svmtree._utils.workers import Workers

BOOSTED = "boosted"  # Users choose it as a kernel.
MOST_WIDTH = 4096  # The rows are held dense.
_ROWS_PER_LEAF = 100  # A node of few rows gets smaller trees.
_LEAST_LEAVES = 4
_LEAF_SHARE = 0.01  # Of a node's rows. It bounds the least leaf where they are few.
# A larger node could go on gaining for ever more rounds. Its leaves are sure, so it steps further.
_USUAL_RATE_UP_TO_ROWS = 100_000
_MOST_RATE = 0.3
_MORE_ROUNDS = 1.1  # For a fit on all rows, beside one that held some out.
_CARRIED_ON_FROM = 0.88  # Of the rows. The others would add too little for a whole second fit.
_FURTHER_ROUNDS = 0.15


def fit_boosted_matrix(
    training_set: TrainingSet, config: FitConfig, workers: Workers, progress: Progress
) -> FittedTree:
    """Fit boosted nodes on a plain matrix, behind the columns that are derived from it."""
    require_width(training_set.X.shape[1], (), 2)
    steps, X, spans = derive_columns(training_set, (), None, workers)
    fitted = fit_boosted_nodes(training_set._replace(X=X), config, spans, workers, progress)
    member: Member = fitted.member
    for step in reversed(steps):
        member = member.behind(step)
    return fitted._replace(member=member)


def require_width(width: int, spans: Sequence[ColumnSpan], n_classes: int) -> None:
    if dense_width(width, spans, n_classes) > MOST_WIDTH:
        raise ValueError(f"Boosted nodes take at most {MOST_WIDTH:,} features.")


def fit_boosted_nodes(
    training_set: TrainingSet,
    config: FitConfig,
    spans: Sequence[ColumnSpan],
    workers: Workers,
    progress: Progress = SILENT,
    stopping: TrainingSet | None = None,
) -> FittedTree:
    """Bin dense rows, find the classes' order, and boost each node until held-out rows say stop.

    Those are `stopping`, which has the same classes, or else a tenth of the training rows. `spans`
    are those of `Derived`. `config.C` divides the penalty on the leaves.
    """
    binning = _fit_bins(training_set, spans)
    keeps_record = stopping is None
    if stopping is None:
        held = choose_stopping_rows(training_set)
        stopping = training_set.select(held)
        training_set = training_set.select(~held)
    training = _ByClass.of(training_set, binning, config)
    tree = find_order(training_set, config, workers)
    held_out = _ByClass.of(stopping, binning, config)
    fitted = _boost_nodes(_Task(tree, training, held_out, binning, config), workers, progress)
    if keeps_record:
        return fitted._replace(held_out=_record_rows(fitted.member, stopping))
    return fitted


def refit_boosted_nodes(
    training_set: TrainingSet,
    config: FitConfig,
    earlier: TreeMember,
    workers: Workers,
    progress: Progress,
    share: float,
) -> FittedTree:
    """Fit on all rows, with the bins and the order of a fit on a `share` of them.

    If that is most of them, its trees stay and a few more follow. Otherwise it gives the rounds.
    """
    binning = cast(Bins, earlier.pipeline.steps[-1])
    counts = np.diff(cast(Forest, earlier.model.functions.forest).function_offsets)
    training = _ByClass.of(training_set, binning, config)
    nothing = _ByClass(training.bins[:0], training.weights[:0], 0 * training.offsets)
    kept = earlier.model.functions if share >= _CARRIED_ON_FROM else None
    rounds = np.ceil((_FURTHER_ROUNDS if kept else _MORE_ROUNDS) * counts).astype(int)
    task = _Task(earlier.model.tree, training, nothing, binning, config, rounds, kept)
    return _boost_nodes(task, workers, progress)


class _ByClass(NamedTuple):
    """Binned rows, sorted by class, from which each node takes those of its own classes."""

    bins: Array
    weights: Array
    offsets: Array

    @classmethod
    def of(cls, rows: TrainingSet, binning: Bins, config: FitConfig) -> "_ByClass":
        weights = rows.weights * config.class_factors[segment_ids(rows.class_offsets)]
        return cls(binning.bin_rows(rows.X, rows.rows), weights, rows.class_offsets)

    def of_node(self, tree: Tree, node: int) -> BinnedRows:
        rows, signs = list_node_rows(tree, node, self.offsets)
        return BinnedRows(self.bins[rows], signs, self.weights[rows])


class _Task(NamedTuple):
    tree: Tree
    training: _ByClass
    held_out: _ByClass
    binning: Bins
    config: FitConfig
    rounds: Array | None = None  # Of each node, where no held-out rows say when to stop.
    earlier: DecisionFunctions | None = None  # That those rounds carry on from.


def _fit_bins(training_set: TrainingSet, spans: Sequence[ColumnSpan]) -> Bins:
    categories = [
        (span.start, span.stop - 1)
        for span in spans
        if span.role == "category" and span.stop - span.start <= MOST_LEVELS
    ]
    scores = next((range(s.start, s.stop) for s in spans if s.role == "scores"), range(0))
    return Bins.fit(training_set, np.array(categories, np.int64).reshape(-1, 2), scores)


def _boost_nodes(task: _Task, workers: Workers, progress: Progress) -> FittedTree:
    tree = task.tree
    with progress.phase("nodes", 1.0) as report:
        found = workers.spread(
            partial(_boost_node, task, workers), range(tree.n_inner), report=report
        )
    functions = DecisionFunctions(
        np.array([each.bias for each in found]), False, forest=_join(found)
    )
    pipeline = FeaturePipeline(Scaler(task.binning.width, False), (task.binning,))
    member = TreeMember(pipeline, build_model(tree, functions, task.training.offsets))
    steps = max(len(each.nodes) for each in found)
    return FittedTree(member, np.empty(0, np.int64), np.zeros(tree.n_inner), None, steps)


def _boost_node(task: _Task, workers: Workers, node: int) -> Boosted:
    rows = task.training.of_node(task.tree, node)
    n_rows = rows.signs.size
    n_rarer = min(np.count_nonzero(rows.signs > 0), np.count_nonzero(rows.signs < 0))
    usual = BoostingSettings()
    excess = max(1, n_rows / _USUAL_RATE_UP_TO_ROWS)
    least_rows = min(_LEAF_SHARE * n_rows, n_rarer / 2)
    settings = usual._replace(
        rate=min(usual.rate * excess**0.5, _MOST_RATE),
        l2=usual.l2 / task.config.C,
        n_leaves=int(np.clip(n_rows / _ROWS_PER_LEAF, _LEAST_LEAVES, usual.n_leaves)),
        least_leaf_rows=int(np.clip(least_rows, 1, usual.least_leaf_rows)),
    )
    if task.rounds is not None:
        settings = settings._replace(rounds_without_holdout=int(task.rounds[node]))
    binning = task.binning
    categorical = np.arange(binning.width) >= binning.numbers.size
    held_out = task.held_out.of_node(task.tree, node)
    seed = task.config.seed + node
    problem = rows, held_out, binning.n_bins, categorical, settings, seed, workers
    if task.earlier is None:
        return boost(*problem)
    forest = cast(Forest, task.earlier.forest).select(node)
    alone = DecisionFunctions(task.earlier.bias[node : node + 1], False, forest=forest)
    found = boost(*problem, alone.evaluate_first(rows.bins))
    spans = forest.tree_offsets
    nodes, values = (np.split(each, spans)[1:-1] for each in (forest.nodes, forest.values))
    return Boosted(float(alone.bias[0]), nodes + found.nodes, values + found.values)


def _join(found: list[Boosted]) -> Forest:
    # A function without trees gets one that is a leaf of value 0.
    leaf = Boosted(0.0, [np.array([[0, NEVER, 0, 0]], np.uint32)], [np.zeros(1, np.float32)])
    sums = [each if each.nodes else leaf for each in found]
    values = [own for each in sums for own in each.values]
    return Forest(
        np.vstack([own for each in sums for own in each.nodes]),
        np.concatenate(values),
        offsets_from_sizes(list(map(len, values))),
        offsets_from_sizes([len(each.nodes) for each in sums]),
    )


def _record_rows(member: Member, stopping: TrainingSet) -> HeldOut | None:
    classes = segment_ids(stopping.class_offsets)
    places = take_evenly(np.arange(classes.size), MOST_ROWS)
    if not places.size:
        return None
    model = Ensemble((member,), stopping.X.shape[1])
    ranking = model.rank(stopping.X[stopping.rows[places]], RANKED_CLASSES, 1, classes[places])
    return HeldOut.join([Judged.plain(ranking, classes[places], stopping.weights[places])])
