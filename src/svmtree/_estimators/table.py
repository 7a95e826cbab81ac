"""A classifier for tables of raw columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from svmtree._estimators import parameters
from svmtree._estimators.base import TreeClassifier, TreeEstimator, get_predictor
from svmtree._estimators.classifier import SDTClassifier
from svmtree._estimators.targets import check_weights
from svmtree._estimators.tuned import EncodedTable, SDTClassifierCV
from svmtree._estimators.validation import clear_fit
from svmtree._model.answers import answer_rows
from svmtree._model.ensemble import Answer
from svmtree._preprocessing.dates import ORDERS
from svmtree._preprocessing.frames import as_table
from svmtree._preprocessing.schema import TableSchema, infer_schema
from svmtree._preprocessing.table import Table
from svmtree._preprocessing.table_encoder import TableEncoder
from svmtree._utils import rules
from svmtree._utils.arrays import Array, InputData, Matrix
from svmtree._utils.dask_collections import materialize_all

_NAMES = rules.Rule(lambda v: isinstance(v, str | list | tuple), "column names") | rules.NONE
_TREES = rules.Rule(
    lambda v: isinstance(v, SDTClassifier | SDTClassifierCV), "an SDTClassifier, an SDTClassifierCV"
)
_RULES = dict.fromkeys(["numeric", "categorical", "text", "ignore"], _NAMES) | {
    "estimator": _TREES | rules.NONE,
    "dates": rules.one_of(*ORDERS) | rules.NONE,
}


class TableWithSchema(NamedTuple):
    """A table whose columns' roles have been settled already, as `svmtree train` does first."""

    table: Table
    schema: TableSchema


class TableClassifier(TreeClassifier):
    """A tree classifier that takes a table as it is: numbers, categories, dates, text and gaps.

    `svmtree train` makes one of these. `X` may be a pandas or polars data frame, a dict of columns
    or a matrix. Columns are matched by name, and by position where there are no names.

    Parameters
    ----------
    estimator : SDTClassifierCV or SDTClassifier, default=None
        Fitted on the encoded columns. None is `SDTClassifierCV()`, inside whose validation folds
        the encoding is learned afresh.
    numeric, categorical, text, ignore : column name or list of them, default=None
        Overrule what a column is taken for.
    dates : {"day-first", "month-first"}, default=None
        How to read dates such as 01/02/2024, where the column itself does not show it.

    Attributes
    ----------
    estimator_ : SDTClassifierCV or SDTClassifier
    roles_ : dict
        Each column's role: "number", "date", "category", "text" or "ignored".
    classes_, children_, hierarchy_, predictor_, n_features_in_, feature_names_in_
        As in `SDTClassifier`.
    """

    estimator_: TreeEstimator
    feature_names_in_: Array

    def __init__(
        self,
        estimator: SDTClassifier | SDTClassifierCV | None = None,
        *,
        numeric: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        dates: str | None = None,
    ) -> None:
        self.estimator = estimator
        self.numeric = numeric
        self.categorical = categorical
        self.text = text
        self.ignore = ignore
        self.dates = dates

    def fit(
        self, X: InputData, y: InputData, sample_weight: InputData = None, groups: InputData = None
    ) -> Self:
        """Learn the columns' encoding and the tree. Rows of one of `groups` share a fold."""
        parameters.check_all(self, **_RULES)
        clear_fit(self)
        X, y, sample_weight, groups = materialize_all(X, y, sample_weight, groups)
        if not isinstance(X, TableWithSchema):
            X = TableWithSchema(table := as_table(X), infer_table_schema(self, table, None))
        parsed = X.schema.parse(X.schema.align(X.table))
        encoder = TableEncoder.fit(X.schema, parsed, check_weights(sample_weight, len(X.table)))
        features = encoder.encode(parsed)

        def encode(weights: Array) -> Matrix:
            return TableEncoder.fit(encoder.schema, parsed, weights).encode(parsed)

        estimator = SDTClassifierCV() if self.estimator is None else clone(self.estimator)
        if isinstance(estimator, SDTClassifierCV):
            learns = bool(parsed.counts) or encoder.scaler.offset.any() or encoder.flagged.size
            estimator.fit(
                EncodedTable(features, encode if learns else None), y, sample_weight, groups
            )
        elif groups is not None or estimator.kernel == "precomputed":
            raise ValueError(
                "With an SDTClassifier, a table takes no groups and no precomputed kernel."
            )
        else:
            estimator.fit(features, y, sample_weight)
        attach_estimator(self, estimator, encoder)
        return self

    @property
    def roles_(self) -> dict[str, str]:
        schema = cast(TableEncoder, get_predictor(self).encoder).schema
        return {c.name: c.role for c in schema.columns if c.name != schema.target}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _answer(self, X: InputData, answer: Answer) -> Array:
        predictor = get_predictor(self)
        encode, n_jobs = predictor.encoder.transform, self.estimator_.n_jobs
        return answer_rows(predictor.ensemble, encode, X, answer, n_jobs)


def infer_table_schema(model: TableClassifier, table: Table, target: str | None) -> TableSchema:
    """Return the table's schema, with the roles that the model's parameters ask for."""
    roles = {} if target is None else {target: "label"}
    asked = {
        "number": model.numeric,
        "category": model.categorical,
        "text": model.text,
        "ignored": model.ignore,
    }
    for role, names in asked.items():
        for name in map(table.find, [names] if isinstance(names, str) else map(str, names or ())):
            if roles.setdefault(name, role) != role:
                raise table.fault(f"column {name!r} cannot be both {roles[name]} and {role}.")
    return infer_schema(table, roles, model.dates)


def attach_estimator(
    model: TableClassifier, estimator: TreeEstimator, encoder: TableEncoder
) -> None:
    """Make `model` fitted, given an estimator that was fitted on `encoder`'s features."""
    model.estimator_, model.classes_ = estimator, estimator.classes_
    model.predictor_ = replace(estimator.predictor_, encoder=encoder)
    schema, names = encoder.schema, list(model.roles_)
    model.n_features_in_ = schema.indexed.width if schema.indexed else len(names)
    if schema.named:
        model.feature_names_in_ = np.array(names, object)
