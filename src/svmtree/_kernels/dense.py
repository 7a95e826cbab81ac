"""Kernel values between dense rows.

The columns' rows are packed in panels of `LANES`, feature by feature, so that one vector
instruction advances `LANES` values. Distances are sums of differences, not expanded into dot
products, so float32 loses nothing to cancellation and the matrix is exactly symmetric.
"""

import math

import numpy as np

from svmtree._kernels.base import LAPLACIAN, POLY, RBF, Columns, Gram, Kernel
from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper
from svmtree._utils.simd import (
    LANES,
    Vector,
    absolute,
    add,
    aligned_empty,
    exp2,
    fma,
    load,
    load_splat,
    mul,
    pad_to_lanes,
    splat,
    store,
    sub,
    widen,
)

_PANEL_GROUP_VALUES = 1 << 15  # Panels worked on together fit the second-level cache.
_FIXED_COST = 16.0  # Multiply-adds for a value's exponential or power, whatever the width.


def kernel_cost(X: Array) -> float:
    """Return roughly the multiply-adds behind one kernel value."""
    return X.shape[1] + _FIXED_COST


class DenseColumns(Columns):
    """K(X[i], Z[j]) for dense rows and every j in `selected`."""

    def __init__(self, kernel: Kernel, X: Array, Z: Array, selected: Array) -> None:
        super().__init__(selected.size, kernel_cost(X))
        self._kernel = tuple(kernel)
        self._X = X
        self._panels = pack_panels(Z, selected)

    @property
    def divisible(self) -> bool:
        return True

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        stride = self.stride
        fill_values(self._kernel, self._X, rows, self._panels, 0, stride, out, slots, stride)

    def add_rows(self, rows: Array, coefs: Array, out: Array, part: slice | None = None) -> None:
        if part is None:
            part = slice(0, self.stride)
        _add_values(self._kernel, self._X, rows, coefs, self._panels, part.start, part.stop, out)


class DenseGram(Gram):
    """The kernel matrix of dense rows, shape (n_samples, n_samples)."""

    def __init__(self, kernel: Kernel, X: Array) -> None:
        self._kernel = kernel
        self._X = X
        self.size = len(X)
        self.cost = kernel_cost(X)

    def columns(self, rows: Array) -> Columns:
        return DenseColumns(self._kernel, self._X, self._X, rows)

    def blocks(self, rows: Array, offsets: Array) -> Array:
        sizes = offsets[1:] - offsets[:-1]
        strides = pad_to_lanes(sizes)
        largest = int(strides.max())
        out = aligned_empty(int(sizes @ strides))
        panels = aligned_empty(largest * self._X.shape[1])
        _fill_blocks(tuple(self._kernel), self._X, rows, offsets, panels, np.arange(largest), out)
        return out


def pack_panels(Z: Array, selected: Array) -> Array:
    """Return Z[selected] as a flat buffer of panels, each of shape (n_features, LANES)."""
    panels = aligned_empty(pad_to_lanes(selected.size) * Z.shape[1])
    _fill_panels(Z, selected, panels)
    return panels


@compiled
def _fill_panels(Z: Array, selected: Array, panels: Array) -> None:
    """Transpose Z[selected] into panels, four rows at a time. The padding repeats the last row."""
    width = np.uint64(Z.shape[1])
    lanes = np.uint64(LANES)  # Unsigned indices need no sign check.
    last = selected.size - 1
    for first in range(0, selected.size, LANES):
        for lane in range(0, LANES, 4):
            at = first + lane
            panel = panels[first * Z.shape[1] + lane :]
            a = Z[selected[min(at, last)]]
            b = Z[selected[min(at + 1, last)]]
            c = Z[selected[min(at + 2, last)]]
            d = Z[selected[min(at + 3, last)]]
            for f in range(width):
                four = panel[f * lanes :]
                four[0] = a[f]
                four[1] = b[f]
                four[2] = c[f]
                four[3] = d[f]


@helper
def _apply_kernel(kernel: tuple, total: Vector) -> Vector:
    """Return kernel values from summed distances or, for `POLY`, from dot products."""
    kind, gamma, coef0, degree = kernel
    if kind != POLY:
        return exp2(mul(total, splat(np.float32(-gamma / math.log(2)))))
    base = fma(total, splat(np.float32(gamma)), splat(np.float32(coef0)))
    power = splat(np.float32(1))
    for _ in range(degree):
        power = mul(power, base)
    return power


