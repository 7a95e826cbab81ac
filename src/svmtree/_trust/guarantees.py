"""Thresholds that keep a promise: conformal sets, and answers at an asked precision."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from svmtree._model.held_out import HeldOut
from svmtree._model.ranking import Ranking
from svmtree._predict.plan import run_stage
from svmtree._predict.ranking import Climb
from svmtree._tables.cells import cell_text
from svmtree._utils.arrays import Array, Label, Labels, take_evenly

_RISK = 0.05  # The chance that the rows at hand flatter a threshold that is too lax.
_THRESHOLDS = 100  # That are tried, at quantiles: a step answers about 1% more of the rows.
_LEAST_FOLD_ROWS = 5  # Times the rows that a level needs. A smaller fold is too noisy to heed.
_CLEAR_MARGIN = 1.0  # In standard deviations of the errors.
_FAR_MORE = 2  # Times the answers. Only so much is worth a second test.
_CAUTION = 1.5  # The walk starts where it would pass even with this many times the expected errors.


def require_rows(held_out: HeldOut | None, needed: int, goal: str) -> HeldOut:
    """Return the record, or raise an error that says how many rows `goal` needs."""
    if held_out is None or held_out.truth.size < needed:
        has = 0 if held_out is None else held_out.truth.size
        advice = "Ask for less, or calibrate" if has else "Calibrate"
        raise ValueError(
            f"{goal} needs at least {needed:,} held-out rows, and this model has {has:,}. "
            f"{advice} it on labelled rows that it was not trained on."
        )
    return held_out


def set_threshold(held_out: HeldOut | None, confidence: float) -> float:
    """Return the probability from which a class enters a set, by split conformal prediction.

    Where the folds are of different sources, it is low enough for each of them.
    """
    needed = math.ceil(confidence / (1 - confidence) - 1e-9)
    held_out = require_rows(held_out, needed, f"A confidence of {100 * confidence:g}%")
    own = held_out.ranking.own
    weights = held_out.weights
    lacking = held_out.unseen + (1 - held_out.unseen) * np.average(own == 0, weights=weights)
    # In a fold of whole sources, a class may be lacking that the final model has.
    from_source_folds = held_out.folds.any() and not held_out.fresh
    if lacking > 1 - confidence and not from_source_folds:
        raise ValueError(
            f"No set can reach {100 * confidence:g}%, since about {lacking:.1%} of new rows "
            "will have a label that the model lacks."
        )
    missed = 1 - confidence / (1 - held_out.unseen)
    found = [_conformal_quantile(own, weights, missed)]
    if not held_out.folds.any():
        return found[0]
    for fold in np.unique(held_out.folds):
        rows = (held_out.folds == fold) & (own > 0)
        if np.count_nonzero(rows) >= _LEAST_FOLD_ROWS * needed:
            found.append(_conformal_quantile(own[rows], weights[rows], missed))
    return min(found)


def _conformal_quantile(own: Array, weights: Array, missed: float) -> float:
    """Return the highest of `own` that a new row falls below with a chance of at most `missed`."""
    order = own.argsort()
    allowed = missed * (weights.sum() + 1) + 1e-9
    count = weights[order].cumsum().searchsorted(allowed, "right")
    return float(own[order[count - 1]]) if count else 0.0


class CodeList(NamedTuple):
    """Each class with its ancestors, from itself upwards. A short chain repeats its top."""

    # Shape (n_classes + 1, depth), of places in `names`. The last row is for no class.
    chains: Array
    names: Array
    levels: Array  # Shape (n_classes,): how many ancestors each has.

    @classmethod
    def build(cls, labels: Labels, parents: Mapping[Label, Sequence[Label]] | None) -> Self:
        names: list[Label] = labels.tolist()
        if parents is None or (isinstance(parents, Mapping) and not parents):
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
            ancestors = given if isinstance(given, Iterable) and not np.isscalar(given) else [given]
            path = tuple(each for each in ancestors if cell_text(each))  # A gap is no parent.
            if path and str(path[-1]) == str(label):
                path = path[:-1]
            chain = [code]
            for k in range(len(path), 0, -1):
                chain.append(places.setdefault(path[:k], len(names) + len(places)))
            found.append(chain)
        depth = max(map(len, found))
        chains = np.array([chain + chain[-1:] * (depth - len(chain)) for chain in [*found, [-1]]])
        uses = Counter(path[-1] for path in places)
        inner = [path[-1] if uses[path[-1]] == 1 else " > ".join(map(str, path)) for path in places]
        everything = np.array(names + inner, object)
        return cls(chains, everything, np.array(list(map(len, found))) - 1)

    def climb(self, ranking: Ranking) -> tuple[Array, Array]:
        """Return each row's predicted class and its ancestors, and the probability under each."""
        chains = self.chains[ranking.classes[:, 0]]
        masses = np.empty(chains.shape, np.float32)
        run_stage(Climb(self.chains, ranking.classes, ranking.probabilities, masses))
        return chains, masses

    def holds(self, codes: Array, classes: Array) -> Array:
        """Return whether each of `codes`, shape (*classes.shape, depth), has the class under it."""
        return (codes[..., None] == self.chains[classes][..., None, :]).any(-1)


