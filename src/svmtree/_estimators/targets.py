"""Check labels and weights, and say in which row a fault lies."""

from numbers import Number

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from svmtree._utils.arrays import Array, InputData, Labels
from svmtree._utils.limits import MOST_CLASSES


def encode_labels(y: InputData) -> tuple[Labels, Array]:
    """Return the sorted labels, shape (n_classes,), and each row's index into them."""
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        _check_one_kind(y)  # NumPy would quietly turn the numbers among them into text.
    y = column_or_1d(y, warn=True)
    if y.dtype == object:
        _check_one_kind(y)
        if len(y) and not isinstance(y[0], str):
            y = np.array(y.tolist())
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        row = np.flatnonzero(~np.isfinite(y))[0]
        raise ValueError(f"Input y contains NaN or infinity: the label in row {row} is missing.")
    classes, codes = np.unique(y, return_inverse=True)
    if classes.dtype.kind not in "biuUO":
        check_classification_targets(
            classes[:2].repeat(2) if _are_whole_floats(classes) else classes
        )
    check_class_count(classes.size)
    return classes, codes


def check_class_count(n_classes: int) -> None:
    if n_classes > MOST_CLASSES:
        raise ValueError(
            f"The {n_classes:,} labels in y exceed the limit of {MOST_CLASSES:,} classes."
        )


def _are_whole_floats(classes: Array) -> bool:
    return classes.dtype.kind == "f" and bool((classes == np.round(classes)).all())


def _check_one_kind(y: InputData) -> None:
    """Raise `ValueError` unless the labels are all strings or all numbers, with none missing."""
    kinds = set(map(type, y))
    if all(issubclass(kind, str) for kind in kinds):
        return
    for row, label in enumerate(y):
        if not isinstance(label, str | Number | np.bool_) or label != label:
            raise ValueError(
                f"Unknown label type: the label in row {row} is {label!r}. "
                "Every row needs a string or a whole number, and none may be missing."
            )
        if isinstance(label, str) != isinstance(y[0], str):
            raise ValueError(
                f"Labels are of mixed types: row 0 has {y[0]!r} and row {row} has {label!r}. "
                "Use either strings or numbers."
            )


def check_weights(sample_weight: InputData, n_rows: int) -> Array:
    """Return the weights as floats, shape (n_rows,). None gives ones, and a number is repeated.

    Negative weights, or only zeros, raise `ValueError`.
    """
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Number):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if (weights < 0).any():
        row = weights.argmin()
        raise ValueError(f"Weights must not be negative, but row {row} has {weights[row]}.")
    if not weights.any():
        raise ValueError("All sample weights are zero: at least two classes need some weight.")
    return weights
