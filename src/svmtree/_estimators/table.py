"""A classifier for tables of raw columns."""

import copy
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from svmtree._estimators import parameters
from svmtree._estimators.base import TreeClassifier, TreeEstimator, get_predictor
from svmtree._estimators.classifier import SDTClassifier
from svmtree._estimators.costs import COSTS
from svmtree._estimators.reporting import delegate_callbacks, with_callbacks
from svmtree._estimators.review_marks import ReviewMarks
from svmtree._estimators.settling import (
    SettledTable,
    settle_no_rows,
    settle_table,
)
from svmtree._estimators.table_fit import fit_rows, prepare_rows
from svmtree._estimators.targets import check_class_count
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._estimators.validation import clear_fit
from svmtree._io.encoder_files import load_encoder
from svmtree._serving.answers import Reader
from svmtree._tables.cells import first_spellings
from svmtree._tables.code_book import CodeBook
from svmtree._tables.dates import ORDERS
from svmtree._tables.frames import as_table
from svmtree._tables.matrix_encoder import MatrixEncoder
from svmtree._tables.schema import TableSchema
from svmtree._tables.sentence_encoder import SentenceEncoder
from svmtree._tables.table import Table
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils import rules
from svmtree._utils.archive import Content, pickled_under
from svmtree._utils.arrays import Array, InputData, Label
from svmtree._utils.dask.collections import is_lazy, materialize, materialize_all
from svmtree._utils.files import PathLike
from svmtree._utils.limits import MOST_CLASSES

_NAMES = rules.Rule(lambda v: isinstance(v, str | list | tuple), "column names") | rules.NONE
_TREES = rules.Rule(
    lambda v: isinstance(v, SDTClassifier | SDTClassifierCV), "an SDTClassifier, an SDTClassifierCV"
)
_RULES = dict.fromkeys(["numeric", "categorical", "text", "ignore"], _NAMES) | {
    "estimator": _TREES | rules.NONE,
    "encoder": rules.Rule(lambda v: isinstance(v, str | os.PathLike), "a hub name, a folder")
    | rules.NONE,
    "costs": COSTS,
    "dates": rules.one_of(*ORDERS) | rules.NONE,
}
_PASSED_ON = ("class_weight", "n_jobs", "random_state")
_PASSED_TO_TUNING = ("scoring", "cv", "time_budget")


