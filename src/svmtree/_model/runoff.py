"""Rerank a row's short list with classifiers that were trained to tell those classes apart."""

from typing import NamedTuple, cast

import numpy as np

from svmtree._model.constants import PredictionConstants
from svmtree._model.functions import Margins, ask_python, make_pairs
from svmtree._model.terms import Adder
from svmtree._predict.margins import Pairs
from svmtree._predict.plan import ALL_ROWS, ONE, ROWS, Plan, Run
from svmtree._predict.rows import Slot
from svmtree._predict.search import Ends, ListRequests, WeighEvidence
from svmtree._utils.arrays import Array


class Rerankers(NamedTuple):
    """The run-off's classifiers.

    Classifier k tells class a from class b > a where `pairs[k]` is a * n_classes + b, in rising
    order. Without `pairs`, classifier c scores class c against whatever it is listed with.
    """

    n_classes: int
    pairs: Array | None

    def evidence(
        self,
        margins: Margins,
        first: int,
        top_classes: Array,
        scores: Array,
        constants: PredictionConstants,
    ) -> Array:
        """Return three features of each listed class, shape (3, n_samples, list_length).

        They are a one, the class's margin, and its log share of the list. The classifiers are the
        functions from `first` on. `scores` holds the path scores of `top_classes`.
        """
        n_rows, length = top_classes.shape
        plan = Plan()
        places = np.tile(np.arange(length), (n_rows, 1))
        ends = Ends(places, scores, top_classes, places)
        features = self.lay_out(plan, ask_python(plan, margins), first, ends, length, constants)
        run = Run(plan, n_rows)
        run.go()
        return run[features].reshape(n_rows, 3, length).transpose(1, 0, 2).copy()

    def lay_out(
        self,
        plan: Plan,
        add_margins: Adder,
        first: int,
        ends: Ends,
        length: int,
        constants: PredictionConstants,
        blend: Array | None = None,
    ) -> Slot:
        """Return the features of `evidence`, and add their `blend` to the classes' scores."""
        are_scorers = self.pairs is None
        capacity = (length if are_scorers else length * (length - 1) // 2) * ALL_ROWS
        pairs = make_pairs(plan, capacity)
        slots = plan.space("i8", capacity)
        known = np.empty(0, np.int64) if self.pairs is None else self.pairs
        whole: Slot = Pairs(*(space.cut(capacity) for space in cast(Slot, pairs)))
        classifiers = are_scorers, known, self.n_classes, first
        plan.add(ListRequests(ends.top_classes, *classifiers, whole, slots, plan.registers))
        add_margins(pairs)
        features = plan.space("f8", ROWS, 3 * length)
        room = plan.space("f8", length * length * ONE), plan.space("f8", length * ONE), features
        settings = *constants.evidence, np.empty(0) if blend is None else blend
        plan.add(WeighEvidence(ends, are_scorers, pairs, slots, *settings, *room, plan.registers))
        return features


class Runoff(NamedTuple):
    """The rerankers, with the calibrated weights of their evidence."""

    rerankers: Rerankers
    blend: Array  # What each feature of the evidence adds to a listed class's score.
