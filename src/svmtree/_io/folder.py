"""A folder of text files, with one sub-folder for each class."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from svmtree._io.options import PIECE_CHARACTERS, ReadOptions
from svmtree._io.source import BinaryData, Source
from svmtree._tables.cells import text_cells
from svmtree._tables.table import DataError, Table
from svmtree._utils.limits import LONGEST_LINE
from svmtree._utils.text import format_count, format_list

_DECLARED = {"file": "identifier", "text": "text"}


def read(path: str, files: list[Path], options: ReadOptions) -> Iterator[Table]:
    """Yield the columns `file`, `text` and `class`. A file directly in the folder has no class."""
    rows: list[tuple[str, str, str]] = []
    notes: list[str] = []
    done = 0
    size = 0
    binary = []
    for file in files:
        relative = file.relative_to(path)
        text = _read_document(file, options._replace(note=notes.append))
        if text is None:
            binary.append(relative.as_posix())
            continue
        label = relative.parts[0] if len(relative.parts) > 1 else ""
        rows.append((relative.as_posix(), text, label))
        size = size + len(text) + 200
        if size > PIECE_CHARACTERS:
            yield _table(rows, done, path)
            done += len(rows)
            rows = []
            size = 0
    if binary:
        count = format_count(len(binary), "file")
        options.note(f"{path}: skipped {count} of binary data: {format_list(binary, 3)}.")
    if notes:
        others = f" So are {len(notes) - 1:,} more files." if len(notes) > 1 else ""
        options.note(notes[0] + others)
    if rows:
        yield _table(rows, done, path)


def list_files(root: Path) -> Iterator[Path]:
    """Yield the files in and below a folder, in order, but not the hidden ones."""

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


def _read_document(file: Path, options: ReadOptions) -> str | None:
    """Return the file's text, decoded like any other file's, or None if it is binary."""
    if file.stat().st_size > LONGEST_LINE:
        raise DataError(str(file), f"the document exceeds the limit of {LONGEST_LINE >> 20} MiB.")
    try:
        return "".join(Source(io.BytesIO(file.read_bytes()), str(file), options).lines())
    except BinaryData:
        return None


def _table(rows: list[tuple[str, str, str]], done: int, path: str) -> Table:
    files, texts, labels = zip(*rows, strict=True)
    columns = {"file": text_cells(files), "text": text_cells(texts), "class": text_cells(labels)}
    return Table(columns, done + 1 + np.arange(len(rows)), path, "file", declared=_DECLARED)