@pickled_under("svmtree")
class TableClassifier(TreeClassifier):
    """A tree classifier that takes a table as it is: numbers, categories, dates, text and gaps.

    `svmtree train` makes one of these. `X` may be a pandas, polars or Arrow table, a dict of
    columns, a list of records, one record, or a matrix. Columns are matched by name, and by
    position where there are no names. A column whose values at prediction are clearly unlike
    training's draws a warning.

    Parameters
    ----------
    estimator : SDTClassifierCV or SDTClassifier, default=None
        Fitted on the encoded columns. None is `SDTClassifierCV()`.
    numeric, categorical, text, ignore : column name or list of them, default=None
        Overrule what a column is taken for.
    dates : "day-first" or "month-first", default=None
        How to read dates such as 01/02/2024, where the column itself does not show it.
    encoder : str or path, default=None
        A pretrained sentence encoder for the text columns: a name on the Hugging Face Hub, such as
        "Xenova/all-MiniLM-L6-v2", or a folder. It needs the `encoder` extra. A tree
        on its vectors joins the average; an `SDTClassifier` gets them as further features. The
        fitted model holds the encoder, and needs no network.
    codes : path, table or dict, default=None
        A code list: a file or a table with `code`, `title` and perhaps `parent`, or a dict from
        codes to titles. The titles are learned from, so a code without rows can be predicted, and
        `fit()` needs no rows at all. A label that the list lacks is an error.
    recode : path or dict, default=None
        A concordance to a revised list, which maps each old code to a list of new ones. The rows
        of a split code go to its likeliest successor.
    costs : dict, default=None
        The cost of missing a row of each class, such as `{"fraud": 20}`. The others cost 1. The
        model then answers with the least expected cost, and its probabilities stay as they are.
    scoring, cv, time_budget
        As in `SDTClassifierCV`. A value other than None overrules that of `estimator`.
    class_weight, n_jobs, random_state
        As in `SDTClassifier`. A value other than None overrules that of `estimator`.

    Attributes
    ----------
    estimator_ : SDTClassifierCV or SDTClassifier
        The fitted estimator, on the encoded columns.
    best_params_ : dict
        The settings that an `SDTClassifierCV` chose.
    best_score_ : float
        Its validated accuracy, on the hardest kind of new row that the data shows.
    accuracies_ : dict
        The validated accuracy on each kind of row that the data shows: "known" for rows like those
        of training, "new" for new sources or later dates, and "repeated" for copies.
    titles_ : dict
        The title of each code and parent. It is empty without `codes`.
    roles_ : dict
        Each column's role: "number", "date", "category", "text" or "ignored".
    classes_, children_, hierarchy_, predictor_, n_features_in_, feature_names_in_
        As in `SDTClassifier`.
    """

    estimator_: TreeEstimator
    feature_names_in_: Array
    costs: dict[Label, float] | None = None  # Pickles before format 4 have none.

    def __init__(
        self,
        estimator: SDTClassifier | SDTClassifierCV | None = None,
        *,
        numeric: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        dates: str | None = None,
        encoder: PathLike | None = None,
        codes: InputData = None,
        recode: InputData = None,
        costs: dict[Label, float] | None = None,
        scoring: str | Callable[..., float] | None = None,
        cv: InputData = None,
        time_budget: float | None = None,
        class_weight: dict[Label, float] | str | None = None,
        n_jobs: int | None = None,
        random_state: parameters.Seed = None,
    ) -> None:
        self.estimator = estimator
        self.numeric = numeric
        self.categorical = categorical
        self.text = text
        self.ignore = ignore
        self.dates = dates
        self.encoder = encoder
        self.codes = codes
        self.recode = recode
        self.costs = costs
        self.scoring = scoring
        self.cv = cv
        self.time_budget = time_budget
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def set_params(self, **params: object) -> Self:
        """Set parameters. Names such as `estimator__Cs` reach the default estimator too."""
        nested = any(name.startswith("estimator__") for name in params)
        if nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = SDTClassifierCV()
        return super().set_params(**params)

    def fit(
        self,
        X: InputData = None,
        y: InputData = None,
        sample_weight: InputData = None,
        groups: InputData = None,
        corrected: InputData = None,
    ) -> Self:
        """Learn the columns' encoding and the tree. Rows of one of `groups` share a fold.

        `groups` has a value for each row, or is the name of a column, which is then no feature.
        `corrected` is True for the rows whose label overrules that of equal rows. They
        train, and never validate.
        """
        estimator = self._make_estimator()
        if self.codes is not None and (y is None or not np.size(y)):
            if X is not None and len(X):
                raise ValueError("The rows of X need labels. For the titles alone, call fit().")
            return self._fit_settled(
                estimator, X, settle_no_rows(self), y, None, ReviewMarks.none(0)
            )
        tuned = isinstance(estimator, SDTClassifierCV)
        if not tuned and (groups is not None or estimator.kernel == "precomputed"):
            raise ValueError(
                "With an SDTClassifier, a table takes no groups and no precomputed kernel."
            )
        if X is None:
            raise ValueError("fit needs rows and their labels, or else a code list as codes=.")
        X, y, sample_weight = materialize_all(X, y, sample_weight)
        labels = np.asarray(y, object)
        if labels.ndim == 1 and labels.size > MOST_CLASSES:
            check_class_count(len(set(map(str, labels))))  # Before the long work on the columns.
        y = _unify_labels(y)
        look = tuned and estimator.cv is None
        settled = settle_table(self, as_table(X), None, y, sample_weight, materialize(groups), look)
        marks = ReviewMarks.of_corrected(corrected, len(settled.table))
        return self._fit_settled(estimator, X, settled, y, sample_weight, marks)

    def score(self, X: InputData, y: InputData, sample_weight: InputData = None) -> float:
        """Return the weighted share of rows that are predicted rightly."""
        labels = y if is_lazy(y) else _unify_labels(y, get_predictor(self).classes_.tolist())
        return super().score(X, labels, sample_weight)

    @property
    def best_params_(self) -> dict[str, object]:
        return self.estimator_.best_params_

    @property
    def best_score_(self) -> float:
        score = self.estimator_.best_score_
        held_out = self.predictor_.ensemble.held_out
        # The search scores the likeliest classes, which under costs are not the answers.
        is_priced = self.costs and not self.estimator_.scoring
        return held_out.accuracy if is_priced and held_out else score

    @property
    def titles_(self) -> dict[Label, str]:
        return get_predictor(self).titles_

    @property
    def roles_(self) -> dict[str, str]:
        schema = cast(TableEncoder, get_predictor(self).encoder).schema
        return {c.name: schema.shown_role(c) for c in schema.columns if c.name != schema.target}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _make_estimator(self) -> TreeEstimator:
        """Check the parameters, forget any earlier fit, and return the estimator to fit."""
        parameters.check_all(self, **_RULES)
        clear_fit(self)
        estimator = SDTClassifierCV() if self.estimator is None else clone(self.estimator)
        own = {name: getattr(self, name) for name in (*_PASSED_ON, *_PASSED_TO_TUNING)}
        given = {name: value for name, value in own.items() if value is not None}
        if not isinstance(estimator, SDTClassifierCV) and given.keys() & _PASSED_TO_TUNING:
            raise ValueError("An SDTClassifier is not tuned, so it takes no scoring, cv or budget.")
        estimator.set_params(**given)
        if self.costs and estimator.class_weight is not None:
            raise ValueError("Give costs or class_weight, but not both: each would count a miss.")
        return estimator

    @with_callbacks
    def _fit_settled(
        self,
        estimator: TreeEstimator,
        X: InputData,
        settled: SettledTable,
        y: InputData,
        sample_weight: InputData,
        marks: ReviewMarks,
    ) -> Self:
        """Do the work of `fit`, once the roles of the columns of `X` are known."""
        rows = prepare_rows(self, settled, y, sample_weight, marks)
        watched = bool(estimator.verbose) or (self.estimator is None and sys.stderr.isatty())
        sentences = self._load_encoder(rows.table, rows.settled.schema, watched)
        if sentences:
            sentences = replace(sentences, n_jobs=estimator.n_jobs)
        with delegate_callbacks(self, estimator, X, y):
            encoder = fit_rows(estimator, rows, sentences, watched)
            attach_estimator(self, estimator, encoder, rows.book)
        return self

    def __getstate__(self) -> Content:
        """The inner estimator's trees are this one's, and are pickled once."""
        state = dict(super().__getstate__())
        if "estimator_" in state:
            state["estimator_"] = copy.copy(self.estimator_)
            del state["estimator_"].predictor_
        return state

    def __setstate__(self, state: Content) -> None:
        super().__setstate__(state)
        if "estimator_" in state:
            encoder = MatrixEncoder(self.predictor_.encoder.width)
            self.estimator_.predictor_ = replace(self.predictor_, encoder=encoder)

    def _load_encoder(
        self, table: Table, schema: TableSchema, watched: bool
    ) -> SentenceEncoder | None:
        if self.encoder is not None and not schema.having("text"):
            advice = table.advice("--text", "text=")
            raise table.fault(f"an encoder needs a column of text. Name one with {advice}.")
        if self.encoder is None:
            return None
        return load_encoder(self.encoder, watched)

    def _reader(self) -> Reader:
        predictor = get_predictor(self)
        encoder = predictor.encoder
        n_jobs = self.n_jobs or self.estimator_.n_jobs
        return Reader(
            predictor.ensemble,
            self.classes_,
            encoder.read,
            encoder.naming_errors,
            n_jobs,
            predictor.code_book,
            encoder.gather,
            encoder.read_sources,
        )


