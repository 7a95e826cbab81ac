"""The typed columns that every source is read into.

A column is a NumPy array of text, booleans, numbers, local times or durations. An empty cell is
"", NaN or NaT. Nested values become several columns with dotted names, such as `size.0`.
"""

import collections
import contextlib
import datetime
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from svmtree._utils.arrays import Array
from svmtree._utils.limits import MOST_COLUMNS, MOST_UNPACKED

Value = TypeVar("Value")

TEXT = np.dtypes.StringDType()
_LISTS = (list, tuple, set, frozenset, np.ndarray)
_EXACT_INTEGERS = 1 << 53  # From here on, a float64 cannot hold every whole number.


class SpelledNumber(str):
    """A number as a file spells it. It stays text, because it may be a label such as 1.10."""

    __slots__ = ()


def flatten_column(name: str, values: Sequence[object]) -> Iterator[tuple[str, Array]]:
    """Yield the named columns that some Python values make.

    Records give a column for each key and lists one for each place, but a list of words is a text.
    """
    pending = [(name, values)]
    n_columns = 0
    while pending:
        name, values = pending.pop()
        kinds = set(map(type, values))
        if str in kinds and kinds <= {str, type(None)}:
            yield name, _string_cells(values)
            continue
        if not any(issubclass(kind, (Mapping, *_LISTS)) for kind in kinds):
            yield name, typed_cells(values)
            continue
        opened = list(map(_open_nested, values))
        records = [each if isinstance(each, Mapping) else {} for each in opened]
        keys = dict.fromkeys(key for record in records for key in record)
        n_columns += len(keys)
        if n_columns > MOST_COLUMNS or 8 * n_columns * len(values) > MOST_UNPACKED:
            raise ValueError(f"the nested values in {name!r} make too many columns.")
        plain = typed_cells([None if isinstance(each, Mapping) else each for each in opened])
        if not keys or not is_empty(plain).all():
            yield name, plain
        pending += [(f"{name}.{cell_text(k)}", [r.get(k) for r in records]) for k in reversed(keys)]


def _open_nested(value: object) -> object:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, _LISTS):
        return value
    entries = sorted(value, key=str) if isinstance(value, set | frozenset) else value
    filled = (each for each in entries if each is not None)
    first = next(filled, None)
    if isinstance(first, str) and not isinstance(first, SpelledNumber):
        return " ".join(map(cell_text, entries))
    return dict(enumerate(entries))


def typed_cells(values: Sequence[object]) -> Array:
    """Return plain values as a column: of numbers if that loses nothing, and otherwise of text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds - {bool} and kinds <= {bool, int, float, np.int64, np.float64}:
        with contextlib.suppress(OverflowError):
            numbers = np.array(values, float)
            if not (np.abs(numbers) >= _EXACT_INTEGERS).any():
                return numbers
    return text_cells(values)


def text_cells(values: Iterable[object]) -> Array:
    # Most cells are plain words, which need no more than stripping.
    texts = [v.strip() if type(v) is str and v.isascii() else cell_text(v) for v in values]
    return np.array(texts, TEXT)


def _string_cells(values: Sequence[object]) -> Array:
    """Return what `text_cells` would, cleaning each distinct string only once."""
    distinct, places = _number_values(values)
    return text_cells(distinct)[places]


def cell_text(value: object) -> str:
    """Return a typed cell as it would stand in a text file."""
    if isinstance(value, str):
        # Half a surrogate pair can come out of JSON, and cannot be written anywhere.
        return (value if value.isascii() else value.encode(errors="replace").decode()).strip()
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return ""
    if isinstance(value, np.timedelta64 | np.datetime64):
        value = value.astype(f"{value.dtype.char}8[us]").item()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return str(value)


def as_text(cells: Array) -> Array:
    """Return any column as text, with whole numbers written without a point."""
    if cells.dtype.kind == "T":
        return cells
    if cells.dtype.kind in "mM":
        return text_cells(cells.astype(f"{cells.dtype.char}8[us]").tolist())
    if cells.dtype.kind != "f":
        return cells.astype(TEXT)
    whole = (cells == np.round(cells)) & (np.abs(cells) < 1e15)
    text = np.where(np.isnan(cells), "", cells.astype(TEXT))
    text[whole] = cells[whole].astype(np.int64).astype(TEXT)
    return text


def is_empty(cells: Array) -> Array:
    return cells == "" if cells.dtype.kind == "T" else np.isnan(cells)


def factorize(cells: Array) -> tuple[list[str], Array]:
    """Return the distinct cells as text, in order of appearance, and each cell's place there."""
    if cells.dtype.kind in "biuf":  # Spelling out each number would take far longer.
        _, firsts, places = np.unique(cells, return_index=True, return_inverse=True)
        order = firsts.argsort()
        return as_text(cells[firsts[order]]).tolist(), order.argsort()[places]
    return _number_values(as_text(cells).tolist())


def _number_values(values: Sequence[Value]) -> tuple[list[Value], Array]:
    places: dict[Value, int] = collections.defaultdict(itertools.count().__next__)
    numbers = np.fromiter(map(places.__getitem__, values), np.int64, len(values))
    return list(places), numbers


def compose(text: str) -> str:
    """Return the one Unicode form, NFC, of text that can be encoded in several ways."""
    return unicodedata.normalize("NFC", text)


def first_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Map each text to the first that differs from it at most in its Unicode normal form."""
    firsts: dict[str, str] = {}
    return {text: firsts.setdefault(compose(text), text) for text in texts}
