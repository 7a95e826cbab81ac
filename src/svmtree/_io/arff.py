"""Weka's ARFF, dense and sparse."""

import itertools
import math
import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmtree._io.options import PIECE_CELLS
from svmtree._io.source import Source
from svmtree._tables.cells import TEXT
from svmtree._tables.table import Block, Table
from svmtree._utils.arrays import offsets_from_sizes
from svmtree._utils.limits import MOST_COLUMNS

# Commas and white space both merely part tokens. A quoted token is marked by a leading quote.
_TOKEN = re.compile(
    r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|([{}]|[^\s,{}%'"][^\s,{}%]*+)|(%.*)|(['"])""",
    re.ASCII,
)
_SPECIAL = re.compile(r"""['"%{}]""")
_ESCAPE = re.compile(r"\\(?:u(00[0-9A-Fa-f]{2})|([0-3][0-7]{2})|(.))")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# A run of one letter in Java's patterns. Its length matters only for years and names.
_JAVA_DATE = dict(zip("yMdDEHhmsSaZXz", "YmdjaHIMSfpzzZ", strict=True))
_JAVA_RUNS = {"yy": "y", "MMM": "b", "MMMM": "B", "EEEE": "A"}
_ROLES = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "date": "date",
    "string": "string",
}


class _Attribute(NamedTuple):
    name: str
    role: str
    values: dict[str, None]  # Of a nominal one.
    pattern: str = ""  # Of a date, for `strptime`.

    def cell(self, token: str) -> str:
        """The cell's text. Raises ValueError for what the declaration rules out."""
        if token == "?":
            return ""
        text = _unquoted(token)
        if self.role == "category" and text not in self.values:
            raise ValueError(f"{text[:60]!r} is not among the values declared for {self.name!r}")
        if self.role == "date":
            if self.pattern:
                when = datetime.strptime(text, self.pattern)
            else:
                when = datetime.fromisoformat(text)
            return when.isoformat()
        return text.strip()

    @property
    def omitted(self) -> str:
        """What a sparse row means by leaving the attribute out: the value that is stored as 0."""
        zeros = {"category": next(iter(self.values), ""), "date": "1970-01-01", "number": "0"}
        return zeros.get(self.role, "")


class _Row(NamedTuple):
    line: int
    cells: dict[int, str]
    weight: float


def read(source: Source) -> Iterator[Table]:
    lines = _tokenised(source)
    attributes = _attributes(lines, source)
    first = next(lines, None)
    if first is None:
        return
    sparse = first[1][0] == "{"
    piece = []
    size = 0
    # These columns take a cell in every row, even where a sparse row leaves them out.
    apart = sum(not sparse or each.role != "number" for each in attributes)
    for line, tokens in itertools.chain([first], lines):
        try:
            piece.append(_row(line, tokens, attributes))
        except (ValueError, re.error) as error:
            raise source.fault(f"{error}.", line) from None
        size = size + len(tokens) + apart
        if size > PIECE_CELLS:
            yield _table(piece, attributes, sparse, source)
            piece = []
            size = 0
    if piece:
        yield _table(piece, attributes, sparse, source)


def _tokenised(source: Source) -> Iterator[tuple[int, list[str]]]:
    for line, text in enumerate(source.lines(), 1):
        tokens = []
        if not _SPECIAL.search(text) and text.isascii():  # A plain line needs no pattern.
            tokens = text.replace(",", " ").split()
        if not tokens:
            for found in _TOKEN.finditer(text):
                single, double, bare, comment, unclosed = found.groups()
                if unclosed:
                    raise source.fault("a quote is not closed.", line)
                if bare:
                    tokens.append(bare)
                elif comment is None:
                    tokens.append("'" + _ESCAPE.sub(_unescaped, single or double or ""))
        if tokens:
            yield line, tokens


def _unescaped(escape: re.Match[str]) -> str:
    code, octal, letter = escape.groups()
    if letter:
        return _ESCAPES.get(letter, letter)
    return chr(int(code, 16) if code else int(octal, 8))


def _unquoted(token: str) -> str:
    return token.removeprefix("'")


def _attributes(lines: Iterator[tuple[int, list[str]]], source: Source) -> list[_Attribute]:
    found: dict[str, _Attribute] = {}
    for line, (keyword, *rest) in lines:
        if keyword.lower() == "@data" and found:
            return list(found.values())
        if keyword.lower() == "@relation":
            continue
        if keyword.lower() != "@attribute" or len(rest) < 2:
            raise source.fault("expected @attribute with a name and a type.", line)
        try:
            attribute = _attribute(_unquoted(rest[0]).strip(), rest[1], rest[2:])
        except ValueError as error:
            raise source.fault(f"{error}.", line) from None
        if attribute is None:
            raise source.fault(
                f"attributes of type {' '.join(rest[1:])[:60]!r} cannot be read.", line
            )
        if found.setdefault(attribute.name, attribute) is not attribute:
            raise source.fault(f"the attribute {attribute.name!r} is declared twice.", line)
        if len(found) > MOST_COLUMNS:
            raise source.fault(
                f"there are more than the limit of {MOST_COLUMNS:,} attributes.", line
            )
    raise source.fault("there is no @data line; the file may be cut short.")


def _attribute(name: str, kind: str, rest: list[str]) -> _Attribute | None:
    if kind == "{" and rest[-1:] == ["}"]:
        return _Attribute(name, "category", dict.fromkeys(map(_unquoted, rest[:-1])))
    role = _ROLES.get(kind.lower())
    if role is None:
        return None
    java = _unquoted(rest[0]).replace("%", "%%") if role == "date" and rest else ""
    return _Attribute(name, role, {}, re.sub(r"'([^']*)'|([A-Za-z])\2*", _directive, java))


def _directive(found: re.Match[str]) -> str:
    if found[2] is None:
        return found[1] or "'"
    if found[2] not in _JAVA_DATE:
        raise ValueError(f"the letter {found[2]!r} in a date's pattern is not supported")
    run = found[0] if found[2] == "y" else found[0][:4]
    return "%" + _JAVA_RUNS.get(run, _JAVA_DATE[found[2]])


def _row(line: int, tokens: list[str], attributes: list[_Attribute]) -> _Row:
    weight = 1.0
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        weight = float(tokens[-2])
        tokens = tokens[:-3]
        if not 0 <= weight < math.inf:
            raise ValueError(f"the row's weight is {weight}")
    if tokens[0] != "{":
        if len(tokens) != len(attributes):
            raise ValueError(f"found {len(tokens)} values for {len(attributes)} attributes")
        return _Row(line, {k: attributes[k].cell(token) for k, token in enumerate(tokens)}, weight)
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row must be {index value, ...}")
    cells: dict[int, str] = {}
    for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not index.isdecimal() or int(index) >= len(attributes) or int(index) in cells:
            raise ValueError(f"the index {index[:20]!r} is repeated, or names no attribute")
        cells[int(index)] = attributes[int(index)].cell(token)
    return _Row(line, cells, weight)


def _table(rows: list[_Row], attributes: list[_Attribute], sparse: bool, source: Source) -> Table:
    # The last attribute is usually the label, and so has to stay a column of its own.
    in_block = [k for k, each in enumerate(attributes[:-1]) if sparse and each.role == "number"]
    places = {k: place for place, k in enumerate(in_block)}
    columns = {}
    for k, each in enumerate(attributes):
        if k not in places:
            omitted = each.omitted
            columns[each.name] = np.array([row.cells.get(k, omitted) for row in rows], TEXT)
    names = [attributes[k].name for k in in_block]
    block = Block(_matrix(rows, places, source), names) if in_block else None
    declared = {each.name: each.role for each in attributes if each.role != "string"}
    weights = np.array([row.weight for row in rows])
    lines = np.array([row.line for row in rows])
    given = weights if (weights != 1).any() else None
    positions = {each.name: k for k, each in enumerate(attributes) if k not in places}
    return Table(
        columns,
        lines,
        source.name,
        block=block,
        declared=declared,
        weights=given,
        decimal=".",
        positions=positions,
    )


def _matrix(rows: list[_Row], places: dict[int, int], source: Source) -> sp.csr_array:
    indices: list[int] = []
    values = []
    sizes = []
    for line, cells, _ in rows:
        numbers = {places[k]: cell for k, cell in sorted(cells.items()) if k in places}
        try:
            found = [float(cell or "nan") for cell in numbers.values()]
        except ValueError as error:
            raise source.fault(f"{error}.", line) from None
        if any(map(math.isinf, found)):
            raise source.fault("a value is infinite.", line)
        values += found
        indices += numbers
        sizes.append(len(numbers))
    return sp.csr_array(
        (values, indices, offsets_from_sizes(sizes)), (len(rows), len(places)), dtype=float
    )
