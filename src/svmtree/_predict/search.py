"""The stages of the beam search, which takes all rows down the tree one level at a time.

A row follows every branch whose probability is worth it. The leaves under a branch that it leaves
share that branch's probability, so none of them gets zero. A run-off then reranks its best leaves.
"""

import math
from typing import NamedTuple

import numpy as np

from svmtree._predict.margins import Pairs
from svmtree._predict.plan import FAULT, FLAGS, N_PAIRS
from svmtree._utils.jit import helper
from svmtree._utils.stages import FloatRows, Floats, IntRows, Ints, stage, unpack


class Ends(NamedTuple):
    """A `Descent` while it is being filled."""

    nodes: IntRows
    scores: FloatRows
    top_classes: IntRows
    top_places: IntRows


class Visits(NamedTuple):
    """The nodes of one level that rows have reached, and their path scores."""

    nodes: Ints
    rows: Ints
    values: Floats


class Shape(NamedTuple):
    """The arrays of a `Tree`."""

    children: IntRows
    first: Ints
    sizes: Ints
    order: Ints


class Start(NamedTuple):
    is_greedy: int
    visits: Visits
    ends: Ends
    counts: IntRows
    registers: Ints


@stage(Start)
def _start(address: int) -> None:
    is_greedy, visits, ends, counts, registers = unpack(address, Start)
    for row in range(counts.shape[0]):
        visits.nodes[row] = 0
        visits.rows[row] = row
        visits.values[row] = np.inf if is_greedy else 0.0
        counts[row, 0] = 0
        for k in range(ends.nodes.shape[1]):
            ends.nodes[row, k] = -1
            ends.scores[row, k] = -np.inf
        for k in range(ends.top_places.shape[1]):
            ends.top_classes[row, k] = -1
            ends.top_places[row, k] = -1
    registers[N_PAIRS] = counts.shape[0]


class Branch(NamedTuple):
    """Writes both children of every visit, and keeps the visits of one node adjacent."""

    children: IntRows
    slopes: Floats  # Without any, the descent is greedy.
    is_logistic: int
    visits: Visits
    margins: Floats
    out: Visits
    registers: Ints


@stage(Branch)
def _branch(address: int) -> None:
    children, slopes, is_logistic, visits, margins, out, registers = unpack(address, Branch)
    first = 0
    for end in range(1, margins.size + 1):
        node = visits.nodes[first]
        if end < margins.size and visits.nodes[end] == node:
            continue
        for k in range(first, end):
            margin = margins[k]
            value = visits.values[k]
            if not math.isfinite(margin):
                registers[FLAGS] |= FAULT
            if slopes.size:
                odds = slopes[node] * margin
                if is_logistic:
                    value -= math.log1p(math.exp(-abs(odds)))
                else:
                    inside = max(0.0, 1 - abs(margin))
                    value -= slopes[node] / 4 * (inside * inside)
                out.values[first + k] = value + min(odds, 0.0)
                out.values[end + k] = value - max(odds, 0.0)
            else:
                out.values[first + k] = min(value, margin)
                # A margin of zero goes left.
                out.values[end + k] = min(value, -margin) - 1e-300 * (margin == 0)
            out.nodes[first + k] = children[node, 0]
            out.nodes[end + k] = children[node, 1]
            out.rows[first + k] = visits.rows[k]
            out.rows[end + k] = visits.rows[k]
        first = end


@helper
def _insert(ranking: Ints, count: int, values: Floats, new: int) -> None:
    """Insert `new` among the first `count` places of a ranking by value, dropping any overflow."""
    at = count
    while at and values[ranking[at - 1]] < values[new]:
        at -= 1
        if at + 1 < ranking.size:
            ranking[at + 1] = ranking[at]
    if at < ranking.size:
        ranking[at] = new


class Prune(NamedTuple):
    """Keeps the children that are followed. Leaves and abandoned branches become ends."""

    sizes: Ints
    is_greedy: int
    width: float
    size_costs: Floats  # What each class under a node pays if the node is left.
    children: Visits
    ends: Ends
    best: Floats  # Each row's highest score on this level, or of a leaf.
    counts: IntRows  # Each row's ends, and its branches on this level.
    leaders: IntRows  # Each row's best branches. Without columns, their number has no limit.
    out: Visits
    registers: Ints


@stage(Prune)
def _prune(address: int) -> None:
    own = unpack(address, Prune)
    nodes, rows, values = own.children
    ends, scores, top_classes, top_places = own.ends
    sizes, best, counts, leaders = own.sizes, own.best, own.counts, own.leaders
    for row in range(best.size):
        best[row] = scores[row, top_places[row, 0]] if top_places[row, 0] >= 0 else -np.inf
        counts[row, 1] = 0
    for k in range(nodes.size):
        best[rows[k]] = max(best[rows[k]], values[k])
    most = leaders.shape[1]
    for k in range(nodes.size if most else 0):
        if sizes[nodes[k]] > 1 and values[k] >= best[rows[k]] - own.width:
            _insert(leaders[rows[k]], min(most, counts[rows[k], 1]), values, k)
            counts[rows[k], 1] += 1
    count = 0
    for k in range(nodes.size):
        node = nodes[k]
        row = rows[k]
        value = values[k]
        followed = value >= (0.0 if own.is_greedy else best[row] - own.width)
        if followed and sizes[node] > 1:
            last = leaders[row, most - 1] if counts[row, 1] > most else k
            if value > values[last] or (value == values[last] and k <= last):
                own.out.nodes[count] = node
                own.out.rows[count] = row
                own.out.values[count] = value
                count += 1
                continue
        place = counts[row, 0]
        counts[row, 0] += 1
        ends[row, place] = node
        scores[row, place] = value - own.size_costs[node]
        if followed and sizes[node] == 1:
            listed = 0 * most  # A literal 0 would make Numba compile the helper a second time.
            while listed < top_places.shape[1] and top_places[row, listed] >= 0:
                listed += 1
            _insert(top_places[row], listed, scores[row], place)
            for at in range(min(listed + 1, top_places.shape[1])):
                top_classes[row, at] = ends[row, top_places[row, at]] - sizes.size // 2
    own.registers[N_PAIRS] = count


