"""Replace a model's held-out rows by labelled rows that the caller brings."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from svmtree._features.training_set import hash_rows
from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import RANKED_CLASSES, HeldOut, Judged
from svmtree._tables.origin import Batch
from svmtree._trust.familiarity import assess_rows
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count

LEAST_ROWS = 19  # For sets at 95%. Fewer would only spoil the record that the model has.
# A kind of row with a smaller share is mostly strays of the other kind, and keeps its old record.
_LEAST_SHARE = 0.25
_LEVEL = 0.95  # Of the test that a threshold must pass.


class FreshRows(NamedTuple):
    """Labelled rows as the model judged them, less the copies of training rows."""

    judged: Judged
    known: Array  # Marks those of known sources.
    keys: Array  # Equal rows share one.
    sources: Array  # As text, which is empty where no column names one.
    n_copies: int


def judge_rows(
    ensemble: Ensemble, batch: Batch, truth: Array, sources: Array | None, n_jobs: int | None
) -> FreshRows:
    """Return the model's answers. A label that the model lacks has a number past its own."""
    truth = np.where(truth < ensemble.tree.n_classes, truth, -1)
    ranking = ensemble.rank(batch.X, RANKED_CLASSES, n_jobs, np.maximum(truth, 0))
    familiarity = assess_rows(ensemble, batch, n_jobs)
    judged = Judged.plain(ranking, truth, np.ones(truth.size))
    judged = judged._replace(strangeness=familiarity.strangeness)
    keys = hash_rows(batch.X, np.ones(batch.X.shape[1], bool))
    sources = np.full(truth.size, "") if sources is None else sources
    new = familiarity.copies < 0
    by_row = familiarity.known[new], keys[new], sources[new].astype(object)
    return FreshRows(judged.take(new), *by_row, int(np.count_nonzero(~new)))


def with_fresh_rows(ensemble: Ensemble, parts: list[FreshRows]) -> Ensemble:
    """Return a copy of the ensemble whose promises rest on `parts`."""
    judged = Judged.stack([part.judged for part in parts])
    known, keys, sources = map(np.concatenate, zip(*(part[1:4] for part in parts), strict=True))
    rows = np.arange(known.size)
    # Where rows recur by nature, each is an observation. Elsewhere a repeat shows nothing new.
    if not (ensemble.held_out and ensemble.held_out.copies.any()):
        pairs = np.column_stack([keys.view(np.int64), judged.truth])
        _, rows, counts = np.unique(pairs, True, return_counts=True, axis=0)
        judged.weights[rows] = counts
        rows.sort()
    least = max(LEAST_ROWS, _LEAST_SHARE * rows.size)
    old, new = rows[known[rows]], rows[~known[rows]]
    if max(old.size, new.size) < least:
        n_copies = sum(part.n_copies for part in parts)
        left_out = f"{describe_copies(n_copies)} " if n_copies else ""
        raise ValueError(
            f"{left_out}Calibrating needs at least {LEAST_ROWS} other rows that differ, "
            f"and better some hundreds, but there are {max(old.size, new.size)}."
        )
    if ensemble.known and old.size >= least:
        record = _make_record(judged.take(old), 1.0)
        ensemble = replace(ensemble, known=ensemble.known._replace(held_out=record))
    if new.size >= least:
        effect = _measure_design_effect(judged.hits[new], sources[new])
        ensemble = replace(ensemble, held_out=_make_record(judged.take(new), effect))
    return ensemble


def describe_copies(n_copies: int) -> str:
    return f"Left out {format_count(n_copies, 'row')} that the model was trained on."


def _measure_design_effect(hits: Array, sources: Array) -> float:
    """Return how many rows say as much as one would, given that those of a source err together."""
    from scipy.special import stdtrit  # Slow to import, and no prediction needs it.

    names, places = np.unique(sources[sources != ""].astype(str), return_inverse=True)
    errors = (hits - hits.mean())[sources != ""]
    if names.size < 2 or not errors.any():
        return 1.0
    effect = np.square(np.bincount(places, errors)).sum() / np.square(errors).sum()
    # Few sources show their own spread only roughly.
    doubt = (stdtrit(names.size - 1, _LEVEL) / stdtrit(np.inf, _LEVEL)) ** 2
    return max(1.0, float(effect * doubt * names.size / (names.size - 1)))


def _make_record(judged: Judged, design_effect: float) -> HeldOut:
    record = cast(HeldOut, HeldOut.join([judged]))
    return replace(record, weights=record.weights / design_effect, fresh=True)
