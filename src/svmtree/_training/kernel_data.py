"""The training rows together with their kernel: what to train with, and how to keep the result.

Setting them up covers centring, gamma, the choice of a learner, and kernels that the caller gives.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svmtree._features.given_kernels import KernelFunction, call_kernel
from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler, find_centre, is_sparse, weighted_moments
from svmtree._features.training_set import TrainingSet
from svmtree._kernels.base import KINDS, LAPLACIAN, POLY, Gram, Kernel
from svmtree._kernels.cache import whole_matrix
from svmtree._kernels.dense import DenseGram
from svmtree._kernels.sparse import SparseGram, norms
from svmtree._kernels.stored import StoredGram
from svmtree._kernels.whole import fill_whole_matrix
from svmtree._model.functions import DecisionFunctions, Expansion
from svmtree._solvers.kernel_learner import WHOLE_UP_TO, KernelLearner
from svmtree._solvers.learner import Learner
from svmtree._solvers.linear_learner import LinearLearner
from svmtree._solvers.squared_learner import SquaredKernelLearner
from svmtree._training.rerankers import suits_scorers
from svmtree._utils.arrays import Array, batch_slices, segment_ids, to_dense
from svmtree._utils.checks import extreme_value_error, remap_row_numbers
from svmtree._utils.csr import Csr, Rows, as_matrix
from svmtree._utils.workers import Workers

DEFAULT_CACHE_BYTES = 200 << 20  # As in scikit-learn's `SVC`.
# Small sparse weights are dropped among many classes, where they would fill the memory.
_PRUNING = 0.05
# Cheaper values are as well computed again as stored. The costs are those of `Gram.cost`.
_STORE_FROM_WIDTH = 48
_STORE_FEW_FROM_WIDTH = 16
_STORE_UNSHARED_FROM_WIDTH = 128
_STORE_SPARSE_FROM_COST = 100
_SCORE_STORED_FROM_COST = 100  # For calibration, which needs only the support vectors' values.
# In 16 bits a value is off by up to 8e-6, and a margin by a few thousandths at this cost.
_FIXED_POINT_UP_TO_COST = 20.0
_LARGEST_KERNEL_VALUE = 1e30  # Leaves room for sums in float32.


class KernelSettings(NamedTuple):
    """The kernel's parameters, as `SDTClassifier` takes them.

    With a fitted `pipeline`, gamma is a number that applies to its output. Without one, the
    features are only centred.
    """

    kernel: str | KernelFunction = "rbf"
    gamma: str | float = "scale"
    coef0: float = 0.0
    degree: int = 3
    loss: str = "auto"
    cache_bytes: int = DEFAULT_CACHE_BYTES
    pipeline: FeaturePipeline | None = None
    rows: Rows | None = None  # The training rows, if they are at hand as the pipeline's output.

    @property
    def is_given(self) -> bool:
        """Whether the caller supplies the kernel's values."""
        return callable(self.kernel) or self.kernel == "precomputed"


@dataclass(frozen=True)
class KernelData:
    """The training set with its kernels, and the learner that solves problems on it.

    `X` holds the rows as `pipeline` gives them or, for a stored kernel, their kernel matrix. A
    function's weights have a column for every row under each of `kernels` in turn, and then one for
    every column of `X`. `learner` uses the first kernel, or `X` if there is none.
    """

    training_set: TrainingSet
    pipeline: FeaturePipeline
    X: Rows
    learner: Learner
    kernels: tuple[Kernel, ...] = ()
    stored: StoredGram | None = None  # The first kernel's values, if they are slow to compute.

    def scoring_rows(self, rows: Array) -> Rows:
        """Return some training rows as `scoring_functions` take them."""
        return self.stored.take_rows(rows) if self.stored else self.X[rows]

    def scoring_functions(self, weights: Csr, bias: Array) -> DecisionFunctions:
        """Return functions for training rows alone. They read any stored kernel values."""
        own = replace(self, X=np.empty(0), kernels=()) if self.stored else self
        return own.make_functions(weights, bias)

    @property
    def dimensions(self) -> int:
        """The number of features. A kernel matrix does not tell, and gets a middling guess."""
        if self.kernels or self.learner.linear:
            return self.pipeline.width
        return 64

    def make_functions(self, weights: Csr, bias: Array) -> DecisionFunctions:
        """Return functions that take rows like those of `X`. `bias` has shape (n_functions,)."""
        largest = np.maximum(weights.values.max(initial=0), -weights.values.min(initial=0))
        if not (largest < 1e38 and np.isfinite(bias).all()):
            raise ValueError("The solution overflows. Scale the features, or lower C.")
        weights = replace(weights, values=weights.values.astype(np.float32, copy=False))
        sparse = isinstance(self.X, Csr)
        n = len(self.X)
        if not self.kernels:
            return DecisionFunctions(bias, sparse, weights)
        parts = [
            Expansion(kernel, weights.columns(k * n, n)) for k, kernel in enumerate(self.kernels)
        ]
        expansions = tuple(part for part in parts if part.coefs.values.size)
        if not expansions:
            expansions = (parts[0],)
        linear = weights.columns(len(parts) * n, self.X.shape[1])
        return DecisionFunctions(
            bias, sparse, linear if linear.values.size else None, expansions, self.X
        )

    def freeze(self, weights: Csr, bias: Array, places: Array) -> tuple[DecisionFunctions, Array]:
        """Return functions that hold only what they need, and their support vectors' rows in `X`.

        `places`, shape (n_rows,), ranks each row's class from left to right in the tree.
        """
        functions = self.make_functions(weights, bias)
        if self.learner.linear:
            return functions, np.empty(0, np.int64)
        if not self.kernels and functions.linear is not None:
            support, (linear,) = _pool_support_vectors([functions.linear], places)
            return replace(functions, linear=linear), support
        parts = functions.expansions
        support, coefs = _pool_support_vectors([part.coefs for part in parts], places)
        expansions = tuple(map(Expansion, (part.kernel for part in parts), coefs))
        return replace(functions, expansions=expansions, vectors=self.X[support]), support


