"""Solve a run of small linear problems in one compiled call.

A sparse problem's rows are first copied with their features renumbered, so that its work and its
memory follow its own size, and not the width of the data.
"""

from collections.abc import Sequence

import numpy as np

from svmtree._solvers import small_newton
from svmtree._solvers.coordinate import BIAS_FEATURE_SHARE, count_passes, run_round, start_rounds
from svmtree._solvers.design import Design
from svmtree._solvers.learner import BinarySolutions, Problems, Stage
from svmtree._solvers.small_newton import solve_newton
from svmtree._utils.arrays import Array
from svmtree._utils.csr import Csr
from svmtree._utils.jit import compiled, helper

_UNSLICED = 1 << 40  # Visits in one round. A batch is never interrupted, so needs no limit.


def count_values(design: Design, problems: Problems) -> Array:
    """Return the number of stored values in each problem's rows, shape (n_problems,)."""
    lengths = np.diff(design.arrays[2])
    return np.add.reduceat(lengths[problems.rows], problems.offsets[:-1])


def weight_type(least: float) -> type:
    """Return the type to keep weights in. Pruned ones are many, and go only into a model."""
    return np.float32 if least else np.float64


def solve_batch(
    design: Design,
    problems: Problems,
    stages: Sequence[Stage],
    squared: bool,
    newton: bool,
    least: float,
) -> list[BinarySolutions]:
    """Return each stage's solutions, without the weights that are no larger than `least`.

    The method is `newton`'s, or else coordinate descent.
    """
    sizes = count_values(design, problems)
    longest = int(problems.sizes.max())
    count = len(stages)
    if design.arrays[1].size:
        widths = np.minimum(sizes, design.width)
    else:
        widths = np.full(1, design.width).repeat(sizes.size)
    most = int(sizes.max())
    widest = int(widths.max())
    copy = np.empty(most, np.float32), np.empty(most, np.uint32), np.zeros(longest + 1, np.int64)
    numbering = (
        np.zeros(design.width, np.uint32),
        np.arange(widest, dtype=np.uint32),
        np.arange(longest),
    )
    scratch = (
        np.empty((5, longest)),  # Both bounds, norms, coefficients and residuals.
        np.empty(longest, np.int64),  # The active rows.
        np.empty(widest),  # w.
        np.empty((2, 2)),  # The bias and the coefficients' sum; then the rounds' progress.
        np.empty(1, np.uint64),  # The shuffle's seed.
    )
    values = np.empty((count, widths.sum()))
    features = np.empty((count, widths.sum()), np.uint32)
    offsets = np.zeros((count, sizes.size + 1), np.int64)
    margins = np.empty((count, problems.rows.size))
    facts = np.empty((count, 4, sizes.size))  # Bias, gap, |w|^2 and steps.
    costs = np.array([stage.costs[problems.rows] for stage in stages])
    given = (
        problems.rows,
        problems.signs,
        problems.offsets,
        costs,
        np.array([float(s.tol) for s in stages]),
    )
    newton_scratch = None
    bias_share = None
    if newton:
        newton_scratch = small_newton.allocate_scratch(longest, widest)
    else:
        bias_share = BIAS_FEATURE_SHARE
    data = (design.arrays, design.squared_norms, squared)
    out = (values, features, offsets, margins, facts, least)
    _solve_all(data, given, newton_scratch, bias_share, (copy, numbering), scratch, out)
    solutions = []
    for stage in range(count):
        stored = slice(offsets[stage, -1])
        kept: Array = values[stage, stored].astype(weight_type(least))
        weights = Csr(kept, features[stage, stored].copy(), offsets[stage], design.width)
        bias, gaps, norms, steps = facts[stage]
        solutions.append(
            BinarySolutions(weights, bias, margins[stage], gaps, norms, int(steps.max()))
        )
    return solutions


