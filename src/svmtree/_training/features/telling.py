"""Find the exact values, combinations and crosses that tell more than each column does by itself.

A rough additive fit leaves a residual for each row. A grouping of the rows is worth a column of
its own if the other rows of a group predict a row's residual.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, TypeVar, cast

import numpy as np

from svmtree._features.crosses import Crosses
from svmtree._utils.arrays import Array, take_evenly
from svmtree._utils.jit import compiled

_SLOT_BITS = 17  # Groups are hashed into so many bits, and a few collisions do no harm.
_BANDS = 32  # Of a number, between its quantiles.
_FEW_VALUES = 24  # A number with no more is its own bands.
_SHRINKAGE = 2.0  # Rows of residual zero that each group is credited with.
_LEAST_GAIN = 0.004  # Of the residuals' square.
_SIGNIFICANT = 6.0  # Standard errors. So many, because hundreds of groupings are tried.
_MOST_VALUES = 6  # Tables of scores, beside those of wide categories.
_MOST_PARTS = 4  # Of one combination.
_ANCHORS = 4  # The columns of many values that others are combined with.
_MOST_PARTNERS = 40
_WEIGHTIEST = 6  # Columns, among which pairs are tried.
_LEAST_PAIR_VALUES = 100  # Trees find a pair of fewer combinations by themselves.
_MOST_CROSSES = 4
_LEAST_CROSS_GAIN = 0.012
_CROSSED_ROWS = 6000
_MOST_SLOPED = 16  # Numbers whose effect may differ by a value.
_MOST_SLOPES = 3

Option = TypeVar("Option")


class Part(NamedTuple):
    """One column, as the search sees it. The arrays have an entry for each sampled row."""

    keys: Array  # Equal for equal values.
    numbers: Array | None  # Its values, if it is a number.
    is_scored: bool  # Whether it gets scores anyway, as a wide category does.


class Residuals:
    """What the columns' separate effects leave unexplained of some `targets`, shape (n_rows, k)."""

    def __init__(self, targets: Array, parts: list[Part]) -> None:
        self._left = np.ascontiguousarray(targets - targets.mean(0), np.float32)
        self._sums = np.zeros((1 << _SLOT_BITS, targets.shape[1] + 1), np.float32)
        self._means = np.empty_like(self._left)
        self.parts = parts
        self.sizes = [np.unique(part.keys).size for part in parts]
        self.weights = np.zeros(len(parts))
        coarse = {
            k: part.keys
            if part.numbers is None or self.sizes[k] <= _FEW_VALUES
            else _band(part.numbers)
            for k, part in enumerate(parts)
            if part.numbers is not None or part.is_scored or self.sizes[k] <= _FEW_VALUES
        }
        for k, keys in coarse.items():
            self.weights[k] = self.measure(keys)
        for k in sorted(coarse, key=lambda k: -self.weights[k]):
            self.remove(coarse[k])

    def measure(self, keys: Array, rows: slice = slice(None)) -> float:
        """Return the share of the residuals' square that the groups explain, or 0 if by chance."""
        left = self._left[rows]
        product, square, noise, total = _compare_groups(keys, left, self._sums, self._means)
        is_clear = product > _SIGNIFICANT * np.sqrt(2 * noise)
        return product**2 / (square * total) if is_clear else 0.0

    def remove(self, keys: Array) -> None:
        product, square, _, _ = _compare_groups(keys, self._left, self._sums, self._means)
        if product > 0:
            self._left -= np.float32(min(product / square, 1.5)) * self._means

    def choose_values(self) -> list[tuple[int, ...]]:
        """Return the columns and combinations whose exact values deserve scores, best first."""
        n_rows = len(self._left)
        many = [k for k, size in enumerate(self.sizes) if _FEW_VALUES < size < 0.9 * n_rows]
        alone = {k: self.measure(self.parts[k].keys) for k in many if not self.parts[k].is_scored}
        for k, gain in alone.items():
            self.weights[k] = gain
        anchors = sorted((k for k in many if self.weights[k]), key=lambda k: -self.weights[k])
        options: list[tuple[int, ...]] = [(k,) for k in alone if alone[k] > _LEAST_GAIN]
        options += [pair for k in anchors[:_ANCHORS] for pair in self._extend((k,))]
        options += self._pair_categories()
        gains = {own: self._measure_parts(own) for own in dict.fromkeys(options)}
        chosen: list[tuple[int, ...]] = []
        while len(chosen) < _MOST_VALUES and max(gains.values(), default=0) > _LEAST_GAIN:
            best = max(gains, key=gains.__getitem__)
            chosen.append(best)
            self.remove(self._join(best))
            runners_up = sorted(gains, key=lambda own: -gains[own])[:12]
            options = [*runners_up, *self._extend(best)]
            gains = {own: self._measure_parts(own) for own in options if own not in chosen}
        return chosen

    def choose_slopes(self, coded: list[int]) -> list[tuple[int, int]]:
        """Return pairs of a `coded` column and a number whose effect differs by that one's value.

        A value's class shares do not say which value it is, so no tree could learn that from them.
        """
        numbers = [k for k, part in enumerate(self.parts) if part.numbers is not None]
        numbers = sorted(numbers, key=lambda k: -self.weights[k])[:_MOST_SLOPED]
        coded = sorted(coded, key=lambda k: -self.weights[k])[:_WEIGHTIEST]
        halves = {k: mark_upper_half(cast(Array, self.parts[k].numbers)) for k in numbers if coded}
        options = {
            (own, k): self.parts[own].keys + halves[k]
            for own, k in itertools.product(coded, numbers)
            if own != k
        }
        return self._choose_greedily(options, _MOST_SLOPES)

    def choose_crosses(self, scales: Array, shifts: Array) -> Crosses | None:
        """Return the crosses that are worth a column. Their `pairs` are places among the parts."""
        numbers = [
            k
            for k, p in enumerate(self.parts)
            if p.numbers is not None and self.sizes[k] > _FEW_VALUES
        ]
        weightiest = sorted(numbers, key=lambda k: -self.weights[k])[:_WEIGHTIEST]
        if len(weightiest) < 2:
            return None
        X = np.column_stack([self.parts[k].numbers for k in weightiest])  # type: ignore[misc]
        pairs = np.array(list(itertools.combinations(range(len(weightiest)), 2))).repeat(3, 0)
        kinds = np.arange(len(pairs)) % 3
        places = np.array(weightiest)[pairs]
        step = max(1, len(X) // _CROSSED_ROWS)
        self._left = np.ascontiguousarray(self._left[::step])
        self._means = np.empty_like(self._left)
        crossed = Crosses(0, kinds, pairs, scales[places], shifts[places]).cross(X[::step])
        chosen = self._choose_greedily(dict(enumerate(map(_band, crossed.T))), _MOST_CROSSES)
        own = places[chosen]
        return Crosses(0, kinds[chosen], own, scales[own], shifts[own]) if chosen else None

    def _choose_greedily(self, options: dict[Option, Array], most: int) -> list[Option]:
        """Return the groupings that explain most, each of what the earlier ones have left."""
        chosen: list[Option] = []
        while len(chosen) < most:
            gains = {k: self.measure(keys) for k, keys in options.items()}
            options = {k: options[k] for k, gain in gains.items() if gain > _LEAST_CROSS_GAIN}
            if not options:
                break
            chosen.append(max(options, key=gains.__getitem__))
            self.remove(options.pop(chosen[-1]))
        return chosen

    def _extend(self, combination: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        is_short = len(combination) < _MOST_PARTS
        repeating = [k for k, size in enumerate(self.sizes) if 1 < size < len(self._left) / 2]
        for k in sorted(repeating, key=lambda k: -self.weights[k])[: _MOST_PARTNERS * is_short]:
            if k not in combination:
                yield tuple(sorted((*combination, k)))

    def _pair_categories(self) -> list[tuple[int, ...]]:
        categories = [k for k, part in enumerate(self.parts) if part.numbers is None]
        weightiest = sorted(sorted(categories, key=lambda k: -self.weights[k])[:_WEIGHTIEST])
        pairs = itertools.combinations(weightiest, 2)
        return [(a, b) for a, b in pairs if self.sizes[a] * self.sizes[b] >= _LEAST_PAIR_VALUES]

    def _measure_parts(self, combination: tuple[int, ...]) -> float:
        return self.measure(self._join(combination))

    def _join(self, combination: tuple[int, ...]) -> Array:
        return np.add.reduce([self.parts[k].keys for k in combination])


def mark_upper_half(values: Array) -> Array:
    """Mark the values above the median or, if that is the highest, those at it."""
    middle = np.median(take_evenly(values, 1000))
    return values > middle if (values > middle).any() else values >= middle


def _band(values: Array) -> Array:
    ranked = np.sort(take_evenly(values, 1000))
    edges = np.unique(ranked[np.arange(1, _BANDS) * ranked.size // _BANDS])
    bands = np.empty(values.size, np.uint64)
    _count_edges_below(np.ascontiguousarray(values, float), edges.astype(float), bands)
    return bands


@compiled
def _count_edges_below(values: Array, edges: Array, out: Array) -> None:
    for row in range(values.size):
        count = 0
        for k in range(edges.size):  # So few are quicker to count than to search.
            count += edges[k] <= values[row]
        out[row] = count


@compiled
def _compare_groups(
    keys: Array, left: Array, sums: Array, means: Array
) -> tuple[float, float, float, float]:
    """Write the shrunk mean of each row's group without the row itself.

    Return the sums of residual times mean, of the means' squares, of the first's squares, and of
    the residuals' squares. `sums` has each slot's totals and then its count, and is left zero.
    """
    width = left.shape[1]
    for row in range(keys.size):
        slot = (keys[row] * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _SLOT_BITS)
        sums[slot, width] += 1
        for k in range(width):
            sums[slot, k] += left[row, k]
    product = square = noise = total = 0.0
    for row in range(keys.size):
        slot = (keys[row] * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _SLOT_BITS)
        share = 1 / (sums[slot, width] - 1 + _SHRINKAGE)
        own = 0.0
        for k in range(width):
            mean = (sums[slot, k] - left[row, k]) * share
            means[row, k] = mean
            own += left[row, k] * mean
            square += mean * mean
            total += left[row, k] * left[row, k]
        product += own
        noise += own * own
    for row in range(keys.size):
        slot = (keys[row] * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _SLOT_BITS)
        for k in range(width + 1):
            sums[slot, k] = 0
    return product, square, noise, total
