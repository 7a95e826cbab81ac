"""What a user can say about a file that its content leaves open."""

from collections.abc import Callable
from typing import NamedTuple

PIECE_CELLS = 1 << 19  # How much of a file is held at once.
PIECE_CHARACTERS = 1 << 24


class ReadOptions(NamedTuple):
    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    expected: frozenset[str] = frozenset()  # Loose forms of names that a header would hold.
    width: int | None = None  # 1 where each line may be one cell, separators and all.
    note: Callable[[str], None] = lambda _: None