def _pool_support_vectors(parts: list[Csr], places: Array) -> tuple[Array, list[Csr]]:
    """Return one pool of support vectors, and `parts` with a column for each of them.

    The pool is sorted so that each function's own vectors lie close together.
    """
    unused = len(parts[0])
    first_user = np.full(places.size, unused)
    for part in parts:
        np.minimum.at(first_user, part.indices, segment_ids(part.offsets))
    support = (first_user < unused).nonzero()[0]
    if not support.size:  # No array may be empty.
        support = np.zeros(1, np.int64)
    support = support[np.lexsort((first_user[support], places[support]))]
    position = np.zeros(places.size, np.uint32)
    position[support] = np.arange(support.size)
    return support, [replace(p, indices=position[p.indices], width=support.size) for p in parts]


def make_kernel_data(
    training_set: TrainingSet,
    settings: KernelSettings,
    workers: Workers,
    largest_cost: float | None = None,
) -> KernelData:
    """Transform the training rows, and set up the learner that suits them and the kernel.

    `largest_cost`, which is C times the largest weight, says that an exact fit will follow. It may
    then pay to compute the whole kernel matrix.
    """
    if settings.is_given:
        return _given_kernel_data(training_set, settings, workers)
    pipeline = settings.pipeline or _fit_centring(training_set, settings)
    rows = settings.rows
    if rows is None:
        rows = pipeline.transform_checked(training_set.X, training_set.rows)
    if settings.kernel == "linear":
        squared = pipeline.sparse if settings.loss == "auto" else settings.loss == "squared_hinge"
        pruning = _PRUNING if pipeline.sparse and training_set.has_many_classes else 0.0
        return KernelData(
            training_set, pipeline, rows, LinearLearner(rows, squared, workers, pruning)
        )
    gamma = float(settings.gamma) if settings.pipeline else 1.0
    kind = KINDS.index(settings.kernel)
    kernel = Kernel(kind, gamma, float(settings.coef0), int(settings.degree))
    if kernel.kind == POLY and _overflows(kernel, rows):
        raise extreme_value_error(training_set.X, training_set.rows)
    gram = make_gram(kernel, rows)
    make_learner = SquaredKernelLearner if settings.loss == "squared_hinge" else KernelLearner
    stored = None
    if largest_cost is not None and _pays_to_store(gram, rows, training_set):
        stored = _store_matrix(kernel, rows, settings.cache_bytes, largest_cost, workers)
    learner = make_learner(stored or gram, settings.cache_bytes, workers)
    if gram.cost < _SCORE_STORED_FROM_COST:
        stored = None
    return KernelData(training_set, pipeline, rows, learner, (kernel,), stored)


def _pays_to_store(gram: Gram, rows: Rows, training_set: TrainingSet) -> bool:
    if isinstance(rows, Csr):
        # In small classes of wide rows nearly every row is a support vector, of several functions.
        class_size = gram.size / (training_set.class_offsets.size - 1)
        return gram.cost >= _STORE_SPARSE_FROM_COST and suits_scorers(class_size, rows.width)
    if gram.size <= WHOLE_UP_TO:  # The root needs the whole matrix anyway.
        return rows.shape[1] >= _STORE_FEW_FROM_WIDTH
    if training_set.class_offsets.size - 1 == 2:  # A single function has no one to share with.
        return rows.shape[1] >= _STORE_UNSHARED_FROM_WIDTH
    return rows.shape[1] >= _STORE_FROM_WIDTH


