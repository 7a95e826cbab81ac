"""LIBSVM and SVMlight files. Indices are kept as written; the model knows their base."""

import math
import re
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from svmtree._io.options import PIECE_CELLS
from svmtree._io.source import Source
from svmtree._tables.cells import TEXT
from svmtree._tables.numbers import parse_number
from svmtree._tables.table import Block, Table
from svmtree._utils.arrays import offsets_from_sizes, segment_ids
from svmtree._utils.limits import MOST_FEATURES

_PAIR = r"[0-9]++:[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"
_EXTRA = r"(?:qid|sid|cost):"  # SVMlight's. The cost is the row's weight.
_LINE = re.compile(
    rf"(?:(?!{_PAIR}(?:\s|$)|{_EXTRA})(\S++)\s*+)?+(?:{_EXTRA}\S++\s*+)*+((?:{_PAIR}(?:\s++|$))*+)"
)
_COST = re.compile(r"(?:^|\s)cost:(\S+)")
# Only inside a label, as in C#, does the sign start no comment.
_COMMENT = re.compile(r"(?:^|(?<=\s)|(:[^\s#]*))#.*", re.DOTALL)


def resembles(lines: list[str]) -> bool:
    matches = [_LINE.fullmatch(_COMMENT.sub(r"\1", line).strip()) for line in lines]
    return sum(bool(match and match[2]) for match in matches) >= max(1, len(lines) / 3)


def read(source: Source) -> Iterator[Table]:
    piece = []
    size = 0
    for line, text in enumerate(source.lines(), 1):
        text = (_COMMENT.sub(r"\1", text) if "#" in text else text).strip()
        if not text:
            continue
        found = _LINE.fullmatch(text)
        if not found:
            words = [
                word for word in text.split()[1:] if not re.fullmatch(rf"{_PAIR}|{_EXTRA}\S+", word)
            ]
            wrong = words[0] if words else text
            raise source.fault(f"{wrong[:60]!r} is not of the form index:number.", line)
        label = found[1] or ""
        if re.fullmatch(r"[-+\d.]+(,[-+\d.]+)+", label):
            raise source.fault(
                f"the row has several labels ({label[:60]}); svmtree predicts one.", line
            )
        piece.append((line, label, found[2], _weight(text, line, source)))
        size = size + len(text) + 20
        if size > 8 * PIECE_CELLS:
            yield _table(piece, source)
            piece = []
            size = 0
    if piece:
        yield _table(piece, source)


def _weight(text: str, line: int, source: Source) -> float:
    found = _COST.search(text) if "cost:" in text else None
    if not found:
        return 1.0
    weight = parse_number(found[1]) or 0.0
    if not 0 < weight < math.inf:
        raise source.fault("a cost must be a number above 0.", line)
    return weight


def _table(piece: list[tuple[int, str, str, float]], source: Source) -> Table:
    lines, labels, texts, costs = zip(*piece, strict=True)
    offsets = offsets_from_sizes([text.count(":") for text in texts])
    with np.errstate(over="ignore"):
        pairs = np.array(" ".join(texts).replace(":", " ").split(), float).reshape(-1, 2)
    rows = segment_ids(offsets)
    indices, values = pairs.T
    for wrong, cause in (
        (indices >= MOST_FEATURES, f"an index is past the limit of {MOST_FEATURES - 1:,}."),
        (np.isinf(values), "a value is too large to be a number."),
    ):
        if wrong.any():
            raise source.fault(cause, lines[rows[wrong.argmax()]])
    shape = (len(lines), int(indices.max(initial=0)) + 1)
    matrix = sp.csr_array((values.copy(), indices.astype(np.int64), offsets), shape)
    matrix.sort_indices()
    repeated = (matrix.indices[1:] == matrix.indices[:-1]) & (rows[1:] == rows[:-1])
    if repeated.any():
        place = repeated.argmax()
        raise source.fault(f"index {matrix.indices[place]} is repeated.", lines[rows[place]])
    columns = {"label": np.array(labels, TEXT)}
    block = Block(matrix, None)
    weights = None if set(costs) == {1} else np.array(costs)
    return Table(columns, np.array(lines), source.name, named=False, block=block, weights=weights)