def fit_settled_table(
    model: TableClassifier,
    settled: SettledTable,
    y: InputData,
    sample_weight: InputData,
    marks: ReviewMarks,
) -> TableClassifier:
    """Fit on a table whose roles are known already, because `svmtree train` shows them first."""
    estimator = model._make_estimator()  # noqa: SLF001
    return model._fit_settled(estimator, settled.table, settled, y, sample_weight, marks)  # noqa: SLF001


def attach_estimator(
    model: TableClassifier,
    estimator: TreeEstimator,
    encoder: TableEncoder,
    book: CodeBook | None = None,
) -> None:
    """Make `model` fitted, given an estimator that was fitted on `encoder`'s features."""
    model.estimator_ = estimator
    model.classes_ = estimator.classes_
    model.predictor_ = replace(estimator.predictor_, encoder=encoder, code_book=book)
    schema = encoder.schema
    names = list(model.roles_)
    model.n_features_in_ = schema.indexed.width if schema.indexed else len(names)
    if schema.named:
        model.feature_names_in_ = np.array(names, object)


def _unify_labels(y: InputData, known: Sequence[Label] = ()) -> InputData:
    """Give labels that differ only in their Unicode form one spelling: the known or first one."""
    labels = np.asarray(y, object)
    texts = dict.fromkeys(each for each in (*known, *labels.flat) if isinstance(each, str))
    changes = {old: new for old, new in first_spellings(texts).items() if old != new}
    if changes:
        return np.array([changes.get(each, each) for each in labels.flat], object)
    return y
