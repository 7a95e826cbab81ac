"""Derive a table's dense columns, once for all members and folds: class scores, and crosses.

A row's own label must not reach its scores, or a tree would trust them far more than new rows
deserve. So each training row is scored by other folds, and new rows by a fit on all of them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmtree._features.class_scores import LinearScores
from svmtree._features.pipeline import Step
from svmtree._features.row_keys import RowKeys
from svmtree._features.scaler import Scaler, inverse_spread
from svmtree._features.training_set import TrainingSet
from svmtree._features.value_tables import ValueTable, ValueTables, list_owners
from svmtree._solvers.learner import BinarySolutions, Problems, Stage
from svmtree._solvers.linear_learner import LinearLearner
from svmtree._tables.table_encoder import ColumnSpan
from svmtree._training.features.telling import Part, Residuals, mark_upper_half
from svmtree._training.validation.folds import deal_units
from svmtree._utils.arrays import (
    Array,
    SparseMatrix,
    as_csr,
    batch_slices,
    issparse,
    segment_ids,
    take_evenly,
    to_dense,
)
from svmtree._utils.checks import extreme_value_error
from svmtree._utils.csr import Csr
from svmtree._utils.workers import Workers

_FLAGS_UP_TO = 24  # A category with more values is replaced by scores.
_MOST_SCORES = 12  # For one column. Those of more classes are projected on their main directions.
_MOST_TEXT_CLASSES = 32  # A text costs an SVM for each class and fold.
# The margins are only features for the tree, so the SVMs are regularised well and solved loosely.
_TEXT_C = 0.25
_TEXT_TOL = 0.1
_TEXT_FOLDS = 3
# Rows of one text, and of one value. One label among so many barely moves their scores.
_COMMON_TEXT_FROM = 20
_COMMON_VALUE_FROM = 100
_MIDDLING_VALUE_FROM = 8  # Smaller groups are too many and too alike for a tree to single out.
_NEXT_FOLDS = 10
_RECURRING_SHARE = 0.05  # Of the rows, that repeat an earlier row's text.
_VALUE_FOLDS = 20  # They cost no more than five, and leave a small group more of its rows.
_SEARCHED_ROWS = 25_000  # A sample breaks up small groups, so it is large.
_SEARCHED_NUMBERS = 64  # Wider rows are mostly pixels or signals, which no search helps.
_SEARCHED_CODES = 16
_PROBED_ROWS = 1000
_MOST_DISTINCT = 0.9  # Of those, in a column of codes.
_SEARCHED_TARGETS = 4
_LEAST_SEARCHED_ROWS = 300
_CHUNK_ROWS = 8192
_LARGEST_VALUE = 1e150


class Derived(NamedTuple):
    """Fitted steps, and all rows as those would give them had they not been seen."""

    steps: tuple[Step, ...]
    X: Array
    spans: tuple[ColumnSpan, ...]  # Of the categories that stay flags, and last of the scores.


def dense_width(width: int, spans: Sequence[ColumnSpan], n_classes: int) -> int:
    """Return about how many columns `derive_columns` gives."""
    wide = _list_wide(spans, n_classes)
    n_scores = min(n_classes, _MOST_SCORES)
    return width + sum(n_scores - (span.stop - span.start) for span in wide)


def derive_columns(
    training_set: TrainingSet, spans: Sequence[ColumnSpan], scaler: Scaler | None, workers: Workers
) -> Derived:
    """Return dense rows in which scores replace the wide spans, and telling columns join them.

    `scaler` is what the table's numbers have gone through, if anything.
    """
    X = training_set.X
    rows = training_set.rows
    values = X[rows].data if issparse(X) else X[rows] if rows.size < len(X) else X
    if not -_LARGEST_VALUE < values.min(initial=0) <= values.max(initial=0) < _LARGEST_VALUE:
        raise extreme_value_error(X, rows)
    classes = segment_ids(training_set.class_offsets)
    wide = _list_wide(spans, int(classes[-1]) + 1)
    n_numbers = spans[0].start if spans else X.shape[1]
    numbers = _choose_numbers(training_set, n_numbers)
    own_spans = [span for span in spans if span.role != "vectors"]
    ranges = [(k, k + 1) for k in numbers] + [(span.start, span.stop) for span in own_spans]
    parts = np.array(ranges, np.int64).reshape(-1, 2)
    keys = RowKeys.fit(X, rows, np.ones(X.shape[1], bool))
    texts = [span for span in wide if span.role != "category"]
    by_text = _key_texts(training_set, texts, keys)
    recurring = [s for s, own in zip(texts, by_text, strict=True) if _recurs(own)]
    scored = [span for span in wide if span.role == "category"] + recurring
    is_scored = [False] * len(numbers) + [span in scored for span in own_spans]
    combinations: list[tuple[int, ...]] = [(int(k),) for k in np.flatnonzero(is_scored)]
    crosses = None
    slopes = []
    if parts.size and rows.size >= _LEAST_SEARCHED_ROWS:
        residuals = _leave_residuals(training_set, keys, parts, numbers, is_scored)
        combinations += residuals.choose_values()
        slopes = residuals.choose_slopes([own[0] for own in combinations if len(own) == 1])
        if len(numbers) == n_numbers:
            crosses = residuals.choose_crosses(*_list_units(scaler, len(parts)))
    kept = np.ones(X.shape[1], bool)
    for span in wide:
        kept[span.start : span.stop] = False
    weights, text_scores = _score_texts(training_set, texts, by_text, workers)
    tables, value_scores = _score_values(training_set, keys, parts, combinations, slopes)
    step = LinearScores(np.flatnonzero(kept), weights, tables)
    steps: tuple[Step, ...] = (step,) if weights or tables else ()
    if not (steps or crosses):
        return Derived((), to_dense(X), tuple(spans))
    dense = np.zeros((X.shape[0], step.width + (crosses.kinds.size if crosses else 0)))
    first = step.kept.size
    for scores in text_scores + value_scores:
        dense[rows, first : first + scores.shape[1]] = scores
        first += scores.shape[1]
    for part in batch_slices(len(dense), _CHUNK_ROWS):  # So that nothing large is copied.
        dense[part, : step.kept.size] = to_dense(X[part][:, step.kept])
        if crosses:
            dense[part, step.width :] = crosses.cross(dense[part, : step.width])
    if crosses:
        steps += (replace(crosses, n_features=step.width),)
    places = kept.cumsum() - 1
    moved = [
        span._replace(start=int(places[span.start]), stop=int(places[span.stop - 1]) + 1)
        for span in spans
        if span not in wide
    ]
    return Derived(steps, dense, (*moved, ColumnSpan("", "scores", step.kept.size, step.width)))


def _list_wide(spans: Sequence[ColumnSpan], n_classes: int) -> list[ColumnSpan]:
    def is_scored(span: ColumnSpan) -> bool:
        if span.role != "category":
            return n_classes <= _MOST_TEXT_CLASSES
        return span.stop - span.start > _FLAGS_UP_TO

    return list(filter(is_scored, spans))


def _choose_numbers(training_set: TrainingSet, n_numbers: int) -> Array:
    """Return the numbers to search. Of very many, those are the ones that may be codes."""
    if n_numbers <= _SEARCHED_NUMBERS:
        return np.arange(n_numbers)
    rows = take_evenly(training_set.rows, _PROBED_ROWS)
    ranked = np.sort(to_dense(training_set.X[rows][:, :n_numbers]), 0)
    sizes = 1 + np.count_nonzero(np.diff(ranked, axis=0), 0)
    repeating = np.flatnonzero((sizes > _FLAGS_UP_TO) & (sizes < _MOST_DISTINCT * rows.size))
    return np.sort(repeating[(-sizes[repeating]).argsort(kind="stable")[:_SEARCHED_CODES]])


def _list_units(scaler: Scaler | None, n_parts: int) -> tuple[Array, Array]:
    """Return the factors and shifts that give the numbers among the parts their own units."""
    scales = np.ones(n_parts)
    shifts = np.zeros(n_parts)
    if scaler and scaler.scale.size == scaler.offset.size == scaler.width <= n_parts:
        scales[: scaler.width] = inverse_spread(scaler.scale)
        shifts[: scaler.width] = scaler.offset
    return scales, shifts


def _leave_residuals(
    training_set: TrainingSet, keys: RowKeys, parts: Array, searched: Array, is_scored: list[bool]
) -> Residuals:
    """Return the search on a sample of the rows."""
    step = -(-training_set.rows.size // _SEARCHED_ROWS)
    X = training_set.X[training_set.rows[::step]]
    classes = segment_ids(training_set.class_offsets)[::step]
    by_part = keys.compute_parts(X, list_owners(parts, X.shape[1]), len(parts)).T.copy()
    numbers = to_dense(X[:, searched]).T.copy()
    columns = [
        Part(own, numbers[k] if k < searched.size else None, is_scored[k])
        for k, own in enumerate(by_part)
    ]
    n_classes = classes[-1] + 1
    if n_classes <= _SEARCHED_TARGETS:
        directions = _list_classes(n_classes)
    else:
        directions = np.random.default_rng(0).standard_normal((n_classes, _SEARCHED_TARGETS))
    return Residuals(directions[classes], columns)


def _score_values(
    training_set: TrainingSet,
    keys: RowKeys,
    parts: Array,
    combinations: list[tuple[int, ...]],
    slopes: list[tuple[int, int]],
) -> tuple[ValueTables | None, list[Array]]:
    """Return the tables of the combinations and slopes, and the rows' scores from other folds."""
    if not combinations:
        return None, []
    used = np.unique(np.concatenate(combinations))
    owners = list_owners(parts[used], keys.n_features)
    by_part = keys.compute_parts(training_set.X, owners, used.size)[training_set.rows]
    classes = segment_ids(training_set.class_offsets)
    folds = deal_units(training_set.units, classes, _VALUE_FOLDS)
    weights = training_set.weights / training_set.weights.mean()
    tables = []
    found = []
    wanted: list[tuple[tuple[int, ...], Array | None]] = [(own, None) for own in combinations]
    for coded, number in slopes:
        is_upper = mark_upper_half(
            to_dense(training_set.X[:, parts[number, :1]])[training_set.rows]
        )
        wanted.append(((coded,), 2 * (is_upper - is_upper.mean())))
    for combination, sides in wanted:
        own = used.searchsorted(combination)
        distinct, values = np.unique(by_part[:, own].sum(1), return_inverse=True)
        scores, left_out = _score_groups(values, classes, weights, folds, sides)
        tables.append(ValueTable(own, distinct, scores))
        found.append(left_out)
    return ValueTables(keys, parts[used], tuple(tables)), found


