"""Share an answer's log odds among the original columns, by sampled Shapley values.

Each background row is turned into the row to explain one column at a time, in a random order and
then in the reverse one. A column is credited with the change that it makes. So the shares add up
exactly, and are exact where columns interact only in pairs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

from svmtree._inspection.view import ModelView
from svmtree._model.ensemble import top_class
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.arrays import Array, Matrix, batch_slices, issparse, to_dense
from svmtree._utils.checks import canonical_sparse

_MOST_STEPS = 8192  # For one row. With many columns, fewer background rows are used.
_LEAST_ORDERINGS = 4  # Against a background of one row.
_MOST_VALUES = 1 << 21  # In the rows that are predicted at a time.


class _Walks(NamedTuple):
    """Some orderings of the columns, each from a background row. A row skips idle steps."""

    starts: Array  # Each one's background row.
    orders: Array  # Shape (n_walks, n_columns).
    ranks: Array  # Each column's place in the order.

    @classmethod
    def draw(cls, n_background: int, n_columns: int) -> "_Walks":
        count = max(n_background, _LEAST_ORDERINGS)
        forward = np.random.default_rng(0).random((count, n_columns)).argsort(1)
        orders = np.vstack([forward, forward[:, ::-1]])
        return cls(np.arange(2 * count) % count % n_background, orders, orders.argsort(1))


def compute_contributions(
    view: ModelView, X: Matrix, towards: int | None = None
) -> list[dict[str, float]]:
    """Return each encoded row's shares by column, the largest first, `towards` a class if given."""
    if view.pipeline.has_given_kernel and not view.ensemble.background:
        raise ValueError("Kernel values are no columns, so they cannot be given shares.")
    names, sources = view.predictor.encoder.feature_sources()
    background = _choose_background(view, len(names))
    answers = view.predict_in_batches(X, top_class)
    if towards is not None:
        answers[:] = towards
    starts = view.ensemble.log_odds(view.predict_in_batches(_like(background, X), np.asarray))
    found = []
    for row, answer in enumerate(answers):
        own = sp.csr_array(X[[row]])
        # A sparse matrix has very many columns, of which a row uses few.
        columns = np.unique(sources[np.append(own.indices, background.indices)])
        shares = dict.fromkeys(names if len(names) <= _MOST_STEPS else (), 0.0)
        if columns.size:
            game = _Game(view, own, background, sources, columns, issparse(X))
            values = game.share(int(answer), _against_rest(starts, answer))
            shares |= zip((names[k] for k in columns), values.tolist(), strict=True)
        found.append(dict(sorted(shares.items(), key=lambda each: -abs(each[1]))))
    return found


def _choose_background(view: ModelView, n_columns: int) -> sp.csr_array:
    """A model without one gets a single row: of the medians, with no category and no word."""
    encoder = view.predictor.encoder
    if view.ensemble.background:
        rows = view.ensemble.background.to_matrix(encoder.width)
        return rows[: max(2, _MOST_STEPS // (2 * n_columns))]
    centre = np.zeros((1, encoder.width))
    if isinstance(encoder, TableEncoder):
        if not encoder.schema.sparse:
            scaler = encoder.scaler
            centre[0, : scaler.width] = (encoder.fill - scaler.offset) * scaler.scale
    elif not view.pipeline.steps:
        centre += view.pipeline.scaler.offset
    return sp.csr_array(centre)


def _like(rows: sp.csr_array, X: Matrix) -> Matrix:
    return canonical_sparse(rows) if issparse(X) else rows.toarray()


def _against_rest(log_odds: Array, answer: int) -> Array:
    return log_odds[:, answer] - logsumexp(np.delete(log_odds, answer, 1), 1)


class _Game:
    """One row against the background, on only the features that either of them uses."""

    def __init__(
        self,
        view: ModelView,
        row: sp.csr_array,
        background: sp.csr_array,
        sources: Array,
        columns: Array,
        sparse: bool,
    ) -> None:
        self._view = view
        self._sparse = sparse
        self._width = row.shape[1]
        self._features = np.union1d(row.indices, background.indices)
        self._row = to_dense(row[:, self._features])
        self._background = to_dense(background[:, self._features])
        self._owners = columns.searchsorted(sources[self._features])
        self._walks = _Walks.draw(len(self._background), columns.size)

    def share(self, answer: int, background_odds: Array) -> Array:
        """Return each column's share of the log odds of `answer`."""
        starts, orders, _ = self._walks
        differs = np.zeros((len(self._background), orders.shape[1]), bool)
        rows, features = (self._background != self._row).nonzero()
        differs[rows, self._owners[features]] = True
        walks, steps = np.take_along_axis(differs[starts], orders, 1).nonzero()
        if not walks.size:
            return np.zeros(orders.shape[1])
        # Every walk ends at the row itself, which is predicted once.
        is_last = np.append(walks[1:] != walks[:-1], True)
        needed = ~is_last
        needed[-1] = True
        parts = self._mix(walks[needed], steps[needed])
        found = np.concatenate([self._predict(each, answer) for each in parts])
        after = np.full(walks.size, found[-1])
        after[needed] = found
        before = np.where(np.roll(is_last, 1), background_odds[starts[walks]], np.roll(after, 1))
        return np.bincount(orders[walks, steps], after - before, orders.shape[1]) / len(orders)

    def _mix(self, walks: Array, steps: Array) -> Iterator[Matrix]:
        """Yield the rows in which those walks have taken those steps."""
        size = self._features.size if self._sparse else self._width
        for part in batch_slices(walks.size, _MOST_VALUES / size):
            taken = self._walks.ranks[walks[part]] <= steps[part, None]
            start = self._background[self._walks.starts[walks[part]]]
            values = np.where(taken[:, self._owners], self._row, start)
            if self._sparse:
                own = sp.csr_array(values)
                entries = own.data, self._features[own.indices], own.indptr
                yield sp.csr_array(entries, (len(values), self._width))
            else:
                full = np.zeros((len(values), self._width))
                full[:, self._features] = values
                yield full

    def _predict(self, rows: Matrix, answer: int) -> Array:
        log_odds = self._view.ensemble.log_odds
        return self._view.predict_in_batches(rows, lambda s: _against_rest(log_odds(s), answer))
