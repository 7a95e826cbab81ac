"""Dask arrays and data frames, as lists of partitions that hold whole rows."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from svmtree._utils.arrays import Array, InputData
from svmtree._utils.extras import import_extra

if TYPE_CHECKING:
    from dask.delayed import Delayed
    from distributed import Client


def is_lazy(X: object) -> bool:
    """Return whether X is a Dask collection, without importing Dask."""
    return hasattr(type(X), "__dask_graph__")


def materialize(values: InputData, scheduler: "Client | None" = None) -> InputData:
    """Return a Dask collection's computed values, and anything else unchanged."""
    if is_lazy(values):
        return values.compute(scheduler=scheduler)
    return values


def materialize_all(X: InputData, *others: InputData) -> list[InputData]:
    """Return X and its labels or weights in memory, with their rows in matching order."""
    return list(map(materialize, persist_together(X, *others)))


def persist_together(
    X: InputData, *others: InputData, scheduler: "Client | None" = None
) -> tuple[InputData, ...]:
    """Return X and its labels or weights, computed once and together if they are lazy.

    After a merge, a sort or a shuffle, Dask gives the rows in another order each time it is asked.
    """
    if not is_lazy(X) or not any(map(is_lazy, others)):
        return X, *others
    joint = X
    rest = list(others)
    # Even columns of one data frame may be shuffled apart, unless they are asked for together.
    columns = [k for k, each in enumerate(others) if _is_data_frame(X) and _is_data_frame(each)]
    for k in columns:
        series = others[k] if others[k].ndim == 1 else others[k].squeeze(axis=1)
        joint = joint.assign(**{f"svmtree {k}": series})
        rest[k] = None
    joint, *rest = import_extra("dask", "dask").persist(
        joint, *rest, scheduler=scheduler, traverse=False
    )
    for k in columns:
        rest[k] = joint[f"svmtree {k}"]
    return joint[list(X.columns)] if columns else joint, *rest


def _is_data_frame(X: object) -> bool:
    return is_lazy(X) and hasattr(type(X), "map_partitions")


def list_partitions(X: InputData) -> list["Delayed"]:
    """Return the partitions of a two-dimensional collection, each holding whole rows."""
    if not isinstance(X.ndim, int) or X.ndim != 2:
        raise ValueError("X must be a Dask array of rows and columns, or a Dask data frame.")
    if hasattr(X, "columns"):
        return X.to_delayed()
    return (X if X.numblocks[1] == 1 else X.rechunk({1: -1})).to_delayed()[:, 0].tolist()


def map_partitions(X: InputData, function: Callable[[InputData], Array], nothing: Array) -> Any:
    """Return a Dask array of `function`'s rows for each partition.

    `nothing` is its result for no rows, which gives the type and the shape of a row.
    """
    dask, arrays = (import_extra(name, "dask") for name in ("dask", "dask.array"))
    shared = dask.delayed([function], traverse=False)
    parts = list_partitions(X)
    sizes = [math.nan] * len(parts) if hasattr(X, "columns") else X.chunks[0]
    results = (dask.delayed(_apply_to_partition)(shared, part, nothing) for part in parts)
    blocks = [
        arrays.from_delayed(result, (size, *nothing.shape[1:]), meta=nothing)
        for result, size in zip(results, sizes, strict=True)
    ]
    return arrays.concatenate(blocks, allow_unknown_chunksizes=True)


def _apply_to_partition(
    function: list[Callable[[InputData], Array]], part: InputData, nothing: Array
) -> Array:
    """Return the result for one partition. The function comes in a list that all tasks share."""
    return function[0](part) if part.shape[0] else nothing


def empty_partition(X: InputData) -> InputData:
    """Return an array or data frame with the collection's columns and no rows."""
    if _is_data_frame(X):
        return import_extra("dask.dataframe.dispatch", "dask").make_meta(X)
    return import_extra("dask.array.utils", "dask").meta_from_array(X)
