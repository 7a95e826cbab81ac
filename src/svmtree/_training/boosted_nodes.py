"""Fit a tree whose nodes are gradient-boosted. A round costs n log N, and not n N."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from svmtree._features.bins import MOST_LEVELS, Bins
from svmtree._features.checks import extreme_value_error
from svmtree._features.class_scores import LinearScores
from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler, fit_scaler
from svmtree._features.training_set import TrainingSet
from svmtree._model.constants import PredictionConstants
from svmtree._model.ensemble import Ensemble
from svmtree._model.forest import Forest
from svmtree._model.functions import DecisionFunctions
from svmtree._model.held_out import MOST_ROWS, RANKED_CLASSES, HeldOut, Judged
from svmtree._model.members import TreeMember
from svmtree._model.tree import Tree
from svmtree._model.tree_model import NodeStatistics, TreeModel
from svmtree._solvers.booster import BinnedRows, Boosted, BoostingSettings, boost
from svmtree._solvers.tree_growing import NEVER
from svmtree._tables.table_encoder import ColumnSpan
from svmtree._training.config import SILENT, FitConfig, Progress
from svmtree._training.features.cross_fitting import (
    CrossFitted,
    add_class_scores,
    dense_width,
    kept_spans,
)
from svmtree._training.fitting import FittedTree
from svmtree._training.kernel_data import KernelSettings, make_kernel_data
from svmtree._training.splits.induction import grow_tree
from svmtree._training.validation.folds import choose_stopping_rows
from svmtree._utils.arrays import (
    Array,
    concatenate_ranges,
    offsets_from_sizes,
    segment_ids,
    take_evenly,
)
from svmtree._utils.workers import Workers

BOOSTED = "boosted"  # Users choose it as a kernel.
MOST_WIDTH = 4096  # The rows are held dense.
_ORDER_ROWS = 2000  # The order of the classes shows on so few.
_ORDER_ROWS_PER_CLASS = 8  # At the least.
_ORDER_C = 4.0
_ROWS_PER_LEAF = 100  # A node of few rows gets smaller trees.
_CONSTANTS = PredictionConstants(logistic=True, tail=100.0)  # True log odds need no damping.
_LEAST_LEAVES = 4
_LEAF_SHARE = 0.01  # Of a node's rows. It bounds the least leaf where they are few.
# A larger node could go on gaining for ever more rounds. Its leaves are sure, so it steps further.
_USUAL_RATE_UP_TO_ROWS = 400_000
_MOST_RATE = 0.3


def fit_boosted_nodes(
    training_set: TrainingSet,
    config: FitConfig,
    spans: Sequence[ColumnSpan],
    workers: Workers,
    progress: Progress = SILENT,
    stopping: TrainingSet | None = None,
    scored: CrossFitted | None = None,
) -> FittedTree:
    """Bin the rows, find the classes' order, and boost each node until held-out rows say stop.

    Those are `stopping`, which has the same classes, or else a tenth of the training rows. `spans`
    are a table's categories and texts. `config.C` divides the penalty on the leaves.
    `scored` are the training rows with class scores, if they are at hand.
    """
    n_classes = training_set.class_offsets.size - 1
    if dense_width(training_set.X.shape[1], spans, n_classes) > MOST_WIDTH:
        raise ValueError(f"Boosted nodes take at most {MOST_WIDTH:,} features.")
    scored = scored or add_class_scores(training_set, spans, workers, for_trees=True)
    pipeline, binning, bins = _bin_rows(training_set, spans, scored)
    tree = _find_order(training_set, bins, config, workers, progress)
    classes = segment_ids(training_set.class_offsets)
    weights = config.weights(training_set)
    if stopping is None:
        held = choose_stopping_rows(training_set)
        stopping = training_set.subset(
            np.flatnonzero(held),
            offsets_from_sizes(np.bincount(classes[held], minlength=n_classes)),
        )
        training = _ByClass(bins[~held], classes[~held], weights[~held], n_classes)
        stopping_bins = bins[held]
    else:
        training = _ByClass(bins, classes, weights, n_classes)
        stopping_bins = np.asarray(pipeline.transform_checked(stopping.X, stopping.rows), np.uint8)
    stopping_classes = segment_ids(stopping.class_offsets)
    stopping_weights = stopping.weights * config.class_factors[stopping_classes]
    held_out = _ByClass(stopping_bins, stopping_classes, stopping_weights, n_classes)
    categorical = np.arange(binning.width) >= binning.numbers.size
    task = partial(
        _boost_node, tree, training, held_out, binning.n_bins, categorical, config, workers
    )
    with progress.phase("nodes", 0.9) as report:
        found = workers.spread(task, range(tree.n_inner), report=report)
    sizes = np.array(
        [np.diff(training.offsets)[tree.classes(v)].sum() for v in range(tree.n_inner)]
    )
    member = TreeMember(pipeline, _build_model(tree, found, sizes))
    steps = max(len(each.nodes) for each in found)
    record = _record_rows(member, stopping, stopping_classes)
    return FittedTree(member, np.empty(0, np.int64), np.zeros(tree.n_inner), record, steps)


class _ByClass:
    """Binned rows, sorted by class, from which each node takes those of its own classes."""

    def __init__(self, bins: Array, classes: Array, weights: Array, n_classes: int) -> None:
        self.bins = bins
        self.weights = weights
        self.offsets = offsets_from_sizes(np.bincount(classes, minlength=n_classes))

    def of_node(self, tree: Tree, node: int) -> BinnedRows:
        classes = tree.classes(node)
        sizes = np.diff(self.offsets)[classes]
        rows = concatenate_ranges(self.offsets[classes], sizes)
        on_left = np.arange(classes.size) < tree.sizes[tree.children[node, 0]]
        signs = np.where(on_left, 1.0, -1.0).repeat(sizes)
        return BinnedRows(self.bins[rows], signs, self.weights[rows])


def _bin_rows(
    training_set: TrainingSet, spans: Sequence[ColumnSpan], scored: CrossFitted
) -> tuple[FeaturePipeline, Bins, Array]:
    """Return the pipeline, its last step, and the training rows' bins, shape (n_rows, width)."""
    steps, X = scored
    if not np.isfinite(X).all():
        raise extreme_value_error(training_set.X, training_set.rows)
    categories = [
        (span.start, span.stop - 1)
        for span in kept_spans(spans, training_set.class_offsets.size - 1)
        if span.role == "category" and span.stop - span.start <= MOST_LEVELS
    ]
    kept = (step.kept.size for step in steps if isinstance(step, LinearScores))
    first_score = next(kept, training_set.X.shape[1])
    binning = Bins.fit(X, np.array(categories, np.int64).reshape(-1, 2), first_score)
    pipeline = FeaturePipeline(Scaler(binning.width, False), (*steps, binning))
    return pipeline, binning, binning.transform(X).astype(np.uint8)


