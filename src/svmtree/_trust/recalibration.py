"""Replace a model's held-out rows by labelled rows that the caller brings."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from svmtree._model.ensemble import Ensemble
from svmtree._model.held_out import RANKED_CLASSES, HeldOut, Judged
from svmtree._tables.origin import Batch
from svmtree._trust.familiarity import assess_rows
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count

LEAST_ROWS = 19  # For sets at 95%. Fewer would only spoil the record that the model has.
# A kind of row with a smaller share is mostly strays of the other kind, and keeps its old record.
_LEAST_SHARE = 0.25


class FreshRows(NamedTuple):
    """Labelled rows as the model judged them, less the copies of training rows."""

    judged: Judged
    known: Array  # Marks those of known sources.
    n_copies: int


def judge_rows(ensemble: Ensemble, batch: Batch, truth: Array, n_jobs: int | None) -> FreshRows:
    """Return the model's answers. A label that the model lacks has a number past its own."""
    truth = np.where(truth < ensemble.tree.n_classes, truth, -1)
    ranking = ensemble.rank(batch.X, RANKED_CLASSES, n_jobs, np.maximum(truth, 0))
    familiarity = assess_rows(ensemble, batch, n_jobs)
    judged = Judged.plain(ranking, truth, np.ones(truth.size))
    judged = judged._replace(strangeness=familiarity.strangeness)
    new = familiarity.copies < 0
    return FreshRows(judged.take(new), familiarity.known[new], int(np.count_nonzero(~new)))


def with_fresh_rows(ensemble: Ensemble, parts: list[FreshRows]) -> Ensemble:
    """Return a copy of the ensemble whose promises rest on `parts`."""
    n_rows = sum(part.known.size for part in parts)
    n_copies = sum(part.n_copies for part in parts)
    if n_copies and n_rows < LEAST_ROWS:
        raise ValueError(
            f"{describe_copies(n_copies)} Calibrating needs at least {LEAST_ROWS} other rows, "
            f"and better some hundreds, but there are {n_rows}."
        )
    n_known = sum(np.count_nonzero(part.known) for part in parts)
    if ensemble.known and n_known >= _LEAST_SHARE * n_rows:
        record = _make_record([part.judged.take(part.known) for part in parts])
        ensemble = replace(ensemble, known=ensemble.known._replace(held_out=record))
    if n_rows - n_known >= _LEAST_SHARE * n_rows:
        record = _make_record([part.judged.take(~part.known) for part in parts])
        ensemble = replace(ensemble, held_out=record)
    return ensemble


def describe_copies(n_copies: int) -> str:
    return f"Left out {format_count(n_copies, 'row')} that the model was trained on."


def _make_record(parts: list[Judged]) -> HeldOut:
    return replace(cast(HeldOut, HeldOut.join(parts)), fresh=True)
