"""Check labels and weights, and say in which row a fault lies."""

from numbers import Number

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from svmtree._tables.labels import TAGS_ADVICE
from svmtree._utils.arrays import Array, InputData, Labels
from svmtree._utils.limits import MOST_CLASSES


def encode_labels(y: InputData) -> tuple[Labels, Array]:
    """Return the sorted labels, shape (n_classes,), and each row's index into them."""
    _refuse_tags(y)
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        _check_one_kind(y)  # NumPy would quietly turn the numbers among them into text.
    y = column_or_1d(y, warn=True)
    if y.dtype == object:
        _check_one_kind(y)
        y = plain_labels(y)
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


def plain_labels(y: InputData) -> InputData:
    """Return numbers that are held as objects, such as a database's Decimals, as NumPy's own."""
    labels = np.asarray(y)
    if labels.dtype != object or not labels.size:
        return y
    values = labels.ravel().tolist()
    if not all(isinstance(value, Number | np.bool_) for value in values):
        return y
    plain = np.array(values)
    if plain.dtype != object:
        return plain
    plain = np.array(values, float)
    if not (np.abs(plain) < 2**63).all():
        raise ValueError("The labels in y are too large for integers. Pass them as strings.")
    if (plain == plain.round()).all():
        return np.array(list(map(int, values)))
    return plain


def check_class_count(n_classes: int) -> None:
    if n_classes > MOST_CLASSES:
        raise ValueError(
            f"The {n_classes:,} labels in y exceed the limit of {MOST_CLASSES:,} classes."
        )


def _refuse_tags(y: InputData) -> None:
    if isinstance(y, list | tuple) or getattr(y, "dtype", None) == np.dtype(object):
        for row, label in enumerate(y):
            if isinstance(label, list | tuple | set | np.ndarray) and np.size(list(label)) > 1:
                raise ValueError(f"Row {row} of y has several labels. {TAGS_ADVICE}")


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
