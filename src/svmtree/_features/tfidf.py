"""Weight term counts by tf-idf."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, SparseMatrix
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
        counts = sp.csr_array(X)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.formula == "log1p":
                values = np.sign(counts.data) * np.log1p(np.abs(counts.data), dtype=float)
            else:
                values = 1 + np.log(counts.data, dtype=float)
            values *= self.weights[counts.indices]
            if self.normalize:
                _normalize_rows(values, counts.indptr.astype(np.int64), self.length)
        return sp.csr_array((values, counts.indices, counts.indptr), counts.shape)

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
def _normalize_rows(values: Array, offsets: Array, length: float) -> None:
    for row in range(offsets.size - 1):
        total = 0.0
        for at in range(offsets[row], offsets[row + 1]):
            total += values[at] * values[at]
        divisor = math.sqrt(total) / length if total > 0 else 1.0
        for at in range(offsets[row], offsets[row + 1]):
            values[at] /= divisor
