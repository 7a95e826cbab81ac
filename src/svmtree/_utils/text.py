"""Keep users' text as text on a terminal."""

import unicodedata
from collections.abc import Sequence


def escape_controls(value: object) -> str:
    """Return the value as text, with escapes for the control characters that a terminal obeys."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if _is_harmless(c) else c.encode("unicode_escape").decode() for c in text)


def _is_harmless(character: str) -> bool:
    joiners = "\u200c\u200d"  # Part of ordinary spelling in several scripts.
    return (
        character in joiners or character.isprintable() or unicodedata.category(character) == "Zs"
    )


def format_list(labels: Sequence[object], most: int = 6, total: int | None = None) -> str:
    """Return up to `most` labels, separated by commas, and a count of the rest.

    `total` is the full number of labels, where only the first are given.
    """
    shown = ", ".join(map(escape_controls, labels[:most]))
    rest = (total or len(labels)) - most
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def format_count(number: int, noun: str) -> str:
    """Return the number with its noun in the singular or plural, as in "1,200 classes"."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def width(text: str) -> int:
    """Return the number of terminal cells that the text fills."""
    cells = 0
    for character in text:
        if not unicodedata.combining(character):
            wide = unicodedata.east_asian_width(character) in "WF"
            cells += 2 if wide else 1
    return cells


def shorten(value: object, most: int = 48) -> str:
    """Return the value as text of at most `most` terminal cells.

    Long labels often differ only at one end, so the middle is cut.
    """
    text = escape_controls(value)
    kept = min(most, len(text))
    short = _cut_middle(text, kept)
    while width(short) > most:
        kept -= 1
        short = _cut_middle(text, kept)
    return short


def _cut_middle(text: str, kept: int) -> str:
    """Return `kept` characters: the two ends of the text, and an ellipsis for what is cut."""
    head = text[: kept // 2]
    tail = text[len(text) - (kept - 1) // 2 :]
    return text if kept == len(text) else f"{head}…{tail}"


def format_table(rows: Sequence[Sequence[object]], sides: str = "") -> str:
    """Return the rows as an aligned table. `sides` has ">" for each right-aligned column."""
    cells = [list(map(escape_controls, row)) for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]

    def pad_cell(place: int, cell: str) -> str:
        padding = " " * (widths[place] - width(cell))
        if sides[place : place + 1] == ">":
            return padding + cell
        return cell + padding

    return "\n".join(
        "  ".join(pad_cell(*each) for each in enumerate(row)).rstrip() for row in cells
    )


def format_percent(share: float | None) -> str:
    """Return a share as a percentage, or a dash for None."""
    return "-" if share is None else f"{share:.1%}"
