"""Keep users' text as text on a terminal."""

import unicodedata
from collections.abc import Sequence
from typing import Any


def escape_controls(value: Any) -> str:
    """Control characters, which a terminal would obey, are shown as escapes."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if _harmless(c) else c.encode("unicode_escape").decode() for c in text)


def _harmless(character: str) -> bool:
    joiners = "\u200c\u200d"  # Part of ordinary spelling in several scripts.
    return (
        character in joiners or character.isprintable() or unicodedata.category(character) == "Zs"
    )


def format_list(labels: Sequence[Any], most: int = 6, total: int | None = None) -> str:
    """`total` is their number, where only the first are given."""
    shown, rest = ", ".join(map(escape_controls, labels[:most])), (total or len(labels)) - most
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def format_count(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def width(text: str) -> int:
    """In terminal cells."""
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def shorten(value: Any, most: int = 48) -> str:
    """Long labels often differ only at one end, so the middle goes."""
    text = escape_controls(value)
    kept = min(most, len(text))
    while (
        width(
            short := text
            if kept == len(text)
            else f"{text[: kept // 2]}…{text[len(text) - (kept - 1) // 2 :]}"
        )
        > most
    ):
        kept -= 1
    return short


def format_table(rows: Sequence[Sequence[Any]], sides: str = "") -> str:
    """A table. `sides` has ">" for each column that is set to the right."""
    cells = [list(map(escape_controls, row)) for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - width(cell))
        return space + cell if sides[place : place + 1] == ">" else cell + space

    return "\n".join("  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells)
