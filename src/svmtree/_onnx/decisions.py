"""The part of the graph that takes margins to scores: `_prediction`, written with masks."""

import numpy as np

from svmtree._onnx.graph import Tensor
from svmtree._prediction.descent import USUAL_BEAM
from svmtree._prediction.model import LEAST_LOG_ODDS, TAIL, Model
from svmtree._prediction.runoff import LARGEST_STAND_IN, SCORE_PER_MARGIN, SHARPNESS, Runoff

_NEVER = -1e300


def scores(model: Model, margins: Tensor) -> Tensor:
    path, reached = _descent(model, margins)
    return path if model.runoff is None else _settled(model.runoff, margins, path, reached)


def probabilities(model: Model, scores: Tensor) -> Tensor:
    behind = ((scores.max() - scores) * (model.temperature / TAIL)).op("Min", 1e100)
    arcsinh = (behind + (behind * behind + 1.0).op("Sqrt")).op("Log")
    odds = (arcsinh * -TAIL).op("Max", LEAST_LOG_ODDS).op("Exp")
    return odds / odds.sum()


def _descent(model: Model, margins: Tensor) -> tuple[Tensor, Tensor]:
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
            kept = visited & (values >= best - USUAL_BEAM.width)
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


def _settled(runoff: Runoff, margins: Tensor, path: Tensor, reached: Tensor) -> Tensor:
    n_classes, graph = runoff.rivals.n_classes, path.graph
    length = min(USUAL_BEAM.list_length, n_classes)
    top, listed = graph.ops("TopK", 2, [(reached >= 1.0).where(path, _NEVER), [length]], {})
    real = (top >= _NEVER / 2).cast(np.float64)
    top = path.op("GatherElements", listed, axis=1)
    behind = (top - top.columns([0])).op("Min", 0.0)
    share = behind - (behind.op("Exp") * real).sum().op("Log")
    if runoff.rivals.pairs is None:
        evidence = margins.op("GatherElements", listed + (n_classes - 1), axis=1)
    else:
        duels = _duels(runoff, margins, listed, top)
        rivals = real.op("Unsqueeze", [1]) * (1 - np.eye(length))
        against = ((duels.clip(-100.0, 100.0) * -SHARPNESS).op("Exp") * rivals).sum(2, keep=False)
        evidence = (against + 1.0).op("Log") / -SHARPNESS
    bonus = evidence * runoff.blend[1] + share * runoff.blend[2] + runoff.blend[0]
    return path.op("ScatterElements", listed, top + bonus * real, axis=1)


def _duels(runoff: Runoff, margins: Tensor, listed: Tensor, top: Tensor) -> Tensor:
    """For each row, the margin of each listed class over each other."""
    n_classes, pairs = runoff.rivals
    margins.graph.reserve(4 * n_classes**2)
    table = np.zeros((n_classes, n_classes), np.int32)  # Function 0 is the root, and so means none.
    table.reshape(-1)[pairs] = n_classes - 1 + np.arange(np.size(pairs))  # type: ignore[arg-type]
    a, b = listed.op("Unsqueeze", [2]), listed.op("Unsqueeze", [1])
    functions = margins.graph.op("Gather", (table + table.T).ravel(), a * n_classes + b).cast(
        np.int64
    )
    found = margins.op("GatherElements", functions.op("Flatten"), axis=1).op(
        "Reshape", functions.op("Shape")
    )
    stand_in = (top.op("Unsqueeze", [2]) - top.op("Unsqueeze", [1])) / SCORE_PER_MARGIN
    return (functions >= 1).where(
        (a >= b).where(-found, found), stand_in.clip(-LARGEST_STAND_IN, LARGEST_STAND_IN)
    )
