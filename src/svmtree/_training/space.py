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
from svmtree._kernels.base import KINDS, LAPLACIAN, POLY, Kernel
from svmtree._kernels.dense import DenseGram
from svmtree._kernels.sparse import SparseGram, norms
from svmtree._kernels.stored import StoredGram
from svmtree._learners.base import Learner
from svmtree._learners.kernel import KernelLearner
from svmtree._learners.linear import LinearLearner
from svmtree._prediction.functions import Expansion, Functions
from svmtree._runtime.arrays import Array, owners, slices
from svmtree._runtime.csr import Csr, Rows
from svmtree._runtime.workers import Workers

_LARGEST_KERNEL_VALUE = 1e30


class KernelSettings(NamedTuple):
    kernel: str | Callable[[Any, Any], Any]
    gamma: str | float = "scale"
    coef0: float = 0.0
    degree: int = 3
    loss: str = "auto"
    cache_bytes: int = 200 << 20


@dataclass(frozen=True)
class Space:
    """`X` holds the canonical rows in the frame or, for a stored kernel, their kernel matrix."""

    frame: Frame
    X: Rows
    learner: Learner
    kernel: Kernel | None = None  # None where functions are linear in `X`.

    def functions(self, weights: Csr, bias: Array) -> Functions:
        """Functions that can be evaluated on rows of `X`."""
        weights = replace(weights, values=weights.values.astype(np.float32))
        sparse = isinstance(self.X, Csr)
        if self.kernel is None:
            return Functions(bias, sparse, weights)
        return Functions(bias, sparse, None, (Expansion(self.kernel, weights),), self.X)

    def frozen(self, weights: Csr, bias: Array, places: Array) -> tuple[Functions, Array]:
        """Functions that hold only what they need, and the rows that are their support vectors.

        `places` ranks each row's class from left to right in the tree.
        """
        if self.learner.linear:
            return self.functions(weights, bias), np.empty(0, np.int64)
        support, weights = _pooled(weights, places)
        functions = self.functions(weights, bias)
        return replace(functions, vectors=self.X[support] if self.kernel else None), support


def _pooled(weights: Csr, places: Array) -> tuple[Array, Csr]:
    """One pool of support vectors, sorted so that each function's own lie close together."""
    first_user = np.full(weights.width, len(weights))
    first_user[weights.indices[::-1]] = owners(weights.starts)[::-1]
    support = (first_user < len(weights)).nonzero()[0]
    support = support if support.size else np.zeros(1, np.int64)  # No array may be empty.
    support = support[np.lexsort((first_user[support], places[support]))]
    position = np.zeros(weights.width, np.uint32)
    position[support] = np.arange(support.size)
    return support, replace(weights, indices=position[weights.indices], width=support.size)


def space_of(X: Any, chosen: Canonical, settings: KernelSettings, workers: Workers) -> Space:
    if callable(settings.kernel) or settings.kernel == "precomputed":
        return _stored_space(X, chosen.rows, settings, workers)
    sparse = frames.is_sparse(X, chosen.rows)
    # The polynomial kernel is the only one that a shift changes.
    offset = np.zeros(1) if settings.kernel == "poly" else frames.centre(X, chosen.rows, sparse)
    if settings.kernel == "linear":
        frame = Frame(X.shape[1], sparse, offset, np.ones(1))
        rows = _framed(frame, X, chosen.rows)
        squared = sparse if settings.loss == "auto" else settings.loss == "squared_hinge"
        return Space(frame, rows, LinearLearner(rows, squared, workers))
    kind = KINDS.index(settings.kernel)
    gamma = _gamma(settings.gamma, kind, X, chosen, sparse, offset)
    # With gamma folded into the rows, features of any magnitude fit float32.
    frame = Frame(X.shape[1], sparse, offset, np.array([gamma ** (1 if kind == LAPLACIAN else 0.5)]))
    rows = _framed(frame, X, chosen.rows)
    kernel = Kernel(kind, 1.0, float(settings.coef0), int(settings.degree))
    if kind == POLY and _overflows(kernel, rows):
        raise refuse_extreme(X, chosen.rows)
    gram = SparseGram(kernel, rows) if isinstance(rows, Csr) else DenseGram(kernel, rows)
    return Space(frame, rows, KernelLearner(gram, settings.cache_bytes, workers), kernel)


def _framed(frame: Frame, X: Any, chosen: Array) -> Rows:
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
