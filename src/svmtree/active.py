"""Active learning: spend labelling effort where it teaches the model most."""

from typing import Any

import numpy as np

from svmtree._dask.lazy import gathered
from svmtree._estimators import parameters as rules
from svmtree._runtime.arrays import Array
from svmtree._views.doubts import Picker
from svmtree._views.subject import Subject

__all__ = ["suggest"]


def suggest(model: Any, X: Any, n: int = 50, *, exclude: Any = None) -> Array:
    """The positions in `X` of the `n` rows to label next, the most useful first.

    They are rows on which the fitted `model` is in doubt, spread over the tree's nodes and unlike
    each other. Rows equal to one in `exclude`, such as those already labelled, are passed over.
    Near-duplicates of a pick are never picked, so there may be fewer than `n`.
    """
    rules.check("n", n, rules.COUNT)
    subject, exclude = Subject(model), gathered(exclude)
    nothing = exclude is None or not (
        exclude.shape[0] if hasattr(exclude, "shape") else len(exclude)
    )
    picker = Picker(subject, n, [] if nothing else [subject.matrix(exclude)])
    X = subject.matrix(X)
    picker.offer(X, np.arange(X.shape[0]))
    return picker.picks()[0]