@helper
def compute_tile(kernel: tuple, X: Array, rows: Array, k: int, panels: Array, column: int) -> tuple:
    """Return four vectors: the kernel values of `rows[k : k + 4]` against one panel.

    The last row stands in for those past the end.
    """
    width = X.shape[1]
    last = rows.size - 1
    a = rows[k] * width
    b = rows[min(k + 1, last)] * width
    c = rows[min(k + 2, last)] * width
    d = rows[min(k + 3, last)] * width
    sa = sb = sc = sd = splat(np.float32(0))
    start = column * width
    if kernel[0] == RBF:
        for f in range(width):
            z = load(panels, start + f * LANES)
            da = sub(z, load_splat(X, a + f))
            db = sub(z, load_splat(X, b + f))
            dc = sub(z, load_splat(X, c + f))
            dd = sub(z, load_splat(X, d + f))
            sa = fma(da, da, sa)
            sb = fma(db, db, sb)
            sc = fma(dc, dc, sc)
            sd = fma(dd, dd, sd)
    elif kernel[0] == LAPLACIAN:
        for f in range(width):
            z = load(panels, start + f * LANES)
            sa = add(absolute(sub(z, load_splat(X, a + f))), sa)
            sb = add(absolute(sub(z, load_splat(X, b + f))), sb)
            sc = add(absolute(sub(z, load_splat(X, c + f))), sc)
            sd = add(absolute(sub(z, load_splat(X, d + f))), sd)
    else:
        for f in range(width):
            z = load(panels, start + f * LANES)
            sa = fma(z, load_splat(X, a + f), sa)
            sb = fma(z, load_splat(X, b + f), sb)
            sc = fma(z, load_splat(X, c + f), sc)
            sd = fma(z, load_splat(X, d + f), sd)
    return (
        _apply_kernel(kernel, sa),
        _apply_kernel(kernel, sb),
        _apply_kernel(kernel, sc),
        _apply_kernel(kernel, sd),
    )


@compiled
def fill_values(
    kernel: tuple,
    X: Array,
    rows: Array,
    panels: Array,
    first: int,
    last: int,
    out: Array,
    slots: Array,
    stride: int,
) -> None:
    """Write columns `first` (a multiple of `LANES`) to `last` of each row to its slot in `out`."""
    group = max(1, _PANEL_GROUP_VALUES // (X.shape[1] * LANES)) * LANES
    end = rows.size - 1
    for group_start in range(first, last, group):
        for k in range(0, rows.size, 4):
            for column in range(group_start, min(group_start + group, last), LANES):
                a, b, c, d = compute_tile(kernel, X, rows, k, panels, column)
                store(out, slots[k] * stride + column, a)
                store(out, slots[min(k + 1, end)] * stride + column, b)
                store(out, slots[min(k + 2, end)] * stride + column, c)
                store(out, slots[min(k + 3, end)] * stride + column, d)


@compiled
def _add_values(
    kernel: tuple,
    X: Array,
    rows: Array,
    coefs: Array,
    panels: Array,
    first: int,
    last: int,
    out: Array,
) -> None:
    """Add columns `first` to `last` of `coefs @ K[rows]` to `out`, without storing K."""
    for column in range(first, last, LANES):
        total = load(out, column)
        for k in range(0, rows.size, 4):
            a, b, c, d = compute_tile(kernel, X, rows, k, panels, column)
            total = fma(widen(a), load_splat(coefs, k), total)
            if k + 1 < rows.size:
                total = fma(widen(b), load_splat(coefs, k + 1), total)
            if k + 2 < rows.size:
                total = fma(widen(c), load_splat(coefs, k + 2), total)
            if k + 3 < rows.size:
                total = fma(widen(d), load_splat(coefs, k + 3), total)
        store(out, column, total)


@compiled
def _fill_blocks(
    kernel: tuple, X: Array, rows: Array, offsets: Array, panels: Array, slots: Array, out: Array
) -> None:
    """Write the square kernel matrix of each segment of `rows` to `out`, one after another."""
    offset = np.int64(0)
    for k in range(offsets.size - 1):
        members = rows[offsets[k] : offsets[k + 1]]
        stride = -(-members.size // LANES) * LANES
        _fill_panels(X, members, panels)
        # A literal 0 would make Numba compile the function a second time.
        fill_values(kernel, X, members, panels, 0 * stride, stride, out[offset:], slots, stride)
        offset += members.size * stride
