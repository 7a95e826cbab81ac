"""JSON Lines, and JSON documents in any layout that pandas writes.

Numbers keep their spelling, since they may be labels.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

import numpy as np

from svmtree._io.options import PIECE_CELLS
from svmtree._io.source import Source
from svmtree._tables.cells import TEXT, SpelledNumber, cell_text
from svmtree._tables.frames import holds_word_lists, read_columns, record_columns
from svmtree._tables.table import DataError, Table, loose_name
from svmtree._utils.archive import Content
from svmtree._utils.limits import MOST_COLUMNS

Record: TypeAlias = tuple[int, Content]  # With its line number.
_BETWEEN = re.compile(r"[\s,\x1e]*")


def read(source: Source) -> Iterator[Table]:
    names: dict[str, None] = {}  # A key that one piece lacks is still a column there.
    piece: list[Record] = []
    size = 0
    for line, record in _records(source):
        piece.append((line, record))
        # In cells: long text counts for more than one, and so does the record itself.
        size += max(len(record), len(names)) + len(str(record)) // 32 + 4
        if size > PIECE_CELLS:
            yield _make_table(piece, names, source)
            piece = []
            size = 0
    if piece:
        yield _make_table(piece, names, source)


def _make_table(piece: list[Record], names: dict[str, None], source: Source) -> Table:
    lines, records = zip(*piece, strict=True)
    if len(set().union(names, *records)) > MOST_COLUMNS:
        raise source.fault(f"there are more than the limit of {MOST_COLUMNS:,} keys.", lines[-1])
    keys, values = record_columns(records)
    try:
        found, _ = read_columns(list(map(cell_text, keys)), values)
    except ValueError as error:
        raise source.fault(str(error), lines[0]) from None
    names.update(dict.fromkeys(found))
    columns = {name: found.get(name, np.zeros(len(lines), TEXT)) for name in names}
    named = not any(isinstance(key, int) for key in keys)
    decimal = source.options.decimal or "."
    listed = frozenset(
        cell_text(k) for k, v in zip(keys, values, strict=True) if holds_word_lists(v)
    )
    return Table(
        columns,
        np.array(lines),
        source.name,
        named=named,
        decimal=decimal,
        keyed=True,
        listed=listed,
    )


def _records(source: Source) -> Iterator[Record]:
    values = read_values(source)
    firsts = list(itertools.islice(values, 2))
    if len(firsts) == 1 and isinstance(firsts[0][1], dict):
        firsts = [(firsts[0][0], each) for each in _unwrap(firsts[0][1], source)]
    for line, value in itertools.chain(firsts, values):
        if not isinstance(value, dict | list):
            example = '{"text": "...", "label": "..."}'
            raise source.fault(f"each record must be an object, such as {example}.", line)
        yield line, value if isinstance(value, dict) else dict(enumerate(value, 1))  # type: ignore[arg-type]


def _unwrap(whole: Content, source: Source) -> list[Content]:
    """Return the records of a file's only object, which may hold a whole table."""
    wanted = source.options.expected.names
    values = list(whole.values())
    if any(
        name.startswith(f"{loose_name(key)}.")
        for key in itertools.islice(whole, 20)
        for name in wanted
    ):
        return [whole]  # One record, whose nested values the model knows.
    lists = [value for value in values if isinstance(value, list) and value]
    if {"columns", "data"} <= whole.keys() and _is_grid(whole["data"], whole["columns"]):
        return [dict(zip(map(str, whole["columns"]), row, strict=True)) for row in whole["data"]]
    inner = [each for each in lists if all(isinstance(e, dict) for e in each)]
    if len(inner) == 1:
        return inner[0]
    if values and len(lists) == len(values) and _is_grid(lists, lists[0]):
        return [dict(zip(whole, row, strict=True)) for row in zip(*lists, strict=True)]
    if not values or not all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        return [whole]
    # The keys on one level are the columns, and on the other the rows.
    outer, within = (_resemble_names(keys, wanted) for keys in (whole, values[0]))
    if outer == within:
        raise source.fault(
            "this JSON could be by rows or by columns. Write it with orient='records'."
        )
    if outer > within:
        return [{k: v[row] for k, v in whole.items()} for row in values[0]]
    return values


def _is_grid(rows: object, heading: object) -> bool:
    if not isinstance(rows, list) or not isinstance(heading, list):
        return False
    return all(isinstance(row, list) and len(row) == len(heading) for row in rows)


def _resemble_names(keys: Collection[str], wanted: frozenset[str]) -> tuple[bool, bool]:
    return any(loose_name(key) in wanted for key in keys), not all(map(str.isdecimal, keys))


def resembles(text: str) -> bool:
    """Whether the start of a file is JSON records, as far as it goes."""
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text)
    except json.JSONDecodeError as error:
        return error.pos == len(text) or error.msg.startswith("Unterminated")
    except RecursionError:
        return True
    rest = text[end:].partition("\n")[0].lstrip(", ")
    return bool(value) and rest[:1] in ("", "{", "[")


def read_values(source: Source) -> Iterator[tuple[int, Any]]:
    """Yield the file's values with their lines. Those of a lone array come one by one."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_make_record,
        parse_float=SpelledNumber,
        parse_int=SpelledNumber,
        strict=False,
    )
    lines = enumerate(source.lines(), 1)
    for line, text in lines:
        found = None
        if not text.lstrip().startswith("["):
            with contextlib.suppress(DataError):
                found = list(_scan(decoder, text, line, source))
        if found is None:  # A value that spans lines, or else a broken one.
            found = list(_scan(decoder, text + "".join(rest for _, rest in lines), line, source))
        yield from found


def _scan(
    decoder: json.JSONDecoder, text: str, line: int, source: Source
) -> Iterator[tuple[int, Any]]:
    text = text.rstrip()
    at = 0
    counted = 0
    if re.match(r"\s*\[\s*[\[{\]]", text):
        if not text.endswith("]"):
            cause = "the JSON array is not closed; the file may be cut short."
            raise source.fault(cause, line + text.count("\n"))
        at = text.index("[") + 1
        text = text[:-1]
    while True:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if at >= len(text):
            return
        line = line + text.count("\n", counted, at)
        counted = at
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            cause = f"this is not valid JSON ({getattr(error, 'msg', error)})."
            raise source.fault(cause, line) from None
        yield line, value


def _make_record(pairs: list[tuple[str, object]]) -> Content:
    record = {key: json.dumps(value) if isinstance(value, bool) else value for key, value in pairs}
    if len(record) < len(pairs):
        raise ValueError("a key is repeated")
    return record
