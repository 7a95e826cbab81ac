"""Invert a kernel matrix. SciPy's wrappers of LAPACK would hold the GIL meanwhile."""

import ctypes
import functools
from collections.abc import Callable

import numpy as np
from numba.extending import get_cython_function_address

from svmtree._utils.arrays import Array


@functools.cache
def _load_routine(name: str) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * 4)(address)


def invert_shifted(K: Array, ridge: float) -> Array:
    """Return (K + ridge I)^-1 in float32, for a symmetric K that the ridge makes definite."""
    work, size, info = np.array(K, np.float32, order="C"), ctypes.c_int(len(K)), ctypes.c_int()
    np.einsum("ii->i", work)[:] += ridge
    for name in ("spotrf", "spotri"):
        _load_routine(name)(
            b"L", ctypes.byref(size), work.ctypes.data, ctypes.byref(size), ctypes.byref(info)
        )
    # LAPACK's lower triangle is the upper one of this array.
    return np.where(_upper_triangle(len(K)), work, work.T)


@functools.lru_cache(4)
def _upper_triangle(size: int) -> Array:
    return ~np.tri(size, k=-1, dtype=bool)
