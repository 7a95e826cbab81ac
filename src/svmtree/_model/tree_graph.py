"""A tree in an ONNX graph: from features to margins, and from those to scores and probabilities."""

from typing import cast

import numpy as np
import scipy.sparse as sp

from svmtree._kernels.base import LAPLACIAN, POLY, Kernel
from svmtree._model.constants import PredictionConstants
from svmtree._model.functions import DecisionFunctions
from svmtree._model.runoff import Runoff
from svmtree._model.tree_model import TreeModel
from svmtree._utils.arrays import Array, to_dense
from svmtree._utils.csr import Csr, Rows, as_matrix
from svmtree._utils.onnx_graph import Tensor

_NEVER = -1e300  # Stands for minus infinity, which would give NaN when multiplied by zero.


def class_scores(model: TreeModel, margins: Tensor) -> Tensor:
    """Return the scores after the run-off, if there is one, shape (n_samples, n_classes)."""
    path, reached = _descend_tree(model, margins)
    if model.runoff is None:
        return path
    return _rerank(model.runoff, model.constants, margins, path, reached)


def class_probabilities(model: TreeModel, scores: Tensor) -> Tensor:
    """Return the softmax of the damped log odds, shape (n_samples, n_classes)."""
    behind = ((scores.max() - scores) * (model.temperature / model.constants.tail)).op("Min", 1e100)
    arcsinh = (behind + (behind * behind + 1.0).op("Sqrt")).op("Log")
    odds = (arcsinh * -model.constants.tail).op("Max", model.constants.least_log_odds).op("Exp")
    return odds / odds.sum()


def _descend_tree(model: TreeModel, margins: Tensor) -> tuple[Tensor, Tensor]:
    """Return the path scores, and 1 where a leaf was reached, each of shape (n_samples, n_classes).

    This is the beam search, one level at a time, or the greedy descent if there are no slopes.
    """
    tree = model.tree
    taken, left = _price_branches(model, margins)
    zero = margins.columns([0]) * 0.0
    nodes = np.zeros(1, np.int64)
    # Greedy scores are minima, and so start from the top. Path scores start from zero.
    values = zero - (_NEVER if model.slopes is None else 0.0)
    kept = zero.op("Less", 1.0)
    best_leaf = zero + _NEVER
    places = nodes  # Of the inner nodes, among those of their level.
    levels = []
    while nodes.size:
        children = tree.children[nodes].ravel()
        branches: Array = (2 * nodes[:, None] + np.arange(2)).ravel()
        above = values.columns(places.repeat(2))
        visited = kept.columns(places.repeat(2))
        is_inner = children < tree.n_inner
        if model.slopes is None:
            values = visited.where(above.op("Min", taken.columns(branches)), above)
            kept = visited & (values >= 0.0)
        else:
            values = above + visited.where(taken.columns(branches), left[branches])
            open_values = visited.where(values, _NEVER)
            best = open_values.max().op("Max", best_leaf)
            kept = open_values >= best - model.constants.beam_width
            kept = _limit_branches(kept, values, is_inner, model.constants.most_branches)
            if not is_inner.all():
                leaves = kept.where(values, _NEVER).columns(np.flatnonzero(~is_inner))
                best_leaf = leaves.max().op("Max", best_leaf)
        levels.append((children, values, kept))
        places = np.flatnonzero(is_inner)
        nodes = children[places]
    numbers, scores, marks = zip(*levels, strict=True)
    by_class = np.concatenate(numbers).argsort()[-tree.n_classes :]
    path = margins.graph.op("Concat", *scores, axis=1).columns(by_class)
    reached = margins.graph.op("Concat", *marks, axis=1).columns(by_class)
    return path, reached.cast(np.float64)


def _price_branches(model: TreeModel, margins: Tensor) -> tuple[Tensor, Array]:
    """Return what each node's two branches give a row that visits the node, and one that does not.

    In a greedy descent the former is the signed margin.
    """
    tree = model.tree
    parents = np.arange(tree.n_inner).repeat(2)
    signed = margins.columns(parents) * np.tile([1.0, -1.0], tree.n_inner)
    shares = np.log(tree.sizes[tree.children.ravel()] / tree.sizes[parents])
    if model.slopes is not None:
        signed = -_branch_cost(signed, model.slopes[parents], model.constants.logistic)
    return signed, model.constants.size_cost * shares


def _limit_branches(kept: Tensor, values: Tensor, is_inner: Array, most: int) -> Tensor:
    """Return `kept` with only each row's `most` best inner nodes, and all its leaves."""
    if not 0 < most < is_inner.sum():
        return kept
    _, places = kept.graph.ops("TopK", 2, [(kept & is_inner).where(values, _NEVER), [most]], {})
    marks = (values * 0.0 + (~is_inner).astype(float)).op(
        "ScatterElements", places, places.cast(np.float64) * 0.0 + 1.0, axis=1
    )
    return kept & (marks >= 1.0)


