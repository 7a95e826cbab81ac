"""Dask arrays and data frames, as lists of partitions that hold whole rows."""

import math
from collections.abc import Callable
from typing import Any

from svmtree._extras import imported
from svmtree._runtime.arrays import Array


def is_lazy(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def gathered(values: Any) -> Any:
    return values.compute() if is_lazy(values) else values


def partitions(X: Any) -> list[Any]:
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has {X.ndim} dimensions.")
    if hasattr(X, "columns"):
        return X.to_delayed()
    return (X if X.numblocks[1] == 1 else X.rechunk({1: -1})).to_delayed()[:, 0].tolist()


def mapped(X: Any, function: Callable[[Any], Array], nothing: Array) -> Any:
    """A Dask array of `function`'s rows for each partition. `nothing` is its result for no rows."""
    dask, arrays = (imported(name, "dask") for name in ("dask", "dask.array"))
    shared, parts = dask.delayed([function], traverse=False), partitions(X)
    sizes = [math.nan] * len(parts) if hasattr(X, "columns") else X.chunks[0]
    results = (dask.delayed(_applied)(shared, part, nothing) for part in parts)
    blocks = [
        arrays.from_delayed(result, (size, *nothing.shape[1:]), meta=nothing)
        for result, size in zip(results, sizes, strict=True)
    ]
    return arrays.concatenate(blocks, allow_unknown_chunksizes=True)


def _applied(function: list[Callable[[Any], Array]], part: Any, nothing: Array) -> Array:
    return function[0](part) if part.shape[0] else nothing
