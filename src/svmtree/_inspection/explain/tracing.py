"""Follow rows through the tree: the way to each answer, and where wrong ones go astray."""

from collections.abc import Mapping

import numpy as np

from svmtree._inspection.view import ModelView
from svmtree._model.functions import Margins
from svmtree._model.tree import Tree
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix, batch_slices
from svmtree._utils.checks import remap_row_numbers


def trace_paths(view: ModelView, X: Matrix) -> list[Content]:
    """Return a dict for each row of the encoded matrix `X`, as `explain.paths` describes it."""
    parts = batch_slices(X.shape[0], min(view.model.functions.batch_size, 256))
    return [path for part in parts for path in _trace_batch(view, X, part)]


def _trace_batch(view: ModelView, X: Matrix, part: slice) -> list[Content]:
    model = view.model
    labels = view.labels
    with remap_row_numbers(range(part.start, part.stop)):
        final = view.ensemble.scores(X[part])
        p = view.ensemble.probabilities(final)
    margins = model.functions.bind(view.transform(X[part]))
    descent = model.descend(margins, len(p))
    scores = descent.top_scores
    evidence = None
    if model.runoff is not None:
        evidence = model.runoff.rerankers.evidence(
            margins, model.tree.n_inner, descent.top_classes, scores, model.constants
        )[1]

    def runoff_margin(row: int, k: int) -> float | None:
        if evidence is None or descent.top_classes[row, 1] < 0:  # A lone class has no rival.
            return None
        return float(evidence[row, k])

    return [
        {
            "prediction": labels[winner],
            "probability": float(p[row, winner]),
            "steps": _trace_steps(model.tree, margins, row, winner),
            "short_list": [
                {
                    "label": labels[c],
                    "path_score": float(scores[row, k]),
                    "runoff_margin": runoff_margin(row, k),
                    "probability": float(p[row, c]),
                }
                for k, c in enumerate(descent.top_classes[row])
                if c >= 0
            ],
        }
        for row, winner in enumerate(final.argmax(1))
    ]


def _trace_steps(tree: Tree, margins: Margins, row: int, winner: int) -> list[Content]:
    """Return each node on the way to `winner`, the side taken, and the margin towards that side."""
    way = tree.path_to(winner)
    nodes = way[:-1]
    lefts = tree.children[nodes, 0] == way[1:]
    towards: Array = margins(nodes, np.full(nodes.size, row)) * np.where(lefts, 1, -1)
    steps = zip(nodes.tolist(), lefts, towards.tolist(), strict=True)
    return [
        {"node": node, "side": "left" if left else "right", "margin": margin}
        for node, left, margin in steps
    ]


def count_node_errors(tree: Tree, pairs: Mapping[tuple[int, int], int]) -> list[Content]:
    """Return a dict for each inner node, as `explain.errors` describes it.

    `pairs` counts rows by true and predicted class. An error belongs to the node at which the paths
    to the two classes part.
    """
    rows = np.zeros(tree.sizes.size, np.int64)
    wrong = np.zeros((tree.n_inner, 2), np.int64)
    for (true, predicted), count in pairs.items():
        if true >= tree.n_classes:
            continue
        right_way = tree.path_to(true)
        taken = tree.path_to(predicted)
        length = min(right_way.size, taken.size)
        shared = np.count_nonzero(right_way[:length] == taken[:length])
        rows[taken[:shared]] += count
        if true != predicted:
            node = taken[shared - 1]
            wrong[node, int(tree.children[node, 1] == taken[shared])] += count
    return [
        {
            "node": node,
            "rows": int(rows[node]),
            "errors": to_left + to_right,
            "to_left": to_left,
            "to_right": to_right,
        }
        for node, (to_left, to_right) in enumerate(wrong.tolist())
    ]
