"""Make a fitted model answer with the least expected cost."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import HeldOut
from svmtree._tables.cells import cell_text
from svmtree._utils import rules
from svmtree._utils.arrays import Array, Label
from svmtree._utils.text import format_list

_RANGE = (1e-9, 1e9)


def _are_costs(value: object) -> bool:
    if not isinstance(value, Mapping):
        return False
    return all(isinstance(c, Real) and _RANGE[0] <= float(c) <= _RANGE[1] for c in value.values())


COSTS = rules.Rule(_are_costs, "a dict from labels to numbers from 1e-9 to 1e9") | rules.NONE


def list_costs(costs: Mapping[Label, float], labels: list[Label]) -> Array:
    """Return the cost of missing each of `labels`. A label may be given as its text."""
    texts = list(map(cell_text, labels))
    by_text = {cell_text(label): cost for label, cost in costs.items()}
    unknown = [text for text in by_text if text not in texts]
    if unknown:
        known = format_list(list(map(repr, texts)))
        raise ValueError(f"A cost is given for {unknown[0]!r}, but the labels are {known}.")
    return np.array([by_text.get(text, 1.0) for text in texts], float)


def apply_costs(ensemble: Ensemble, costs: Array) -> Ensemble:
    """Return the model that picks the highest product of probability and cost.

    Its held-out rows are answered in the same way, so that its promises are for those answers.
    """
    known = ensemble.known
    if known:
        known = known._replace(held_out=_rerank(known.held_out, costs))
    held_out = _rerank(ensemble.held_out, costs)
    return replace(ensemble, offsets=np.log(costs), held_out=held_out, known=known)


def _rerank(held_out: HeldOut | None, costs: Array) -> HeldOut | None:
    if held_out is None:
        return None
    classes, probabilities, own, fit = held_out.ranking
    order = (-probabilities * costs[classes]).argsort(1, kind="stable")
    classes, probabilities = (np.take_along_axis(a, order, 1) for a in (classes, probabilities))
    return replace(held_out, ranking=type(held_out.ranking)(classes, probabilities, own, fit))
