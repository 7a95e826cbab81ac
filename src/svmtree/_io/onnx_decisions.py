"""The part of the graph that takes margins to scores: `_prediction`, written with masks."""

import numpy as np

from svmtree._model.constants import PredictionConstants
from svmtree._model.runoff import Runoff
from svmtree._model.tree_model import TreeModel
from svmtree._utils.onnx_graph import Tensor

_NEVER = -1e300


def scores(model: TreeModel, margins: Tensor) -> Tensor:
    path, reached = _descent(model, margins)
    return (
        path
        if model.runoff is None
        else _rerank(model.runoff, model.constants, margins, path, reached)
    )


def probabilities(model: TreeModel, scores: Tensor) -> Tensor:
    behind = ((scores.max() - scores) * (model.temperature / model.constants.tail)).op("Min", 1e100)
    arcsinh = (behind + (behind * behind + 1.0).op("Sqrt")).op("Log")
    odds = (arcsinh * -model.constants.tail).op("Max", model.constants.least_log_odds).op("Exp")
    return odds / odds.sum()


def _descent(model: TreeModel, margins: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's path score, and 1 where its leaf was reached. One step is one level."""
    tree, greedy, zero = model.tree, model.slopes is None, margins.columns([0]) * 0.0
    nodes = np.zeros(1, np.int64)
    values = zero - _NEVER * greedy
    followed = zero + 1.0
    best_leaf = zero + _NEVER
    leaves = []
    while nodes.size:
        parents, children = np.arange(nodes.size).repeat(2), tree.children[nodes].ravel()
        signed = margins.columns(nodes[parents]) * np.tile([1.0, -1.0], nodes.size)
        above, visited = values.columns(parents), followed.columns(parents) >= 1.0
        if model.slopes is None:
            values = visited.where(above.op("Min", signed), above)
            kept = visited & (values >= 0.0)
        else:
            shares = np.log(tree.sizes[children] / tree.sizes[nodes[parents]])
            values = above + visited.where(_cost(signed) * -model.slopes[nodes[parents]], shares)
            best = visited.where(values, _NEVER).max().op("Max", best_leaf)
            kept = visited & (values >= best - model.constants.beam_width)
        followed, is_leaf = kept.cast(np.float64), children >= tree.n_inner
        if is_leaf.any():
            places = is_leaf.nonzero()[0]
            leaves.append((children[places], values.columns(places), followed.columns(places)))
            best_leaf = kept.where(values, _NEVER).columns(places).max().op("Max", best_leaf)
        inner = (~is_leaf).nonzero()[0]
        nodes, values, followed = children[inner], values.columns(inner), followed.columns(inner)
    numbers, *parts = zip(*leaves, strict=True)
    path, reached = (
        margins.graph.op("Concat", *p, axis=1).columns(np.concatenate(numbers).argsort())
        for p in parts
    )
    return path, reached


def _cost(signed: Tensor) -> Tensor:
    inside = (-signed.op("Abs") + 1.0).op("Max", 0.0)
    return inside * inside * 0.25 - signed.op("Min", 0.0)


def _rerank(
    runoff: Runoff, constants: PredictionConstants, margins: Tensor, path: Tensor, reached: Tensor
) -> Tensor:
    n_classes, graph = runoff.rerankers.n_classes, path.graph
    length = min(constants.list_length, n_classes)
    top, top_classes = graph.ops("TopK", 2, [(reached >= 1.0).where(path, _NEVER), [length]], {})
    real = (top >= _NEVER / 2).cast(np.float64)
    top = path.op("GatherElements", top_classes, axis=1)
    behind = (top - top.columns([0])).op("Min", 0.0)
    share = behind - (behind.op("Exp") * real).sum().op("Log")
    if runoff.rerankers.pairs is None:
        evidence = margins.op("GatherElements", top_classes + (n_classes - 1), axis=1)
    else:
        duels = _pairwise_margins(runoff, constants, margins, top_classes, top)
        rerankers = real.op("Unsqueeze", [1]) * (1 - np.eye(length))
        against = ((duels.clip(-100.0, 100.0) * -constants.sharpness).op("Exp") * rerankers).sum(
            2, keep=False
        )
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
    """For each row, the margin of each listed class over each other."""
    n_classes, pairs = runoff.rerankers
    margins.graph.reserve(4 * n_classes**2)
    table = np.zeros((n_classes, n_classes), np.int32)  # Function 0 is the root, and so means none.
    table.reshape(-1)[pairs] = n_classes - 1 + np.arange(np.size(pairs))  # type: ignore[arg-type]
    a, b = top_classes.op("Unsqueeze", [2]), top_classes.op("Unsqueeze", [1])
    functions = margins.graph.op("Gather", (table + table.T).ravel(), a * n_classes + b).cast(
        np.int64
    )
    found = margins.op("GatherElements", functions.op("Flatten"), axis=1).op(
        "Reshape", functions.op("Shape")
    )
    stand_in = (top.op("Unsqueeze", [2]) - top.op("Unsqueeze", [1])) / constants.score_per_margin
    return (functions >= 1).where(
        (a >= b).where(-found, found),
        stand_in.clip(-constants.largest_stand_in, constants.largest_stand_in),
    )
