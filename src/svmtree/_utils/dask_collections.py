"""Dask arrays and data frames, as lists of partitions that hold whole rows."""

import math
from collections.abc import Callable
from typing import Any

from svmtree._utils.arrays import Array, InputData
from svmtree._utils.extras import import_extra


def is_lazy(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def materialize(values: Any, scheduler: Any = None) -> Any:
    return values.compute(scheduler=scheduler) if is_lazy(values) else values


def materialize_all(X: Any, *others: Any) -> list[Any]:
    return list(map(materialize, persist_together(X, *others)))


def persist_together(X: Any, *others: Any, scheduler: Any = None) -> tuple[Any, ...]:
    """X and its labels or weights, computed once and together.

    After a merge, a sort or a shuffle, Dask gives the rows in another order each time it is asked.
    """
    if not is_lazy(X) or not any(map(is_lazy, others)):
        return X, *others
    joint, rest = X, list(others)
    # Even columns of one frame may be shuffled apart, unless they are asked for as one frame.
    columns = [k for k, each in enumerate(others) if _is_frame(X) and _is_frame(each)]
    for k in columns:
        series = others[k] if others[k].ndim == 1 else others[k].squeeze(axis=1)
        joint, rest[k] = joint.assign(**{f"svmtree {k}": series}), None
    joint, *rest = import_extra("dask", "dask").persist(
        joint, *rest, scheduler=scheduler, traverse=False
    )
    for k in columns:
        rest[k] = joint[f"svmtree {k}"]
    return joint[list(X.columns)] if columns else joint, *rest


def _is_frame(X: Any) -> bool:
    return is_lazy(X) and hasattr(type(X), "map_partitions")


def list_partitions(X: Any) -> list[Any]:
    if not isinstance(X.ndim, int) or X.ndim != 2:
        raise ValueError("X must be a Dask array of rows and columns, or a Dask data frame.")
    if hasattr(X, "columns"):
        return X.to_delayed()
    return (X if X.numblocks[1] == 1 else X.rechunk({1: -1})).to_delayed()[:, 0].tolist()


def map_partitions(X: Any, function: Callable[[Any], Array], nothing: Array) -> Any:
    """A Dask array of `function`'s rows for each partition. `nothing` is its result for no rows."""
    dask, arrays = (import_extra(name, "dask") for name in ("dask", "dask.array"))
    shared, parts = dask.delayed([function], traverse=False), list_partitions(X)
    sizes = [math.nan] * len(parts) if hasattr(X, "columns") else X.chunks[0]
    results = (dask.delayed(_applied)(shared, part, nothing) for part in parts)
    blocks = [
        arrays.from_delayed(result, (size, *nothing.shape[1:]), meta=nothing)
        for result, size in zip(results, sizes, strict=True)
    ]
    return arrays.concatenate(blocks, allow_unknown_chunksizes=True)


def _applied(function: list[Callable[[Any], Array]], part: Any, nothing: Array) -> Array:
    return function[0](part) if part.shape[0] else nothing


def empty_partition(X: InputData) -> InputData:
    """Return an array or frame with the collection's columns and no rows."""
    return (
        import_extra("dask.array.utils", "dask").meta_from_array(X)
        if not _is_frame(X)
        else import_extra("dask.dataframe.dispatch", "dask").make_meta(X)
    )
