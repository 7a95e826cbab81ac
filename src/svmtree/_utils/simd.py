"""Explicit vector operations for compiled loops.

A vector holds `LANES` floats and fills two hardware registers, which hides the latency of a
multiply-add. Every operation acts lane by lane, so a result never depends on which lane computed
it or on what stood beside it. BLAS promises no such thing, and it is why a row scores the same
alone as in a batch, and why a model is the same for any number of threads.

Each operation is written twice: as NumPy, which says what it means and runs when the JIT is off,
and as the LLVM instructions that compiled code gets.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.datamodel.manager import DataModelManager
from numba.core.typing.templates import Signature
from numba.extending import intrinsic, models, register_model
from numpy.typing import DTypeLike

from svmtree._utils.arrays import Array

Vector: TypeAlias = Any  # An LLVM vector in compiled code, and an array when the JIT is off.
Size = TypeVar("Size", int, Array)

CONFIG: Any = numba.config  # Its attributes are made at run time.
# Two registers of float32: 512 bits each with AVX-512, and otherwise taken as 256.
LANES = 32 if "+avx512f" in (CONFIG.CPU_FEATURES or get_host_cpu_features()) else 16
TAG_LIMIT = 2048  # Indices that `tag` can hold. They take 11 of a float32's 23 fraction bits.

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)


class _VectorType(types.Type):
    """The Numba type of `LANES` floats."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(name=f"{dtype}x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    """The representation of a `_VectorType` as an LLVM vector."""

    def __init__(self, manager: DataModelManager, vector: _VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _lower(result: Callable[..., types.Type], emit: Callable[..., ir.Value]) -> Callable[..., Any]:
    """Return a decorator that gives an operation its compiled form.

    `result` maps the operands' types to the result's, and `emit` writes the LLVM instructions.
    """

    def codegen(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        operands = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Array):
                operands.append(context.make_array(kind)(context, builder, value))
            else:
                operands.append(value)
        emitted = emit(builder, *operands)
        if signature.return_type == types.none:
            return context.get_dummy_value()
        return emitted

    def resolve_types(*kinds: types.Type) -> tuple[Signature, Callable[..., ir.Value]]:
        return result(*kinds)(*kinds), codegen

    def decorate(meaning: Callable[..., object]) -> object:
        if CONFIG.DISABLE_JIT:
            return meaning
        # Numba reads an intrinsic's arity from its signature.
        typer: Any = {
            1: lambda _, a: resolve_types(a),
            2: lambda _, a, b: resolve_types(a, b),
            3: lambda _, a, b, c: resolve_types(a, b, c),
        }[meaning.__code__.co_argcount]
        typer.__name__ = typer.__qualname__ = meaning.__name__
        return intrinsic(typer)

    return decorate


def _like_first(first: types.Type, *_: types.Type) -> types.Type:
    """Return the first operand's type as the result type."""
    return first


def _emit_constant(value: float, element: ir.Type | None = None) -> ir.Value:
    """Return a vector with `value` in every lane, of float32 unless `element` says otherwise."""
    return ir.Constant(ir.VectorType(element or ir.FloatType(), LANES), [value] * LANES)


def _emit_call(
    builder: ir.IRBuilder,
    name: str,
    result: ir.Type,
    *operands: ir.Value,
    fastmath: tuple[str, ...] = (),
) -> ir.Value:
    """Call the LLVM intrinsic `name` for the first operand's vector type."""
    bits = 32 if operands[0].type.element == ir.FloatType() else 64
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    symbol = f"llvm.{name}.v{LANES}f{bits}"
    function = cgutils.get_or_insert_function(builder.module, signature, symbol)
    return builder.call(function, operands, fastmath=fastmath)


def _emit_address(builder: ir.IRBuilder, array: cgutils.Structure, offset: ir.Value) -> ir.Value:
    """Return a pointer to the vector that begins at a flat offset in an array."""
    vector = ir.VectorType(array.data.type.pointee, LANES)
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


def _emit_splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, _emit_constant(0, _INT))


