"""Learn class scores for texts, categories of many values, and numbers whose exact value matters.

A row's own label must not reach its scores, or the tree would trust them far more than new rows
deserve. So the training rows are scored out of fold, and new rows by a fit on all of them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmtree._features.blurring import round_between
from svmtree._features.class_scores import LinearScores, ValueScores
from svmtree._features.pipeline import Step
from svmtree._features.training_set import TrainingSet, hash_rows
from svmtree._solvers.learner import BinarySolutions, Problems, Stage
from svmtree._solvers.linear_learner import LinearLearner
from svmtree._tables.table_encoder import ColumnSpan
from svmtree._training.validation.folds import USUAL_FOLDS, deal_units
from svmtree._utils.arrays import Array, SparseMatrix, segment_ids, to_dense
from svmtree._utils.csr import Csr
from svmtree._utils.workers import Workers

_FLAGS_UP_TO = 24  # A category with more values is replaced by scores.
_MOST_SCORES = 12  # For one column. Those of more classes are projected on their main directions.
_MOST_CLASSES = 200  # Bounds the dense table of shares, which has one for each value and class.
_MOST_TEXT_CLASSES = 32  # A text costs an SVM for each class and fold.
# The margins are only features for the tree, so the SVMs are regularised well and solved loosely.
_TEXT_C = 0.25
_TEXT_TOL = 0.03
# Rows of one text, and of one level. One label among so many barely moves their scores.
_COMMON_TEXT_FROM = 20
_COMMON_LEVEL_FROM = 100
_MOST_EXACT_COLUMNS = 2  # Each adds up to `_MOST_SCORES` columns.
_LEAST_PAIRS = 30  # Of equal values, and of adjacent ones. Fewer give no usable standard error.
_SIGNIFICANT = 6.0  # Standard errors. So many, because every column is tested.
_TESTED_ROWS = 20_000  # Bounds the test's cost, since it sorts them by every column.
_MATCH_WITHIN = 0.01  # Of the gap to the next value. It absorbs rounding, as to float32.


class CrossFitted(NamedTuple):
    """Some fitted steps, and the training rows as those would give them had they not been seen."""

    steps: tuple[Step, ...]
    X: Array


def dense_width(width: int, spans: Sequence[ColumnSpan], n_classes: int) -> int:
    """Return about how many columns `add_class_scores` gives."""
    wide = _wide_spans(spans, n_classes)
    n_scores = min(n_classes, _MOST_SCORES)
    return width + sum(n_scores - (span.stop - span.start) for span in wide)


def kept_spans(spans: Sequence[ColumnSpan], n_classes: int) -> list[ColumnSpan]:
    """Return the spans that `add_class_scores` keeps, at their places among its columns."""
    wide = _wide_spans(spans, n_classes)
    kept = []
    removed = 0
    for span in spans:
        if span in wide:
            removed += span.stop - span.start
        else:
            kept.append(span._replace(start=span.start - removed, stop=span.stop - removed))
    return kept


def add_class_scores(
    training_set: TrainingSet,
    spans: Sequence[ColumnSpan],
    workers: Workers,
    for_trees: bool = False,
) -> CrossFitted:
    """Return dense rows in which class scores replace the wide spans, and join telling numbers.

    `for_trees` suits them to regression trees, which can single out a value by its exact scores.
    """
    X = training_set.X[training_set.rows]
    classes = segment_ids(training_set.class_offsets)
    weights = training_set.weights / training_set.weights.mean()
    folds = deal_units(training_set.units, classes, USUAL_FOLDS)
    wide = _wide_spans(spans, int(classes[-1]) + 1)
    if wide:
        steps, X = _score_spans(sp.csr_array(X), wide, classes, weights, folds, workers, for_trees)
    else:
        steps = ()
        X = to_dense(X).astype(float)
    if classes[-1] >= _MOST_CLASSES:
        return CrossFitted(steps, X)
    for column in _find_exact_columns(X, classes):
        values, places = np.unique(X[:, column], return_inverse=True)
        flags = sp.csr_array((np.ones(places.size), places, np.arange(places.size + 1)))
        scores, own = _score_levels(flags, classes, weights, folds)
        if for_trees:
            scores, own = _suit_levels_to_trees(flags, scores, own)
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        reach = _MATCH_WITHIN * np.minimum(gaps[:-1], gaps[1:])
        lows = round_between(values - reach, values - reach / 2)
        highs = round_between(values + reach / 2, np.nextafter(values + reach, np.inf))
        edges = np.column_stack([lows, highs]).ravel()
        steps = (*steps, ValueScores(X.shape[1], column, edges, scores))
        X = np.hstack([X, own])
    return CrossFitted(steps, X)


def _wide_spans(spans: Sequence[ColumnSpan], n_classes: int) -> list[ColumnSpan]:
    def is_scored(span: ColumnSpan) -> bool:
        if span.role != "category":
            return n_classes <= _MOST_TEXT_CLASSES
        return span.stop - span.start > _FLAGS_UP_TO and n_classes <= _MOST_CLASSES

    return list(filter(is_scored, spans))


def _score_spans(
    X: SparseMatrix,
    spans: list[ColumnSpan],
    classes: Array,
    weights: Array,
    folds: Array,
    workers: Workers,
    for_trees: bool,
) -> CrossFitted:
    kept = np.ones(X.shape[1], bool)
    blocks = []
    columns = []
    for _, role, start, stop in spans:
        kept[start:stop] = False
        part = X[:, start:stop]
        if role != "category":
            scores, own = _score_text(part, classes, weights, folds, workers)
        else:
            scores, own = _score_levels(part, classes, weights, folds)
        if for_trees:
            suit = _suit_levels_to_trees if role == "category" else _suit_texts_to_trees
            scores, own = suit(part, scores, own)
        block = Csr.from_scipy(sp.csr_array(scores.T))
        blocks.append(replace(block, indices=block.indices + np.uint32(start), width=kept.size))
        columns.append(own)
    step = LinearScores(kept.nonzero()[0], Csr.stacked(blocks))
    return CrossFitted((step,), np.hstack([X[:, step.kept].toarray(), *columns]))


def _score_levels(
    flags: SparseMatrix, classes: Array, weights: Array, folds: Array
) -> tuple[Array, Array]:
    """Return each level's scores, and each row's from other folds.

    A level's scores are its classes' shares less the overall ones, shrunk as if by one more row.
    """
    size = flags.data.max(initial=0) or 1.0
    targets = sp.csr_array((weights, classes, np.arange(classes.size + 1)))
    prior = targets.sum(0) / weights.sum()

    def fit(used: Array) -> Array:
        totals = (flags[used].T @ targets[used]).toarray() / size
        mass = totals.sum(1, keepdims=True)
        return (totals - mass * prior) / (mass + 1) / size

    scores = fit(np.arange(classes.size))
    if prior.size > _MOST_SCORES:
        scatter = scores.T @ (scores * flags.sum(0)[:, None])
        directions = np.linalg.eigh(scatter)[1][:, -_MOST_SCORES:]
    else:
        first = 1 if prior.size == 2 else 0  # Of two classes, one's score mirrors the other's.
        directions = np.eye(prior.size)[:, first:]
    own = np.empty((classes.size, directions.shape[1]))
    for fold in np.unique(folds):
        own[folds == fold] = flags[folds == fold] @ (fit(folds != fold) @ directions)
    return scores @ directions, own


def _suit_levels_to_trees(flags: SparseMatrix, scores: Array, own: Array) -> tuple[Array, Array]:
    """Give a common level the same scores in every fold, and each level its count as one more.

    Trees would otherwise tell a row's fold by the score, and from that the fold's labels.
    """
    size = flags.data.max(initial=0) or 1.0
    counts = flags.sum(0) / size
    common = flags @ (counts >= _COMMON_LEVEL_FROM) > 0
    own = np.where(common[:, None], flags @ scores, own)
    log_counts = np.log(np.maximum(counts, 1))[:, None] / size
    return np.hstack([scores, log_counts]), np.hstack([own, flags @ log_counts])


def _suit_texts_to_trees(terms: SparseMatrix, scores: Array, own: Array) -> tuple[Array, Array]:
    """Give a common text the same scores in every fold.

    Such texts crowd at the margin, where the folds' noise would drown what tells them apart.
    """
    hashes = hash_rows(terms, np.ones(terms.shape[1], bool))
    _, texts, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    common = counts[texts] >= _COMMON_TEXT_FROM
    return scores, np.where(common[:, None], terms @ scores, own)


def _score_text(
    terms: SparseMatrix, classes: Array, weights: Array, folds: Array, workers: Workers
) -> tuple[Array, Array]:
    """Return the term weights of a linear SVM for each class, and each row's score out of fold."""
    learner = LinearLearner(Csr.from_scipy(terms), True, workers)
    rows = np.arange(classes.size)
    first = 1 if classes[-1] == 1 else 0  # Two classes need only one SVM.
    signs = np.where(classes == np.arange(first, classes[-1] + 1)[:, None], 1.0, -1.0)
    problems = Problems.on_same_rows(rows, signs)
    own = np.empty(signs.shape[::-1])

    def fit(used: Array) -> BinarySolutions:
        return learner.train(problems, [Stage(_TEXT_C * weights * used, _TEXT_TOL)])[0]

    whole = fit(rows >= 0)
    for fold in np.unique(folds):
        margins = fit(folds != fold).margins.reshape(signs.shape).T
        own[folds == fold] = margins[folds == fold] - whole.bias
    return whole.weights.to_scipy().toarray().T, own


