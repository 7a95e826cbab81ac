"""Convert constructor parameters and `cv_results_` to JSON, and back."""

import os
from numbers import Real
from typing import Any

import numpy as np

from svmtree._utils.archive import Content
from svmtree._utils.fields import Fields, require

# The tuned settings that a file's results have a column for.
SETTINGS = ("metric", "kernel", "gamma", "C", "node_kernels", "n_landmarks")
_SCALARS = (str, bool, int, float, type(None))
_LISTS = (list, tuple, set, frozenset, np.ndarray)
_OPEN = ["("]
_CLOSE = [")"]  # No label is a list, so these cannot be mistaken for one.


def serialize_parameter(value: object) -> object:
    """Return a constructor parameter in the form that a model file holds.

    Objects such as splitters and scorers become None: they matter only to a new fit.
    """
    if isinstance(value, dict):
        return {"pairs": [list(pair) for pair in value.items()]}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, _LISTS):
        return {"tokens": _flatten_lists(value)}
    if isinstance(value, Real) and not isinstance(value, bool | int | np.generic):
        return float(value)
    return value if isinstance(value, (*_SCALARS, np.generic)) else None


def _flatten_lists(nested: object) -> list[object]:
    """Return nested lists as flat items and brackets, since JSON parsers limit nesting."""
    tokens = []
    pending = [nested]
    while pending:
        item = pending.pop()
        if item is not _CLOSE and isinstance(item, _LISTS):
            pending += [_CLOSE, *reversed(list(item))]
            item = _OPEN
        tokens.append(item)
    return tokens


def deserialize_parameter(value: object) -> Any:
    """Return the parameter that `serialize_parameter` wrote, or refuse a damaged one."""
    if isinstance(value, _SCALARS):
        return value
    fields = Fields(value, "parameter")
    if fields.has("pairs"):
        pairs = fields.value("pairs", list)
        require(
            all(isinstance(p, list) and len(p) == 2 and isinstance(p[0], _SCALARS) for p in pairs),
            "pairs",
        )
        return dict(pairs)
    open_lists: list[list[Any]] = [[]]
    for token in fields.value("tokens", list):
        if isinstance(token, _SCALARS):
            open_lists[-1].append(token)
        elif isinstance(token, list) and token[:1] and isinstance(token[0], str) and token == _OPEN:
            open_lists.append([])
            open_lists[-2].append(open_lists[-1])
        else:
            require(len(open_lists) > 1, "nesting")
            open_lists.pop()
    require(len(open_lists) == len(open_lists[0]) == 1, "nesting")
    return open_lists[0][0]


def serialize_results(table: Content) -> Content:
    """Return the columns of `cv_results_` without "params", which the others determine."""
    columns = {name: column for name, column in table.items() if name != "params"}
    return {name: c.tolist() if c.dtype.kind == "U" else c for name, c in columns.items()}


def deserialize_results(fields: Fields, name: str) -> Content:
    """Return the `cv_results_` stored under `name`, checked and with "params" rebuilt."""
    columns = fields.section(name)
    table = {}
    for key, column in fields.value(name, dict).items():
        if isinstance(column, list):
            require(all(len(each) < 100 for each in columns.strings(key)), name)
        if isinstance(column, list):
            table[key] = np.array(column, str)
        else:
            table[key] = columns.value(key, np.ndarray)
    settings = [f"param_{setting}" for setting in SETTINGS]
    require(table.keys() >= {*settings, "mean_test_score"}, name)
    require({column.shape for column in table.values()} == {(table["param_C"].size,)}, name)
    rows = zip(*([None if v != v else v for v in table[s].tolist()] for s in settings), strict=True)
    return table | {"params": [dict(zip(SETTINGS, row, strict=True)) for row in rows]}
