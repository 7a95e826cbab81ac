"""What a review sheet records of how it was made, so that reading it back needs no guess."""

import base64
import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from svmtree._tables.cells import cell_text, compose
from svmtree._tables.table import loose_name
from svmtree._utils.limits import MOST_UNPACKED

RECORD_TAB = "svmtree"
CORRECTION = "correction"
PREDICTION = "prediction"
OK = "ok"

_VERSION = 1
_MARK = "svmtree review sheet"
_CORRECTIONS = re.compile(rf"{CORRECTION}s?(\(.*\))?(\.?\d+)?")  # Perhaps named or numbered.
_CHUNK = 30_000  # Characters. A cell holds little more.
_UNSTABLE = re.compile(r"_x[0-9A-Fa-f]{4}_|[\x00-\x20]")  # Programs differ in how they keep these.


class RecordedRow(NamedTuple):
    """One distinct input of the batch."""

    shown: str  # Under `prediction`.
    guess: str  # The likeliest label, which `ok` confirms.
    is_automatic: bool  # Whether the model answered it at the asked precision.
    n_rows: int  # Of the batch.
    n_audited: int  # How often the audit drew it.


class RecordedColumn(NamedTuple):
    """A column that the model read, and how."""

    role: str
    is_key: bool  # Whether it helps to tell one input from another.
    mark: str | None  # Of decimals.
    order: str | None  # Of day and month.


@dataclass
class SheetRecord:
    columns: dict[str, RecordedColumn] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)  # Of the model's classes.
    rows: dict[str, RecordedRow] = field(default_factory=dict)  # By `make_key`.
    precision: float | None = None
    is_whole: bool = True  # Whether every input of the batch is in the sheet.
    digest: str = ""  # Of all the cells, as they were written.

    def to_chunks(self, digest: str) -> Iterator[str]:
        """Yield the cells of its tab. Packed, they hold nothing that a spreadsheet would alter."""
        content = json.dumps(vars(self) | {"digest": digest, "version": _VERSION})
        packed = base64.b64encode(zlib.compress(content.encode())).decode()
        yield _MARK
        for start in range(0, len(packed), _CHUNK):
            yield f"#{packed[start : start + _CHUNK]}"

    @classmethod
    def from_chunks(cls, cells: Sequence[object]) -> Self | None:
        """Return None if the cells are no record, and raise `ValueError` if it is damaged."""
        if list(cells[:1]) != [_MARK]:
            return None
        try:
            packed = base64.b64decode("".join(str(cell)[1:] for cell in cells[1:] if cell))
            content = json.loads(zlib.decompressobj().decompress(packed, MOST_UNPACKED // 4))
            if content["version"] > _VERSION:
                raise ValueError("it is of a newer release")
            return cls(
                {name: RecordedColumn(*own) for name, own in content["columns"].items()},
                {str(code): str(title) for code, title in content["titles"].items()},
                {key: _read_row(*own) for key, own in content["rows"].items()},
                content["precision"] and float(content["precision"]),
                bool(content["is_whole"]),
                str(content["digest"]),
            )
        except (ValueError, TypeError, KeyError, AttributeError, zlib.error) as error:
            raise ValueError(f"its hidden tab {RECORD_TAB!r} cannot be read ({error})") from None


def _read_row(shown: str, guess: str, automatic: bool, n_rows: int, n_audited: int) -> RecordedRow:
    return RecordedRow(str(shown), str(guess), bool(automatic), int(n_rows), int(n_audited))


def heads_corrections(name: str) -> bool:
    return bool(_CORRECTIONS.fullmatch(loose_name(name)))


def make_keys(columns: Iterable[list[str]]) -> list[str]:
    """Return a key for each row of some cells. Case and spacing make no other input."""
    keys: dict[tuple[str, ...], str] = {}
    rows = list(zip(*columns, strict=True))
    for row in dict.fromkeys(rows):
        plain = "\0".join(" ".join(compose(cell).casefold().split()) for cell in row)
        keys[row] = hashlib.blake2b(plain.encode(errors="replace"), digest_size=8).hexdigest()
    return [keys[row] for row in rows]


class CellDigest:
    """Sums up a workbook's values, row by row. Opening and saving it leaves the sum alone."""

    def __init__(self) -> None:
        self._hash = hashlib.blake2b(digest_size=16)

    def add(self, values: Iterable[object]) -> None:
        texts = (
            f"{each:.9g}" if isinstance(each, int | float) else cell_text(each) for each in values
        )
        line = "\0".join(_UNSTABLE.sub("", text) for text in texts).rstrip("\0")
        if line:
            self._hash.update(f"{line}\n".encode(errors="replace"))

    def finish(self) -> str:
        return self._hash.hexdigest()
