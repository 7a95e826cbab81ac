"""A classifier for tables of raw columns."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from svmtree._columns.dates import ORDERS
from svmtree._columns.frames import table_of
from svmtree._columns.layout import Layout, layout_of
from svmtree._columns.scaling import Scaling, scaling_of
from svmtree._columns.table import Table
from svmtree._dask.lazy import all_gathered, gathered
from svmtree._estimators import parameters as rules
from svmtree._estimators.base import TreeClassifier
from svmtree._estimators.classifier import SDTClassifier
from svmtree._estimators.data import forget
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._inputs.checks import checked_weights
from svmtree._runtime.arrays import Array

_NAMES = rules.Rule(lambda v: isinstance(v, str | list | tuple), "column names") | rules.NONE
_TREES = rules.Rule(
    lambda v: isinstance(v, SDTClassifier | SDTClassifierCV), "an SDTClassifier, an SDTClassifierCV"
)
_RULES = dict.fromkeys(["numeric", "categorical", "text", "ignore"], _NAMES) | {
    "estimator": _TREES | rules.NONE,
    "dates": rules.one_of(*ORDERS) | rules.NONE,
}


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
    classes_, children_, hierarchy_, n_features_in_, feature_names_in_
        As in `SDTClassifier`.
    """

    _layout: Layout
    _scaling: Scaling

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the columns' encoding and the tree. Rows of one of `groups` share a fold."""
        X, y, sample_weight, groups = all_gathered(X, y, sample_weight, groups)
        table = table_of(X)
        return self._fit(table, self._layout_of(table, None), y, sample_weight, groups)

    @property
    def roles_(self) -> dict[str, str]:
        self._fitted  # noqa: B018  (raises if there has been no fit)
        return {c.name: c.role for c in self._layout.columns if c.name != self._layout.target}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _layout_of(self, table: Table, target: str | None) -> Layout:
        rules.check_all(self, **_RULES)
        roles = {} if target is None else {target: "label"}
        asked = {
            "number": self.numeric,
            "category": self.categorical,
            "text": self.text,
            "ignored": self.ignore,
        }
        for role, names in asked.items():
            for name in map(
                table.find, [names] if isinstance(names, str) else map(str, names or ())
            ):
                if roles.setdefault(name, role) != role:
                    raise table.fault(f"column {name!r} cannot be both {roles[name]} and {role}.")
        return layout_of(table, roles, self.dates)

    def _fit(self, table: Table, layout: Layout, y: Any, sample_weight: Any, groups: Any) -> Self:
        forget(self)
        parsed = layout.parsed(layout.aligned(table))
        scaling = scaling_of(layout, parsed, checked_weights(sample_weight, len(table)))
        X = scaling.applied(layout, parsed)

        def encode(weights: Array) -> Any:
            return scaling_of(layout, parsed, weights).applied(layout, parsed)

        estimator = SDTClassifierCV() if self.estimator is None else clone(self.estimator)
        if isinstance(estimator, SDTClassifierCV):
            learns = bool(parsed.counts) or scaling.centre.any() or scaling.flagged.size
            estimator._fit(X, y, sample_weight, groups, encode if learns else None)
        elif groups is not None or estimator.kernel == "precomputed":
            raise ValueError(
                "With an SDTClassifier, a table takes no groups and no precomputed kernel."
            )
        else:
            estimator.fit(X, y, sample_weight)
        return self._assembled(estimator, layout, scaling)

    def _assembled(self, estimator: Any, layout: Layout, scaling: Scaling) -> Self:
        self.estimator_, self.classes_ = estimator, estimator.classes_
        self._layout, self._scaling, self._model = layout, scaling, estimator._model
        own = [column.name for column in layout.columns if column.name != layout.target]
        self.n_features_in_ = layout.indexed.width if layout.indexed else len(own)
        if layout.named:
            self.feature_names_in_ = np.array(own, object)
        return self

    def _features(self, X: Any) -> Any:
        return self._scaling.applied(
            self._layout, self._layout.parsed(self._layout.aligned(table_of(gathered(X))))
        )

    def _feature_names(self) -> list[str]:
        return self._scaling.feature_names(self._layout)

    @property
    def _threads(self) -> int | None:
        return self.estimator_.n_jobs