def _find_exact_columns(X: Array, classes: Array) -> list[int]:
    """Return the columns in which equal values share a class far more often than adjacent ones.

    Such a number is partly a code, like the price of one product. Pairs of rows that agree in most
    other columns are not counted, since the kernel finds them alike anyway.
    """
    shuffled = np.random.default_rng(0).permutation(classes.size)[:_TESTED_ROWS]
    X = X[shuffled]
    classes = classes[shuffled]
    evidence = np.zeros(X.shape[1])
    varied = X[:, np.flatnonzero([np.unique(c[:500]).size > _FLAGS_UP_TO for c in X.T])[:64]]
    for column, values in enumerate(X.T):
        order = values.argsort(kind="stable")
        equal = values[order[1:]] == values[order[:-1]]
        if min(equal.sum(), (~equal).sum()) < _LEAST_PAIRS:
            continue
        shared = (varied[order[1:]] == varied[order[:-1]]).sum(1) - equal
        unlike = 4 * shared < varied.shape[1]
        agree = classes[order[1:]] == classes[order[:-1]]
        same = agree[equal & unlike]
        near = agree[~equal & unlike]
        if min(same.size, near.size) >= _LEAST_PAIRS:
            noise = agree[unlike].std() * np.sqrt(1 / same.size + 1 / near.size)
            evidence[column] = (same.mean() - near.mean()) / (noise + 1e-12)
    best = (-evidence).argsort(kind="stable")[:_MOST_EXACT_COLUMNS]
    return best[evidence[best] > _SIGNIFICANT].tolist()
