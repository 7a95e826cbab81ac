"""Import an optional dependency, or say which extra brings it."""

import importlib
from typing import Any


class MissingExtra(ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> Any:
    """Return the imported module, or raise `MissingExtra` with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs {module.partition('.')[0]}, which comes with svmtree's {extra!r} extra. "
            f'In a clone of svmtree, run: pip install ".[{extra}]"'
        ) from error
