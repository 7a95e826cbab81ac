"""JSON Lines, and JSON arrays of records. Numbers keep their spelling, since they may be labels."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from svmtree._io.options import PIECE_CELLS, PIECE_CHARACTERS
from svmtree._io.source import Source
from svmtree._preprocessing.frames import cell_text, text_cells
from svmtree._preprocessing.table import Table
from svmtree._utils.limits import MOST_COLUMNS

Record = tuple[int, dict[str, Any]]  # With its line number.

_BETWEEN = re.compile(r"[\s,\x1e]*")


class _Number(str):
    __slots__ = ()


def read(source: Source) -> Iterator[Table]:
    names: dict[str, None] = {}  # A key that one piece lacks is still a column there.
    piece, lines, characters = [], [], 0
    for line, record in _unwrapped(_records(source)):
        piece.append(cells := _flat(record))
        lines.append(line)
        names.update(dict.fromkeys(cells))
        characters += sum(map(len, cells.values()))
        if len(names) > MOST_COLUMNS:
            raise source.fault(f"there are more than the limit of {MOST_COLUMNS:,} keys.", line)
        if len(lines) * (len(names) + 4) > PIECE_CELLS or characters > PIECE_CHARACTERS:
            yield _table(list(names), piece, lines, source)
            piece, lines, characters = [], [], 0
    if lines:
        yield _table(list(names), piece, lines, source)


def _table(
    names: list[str], records: list[dict[str, str]], lines: list[int], source: Source
) -> Table:
    columns = {name: text_cells(record.get(name, "") for record in records) for name in names}
    decimal = source.options.decimal or "."
    return Table(columns, np.array(lines), source.name, decimal=decimal, keyed=True)


def _unwrapped(records: Iterator[Record]) -> Iterator[Record]:
    """A file's only record may merely hold the list of them, as in {"data": [...]}."""
    firsts = list(itertools.islice(records, 2))
    if len(firsts) == 1:
        ((line, record),) = firsts
        lists = (value for value in record.values() if isinstance(value, list) and value)
        inner = [each for each in lists if all(isinstance(entry, dict) for entry in each)]
        firsts = [(line, each) for each in inner[0]] if len(inner) == 1 else firsts
    return itertools.chain(firsts, records)


def _records(source: Source) -> Iterator[Record]:
    def record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        return found

    decoder = json.JSONDecoder(
        object_pairs_hook=record, parse_float=_Number, parse_int=_Number, strict=False
    )
    lines = enumerate(source.lines(), 1)
    for line, text in lines:
        if text.strip() == "{" or text.lstrip().startswith("["):  # Records that span lines.
            text += "".join(rest for _, rest in lines)
        yield from _values(decoder, text, line, source)


def _values(
    decoder: json.JSONDecoder, text: str, line: int, source: Source
) -> Iterator[tuple[int, Any]]:
    text, at, counted = text.rstrip(), 0, 0
    if text.lstrip().startswith("["):
        if not text.endswith("]"):
            raise source.fault(
                "the JSON array is not closed; the file may be cut short.", line + text.count("\n")
            )
        text, at = text[:-1], text.index("[") + 1
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            raise source.fault(
                f"this is not valid JSON ({getattr(error, 'msg', error)}).", line
            ) from None
        if not isinstance(value, dict):
            raise source.fault(
                'each record must be an object, such as {"text": "...", "label": "..."}.', line
            )
        yield line, value


def _flat(record: dict[str, Any]) -> dict[str, str]:
    """Inner records and lists of numbers become dotted columns; other lists become text."""
    cells, pending = {}, list(reversed(record.items()))
    while pending:
        key, value = pending.pop()
        if isinstance(value, list) and value and all(isinstance(each, _Number) for each in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            pending += [(f"{key}.{inner}", each) for inner, each in reversed(value.items())]
        elif isinstance(value, list):
            cells[cell_text(key)] = " ".join(each for each in value if isinstance(each, str))
        else:
            cells[cell_text(key)] = (
                json.dumps(value) if isinstance(value, bool) else cell_text(value)
            )
    return cells
