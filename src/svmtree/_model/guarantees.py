"""Thresholds that keep a promise: conformal sets, and answers at an asked precision."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from svmtree._model.held_out import HeldOut
from svmtree._model.ranking import Ranking
from svmtree._utils.arrays import Array, Label, Labels

_RISK = 0.05  # The chance that the rows at hand flatter a threshold that is too lax.
_THRESHOLDS = 100
_CAUTION = 1.5  # The walk starts where it would pass even with this many times the expected errors.


def require_rows(held_out: HeldOut | None, needed: int, goal: str) -> HeldOut:
    """Return the record, or raise an error that says how many rows `goal` needs."""
    if held_out is None or held_out.truth.size < needed:
        has = 0 if held_out is None else held_out.truth.size
        raise ValueError(
            f"{goal} needs at least {needed:,} held-out rows, and this model has {has:,}. "
            "Ask for less, or calibrate it on labelled rows that it was not trained on."
        )
    return held_out


def set_threshold(held_out: HeldOut | None, confidence: float) -> float:
    """Return the probability from which a class enters a set, by split conformal prediction."""
    needed = math.ceil(confidence / (1 - confidence) - 1e-9)
    held_out = require_rows(held_out, needed, f"A confidence of {100 * confidence:g}%")
    # A class that a fold lacked is one that the whole model knows.
    own = np.sort(held_out.ranking.own[held_out.fresh | (held_out.truth >= 0)])
    misses = math.floor((1 - confidence) * (own.size + 1) + 1e-9)
    if misses and not own[misses - 1]:
        raise ValueError(
            f"No set can reach {100 * confidence:g}%, since {np.mean(own == 0):.1%} of the rows "
            "that the model was calibrated on have a label that it lacks."
        )
    return float(own[misses - 1]) if misses else 0.0


class CodeList(NamedTuple):
    """Each class with its ancestors, from itself upwards. A short chain repeats its top."""

    chains: (
        Array  # Shape (n_classes + 1, depth), of places in `names`. The last row is for no class.
    )
    names: Array
    levels: Array  # Shape (n_classes,): how many ancestors each has.

    @classmethod
    def build(cls, labels: Labels, parents: Mapping[Label, Sequence[Label]] | None) -> Self:
        names: list[Label] = labels.tolist()
        if parents is None:
            chains = np.append(np.arange(labels.size), -1)[:, None]
            return cls(chains, np.array(names, object), np.zeros(labels.size, int))
        if not isinstance(parents, Mapping):
            raise ValueError("parents must map each label to its ancestors, top first.")
        by_text = {str(label): path for label, path in parents.items()}
        if not any(str(label) in by_text for label in names):
            raise ValueError(f"parents has none of the model's labels, such as {names[0]!r}.")
        places: dict[tuple[Label, ...], int] = {}  # By path, as a name may occur under several.
        found = []
        for code, label in enumerate(names):
            given: Any = by_text.get(str(label))
            path = () if given is None else (given,) if np.isscalar(given) else tuple(given)
            path = path[:-1] if path and str(path[-1]) == str(label) else path
            ups = (
                places.setdefault(path[:k], len(names) + len(places))
                for k in range(len(path), 0, -1)
            )
            found.append([code, *ups])
        depth = max(map(len, found))
        chains = np.array([chain + chain[-1:] * (depth - len(chain)) for chain in [*found, [-1]]])
        everything = np.array(names + [path[-1] for path in places], object)
        return cls(chains, everything, np.array(list(map(len, found))) - 1)

    def climb(self, ranking: Ranking) -> tuple[Array, Array]:
        """Return each row's predicted class and its ancestors, and the probability under each."""
        chains = self.chains[ranking.classes[:, 0]]
        under = self.holds(chains[:, None], ranking.classes)
        return chains, np.einsum("nkd,nk->nd", under, ranking.probabilities.astype(np.float32))

    def holds(self, codes: Array, classes: Array) -> Array:
        """Return whether each of `codes`, shape (*classes.shape, depth), has the class under it."""
        return (codes[..., None] == self.chains[classes][..., None, :]).any(-1)


def precision_threshold(
    held_out: HeldOut | None, precision: float, codes: CodeList, least_fit: float
) -> float:
    """Return the laxest probability at which answers keep the precision, or infinity.

    This is learn-then-test (Angelopoulos et al.): thresholds are tried from strict to lax, until a
    binomial test fails. Where to start is chosen without the labels, so the test stays valid.
    """
    needed = math.ceil(math.log(_RISK) / math.log(precision))
    held_out = require_rows(held_out, needed, f"A precision of {100 * precision:g}%")
    chains, masses = codes.climb(held_out.ranking)
    usual = held_out.ranking.fit >= least_fit
    wrong, masses = ~codes.holds(chains, held_out.truth)[usual], masses[usual]
    thresholds = np.append(
        np.unique(np.quantile(masses, np.arange(1, _THRESHOLDS) / _THRESHOLDS))[::-1], 0
    )
    counts = np.zeros((3, thresholds.size))
    for k, threshold in enumerate(thresholds):
        rows = np.flatnonzero(masses[:, -1] >= threshold)
        answers = rows, (masses[rows] >= threshold).argmax(1)
        counts[:, k] = rows.size, wrong[answers].sum(), (1 - masses[answers]).sum()
    from scipy.special import bdtr  # Slow to import, and most predictions never need it.

    answered, errors, expected = counts
    allowed = (1 - precision) * answered
    start = int(((allowed - _CAUTION * expected) / np.sqrt(allowed)).argmax())
    start = max(start, int((answered >= min(needed, answered[-1])).argmax()))
    passed = np.logical_and.accumulate(
        bdtr(errors, answered.astype(int), 1 - precision)[start:] <= _RISK
    )
    return float(thresholds[start:][passed][-1]) if passed.any() else math.inf