def _branch_cost(signed: Tensor, slopes: Array, logistic: bool) -> Tensor:
    """Return the cost of taking a branch: max(0, -margin) times the slope, smoothed around 0."""
    hinge = signed.op("Min", 0.0) * -slopes
    if logistic:
        return hinge + ((signed.op("Abs") * -slopes).op("Exp") + 1.0).op("Log")
    inside = (-signed.op("Abs") + 1.0).op("Max", 0.0)
    return hinge + inside * inside * (slopes / 4)


def _rerank(
    runoff: Runoff, constants: PredictionConstants, margins: Tensor, path: Tensor, reached: Tensor
) -> Tensor:
    """Return the path scores with the run-off's correction added for each sample's top classes."""
    n_classes = runoff.rerankers.n_classes
    graph = path.graph
    length = min(constants.list_length, n_classes)
    top, top_classes = graph.ops("TopK", 2, [(reached >= 1.0).where(path, _NEVER), [length]], {})
    real = (top >= _NEVER / 2).cast(np.float64)
    top = path.op("GatherElements", top_classes, axis=1)
    behind = (top - top.columns([0])).op("Min", 0.0)
    share = behind - (behind.op("Exp") * real).sum().op("Log")
    if runoff.rerankers.pairs is None:
        evidence = margins.op("GatherElements", top_classes + (n_classes - 1), axis=1)
    else:
        pairwise = _pairwise_margins(runoff, constants, margins, top_classes, top)
        opponents = real.op("Unsqueeze", [1]) * (1 - np.eye(length))
        odds = (pairwise.clip(-100.0, 100.0) * -constants.sharpness).op("Exp")
        against = (odds * opponents).sum(2, keep=False)
        evidence = (against + 1.0).op("Log") / -constants.sharpness
    bonus = evidence * runoff.blend[1] + share * runoff.blend[2] + runoff.blend[0]
    return path.op("ScatterElements", top_classes, top + bonus * real, axis=1)


def _pairwise_margins(
    runoff: Runoff,
    constants: PredictionConstants,
    margins: Tensor,
    top_classes: Tensor,
    top: Tensor,
) -> Tensor:
    """Return each top class's margin over each other, shape (n_samples, n_top, n_top)."""
    n_classes, pairs = runoff.rerankers
    a = top_classes.op("Unsqueeze", [2])
    b = top_classes.op("Unsqueeze", [1])
    keys = (a.op("Min", b) * n_classes + a.op("Max", b)).cast(np.float64)
    known = np.append(-1.0, cast(Array, pairs))
    places = keys.reshape(-1, 1).locate(known[None]).op("Reshape", keys.op("Shape"))
    # Function 0 is the root, and so means none.
    functions = (
        margins.graph.op("Gather", known, places).equals(keys).where(places + (n_classes - 2), 0)
    )
    flat = margins.op("GatherElements", functions.op("Flatten"), axis=1)
    found = flat.op("Reshape", functions.op("Shape"))
    stand_in = (top.op("Unsqueeze", [2]) - top.op("Unsqueeze", [1])) / constants.score_per_margin
    return (functions >= 1).where(
        (a >= b).where(-found, found),
        stand_in.clip(-constants.largest_stand_in, constants.largest_stand_in),
    )


def compute_margins(functions: DecisionFunctions, X: Tensor) -> Tensor:
    """Return every decision function's value, shape (n_samples, n_functions)."""
    if functions.forest:
        return functions.forest.to_onnx(X) + functions.bias
    terms = [] if functions.linear is None else [X.times(functions.linear)]
    vectors = functions.vectors
    if vectors is not None:
        terms += [
            _kernel_values(kernel, X, vectors).times(coefs, full=True)
            for kernel, coefs in functions.expansions
        ]
    return sum(terms[1:], terms[0] + functions.bias)


def _kernel_values(kernel: Kernel, X: Tensor, vectors: Rows) -> Tensor:
    """Return the kernel between X's rows and the vectors, shape (n_samples, n_vectors).

    Sums are float64, so that expanded distances lose nothing.
    """
    Z = as_matrix(vectors)
    if kernel.kind == LAPLACIAN:
        X.graph.reserve(4 * Z.shape[0] * Z.shape[1])
        X.graph.expect(Z.shape[0] * Z.shape[1])
        differences = X.op("Unsqueeze", [1]).cast(np.float32) - to_dense(Z)
        distances = differences.op("Abs").sum(2, keep=False).cast(np.float64)
    else:
        products = X.times(Csr.from_scipy(sp.csr_array(Z)))
        if kernel.kind == POLY:
            return (products * kernel.gamma + kernel.coef0).op("Pow", float(kernel.degree))
        distances = ((X * X).sum() + (Z.astype(float) ** 2).sum(1) - products * 2.0).op("Max", 0.0)
    return (distances * -kernel.gamma).op("Max", -100.0).op("Exp")
