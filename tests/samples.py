"""Small generated data sets that many tests share."""

import numpy as np
import scipy.sparse as sp

from svmtree._runtime.csr import Csr


def blobs(n_classes=5, per_class=40, width=4, spread=1.0, seed=0):
    """Gaussian classes that overlap a little at the default spread."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_classes).repeat(per_class)
    centres = 1.8 * rng.normal(size=(n_classes, width))
    return centres[y] + spread * rng.normal(size=(y.size, width)), y


def documents(n_classes=6, per_class=30, width=600, seed=0):
    """Sparse rows of unit length, each class with some words of its own."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_classes).repeat(per_class)
    own = y[:, None] * 15 + rng.integers(0, 25, (y.size, 5))
    words = np.hstack([own, rng.integers(0, width, (y.size, 10))])
    X = np.zeros((y.size, width))
    np.add.at(X, (np.arange(y.size)[:, None], words), 1)
    return sp.csr_array(X / np.linalg.norm(X, axis=1, keepdims=True)), y


def working_rows(X):
    """Rows as the inner layers take them."""
    return Csr.from_scipy(X) if sp.issparse(X) else np.ascontiguousarray(X, np.float32)


def as_dense(X):
    return X.toarray() if sp.issparse(X) else X
