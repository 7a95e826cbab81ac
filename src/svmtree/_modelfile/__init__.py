"""Saved models. The format is described in docs/formats.md."""

import os
from typing import IO, Any

from sklearn.utils.validation import check_is_fitted

from svmtree._files import PathLike, replacing
from svmtree._modelfile import archive, estimators


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to one file, which every later release of svmtree can open.

    The file holds JSON and plain arrays, and no code. An earlier file at `path` is replaced only
    once the new one is whole.
    """
    with replacing(path) as file:
        write(model, file)


def write(model: Any, file: IO[bytes]) -> None:
    if type(model) not in estimators.KINDS.values():
        raise TypeError(f"Only svmtree's own models can be saved, not a {type(model).__name__}.")
    check_is_fitted(model)
    archive.write(estimators.described(model), file)


def load(path: PathLike) -> Any:
    """Read a model written by `save` or by `svmtree train`.

    No code from the file is run. A damaged, foreign or too new file raises `ValueError`.
    """
    with open(path, "rb") as file:
        try:
            return estimators.restored(archive.read(file))
        except archive.Refusal as refusal:
            raise ValueError(f"{os.fspath(path)}: {refusal}") from None
