"""Gather the held-out rows that a tuned model's promises rest on, for each kind of new row."""

from typing import NamedTuple

import numpy as np

from svmtree._model.held_out import HeldOut, Judged, KnownSources
from svmtree._model.neighbours import Neighbours
from svmtree._tuning.averaging import Average
from svmtree._tuning.folds import Fold
from svmtree._utils.arrays import Array

_NEAR_SHARES = np.arange(98, 18, -4) / 100  # Of known sources' rows.
_STRAY_ERRORS = 0.002  # The errors that rows of new sources may add by passing as known, per row.


class Assessment(NamedTuple):
    new_rows: HeldOut | None  # Of the hardest kind.
    known: KnownSources | None


def assess_average(average: Average, whole: Fold) -> Assessment:
    """Return the records of the answers that `average` gave on its folds."""
    structure = whole.study.structure
    # A kernel model holds training rows anyway. A linear one holds none, and must not start to.
    mapped = bool(structure.kind and not whole.study.sparse and average.leader.gamma)
    known: list[Judged] = []
    new: list[Judged] = []
    for fold, part in zip(average.folds, average.judged, strict=False):  # There may be no answers.
        distances = part.strangeness
        if mapped:
            distances = _map_rows(fold).measure(fold.X[fold.validation.rows])
        measured = part._replace(distances=distances)
        if structure.copies.are_split:
            measured = measured.repeat(part.weights)
        (known if fold.of_known_sources else new).append(measured)
    # No fold of new sources can be made where, say, each class has only one.
    if structure.kind is None or (known and not new):
        return Assessment(HeldOut.join(new or known), None)
    near = _find_near(known, new) if known else None
    neighbours = _map_rows(whole) if mapped and near is not None else None
    sources = KnownSources(structure.kind, structure.column, HeldOut.join(known), near, neighbours)
    return Assessment(HeldOut.join(new, by_fold=True), sources)


def _map_rows(fold: Fold) -> Neighbours:
    return Neighbours.fit(fold.X, fold.training.rows, fold.study.structure.copies.compared)


def _find_near(known: list[Judged], new: list[Judged]) -> float | None:
    """Return the distance up to which rows of new sources err no more than known ones do."""
    known_distances, known_hits = _pool(known)
    new_distances, new_hits = _pool(new)
    for near in np.quantile(known_distances, _NEAR_SHARES):
        usual = 1 - known_hits[known_distances <= near].mean()
        strays = new_hits[new_distances <= near]
        allowed = usual * strays.size + _STRAY_ERRORS * new_hits.size
        if np.count_nonzero(~strays) <= allowed:
            return float(near)
    return None


def _pool(parts: list[Judged]) -> tuple[Array, Array]:
    return np.concatenate([p.distances for p in parts]), np.concatenate([p.hits for p in parts])