class ListRequests(NamedTuple):
    """Asks for the margin of each listed class, or pair of them, that has a classifier."""

    top_classes: IntRows
    are_scorers: int
    known_pairs: Ints
    n_classes: int
    first: int  # The classifiers are the functions from this one on.
    out: Pairs
    slots: Ints  # Where each margin belongs in a square of the list's length.
    registers: Ints


@stage(ListRequests)
def _list_requests(address: int) -> None:
    own = unpack(address, ListRequests)
    top = own.top_classes
    known = own.known_pairs
    length = top.shape[1]
    count = 0
    for row in range(top.shape[0]):
        for j in range(length):
            if top[row, j] < 0:
                break
            for i in range(1 if own.are_scorers else j):
                at = top[row, j]
                if not own.are_scorers:
                    key = min(top[row, i], at) * own.n_classes + max(top[row, i], at)
                    at = 0
                    size = known.size
                    while size > 1:
                        at += size // 2 * (known[at + size // 2] <= key)
                        size -= size // 2
                    if not size or known[at] != key:
                        continue
                own.out.functions[count] = own.first + at
                own.out.rows[count] = row
                own.slots[count] = i * length + j
                count += 1
    own.registers[N_PAIRS] = count


class WeighEvidence(NamedTuple):
    """Adds the blend of three features to each listed class's score.

    They are a one, the class's margin, and its log share of the list. With pairs, a class's margin
    is the soft minimum of those against the others.
    """

    ends: Ends
    are_scorers: int
    pairs: Pairs
    slots: Ints
    sharpness: float
    score_per_margin: float
    largest_stand_in: float
    blend: Floats
    found: Floats  # One row's margins by slot.
    path: Floats  # Its path scores.
    features: FloatRows  # Each row's three features, one after another.
    registers: Ints


@stage(WeighEvidence)
def _weigh_evidence(address: int) -> None:
    own = unpack(address, WeighEvidence)
    _, scores, top, places = own.ends
    found, path, features = own.found, own.path, own.features
    length = top.shape[1]
    request = 0
    for row in range(top.shape[0]):
        count = 0
        mass = 0.0
        while count < length and top[row, count] >= 0:
            path[count] = scores[row, places[row, count]]
            mass += math.exp(path[count] - path[0])
            count += 1
        for k in range(3 * length):
            features[row, k] = 0
        for k in range(count * length):
            found[k] = np.nan
        while request < own.pairs.rows.size and own.pairs.rows[request] == row:
            found[own.slots[request]] = own.pairs.margins[request]
            request += 1
        for j in range(0 if own.are_scorers else count):
            for i in range(j):
                margin = found[i * length + j] * (1 if top[row, i] < top[row, j] else -1)
                if math.isnan(margin):
                    margin = min((path[i] - path[j]) / own.score_per_margin, own.largest_stand_in)
                odds = math.exp(own.sharpness * min(max(margin, -100.0), 100.0))
                features[row, length + i] += 1 / odds
                features[row, length + j] += odds
        mass = path[0] + math.log(mass) if count else 0.0
        for i in range(count):
            against = -math.log(1 + features[row, length + i]) / own.sharpness
            features[row, i] = 1
            features[row, length + i] = found[i] if own.are_scorers else against
            features[row, 2 * length + i] = path[i] - mass
            for k in range(own.blend.size):
                scores[row, places[row, i]] += own.blend[k] * features[row, k * length + i]
            if not scores[row, places[row, i]] < np.inf:
                own.registers[FLAGS] |= FAULT


class SpreadScores(NamedTuple):
    """Gives every class the score of the end that it lies under."""

    shape: Shape
    nodes: IntRows
    scores: FloatRows
    out: FloatRows


@stage(SpreadScores)
def _spread_scores(address: int) -> None:
    shape, nodes, scores, out = unpack(address, SpreadScores)
    for row in range(nodes.shape[0]):
        for k in range(nodes.shape[1]):
            node = nodes[row, k]
            if node < 0:
                break
            for place in range(shape.first[node], shape.first[node] + shape.sizes[node]):
                out[row, np.uint64(shape.order[np.uint64(place)])] = scores[row, k]


class WeighEnds(NamedTuple):
    """Turns the ends' scores into odds against the best, damped as in `TreeModel.log_odds`."""

    nodes: IntRows
    scores: FloatRows
    temperature: float
    tail: float
    least_log_odds: float
    fit: Floats


@stage(WeighEnds)
def _weigh_ends(address: int) -> None:
    nodes, scores, temperature, tail, least, fit = unpack(address, WeighEnds)
    for row in range(nodes.shape[0]):
        count = 0
        best = -np.inf
        while count < nodes.shape[1] and nodes[row, count] >= 0:
            best = max(best, scores[row, count])
            count += 1
        fit[row] = temperature * best
        for k in range(count):
            behind = (best - scores[row, k]) * temperature / tail
            # The logarithm is the inverse hyperbolic sine, which the library takes longer for.
            damped = -tail * math.log(behind + math.sqrt(behind * behind + 1))
            scores[row, k] = math.exp(max(damped, least)) if behind else 1.0
