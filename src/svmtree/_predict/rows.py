"""Stages that only move rows about: between dense and sparse, and by column or by row."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from svmtree._predict.plan import ALL_ROWS, N_ROWS, ONE, ROWS, Plan, Run
from svmtree._utils.arrays import Array, Matrix, as_csr, to_dense, wrap_csr
from svmtree._utils.stages import FloatRows, Floats, Ints, Singles, Sparse, stage, unpack

Slot: TypeAlias = Any  # Rows in a plan: a `Space` of two dimensions, or a `Sparse` of spaces.


def make_sparse(plan: Plan, capacity: Array, width: int) -> Slot:
    spaces = plan.space("f8", capacity), plan.space("u4", capacity), plan.space("i8", ROWS + ONE)
    return Sparse(*spaces, width)


def get_capacity(X: Slot) -> Array:
    return np.array(X.values.length)


def read_rows(run: Run, X: Slot) -> Matrix:
    if not isinstance(X, Sparse):
        return run[X].copy()
    slot: Slot = X
    offsets = run[slot.offsets]
    size = offsets[-1]
    kind = np.int32 if max(size, X.width) < 1 << 31 else np.int64
    indices = run[slot.indices][:size].astype(kind)
    return wrap_csr(run[slot.values][:size].copy(), indices, offsets.astype(kind), X.width)


def write_rows(run: Run, slot: Slot, X: Matrix) -> None:
    if isinstance(slot, Sparse):
        spaces: Slot = slot
        own = as_csr(X)
        run[spaces.values][: own.data.size] = own.data
        run[spaces.indices][: own.data.size] = own.indices
        run[spaces.offsets][:] = own.indptr
    else:
        run[slot][:] = to_dense(X)


def through_python(plan: Plan, function: Callable[[Matrix], Matrix], X: Slot, out: Slot) -> Slot:
    plan.add_python(lambda run: write_rows(run, out, function(read_rows(run, X))))
    return out


def make_filled(plan: Plan, value: float, *widths: int) -> Slot:
    out = plan.space("f8", ROWS, *widths)
    fill(plan, out, value)
    return out


def fill(plan: Plan, out: Slot, value: float) -> None:
    plan.add(_Fill(value, out.flat() if out.widths else out))


def widen(plan: Plan, X: Slot) -> Slot:
    """Return rows of float32 as float64. Sparse ones are that already."""
    if isinstance(X, Sparse):
        return X
    out = plan.space("f8", ROWS, X.width)
    plan.add(_Widen(X.flat(), out.flat()))
    return out


def make_dense(plan: Plan, X: Slot) -> Slot:
    if not isinstance(X, Sparse):
        return X

    def lay_out() -> Slot:
        out = make_filled(plan, 0.0, X.width)
        place_columns(plan, X, np.arange(X.width), out)
        plan.share(("sparse", out), lambda: X)
        return out

    return plan.share(("dense", X), lay_out)


def as_sparse(plan: Plan, X: Slot) -> Slot:
    if isinstance(X, Sparse):
        return X

    def lay_out() -> Slot:
        out = make_sparse(plan, X.width * ALL_ROWS, X.width)
        plan.add(_Compress(X, out))
        return out

    return plan.share(("sparse", X), lay_out)


def place_columns(plan: Plan, X: Slot, places: Array, out: Slot) -> None:
    """Write each column to its place in dense rows of zeros. A place of -1 leaves it out."""
    plan.add(_Place(as_sparse(plan, X), places, out))


def number_columns(kept: Array, width: int) -> Array:
    """Return each column's place among the `kept` ones, or -1."""
    places = np.full(width, -1)
    places[kept] = np.arange(kept.size)
    return places


def take_columns(plan: Plan, X: Slot, kept: Array) -> Slot:
    """Return some columns, which come in rising order. Dense rows stay dense."""
    places = number_columns(kept, X.width)
    if not isinstance(X, Sparse):
        out = make_filled(plan, 0.0, kept.size)
        place_columns(plan, X, places, out)
        return out
    out = make_sparse(plan, get_capacity(X), kept.size)
    plan.add(_Renumber(X, places, out))
    return out


def join_columns(plan: Plan, left: Slot, right: Slot) -> Slot:
    """Return two parts side by side, as sparse rows."""
    parts = as_sparse(plan, left), as_sparse(plan, right)
    out = make_sparse(plan, sum(map(get_capacity, parts)), left.width + right.width)  # type: ignore[arg-type]
    plan.add(_Join(*parts, out))
    return out


