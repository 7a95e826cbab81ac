"""The stages that find a row's best classes, and decide whether it gets an answer.

Scores come by end of the search, each for all the classes under a node. Where `nodes` has no
columns, they come by class.
"""

from typing import NamedTuple

import numpy as np

from svmtree._utils.stages import (
    Bytes,
    FloatRows,
    Floats,
    IntRows,
    Ints,
    ShortIntRows,
    ShortInts,
    SingleRows,
    Singles,
    stage,
    unpack,
)

# The bits of a row's outcome. The last two are reasons why it got no answer.
ANSWERED, COPY, STRANGE, NEW = 1, 2, 4, 8
GUESSED = -1.0  # In place of a remembered row's chance, if no person has seen its label.


class FindBest(NamedTuple):
    """Writes the best classes in order, and their columns in `scores`. Lower ones win ties."""

    nodes: IntRows
    scores: FloatRows
    lowest: ShortIntRows  # As `Tree.lowest_classes` gives them.
    n_classes: int
    classes: IntRows
    places: IntRows


@stage(FindBest)
def _find_best(address: int) -> None:
    nodes, scores, lowest, n_classes, classes, places = unpack(address, FindBest)
    k = classes.shape[1]
    by_end = nodes.shape[1] > 0
    for row in range(scores.shape[0]):
        count = 0
        for place in range(scores.shape[1]):
            if by_end and nodes[row, place] < 0:
                break
            score = scores[row, place]
            for rank in range(k if by_end else 1):
                new = lowest[nodes[row, place], rank] if by_end else place
                at = count if new < n_classes else k
                while at and new < n_classes:
                    ahead = scores[row, places[row, at - 1]]
                    if ahead > score or (ahead == score and classes[row, at - 1] < new):
                        break
                    at -= 1
                    if at + 1 < k:
                        classes[row, at + 1] = classes[row, at]
                        places[row, at + 1] = places[row, at]
                if at == k:
                    break
                classes[row, at] = new
                places[row, at] = place
                count = min(k, count + 1)


class Normalize(NamedTuple):
    """Turns odds into probabilities, and copies out those at `places`."""

    nodes: IntRows
    sizes: Ints
    odds: FloatRows
    places: IntRows
    out: FloatRows


@stage(Normalize)
def _normalize(address: int) -> None:
    nodes, sizes, odds, places, out = unpack(address, Normalize)
    for row in range(odds.shape[0]):
        mass = 0.0
        for k in range(odds.shape[1]):
            if not nodes.shape[1]:
                mass += odds[row, k]
            elif nodes[row, k] >= 0:
                mass += odds[row, k] * sizes[nodes[row, k]]
        for k in range(odds.shape[1]):
            odds[row, k] /= mass
        for k in range(out.shape[1]):
            out[row, k] = odds[row, places[row, k]]


class Climb(NamedTuple):
    """Writes the probability under the best class, and under each of its ancestors."""

    chains: IntRows  # As in `CodeList`.
    classes: IntRows
    probabilities: FloatRows
    masses: SingleRows  # Held-out rows are stored in float32, and a threshold is one of theirs.


@stage(Climb)
def _climb(address: int) -> None:
    chains, classes, probabilities, masses = unpack(address, Climb)
    depth = chains.shape[1]
    for row in range(masses.shape[0]):
        for level in range(depth):
            code = chains[classes[row, 0], level]
            mass = np.float32(0)
            for k in range(classes.shape[1]):
                is_under = False
                for step in range(depth):
                    is_under |= chains[classes[row, k], step] == code
                if is_under:
                    mass += np.float32(probabilities[row, k])
            masses[row, level] = mass


class Rules(NamedTuple):
    """When a row gets an answer. The first rule is for new rows, and any second for known ones."""

    thresholds: FloatRows  # Of the probability, by best guess.
    least_fits: Floats
    reaches: Floats  # Of the strangeness.


class Familiar(NamedTuple):
    """How like the training data each row is."""

    copies: Ints  # Its place in the model's `Memory`, or -1. Without a memory it is empty.
    is_new: Floats
    strangeness: Floats


class Remembered(NamedTuple):
    """The arrays of a `Memory`."""

    classes: ShortInts
    chances: Singles
    overrules_from: float  # The chance from which a label is given against the best guess.


class Decide(NamedTuple):
    """Writes the deepest code that is sure enough, or -1, and the bits of the outcome."""

    chains: IntRows
    classes: IntRows
    masses: SingleRows
    fit: Floats
    familiar: Familiar
    rules: Rules
    remembered: Remembered
    precision: float
    answers: Ints
    outcomes: Bytes


@stage(Decide)
def _decide(address: int) -> None:
    own = unpack(address, Decide)
    copies, is_new, strangeness = own.familiar
    thresholds, least_fits, reaches = own.rules
    labels, chances, overrules_from = own.remembered
    for row in range(own.answers.size):
        rule = 0 if is_new[row] else reaches.size - 1
        best = own.classes[row, 0]
        is_usual = own.fit[row] >= least_fits[rule] and strangeness[row] <= reaches[rule]
        answer = -1
        for level in range(own.chains.shape[1] if is_usual else 0):
            if own.masses[row, level] >= thresholds[rule, best]:
                answer = own.chains[best, level]
                break
        copy = copies[row] if copies.size else -1
        if copy >= 0 and chances[copy] == GUESSED:
            answer = -1
        elif copy >= 0 and chances[copy] >= np.float32(own.precision):
            is_heeded = labels[copy] == best or chances[copy] >= overrules_from
            answer = labels[copy] if is_heeded else answer
        own.answers[row] = answer
        reasons = STRANGE * (not is_usual) + NEW * (rule == 0)
        own.outcomes[row] = COPY * (copy >= 0) + (ANSWERED if answer >= 0 else reasons)
