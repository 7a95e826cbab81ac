"""Pack a function so that its large arrays travel apart from it, and only once."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmtree import __version__
from svmtree._utils.arrays import Array, as_writable
from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.extras import import_extra

_APART_FROM_BYTES = 1 << 16
_Reference = tuple[int, tuple[int, ...]]  # An index into the list of arrays, and a shape.


@dataclass(frozen=True)
class Sealed:
    """A wrapper that keeps a task's result intact on its way back.

    Dask takes lists and dicts apart to send them, and named tuples come back as plain ones.
    """

    content: object


def pack_function(function: Callable[..., object]) -> tuple[bytes, list[Array]]:
    """Return the pickled function, and the large arrays that were left out of it."""
    arrays: list[Array] = []
    places: dict[int, int] = {}

    def make_reference(value: object) -> _Reference | None:
        if not isinstance(value, np.ndarray):
            return None
        if value.dtype.kind not in "biuf" or value.nbytes < _APART_FROM_BYTES:
            return None
        whole = _undo_reshape(value)
        if id(whole) not in places:
            places[id(whole)] = len(arrays)
            arrays.append(whole)
        return places[id(whole)], value.shape

    class Pickler(import_extra("cloudpickle", "dask").Pickler):  # type: ignore[misc]
        persistent_id = staticmethod(make_reference)

    buffer = io.BytesIO()
    Pickler(buffer).dump(function)
    return buffer.getvalue(), arrays


def _undo_reshape(array: Array) -> Array:
    """Return the array of which this one is only a reshaped view, or else the array itself."""
    base = array.base
    if not isinstance(base, np.ndarray) or (base.size, base.dtype) != (array.size, array.dtype):
        return array
    if base.flags.c_contiguous and array.flags.c_contiguous:
        return base
    return array


def run_task(version: str, content: bytes, arrays: list[Array], *arguments: object) -> object:
    """Unpack a function from `pack_function` on a Dask worker, call it and return its result."""
    if version != __version__:
        raise ValueError(f"A Dask worker has svmtree {__version__}, but this is {version}.")

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: _Reference) -> Array:
            return as_writable(arrays[reference[0]]).reshape(reference[1])

    function = Unpickler(io.BytesIO(content)).load()
    with single_threaded_blas():
        result = function(*arguments)
    return Sealed(result) if isinstance(result, list | dict) else result
