"""Project rows on a few random directions, so that comparing them costs little at any width."""

import numpy as np
import scipy.sparse as sp

from svmtree._utils.arrays import Array, Matrix, as_csr, batch_slices, take_evenly, to_dense

_SKETCH_WIDTH = 32  # So many directions keep distances to about an eighth.
_BUCKETS = 8191  # Sparse columns share this many directions, so their number costs nothing.


def sketch_rows(X: Matrix, rows: Array, features: Array, sparse: bool) -> Array:
    """Return centred projections of the marked `features`. Dense ones are standardised first."""
    project = _sketch_sparse if sparse else _sketch_dense
    with np.errstate(all="ignore"):
        sketch = project(X, rows, features, np.random.default_rng(0))
        return (sketch - np.median(take_evenly(sketch, 1000), 0)).astype(np.float32)


def _sketch_sparse(X: Matrix, rows: Array, features: Array, rng: np.random.Generator) -> Array:
    directions = rng.standard_normal((_BUCKETS, _SKETCH_WIDTH), np.float32)
    parts = []
    for part in batch_slices(rows.size, 2048):
        own = as_csr(X[rows[part]])
        values = (own.data * features[own.indices]).astype(np.float32)
        folded = sp.csr_array(
            (values, own.indices % _BUCKETS, own.indptr), (own.shape[0], _BUCKETS)
        )
        parts.append(folded @ directions)
    return np.vstack(parts)


def _sketch_dense(X: Matrix, rows: Array, features: Array, rng: np.random.Generator) -> Array:
    sample = to_dense(X[take_evenly(rows, 2000)]).astype(float)
    centre = sample.mean(0)
    spreads = sample.std(0)
    scales = np.where(features & (spreads > 0), 1 / spreads, 0.0)
    directions = rng.standard_normal((scales.size, _SKETCH_WIDTH)) * scales[:, None]
    parts = batch_slices(rows.size, 2e6 / scales.size)
    return np.vstack([(to_dense(X[rows[part]]) - centre) @ directions for part in parts])
