"""Weight term counts by tf-idf."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, SparseMatrix, as_csr, as_writable, wrap_csr
from svmtree._utils.fields import Fields
from svmtree._utils.jit import compiled
from svmtree._utils.onnx_graph import Tensor

# Text columns use "1+log", as scikit-learn's `sublinear_tf` does. Counts in a caller's matrix may
# be negative or below one, which only "log1p" allows.
_FORMULAS = ("1+log", "log1p")


@dataclass(frozen=True)
class TfIdf:
    """Damps each count by `formula`, weights it, and optionally gives all rows one length."""

    weights: Array  # Shape (width,).
    formula: str
    normalize: bool = True
    length: float = 1.0  # Of a normalised row.

    @classmethod
    def fit(
        cls, counts: SparseMatrix, row_weights: Array, formula: str, length: float = 1.0
    ) -> Self:
        """Learn smoothed inverse document frequencies from weighted rows.

        In a text, a term that no training row has still counts towards the length. So unknown
        words shorten the known ones, and lower the confidence.
        """
        used = document_frequencies(counts, row_weights)
        weights = 1 + np.log((1 + row_weights.sum()) / (1 + used))
        if formula == "log1p":
            weights = weights * (used > 0)
        return cls(weights, formula, True, length)

    @property
    def width(self) -> int:
        return self.weights.size

    def transform(self, X: Matrix) -> SparseMatrix:
        counts = as_csr(X)
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.weigh(counts.data, counts.indices, counts.indptr.astype(np.int64))
        return wrap_csr(values, counts.indices, counts.indptr, counts.shape[1])

    def weigh(self, counts: Array, terms: Array, offsets: Array) -> Array:
        """Return the values of a CSR matrix of counts, given its three arrays."""
        if self.formula == "log1p":
            values = np.sign(counts) * np.log1p(np.abs(counts), dtype=float)
        else:
            values = np.log(counts, dtype=float)
            values += 1
        length = self.length if self.normalize else 0.0
        _scale_rows(values, terms, offsets, self._writable_weights, length)
        return values

    @cached_property
    def _writable_weights(self) -> Array:
        return as_writable(self.weights)

    def output_names(self, names: list[str]) -> list[str]:
        return names

    def to_onnx(self, X: Tensor) -> Tensor:
        size = X.op("Abs")
        if self.formula == "log1p":
            damped = size + 1.0
        else:
            damped = size.op("Max", 1.0) * math.e  # log(e x) is 1 + log(x).
        X = X.op("Sign") * damped.op("Log") * self.weights
        if self.normalize:
            return X / (X * X).sum().op("Sqrt").op("Max", 1e-300) * self.length
        return X

    def serialize(self) -> Content:
        return {
            "kind": "tfidf",
            "weights": self.weights,
            "formula": self.formula,
            "normalize": self.normalize,
            "length": self.length,
        }

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        weights = fields.array("weights", np.float64, width)
        formula = fields.choice("formula", _FORMULAS)
        normalize = fields.value("normalize", bool)
        length = fields.number("length", 1e-9, 1e9) if fields.has("length") else 1.0
        return cls(weights, formula, normalize, length)


def document_frequencies(counts: SparseMatrix, row_weights: Array) -> Array:
    """Return the total weight of the rows that use each term, shape (n_terms,)."""
    return np.bincount(counts.indices, row_weights.repeat(np.diff(counts.indptr)), counts.shape[1])


@compiled
def _scale_rows(values: Array, terms: Array, offsets: Array, weights: Array, length: float) -> None:
    """Weight each value by its term, and give each row the `length` unless that is 0."""
    for row in range(offsets.size - 1):
        total = 0.0
        for at in range(offsets[row], offsets[row + 1]):
            values[at] *= weights[terms[at]]
            total += values[at] * values[at]
        divisor = math.sqrt(total) / length if total > 0 and length > 0 else 1.0
        for at in range(offsets[row], offsets[row + 1]):
            values[at] /= divisor
