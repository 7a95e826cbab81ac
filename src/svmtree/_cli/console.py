"""Messages, progress, and where results are written."""

import argparse
import contextlib
import io
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from svmtree._utils.files import atomic_write
from svmtree._utils.text import escape_controls

if TYPE_CHECKING:
    from tqdm import tqdm

    from svmtree._io.writers import TableWriter

_FORMAT_ENDINGS = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".html", ".pdf", ".docx", ".onnx")


def say(message: str) -> None:
    """Print a message as one line on standard error."""
    clear = "\r\x1b[K" if sys.stderr.isatty() else ""  # A progress bar may stand on the line.
    print(f"{clear}svmtree: {escape_controls(' '.join(message.splitlines()))}", file=sys.stderr)


def print_json(content: object) -> None:
    print(json.dumps(content, indent=2))


def shows_progress(arguments: argparse.Namespace) -> bool:
    """Return whether standard error is a terminal and --quiet was not given."""
    return sys.stderr.isatty() and not getattr(arguments, "quiet", False)


@contextlib.contextmanager
def progress_bar(
    arguments: argparse.Namespace, unit: str, total: int | None = None
) -> Iterator["tqdm"]:
    """Yield a bar that appears after a second, if progress is shown, and is erased at the end."""
    from tqdm import tqdm

    hidden = not shows_progress(arguments)
    with tqdm(total=total, unit=f" {unit}", delay=1, leave=False, disable=hidden) as bar:
        yield bar


@contextlib.contextmanager
def open_output(path: str | None, inputs: Iterable[str], text: bool) -> Iterator[IO[Any]]:
    """Yield the file to write, or standard output for None and "-".

    Entering proves that it can be written, and that it is none of the files `inputs`, nor a sheet
    that a person has touched.
    """
    if path in (None, "-"):
        if not text and sys.stdout.isatty():
            raise ValueError("this output is binary, and not for a terminal. Pass -o FILE.")
        if text and not sys.stdout.isatty() and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout if text else sys.stdout.buffer
        return
    if any(_is_same_file(path, each) for each in inputs):
        raise ValueError(f"{path}: the output would overwrite another file of this command.")
    if os.path.isfile(path):
        from svmtree._io.review.tabs import protect_sheet

        protect_sheet(path)
    with atomic_write(path, text) as file:
        yield file


@contextlib.contextmanager
def open_product(path: str | None, inputs: Iterable[str], ending: str) -> Iterator[IO[Any]]:
    """Yield the file of a model, a graph or a page, unless its name promises another format."""
    given = os.path.splitext(path or "")[1].lower()
    with open_output(path, inputs, text=ending == ".html") as file:
        if given != ending and given in _FORMAT_ENDINGS:
            raise ValueError(f"{path}: this command does not write {given} files. Use {ending}.")
        yield file


@contextlib.contextmanager
def open_table(arguments: argparse.Namespace, inputs: Iterable[str]) -> Iterator["TableWriter"]:
    """Yield a writer of the format that -o names, as `open_output` would."""
    from svmtree._io.writers import open_writer

    to_screen = arguments.output in (None, "-")
    with (
        open_output(arguments.output, inputs, text=to_screen) as file,
        open_writer(file, "" if to_screen else arguments.output, arguments.verbatim) as writer,
    ):
        yield writer


def _is_same_file(output: str, source: str) -> bool:
    """Whether `output` is what `source` reads: itself, a file in that folder, or standard input."""
    if not os.path.exists(output):
        return os.path.realpath(output) == os.path.realpath(source)
    if not os.path.isfile(output):
        return False
    if source == "-":
        with contextlib.suppress(OSError, ValueError, AttributeError):  # There may be no such file.
            return os.path.samestat(os.stat(output), os.fstat(sys.stdin.fileno()))
        return False
    files = Path(source).rglob("*") if os.path.isdir(source) else [Path(source)]
    return any(file.exists() and file.samefile(output) for file in files)
