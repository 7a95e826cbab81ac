"""Pack a function so that its large arrays travel apart from it, and only once."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtree import __version__
from svmtree._utils.arrays import Array, as_writable
from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.extras import import_extra

_APART_FROM_BYTES = 1 << 16


@dataclass(frozen=True)
class Sealed:
    """Dask takes lists and dicts apart to send them, and named tuples come back as plain ones."""

    content: Any


def pack_function(function: Callable[..., Any]) -> tuple[bytes, list[Array]]:
    """The pickled function, and the arrays that were left out of it."""
    arrays: list[Array] = []
    places: dict[int, int] = {}

    def reference(value: Any) -> tuple[int, tuple[int, ...]] | None:
        plain = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        if not plain or value.nbytes < _APART_FROM_BYTES:
            return None
        if id(whole := _unreshaped(value)) not in places:
            places[id(whole)] = len(arrays)
            arrays.append(whole)
        return places[id(whole)], value.shape

    class Pickler(import_extra("cloudpickle", "dask").Pickler):  # type: ignore[misc]
        persistent_id = staticmethod(reference)

    Pickler(buffer := io.BytesIO()).dump(function)
    return buffer.getvalue(), arrays


def _unreshaped(array: Array) -> Array:
    base = array.base
    if not isinstance(base, np.ndarray) or (base.size, base.dtype) != (array.size, array.dtype):
        return array
    return base if base.flags.c_contiguous and array.flags.c_contiguous else array


def run_task(version: str, content: bytes, arrays: list[Array], *arguments: Any) -> Any:
    """What a worker runs."""
    if version != __version__:
        raise ValueError(f"A Dask worker has svmtree {__version__}, but this is {version}.")

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Array:
            return as_writable(arrays[reference[0]]).reshape(reference[1])

    function = Unpickler(io.BytesIO(content)).load()
    with single_threaded_blas():
        result = function(*arguments)
    return Sealed(result) if isinstance(result, list | dict) else result
