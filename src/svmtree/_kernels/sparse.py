"""Kernel values between sparse rows, which are never made dense.

`LANES` rows at a time are spread into a panel with one vector for each feature that any of them
uses. The other rows stream past it, one vector instruction for each stored value. Distances have
to come from norms and overlaps here, so those sums are kept in float64.
"""

import math

import numpy as np

from svmtree._kernels.base import LAPLACIAN, POLY, RBF, Columns, Gram, Kernel
from svmtree._utils.arrays import Array
from svmtree._utils.csr import Csr
from svmtree._utils.jit import compiled, helper
from svmtree._utils.simd import (
    LANES,
    Vector,
    absolute,
    add,
    aligned_empty,
    exp2,
    fma,
    larger,
    load,
    mul,
    narrow,
    splat,
    store,
    sub,
    widen,
)

# In multiply-adds of the dense loop. Here sums are float64, and reads and writes are scattered.
_COST_PER_STORED_VALUE = 4.0
_FIXED_COST = 64.0


def kernel_cost(X: Csr) -> float:
    """Return roughly the multiply-adds behind one kernel value."""
    return _COST_PER_STORED_VALUE * X.values.size / max(1, len(X)) + _FIXED_COST


def norms(kernel: Kernel, X: Csr) -> Array:
    """Return each row's squared norm, or L1 norm for the Laplacian kernel, shape (n_samples,)."""
    out = np.empty(len(X))
    _fill_norms(kernel.kind, X.values, X.offsets, out)
    return out


class SparseColumns(Columns):
    """K(X[i], Z[j]) for sparse rows and every j in `selected`. `Z_norms` comes from `norms`."""

    def __init__(self, kernel: Kernel, X: Csr, Z: Csr, Z_norms: Array, selected: Array) -> None:
        super().__init__(selected.size, kernel_cost(Z))
        self._kernel = tuple(kernel)
        self._X = X
        self._columns = (*Z.arrays, Z_norms, selected)

    def fill(self, rows: Array, out: Array, slots: Array) -> None:
        X = self._X
        longest = int((X.offsets[rows + 1] - X.offsets[rows]).max(initial=0))
        panel = aligned_empty((min(longest * LANES, X.width) + 1) * LANES)
        scratch = (np.zeros(X.width, np.uint32), panel, np.zeros(LANES), np.empty(LANES, "f4"))
        _fill_values(self._kernel, X.arrays, rows, self._columns, scratch, out, slots, self.stride)


class SparseGram(Gram):
    """The kernel matrix of sparse rows, shape (n_samples, n_samples)."""

    def __init__(self, kernel: Kernel, X: Csr) -> None:
        self._kernel = kernel
        self._X = X
        self._norms = norms(kernel, X)
        self.size = len(X)
        self.cost = kernel_cost(X)

    def columns(self, rows: Array) -> Columns:
        return SparseColumns(self._kernel, self._X, self._X, self._norms, rows)


@helper
def _row_norm(kind: int, values: Array) -> float:
    """Return the L1 norm for the Laplacian kernel, and otherwise the squared norm."""
    total = 0.0
    for value in values:
        total += abs(np.float64(value)) if kind == LAPLACIAN else np.float64(value) ** 2
    return total


@compiled
def _fill_norms(kind: int, values: Array, offsets: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = _row_norm(kind, values[offsets[i] : offsets[i + 1]])


@helper
def _spread_rows(X: tuple, rows: Array, place: Array, panel: Array) -> None:
    """Fill the panel, and `place` with each feature's vector in it. Vector 0 is all zeros."""
    values, indices, offsets = X
    zeros = splat(np.float32(0))
    store(panel, 0, zeros)
    used = 0
    for lane in range(rows.size):
        for at in range(offsets[rows[lane]], offsets[rows[lane] + 1]):
            feature = indices[at]
            if place[feature] == 0:
                used += 1
                place[feature] = used
                store(panel, used * LANES, zeros)
            panel[place[feature] * LANES + lane] = values[at]


@helper
def _sum_overlap(kind: int, values: Array, indices: Array, place: Array, panel: Array) -> Vector:
    """Return the sum of two norms less the distance; for `POLY`, twice the dot product."""
    total = splat(0.0)
    for k in range(values.size):
        x = widen(load(panel, place[indices[k]] * LANES))
        z = splat(np.float64(values[k]))
        if kind == LAPLACIAN:
            total = add(total, sub(add(absolute(x), absolute(z)), absolute(sub(x, z))))
        else:
            total = fma(x, add(z, z), total)
    return total


@helper
def _apply_kernel(kernel: tuple, norm_sum: Vector, overlap: Vector) -> Vector:
    """Return float32 kernel values from the sums of norms and the overlaps."""
    kind, gamma, coef0, degree = kernel
    if kind in (RBF, LAPLACIAN):
        distance = larger(sub(norm_sum, overlap), splat(0.0))
        return exp2(narrow(mul(distance, splat(-gamma / math.log(2)))))
    base = fma(overlap, splat(gamma / 2), splat(coef0))
    power = splat(1.0)
    for _ in range(degree):
        power = mul(power, base)
    return narrow(power)


@compiled
def _fill_values(
    kernel: tuple,
    X: tuple,
    rows: Array,
    columns: tuple,
    scratch: tuple,
    out: Array,
    slots: Array,
    stride: int,
) -> None:
    """Write kernel row `rows[k]` to row `slots[k]` of `out`, `LANES` rows at a time."""
    x_values, x_indices, x_offsets = X
    z_values, z_indices, z_offsets, z_norms, selected = columns
    place, panel, x_norms, lanes = scratch
    kind = kernel[0]
    for first in range(0, rows.size, LANES):
        group = rows[first : first + LANES]
        group_slots = slots[first : first + LANES]
        _spread_rows(X, group, place, panel)
        for lane in range(group.size if kind != POLY else 0):  # `POLY` needs no norms.
            row = group[lane]
            x_norms[lane] = _row_norm(kind, x_values[x_offsets[row] : x_offsets[row + 1]])
        for column in range(stride):
            if column < selected.size:  # The padding repeats the last column.
                j = selected[column]
                span = slice(z_offsets[j], z_offsets[j + 1])
                overlap = _sum_overlap(kind, z_values[span], z_indices[span], place, panel)
                norm_sum = add(load(x_norms, 0), splat(z_norms[j]))
                store(lanes, 0, _apply_kernel(kernel, norm_sum, overlap))
            for lane in range(group.size):
                out[group_slots[lane] * stride + column] = lanes[lane]
        for i in group:
            for feature in x_indices[x_offsets[i] : x_offsets[i + 1]]:
                place[feature] = 0
