"""The training rows together with their kernel: what to train with, and how to keep the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from svmtree._inputs import frame as frames
from svmtree._inputs.canonical import Canonical
from svmtree._inputs.checks import refuse_extreme
from svmtree._inputs.embeddings import called
from svmtree._inputs.frame import LARGEST, Frame
from svmtree._kernels.base import KINDS, LAPLACIAN, POLY, Gram, Kernel
from svmtree._kernels.cache import whole_matrix
from svmtree._kernels.dense import DenseGram
from svmtree._kernels.sparse import SparseGram, norms
from svmtree._kernels.stored import StoredGram
from svmtree._learners.base import Learner
from svmtree._learners.kernel import KernelLearner
from svmtree._learners.linear import LinearLearner
from svmtree._prediction.functions import Expansion, Functions
from svmtree._runtime.arrays import Array, owners, slices
from svmtree._runtime.csr import Csr, Rows
from svmtree._runtime.simd import TAG_LIMIT
from svmtree._runtime.workers import Workers
from svmtree._training.rivals import suits_scorers

USUAL_CACHE_BYTES = 200 << 20
_STORE_FROM_COST = 100
_LARGEST_KERNEL_VALUE = 1e30


class KernelSettings(NamedTuple):
    kernel: str | Callable[[Any, Any], Any]
    gamma: str | float = "scale"
    coef0: float = 0.0
    degree: int = 3
    loss: str = "auto"
    cache_bytes: int = USUAL_CACHE_BYTES


@dataclass(frozen=True)
class Space:
    """`X` holds the canonical rows in the frame or, for a stored kernel, their kernel matrix.

    A function's weights have a column for every row under each of `kernels` in turn, and then one
    for every column of `X`. `learner` uses the first kernel, or `X` if there is none.
    """

    frame: Frame
    X: Rows
    learner: Learner
    kernels: tuple[Kernel, ...] = ()

    @property
    def dimensions(self) -> int:
        """The number of features. A kernel matrix does not tell, and gets a middling guess."""
        return self.frame.width if self.kernels or self.learner.linear else 64

    def functions(self, weights: Csr, bias: Array) -> Functions:
        """Functions that can be evaluated on rows of `X`."""
        if not (np.abs(weights.values).max(initial=0) < 1e38 and np.isfinite(bias).all()):
            raise ValueError("The solution overflows. Scale the features, or lower C.")
        weights = replace(weights, values=weights.values.astype(np.float32))
        sparse, n = isinstance(self.X, Csr), len(self.X)
        if not self.kernels:
            return Functions(bias, sparse, weights)
        parts = [
            Expansion(kernel, weights.columns(k * n, n)) for k, kernel in enumerate(self.kernels)
        ]
        expansions = tuple(part for part in parts if part.coefs.values.size) or (parts[0],)
        linear = weights.columns(len(parts) * n, self.X.shape[1])
        return Functions(bias, sparse, linear if linear.values.size else None, expansions, self.X)

    def frozen(self, weights: Csr, bias: Array, places: Array) -> tuple[Functions, Array]:
        """Functions that hold only what they need, and the rows that are their support vectors.

        `places` ranks each row's class from left to right in the tree.
        """
        functions = self.functions(weights, bias)
        if self.learner.linear:
            return functions, np.empty(0, np.int64)
        if not self.kernels and functions.linear is not None:
            support, (linear,) = _pooled([functions.linear], places)
            return replace(functions, linear=linear), support
        support, coefs = _pooled([part.coefs for part in functions.expansions], places)
        expansions = tuple(map(Expansion, (part.kernel for part in functions.expansions), coefs))
        return replace(functions, expansions=expansions, vectors=self.X[support]), support


def _pooled(parts: list[Csr], places: Array) -> tuple[Array, list[Csr]]:
    """One pool of support vectors, sorted so that each function's own lie close together."""
    unused = len(parts[0])
    first_user = np.full(places.size, unused)
    for part in parts:
        np.minimum.at(first_user, part.indices, owners(part.starts))
    support = (first_user < unused).nonzero()[0]
    support = support if support.size else np.zeros(1, np.int64)  # No array may be empty.
    support = support[np.lexsort((first_user[support], places[support]))]
    position = np.zeros(places.size, np.uint32)
    position[support] = np.arange(support.size)
    return support, [replace(p, indices=position[p.indices], width=support.size) for p in parts]