def precision_thresholds(
    held_out: HeldOut | None, precision: float, codes: CodeList, least_fit: float
) -> Array:
    """Return, for each best guess, the laxest probability at which answers keep the precision.

    Infinity means no answer. All classes share one threshold, but for those whose own answers
    clearly miss the precision under it.
    """
    needed = math.ceil(math.log(_RISK) / math.log(precision))
    held_out = require_rows(held_out, needed, f"A precision of {100 * precision:g}%")
    chains, masses = codes.climb(held_out.ranking)
    wrong = ~codes.holds(chains, held_out.truth)
    usual = held_out.ranking.fit >= least_fit
    trial = _Trial(masses, wrong, held_out.weights * usual, held_out.folds, precision)
    guesses = held_out.ranking.classes[:, 0]
    shared = trial.learn_then_test(needed)
    weak = np.zeros(0, np.int64)
    answered = trial.answer(shared)[0].sum()
    if answered < trial.weights.sum() / _FAR_MORE:
        # A class that is often guessed wrongly, as under class weights, must not silence the rest.
        suspects = trial.list_misses(guesses, 0.0)
        rest = trial._replace(weights=trial.weights * ~np.isin(guesses, suspects))
        laxer = rest.learn_then_test(needed, rescale=True) if suspects.size else math.inf
        if rest.answer(laxer)[0].sum() > _FAR_MORE * answered:
            strict = shared
            shared = laxer
            weak = suspects
    thresholds = np.full(codes.levels.size, shared)
    for guess in trial.list_misses(guesses, shared):
        own = trial._replace(weights=trial.weights * (guesses == guess))
        thresholds[guess] = own.tighten(max(shared, precision))
    if weak.size:
        thresholds[weak] = np.maximum(thresholds[weak], strict)
    if held_out.guessed is not None:
        thresholds[held_out.guessed] = math.inf
    return thresholds


class _Trial(NamedTuple):
    """Held-out rows on which thresholds are tried."""

    masses: Array  # The probability under each of a row's possible answers, shape (n_rows, depth).
    wrong: Array  # Whether that answer is wrong, shape (n_rows, depth).
    weights: Array  # Zero for the rows that are declined anyway.
    folds: Array
    precision: float

    def answer(self, threshold: float) -> tuple[Array, Array, Array]:
        """Return each row's weight as an answer, as an error, and as an expected error."""
        weights = self.weights * (self.masses[:, -1] >= threshold)
        answers = np.arange(weights.size), (self.masses >= threshold).argmax(1)
        return weights, weights * self.wrong[answers], weights * (1 - self.masses[answers])

    def list_misses(self, guesses: Array, threshold: float) -> Array:
        """Return the best guesses whose own answers clearly miss the precision."""
        answered, errors, _ = (np.bincount(guesses, each) for each in self.answer(threshold))
        return np.flatnonzero(_clearly_misses(answered, errors, self.precision))

    def learn_then_test(self, needed: int, rescale: bool = False) -> float:
        """Try thresholds from strict to lax, until a binomial test fails (Angelopoulos et al.).

        Where to start is chosen without the labels, so the test stays valid. With `rescale` it
        takes one number from them: how far the probabilities overstate the errors in all.
        """
        if not self.weights.any():
            return math.inf
        levels = np.arange(1, _THRESHOLDS) / _THRESHOLDS
        thresholds = np.append(
            np.unique(np.quantile(self.masses[self.weights > 0], levels))[::-1], 0
        )
        by_fold = np.array(
            [[np.bincount(self.folds, each) for each in self.answer(t)] for t in thresholds]
        )
        answered, errors, expected = by_fold.sum(2).T
        if rescale:
            expected = expected * min(1, (errors[-1] + 1) / (expected[-1] + 1))
        allowed = (1 - self.precision) * answered
        margins = (allowed - _CAUTION * expected) / np.sqrt(allowed)
        if margins.max() < _CLEAR_MARGIN:  # Caution would only pick too few rows to show anything.
            margins = (allowed - expected) / np.sqrt(allowed)
        start = int(margins.argmax())
        start = max(start, int((answered >= min(needed, answered[-1])).argmax()))
        passed = _chance_of_at_most(errors, answered, self.precision) <= _RISK
        end = start + np.count_nonzero(np.logical_and.accumulate(passed[start:]))
        if end == start:
            return math.inf
        # Rows of one source err together, so their number overstates what they show.
        in_every_fold = ~_clearly_misses(by_fold[:, 0], by_fold[:, 1], self.precision).any(1)
        kept = (in_every_fold & passed)[:end]
        return float(thresholds[:end][kept][-1]) if kept.any() else math.inf

    def tighten(self, least: float) -> float:
        """Return the laxest threshold from `least` up at which these rows keep the precision."""
        own = self.weights > 0
        trial = _Trial(
            self.masses[own], self.wrong[own], self.weights[own], self.folds[own], self.precision
        )
        stricter = take_evenly(np.unique(trial.masses[trial.masses > least]), _THRESHOLDS)
        for threshold in [least, *stricter.tolist()]:
            answered, errors, _ = (each.sum() for each in trial.answer(threshold))
            # One more error is assumed, so that a few lucky answers show nothing.
            if errors + 1 <= (1 - self.precision) * (answered + 1):
                return threshold
        return math.inf


def _chance_of_at_most(errors: Array, answered: Array, precision: float) -> Array:
    """Return the binomial distribution function, for counts that need not be whole."""
    from scipy.special import betainc  # Slow to import, and most predictions never need it.

    return betainc(np.maximum(answered - errors, 1e-12), errors + 1, precision)


def _clearly_misses(answered: Array, errors: Array, precision: float) -> Array:
    """Whether so many errors would be unlikely if the answers kept the precision."""
    fewer = _chance_of_at_most(np.maximum(errors - 1, 0), answered, precision)
    return (errors >= 1) & (1 - fewer <= _RISK)
