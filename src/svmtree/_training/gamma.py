"""Guess gamma from the distances between rows, by the median heuristic."""

import numpy as np

from svmtree._kernels.base import LAPLACIAN
from svmtree._utils.csr import Rows, as_matrix


def guess_gamma(kind: int, rows: Rows) -> float:
    """Return a power of two that gives typical pairs of rows a kernel value of about 0.2."""
    a, b = np.random.default_rng(0).integers(0, len(rows), (2, 256))
    gaps = abs(as_matrix(rows[a]) - as_matrix(rows[b])).astype(float)
    distances = (gaps if kind == LAPLACIAN else gaps * gaps).sum(1)
    distances = distances[distances > 1e-20]
    return float(2 ** np.round(np.log2(1.6 / np.median(distances)))) if distances.size else 1.0
