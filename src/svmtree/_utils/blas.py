"""Hold BLAS to one thread while we run our own."""

import contextlib
import functools
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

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
