"""Open a file, a pipe or a compressed file as bytes that can be read twice, and as text."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import IO, Any

import chardet

from svmtree._io.options import ReadOptions
from svmtree._tables.table import DataError
from svmtree._utils.limits import LONGEST_LINE, unpacking_fault
from svmtree._utils.text import format_count, format_list

ZIP_MAGIC = b"PK\x03\x04"
_BLOCK = 1 << 20  # Bytes that are unpacked at once, or judged to find the encoding.
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]1AY&SY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
# Only the first is read unasked. The others are listed so that they do not pass for it.
_LEGACY = ["cp1252", "cp1251", "cp1253", "cp932", "cp949", "gb18030"]
_FOREIGN_FROM = 0.05  # Of confidence. A few Western accents get less, whatever they are taken for.
_BINARY = "this is binary data, in no format that svmtree reads. If it is text, pass --encoding."


class BinaryData(DataError):
    """A file that was to be read as text holds zero bytes."""


class Source:
    """An open file that can be read from its start again and again, with its name for messages."""

    def __init__(self, file: IO[bytes], name: str, options: ReadOptions) -> None:
        self.file = file
        self.name = name
        self.options = options

    def fault(self, cause: str, line: int | None = None) -> DataError:
        return DataError(self.name, cause, None if line is None else f"line {line}")

    def note(self, text: str) -> None:
        self.options.note(f"{self.name}: {text}")

    def start(self, size: int) -> bytes:
        self.file.seek(0)
        return self.file.read(size)

    def lines(self) -> Iterator[str]:
        """From the top, with every kind of line end turned into a newline."""
        encoding = self._encoding
        number = 0
        self.file.seek(0)
        text = io.TextIOWrapper(_Borrowed(self.file), encoding)
        try:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
                if len(line) == LONGEST_LINE:
                    raise self.fault(
                        f"the line exceeds the limit of {LONGEST_LINE >> 20} MiB.", number
                    )
                if "\0" in line:
                    raise BinaryData(self.name, _BINARY, f"line {number}")
                yield line.lstrip("\ufeff\x1a")  # Left by joining files, and by DOS.
        except UnicodeError:
            cause = f"the text from here on is not valid {encoding}. Pass --encoding."
            raise self.fault(cause, number + 1) from None

    @cached_property
    def _encoding(self) -> str:
        given = self.options.encoding
        if given:
            try:
                "".encode(given)
            except LookupError:
                raise self.fault(f"there is no text encoding {given!r}.") from None
            if not self.options.is_shared:
                return given
        self.file.seek(0)
        blocks = iter(lambda: self.file.read(_BLOCK), b"")
        block = next((each for each in blocks if not each.isascii()), b"")
        if not block:
            return given or "utf-8"
        # The line end keeps a last odd byte from passing for a character that the block cuts off.
        found = chardet.detect(
            block + b"\n\n" * (len(block) < _BLOCK),
            max_bytes=_BLOCK + 2,
            include_encodings=_UNICODE + _LEGACY,
            compat_names=False,
            no_match_encoding=None,
        )
        encoding = found["encoding"] or ""
        if encoding in _UNICODE:
            return encoding
        if given:
            return given
        if b"\0" in block:
            raise BinaryData(self.name, _BINARY)
        if encoding != "cp1252" and (not encoding or found["confidence"] > _FOREIGN_FROM):
            raise self.fault("the text is not UTF-8. Pass --encoding, such as cp1252 or gb18030.")
        self.note("the text is not UTF-8, and is read as Windows-1252. --encoding names another.")
        return "cp1252"


class _Borrowed(io.BufferedIOBase):
    """Keeps the file open when a text wrapper around it is dropped."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        return self._file.read(-1 if size is None else size)

    read1 = read
    name = ""


@contextlib.contextmanager
def open_source(path: str, options: ReadOptions) -> Iterator[Source]:
    """Pipes and compressed files go through a temporary file, not through memory."""
    name = "standard input" if path == "-" else path
    with contextlib.ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if not file.seekable() or file.tell():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        source = Source(file, name, options)
        for magic, unpacker in _UNPACKERS.items():
            if re.match(magic, source.start(10)):
                source.file = _decompress(
                    source, unpacker, stack.enter_context(tempfile.TemporaryFile())
                )
                break
        if source.start(4) == ZIP_MAGIC:
            _open_archive(source, stack.enter_context(tempfile.TemporaryFile()))
        if not source.start(1):
            raise source.fault("the file is empty.")
        yield source


def _open_archive(source: Source, file: IO[bytes]) -> None:
    """Unpack a zip archive's only member to `file`, and read that. A workbook stays as it is."""
    try:
        with zipfile.ZipFile(source.file) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            fault = unpacking_fault(source.file.seek(0, 2), size)
            if fault:
                raise source.fault(f"{fault}.")
            names = [n for n in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", n)]
            if "[Content_Types].xml" in names:
                return
            if "model.json" in names:
                raise source.fault("this is a model file, where data was expected.")
            if "content.xml" in names:
                raise source.fault("this is an OpenDocument file; save it as .xlsx or CSV.")
            if len(names) != 1:
                found = f"{format_count(len(names), 'file')} ({format_list(names, 3)})"
                raise source.fault(
                    f"this is a zip archive of {found}. Unpack it, and pass the data."
                )
            with archive.open(names[0]) as member:
                shutil.copyfileobj(member, file)
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        RuntimeError,
        OSError,
        UnicodeError,
    ) as error:
        raise source.fault(
            f"this is not a readable .xlsx workbook or zip archive ({error})."
        ) from None
    source.file = file
    source.name = f"{source.name}/{names[0]}"


def _decompress(source: Source, unpacker: Callable[[IO[bytes]], Any], out: IO[bytes]) -> IO[bytes]:
    source.file.seek(0)
    with unpacker(source.file) as packed:
        while True:
            try:
                block = packed.read(_BLOCK)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise source.fault(
                    f"the compressed file is cut short or damaged ({error})."
                ) from None
            if not block:
                return out
            out.write(block)
            fault = unpacking_fault(source.file.tell(), out.tell())
            if fault:
                raise source.fault(f"{fault}. Unpack it yourself if it is real data.")
