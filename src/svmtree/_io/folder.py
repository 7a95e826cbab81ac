"""A folder of text files, with one sub-folder for each class."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from svmtree._io.options import PIECE_CHARACTERS, ReadOptions
from svmtree._io.source import marked_encoding
from svmtree._preprocessing.frames import text_cells
from svmtree._preprocessing.table import DataError, Table
from svmtree._utils.limits import LONGEST_LINE
from svmtree._utils.text import format_count, format_list

_DECLARED = {"file": "identifier", "text": "text"}


def read(path: str, options: ReadOptions) -> Iterator[Table]:
    """The columns are `file`, `text` and `class`. Files directly in the folder have no class."""
    rows: list[tuple[str, str, str]] = []
    done, size, binary = 0, 0, []
    for file in _files(Path(path)):
        relative = file.relative_to(path)
        if (text := _text(file, options.encoding)) is None:
            binary.append(relative.as_posix())
            continue
        rows.append(
            (relative.as_posix(), text, relative.parts[0] if len(relative.parts) > 1 else "")
        )
        if (size := size + len(text) + 200) > PIECE_CHARACTERS:
            yield _table(rows, done, path)
            rows, done, size = [], done + len(rows), 0
    if binary:
        options.note(
            f"{path}: skipped {format_count(len(binary), 'file')} of binary data: {format_list(binary, 3)}."
        )
    if rows:
        yield _table(rows, done, path)


def _files(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for folder, inner, names in os.walk(root, onerror=refuse, followlinks=True):
        repeated = os.path.realpath(folder) in seen  # Links may form a loop.
        seen.add(os.path.realpath(folder))
        inner[:] = sorted(
            name for name in inner if not repeated and not name.startswith((".", "__MACOSX"))
        )
        files = (
            Path(folder, name)
            for name in sorted(names)
            if not repeated and not name.startswith(".")
        )
        yield from filter(Path.is_file, files)


def _text(file: Path, encoding: str | None) -> str | None:
    if file.stat().st_size > LONGEST_LINE:
        raise DataError(str(file), f"the document exceeds the limit of {LONGEST_LINE >> 20} MiB.")
    content = file.read_bytes()
    try:
        text = content.decode(encoding or marked_encoding(content[:4096]) or "utf-8")
    except (UnicodeError, LookupError) as error:
        if encoding:
            raise DataError(
                str(file), f"the text cannot be read as {encoding} ({error})."
            ) from None
        text = content.decode("cp1252", errors="replace")
    return None if "\0" in text else text


def _table(rows: list[tuple[str, str, str]], done: int, path: str) -> Table:
    columns = dict(
        zip(("file", "text", "class"), map(text_cells, zip(*rows, strict=True)), strict=True)
    )
    return Table(columns, done + 1 + np.arange(len(rows)), path, "file", declared=_DECLARED)
