"""LIBSVM and SVMlight files. Indices are kept as written; the model knows their base."""

import re
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from svmtree._columns.table import TEXT, Block, Table
from svmtree._datafiles.options import PIECE_CELLS
from svmtree._datafiles.source import Source
from svmtree._limits import MOST_FEATURES
from svmtree._runtime.arrays import owners, starts_of

_PAIR = r"[0-9]++:[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"
_LINE = re.compile(
    rf"(?:(?!{_PAIR}(?:\s|$)|qid:)(\S++)\s*+)?+(?:qid:\S++\s*+)?+((?:{_PAIR}(?:\s++|$))*+)"
)
_COMMENT = re.compile(r"(?:^|(?<=[\s\d]))#.*", re.DOTALL)


def resembles(lines: list[str]) -> bool:
    matches = [_LINE.fullmatch(_COMMENT.sub("", line).strip()) for line in lines]
    return sum(bool(match and match[2]) for match in matches) >= max(1, len(lines) / 3)


def read(source: Source) -> Iterator[Table]:
    piece, size = [], 0
    for line, text in enumerate(source.lines(), 1):
        if not (text := (_COMMENT.sub("", text) if "#" in text else text).strip()):
            continue
        if not (found := _LINE.fullmatch(text)):
            words = [
                word for word in text.split()[1:] if not re.fullmatch(rf"{_PAIR}|qid:\S+", word)
            ]
            raise source.fault(
                f"{(words or [text])[0][:60]!r} is not of the form index:number.", line
            )
        if re.fullmatch(r"\d+(,\d+)+", label := found[1] or ""):
            raise source.fault(
                f"the row has several labels ({label[:60]}); svmtree predicts one.", line
            )
        piece.append((line, label, found[2]))
        if (size := size + len(text) + 20) > 8 * PIECE_CELLS:
            yield _table(piece, source)
            piece, size = [], 0
    if piece:
        yield _table(piece, source)


def _table(piece: list[tuple[int, str, str]], source: Source) -> Table:
    lines, labels, texts = zip(*piece, strict=True)
    starts = starts_of([text.count(":") for text in texts])
    with np.errstate(over="ignore"):
        pairs = np.array(" ".join(texts).replace(":", " ").split(), float).reshape(-1, 2)
    rows, (indices, values) = owners(starts), pairs.T
    for wrong, cause in (
        (indices >= MOST_FEATURES, f"an index is past the limit of {MOST_FEATURES - 1:,}."),
        (np.isinf(values), "a value is too large to be a number."),
    ):
        if wrong.any():
            raise source.fault(cause, lines[rows[wrong.argmax()]])
    shape = (len(lines), int(indices.max(initial=0)) + 1)
    matrix = sp.csr_array((values.copy(), indices.astype(np.int64), starts), shape)
    matrix.sort_indices()
    repeated = (matrix.indices[1:] == matrix.indices[:-1]) & (rows[1:] == rows[:-1])
    if repeated.any():
        place = repeated.argmax()
        raise source.fault(f"index {matrix.indices[place]} is repeated.", lines[rows[place]])
    columns = {"label": np.array(labels, TEXT)}
    return Table(columns, np.array(lines), source.name, named=False, block=Block(matrix, None))
