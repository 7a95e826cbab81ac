"""Checked training data."""

from typing import Any, NamedTuple

from svmtree._utils.arrays import Array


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