def _score_groups(
    values: Array, classes: Array, weights: Array, folds: Array, sides: Array | None
) -> tuple[Array, Array]:
    """Return each value's scores, and each row's from other folds.

    They are its classes' shares less the overall ones, shrunk as if by one more row, and last the
    logarithm of its count. With `sides`, shape (n_rows, 1), the shares are those of the rows on one
    side less those on the other.
    """
    directions = _choose_directions(values, classes, weights)
    prior = np.bincount(classes, weights) @ directions / weights.sum()
    targets = np.column_stack([directions - prior, np.ones(len(directions))])[classes]
    targets *= weights[:, None]
    if sides is not None:
        targets[:, :-1] *= sides
    cells = np.unique(values * _VALUE_FOLDS + folds, return_inverse=True)[1]
    totals, in_fold = (
        np.column_stack([np.bincount(groups, column) for column in targets.T])
        for groups in (values, cells)
    )
    left_out = totals[values] - in_fold[cells]
    # Trees can single out a value of many rows, and read a row's label off what its score lacks.
    sizes = np.bincount(values)[values]
    middling = np.flatnonzero((sizes >= _MIDDLING_VALUE_FROM) & (sizes < _COMMON_VALUE_FROM))
    left_out[middling] = _sum_next_folds(values[middling], folds[middling], targets[middling])
    common = sizes >= _COMMON_VALUE_FROM
    left_out[common] = totals[values[common]]
    return _shrink(totals), _shrink(left_out)


