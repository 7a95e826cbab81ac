"""How like the training data a row is: a copy, of a known source, new, or strange."""

from typing import NamedTuple

import numpy as np

from svmtree._model.ensemble import Ensemble
from svmtree._tables.origin import Batch
from svmtree._utils.arrays import Array, Matrix


class Familiarity(NamedTuple):
    """The arrays have shape (n_samples,)."""

    copies: Array  # The row's place in the model's `Memory`, or -1.
    known: Array  # Whether the held-out rows of known sources speak for it.
    strangeness: Array


def assess_rows(ensemble: Ensemble, batch: Batch, n_jobs: int | None) -> Familiarity:
    """Return how familiar each row is. A column that names its source outranks its distance."""
    strangeness = ensemble.strangeness(batch.X, n_jobs).max(1)
    nothing = np.full(strangeness.size, -1)
    copies = ensemble.memory.find(batch.X) if ensemble.memory else nothing
    sources = ensemble.known
    known = np.zeros(strangeness.size, bool)
    if sources and sources.held_out and sources.gate:
        known = sources.gate.mark_known(batch.X)
    elif sources and sources.held_out and batch.known is not None:
        known = batch.known
    elif sources and sources.near is not None:
        distances = sources.neighbours.measure(batch.X)[:, 0] if sources.neighbours else strangeness
        known = distances <= sources.near
    return Familiarity(copies, known, strangeness)


def score_familiarity(ensemble: Ensemble, X: Matrix, n_jobs: int | None) -> Array:
    """Return how like the training data each row is, shape (n_samples,)."""
    costs = [member.weight * member.strangeness_cost for member in ensemble.members]
    return ensemble.rank(X, 1, n_jobs).fit - ensemble.strangeness(X, n_jobs) @ costs


def list_accuracies(ensemble: Ensemble) -> dict[str, float]:
    """Return the validated accuracy on each kind of row that the training data showed."""
    if ensemble.known:
        records = {"known": ensemble.known.held_out, "new": ensemble.held_out}
    else:
        records = {"known": ensemble.held_out}
    found = {kind: record.accuracy for kind, record in records.items() if record}
    recurring = [record for record in records.values() if record and record.copies.any()]
    if recurring:
        found["repeated"] = recurring[0].take(recurring[0].copies).accuracy
    elif ensemble.memory and ensemble.memory.votes:
        found["repeated"] = ensemble.memory.votes.accuracy
    return found
