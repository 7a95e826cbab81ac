"""Stages: compiled functions that other compiled code calls by address.

A stage takes one named tuple of arrays and numbers, which comes as a list of 64-bit words: a number
is one word, and an array is its address and then its shape. So one small loop can run any sequence
of stages, and a model compiles only those that it has.
"""

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, get_args

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled
from svmtree._utils.simd import CONFIG

# What a stage's fields may be, besides int, float and other named tuples. All are contiguous.
Floats = Annotated[Array, "f8", 1]
FloatRows = Annotated[Array, "f8", 2]
Singles = Annotated[Array, "f4", 1]
SingleRows = Annotated[Array, "f4", 2]
Ints = Annotated[Array, "i8", 1]
IntRows = Annotated[Array, "i8", 2]
ShortInts = Annotated[Array, "i4", 1]
ShortIntRows = Annotated[Array, "i4", 2]
Indices = Annotated[Array, "u4", 1]
Keys = Annotated[Array, "u8", 1]
KeyRows = Annotated[Array, "u8", 2]
Bytes = Annotated[Array, "u1", 1]
ByteRows = Annotated[Array, "u1", 2]

Tables = TypeVar("Tables", bound=tuple)

STAGES: dict[type, Any] = {}  # By the type of their argument.
_WORD = ir.IntType(64)


class Sparse(NamedTuple):
    """Compressed sparse rows. `values` and `indices` may be longer than the rows need."""

    values: Floats
    indices: Indices
    offsets: Ints
    width: int


def stage(tables: type) -> Callable[[Callable[[int], None]], None]:
    """Make a function the stage that runs on `tables`. It begins by calling `unpack`."""

    def register(function: Callable[[int], None]) -> None:
        STAGES[tables] = compiled(function, for_python=False)

    return register


@functools.cache
def find_address(tables: Any) -> int:
    """Return where a stage's machine code lies, after compiling or loading it."""
    dispatcher = STAGES[tables]
    dispatcher.compile((types.int64,))
    result = dispatcher.overloads[types.int64,]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def describe_array(annotation: Any) -> tuple[np.dtype, int] | None:
    """Return an array field's type and number of dimensions, or None for any other field."""
    parts = get_args(annotation)
    return (np.dtype(parts[1]), parts[2]) if parts else None


def _find_type(annotation: Any) -> types.Type:
    if array := describe_array(annotation):
        return types.Array(numba.from_dtype(array[0]), array[1], "C")
    if annotation in (int, float):
        return types.int64 if annotation is int else types.float64
    fields = list(map(_find_type, annotation.__annotations__.values()))
    return types.BaseTuple.from_types(fields, annotation)


def _emit_unpack(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    words = builder.inttoptr(arguments[0], _WORD.as_pointer())
    places = itertools.count()

    def load() -> ir.Value:
        return builder.load(builder.gep(words, [_WORD(next(places))]))

    def read(kind: Any) -> ir.Value:
        if isinstance(kind, types.NamedTuple | types.NamedUniTuple):
            return context.make_tuple(builder, kind, list(map(read, kind.types)))
        if not isinstance(kind, types.Array):
            return builder.bitcast(load(), context.get_value_type(kind))
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(load(), array.data.type)
        shape = [load() for _ in range(kind.ndim)]
        size = _WORD(kind.dtype.bitwidth // 8)
        strides = [*(builder.mul(width, size) for width in shape[1:]), size]
        populate_array(array, data, shape, strides, size, None)
        return array._getvalue()  # noqa: SLF001  (as Numba's guide to extensions does)

    return read(signature.return_type)


def _emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    convention = context.call_conv
    kinds = types.none, [types.int64]
    callee = builder.inttoptr(arguments[0], convention.get_function_type(*kinds).as_pointer())
    status, _ = convention.call_function(builder, callee, *kinds, [arguments[1]])
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return context.get_dummy_value()


def _type_unpack(_: Any, address: Any, tables: Any) -> Any:
    return _find_type(tables.instance_class)(types.int64, tables), _emit_unpack


def _type_call(_: Any, function: Any, address: Any) -> Any:
    return types.none(types.int64, types.int64), _emit_call


def unpack(address: Any, tables: type[Tables]) -> Tables:
    """Return the named tuple whose words lie at an address."""
    return address  # Without compiling, a stage is given the tuple itself.


if not (TYPE_CHECKING or CONFIG.DISABLE_JIT):
    unpack = intrinsic(_type_unpack)
call_stage: Any = intrinsic(_type_call)  # Takes the addresses of a stage and of its words.
