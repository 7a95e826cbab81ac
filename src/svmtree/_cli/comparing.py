"""The tree and the baselines on the same folds, each with the same tuning effort."""

import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, StratifiedKFold

from svmtree._cli.training_data import PreparedData
from svmtree._estimators.baseline_joint import CrammerSingerSVM
from svmtree._estimators.baseline_reductions import (
    DAGSVM,
    HierarchicalSVM,
    OneVsAllSVM,
    OneVsOneSVM,
    OutputCodeSVM,
)
from svmtree._estimators.classifier import SDTClassifier
from svmtree._preprocessing.scaler import fit_scaler
from svmtree._preprocessing.table import locate_errors
from svmtree._preprocessing.table_encoder import TableEncoder
from svmtree._training.groups import group_units
from svmtree._utils.arrays import Array, issparse
from svmtree._utils.csr import as_matrix

METHODS: dict[str, Callable[..., Any]] = {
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


class _Part(NamedTuple):
    X: Any
    y: Array
    weights: Array


class Comparison:
    def __init__(self, data: PreparedData, kernel: str | None, n_folds: int, seed: int) -> None:
        self._data, self._seed = data, seed
        self._parsed = data.schema.parse(data.schema.align(data.table))
        self._codes = np.unique(data.labels, return_inverse=True)[1]
        self._weights = np.ones(self._codes.size) if data.weights is None else data.weights
        self._folds = self._split(self._weights.nonzero()[0], n_folds)
        wide = data.schema.sparse or data.schema.having("text")
        self.kernel = kernel or ("linear" if wide else "rbf")
        self.n_steps = len(self._folds) * len(METHODS)

    def results(self, advance: Callable[[], Any]) -> list[dict[str, Any]]:
        runs: dict[str, list[dict[str, Any]]] = {name: [] for name in METHODS}
        for training, test in self._folds:
            outer = self._parts(training, test)
            inner = self._parts(*self._split(training, _INNER_FOLDS)[0])
            for name, method in METHODS.items():
                runs[name].append(self._run(method, inner, outer))
                advance()
        return [{"method": name} | _summary(each) for name, each in runs.items()]

    def _split(self, rows: Array, count: int) -> list[tuple[Array, Array]]:
        groups = None if self._data.groups is None else group_units(self._data.groups)[rows]
        possible = (
            np.bincount(self._codes[rows]).max() if groups is None else np.unique(groups).size
        )
        if possible < 2:
            raise self._data.table.fault(
                "there are too few rows in a class, or too few groups, to compare on."
            )
        splitter = StratifiedKFold if groups is None else GroupKFold
        folds = splitter(min(count, possible), shuffle=True, random_state=self._seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About rare classes.
            return [(rows[a], rows[b]) for a, b in folds.split(rows, self._codes[rows], groups)]

    def _parts(self, training: Array, test: Array) -> list[_Part]:
        schema = self._data.schema
        weights = self._weights * (np.bincount(training, minlength=self._weights.size) > 0)
        X = TableEncoder.fit(schema, self._parsed, weights).encode(self._parsed)
        if not schema.having("text"):
            with locate_errors(self._data.table, None):
                X = as_matrix(fit_scaler(X, training, weights[training], issparse(X)).transform(X))
        return [_Part(X[rows], self._codes[rows], self._weights[rows]) for rows in (training, test)]

    def _grid(self, X: Any) -> Iterator[dict[str, float]]:
        if self.kernel == "linear":
            return ({"C": C} for C in (0.01, 0.1, 1.0, 10.0, 100.0))
        spread = (X * X).sum() / X.shape[0] or 1.0
        return (
            {"C": C, "gamma": f / spread}
            for C, f in itertools.product((1.0, 10.0, 100.0), (0.25, 1, 4))
        )

    def _run(
        self, method: Callable[..., Any], inner: list[_Part], outer: list[_Part]
    ) -> dict[str, Any]:
        make = partial(method, kernel=self.kernel, random_state=self._seed)
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            locate_errors(self._data.table, None),
        ):
            best = max(
                self._grid(inner[0].X),
                key=lambda each: make(**each).fit(*inner[0]).score(*inner[1]),
            )
            start = time.perf_counter()
            model = make(**best).fit(*outer[0])
            fitted = time.perf_counter()
            predictions = model.predict(outer[1].X)
        times = {"fit": fitted - start, "predict": time.perf_counter() - fitted}
        accuracy = np.average(predictions == outer[1].y, weights=outer[1].weights)
        return times | {
            "accuracy": float(accuracy),
            "converged": model.optimality_gap_ <= model.tol,
        }


def _summary(runs: list[dict[str, Any]]) -> dict[str, Any]:
    accuracies = [run["accuracy"] for run in runs]
    return {
        "accuracy": float(np.mean(accuracies)),
        "deviation": float(np.std(accuracies, ddof=1)),
        "fold_accuracies": accuracies,
        "fit_seconds": float(np.median([run["fit"] for run in runs])),
        "predict_seconds": float(np.median([run["predict"] for run in runs])),
        "converged": all(run["converged"] for run in runs),
    }
