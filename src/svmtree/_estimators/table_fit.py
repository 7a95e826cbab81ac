"""Fit an estimator on a settled table: read its cells, learn their encoding, and train."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svmtree._estimators.base import TreeEstimator, set_ensemble
from svmtree._estimators.code_list import apply_code_list
from svmtree._estimators.costs import apply_costs, list_costs
from svmtree._estimators.equal_rows import (
    overrule_equal_rows,
    overrule_equal_texts,
    with_corrections,
)
from svmtree._estimators.review_marks import ReviewMarks
from svmtree._estimators.settling import (
    SettledTable,
    gather_clues,
    usual_row_weight,
)
from svmtree._estimators.targets import check_weights
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._model.background import Background, sample_rows
from svmtree._tables.cells import factorize, text_cells
from svmtree._tables.code_book import CodeBook
from svmtree._tables.drift import ColumnProfile
from svmtree._tables.leaks import find_leaks
from svmtree._tables.schema import ParsedColumns
from svmtree._tables.sentence_encoder import SentenceEncoder
from svmtree._tables.table import Table, locate_errors
from svmtree._tables.table_encoder import Recoder, TableEncoder, add_vectors
from svmtree._utils.arrays import Array, InputData, Label
from svmtree._utils.warn import warn_caller


class TableRows(NamedTuple):
    """All that a fit learns from."""

    settled: SettledTable
    table: Table  # Under the schema's names.
    parsed: ParsedColumns
    y: InputData
    sample_weight: InputData  # None if all rows weigh the same.
    book: CodeBook | None
    titles: Array | None  # Marks the rows that are the code list's titles.
    corrected: Array  # The numbers of the rows whose labels must hold.
    marks: ReviewMarks
    costs: dict[Label, float] | None


def prepare_rows(
    model: Any, settled: SettledTable, y: InputData, sample_weight: InputData, marks: ReviewMarks
) -> TableRows:
    """Return the rows under a `TableClassifier`'s code list, less those that are overruled."""
    n_rows = len(settled.table)
    weights = check_weights(sample_weight, n_rows)
    if n_rows:
        _warn_of_leaks(settled, y)
    book = None
    titles = None
    if model.codes is not None or model.recode is not None:
        coded = apply_code_list(model, settled, y, weights, marks.current)
        settled, y, weights, book, titles, guessed = coded
        marks = marks.padded(guessed.size)
        marks = marks._replace(guessed=marks.guessed | guessed)
    table = settled.schema.align(settled.table)
    parsed = settled.schema.parse(table)
    winners = np.empty(0, np.int64)
    if marks.reviewed.any():
        if settled.schema.having("text"):
            weights = overrule_equal_texts(parsed, y, weights, marks, titles)
        weights, winners = overrule_equal_rows(parsed, weights, marks.reviewed, titles)
    if model.costs:  # A mistyped label should not cost a whole fit.
        list_costs(model.costs, list(dict.fromkeys(np.asarray(y, object).flat)))
    unweighted = sample_weight is None and weights.all()
    return TableRows(
        settled,
        table,
        parsed,
        y,
        None if unweighted else weights,
        book,
        titles,
        winners,
        marks,
        model.costs,
    )


def fit_rows(
    estimator: TreeEstimator, rows: TableRows, sentences: SentenceEncoder | None, watched: bool
) -> TableEncoder:
    """Fit the estimator, and return the encoder that it was fitted behind."""
    schema = rows.settled.schema
    table = rows.table
    parsed = add_vectors(rows.parsed, schema, table, sentences, watched)
    weights = check_weights(rows.sample_weight, len(table))
    if isinstance(estimator, SDTClassifierCV):
        weights = weights / usual_row_weight(parsed, weights)
    encoder = replace(TableEncoder.fit(schema, parsed, weights), sentences=sentences)
    with locate_errors(table, encoder.feature_names):
        if isinstance(estimator, SDTClassifierCV):
            _tune(estimator, encoder, rows._replace(parsed=parsed))
        else:
            estimator.fit(encoder.encode(parsed), rows.y, rows.sample_weight)
    if rows.costs:
        costs = list_costs(rows.costs, estimator.classes_.tolist())
        set_ensemble(estimator, apply_costs(estimator.predictor_.ensemble, costs))
    if rows.corrected.size:
        ensemble = with_corrections(estimator.predictor_, encoder, parsed, rows.y, rows.corrected)
        set_ensemble(estimator, ensemble)
    background = _fit_background(encoder, rows._replace(parsed=parsed), weights)
    set_ensemble(estimator, replace(estimator.predictor_.ensemble, background=background))
    return replace(encoder.hide_rare(parsed, weights), profile=_fit_profile(rows))


def _tune(estimator: SDTClassifierCV, encoder: TableEncoder, rows: TableRows) -> None:
    parsed = rows.parsed
    clues = gather_clues(encoder, rows.table, parsed)
    clues = clues._replace(titles=rows.titles)
    if rows.marks.unfair.any() or rows.marks.guessed.any():
        clues = clues._replace(
            unfair=rows.marks.unfair | rows.marks.guessed, guessed=rows.marks.guessed
        )
    features = encoder.encode(parsed)
    # A fold must not know the words of its validation rows. Fills and spreads barely differ.
    schema = encoder.schema
    recode = Recoder(schema, parsed, encoder.flagged).encode if schema.having("text") else None
    groups = rows.settled.groups
    estimator._fit_features(  # noqa: SLF001
        features, rows.y, rows.sample_weight, groups, clues, recode, rows.costs
    )


def _fit_background(encoder: TableEncoder, rows: TableRows, weights: Array) -> Background | None:
    if encoder.schema.sparse:
        return None
    if rows.titles is not None and not rows.titles.all():
        weights = weights * ~rows.titles
    X = encoder.encode(rows.parsed.take(sample_rows(weights)))
    return Background.of_table(X, encoder.feature_sources()[1], encoder.spans)


def _fit_profile(rows: TableRows) -> ColumnProfile | None:
    """Titles say nothing of what new rows will look like."""
    schema = rows.settled.schema
    if rows.titles is None:
        return ColumnProfile.fit(schema, rows.table, rows.parsed)
    own = np.flatnonzero(~rows.titles)
    if not own.size:
        return None
    return ColumnProfile.fit(schema, rows.table.rows(own), rows.parsed.take(own))


def _warn_of_leaks(settled: SettledTable, y: InputData) -> None:
    table = settled.schema.align(settled.table)
    codes = factorize(text_cells(np.asarray(y, object).flat))[1]
    if codes.size != len(table):
        return
    # A source that has one label is no leak: its new sources are judged apart.
    for name, how in find_leaks(table, settled.schema.needed, codes).items():
        advice = table.advice("--ignore", "ignore=")
        warn_caller(
            f"The column {name!r} {how}, so it gives the label away. "
            f"Unless it is known at prediction too, pass it to {advice}."
        )
