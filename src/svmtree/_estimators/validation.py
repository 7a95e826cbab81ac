"""Check the arguments of `fit` and `predict`."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_consistent_length, validate_data

from svmtree._estimators.targets import check_weights, encode_labels
from svmtree._tables.frames import as_table
from svmtree._training.labelled import LabelledData
from svmtree._training.large.partitioned import Partitioned
from svmtree._utils.arrays import Array, InputData, Label, Matrix, issparse, offsets_from_sizes
from svmtree._utils.checks import canonical_sparse
from svmtree._utils.dask import collections as dask_collections
from svmtree._utils.dask.collections import empty_partition
from svmtree._utils.rules import NOT_NEGATIVE, check
from svmtree._utils.text import format_list
from svmtree._utils.workers import Workers

_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": False, "dtype": "numeric"}


def clear_fit(estimator: BaseEstimator) -> None:
    """A fit that fails must not leave the old model beside the new data's width and names."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def check_features(estimator: BaseEstimator, X: InputData, reset: bool) -> Matrix:
    """A real-valued array or canonical CSR matrix. Values are checked where they are read."""
    plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd" and X.size
    named = hasattr(estimator, "feature_names_in_")
    if plain and not reset and not named and X.shape[1] == estimator.n_features_in_:
        return X  # scikit-learn's checks would take longer than predicting a row.
    try:
        return _as_real(validate_data(estimator, _unmask(X), reset=reset, **_CHECKS))
    except (ValueError, TypeError) as error:
        raw = _raw_columns(X)
        if not raw:
            raise
        raise ValueError(
            f"{type(estimator).__name__} takes only numbers, but X has other values in "
            f"{format_list(raw)}. Use TableClassifier, which reads words, dates and gaps."
        ) from error


def _raw_columns(X: InputData) -> list[str]:
    """Return the names of a data frame's columns that hold anything but numbers."""
    if not hasattr(X, "columns") or not len(X):
        return []
    return [name for name, cells in as_table(X).columns.items() if cells.dtype.kind not in "biuf"]


def _unmask(X: InputData) -> InputData:
    masked = isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X)
    return np.ma.filled(X.astype(float), np.nan) if masked else X


def _as_real(X: InputData) -> Matrix:
    if X.dtype.kind not in "fiubO":
        raise ValueError(f"X must hold numbers, not values of type {X.dtype}.")
    X = X.astype(np.float64) if X.dtype.kind == "O" else X
    if issparse(X):
        return canonical_sparse(X if X.dtype.kind == "f" else X.astype(np.float64))
    return X


def _check_partitions(estimator: BaseEstimator, X: InputData, workers: Workers) -> Partitioned:
    """A Dask collection's partitions, computed once and left where they are."""
    delayed = dask_collections.list_partitions(X)
    cluster = workers.cluster
    validate_data(estimator, empty_partition(X), skip_check_array=True)
    parts = workers.placed(_check_part, cluster.client.compute(delayed) if cluster else delayed)
    sizes, widths = np.array(workers.spread(np.shape, parts)).T
    estimator.n_features_in_ = int(widths[0])
    filled = [part for part, size in zip(parts, sizes, strict=True) if size]
    return Partitioned(filled, offsets_from_sizes(sizes[sizes > 0]), int(widths[0]))


def _check_part(X: InputData) -> Matrix:
    return _as_real(
        check_array(_unmask(dask_collections.materialize(X)), ensure_min_samples=0, **_CHECKS)
    )


def check_training_data(
    estimator: BaseEstimator,
    X: InputData,
    y: InputData,
    sample_weight: InputData,
    workers: Workers | None = None,
) -> LabelledData:
    """With `workers`, a Dask collection stays in its parts. Labels and weights are gathered."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    client = workers.cluster.client if workers and workers.cluster else None
    X, y, sample_weight = dask_collections.persist_together(X, y, sample_weight, scheduler=client)
    if workers and dask_collections.is_lazy(X):
        X = _check_partitions(estimator, X, workers)
    else:
        X = check_features(estimator, dask_collections.materialize(X, client), reset=True)
    classes, codes = encode_labels(dask_collections.materialize(y, client))
    check_consistent_length(range(X.shape[0]), codes)
    weights = check_weights(dask_collections.materialize(sample_weight, client), codes.size)
    totals = np.bincount(codes, weights)
    factors = _class_factors(estimator.class_weight, classes, totals)
    present = totals * factors > 0
    if present.sum() < 2:
        cause = "" if classes.size < 2 else " with a weight above zero"
        raise ValueError(
            f"At least two classes are needed, but y has {present.sum()} class{cause}."
        )
    if not present.all():
        weights = weights * present[codes]
        codes = np.maximum(present.cumsum() - 1, 0)[codes]
    return LabelledData(X, codes, weights, classes[present], factors[present], classes[~present])


def _class_factors(
    class_weight: dict[Label, float] | str | None, classes: Array, totals: Array
) -> Array:
    if class_weight is None:
        return np.ones(classes.size)
    if isinstance(class_weight, str):
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    labels = classes.tolist()
    for label, factor in class_weight.items():
        check(f"class_weight[{label}]", factor, NOT_NEGATIVE)
    # A fold may lack a class, so spare keys are wrong only if some class goes without one.
    unknown = class_weight.keys() - set(labels)
    if unknown and not class_weight.keys() >= set(labels):
        raise ValueError(f"class_weight names the label {unknown.pop()!r}, which is not in y.")
    return np.array([class_weight.get(label, 1.0) for label in labels], float)
