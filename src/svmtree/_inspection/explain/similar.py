"""Find the labelled rows that are most like new ones, as the model sees them."""

import numpy as np
import scipy.sparse as sp

from svmtree._inspection.view import ModelView
from svmtree._tables.table_encoder import TableEncoder
from svmtree._training.features.column_weights import to_unit_rows
from svmtree._utils.arrays import Array, Matrix, batch_slices, to_dense
from svmtree._utils.csr import as_matrix

_MOST_PAIRS = 1 << 22  # Compared at a time.


class SimilarRows:
    """Texts compare by the cosine of their features, and other rows by the model's own distance."""

    def __init__(self, view: ModelView, known: Matrix) -> None:
        self._view = view
        encoder = view.predictor.encoder
        reads_text = isinstance(encoder, TableEncoder) and bool(encoder.schema.having("text"))
        self._by_angle = reads_text or view.pipeline.sparse
        # All unknown terms are one feature. It adds to a row's length, and is no likeness.
        self._is_known = np.ones(known.shape[1])
        if isinstance(encoder, TableEncoder):
            self._is_known[encoder.unknown_features] = 0
        self._scale: Array | float = 1.0
        if not self._by_angle:
            spreads = self._place(known).std(0)
            # Bins have no common unit. Either way, two random rows end up 2 apart when squared.
            scale = 1 / np.maximum(spreads, 1e-9) if view.model.functions.forest else 1.0
            self._scale = scale / max(float(np.linalg.norm(spreads * scale)), 1e-300)
        rows = self._place(known)
        self._known = sp.csr_array(rows.T) if self._by_angle else rows.T
        self._squares = 0.0 if self._by_angle else np.square(rows).sum(1)

    def find(self, X: Matrix, top: int) -> tuple[Array, Array]:
        """Return each row's most similar known rows, and their similarity, which is at most 1.

        Both have shape (n_rows, top), or fewer columns if fewer rows are known.
        """
        n_known = self._known.shape[1]
        top = min(top, n_known)
        places = np.empty((X.shape[0], top), np.int64)
        found = np.empty(places.shape)
        for part in batch_slices(X.shape[0], _MOST_PAIRS / n_known):
            similarity = self._compare(self._place(X[part]))
            rows = np.arange(len(similarity))
            for k in range(top):
                places[part, k] = similarity.argmax(1)
                found[part, k] = similarity[rows, places[part, k]]
                similarity[rows, places[part, k]] = -np.inf
        return places, np.minimum(found, 1)

    def _place(self, X: Matrix) -> Matrix:
        if self._by_angle:
            return sp.csr_array(to_unit_rows(sp.csr_array(X).astype(float)) * self._is_known)
        return to_dense(as_matrix(self._view.transform(X))).astype(float) * self._scale

    def _compare(self, rows: Matrix) -> Array:
        products = to_dense(rows @ self._known)
        if self._by_angle:
            return products
        squares = np.square(rows).sum(1, keepdims=True) + self._squares - 2 * products
        return 1 / (1 + np.maximum(squares, 0))
