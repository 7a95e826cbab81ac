"""A 64-bit key for each row, which an ONNX graph can work out too.

Each value is rounded to float32, which hides the last bits in which two runtimes differ, and then
to a whole number. The key is the sum of those, each times its feature's own odd number, modulo
2**64. Model files hold such keys, so they must never change.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from svmtree._features.limits import find_ranges
from svmtree._predict.keys import FARTHEST, STEPS, FindKeys, SumKeys
from svmtree._predict.plan import ROWS, Plan
from svmtree._predict.routine import Routine, apply_stages
from svmtree._predict.rows import (
    Slot,
    as_sparse,
)
from svmtree._utils.archive import Content
from svmtree._utils.arrays import (
    Array,
    Matrix,
    issparse,
    take_evenly,
)
from svmtree._utils.fields import Fields, require
from svmtree._utils.onnx_graph import Tensor

_FAR_FROM_ZERO = 1024  # Ranges. Beyond it, float32 would blur a feature's values.
_SAMPLED_ROWS = 5000  # That show the features' sizes. Far larger values still have their own keys.


@dataclass(frozen=True)
class RowKeys:
    """`offsets` and `scales` have an entry for each feature, or one for all."""

    offsets: Array
    scales: Array  # Powers of two, so that a row has the same key in float32.
    skipped: Array  # The features that do not count, such as a date's.
    n_features: int

    @classmethod
    def fit(cls, X: Matrix, rows: Array, compared: Array) -> Self:
        """Suit the keys to some `rows` of `X`. Only the features that `compared` marks count."""
        skipped = np.flatnonzero(~compared)
        if issparse(X):
            largest = np.abs(X[take_evenly(rows, _SAMPLED_ROWS)].data).max(initial=0, keepdims=True)
            return cls(np.zeros(1), 1 / _power_above(largest), skipped, compared.size)
        lows, highs = find_ranges(X, take_evenly(rows, _SAMPLED_ROWS))
        ranges = _power_above(highs - lows)
        is_far = (highs > lows) & (np.abs(lows) > _FAR_FROM_ZERO * ranges)
        offsets = np.floor(lows / ranges) * ranges * is_far
        largest = np.maximum(np.abs(lows - offsets), np.abs(highs - offsets))
        return cls(offsets, 1 / _power_above(largest), skipped, compared.size)

    @cached_property
    def factors(self) -> Array:
        """Each feature's odd number, as SplitMix64 gives them, or zero if it is skipped."""
        z = np.arange(1, self.n_features + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        factors = ((z ^ (z >> np.uint64(31))) | np.uint64(1)).view(np.int64)
        factors[self.skipped] = 0
        return factors

    def compute(self, X: Matrix) -> Array:
        """Return each row's key, the same for a dense and a sparse matrix."""
        return self._whole(X)[0][:, 0]

    def compute_parts(self, X: Matrix, owners: Array, n_parts: int) -> Array:
        """Return a key for each row and part. `owners` has each feature's part, or -1."""
        return apply_stages(partial(self.lay_out, owners=owners, n_parts=n_parts), X)

    def lay_out(self, plan: Plan, X: Slot, owners: Array, n_parts: int) -> Slot:
        out = plan.space("u8", ROWS, n_parts)
        plan.add(SumKeys(as_sparse(plan, X), self.offsets, self.scales, self.factors, owners, out))
        return out

    def lay_out_places(self, plan: Plan, X: Slot, known: Array) -> Slot:
        """Return each row's place among some sorted keys, or -1."""
        places = plan.space("i8")
        plan.add(FindKeys(*self._lay_out_whole(plan, X), np.zeros(1, np.int64), known, places))
        return places

    def _lay_out_whole(self, plan: Plan, X: Slot) -> tuple[Slot]:
        return (self.lay_out(plan, X, np.zeros(self.n_features, np.int64), 1),)

    @cached_property
    def _whole(self) -> Routine:
        return Routine(self._lay_out_whole)

    def to_onnx(self, X: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """Return each row's key over a run of features, shape (n_samples, 1)."""
        run = slice(start, stop) if self.scales.size > 1 else slice(None)
        offsets, scales = self.offsets[run], self.scales[run]
        own = ((X.cut(start, stop, 1) - offsets) * scales).clip(-FARTHEST, FARTHEST)
        steps = (own.cast(np.float32).cast(np.float64) * STEPS).op("Floor").cast(np.int64)
        zeros = np.clip(-offsets * scales, -FARTHEST, FARTHEST).astype(np.float32)
        zero_steps = np.floor(zeros.astype(float) * STEPS).astype(np.int64)
        return (steps - zero_steps) @ self.factors[start:stop, None]

    @staticmethod
    def locate_in_onnx(found: Tensor, keys: Array) -> Tensor:
        """Return the place of each key of `to_onnx` among `keys`, or -1, in shape (n_samples,)."""
        graph = found.graph
        graph.reserve(16 * keys.size)
        order = keys.view(np.int64).argsort()  # The graph's whole numbers have a sign.
        ranked = keys.view(np.int64)[order]
        at = found.locate(ranked[None])
        is_equal = graph.op("Gather", ranked, at).equals(found)
        return is_equal.where(graph.op("Gather", order, at), -1).reshape(-1)

    def serialize(self) -> Content:
        return {"offsets": self.offsets, "scales": self.scales, "skipped": self.skipped}

    @classmethod
    def deserialize(cls, fields: Fields, n_features: int) -> Self:
        offsets = fields.array("offsets", np.float64, None)
        require(offsets.size in (1, n_features), "keys")
        scales = fields.array("scales", np.float64, offsets.size)
        return cls(offsets, scales, fields.indices("skipped", n_features, None), n_features)


def find_keys(known: Array, keys: Array) -> Array:
    """Return the place of each of `keys` among the sorted `known` ones, or -1."""
    places = np.minimum(known.searchsorted(keys), known.size - 1)
    return np.where(known[places] == keys, places, -1)


def _power_above(sizes: Array) -> Array:
    return np.ldexp(1.0, np.clip(np.frexp(sizes)[1], -1000, 1000))
