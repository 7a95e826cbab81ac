"""The part of the graph that takes features to every function's margin."""

import numpy as np
import scipy.sparse as sp

from svmtree._kernels.base import LAPLACIAN, POLY, Kernel
from svmtree._model.functions import DecisionFunctions
from svmtree._utils.arrays import to_dense
from svmtree._utils.csr import Csr, Rows, as_matrix
from svmtree._utils.onnx_graph import Tensor


def compute_margins(functions: DecisionFunctions, X: Tensor) -> Tensor:
    """Return every decision function's value, shape (n_samples, n_functions)."""
    terms = [] if functions.linear is None else [X.times(functions.linear)]
    if (vectors := functions.vectors) is not None:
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
