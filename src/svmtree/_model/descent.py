"""Send a batch of rows down the tree by beam search. `_predict/search.py` has the stages."""

from typing import NamedTuple

import numpy as np

from svmtree._model.functions import Margins, ask_python
from svmtree._model.terms import Adder
from svmtree._model.tree import Tree
from svmtree._predict.margins import Pairs
from svmtree._predict.plan import ALL_ROWS, PAIRS, ROWS, Plan, Run, run_stage
from svmtree._predict.rows import Slot
from svmtree._predict.search import Branch, Ends, Prune, SpreadScores, Start, Visits
from svmtree._utils.arrays import Array


class Beam(NamedTuple):
    """The settings of the beam search."""

    width: float  # How far a branch's score may trail the row's best and still be followed.
    list_length: int
    most_branches: int = 0  # That a row follows on one level. Zero sets no limit.
    size_cost: float = 1.0  # A class under a branch that is left pays this times log(its classes).
    logistic: bool = False  # Whether a node's two sides share its probability exactly.


class Descent(NamedTuple):
    """Where each row's search ended: at leaves, and at the branches that it left.

    Those nodes cover every class once. Under a limit on the branches, their number grows with the
    tree's depth and not with its classes.
    """

    nodes: Array  # Shape (n_samples, n_ends), padded with -1.
    scores: Array  # Of each class under the node. Padded with minus infinity.
    # The short list: the most probable classes among those reached, best first, padded with -1.
    top_classes: Array  # Shape (n_samples, list_length).
    top_places: Array  # Their columns in `nodes`.

    @property
    def top_scores(self) -> Array:
        """The scores of `top_classes`, shape (n_samples, list_length). Ignore those of padding."""
        return np.take_along_axis(self.scores, self.top_places, 1)

    def class_scores(self, tree: Tree) -> Array:
        """Return every class's score, shape (n_samples, n_classes)."""
        out = np.empty((len(self.nodes), tree.n_classes))
        run_stage(SpreadScores(tree.shape, self.nodes, self.scores, out))
        return out

    def class_counts(self, tree: Tree) -> Array:
        """Return the number of classes under each of `nodes`, and zero for padding."""
        return tree.sizes[self.nodes] * (self.nodes >= 0)


def descend_tree(
    tree: Tree, margins: Margins, n_rows: int, slopes: Array | None, beam: Beam
) -> Descent:
    """Return the descent under margins that the caller works out."""
    plan = Plan()
    ends = lay_out_descent(plan, tree, ask_python(plan, margins), slopes, beam)
    run = Run(plan, n_rows)
    if run.go():
        raise ValueError("A margin overflows. Scale the features, or lower gamma, degree or C.")
    return Descent(*(run[space].copy() for space in ends))


def lay_out_descent(
    plan: Plan, tree: Tree, add_margins: Adder, slopes: Array | None, beam: Beam
) -> Slot:
    """Return the path scores, which are log probabilities up to a constant for each row.

    Node v gives odds of exp(slopes[v] * margin) to its left side. A row inside its margin may well
    belong to neither side, so both also pay slopes[v] / 4 * (1 - |margin|)^2. A `logistic`
    node's margin is true log odds, and needs no such guess.

    Without slopes the descent is greedy. A score is then the least signed margin on the part of the
    class's path that the row took: at least zero for the leaf reached, at most zero for the others.
    """
    is_greedy = slopes is None
    most = 1 if is_greedy else beam.most_branches
    n_ends, binds = tree.count_ends(most)
    lists = (plan.space("i8", ROWS, beam.list_length) for _ in range(2))
    ends = Ends(plan.space("i8", ROWS, n_ends), plan.space("f8", ROWS, n_ends), *lists)
    capacity = tree.count_widest(most) * ALL_ROWS
    visits = Visits(*(plan.space(kind, capacity) for kind in ("i8", "i8", "f8")))
    children = Visits(*(plan.space(k, 2 * capacity).cut(2 * PAIRS) for k in ("i8", "i8", "f8")))
    margins = plan.space("f8", capacity).cut(PAIRS)
    counts = plan.space("i8", ROWS, 2)
    room = plan.space("f8"), counts, plan.space("i8", ROWS, most if binds and not is_greedy else 0)
    spaces: Slot = visits
    registers = plan.registers
    plan.add(Start(is_greedy, visits, ends, counts, registers))
    with plan.while_any_pairs():
        add_margins(Pairs(spaces.nodes.cut(PAIRS), spaces.rows.cut(PAIRS), margins))
        own_slopes = np.empty(0) if slopes is None else slopes
        plan.add(
            Branch(tree.children, own_slopes, beam.logistic, visits, margins, children, registers)
        )
        size_costs = np.log(tree.sizes) * (0.0 if is_greedy else beam.size_cost)
        limits = tree.sizes, is_greedy, beam.width, size_costs
        plan.add(Prune(*limits, children, ends, *room, visits, registers))
    return ends