@helper
def _renumber(X: tuple, rows: Array, copy: tuple, numbers: Array, used: Array) -> int:
    """Copy some sparse rows, list the features that they use in `used`, and return how many."""
    values, indices, offsets = X
    width = count = 0
    for i in range(rows.size):
        for at in range(offsets[rows[i]], offsets[rows[i] + 1]):
            if not numbers[indices[at]]:
                used[width] = indices[at]
                width += 1
                numbers[indices[at]] = width
            copy[0][count] = values[at]
            copy[1][count] = numbers[indices[at]] - 1
            count += 1
        copy[2][i + 1] = count
    for feature in used[:width]:
        numbers[feature] = 0
    return width


@helper
def _write_solution(
    out: tuple, stage: int, k: int, first: int, signs: Array, state: tuple, used: Array
) -> None:
    values, features, offsets, margins, facts, least = out
    w, _, residual, bias, _ = state
    count = offsets[stage, k]
    squared_norm = 0.0
    for a in range(w.size):
        squared_norm += w[a] * w[a]
        if not abs(w[a]) <= least:
            values[stage, count] = w[a]
            features[stage, count] = used[a]
            count += 1
    offsets[stage, k + 1] = count
    facts[stage, 0, k] = bias[0]
    facts[stage, 2, k] = squared_norm
    for i in range(signs.size):
        margins[stage, first + i] = signs[i] - residual[i]


@compiled
def _solve_all(
    data: tuple,
    given: tuple,
    newton: tuple | None,
    bias_share: float | None,
    renumbering: tuple,
    scratch: tuple,
    out: tuple,
) -> None:
    """Of `newton` and `bias_share`, one is None, and Numba compiles only the other's method."""
    whole, all_norms, squared = data
    all_rows, all_signs, offsets, costs, tols = given
    copy, (numbers, used, places) = renumbering
    by_row, active, weights, pairs, seed = scratch
    for k in range(offsets.size - 1):
        first = offsets[k]
        n = offsets[k + 1] - offsets[k]
        X = whole
        rows = all_rows[first : first + n]
        signs = all_signs[first : first + n]
        width = weights.size
        lower = by_row[0][:n]
        upper = by_row[1][:n]
        norms = by_row[2][:n]
        coef = by_row[3][:n]
        residual = by_row[4][:n]
        mean_norm = 0.0
        for i in range(n):
            norms[i] = all_norms[rows[i]]
            coef[i] = 0.0
            residual[i] = signs[i]
            mean_norm += norms[i] / n
        if whole[1].size:
            width = _renumber(whole, rows, copy, numbers, used)
            X = copy
            rows = places[:n]
        for a in range(width):
            weights[a] = 0
        pairs[0, 0] = 0
        pairs[0, 1] = 0
        seed[0] = 1
        problem = (rows, signs, lower, upper, norms)
        state = (weights[:width], coef, residual, pairs[0], seed)
        for stage in range(tols.size):
            positive = negative = False
            for i in range(n):
                cost = signs[i] * costs[stage, first + i]
                lower[i] = min(cost, 0.0)
                upper[i] = max(cost, 0.0)
                positive = positive or cost > 0
                negative = negative or cost < 0
            gap = np.inf
            steps = 0
            if not (positive and negative):  # The objective is zero, and no relative gap exists.
                pairs[0, 0] = 1.0 * positive - negative
                gap = 0.0
                for i in range(n):
                    residual[i] = signs[i] - pairs[0, 0]
            if newton is not None and gap:
                gap, steps = solve_newton(X, problem, state, active, squared, tols[stage], newton)
            if bias_share is not None:
                settings = (squared, bias_share * mean_norm if mean_norm else 1.0, _UNSLICED)
                start_rounds(pairs[1], n, squared, tols[stage])
                while pairs[1, 0] > 0 and gap > tols[stage]:
                    gap = run_round(X, problem, state, active, settings, pairs[1])
                steps = count_passes(pairs[1], n)
            out[4][stage, 1, k] = gap
            out[4][stage, 3, k] = steps
            _write_solution(out, stage, k, first, signs, state, used)
