"""Warn at the line of the user's program, however deep in the library the cause lies."""

import inspect
import warnings

_LIBRARIES = ("svmtree", "sklearn", "contextlib")


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the nearest caller outside svmtree and scikit-learn."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, category, stacklevel=level)
