"""The one function that fits a tree, whoever asks for it and wherever the rows lie."""

import contextlib
from functools import partial
from typing import NamedTuple

import numpy as np

from svmtree._features.given_kernels import CallableKernel, PrecomputedKernel
from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler
from svmtree._features.training_set import TrainingSet
from svmtree._model.held_out import HeldOut
from svmtree._model.members import Member, TreeMember
from svmtree._model.tree import Tree
from svmtree._solvers.learner import Train
from svmtree._training.config import SILENT, FitConfig, Progress
from svmtree._training.kernel_data import KernelData, KernelSettings, make_kernel_data
from svmtree._training.large.distributed import distribute_training
from svmtree._training.large.landmarks import Landmarks
from svmtree._training.large.pass_losses import make_block
from svmtree._training.large.pass_starts import WarmStarter
from svmtree._training.large.pass_trainer import PassTrainer
from svmtree._training.large.sampling import Sample
from svmtree._training.node_kernels import choose_node_kernels
from svmtree._training.splits.induction import grow_tree
from svmtree._training.trainer import Trainer, TrainingBackend
from svmtree._utils.arrays import Array, Matrix, segment_ids
from svmtree._utils.checks import remap_row_numbers
from svmtree._utils.workers import Workers

_LEAST_COVERAGE = 0.7  # On landmarks or partitions. `TrainingBackend.least_coverage` says why.
TOO_LARGE_TO_GATHER = (
    "An exact kernel fit needs all rows in one place. Pass n_landmarks, such as 1000, to fit "
    "partition by partition, or gather the rows with X.compute()."
)


class FittedTree(NamedTuple):
    """The tree model with its pipeline, and facts of the fit that prediction does not need."""

    member: Member
    support: Array  # The caller's rows that are support vectors.
    gaps: Array  # The optimality gap of each two-class function.
    held_out: HeldOut | None
    steps: int  # The most that one solve took.
    tol: float = 0.0  # The gap that the solves were to reach.


def fit_tree_model(
    training_set: TrainingSet,
    config: FitConfig,
    workers: Workers,
    progress: Progress = SILENT,
    tree: Tree | None = None,
    sample: Sample | None = None,
) -> FittedTree:
    """Grow a tree unless one is given, train its functions, and calibrate them.

    If `training_set` holds a `sample` of more rows, the sample decides the tree, the landmarks, the
    run-off and a start for each function. Passes over the other rows then finish the functions, so
    memory does not grow with those rows. `support` then numbers the rows of the whole.

    `training_set.X` has shape (n_samples, n_features), or (n_samples, n_samples) for a precomputed
    kernel. Only its `rows` are used, which are sorted by class. Classes are numbered from 0, alike
    in `config.class_factors`, shape (n_classes,), and in the leaves of `tree`. In the result,
    `support` has shape (n_support,), and `gaps` has an entry for each inner node and then for each
    reranker. `held_out` is None if no row could be held out.
    """
    is_exact = not (config.n_landmarks or config.node_kernels)
    largest_cost = config.C * config.weights(training_set).max() if is_exact else None
    with remap_row_numbers(sample.rows) if sample else contextlib.nullcontext():
        data = make_kernel_data(training_set, config.kernel, workers, largest_cost)
    if tree is None:
        tree = grow_tree(data, config, progress)
    data.learner.max_iter = config.max_iter
    if sample and not sample.is_everything:
        backend = _backend_with_passes(sample, Landmarks(data, config.n_landmarks or 0), config.C)
    else:
        backend = _backend_in_memory(data, config.n_landmarks)
    if config.node_kernels:
        data, train_nodes = choose_node_kernels(data, tree, config.C * config.weights(training_set))
        backend = backend._replace(train_nodes=train_nodes)
    model, support, gaps, held_out, steps = Trainer(data, tree, config, backend, progress).fit()
    support = training_set.rows[support]
    pipeline = data.pipeline
    if config.kernel.is_given:
        pipeline = _given_kernel_pipeline(config.kernel, training_set.X, support)
    return FittedTree(
        TreeMember(pipeline, model),
        sample.rows[support] if sample else support,
        gaps,
        held_out,
        steps,
        config.tol,
    )


def _given_kernel_pipeline(settings: KernelSettings, X: Matrix, support: Array) -> FeaturePipeline:
    """Return a pipeline that gives a row's kernel values against the support vectors."""
    kernel = settings.kernel
    step = CallableKernel(kernel, X[support]) if callable(kernel) else PrecomputedKernel(support)
    return FeaturePipeline(Scaler(support.size, False), (step,))


def _backend_in_memory(data: KernelData, n_landmarks: int | None) -> TrainingBackend:
    """Return the backend for rows that `data` holds in full. Without landmarks, it is exact."""
    train: Train = data.learner.train
    least_coverage = 0.0
    if n_landmarks and not data.learner.linear:
        train = Landmarks(data, n_landmarks).train
        least_coverage = _LEAST_COVERAGE
    train = distribute_training(train, data.learner.workers)
    sizes = np.diff(data.training_set.class_offsets)
    return TrainingBackend(train, train, train, sizes, least_coverage)


def _backend_with_passes(sample: Sample, landmarks: Landmarks, C: float) -> TrainingBackend:
    """Return the backend that starts each function on the sample and finishes it on all rows."""
    rest = sample.rest
    X = rest.X
    codes = rest.codes
    spare = sample.spare
    workers = landmarks.data.learner.workers
    costs = C * rest.weights * rest.class_factors[codes]
    prepare = partial(make_block, pipeline=landmarks.data.pipeline, n_classes=rest.classes.size)
    blocks = X.map_parts(workers.placed, prepare, X.split_values(codes), X.split_values(costs))
    own = codes[spare]
    stand_for = np.bincount(codes, costs)[own] / np.bincount(own, sample.spare_weights)[own]
    with remap_row_numbers(spare):
        probe = prepare(X.gather_rows(spare, workers), own, sample.spare_weights * stand_for)
    starter = WarmStarter(landmarks, probe, sample.inflation[segment_ids(landmarks.class_offsets)])
    nodes = PassTrainer(starter, blocks)
    pairs = nodes.for_rerankers(scorers=False)
    scorers = nodes.for_rerankers(scorers=True)
    return TrainingBackend(
        nodes.train, pairs.train, scorers.train, sample.class_sizes, _LEAST_COVERAGE
    )
