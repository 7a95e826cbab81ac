"""Find the rows of a table that are equal, and let corrected ones overrule the others."""

from collections import Counter
from dataclasses import replace

import numpy as np

from svmtree._estimators.review_marks import ReviewMarks
from svmtree._features.training_set import hash_rows
from svmtree._model.corrections import Corrections
from svmtree._model.ensemble import Ensemble, top_class
from svmtree._serving.predictor import Predictor
from svmtree._tables.cells import factorize, text_cells
from svmtree._tables.labels import match_labels
from svmtree._tables.schema import ParsedColumns, TableSchema
from svmtree._tables.table import Table
from svmtree._tables.table_encoder import TableEncoder
from svmtree._tables.words import normalize
from svmtree._utils.arrays import Array, InputData, issparse, to_dense


def number_equal_rows(parsed: ParsedColumns) -> Array:
    """Return a number that equal rows share. Texts are equal if their terms are."""
    hashes = np.zeros(parsed.numbers.shape[0], np.uint64)
    numbers = parsed.numbers
    if not issparse(numbers):
        numbers = np.where(np.isnan(numbers), np.inf, numbers)  # NaN has many bit patterns.
    for part in (numbers, *parsed.counts):
        if part.shape[1]:
            hashes = hashes * np.uint64(3) + hash_rows(part, np.ones(part.shape[1], bool))
    return np.unique(hashes, return_inverse=True)[1]


def count_conflicts(schema: TableSchema, table: Table, labels: Array) -> int:
    """Return how many distinct texts of an aligned table come with more than one label."""
    columns = []
    for column in schema.having("text"):
        distinct, places = table.distinct(column.name)
        plain = [" ".join(normalize(text).split()) for text in distinct]
        columns.append(np.array(plain, object)[places].tolist())
    pairs = set(zip(zip(*columns, strict=True), labels.tolist(), strict=True))
    uses = Counter(texts for texts, _ in pairs if any(texts))
    return sum(count > 1 for count in uses.values())


def overrule_equal_texts(
    parsed: ParsedColumns, y: InputData, weights: Array, marks: ReviewMarks, spared: Array | None
) -> Array:
    """Return the weights without the older rows that several agreeing corrections contradict.

    Those have the same texts and categories, whatever their dates and amounts.
    """
    patterns = number_equal_rows(parsed._replace(numbers=np.empty((weights.size, 0))))
    classes = factorize(text_cells(np.asarray(y, object).flat))[1]
    reviewed = marks.reviewed & (weights > 0)
    lowest = np.full(patterns.max() + 1, classes.max() + 1)
    highest = np.full(lowest.size, -1)
    np.minimum.at(lowest, patterns[reviewed], classes[reviewed])
    np.maximum.at(highest, patterns[reviewed], classes[reviewed])
    several = np.bincount(patterns, reviewed & marks.changed) > 1
    overruled = (several & (lowest == highest))[patterns] & (classes != lowest[patterns])
    if spared is not None:
        overruled &= ~spared
    return weights * ~overruled


def overrule_equal_rows(
    parsed: ParsedColumns, weights: Array, corrected: Array, spared: Array | None
) -> tuple[Array, Array]:
    """Return the weights without the rows that are overruled, and the rows that overrule them.

    Of equal corrected rows, the last counts. The rows that `spared` marks keep their weight.
    """
    patterns = number_equal_rows(parsed)
    candidates = np.flatnonzero(corrected & (weights > 0))[::-1]
    winners = candidates[np.unique(patterns[candidates], return_index=True)[1]]
    overruled = np.isin(patterns, patterns[winners])
    overruled[winners] = False
    if spared is not None:
        overruled &= ~spared
    return weights * ~overruled, winners


def with_corrections(
    predictor: Predictor, encoder: TableEncoder, parsed: ParsedColumns, y: InputData, rows: Array
) -> Ensemble:
    """Return the ensemble with a table of those corrected `rows` that it would still get wrong."""
    X = encoder.encode(parsed)
    classes = match_labels(y, predictor.classes_, X.shape[0])
    found = predictor.ensemble.predict_in_batches(X[rows], top_class, predictor.n_jobs)
    wrong = rows[found != classes[rows]]
    if not wrong.size:
        return predictor.ensemble
    sizes = np.maximum(to_dense(abs(X).max(0)).ravel(), 1.0)
    for span in encoder.spans:
        if span.role == "vectors":  # They are rounded otherwise on another processor.
            sizes[span.start : span.stop] = np.inf
    return replace(predictor.ensemble, corrections=Corrections.fit(X[wrong], classes[wrong], sizes))