def _emit_fma(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return _emit_call(builder, "fmuladd", a.type, a, b, c)


def _emit_larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_exp2(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    x = _emit_larger(builder, x, _emit_constant(-100.0))
    # Adding 1.5 * 2**23 rounds to a whole number and leaves that number in the low bits.
    rounder = _emit_constant(1.5 * 2**23)
    shifted = builder.fadd(x, rounder)
    fraction = builder.fsub(x, builder.fsub(shifted, rounder))
    # The Taylor series of 2**f; for |f| <= 1/2, degree 7 is exact to float32.
    terms = np.cumprod([1.0, *(np.log(2) / np.arange(1, 8))]).tolist()
    power = _emit_constant(terms.pop())
    while terms:
        power = _emit_fma(builder, power, fraction, _emit_constant(terms.pop()))
    exponent = builder.shl(builder.bitcast(shifted, _INTS), _emit_constant(23, _INT))
    return builder.bitcast(builder.add(builder.bitcast(power, _INTS), exponent), x.type)


def _emit_tag(builder: ir.IRBuilder, x: ir.Value, first: ir.Value) -> ir.Value:
    kept = builder.and_(builder.bitcast(x, _INTS), _emit_constant(-TAG_LIMIT, _INT))
    lanes = ir.Constant(_INTS, list(range(LANES)))
    places = builder.or_(_emit_splat(builder, builder.trunc(first, _INT)), lanes)
    return builder.bitcast(builder.or_(kept, places), x.type)


def _emit_largest(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _emit_call(builder, "vector.reduce.fmax", x.type.element, x, fastmath=("nnan",))


def _emit_lane_sum(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    shift = LANES // 2
    while shift:
        turned = ir.Constant(_INTS, [(lane + shift) % LANES for lane in range(LANES)])
        x = builder.fadd(x, builder.shuffle_vector(x, x, turned))
        shift //= 2
    return builder.extract_element(x, _INT(0))


def _emit_tag_of_largest(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    bits = builder.bitcast(_emit_largest(builder, x), _INT)
    return builder.zext(builder.and_(bits, _INT(TAG_LIMIT - 1)), ir.IntType(64))


@_lower(
    lambda array, _: _VectorType(array.dtype),
    lambda builder, array, offset: builder.load(_emit_address(builder, array, offset), align=1),
)
def load(array: Array, offset: int) -> Vector:
    """Return `LANES` items of a contiguous array from a flat offset on. Bounds are not checked."""
    return array.reshape(-1)[offset + np.arange(LANES)]


@_lower(
    lambda *_: types.none,
    lambda builder, array, at, x: builder.store(x, _emit_address(builder, array, at), align=1),
)
def store(array: Array, offset: int, x: Vector) -> None:
    """Write `LANES` items to a contiguous array from a flat offset on. Bounds are not checked."""
    array.reshape(-1)[offset + np.arange(LANES)] = x


@_lower(_VectorType, _emit_splat)
def splat(value: float | np.floating) -> Vector:
    """Return a vector with `value` in every lane."""
    return np.full(LANES, value)


@_lower(
    lambda array, _: _VectorType(array.dtype),
    lambda builder, array, at: _emit_splat(builder, builder.load(builder.gep(array.data, [at]))),
)
def load_splat(array: Array, offset: int) -> Vector:
    """Return a vector with the item at a flat offset in every lane."""
    return np.full(LANES, array.reshape(-1)[offset])


@_lower(
    lambda _: _VectorType(types.float64),
    lambda builder, x: builder.fpext(x, ir.VectorType(ir.DoubleType(), LANES)),
)
def widen(x: Vector) -> Vector:
    return x.astype(np.float64)


@_lower(
    lambda _: _VectorType(types.float32),
    lambda builder, x: builder.fptrunc(x, ir.VectorType(ir.FloatType(), LANES)),
)
def narrow(x: Vector) -> Vector:
    return x.astype(np.float32)


@_lower(_like_first, lambda builder, a, b: builder.fadd(a, b))
def add(a: Vector, b: Vector) -> Vector:
    return a + b


@_lower(_like_first, lambda builder, a, b: builder.fsub(a, b))
def sub(a: Vector, b: Vector) -> Vector:
    return a - b


@_lower(_like_first, lambda builder, a, b: builder.fmul(a, b))
def mul(a: Vector, b: Vector) -> Vector:
    return a * b


@_lower(_like_first, lambda builder, a, b: builder.fdiv(a, b))
def div(a: Vector, b: Vector) -> Vector:
    return a / b


@_lower(_like_first, _emit_fma)
def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    return a * b + c


@_lower(_like_first, lambda builder, x: _emit_call(builder, "fabs", x.type, x))
def absolute(x: Vector) -> Vector:
    return np.abs(x)


@_lower(_like_first, _emit_larger)
def larger(a: Vector, b: Vector) -> Vector:
    return np.where(a > b, a, b)


@_lower(_like_first, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
def smaller(a: Vector, b: Vector) -> Vector:
    return np.where(a < b, a, b)


@_lower(_like_first, _emit_exp2)
def exp2(x: Vector) -> Vector:
    """Return 2**x for float32 x <= 0. The floor of 2**-100 keeps slow subnormal numbers out."""
    return np.exp2(np.maximum(x, np.float32(-100)))


@_lower(lambda x: x.dtype, _emit_largest)
def largest(x: Vector) -> float:
    return x.max()


@_lower(lambda x: x.dtype, _emit_lane_sum)
def lane_sum(x: Vector) -> float:
    """Return the sum of the lanes, always added in the same order."""
    return x.sum()


@_lower(_like_first, _emit_tag)
def tag(x: Vector, first: int) -> Vector:
    """Return x with each lane's index in its lowest bits, so that a plain maximum also says where.

    `first` is the index of lane 0: a multiple of `LANES` below `TAG_LIMIT`.
    """
    places = np.arange(first, first + LANES, dtype=np.int32)
    return (x.view(np.int32) & -TAG_LIMIT | places).view(np.float32)


@_lower(lambda _: types.int64, _emit_tag_of_largest)
def tag_of_largest(x: Vector) -> int:
    """Return the index that `tag` wrote into the largest lane."""
    return int(x.max().view(np.int32)) & (TAG_LIMIT - 1)


def pad_to_lanes(size: Size) -> Size:
    """Return a size, or an array of sizes, rounded up to a multiple of `LANES`."""
    return -(-size // LANES) * LANES


def aligned_empty(size: int, dtype: DTypeLike = np.float32) -> Array:
    """Return an uninitialised array of shape (size,) that begins on a cache line.

    Vectors that straddle two lines load at half speed.
    """
    raw = np.empty(size + 32, dtype)
    skip = -raw.__array_interface__["data"][0] % 64 // raw.itemsize
    return raw[skip : skip + size]
