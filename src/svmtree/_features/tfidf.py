"""Weight term counts by tf-idf."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtree._predict.plan import Plan, run_stage
from svmtree._predict.rows import (
    Slot,
    as_sparse,
    get_capacity,
)
from svmtree._predict.steps import WeighCounts
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, SparseMatrix, as_csr, wrap_csr
from svmtree._utils.fields import Fields
from svmtree._utils.onnx_graph import Tensor, sum_into
from svmtree._utils.stages import Sparse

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
        values = np.empty(counts.data.size)
        rows = Sparse(counts.data, counts.indices, counts.indptr, self.width)
        run_stage(self._weigh(rows, values))
        return wrap_csr(values, counts.indices, counts.indptr, counts.shape[1])

    def lay_out(self, plan: Plan, X: Slot) -> Slot:
        X = as_sparse(plan, X)
        values = plan.space("f8", get_capacity(X))
        plan.add(self._weigh(X, values))
        return X._replace(values=values)

    def _weigh(self, X: Sparse, out: Array) -> WeighCounts:
        length = self.length if self.normalize else 0.0
        return WeighCounts(X, self.weights, self.formula == "log1p", length, out)

    def output_names(self, names: list[str]) -> list[str]:
        return names

    def to_onnx(self, X: Tensor) -> Tensor:
        X = self._damp_in_onnx(X) * self.weights
        return self._shorten_in_onnx(X, (X * X).sum()) if self.normalize else X

    def occurrences_to_onnx(self, n_rows: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        """Return what `to_onnx` gives for the terms' counts, without a pass over the zeros."""
        places = rows * self.width + terms
        zeros = n_rows.graph.op("Expand", 0.0, n_rows * self.width)
        ones = places.cast(np.float64) * 0.0 + 1.0
        counts = zeros.op("ScatterElements", places, ones, reduction="add").take(places)
        values = self._damp_in_onnx(counts) * n_rows.graph.op("Gather", self.weights, terms)
        if self.normalize:
            squares = sum_into(n_rows, 1, rows, rows * 0, values * values / counts)
            values = self._shorten_in_onnx(values, squares.reshape(-1).take(rows))
        return zeros.op("ScatterElements", places, values).reshape(-1, self.width)

    def _damp_in_onnx(self, X: Tensor) -> Tensor:
        size = X.op("Abs")
        if self.formula == "log1p":
            damped = size + 1.0
        else:
            damped = size.op("Max", 1.0) * math.e  # log(e x) is 1 + log(x).
        return X.op("Sign") * damped.op("Log")

    def _shorten_in_onnx(self, values: Tensor, squares: Tensor) -> Tensor:
        return values / squares.op("Sqrt").op("Max", 1e-300) * self.length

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
