"""How like the training data a row is: a copy, of a known source, new, or strange."""

from typing import Any, NamedTuple

import numpy as np

from svmtree._model.ensemble import Ensemble
from svmtree._predict.gating import MarkOutside
from svmtree._predict.plan import ONE, Plan, Run
from svmtree._predict.ranking import Familiar
from svmtree._predict.routine import Feed, MatrixFeed
from svmtree._predict.rows import Slot, make_filled
from svmtree._predict.strangeness import KeepLarger
from svmtree._tables.origin import Batch
from svmtree._utils.arrays import Array, Matrix

_TOLD = "new by a column"  # The key of the space that a `_ToldFeed` fills.


class Familiarity(NamedTuple):
    """The arrays have shape (n_samples,)."""

    copies: Array  # The row's place in the model's `Memory`, or -1.
    known: Array  # Whether the held-out rows of known sources speak for it.
    strangeness: Array


class _ToldFeed(MatrixFeed):
    """Rows whose source was read beside their features, as a model of format 3 does it."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch.X)
        self._batch = batch
        self.kind = (*self.kind, _TOLD)

    def lay_out(self, plan: Plan) -> tuple[Any, Slot]:
        spaces, X = super().lay_out(plan)
        return (spaces, plan.share(_TOLD, lambda: plan.space("f8"))), X

    def write(self, run: Run, spaces: Any) -> None:
        super().write(run, spaces[0])
        run[spaces[1]][:] = np.logical_not(np.asarray(self._batch.known))

    def take(self, rows: slice) -> Feed:
        return _ToldFeed(self._batch.take(rows))


def make_feed(batch: Batch) -> Matrix | Feed:
    """Return the rows as a routine with `lay_out_familiarity` takes them."""
    return batch.X if batch.known is None else _ToldFeed(batch)


def lay_out_familiarity(ensemble: Ensemble, plan: Plan, X: Slot) -> Familiar:
    strangeness, *others = ensemble.lay_out_strangeness(plan, X)
    for other in others:
        plan.add(KeepLarger(other, np.empty(0), strangeness))
    memory = ensemble.memory
    copies = memory.lay_out_places(plan, X) if memory else plan.space("i8", 0 * ONE)
    return Familiar(copies, _lay_out_new(ensemble, plan, X, strangeness), strangeness)


def _lay_out_new(ensemble: Ensemble, plan: Plan, X: Slot, strangeness: Slot) -> Slot:
    """Return 1 for each row of a new source. A column that names it outranks the distance."""
    sources = ensemble.known
    told = plan.share(_TOLD, lambda: None)
    if sources and sources.held_out and sources.gate:
        return sources.gate.lay_out(plan, X)
    if sources and sources.held_out and told:
        return told
    if not sources or sources.near is None:
        return make_filled(plan, 1.0)
    distances = strangeness._replace(widths=(1,))
    if sources.neighbours:
        (distances,) = sources.neighbours.lay_out(plan, X)
    out = plan.space("f8")
    plan.add(MarkOutside(distances, -np.inf, sources.near, out))
    return out


def assess_rows(ensemble: Ensemble, batch: Batch, n_jobs: int | None) -> Familiarity:
    """Return how familiar each row is."""
    routine = ensemble.routines[lay_out_familiarity,]
    copies, is_new, strangeness = routine(make_feed(batch), n_jobs)
    copies = copies if ensemble.memory else np.full(is_new.size, -1)
    return Familiarity(copies, is_new == 0, strangeness)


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
