"""Gather the held-out rows that a tuned model's promises rest on, for each kind of new row."""

import numpy as np

from svmtree._model.held_out import HeldOut, Judged, KnownSources
from svmtree._training.structure import Structure
from svmtree._tuning.averaging import Average
from svmtree._utils.arrays import Array

_NEAR_SHARES = (0.98, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2)  # Of known sources' rows.
_STRAY_ERRORS = 0.002  # The errors that rows of new sources may add by passing as known, per row.


def record_new_rows(average: Average, structure: Structure) -> HeldOut | None:
    """Return the answers on the hardest kind of new row."""
    parts = _select_parts(average, structure, of_known_sources=False)
    return HeldOut.join(parts, by_fold=structure.kind is not None)


def record_known_sources(average: Average, structure: Structure) -> KnownSources | None:
    """Return the answers on rows of known sources, if the data has sources."""
    if structure.kind is None:
        return None
    known = _select_parts(average, structure, of_known_sources=True)
    new = _select_parts(average, structure, of_known_sources=False)
    near = _find_near(known, new) if known and new else None
    return KnownSources(structure.kind, structure.column, HeldOut.join(known), near)


def _select_parts(average: Average, structure: Structure, of_known_sources: bool) -> list[Judged]:
    pairs = zip(average.folds, average.judged, strict=False)  # Screened trees have no answers.
    parts = [part for fold, part in pairs if fold.of_known_sources == of_known_sources]
    return [part.repeat(part.weights) for part in parts] if structure.splits_copies else parts


def _find_near(known: list[Judged], new: list[Judged]) -> float | None:
    """Return the strangeness up to which rows of new sources err no more than known ones do."""
    known_strangeness, known_hits = _pool(known)
    new_strangeness, new_hits = _pool(new)
    for near in np.quantile(known_strangeness, _NEAR_SHARES):
        usual = 1 - known_hits[known_strangeness <= near].mean()
        strays = new_hits[new_strangeness <= near]
        expected = usual * strays.size
        allowed = expected + 2 * np.sqrt(expected) + _STRAY_ERRORS * new_hits.size
        if np.count_nonzero(~strays) <= allowed:
            return float(near)
    return None


def _pool(parts: list[Judged]) -> tuple[Array, Array]:
    return np.concatenate([p.strangeness for p in parts]), np.concatenate([p.hits for p in parts])
