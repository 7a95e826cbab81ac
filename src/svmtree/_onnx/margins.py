"""The part of the graph that takes features to every function's margin."""

import numpy as np

from svmtree._inputs.embeddings import Called
from svmtree._inputs.frame import Frame, dense
from svmtree._kernels.base import LAPLACIAN, POLY, Kernel
from svmtree._onnx.graph import Graph, Tensor
from svmtree._prediction.model import Model
from svmtree._runtime.arrays import Array
from svmtree._runtime.csr import Rows, as_matrix

_MOST_LAPLACIAN_FEATURES = 4096


def of_all_functions(model: Model, X: Tensor) -> Tensor:
    if isinstance(model.embedding, Called):
        raise ValueError("A callable kernel is Python code, which ONNX cannot hold.")
    X = _framed(model.frame, X if model.embedding is None else X.columns(model.embedding.support))
    functions = model.functions
    terms = [] if functions.linear is None else [X @ _transposed(functions.linear, X.graph)]
    if functions.vectors is not None:
        Z = _transposed(functions.vectors, X.graph)
        terms += [
            _kernel_values(kernel, X, Z, model.frame.width) @ _transposed(coefs, X.graph)
            for kernel, coefs in functions.expansions
        ]
    return sum(terms[1:], terms[0] + functions.bias)


def _transposed(matrix: Rows, graph: Graph) -> Tensor:
    """Stored as float32, and used as float64 so that expanded distances lose nothing."""
    graph.reserve(4 * matrix.shape[0] * matrix.shape[1])
    values: Array = np.ascontiguousarray(dense(as_matrix(matrix)).T)
    return graph.op("Cast", values, to=graph.type_of(np.float64))


def _framed(frame: Frame, X: Tensor) -> Tensor:
    X = X - frame.offset
    if frame.counts:
        X = X.op("Sign") * (X.op("Abs") + 1.0).op("Log") * frame.scale
        return X / (X * X).sum().op("Sqrt").op("Max", 1e-300)
    return X * frame.scale if frame.rotation is None else (X * frame.scale) @ frame.rotation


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
