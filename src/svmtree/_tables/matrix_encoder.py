"""Check the input of a model that was fitted on a matrix of numbers."""

import contextlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtree._tables.column import Column
from svmtree._tables.frames import as_table
from svmtree._tables.origin import Batch
from svmtree._tables.schema import TableSchema
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, InputData, Matrix, issparse
from svmtree._utils.checks import canonical_sparse
from svmtree._utils.fields import Fields, require


@dataclass(frozen=True)
class MatrixEncoder:
    """Passes a matrix through, and picks the training columns out of a table by their `names`."""

    width: int
    names: list[str] | None = None

    def transform(self, X: InputData) -> Matrix:
        """Return a dense array or a canonical CSR matrix, shape (n_samples, width)."""
        if issparse(X):
            X = canonical_sparse(X if X.dtype.kind == "f" else X.astype(float))
        elif type(X) is not np.ndarray or X.dtype.kind not in "biuf":
            columns = [Column(name, "number") for name in self.feature_names()]
            schema = TableSchema(columns, named=self.names is not None)
            X = schema.parse(schema.align(as_table(X, schema.used_names))).numbers
        X = X[None] if X.shape == (self.width,) else X
        if X.ndim != 2 or X.shape[1] != self.width or not X.shape[0]:
            raise ValueError(
                f"X has shape {X.shape}, but the model takes rows of {self.width} features."
            )
        return X

    def read(self, X: InputData) -> Batch:
        return Batch(self.transform(X))

    def gather(self, X: InputData) -> None:
        """A matrix has no cells to gather."""

    def read_sources(self, X: InputData) -> None:
        """A matrix has no column that names them."""

    def naming_errors(self) -> contextlib.AbstractContextManager[None]:
        """A matrix's errors give its own row and column already."""
        return contextlib.nullcontext()

    def feature_names(self) -> list[str]:
        return self.names or [f"x{k}" for k in range(self.width)]

    def feature_sources(self) -> tuple[list[str], Array]:
        return self.feature_names(), np.arange(self.width)

    def serialize(self) -> Content:
        return {"kind": "matrix", "width": self.width, "names": self.names}

    @classmethod
    def deserialize(cls, fields: Fields) -> Self:
        width = fields.whole("width", 1, 2**62)
        names = fields.strings("names") if fields.has("names") else None
        require(names is None or len(names) == width, "feature names")
        return cls(width, names)
