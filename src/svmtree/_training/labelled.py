"""Checked training data."""

from typing import Any, NamedTuple, Self

import numpy as np

from svmtree._utils.arrays import Array, Matrix


class LabelledData(NamedTuple):
    """Rows with their classes. `codes` and `weights` have shape (n_samples,).

    `classes` and `class_factors` have shape (n_classes,). Labels without weight are `absent`, and
    their rows have weight zero.
    """

    X: Any  # A `Matrix`, or a `Partitioned` one.
    codes: Array  # Each row's index into `classes`.
    weights: Array
    classes: Array
    class_factors: Array
    absent: Array

    @classmethod
    def from_codes(cls, X: Matrix, codes: Array, weights: Array) -> Self:
        """Return rows whose labels are numbers already. Only those with weight become classes."""
        classes = np.unique(codes[weights > 0])
        places = np.minimum(classes.searchsorted(codes), classes.size - 1)
        return cls(X, places, weights, classes, np.ones(classes.size), classes[:0])
