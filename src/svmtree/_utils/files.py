"""Write a file so that a crash, Ctrl-C or a full disk leaves the earlier one intact."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_write(path: PathLike, text: bool = False) -> Iterator[IO[Any]]:
    """A new file that takes the place of `path` once it is whole. Entering proves it writable."""
    options: Any = {"encoding": "utf-8", "newline": ""} if text else {}
    kind = "" if text else "b"
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or device; a folder fails.
        with open(path, "w" + kind, **options) as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    # The name is cut so that the draft's stays within the file system's limit.
    draft = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.part")
    try:
        with open(draft, "x" + kind, **options) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
