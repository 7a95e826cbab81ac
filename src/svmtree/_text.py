"""Keep users' text as text on a terminal."""

import unicodedata
from collections.abc import Sequence
from typing import Any


def printable(value: Any) -> str:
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


def listing(labels: Sequence[Any], most: int = 6) -> str:
    shown = ", ".join(map(printable, labels[:most]))
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def counted(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"
