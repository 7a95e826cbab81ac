"""Rank splits by the objective that they would have under squared loss.

That objective is a quadratic form in the units' signs s, 1 - (mass.s)^2 - |U's|^2, and one ridge
regression gives U for all splits at once. Local steps hardly move a split, so this global view is
what finds the good ones.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from svmtree._solvers.learner import Sketch
from svmtree._training.splits.node import NodeSample, evenness
from svmtree._utils.arrays import Array, cholesky

_ENUMERATE_UP_TO = 12  # Units. They have 2,047 splits, and each further unit doubles that.
_DIRECTIONS = 4  # Leading eigenvectors, each of which gives two starts.
_STARTS_PER_FINALIST = 4  # Several, because many starts end in the same optimum.
_MOST_FLIPS = 200  # A work limit. The search ends sooner once no flip helps.


class QuadraticForm(NamedTuple):
    """The squared-loss objective as a function of the split. `U` has a row for each unit."""

    mass: Array  # Each unit's share of the weight.
    U: Array
    lean: float = 0.0  # How strongly even splits are preferred, beyond what `value` does anyway.

    def evaluate_splits(self, splits: Array) -> Array:
        """Return the objective of each of `splits`, which has shape (n_splits, n_units)."""
        return self.value(splits @ self.mass, np.square(splits @ self.U).sum(1))

    def value(self, mean_signs: Array, explained: Array) -> Array:
        """Return the objective, relative to what a constant function would get."""
        constant = evenness(mean_signs)
        return (1 - explained / constant) / constant**self.lean


def unit_sums(sample: NodeSample, values: Array) -> Array:
    """Return the rows of `values` summed by unit, shape (n_units, n_columns)."""
    order = sample.units.argsort(kind="stable")
    firsts = sample.units[order].searchsorted(np.arange(sample.units.max() + 1))
    return np.add.reduceat(values[order], firsts)


def whiten(vectors: Array, metric: Array) -> Array:
    """Return vectors whose dot products are those of `vectors` under the inverse of `metric`."""
    return dtrsm(1.0, cholesky(metric, 1e-8), vectors, side=1)


def fit_quadratic_form(sample: NodeSample, sketch: Sketch) -> QuadraticForm:
    """Return the objective of all splits, from one ridge regression on the sketch's features."""
    total = sample.costs.sum()
    shares = sample.costs / total
    roots = np.sqrt(shares)[:, None]
    scaled = (sketch.features - shares @ sketch.features) * roots
    normal = scaled.T @ scaled + sketch.metric / (2 * total)
    sums = unit_sums(sample, scaled * roots)
    return QuadraticForm(np.bincount(sample.units, shares), whiten(sums, normal), sketch.lean)


@functools.cache
def all_splits(n_units: int) -> Array:
    """Return every split that has unit 0 on the left, shape (2^(n_units - 1) - 1, n_units)."""
    codes = np.arange(1, 1 << (n_units - 1)) << 1
    return 1.0 - 2.0 * (codes[:, None] >> np.arange(n_units) & 1)


def best_splits(form: QuadraticForm, count: int) -> Array:
    """Return up to `count` splits with a low objective, the best first.

    The splits of a few units are enumerated, and those of more are found by local search.
    """
    if form.mass.size <= _ENUMERATE_UP_TO:
        splits = all_splits(form.mass.size)
    else:
        starts = _spectral_starts(form)
        if count > 1:
            starts = np.vstack([starts, _scattered_starts(form, _STARTS_PER_FINALIST * count)])
        splits = _flip_to_optima(form, starts)
        if count > 1:
            splits = np.unique(splits * splits[:, :1], axis=0)
    # Where nothing tells the splits apart, an even one keeps the tree shallow.
    values = form.evaluate_splits(splits) + 1e-9 * np.abs(splits @ form.mass)
    return splits[values.argsort(kind="stable")[:count]]


def _spectral_starts(form: QuadraticForm) -> Array:
    """Return cuts across the directions that are easiest to predict: at zero, and into halves."""
    V = form.U / np.sqrt(form.mass)[:, None]
    if len(V) <= V.shape[1]:
        directions = np.linalg.eigh(V @ V.T)[1][:, -_DIRECTIONS:]
    else:
        directions = V @ np.linalg.eigh(V.T @ V)[1][:, -_DIRECTIONS:]
    ranks = (directions.T / np.sqrt(form.mass)).argsort(1, kind="stable").argsort(1)
    negatives = np.clip((directions < 0).sum(0), 1, len(V) - 1)
    cuts = np.concatenate([negatives, np.full(len(ranks), len(V) // 2)])
    return np.where(np.vstack([ranks, ranks]) < cuts[:, None], -1.0, 1.0)


def _scattered_starts(form: QuadraticForm, count: int) -> Array:
    """Return cuts through the units' means in `count` random directions."""
    rng = np.random.default_rng(0)
    size = form.mass.size
    along = rng.normal(size=(count, form.U.shape[1])) @ form.U.T / form.mass
    cuts = rng.integers(size // 5, size - size // 5, (count, 1))
    return np.where(along.argsort(1).argsort(1) < cuts, -1.0, 1.0)


def _evaluate_flips(form: QuadraticForm, splits: Array) -> Array:
    """Return the objective of each split after each single unit has changed sides."""
    sums = splits @ form.U
    explained = np.square(form.U).sum(1) - splits * (sums @ form.U.T)
    explained = 4 * explained + np.square(sums).sum(1, keepdims=True)
    values = form.value((splits @ form.mass)[:, None] - 2 * splits * form.mass, explained)
    values[np.abs(splits.sum(1, keepdims=True) - 2 * splits) == form.mass.size] = np.inf
    return values


def _flip_to_optima(form: QuadraticForm, splits: Array) -> Array:
    """Return `splits`, each improved in place by its best single flip until none helps."""
    current = form.evaluate_splits(splits)
    moving = np.arange(len(splits))
    for _ in range(_MOST_FLIPS):
        after = _evaluate_flips(form, splits[moving])
        lowest = after.min(1)
        gains = lowest < current[moving] - 1e-9
        if not gains.any():
            break
        moving = moving[gains]
        splits[moving, after.argmin(1)[gains]] *= -1
        current[moving] = lowest[gains]
    return splits
