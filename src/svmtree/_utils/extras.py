"""Import an optional dependency, or say which extra brings it."""

import importlib
from typing import Any


class MissingExtra(ImportError):
    pass


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs {module.partition('.')[0]}, which comes with svmtree's {extra!r} extra. "
            f'In a clone of svmtree, run: pip install ".[{extra}]"'
        ) from error
