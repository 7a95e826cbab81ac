import numba
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels

from samples import working_rows
from svmtree._kernels import dense
from svmtree._kernels.base import KINDS, RBF, Kernel
from svmtree._kernels.cache import KernelMatrix
from svmtree._kernels.dense import DenseGram
from svmtree._kernels.sparse import SparseGram
from svmtree._kernels.stored import StoredGram
from svmtree._kernels.whole import fill_whole_matrix
from svmtree._utils.simd import pad_to_lanes
from svmtree._utils.workers import Workers


@given(
    st.sampled_from(KINDS),
    st.booleans(),
    st.integers(1, 70),
    st.integers(1, 40),
    st.integers(0, 99),
)
def test_values_match_scikit_learn(kind, sparse, n_rows, width, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width)) * (rng.random((n_rows, width)) < 0.4)
    kernel = Kernel(KINDS.index(kind), 0.1, 0.5, 3)
    rows = working_rows(sp.csr_array(X) if sparse else X)
    gram = SparseGram(kernel, rows) if sparse else DenseGram(kernel, rows)
    some, others = rng.integers(0, n_rows, (2, n_rows))
    settings = {"gamma": 0.1, "coef0": 0.5, "degree": 3, "filter_params": True}
    expected = pairwise_kernels(X[some], X[others], kind, **settings)
    np.testing.assert_allclose(gram.columns(others).matrix(some), expected, rtol=2e-5, atol=2e-6)


def test_the_cache_and_the_threads_change_no_bit():
    rng = np.random.default_rng(0)
    gram = DenseGram(Kernel(RBF, 0.01), working_rows(rng.normal(size=(700, 80))))
    requests = [(rng.permutation(700)[:300], rng.normal(size=300)) for _ in range(5)]
    results = []
    for cache_bytes, threads in [(0, 1), (0, 3), (300_000, 1), (1 << 30, 2)]:
        with Workers(threads) as workers:
            matrix, sums = KernelMatrix(gram, np.arange(700), cache_bytes, workers), np.zeros(704)
            for places, coefs in requests:
                matrix.add_rows(places, coefs, sums)
            block = matrix.block(np.arange(0, 700, 7)).reshape(100, pad_to_lanes(100))[:, :100]
        results.append(np.append(sums[:700], block))
    assert all(np.array_equal(results[0], other) for other in results[1:])


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_the_inner_loop_is_packed_multiply_adds():
    if "+fma" not in numba.core.codegen.get_host_cpu_features():
        pytest.skip("the instruction names below are those of x86 with FMA")
    X, rows = np.ones((4, 3), np.float32), np.arange(4)
    fresh = numba.njit(dense.fill_values.py_func)  # Cached code cannot be inspected.
    fresh(
        tuple(Kernel(RBF)), X, rows, dense.pack_panels(X, rows), 0, 4, np.empty(256, "f4"), rows, 32
    )
    lines = fresh.inspect_asm(fresh.signatures[0]).splitlines()
    multiply_adds = [line.split()[0] for line in lines if "vfmadd" in line]
    assert len(multiply_adds) >= 8
    assert all(name.endswith("ps") for name in multiply_adds)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_rows", "width", "spread"), [(1100, 40, 1), (130, 3, 1), (70, 40, 30)])
def test_the_whole_matrix_is_scikit_learns(kind, n_rows, width, spread):
    """Far rows must not be expanded into products, which would lose their distances."""
    X = np.random.default_rng(0).normal(size=(n_rows, width)).astype(np.float32)
    X[::2] += spread - 1
    kernel = Kernel(KINDS.index(kind), 0.02, 0.5, 2)
    settings = {"gamma": 0.02, "coef0": 0.5, "degree": 2, "filter_params": True}
    expected = pairwise_kernels(X.astype(float), metric=kind, **settings)
    for dtype in [np.float32] + [np.uint16] * (kind != "poly"):
        with Workers(3) as workers:
            K = fill_whole_matrix(kernel, X, dtype, workers)
        np.testing.assert_array_equal(K[:, :n_rows], K[:, :n_rows].T)
        np.testing.assert_array_equal(K, fill_whole_matrix(kernel, X, dtype, Workers()))
        rows, coefs = np.array([5, 0, 69, 7, 8]), np.arange(1.0, 6)
        for chosen in np.arange(10, 60), np.arange(0, 70, 3):
            columns = StoredGram(K).columns(chosen)
            own = expected[np.ix_(rows, chosen)]
            np.testing.assert_allclose(columns.matrix(rows), own, rtol=1e-4, atol=1e-5)
            columns.add_rows(rows, coefs, total := np.zeros(columns.stride))
            np.testing.assert_allclose(total[: chosen.size], coefs @ own, rtol=1e-4, atol=1e-4)
