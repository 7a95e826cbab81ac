"""Checked training data."""

from typing import Any, NamedTuple

from svmtree._utils.arrays import Array


class LabelledData(NamedTuple):
    """Classes without weight are `absent`, and their rows have weight zero."""

    X: Any
    codes: Array
    weights: Array
    classes: Array
    class_factors: Array
    absent: Array
