"""What a user can say about a file that its content leaves open."""

from collections.abc import Callable
from typing import NamedTuple

# How much of a file is held at once. Larger pieces take more memory, and smaller ones more calls.
PIECE_CELLS = 1 << 19
PIECE_CHARACTERS = 1 << 24


class Expectation(NamedTuple):
    """What the flags or a model's training file suggest. The file's own evidence comes first."""

    names: frozenset[str] = frozenset()  # Loose forms of those that a header would hold.
    headless: bool = False
    decimal: str | None = None
    lone_role: str | None = None  # Of the model's only column: a line may then be one cell.
    # For a model on one column of text: its name and the label's, the labels, and the table's
    # width.
    text_and_label: tuple[str, str] = ("text", "label")
    labels: frozenset[str] = frozenset()
    width: int = 0
    thin_rows: bool = False  # Whether a row may fill only a few cells, as in a code list.


class ReadOptions(NamedTuple):
    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    is_shared: bool = False  # Whether the flags may be meant for another file of the command.
    expected: Expectation = Expectation()
    note: Callable[[str], None] = lambda _: None
