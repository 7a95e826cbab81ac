"""The part of the graph that takes features to every function's margin."""

import numpy as np

from svmtree._kernels.base import LAPLACIAN, POLY, Kernel
from svmtree._model.functions import DecisionFunctions
from svmtree._utils.arrays import Array, to_dense
from svmtree._utils.csr import Rows, as_matrix
from svmtree._utils.onnx_graph import Graph, Tensor

_MOST_LAPLACIAN_FEATURES = 4096


def compute_margins(functions: DecisionFunctions, X: Tensor, width: int) -> Tensor:
    """Return every decision function's value, shape (n_samples, n_functions)."""
    terms = [] if functions.linear is None else [X @ _add_transposed(functions.linear, X.graph)]
    if functions.vectors is not None:
        Z = _add_transposed(functions.vectors, X.graph)
        terms += [
            _kernel_values(kernel, X, Z, width) @ _add_transposed(coefs, X.graph)
            for kernel, coefs in functions.expansions
        ]
    return sum(terms[1:], terms[0] + functions.bias)


def _add_transposed(matrix: Rows, graph: Graph) -> Tensor:
    """Return a matrix's dense transpose as a constant of the graph.

    It is stored as float32, and used as float64 so that expanded distances lose nothing.
    """
    graph.reserve(4 * matrix.shape[0] * matrix.shape[1])
    values: Array = np.ascontiguousarray(to_dense(as_matrix(matrix)).T)
    return graph.op("Cast", values, to=graph.element_type(np.float64))


def _kernel_values(kernel: Kernel, X: Tensor, Z: Tensor, width: int) -> Tensor:
    """Return the kernel between X's rows and Z's columns, shape (n_samples, n_vectors)."""
    if kernel.kind == POLY:
        return (X @ Z * kernel.gamma + kernel.coef0).op("Pow", float(kernel.degree))
    if kernel.kind == LAPLACIAN:
        distances = _manhattan_distances(X, Z, width)
    else:
        distances = ((X * X).sum() + (Z * Z).sum(0) - X @ Z * 2.0).op("Max", 0.0)
    return (distances * -kernel.gamma).op("Max", -100.0).op("Exp")


def _manhattan_distances(X: Tensor, Z: Tensor, width: int) -> Tensor:
    """Return the L1 distances between X's rows and Z's columns, shape (n_samples, n_vectors).

    They are summed feature by feature: all at once would need rows x vectors x features of memory.
    """
    if width > _MOST_LAPLACIAN_FEATURES:
        raise ValueError(
            f"The Laplacian kernel can be exported for up to {_MOST_LAPLACIAN_FEATURES:,} features."
        )

    def feature_distance(feature: int) -> Tensor:
        return (X.columns([feature]) - Z.op("Gather", [feature], axis=0)).op("Abs")

    return sum(map(feature_distance, range(1, width)), feature_distance(0))
