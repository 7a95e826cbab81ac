"""The part of the graph that takes features to every function's margin."""

import numpy as np

from svmtree._kernels.base import LAPLACIAN, POLY, Kernel
from svmtree._model.functions import DecisionFunctions
from svmtree._utils.arrays import Array, to_dense
from svmtree._utils.csr import Rows, as_matrix
from svmtree._utils.onnx_graph import Graph, Tensor

_MOST_LAPLACIAN_FEATURES = 4096


def all_margins(functions: DecisionFunctions, X: Tensor, width: int) -> Tensor:
    terms = [] if functions.linear is None else [X @ _transposed(functions.linear, X.graph)]
    if functions.vectors is not None:
        Z = _transposed(functions.vectors, X.graph)
        terms += [
            _kernel_values(kernel, X, Z, width) @ _transposed(coefs, X.graph)
            for kernel, coefs in functions.expansions
        ]
    return sum(terms[1:], terms[0] + functions.bias)


def _transposed(matrix: Rows, graph: Graph) -> Tensor:
    """Stored as float32, and used as float64 so that expanded distances lose nothing."""
    graph.reserve(4 * matrix.shape[0] * matrix.shape[1])
    values: Array = np.ascontiguousarray(to_dense(as_matrix(matrix)).T)
    return graph.op("Cast", values, to=graph.type_of(np.float64))


def _kernel_values(kernel: Kernel, X: Tensor, Z: Tensor, width: int) -> Tensor:
    if kernel.kind == POLY:
        return (X @ Z * kernel.gamma + kernel.coef0).op("Pow", float(kernel.degree))
    if kernel.kind == LAPLACIAN:
        distances = _manhattan(X, Z, width)
    else:
        distances = ((X * X).sum() + (Z * Z).sum(0) - X @ Z * 2.0).op("Max", 0.0)
    return (distances * -kernel.gamma).op("Max", -100.0).op("Exp")


def _manhattan(X: Tensor, Z: Tensor, width: int) -> Tensor:
    """Feature by feature: all at once would need rows x vectors x features of memory."""
    if width > _MOST_LAPLACIAN_FEATURES:
        raise ValueError(
            f"The Laplacian kernel can be exported for up to {_MOST_LAPLACIAN_FEATURES:,} features."
        )

    def gap(feature: int) -> Tensor:
        return (X.columns([feature]) - Z.op("Gather", [feature], axis=0)).op("Abs")

    return sum(map(gap, range(1, width)), gap(0))
