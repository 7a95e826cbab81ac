"""Gradient boosting for two classes, on histograms of binned features, with trees grown by leaf."""

from typing import NamedTuple

import numpy as np

from svmtree._solvers.tree_growing import (
    MOST_BINS,
    Entries,
    Scratch,
    add_tree,
    grow_tree,
    set_gradients,
)
from svmtree._utils.arrays import Array, offsets_from_sizes
from svmtree._utils.workers import Workers

_SPARSE_FROM = 0.6  # Of the rows in one bin. A sparse column is counted even where it is not drawn.
_LEAST_GAIN = 1.5e-4  # Of the first loss. A node that is already all but perfect stops.


class BoostingSettings(NamedTuple):
    rate: float = 0.08
    n_leaves: int = 63
    column_share: float = 0.6  # Of the columns, drawn anew for each tree.
    l2: float = 3.0
    least_leaf_rows: int = 20
    patience: int = 20  # Rounds without a gain on the held-out rows.
    most_rounds: int = 2000
    rounds_without_holdout: int = 50


class BinnedRows(NamedTuple):
    """The rows of one two-class problem."""

    bins: Array  # Shape (n_rows, n_columns), of uint8.
    signs: Array  # +1 or -1, shape (n_rows,).
    weights: Array


class Boosted(NamedTuple):
    """A two-class function: a bias and a sum of trees."""

    bias: float
    # For each tree, shape (n_nodes, 4): the column, threshold, set of categories and left child.
    # A row goes to the child after that if its bin is above the threshold or in the set. A leaf is
    # its own left child.
    nodes: list[Array]
    values: list[Array]  # For each tree, shape (n_nodes,).


def boost(
    training: BinnedRows,
    held_out: BinnedRows,
    n_bins: Array,
    categorical: Array,
    settings: BoostingSettings,
    seed: int,
    workers: Workers,
    start: Array | None = None,
) -> Boosted:
    """Add trees while they lower the held-out rows' logistic loss, and return the best sum.

    `n_bins` and the mask `categorical` have shape (n_columns,). With the margins of earlier trees
    as `start`, it returns only further ones, and no row may be held out.
    """
    # Half a row on each side keeps the bias finite.
    left, right = (training.weights[training.signs == side].sum() + 0.5 for side in (1, -1))
    bias = float(np.log(left / right))
    margins = np.full(training.signs.size, bias) if start is None else start
    held_margins = np.full(held_out.signs.size, bias)
    entries = _list_entries(training.bins, n_bins, categorical)
    useful = np.flatnonzero(np.ptp(entries.by_column, axis=1))
    n_drawn = min(useful.size, max(2, round(settings.column_share * useful.size)))
    scratch = _make_scratch(training.signs.size, n_bins, settings.n_leaves)
    limits = settings.rate, settings.l2, float(settings.least_leaf_rows)
    rng = np.random.default_rng(seed)
    can_stop = np.unique(held_out.signs).size == 2
    found = Boosted(bias, [], [])
    best_loss = _mean_loss(held_out, held_margins) if can_stop else 0.0
    least_gain = _LEAST_GAIN * best_loss
    n_kept = 0
    for _ in range(settings.most_rounds if can_stop else settings.rounds_without_holdout):
        workers.checkpoint()
        columns = np.sort(rng.choice(useful, n_drawn, replace=False))
        set_gradients(np.exp(-np.abs(margins)), margins, *training[1:], scratch.gradients)
        n_nodes = grow_tree(entries, columns, limits, scratch, margins)
        found.nodes.append(scratch.nodes[:n_nodes].copy())
        found.values.append(scratch.values[:n_nodes].astype(np.float32))
        if not can_stop:
            n_kept += 1
            continue
        add_tree(held_out.bins, scratch.nodes, scratch.values, held_margins)
        loss = _mean_loss(held_out, held_margins)
        if loss < best_loss - least_gain:
            best_loss = loss
            n_kept = len(found.nodes)
        elif len(found.nodes) - n_kept >= settings.patience:
            break
    return Boosted(bias, found.nodes[:n_kept], found.values[:n_kept])


def _list_entries(bins: Array, n_bins: Array, categorical: Array) -> Entries:
    by_column = np.ascontiguousarray(bins.T)
    counts = [np.bincount(column) for column in by_column]
    commonest = np.array([each.argmax() for each in counts])
    is_dense = np.array([each.max() for each in counts]) < _SPARSE_FROM * len(bins)
    dense_places = np.where(is_dense, is_dense.cumsum() - 1, -1)
    starts = offsets_from_sizes(n_bins)
    sparse = bins[:, ~is_dense]
    rows, columns = (sparse != commonest[~is_dense].astype(np.uint8)).nonzero()
    # Each bin has two numbers in a histogram.
    places = 2 * (sparse[rows, columns] + starts[:-1][~is_dense].astype(np.uint32)[columns])
    offsets = offsets_from_sizes(np.bincount(rows, minlength=len(bins)))
    dense = np.ascontiguousarray(bins[:, is_dense])
    return Entries(dense, dense_places, places, offsets, starts, commonest, categorical, by_column)


def _mean_loss(rows: BinnedRows, margins: Array) -> float:
    signed = rows.signs * margins
    losses = np.log1p(np.exp(-np.abs(signed))) + np.maximum(-signed, 0)
    return float(losses @ rows.weights / rows.weights.sum())


def _make_scratch(n_rows: int, n_bins: Array, n_leaves: int) -> Scratch:
    n_nodes = 2 * n_leaves - 1
    return Scratch(
        gradients=np.empty(2 * n_rows),
        order=np.empty(n_rows, np.uint32),
        spare=np.empty(n_rows, np.uint32),
        histograms=np.zeros((n_leaves, 2 * n_bins.sum())),
        nodes=np.empty((n_nodes, 4), np.uint32),
        values=np.empty(n_nodes),
        leaves=np.empty((n_leaves, 6), np.int64),
        sums=np.empty((n_leaves, 5)),
        ranking=np.empty(MOST_BINS, np.int64),
        drawn=np.empty((n_bins.size, 2), np.uint32),
    )
