"""Find rows that lie far closer together than chance would put them, in about linear time.

The search runs on a *sketch*: the rows' projections on a few random directions. The searches for
order and for change over time use the same sketches.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from svmtree._utils.arrays import Array, Matrix, as_csr, batch_slices, take_evenly, to_dense

_LEAST_ROWS = 64  # Fewer have too few neighbours to show a usual distance.
_PROBES = 200  # Rows that set the radius. Each is measured against all the others.
_NEIGHBOURS = 32  # The neighbour whose distance is the usual one.
_CHANCE = 0.01  # The share of independent rows that may have a neighbour within the radius.
_WORTH_FINDING = 0.05  # Fewer rows with a near copy barely move a figure.
_ROUNDS = 12  # Of sorting. One finds a pair at the very radius about one time in five.
_LARGEST_SHARE = 0.02  # Of the rows. A larger clump is a dense region, and not one row's copies.

_SKETCH_WIDTH = 32  # So many directions keep distances to about an eighth.
_BUCKETS = 8191  # Sparse columns share this many directions, so their number costs nothing.


def find_near_copies(sketch: Array, widest: float) -> Array:
    """Return a number for each sketched row that only its near copies share.

    Those lie at most `widest` times as far away as a usual neighbour.
    """
    n_rows = len(sketch)
    alone = np.arange(n_rows)
    if n_rows < _LEAST_ROWS:
        return alone
    with np.errstate(all="ignore"):
        radius = _choose_radius(sketch, widest)
    if not radius:
        return alone
    rng = np.random.default_rng(0)
    pairs = np.hstack([_find_pairs(sketch, radius, rng) for _ in range(_ROUNDS)])
    clumps = join_pairs(pairs, n_rows)
    too_large = np.bincount(clumps)[clumps] > max(2 * _NEIGHBOURS, _LARGEST_SHARE * n_rows)
    return np.where(too_large, n_rows + alone, clumps)


def join_pairs(pairs: Array, n_rows: int) -> Array:
    """Return each row's connected component, given the pairs that are linked, shape (2, n)."""
    links = sp.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (n_rows, n_rows))
    return connected_components(links, directed=False)[1].astype(np.int64)


def _choose_radius(sketch: Array, widest: float) -> float:
    """Return the distance within which rows are near copies, or 0 if hardly any are.

    Among rows that fill d dimensions, the chance of a neighbour falls with the d-th power of the
    distance. The growth from k neighbours to 2k gives d.
    """
    k = min(_NEIGHBOURS, len(sketch) // 8)
    probes = take_evenly(sketch, _PROBES)
    lengths = np.einsum("ij,ij->i", sketch, sketch)
    found = []
    for part in batch_slices(len(probes), 4e6 / len(sketch)):
        own = probes[part]
        squares = lengths - 2 * own @ sketch.T + np.einsum("ij,ij->i", own, own)[:, None]
        squares.partition(2 * k, 1)
        found.append(np.sort(squares[:, : 2 * k + 1], 1)[:, [1, k, 2 * k]])
    nearest, usual, wider = np.sqrt(np.maximum(np.vstack(found), 0)).T
    dimensions = np.log(2) / np.median(np.log(wider / usual))
    radius = min(widest, (_CHANCE / k) ** (1 / dimensions)) * np.median(usual)
    if np.mean(nearest < radius) >= _WORTH_FINDING:
        return float(radius)
    return 0.0


def _find_pairs(sketch: Array, radius: float, rng: np.random.Generator) -> Array:
    """Sort the rows by the sides of random planes, and return the neighbours within `radius`."""
    n_planes = len(sketch).bit_length()
    heights = sketch @ rng.standard_normal((sketch.shape[1], n_planes + 1), np.float32)
    cells = (heights[:, 1:] > 0) @ (1 << np.arange(n_planes))
    order = np.argsort(cells + np.arctan(heights[:, 0], dtype=float) / 4, kind="stable")
    steps = np.diff(sketch.take(order, 0), axis=0)
    close = np.flatnonzero(np.einsum("ij,ij->i", steps, steps) < radius**2)
    return np.array([order[close], order[close + 1]])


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
