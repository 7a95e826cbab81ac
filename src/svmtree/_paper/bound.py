"""Theorem 3 of the paper: with probability 1 - delta, a tree without training error errs at most

    130 R^2 / n * (D log(4en) log(4n) + log(2 (2n)^(N - 1) / delta)),   D = sum_v 1 / margin_v^2.

The paper does not give the logarithms' base. Base 2 gives the larger, and so the safer, bound.
"""

import math

import numpy as np

from svmtree._inspection.view import ModelView
from svmtree._kernels.base import POLY
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.csr import Rows, as_matrix
from svmtree._utils.text import format_count


def compute_bound(view: ModelView, X: Matrix, classes: Array, delta: float) -> Content:
    """Return the bound and its terms, as `explain.error_bound` describes them.

    `X` has shape (n_samples, n_features), and `classes` holds each row's true class index.
    """
    if view.pipeline.has_given_kernel:
        raise ValueError("The bound needs the data's radius, which a given kernel does not tell.")
    if view.model.constants.logistic:
        raise ValueError("The bound is for SVMs, and this model's nodes are boosted or additive.")
    tree = view.tree
    rows = view.transform(X)
    n = X.shape[0]
    classes = np.minimum(classes, tree.n_classes)
    margins = []
    wrong = classes == tree.n_classes
    for node, squared_norm in enumerate(view.model.statistics.squared_norms):
        signs = view.class_signs(node)[classes]
        own = signs.nonzero()[0]
        signed = signs[own] * view.extract_function(node).evaluate_first(rows[own])
        wrong[own] |= signed <= 0
        # The nearest row's distance; where rows are on the wrong side, the SVM's own margin.
        least = signed.min() if own.size and signed.min() > 0 else 1.0
        margins.append(float(least / math.sqrt(max(squared_norm, 1e-200))))
    radius = _measure_radius(view, rows)
    inverse_squares = sum(1 / max(m, 1e-100) ** 2 for m in margins)
    confidence = 1 + tree.n_inner * math.log2(2 * n) - math.log2(delta)
    capacity = inverse_squares * math.log2(4 * math.e * n) * math.log2(4 * n)
    bound = 130 * radius**2 / n * (capacity + confidence)
    errors = int(wrong.sum())
    found = {"margins": margins, "radius": radius, "rows": n, "delta": delta, "bound": bound}
    return found | {"training_errors": errors, "verdict": _describe_bound(bound, errors, delta)}


def _measure_radius(view: ModelView, rows: Rows) -> float:
    """Return the radius of a ball that holds the transformed rows in every node's feature space.

    The ball is centred on the origin.
    """
    functions = view.model.functions
    X = as_matrix(rows).astype(float)
    longest = float((X * X).sum(1).max())
    squares = []
    for kernel, _ in functions.expansions:
        if kernel.kind == POLY:
            squares.append((kernel.gamma * longest + abs(kernel.coef0)) ** kernel.degree)
        else:
            squares.append(1.0)  # K(x, x) of the RBF and Laplacian kernels.
    if functions.linear is not None:
        squares.append(longest)
    return math.sqrt(max(squares))


def _describe_bound(bound: float, errors: int, delta: float) -> str:
    """Return the bound in words, and say whether its assumption of no training error holds."""
    if bound > 1:
        size = f"The bound is {bound:.3g}. It exceeds 1, and so says nothing about the error rate."
    else:
        size = f"With probability {1 - delta:g}, greedy descent errs at most {bound:.3g}."
    if errors:
        wrong = f"greedy descent gets {format_count(errors, 'row')} wrong"
        return f"{size} It assumes no training error, and {wrong}, so it does not apply."
    return f"{size} It assumes no training error, which holds for these rows."