def _find_order(
    training_set: TrainingSet, bins: Array, config: FitConfig, workers: Workers, progress: Progress
) -> Tree:
    """Return the tree that an RBF kernel finds on a sample of the standardised bins."""
    offsets = training_set.class_offsets
    sizes = np.diff(offsets)
    wanted = np.maximum(_ORDER_ROWS_PER_CLASS, np.ceil(sizes * _ORDER_ROWS / len(bins)))
    taken = np.minimum(sizes, wanted).astype(np.int64)
    places = concatenate_ranges(offsets[:-1], taken)
    sample = training_set.subset(places, offsets_from_sizes(taken))
    sample = sample._replace(X=bins[places].astype(float), rows=np.arange(places.size))
    sample = sample._replace(weights=sample.weights / sample.weights.mean())
    scaler = fit_scaler(sample.X, sample.rows, sample.weights, False)
    kernel = KernelSettings("rbf", 1 / bins.shape[1], pipeline=FeaturePipeline(scaler))
    data = make_kernel_data(sample, kernel, workers)
    return grow_tree(data, config._replace(C=_ORDER_C, kernel=kernel), progress)


def _boost_node(
    tree: Tree,
    training: _ByClass,
    held_out: _ByClass,
    n_bins: Array,
    categorical: Array,
    config: FitConfig,
    workers: Workers,
    node: int,
) -> Boosted:
    rows = training.of_node(tree, node)
    usual = BoostingSettings()
    excess = max(1, rows.signs.size / _USUAL_RATE_UP_TO_ROWS)
    settings = usual._replace(
        rate=min(usual.rate * excess**0.5, _MOST_RATE),
        l2=usual.l2 / config.C,
        n_leaves=int(np.clip(rows.signs.size / _ROWS_PER_LEAF, _LEAST_LEAVES, usual.n_leaves)),
        least_leaf_rows=int(np.clip(_LEAF_SHARE * rows.signs.size, 1, usual.least_leaf_rows)),
    )
    seed = config.seed + node
    return boost(rows, held_out.of_node(tree, node), n_bins, categorical, settings, seed, workers)


def _build_model(tree: Tree, found: list[Boosted], n_rows: Array) -> TreeModel:
    """A node's margin is its log odds already, so the slopes and the temperature are 1."""
    # A function without trees gets one that is a leaf of value 0.
    leaf = Boosted(0.0, [np.array([[0, NEVER, 0, 0]], np.uint32)], [np.zeros(1, np.float32)])
    sums = [each if each.nodes else leaf for each in found]
    values = [own for each in sums for own in each.values]
    forest = Forest(
        np.vstack([own for each in sums for own in each.nodes]),
        np.concatenate(values),
        offsets_from_sizes(list(map(len, values))),
        offsets_from_sizes([len(each.nodes) for each in sums]),
    )
    functions = DecisionFunctions(np.array([each.bias for each in found]), False, forest=forest)
    statistics = NodeStatistics(n_rows, np.zeros_like(n_rows), np.zeros(tree.n_inner))
    return TreeModel(tree, functions, np.ones(tree.n_inner), None, 1.0, statistics, _CONSTANTS)


def _record_rows(member: TreeMember, stopping: TrainingSet, classes: Array) -> HeldOut | None:
    places = take_evenly(np.arange(classes.size), MOST_ROWS)
    if not places.size:
        return None
    model = Ensemble((member,), stopping.X.shape[1])
    ranking = model.rank(stopping.X[stopping.rows[places]], RANKED_CLASSES, 1, classes[places])
    return HeldOut.join([Judged.plain(ranking, classes[places], stopping.weights[places])])
