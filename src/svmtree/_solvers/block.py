"""Sequential minimal optimisation on a kernel block that is held whole.

Each step moves the pair of coefficients chosen by the second-order rule of Fan, Chen and Lin
(JMLR 2005). The residual r = t - Kb is the dual's gradient. The optimum is reached when no
coefficient that can rise has a larger residual than one that can fall; the *gap* is the largest
such excess, which is also what LIBSVM compares with `tol`.
"""

import numpy as np

from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper
from svmtree._utils.simd import (
    LANES,
    add,
    aligned_empty,
    div,
    fma,
    larger,
    largest,
    load,
    pad_to_lanes,
    smaller,
    splat,
    store,
    sub,
    tag,
    tag_of_largest,
    widen,
)

# Added to a key to bar a coefficient from being chosen, or to admit it. Admitting adds a trace,
# since a tagged zero would be subnormal, and some processes treat those as plain zero.
_BARRED = np.float32(-1e37)
_ADMITTED = np.float32(1e-37)
# Equal rows have no curvature. These keep a pair's gain finite in float32, so it can be tagged.
_LEAST_CURVATURE = np.float32(1e-12)
_LARGEST_GAIN = np.float32(1e36)
AIM_SHARE = 0.9  # Of `tol`. Aiming a little past it allows for the drift of float32 residuals.


def allocate_scratch(size: int) -> Array:
    """Return working memory for blocks of up to `size` rows, which may not exceed `TAG_LIMIT`."""
    return aligned_empty(4 * pad_to_lanes(size)).reshape(4, -1)


@compiled
def gap_and_bias(residual: Array, coef: Array, lower: Array, upper: Array) -> tuple[float, float]:
    """Return the optimality gap and the bias.

    The bias is the mean residual of the free coefficients, or else the middle of its range.
    """
    top = -np.inf
    bottom = np.inf
    free_sum = 0.0
    n_free = 0
    for i in range(coef.size):
        rises = coef[i] < upper[i]
        falls = coef[i] > lower[i]
        top = max(top, residual[i] if rises else -np.inf)
        bottom = min(bottom, residual[i] if falls else np.inf)
        free_sum += residual[i] if rises & falls else 0.0
        n_free += rises & falls
    if top == -np.inf or bottom == np.inf:
        # No pair can move, and the bias's range is open at one end or both.
        return 0.0, top if top > -np.inf else bottom if bottom < np.inf else 0.0
    gap = max(0.0, top - bottom)
    bias = free_sum / n_free if n_free else (top + bottom) / 2
    return gap, bias


@helper
def _apply_step(
    K: Array, stride: int, i: int, j: int, step: float, level: float, scratch: Array
) -> int:
    """Update the residuals for a step from j to i, and return the best coefficient to raise."""
    residual = scratch[0]
    can_rise = scratch[1]
    factor = splat(np.float32(step))
    near_top = splat(np.float32(level))
    best = splat(_BARRED)
    for at in range(0, stride, LANES):
        change = sub(load(K, j * stride + at), load(K, i * stride + at))
        r = fma(factor, change, load(residual, at))
        store(residual, at, r)
        # A tag costs 11 bits, so keys are taken relative to the level that they must resolve.
        best = larger(tag(add(sub(r, near_top), load(can_rise, at)), at), best)
    return tag_of_largest(best)


@helper
def _select_partner(K: Array, stride: int, i: int, scratch: Array) -> tuple[int, float]:
    """Return the coefficient whose fall against i's rise gains most, and the gap."""
    residual = scratch[0]
    can_fall = scratch[2]
    diagonal = scratch[3]
    top = splat(residual[i])
    own = splat(diagonal[i])
    best = gap = zero = splat(np.float32(0))
    for at in range(0, stride, LANES):
        excess = larger(add(sub(top, load(residual, at)), load(can_fall, at)), zero)
        curvature = fma(load(K, i * stride + at), splat(np.float32(-2)), load(diagonal, at))
        curvature = larger(add(curvature, own), splat(_LEAST_CURVATURE))
        gain = fma(excess, div(excess, curvature), splat(_ADMITTED))
        best = larger(tag(smaller(gain, splat(_LARGEST_GAIN)), at), best)
        gap = larger(excess, gap)
    return tag_of_largest(best), largest(gap)


