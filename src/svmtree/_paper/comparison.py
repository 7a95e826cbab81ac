"""Compare the tree with the baselines on the same folds, each with the same tuning effort."""

import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from svmtree._estimators.classifier import SDTClassifier
from svmtree._estimators.settling import SettledTable, gather_clues
from svmtree._features.scaler import fit_scaler
from svmtree._paper.crammer_singer import CrammerSingerSVM
from svmtree._paper.reductions import (
    DAGSVM,
    HierarchicalSVM,
    OneVsAllSVM,
    OneVsOneSVM,
    OutputCodeSVM,
)
from svmtree._tables.table import locate_errors
from svmtree._tables.table_encoder import TableEncoder
from svmtree._training.labelled import LabelledData
from svmtree._training.validation.folds import Split, hardest_splits
from svmtree._training.validation.structure import arrange_rows
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, issparse
from svmtree._utils.csr import as_matrix

METHODS: dict[str, Callable[..., BaseEstimator]] = {
    "svmtree": SDTClassifier,
    "svmtree, greedy": partial(SDTClassifier, decision="greedy"),
    "one-vs-all": OneVsAllSVM,
    "one-vs-one": OneVsOneSVM,
    "DAGSVM": DAGSVM,
    "Crammer-Singer": CrammerSingerSVM,
    "hierarchical": HierarchicalSVM,
    "output codes": OutputCodeSVM,
}
_INNER_FOLDS = 4  # Settings are chosen on one of them.
# The grids are coarse, since every method tries every setting in every fold.
_LINEAR_COSTS = (0.01, 0.1, 1.0, 10.0, 100.0)
_KERNEL_COSTS = (1.0, 10.0, 100.0)
_GAMMA_FACTORS = (0.25, 1, 4)


class _Part(NamedTuple):
    """A fold's training or test rows, in the order in which `fit` and `score` take them."""

    X: Matrix
    y: Array
    weights: Array


class Comparison:
    """A nested cross-validation of all `METHODS` on one table."""

    def __init__(
        self,
        data: SettledTable,
        labels: Array,
        weights: Array | None,
        kernel: str | None,
        n_folds: int,
        seed: int,
    ) -> None:
        # Every fold is of new sources, so their column could only mislead.
        data = data._replace(schema=data.schema.without_source())
        self._data = data
        self._seed = seed
        table = data.schema.align(data.table)
        self._parsed = data.schema.parse(table)
        self._codes = np.unique(labels, return_inverse=True)[1]
        weights = np.ones(self._codes.size) if weights is None else weights
        encoder = TableEncoder.fit(data.schema, self._parsed, weights)
        self._features = encoder.encode(self._parsed)
        self._clues = gather_clues(encoder, table, self._parsed)
        self._folds = self._split_rows(weights, n_folds)
        wide = data.schema.sparse or data.schema.having("text")
        self.kernel = kernel or ("linear" if wide else "rbf")
        self.n_steps = len(self._folds) * len(METHODS)

    def run_methods(self, advance: Callable[[], object]) -> list[Content]:
        """Return each method's accuracy and times. `advance` is called after each of `n_steps`."""
        runs: dict[str, list[Content]] = {name: [] for name in METHODS}
        for split in self._folds:
            outer = self._encode_fold(split)
            inner = self._encode_fold(self._split_rows(split.training, _INNER_FOLDS)[0])
            for name, method in METHODS.items():
                runs[name].append(self._run_method(method, inner, outer))
                advance()
        return [{"method": name} | _summarise_folds(each) for name, each in runs.items()]

    def _split_rows(self, weights: Array, count: int) -> list[Split]:
        """Return up to `count` folds of the rows that have weight, as the tuner would make them."""
        data = LabelledData.from_codes(self._features, self._codes, weights)
        with locate_errors(self._data.table, None):
            rows = arrange_rows(data, self._clues, self._seed, self._data.groups, True)
        splits = [
            split
            for split in hardest_splits(rows.whole, rows.structure, rows.data, count)
            if split.validation.any() and np.unique(self._codes[split.training > 0]).size > 1
        ]
        if len(splits) < 2 or np.diff(rows.whole.class_offsets).max() < 2:
            raise self._data.table.fault(
                "there are too few rows in a class, or too few groups, to compare on."
            )
        return splits

    def _encode_fold(self, split: Split) -> list[_Part]:
        """Return the training and test parts, encoded and scaled as the training rows suggest."""
        schema = self._data.schema
        X = TableEncoder.fit(schema, self._parsed, split.training).encode(self._parsed)
        if not schema.having("text"):
            rows = np.flatnonzero(split.training)
            with locate_errors(self._data.table, None):
                X = as_matrix(fit_scaler(X, rows, split.training[rows], issparse(X)).transform(X))
        sides = [(np.flatnonzero(weights), weights) for weights in split]
        return [_Part(X[rows], self._codes[rows], weights[rows]) for rows, weights in sides]

    def _make_grid(self, X: Matrix) -> Iterator[dict[str, float]]:
        """Return the settings to try. Gamma is relative to the rows' mean squared length."""
        if self.kernel == "linear":
            return ({"C": C} for C in _LINEAR_COSTS)
        spread = (X * X).sum() / X.shape[0]
        if spread == 0:
            spread = 1.0
        pairs = itertools.product(_KERNEL_COSTS, _GAMMA_FACTORS)
        return ({"C": C, "gamma": factor / spread} for C, factor in pairs)

    def _run_method(
        self, method: Callable[..., BaseEstimator], inner: list[_Part], outer: list[_Part]
    ) -> Content:
        """Tune a method on `inner`, and return its accuracy, times and convergence on `outer`."""
        make = partial(method, kernel=self.kernel, random_state=self._seed)
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            locate_errors(self._data.table, None),
        ):
            grid = self._make_grid(inner[0].X)
            best = max(grid, key=lambda each: make(**each).fit(*inner[0]).score(*inner[1]))
            start = time.perf_counter()
            model = make(**best).fit(*outer[0])
            fitted = time.perf_counter()
            predictions = model.predict(outer[1].X)
        times = {"fit": fitted - start, "predict": time.perf_counter() - fitted}
        accuracy = np.average(predictions == outer[1].y, weights=outer[1].weights)
        converged = model.optimality_gap_ <= model.tol
        return times | {"accuracy": float(accuracy), "converged": converged}


def _summarise_folds(runs: list[Content]) -> Content:
    """Return a method's mean accuracy, its deviation and the median times over the folds."""
    accuracies = [run["accuracy"] for run in runs]
    return {
        "accuracy": float(np.mean(accuracies)),
        "deviation": float(np.std(accuracies, ddof=1)),
        "fold_accuracies": accuracies,
        "fit_seconds": float(np.median([run["fit"] for run in runs])),
        "predict_seconds": float(np.median([run["predict"] for run in runs])),
        "converged": all(run["converged"] for run in runs),
    }
