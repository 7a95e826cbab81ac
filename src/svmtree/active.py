"""Active learning: spend labelling effort where it teaches the model most."""

import numpy as np

from svmtree._estimators.base import Model, get_predictor
from svmtree._inspection.explain.uncertainty import Picker
from svmtree._inspection.view import ModelView
from svmtree._utils import rules
from svmtree._utils.arrays import Array, InputData
from svmtree._utils.dask.collections import materialize

__all__ = ["suggest"]


def suggest(model: Model, X: InputData, n: int = 50, *, exclude: InputData = None) -> Array:
    """Return the positions in `X` of the `n` rows to label next, the most useful first.

    They are rows on which the fitted `model` is in doubt, spread over the tree's nodes and unlike
    each other. Rows equal to one in `exclude`, such as those already labelled, are passed over.
    Near-duplicates of a pick are never picked, so there may be fewer than `n`.
    """
    rules.check("n", n, rules.COUNT)
    view = ModelView(get_predictor(model))
    exclude = materialize(exclude)
    if exclude is None:
        size = 0
    elif hasattr(exclude, "shape"):  # A sparse matrix has no `len`.
        size = exclude.shape[0]
    else:
        size = len(exclude)
    picker = Picker(view, n, [view.encode(exclude)] if size else [])
    X = view.encode(X)
    picker.offer(X, np.arange(X.shape[0]))
    return picker.pick_batch()[0]