@contextlib.contextmanager
def on_some_rows(plan: Plan, X: Slot, shares: Slot) -> Iterator[tuple[Slot, Slot]]:
    """Run the block's stages on the rows that have a share. Yield those, and their numbers."""
    with plan.borrowing():
        rows = plan.space("i8", ALL_ROWS)
        count = plan.space("i8", ONE)
        plan.add(_Pick(shares, rows, count, plan.registers))
        with plan.if_any_rows():
            if isinstance(X, Sparse):
                own = make_sparse(plan, get_capacity(X), X.width)
                spaces: Slot = X
                plan.add(_TakeSparse(X._replace(offsets=spaces.offsets.whole()), rows, own))
            else:
                own = plan.space("f8", ROWS, X.width)
                plan.add(_TakeDense(X.whole(), rows, own))
            yield own, rows
        plan.add(_Restore(count, plan.registers))


class _Fill(NamedTuple):
    value: float
    out: Floats


@stage(_Fill)
def _fill(address: int) -> None:
    own = unpack(address, _Fill)
    for k in range(own.out.size):
        own.out[k] = own.value


class _Widen(NamedTuple):
    values: Singles
    out: Floats


@stage(_Widen)
def _widen(address: int) -> None:
    values, out = unpack(address, _Widen)
    for k in range(out.size):
        out[k] = values[k]


class _Compress(NamedTuple):
    X: FloatRows
    out: Sparse


@stage(_Compress)
def _compress(address: int) -> None:
    X, out = unpack(address, _Compress)
    count = np.uint64(0)
    out.offsets[0] = 0
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):  # Zeros come at random, so none is skipped by a branch.
            out.values[count] = X[row, column]
            out.indices[count] = column
            count += np.uint64(X[row, column] != 0)
        out.offsets[row + 1] = count


class _Place(NamedTuple):
    X: Sparse
    places: Ints
    out: FloatRows


@stage(_Place)
def _place(address: int) -> None:
    X, places, out = unpack(address, _Place)
    for row in range(out.shape[0]):
        for at in range(X.offsets[row], X.offsets[row + 1]):
            if places[X.indices[at]] >= 0:
                out[row, places[X.indices[at]]] = X.values[at]


class _Renumber(NamedTuple):
    X: Sparse
    places: Ints
    out: Sparse


@stage(_Renumber)
def _renumber(address: int) -> None:
    X, places, out = unpack(address, _Renumber)
    count = 0
    out.offsets[0] = 0
    for row in range(X.offsets.size - 1):
        for at in range(X.offsets[row], X.offsets[row + 1]):
            if places[X.indices[at]] >= 0:
                out.values[count] = X.values[at]
                out.indices[count] = places[X.indices[at]]
                count += 1
        out.offsets[row + 1] = count


class _Join(NamedTuple):
    left: Sparse
    right: Sparse
    out: Sparse


@stage(_Join)
def _join(address: int) -> None:
    left, right, out = unpack(address, _Join)
    out.offsets[0] = 0
    for row in range(out.offsets.size - 1):
        shift = right.offsets[row]
        for at in range(left.offsets[row], left.offsets[row + 1]):
            out.values[np.uint64(shift + at)] = left.values[np.uint64(at)]
            out.indices[np.uint64(shift + at)] = left.indices[np.uint64(at)]
        shift = left.offsets[row + 1]
        for at in range(right.offsets[row], right.offsets[row + 1]):
            out.values[np.uint64(shift + at)] = right.values[np.uint64(at)]
            out.indices[np.uint64(shift + at)] = right.indices[np.uint64(at)] + left.width
        out.offsets[row + 1] = shift + right.offsets[row + 1]


class _Pick(NamedTuple):
    shares: Floats
    rows: Ints
    before: Ints  # How many rows there were.
    registers: Ints


@stage(_Pick)
def _pick(address: int) -> None:
    own = unpack(address, _Pick)
    count = 0
    for row in range(own.shares.size):
        if own.shares[row] > 0:
            own.rows[count] = row
            count += 1
    own.before[0] = own.shares.size
    own.registers[N_ROWS] = count


class _Restore(NamedTuple):
    before: Ints
    registers: Ints


@stage(_Restore)
def _restore(address: int) -> None:
    own = unpack(address, _Restore)
    own.registers[N_ROWS] = own.before[0]


class _TakeDense(NamedTuple):
    X: FloatRows
    rows: Ints
    out: FloatRows


@stage(_TakeDense)
def _take_dense(address: int) -> None:
    X, rows, out = unpack(address, _TakeDense)
    for k in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[k, column] = X[rows[k], column]


class _TakeSparse(NamedTuple):
    X: Sparse
    rows: Ints
    out: Sparse


@stage(_TakeSparse)
def _take_sparse(address: int) -> None:
    X, rows, out = unpack(address, _TakeSparse)
    count = 0
    out.offsets[0] = 0
    for k in range(out.offsets.size - 1):
        for at in range(X.offsets[rows[k]], X.offsets[rows[k] + 1]):
            out.values[count] = X.values[at]
            out.indices[count] = X.indices[at]
            count += 1
        out.offsets[k + 1] = count
