"""The container of a model file: a zip of `model.json` and the .npy arrays that it refers to."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np
from numpy.lib import format as npy

from svmtree import __version__
from svmtree._utils.arrays import Array
from svmtree._utils.limits import unpacking_fault

Content: TypeAlias = dict[str, Any]  # JSON whose leaves may also be arrays.
Class = TypeVar("Class", bound=type)

VERSION = 4
_INDEX = "model.json"
# Larger arrays are weights, which take many seconds to pack and shrink little.
_MOST_PACKED_BYTES = 16 << 20
# Packing almost nothing but zeros would look like an attack on the reader's memory.
_MOST_VALUES_PER_NONZERO = 50
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, RuntimeError)
_CONTENT_ERRORS = (KeyError, OverflowError, TypeError, ValueError)
_DAMAGE = _ZIP_ERRORS + _CONTENT_ERRORS


class Refusal(Exception):
    """A file cannot be loaded, for the reason that the message gives."""


def damaged(cause: object) -> Refusal:
    """Return the error to raise for a damaged model file."""
    return Refusal(f"the model file is damaged ({cause})")


def write(content: Content, file: IO[bytes]) -> None:
    """Write the content as a zip, with each array in a member of its own."""
    arrays: list[Array] = []

    def encode_value(value: np.generic | Array) -> object:
        """Return a NumPy scalar as a Python one, or set an array aside and return a reference."""
        if isinstance(value, np.generic):
            return value.item()
        arrays.append(np.ascontiguousarray(value, value.dtype.newbyteorder("<")))
        return {"array": f"{len(arrays) - 1}.npy"}

    header = {"format": "svmtree", "version": VERSION, "written_by": __version__}
    index = json.dumps(header | content, default=encode_value, allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_make_entry(_INDEX, len(index)), index)
        for number, array in enumerate(arrays):
            packed = int(np.count_nonzero(array)) * _MOST_VALUES_PER_NONZERO > array.size
            packed &= array.nbytes <= _MOST_PACKED_BYTES
            entry = _make_entry(f"{number}.npy", array.nbytes, packed)
            with archive.open(entry, "w") as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


def _make_entry(name: str, size: int, packed: bool = True) -> zipfile.ZipInfo:
    """Return a zip entry with a fixed date, so that the same model gives the same bytes."""
    entry = zipfile.ZipInfo(name)
    entry.file_size = size
    entry.external_attr = 0o644 << 16
    entry.compress_type = zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED
    return entry


def read(file: IO[bytes]) -> Content:
    """Return a file's content, with every reference replaced by its array, or raise `Refusal`."""
    if file.read(2) != b"PK":
        raise Refusal("this is not an svmtree model file")
    try:
        with zipfile.ZipFile(file) as archive:
            _check_entries(archive, file.seek(0, 2))
            index = archive.read(_INDEX)
            _check_header(json.loads(index))
            unread = set(archive.namelist())

            def resolve_reference(value: Content) -> Content | Array:
                if value.keys() != {"array"}:
                    return value
                unread.remove(value["array"])  # Each is read once, so the size limit holds.
                return _read_array(archive, value["array"])

            return json.loads(index, object_hook=resolve_reference)
    except _DAMAGE as error:
        raise damaged(error) from None


def _check_entries(archive: zipfile.ZipFile, size: int) -> None:
    """Refuse a zip that has no index, uses an unknown compression or unpacks to too much."""
    entries = archive.infolist()
    if _INDEX not in archive.namelist():
        raise Refusal("this is not an svmtree model file")
    if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
        raise damaged("unknown packing")
    fault = unpacking_fault(size, sum(entry.file_size for entry in entries))
    if fault:
        raise Refusal(fault)


def _check_header(header: object) -> None:
    """Refuse an index of another format, or of a newer version."""
    if not isinstance(header, dict) or header.get("format") != "svmtree":
        raise Refusal("this is not an svmtree model file")
    if header["version"] > VERSION:
        raise Refusal(
            f"the model is in format {header['version']}, from a newer release of svmtree. "
            f"This one reads formats up to {VERSION}; upgrade it"
        )


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Return a numeric array in native byte order, after checking its header against its size."""
    with archive.open(name) as member:
        if npy.read_magic(member) != (1, 0):
            raise damaged(f"{name} has an unknown header")
        try:
            shape, fortran, dtype = npy.read_array_header_1_0(member)
        except Exception as error:  # Python's own parser is behind this, with errors of its own.
            raise damaged(f"{name} has a broken header") from error
        size = archive.getinfo(name).file_size - member.tell()
        if fortran or dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != size:
            raise damaged(f"{name} is not the array that it claims to be")
        return np.frombuffer(member.read(), dtype).reshape(shape).astype(dtype.newbyteorder("="))


def check_pickle_version(version: int) -> None:
    """A pickle holds parts of a model file, so a new format must migrate those too."""
    if version > VERSION:
        raise ValueError(f"This pickle is in format {version}, which needs a newer svmtree.")


def pickled_under(module: str) -> Callable[[Class], Class]:
    """Make pickles look for a class in the public `module`, so that its own file may move."""

    def rename(kind: Class) -> Class:
        kind.__module__ = module
        return kind

    return rename