def _store_matrix(
    kernel: Kernel, rows: Rows, budget: int, largest_cost: float, workers: Workers
) -> StoredGram | None:
    """Return the whole kernel matrix, if it fits the budget."""
    n_values = len(rows) ** 2
    if 4 * n_values <= budget:
        if isinstance(rows, Csr):
            return StoredGram(whole_matrix(make_gram(kernel, rows), workers))
        return StoredGram(fill_whole_matrix(kernel, rows, np.float32, workers))
    coarse_will_do = kernel.kind != POLY and largest_cost <= _FIXED_POINT_UP_TO_COST
    if 2 * n_values <= budget and coarse_will_do and not isinstance(rows, Csr):
        return StoredGram(fill_whole_matrix(kernel, rows, np.uint16, workers))
    return None


def _fit_centring(training_set: TrainingSet, settings: KernelSettings) -> FeaturePipeline:
    """Centre the features and fold gamma into them, so that any magnitude fits float32."""
    X = training_set.X
    rows = training_set.rows
    kernel = settings.kernel
    sparse = is_sparse(X, rows)
    # The polynomial kernel is the only one that a shift changes.
    centre = np.zeros(1) if kernel == "poly" else find_centre(X, rows, sparse)
    scaler = Scaler(X.shape[1], sparse, centre)
    if kernel == "linear":
        return FeaturePipeline(scaler)
    # Laplacian distances grow with the spread, and the others with its square.
    power = 1 if kernel == "laplacian" else 2
    gamma = _resolve_gamma(settings.gamma, power, training_set, scaler)
    return FeaturePipeline(replace(scaler, scale=np.array([gamma ** (1 / power)])))


def make_gram(kernel: Kernel, rows: Rows) -> Gram:
    """Return the Gram matrix of `rows`, whose values are computed on demand."""
    if isinstance(rows, Csr):
        return SparseGram(kernel, rows)
    return DenseGram(kernel, rows)


def _resolve_gamma(
    gamma: str | float, power: int, training_set: TrainingSet, centring: Scaler
) -> float:
    """Return gamma as a number. "scale" follows the spread of the features, raised to `power`."""
    X = training_set.X
    rows = training_set.rows
    weights = training_set.weights
    if gamma != "scale":
        return 1 / X.shape[1] if gamma == "auto" else float(gamma)
    means, variances = weighted_moments(X, rows, weights, centring.sparse, centring.offset)
    with np.errstate(over="ignore", invalid="ignore"):
        variance = float(variances.mean() + means.var())
    if not np.isfinite(variance):
        raise extreme_value_error(X, rows)
    spread = variance ** (power / 2)
    return 1 / (X.shape[1] * spread) if spread > 1e-300 else 1.0


def _overflows(kernel: Kernel, X: Rows) -> bool:
    """Return whether the polynomial kernel's values on `X` could be too large for float32."""
    squares = norms(kernel, X) if isinstance(X, Csr) else np.einsum("ij,ij->i", X, X, dtype=float)
    base = max(1.0, squares.max() + abs(kernel.coef0))
    return bool(max(1, kernel.degree) * np.log(base) > np.log(_LARGEST_KERNEL_VALUE))


def _given_kernel_data(
    training_set: TrainingSet, settings: KernelSettings, workers: Workers
) -> KernelData:
    """Store the whole matrix of a precomputed or callable kernel, and set up its learner."""
    X = training_set.X
    rows = training_set.rows
    K = np.empty((rows.size, rows.size), np.float32)
    kernel = settings.kernel
    columns = X[rows] if callable(kernel) else X
    for part in batch_slices(rows.size, 2e6 / X.shape[0]):
        if callable(kernel):
            with remap_row_numbers(rows[part]):
                values = call_kernel(kernel, X[rows[part]], columns)
        else:
            values = to_dense(X[rows[part]])[:, rows]
        if not np.abs(values).max() <= _LARGEST_KERNEL_VALUE:
            raise extreme_value_error(X, rows[part])
        K[part] = values
    learner = KernelLearner(StoredGram(K), settings.cache_bytes, workers)
    return KernelData(training_set, FeaturePipeline(Scaler(rows.size, False)), K, learner)


def guess_gamma(kind: int, rows: Rows) -> float:
    """Return a power of two that gives typical pairs of rows a kernel value of about 0.2."""
    a, b = np.random.default_rng(0).integers(0, len(rows), (2, 256))
    gaps = abs(as_matrix(rows[a]) - as_matrix(rows[b])).astype(float)
    distances = (gaps if kind == LAPLACIAN else gaps * gaps).sum(1)
    distances = distances[distances > 1e-20]
    if distances.size:
        return float(2 ** np.round(np.log2(1.6 / np.median(distances))))
    return 1.0
