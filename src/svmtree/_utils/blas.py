"""BLAS and LAPACK beside our own threads: held to one thread, and called without the GIL."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from numba.extending import get_cython_function_address
from threadpoolctl import ThreadpoolController

from svmtree._utils.arrays import Array

_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_holders: list[object] = []
_restore = contextlib.ExitStack()


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread inside the context.

    BLAS threads would spin on the cores that ours need, and round differently by their count. The
    setting belongs to the process, so among overlapping fits the last to end restores it.
    """
    with _lock:
        if not _holders:
            _restore.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _restore.close()


@functools.cache
def _load_routine(name: str) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * 4)(address)


def invert_shifted(K: Array, ridge: float) -> Array:
    """Return (K + ridge I)^-1 in float32, for a symmetric K that the ridge makes definite."""
    work = np.array(K, np.float32, order="C")
    size = ctypes.c_int(len(K))
    info = ctypes.c_int()
    np.einsum("ii->i", work)[:] += ridge
    for name in ("spotrf", "spotri"):
        _load_routine(name)(
            b"L", ctypes.byref(size), work.ctypes.data, ctypes.byref(size), ctypes.byref(info)
        )
        if info.value:  # Rounding has left it indefinite, so it needs a larger ridge.
            if not np.isfinite(K).all():
                raise ValueError("The kernel matrix is not finite.")
            return invert_shifted(K, 4 * ridge)
    # LAPACK's lower triangle is the upper one of this array.
    return np.where(_upper_triangle(len(K)), work, work.T)


@functools.lru_cache(4)
def _upper_triangle(size: int) -> Array:
    return ~np.tri(size, k=-1, dtype=bool)
