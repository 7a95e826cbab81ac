"""Take values out of a loaded file, refusing any that is not what it should be.

Compiled code trusts every index and length, so all of them pass through here.
"""

import math
from collections.abc import Callable, Container
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from svmtree._utils.archive import Content, damaged
from svmtree._utils.arrays import Array, as_writable
from svmtree._utils.csr import Csr

Part = TypeVar("Part")


def require(condition: object, what: str) -> None:
    """Refuse the file as damaged, naming `what`, unless the condition holds."""
    if not condition:
        raise damaged(f"bad {what}")


class Fields:
    """One JSON object of a model file. An absent key reads as null; unknown keys are ignored."""

    def __init__(self, content: object, name: str = "model") -> None:
        if not isinstance(content, dict):
            raise damaged(f"bad {name}")
        self._content: Content = content

    def unchecked(self, *names: str) -> Content:
        """Return some entries as they are, for a migration that leaves the checks to the reader."""
        return {name: self._content.get(name) for name in names}

    def has(self, name: str) -> bool:
        """Return whether the key is present and not null."""
        return self._content.get(name) is not None

    def section(self, name: str) -> "Fields":
        """Return a nested object."""
        return Fields(self._content.get(name), name)

    def optional(self, name: str, read: Callable[..., Part], *arguments: object) -> Part | None:
        """Return `read` of a nested object and the `arguments`, or None if it is absent."""
        if self.has(name):
            return read(self.section(name), *arguments)
        return None

    def sections(self, name: str) -> list["Fields"]:
        """Return a list of nested objects."""
        return [Fields(each, name) for each in self.value(name, list)]

    def value(self, name: str, kind: Any) -> Any:
        """Return a value that is an instance of `kind`, a type or a union of types."""
        value = self._content.get(name)
        require(isinstance(value, kind), name)
        return value

    def choice(self, name: str, options: Container[str]) -> str:
        """Return a string that is one of `options`."""
        value = self.value(name, str)
        require(value in options, name)
        return value

    def strings(self, name: str) -> list[str]:
        """Return a list of strings."""
        require(all(isinstance(each, str) for each in self.value(name, list)), name)
        return self.value(name, list)

    def number(self, name: str, least: float = -math.inf, most: float = math.inf) -> float:
        """Return a finite number from `least` to `most`, inclusive."""
        value = self.value(name, int | float)
        require(least <= value <= most and abs(value) < 1e308, name)
        return float(value)

    def whole(self, name: str, least: int, most: int) -> int:
        """Return an integer from `least` to `most`, inclusive."""
        value = self.value(name, int)
        require(least <= value <= most, name)
        return int(value)

    def array(self, name: str, dtype: DTypeLike, *shape: int | None, finite: bool = True) -> Array:
        """Return an array of the given type and shape. None in `shape` allows any length."""
        array = self.value(name, np.ndarray)
        require(array.dtype == dtype and array.ndim == len(shape), name)
        lengths = zip(shape, array.shape, strict=True)
        require(all(want in (None, got) for want, got in lengths), name)
        require(not finite or np.isfinite(array).all(), name)
        return array

    def indices(
        self, name: str, limit: int, *shape: int | None, dtype: DTypeLike = np.int64
    ) -> Array:
        """Return an array of the given shape whose values are all in `range(limit)`."""
        array = self.array(name, dtype, *shape)
        require(not array.size or 0 <= array.min() <= array.max() < limit, name)
        return array

    def csr(self, name: str, n_rows: int | None, width: int) -> Csr:
        """Return a sparse matrix, shape (n_rows, width). None allows any number of rows but 0."""
        matrix = self.section(name)
        values = matrix.array("values", np.float32, None)
        indices = matrix.indices("indices", width, values.size, dtype=np.uint32)
        offsets = matrix.indices("starts", values.size + 1, None if n_rows is None else n_rows + 1)
        require(offsets.size > 1 and offsets[0] == 0 and offsets[-1] == values.size, name)
        require((np.diff(offsets) >= 0).all(), name)
        return Csr(as_writable(values), as_writable(indices), as_writable(offsets), width)


def csr_content(matrix: Csr) -> dict[str, Array]:
    """Return a sparse matrix as the entries that `Fields.csr` reads."""
    return {"values": matrix.values, "indices": matrix.indices, "starts": matrix.offsets}