def _sum_next_folds(values: Array, folds: Array, targets: Array) -> Array:
    """Return an estimate of the other rows' totals, from only the folds that follow a row's own.

    Its noise hides which label is missing.
    """
    distinct, places = np.unique(values, return_inverse=True)
    by_fold = np.zeros((_VALUE_FOLDS, distinct.size, targets.shape[1]), np.float32)
    np.add.at(by_fold, (folds, places), targets.astype(np.float32))
    follows = np.roll(np.eye(_VALUE_FOLDS, dtype=np.float32), 1, 1)
    window = sum(np.roll(follows, k, 1) for k in range(_NEXT_FOLDS))
    return np.tensordot(window, by_fold, 1)[folds, places] * (_VALUE_FOLDS / _NEXT_FOLDS)


def _shrink(totals: Array) -> Array:
    mass = np.maximum(totals[:, -1:], 0)
    return np.hstack([totals[:, :-1] / (mass + 1), np.log1p(mass)]).astype(np.float32)


def _choose_directions(values: Array, classes: Array, weights: Array) -> Array:
    """Return the directions to score: each class itself, or those in which values differ most."""
    n_classes = classes[-1] + 1
    if n_classes <= _MOST_SCORES:
        return _list_classes(n_classes)
    counts = sp.csr_array((weights, (values, classes)))
    counts = sp.csr_array(counts / np.sqrt(counts.sum(1) + 1)[:, None])
    directions = np.random.default_rng(0).standard_normal((n_classes, _MOST_SCORES))
    for _ in range(4):
        directions = np.linalg.qr(counts.T @ (counts @ directions))[0]
    return directions


