"""Compute every kernel value between dense rows once, at the rate of a matrix product if possible.

The tiles are fixed and each runs on one BLAS thread, so no value depends on the number of threads.
"""

import math

import numpy as np

from svmtree._kernels.base import LAPLACIAN, POLY, Kernel
from svmtree._kernels.dense import fill_values, pack_panels
from svmtree._kernels.stored import FIXED_POINT_ONE
from svmtree._utils.arrays import Array, batch_slices
from svmtree._utils.jit import compiled
from svmtree._utils.simd import (
    LANES,
    add,
    aligned_empty,
    exp2,
    fma,
    load,
    pad_to_lanes,
    smaller,
    splat,
    store,
)
from svmtree._utils.workers import Workers

_TILE_ROWS = 128  # A multiple of `LANES`. More would share out badly, and fewer repack too often.
_TILE_COLUMNS = 1024  # The tile then stays in the second-level cache until it is written out.
_PRODUCT_FROM_WIDTH = 24  # On narrower rows our own loop, which takes the exponential too, wins.
# Of gamma |x|^2. Expanding a distance into products loses about 1e-7 of that from the exponent.
_LARGEST_EXPANDED = 50.0
_MIRROR_BLOCK = 16  # Values in a cache line.


def fill_whole_matrix(kernel: Kernel, X: Array, dtype: type, workers: Workers) -> Array:
    """Return the kernel matrix, shape (n, pad_to_lanes(n)), as float32 or in 16-bit fixed point."""
    n = len(X)
    K = aligned_empty(n * pad_to_lanes(n), dtype).reshape(n, -1)
    K[:, n:] = 0
    squares = np.zeros(pad_to_lanes(n), np.float32)
    squares[:n] = kernel.gamma * np.einsum("ij,ij->i", X, X)
    by_product = (
        kernel.kind not in (LAPLACIAN, POLY)
        and X.shape[1] >= _PRODUCT_FROM_WIDTH
        and squares.max() <= _LARGEST_EXPANDED
    )
    exponents = squares * np.float32(-1 / math.log(2))
    panels = np.empty(0, np.float32) if by_product else pack_panels(X, np.arange(n))
    scale, half = (1.0, 0.0) if dtype == np.float32 else (float(FIXED_POINT_ONE), 0.5)

    def fill_band(rows: slice) -> None:
        """Fill some rows up to the diagonal, and their mirror image."""
        count = rows.stop - rows.start
        flat = aligned_empty(count * _TILE_COLUMNS)
        tile = flat.reshape(count, _TILE_COLUMNS)
        for columns in batch_slices(rows.stop, _TILE_COLUMNS):
            workers.checkpoint()
            width = columns.stop - columns.start
            if by_product:
                np.matmul(X[rows], X[columns].T, out=tile[:, :width])
                tile[:, width : pad_to_lanes(width)] = 0
                factor = np.float32(2 * kernel.gamma / math.log(2))
                _finish_products(flat, exponents[rows], exponents[columns.start :], width, factor)
            else:
                own = panels[columns.start * X.shape[1] :]
                members = np.arange(rows.start, rows.stop)
                slots = np.arange(count)
                fill_values(tuple(kernel), X, members, own, 0, width, flat, slots, _TILE_COLUMNS)
            _write_tile(
                tile, rows.start, columns.start, width, np.float32(scale), np.float32(half), K
            )

    workers.map(fill_band, list(batch_slices(n, _TILE_ROWS))[::-1])
    if kernel.kind != POLY:
        np.fill_diagonal(K, scale)
    return K


@compiled
def _finish_products(
    tile: Array, of_rows: Array, of_columns: Array, width: int, factor: np.float32
) -> None:
    """Turn a flat tile of dot products into RBF values, given the squared norms' exponents."""
    zero = splat(np.float32(0))
    for row in range(of_rows.size):
        own = splat(of_rows[row])
        for column in range(0, width, LANES):
            at = row * _TILE_COLUMNS + column
            exponent = fma(load(tile, at), splat(factor), add(own, load(of_columns, column)))
            store(tile, at, exp2(smaller(exponent, zero)))


@compiled
def _write_tile(
    tile: Array, top: int, left: int, width: int, scale: np.float32, half: np.float32, K: Array
) -> None:
    """Write the part of a tile that lies up to the diagonal, and its transpose."""
    count = len(tile)
    for row in range(count):
        source = tile[row]
        target = K[top + row, left:]
        for column in range(np.uint64(min(width, top + row - left + 1))):
            target[column] = source[column] * scale + half
    for first in range(0, count, _MIRROR_BLOCK):
        last = min(count, first + _MIRROR_BLOCK)
        for column in range(min(width, top + last - left)):
            target = K[left + column, top:]
            for row in range(np.uint64(max(first, left + column - top)), np.uint64(last)):
                target[row] = tile[row, np.uint64(column)] * scale + half