@helper
def _mark_movable(i: int, coef: Array, lower: Array, upper: Array, scratch: Array) -> None:
    """Record whether coefficient i can rise, and whether it can fall."""
    scratch[1, i] = _ADMITTED if coef[i] < upper[i] else _BARRED
    scratch[2, i] = _ADMITTED if coef[i] > lower[i] else _BARRED


@compiled
def improve(
    K: Array,
    residual: Array,
    coef: Array,
    lower: Array,
    upper: Array,
    bias: float,
    tol: float,
    max_steps: int,
    scratch: Array,
) -> int:
    """Move `coef` until the gap is below `tol`, and return the steps taken.

    This works on a float32 copy of `residual` less `bias`; the caller updates the original.
    """
    size = coef.size
    stride = -(-size // LANES) * LANES
    r = scratch[0]
    can_rise = scratch[1]
    can_fall = scratch[2]
    diagonal = scratch[3]
    for k in range(size):
        r[k] = residual[k] - bias
        diagonal[k] = K[k * stride + k]
        _mark_movable(k, coef, lower, upper, scratch)
    for k in range(size, stride):
        r[k] = 0
        diagonal[k] = 0
        can_rise[k] = _BARRED
        can_fall[k] = _BARRED
    i = j = 0 * size  # A literal would make Numba compile the helpers twice.
    step = level = 0.0
    for steps in range(max_steps):
        i = _apply_step(K, stride, i, j, step, level, scratch)
        j, gap = _select_partner(K, stride, i, scratch)
        if gap <= tol or can_rise[i] < 0 or can_fall[j] < 0 or not r[i] > r[j]:
            return steps
        level = np.float64(r[i])
        curvature = np.float64(diagonal[i]) + diagonal[j] - 2.0 * K[i * stride + j]
        room_i = upper[i] - coef[i]
        room_j = coef[j] - lower[j]
        step = min((level - r[j]) / max(curvature, 1e-12), min(room_i, room_j))
        coef[i] = upper[i] if step == room_i else coef[i] + step
        coef[j] = lower[j] if step == room_j else coef[j] - step
        _mark_movable(i, coef, lower, upper, scratch)
        _mark_movable(j, coef, lower, upper, scratch)
    return max_steps


@helper
def _recompute_residual(K: Array, targets: Array, coef: Array, residual: Array) -> None:
    """Set the padded `residual` to targets - K @ coef, in float64."""
    stride = -(-coef.size // LANES) * LANES
    for k in range(stride):
        residual[k] = targets[k] if k < coef.size else 0.0
    for k in range(coef.size):
        if coef[k] != 0:
            factor = splat(-coef[k])
            for at in range(0, stride, LANES):
                row = widen(load(K, k * stride + at))
                store(residual, at, fma(row, factor, load(residual, at)))


@compiled
def solve_blocks(
    blocks: Array,
    offsets: Array,
    targets: Array,
    lower: Array,
    upper: Array,
    tol: float,
    steps_per_row: int,
    coef: Array,
    margins: Array,
    report: Array,
    residual: Array,
    scratch: Array,
) -> None:
    """Solve a run of small problems, starting from a feasible `coef`.

    Problem k has the entries `offsets[k] : offsets[k + 1]` of the flat arrays, and its kernel
    matrix in `blocks`, as from `Gram.blocks`. `report`, shape (n_problems, 3), gets each problem's
    gap, bias and steps.
    """
    offset = np.int64(0)
    for k in range(offsets.size - 1):
        span = slice(offsets[k], offsets[k + 1])
        K = blocks[offset:]
        b = coef[span]
        low = lower[span]
        high = upper[span]
        steps_left = steps_per_row * b.size
        report[k, 2] = 0
        while True:
            _recompute_residual(K, targets[span], b, residual)
            gap, bias = gap_and_bias(residual, b, low, high)
            if gap <= tol or steps_left <= 0:
                break
            steps = improve(K, residual, b, low, high, bias, AIM_SHARE * tol, steps_left, scratch)
            report[k, 2] += steps
            # A round costs at least an eighth of the budget, so the loop ends even without steps.
            steps_left -= max(steps, steps_per_row * b.size // 8)
        report[k, 0] = gap
        report[k, 1] = bias
        for i in range(b.size):
            margins[offsets[k] + i] = targets[offsets[k] + i] - residual[i] + bias
        offset += b.size * (-(-b.size // LANES) * LANES)