def _list_classes(n_classes: int) -> Array:
    """Return a direction for each class. Of two, one would mirror the other."""
    return np.eye(n_classes)[:, int(n_classes == 2) :]


def _key_texts(training_set: TrainingSet, spans: list[ColumnSpan], keys: RowKeys) -> Array:
    """Return keys that are equal for equal texts, shape (n_spans, n_rows)."""
    if not spans:
        return np.empty((0, 0))
    owners = list_owners(np.array([[span.start, span.stop] for span in spans]), keys.n_features)
    return keys.compute_parts(training_set.X, owners, len(spans))[training_set.rows].T


def _recurs(texts: Array) -> bool:
    """Whether a text is a category too."""
    return np.unique(texts).size <= (1 - _RECURRING_SHARE) * texts.size


def _score_texts(
    training_set: TrainingSet, spans: list[ColumnSpan], by_text: Array, workers: Workers
) -> tuple[Csr | None, list[Array]]:
    """Return the terms' weights, and the training rows' margins from other folds."""
    if not spans:
        return None, []
    X = as_csr(training_set.X)[training_set.rows]
    blocks = []
    found = []
    for span, texts in zip(spans, by_text, strict=True):
        terms = X[:, span.start : span.stop]
        scores, left_out = _score_text(terms, training_set, workers)
        # Common texts crowd at the margin, where the folds' noise would drown their differences.
        _, places, counts = np.unique(texts, return_inverse=True, return_counts=True)
        common = np.flatnonzero(counts[places] >= _COMMON_TEXT_FROM)
        left_out[common] = terms[common] @ scores
        block = Csr.from_scipy(sp.csr_array(scores.T))
        blocks.append(
            replace(block, indices=block.indices + np.uint32(span.start), width=X.shape[1])
        )
        found.append(left_out)
    return Csr.stacked(blocks), found


def _score_text(
    terms: SparseMatrix, training_set: TrainingSet, workers: Workers
) -> tuple[Array, Array]:
    """Return the term weights of a linear SVM for each class, and each row's score out of fold.

    The weights are the mean of the folds', so they need no further fit.
    """
    classes = segment_ids(training_set.class_offsets)
    weights = training_set.weights / training_set.weights.mean()
    folds = deal_units(training_set.units, classes, _TEXT_FOLDS)
    learner = LinearLearner(Csr.from_scipy(terms), True, workers)
    first = 1 if classes[-1] == 1 else 0  # Two classes need only one SVM.
    signs = np.where(classes == np.arange(first, classes[-1] + 1)[:, None], 1.0, -1.0)
    problems = Problems.on_same_rows(np.arange(classes.size), signs)
    own = np.empty(signs.shape[::-1])
    fits: list[BinarySolutions] = []
    for fold in np.unique(folds):
        fits += learner.train(problems, [Stage(_TEXT_C * weights * (folds != fold), _TEXT_TOL)])
        own[folds == fold] = fits[-1].margins.reshape(signs.shape).T[folds == fold]
    mean = np.mean([fit.weights.to_scipy().toarray().T for fit in fits], 0)
    return mean, own - np.mean([fit.bias for fit in fits], 0)
