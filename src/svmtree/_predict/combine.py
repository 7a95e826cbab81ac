"""The stages that make one answer of several: averages, the gate, votes and corrections."""

import math
from typing import NamedTuple

import numpy as np

from svmtree._predict.margins import Weights
from svmtree._predict.plan import FAULT, FLAGS
from svmtree._predict.steps import find_last_not_above
from svmtree._utils.stages import FloatRows, Floats, IntRows, Ints, stage, unpack

_LEAST_PROBABILITY = 1e-300


class Odds(NamedTuple):
    """Each row's probabilities, up to a factor, and its `Ranking.fit`."""

    values: FloatRows
    fit: Floats


class AddShare(NamedTuple):
    """Adds a weighted member's probabilities and fit to a total."""

    odds: Odds
    weight: float
    rows: Ints  # Each row's place in the total. If it is empty, all rows are there.
    shares: Floats  # By that place, a further factor. It may be empty too, like `classes`.
    classes: Ints
    total: Odds


@stage(AddShare)
def _add_share(address: int) -> None:
    odds, weight, rows, shares, classes, total = unpack(address, AddShare)
    width = odds.values.shape[1]
    for row in range(odds.fit.size):
        place = rows[row] if rows.size else row
        share = weight * shares[place] if shares.size else weight
        total.fit[place] += share * odds.fit[row]
        mass = 0.0
        for k in range(width):
            mass += odds.values[row, k]
        share /= mass
        for k in range(width):
            total.values[place, classes[k] if classes.size else k] += share * odds.values[row, k]


class TakeLogs(NamedTuple):
    """Replaces probabilities by their logarithms, times a temperature."""

    values: Floats
    temperature: float


@stage(TakeLogs)
def _take_logs(address: int) -> None:
    values, temperature = unpack(address, TakeLogs)
    for k in range(values.size):
        values[k] = temperature * math.log(max(values[k], _LEAST_PROBABILITY))


class TakePowers(NamedTuple):
    """Replaces log odds by odds against the best, and sets the fit to that one's."""

    odds: Odds
    least_log_odds: float
    registers: Ints


@stage(TakePowers)
def _take_powers(address: int) -> None:
    (values, fit), least, registers = unpack(address, TakePowers)
    for row in range(fit.size):
        best = -np.inf
        for k in range(values.shape[1]):
            best = max(best, values[row, k])
            registers[FLAGS] |= FAULT * (not abs(values[row, k]) < np.inf)
        fit[row] = best
        for k in range(values.shape[1]):
            values[row, k] = math.exp(max(values[row, k] - best, least))


class Shift(NamedTuple):
    shifts: Floats
    scores: FloatRows


@stage(Shift)
def _shift(address: int) -> None:
    shifts, scores = unpack(address, Shift)
    for row in range(scores.shape[0]):
        for k in range(shifts.size):
            scores[row, k] += shifts[k]


class AddVotes(NamedTuple):
    """Blends the labels that a copy's training rows had into its log odds."""

    places: Ints
    counts: Weights
    model_rows: float
    scores: FloatRows


@stage(AddVotes)
def _add_votes(address: int) -> None:
    places, counts, model_rows, scores = unpack(address, AddVotes)
    for row in range(places.size):
        if places[row] < 0:
            continue
        own = scores[row]
        best = -np.inf
        for k in range(own.size):
            best = max(best, own[k])
        mass = 0.0
        for k in range(own.size):
            own[k] = math.exp(own[k] - best)
            mass += own[k]
        total = model_rows
        for k in range(own.size):
            own[k] *= model_rows / mass
        for at in range(counts.offsets[places[row]], counts.offsets[places[row] + 1]):
            own[counts.indices[at]] += counts.values[at]
            total += counts.values[at]
        for k in range(own.size):
            own[k] = math.log(max(own[k] / total, _LEAST_PROBABILITY))


class Overrule(NamedTuple):
    """Puts the corrected class ahead, for the rows whose projections are known."""

    projections: FloatRows
    firsts: Floats  # The corrected rows' two projections, sorted by the first.
    seconds: Floats
    classes: Ints
    tolerance: float
    lead: float
    scores: FloatRows


@stage(Overrule)
def _overrule(address: int) -> None:
    own = unpack(address, Overrule)
    scores = own.scores
    for row in range(scores.shape[0]):
        at = find_last_not_above(own.firsts, own.projections[row, 0] + own.tolerance)
        first = abs(own.projections[row, 0] - own.firsts[at])
        if (
            first <= own.tolerance
            and abs(own.projections[row, 1] - own.seconds[at]) <= own.tolerance
        ):
            best = -np.inf
            for k in range(scores.shape[1]):
                best = max(best, scores[row, k])
            scores[row, own.classes[at]] = best + own.lead


class FindNearest(NamedTuple):
    """Writes each row's nearest centres, in order."""

    X: FloatRows
    by_feature: FloatRows  # The centres as columns.
    halves: Floats  # Half their squared lengths.
    distances: Floats
    out: IntRows


@stage(FindNearest)
def _find_nearest(address: int) -> None:
    X, by_feature, halves, distances, out = unpack(address, FindNearest)
    for row in range(out.shape[0]):
        for k in range(halves.size):
            distances[k] = halves[k]
        for feature in range(X.shape[1]):
            value = X[row, feature]
            for k in range(halves.size):
                distances[k] -= value * by_feature[feature, k]
        for rank in range(out.shape[1]):
            best = 0
            for k in range(halves.size):
                best = k if distances[k] < distances[best] else best
            out[row, rank] = best
            distances[best] = np.inf


class MarkRows(NamedTuple):
    """Gives 1 to the rows that have a number among theirs, and 0 to the others."""

    numbers: IntRows
    wanted: int
    out: Floats


@stage(MarkRows)
def _mark_rows(address: int) -> None:
    numbers, wanted, out = unpack(address, MarkRows)
    for row in range(out.size):
        out[row] = 0
        for k in range(numbers.shape[1]):
            out[row] += numbers[row, k] == wanted


class FitByBest(NamedTuple):
    """Sets each row's fit to the logarithm of its highest probability."""

    odds: Odds


@stage(FitByBest)
def _fit_by_best(address: int) -> None:
    values, fit = unpack(address, FitByBest).odds
    for row in range(fit.size):
        best = 0.0
        for k in range(values.shape[1]):
            best = max(best, values[row, k])
        fit[row] = math.log(best)
