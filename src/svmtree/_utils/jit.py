"""The decorators through which all compiled code goes.

Compiled functions are plain loops: NumPy-style code takes Numba ten times as long to compile.
They allocate nothing and return scalars, because Ctrl-C turns into a `SystemError` in a function
that returns arrays in a tuple.
"""

import contextlib
import functools
import gc
import hashlib
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.codegen import Codegen
from numba.core.runtime import rtsys

from svmtree._utils import simd

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def _hash_file(path: str) -> str:
    """Return a file's SHA-256 digest, or "" if it cannot be read."""
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return ""


def _find_source_files(function: Any) -> set[str]:
    """Return the files of a function, of the compiled ones that it calls, and of its tuples."""
    used = [function.__globals__.get(name) for name in function.__code__.co_names]
    inner = (_find_source_files(each.py_func) for each in used if hasattr(each, "py_func"))
    tuples = [each for each in used if isinstance(each, type) and hasattr(each, "_fields")]
    tuples += [own for each in tuples for own in each.__annotations__.values()]
    files = {inspect.getfile(each) for each in tuples if hasattr(each, "_fields")}
    return {function.__code__.co_filename}.union(files, *inner)


@functools.cache
def _announce_compiling() -> None:
    """Say once, on a terminal, why the program pauses."""
    if sys.stderr and sys.stderr.isatty():
        message = "svmtree: compiling for this processor; this takes some seconds, but only once."
        print(f"\r\x1b[K{message}", file=sys.stderr)


@contextlib.contextmanager
def _holding_signals() -> Iterator[None]:
    """Put off Python's signal handlers, such as that of Ctrl-C, until the block ends.

    LLVM calls back into Python, and drops any exception that a handler raises there.
    """
    handlers: dict[int, Any] = {}
    if threading.current_thread() is threading.main_thread():  # Handlers run only there.
        usual = {number: signal.getsignal(number) for number in signal.valid_signals()}
        handlers = {number: handler for number, handler in usual.items() if callable(handler)}
    held = []
    for number in handlers:
        signal.signal(number, lambda received, frame: held.append((received, frame)))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in held:
            handlers[number](number, frame)


@contextlib.contextmanager
def _pausing_collection() -> Iterator[None]:
    """The compiler makes so many objects that looking for garbage takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _SignedFiles(IndexDataCacheFile):
    """Cache files that store each key beside its code, so that a mismatch is a cache miss.

    Numba writes the index before the code, so after a crash it may point to older code.
    """

    def save(self, key: object, data: object) -> None:
        super().save(key, (key, data))

    def load(self, key: object) -> object:
        stored = super().load(key)
        if not stored:
            return None
        signed, data = stored
        return data if signed == key else None


_LOCATORS: list[Any] = CompileResultCacheImpl._locator_classes  # noqa: SLF001  (Numba has no hook)


class _BakedLocator(_LOCATORS[0]):  # type: ignore[misc,valid-type]
    """The folder in NUMBA_CACHE_DIR, also where it can only be read, as in many containers."""

    def ensure_cache_path(self) -> None:
        if not Path(self.get_cache_path()).is_dir():
            super().ensure_cache_path()

    def get_source_stamp(self) -> str:
        return _hash_file(self._py_file)  # An image's layers do not keep a file's time exactly.


class _CacheFiles(CompileResultCacheImpl):
    _locator_classes = [_BakedLocator, *_LOCATORS[1:]]  # noqa: RUF012  (as Numba has it)


class _ForgivingCache(FunctionCache):
    """A cache that costs a recompile, never an error, when it is damaged or the disk is full.

    Unlike Numba's own, it notices an edit to a helper in another file.
    """

    _impl_class = _CacheFiles

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _SignedFiles

    def _index_key(self, sig: object, codegen: Codegen) -> tuple[object, ...]:
        stages = str(Path(__file__).with_name("stages.py"))
        files = {__file__, simd.__file__, stages, *_find_source_files(self._py_func)}
        sources = tuple(sorted(map(_hash_file, files)))
        return (*super()._index_key(sig, codegen), sources, simd.CONFIG.BOUNDSCHECK)

    def load_overload(self, sig: object, target_context: BaseContext) -> object:
        found = self._try_to_load(sig, target_context)
        if found is None:
            _announce_compiling()
        return found

    def _try_to_load(self, sig: object, target_context: BaseContext) -> object:
        try:
            # The public method first readies the whole compiler, which takes a quarter of a second.
            # Loaded code needs only the run-time library.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def compiled(function: Function, for_python: bool = True) -> Function:
    """Compile a function, and keep the result on disk where that is possible."""
    if simd.CONFIG.DISABLE_JIT:
        return function
    options: Any = {**_OPTIONS, "no_cpython_wrapper": not for_python}
    dispatcher: Any = numba.njit(**options)(function)
    dispatcher.compile = _holding_signals()(_pausing_collection()(dispatcher.compile))
    with contextlib.suppress(RuntimeError, OSError):  # Nowhere is writable.
        dispatcher._cache = _ForgivingCache(function)  # noqa: SLF001  (Numba has no hook)
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    options: Any = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(**options)(function)


def summing_helper(function: Function) -> Function:
    """Compile a helper whose sums may be regrouped to vectorise them. Never use it to predict."""
    options: Any = {**_OPTIONS, "no_cpython_wrapper": True, "fastmath": {"reassoc", "contract"}}
    return numba.njit(**options)(function)