def space_of(X: Any, chosen: Canonical, settings: KernelSettings, workers: Workers) -> Space:
    if callable(settings.kernel) or settings.kernel == "precomputed":
        return _stored_space(X, chosen.rows, settings, workers)
    sparse = frames.is_sparse(X, chosen.rows)
    # The polynomial kernel is the only one that a shift changes.
    offset = np.zeros(1) if settings.kernel == "poly" else frames.centre(X, chosen.rows, sparse)
    if settings.kernel == "linear":
        frame = Frame(X.shape[1], sparse, offset, np.ones(1))
        return linear_space(frame, framed(frame, X, chosen.rows), settings.loss, workers)
    kind = KINDS.index(settings.kernel)
    gamma = _gamma(settings.gamma, kind, X, chosen, sparse, offset)
    # With gamma folded into the rows, features of any magnitude fit float32.
    frame = Frame(
        X.shape[1], sparse, offset, np.array([gamma ** (1 if kind == LAPLACIAN else 0.5)])
    )
    rows = framed(frame, X, chosen.rows)
    kernel = Kernel(kind, 1.0, float(settings.coef0), int(settings.degree))
    if kind == POLY and _overflows(kernel, rows):
        raise refuse_extreme(X, chosen.rows)
    return kernel_space(frame, rows, kernel, chosen, settings.cache_bytes, workers)


def linear_space(frame: Frame, rows: Rows, loss: str, workers: Workers) -> Space:
    squared = frame.sparse if loss == "auto" else loss == "squared_hinge"
    return Space(frame, rows, LinearLearner(rows, squared, workers))


def kernel_space(
    frame: Frame, rows: Rows, kernel: Kernel, chosen: Canonical, cache_bytes: int, workers: Workers
) -> Space:
    gram, n_classes = gram_of(kernel, rows), chosen.class_starts.size - 1
    # In small classes of wide rows nearly every row is a support vector, of several functions.
    reused = gram.cost >= _STORE_FROM_COST and suits_scorers(gram.size / n_classes, frame.width)
    if reused and 4 * gram.size**2 <= cache_bytes:
        stored = StoredGram(whole_matrix(gram, workers))
        return Space(frame, rows, KernelLearner(stored, cache_bytes, workers, TAG_LIMIT), (kernel,))
    return Space(frame, rows, KernelLearner(gram, cache_bytes, workers), (kernel,))


def gram_of(kernel: Kernel, rows: Rows) -> Gram:
    return SparseGram(kernel, rows) if isinstance(rows, Csr) else DenseGram(kernel, rows)


def framed(frame: Frame, X: Any, chosen: Array) -> Rows:
    rows = frame.apply(X, chosen)
    values = frames.stored_values(rows)
    if not -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
        raise refuse_extreme(X, chosen)
    return rows


def _gamma(
    gamma: str | float, kind: int, X: Any, chosen: Canonical, sparse: bool, offset: Array
) -> float:
    if gamma != "scale":
        return 1 / X.shape[1] if gamma == "auto" else float(gamma)
    means, variances = frames.moments(X, chosen.rows, chosen.weights, sparse, offset)
    with np.errstate(over="ignore", invalid="ignore"):
        variance = float(variances.mean() + means.var())
    if not np.isfinite(variance):
        raise refuse_extreme(X, chosen.rows)
    # Laplacian distances grow with the spread, not with its square.
    spread = variance**0.5 if kind == LAPLACIAN else variance
    return 1 / (X.shape[1] * spread) if spread > 1e-300 else 1.0


def _overflows(kernel: Kernel, X: Rows) -> bool:
    squares = norms(kernel, X) if isinstance(X, Csr) else np.einsum("ij,ij->i", X, X, dtype=float)
    base = max(1.0, squares.max() + abs(kernel.coef0))
    return bool(max(1, kernel.degree) * np.log(base) > np.log(_LARGEST_KERNEL_VALUE))


def _stored_space(X: Any, rows: Array, settings: KernelSettings, workers: Workers) -> Space:
    K = np.empty((rows.size, rows.size), np.float32)
    kernel = settings.kernel
    columns = X[rows] if callable(kernel) else None
    for part in slices(rows.size, 2e6 / X.shape[0]):
        if callable(kernel):
            values = called(kernel, X[rows[part]], columns, rows[part])
        else:
            values = frames.dense(X[rows[part]])[:, rows]
        if not np.abs(values).max() <= _LARGEST_KERNEL_VALUE:
            raise refuse_extreme(X, rows[part])
        K[part] = values
    frame = Frame(X.shape[1], False, np.zeros(1), np.ones(1))
    return Space(frame, K, KernelLearner(StoredGram(K), settings.cache_bytes, workers))
