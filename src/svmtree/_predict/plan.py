"""A model laid out as a list of stages, which one compiled call runs on any number of rows.

A plan is made once. It holds the model's arrays, and says where each stage's results lie in one
scratch buffer. Each run has a buffer of its own, so threads can share a plan.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper
from svmtree._utils.simd import CONFIG
from svmtree._utils.stages import STAGES, call_stage, describe_array, find_address

Result = TypeVar("Result")

# A length is a sum of multiples of these: one, the run's rows and its stored values or characters,
# the rows that are now being worked on, and the (function, row) pairs that need a margin.
ONE, ALL_ROWS, VALUES, ROWS, PAIRS = np.eye(5, dtype=np.int64)
# The registers, with which the buffer begins. The first two hold those last two lengths.
N_ROWS, N_PAIRS, FLAGS = range(3)
# Flags: a run stopped at a value that cannot be used, or went on with one that it had to shorten.
FAULT, OVERFLOW = 1, 2

_N_REGISTERS = 3
_MOST_WORDS = 93  # Of one stage's argument. They are put together behind the registers.
_ALIGNMENT = 64
# What stands in place of a stage's address.
_JUMP_UNLESS_ROWS, _JUMP_IF_PAIRS, _IN_PYTHON = -1, -2, -3


class Space(NamedTuple):
    """An array in the scratch buffer. Only its first dimension differs from run to run."""

    start: tuple[int, ...]  # In bytes, as multiples of the first three lengths.
    dtype: np.dtype
    length: tuple[int, ...]
    widths: tuple[int, ...] = ()
    is_aligned: bool = False  # For whole vectors. Python may then not write it.

    @property
    def width(self) -> int:
        return self.widths[0]

    def cut(self, length: Array) -> Any:
        """Return the same memory with another length."""
        return self._replace(length=tuple(length.tolist()))

    def flat(self) -> Any:
        return self.cut(np.array(self.length) * self.width)._replace(widths=())

    def whole(self) -> Any:
        """Return it with all its rows, for a stage that runs while only some are worked on."""
        return self.cut(_at_most(np.array(self.length)))


class Plan:
    def __init__(self) -> None:
        self.steps: list[Any] = []  # Stages' arguments, Python functions, and jumps.
        self.least_rows = 16  # Of a batch, however much room they take.
        self.has_members = False  # Whether it is worth looking for steps that several share.
        self.registers: Any = Space((0, 0, 0), np.dtype("i8"), (_N_REGISTERS, 0, 0, 0, 0))
        self._end = 8 * (_N_REGISTERS + _MOST_WORDS) * ONE[:3]
        self._size = self._end
        self._shared: dict[Any, Any] = {}

    def space(
        self, dtype: DTypeLike, length: Array = ROWS, *widths: int, is_aligned: bool = False
    ) -> Any:
        """Return room for an array. Its content is undefined until a stage writes it."""
        kind = np.dtype(dtype)
        found = Space(tuple(self._end.tolist()), kind, tuple(length.tolist()), widths, is_aligned)
        size = _at_most(length)[:3] * kind.itemsize * int(np.prod(widths))
        self._end = self._end + (size + 7) // 8 * 8 + is_aligned * _ALIGNMENT * ONE[:3]
        self._size = np.maximum(self._size, self._end)
        return found

    def add(self, tables: tuple) -> None:
        """Append the stage that takes this kind of named tuple."""
        self.steps.append(tables)

    def add_python(self, function: Callable[["Run"], None]) -> None:
        """Append work that only Python can do, such as calling the user's own kernel."""
        self.steps.append(function)

    def share(self, key: Any, lay_out: Callable[[], Result]) -> Result:
        """Return what `lay_out` gives. It adds its stages only once for each key."""
        if key not in self._shared:
            self._shared[key] = lay_out()
        return self._shared[key]

    @contextlib.contextmanager
    def borrowing(self) -> Iterator[None]:
        """The room that is taken within the block is free again after it."""
        end = self._end
        shared = dict(self._shared)
        yield
        self._end = end
        self._shared = shared

    @contextlib.contextmanager
    def if_any_rows(self) -> Iterator[None]:
        place = len(self.steps)
        self.steps.append(None)
        with self.borrowing():
            yield
        self.steps[place] = [_JUMP_UNLESS_ROWS, len(self.steps)]

    @contextlib.contextmanager
    def while_any_pairs(self) -> Iterator[None]:
        """The block's stages run once, and then again for as long as they leave pairs."""
        first = len(self.steps)
        yield
        self.steps.append([_JUMP_IF_PAIRS, first])

    def count_bytes(self, n_rows: int, n_values: int) -> int:
        fixed, by_row, by_value = self._sizes
        return fixed + by_row * n_rows + by_value * n_values

    @cached_property
    def _sizes(self) -> list[int]:
        return self._size.tolist()

    @cached_property
    def code(self) -> tuple[Array, Array, list[Array]]:
        """Each step's address and range of words, or its target; the words; and their arrays.

        A word is a sum of multiples of the five lengths and of the buffer's address, and a mask.
        """
        steps = []
        words: list[tuple[int, ...]] = []
        held: list[Array] = []
        for step in self.steps:
            first = len(words)
            if isinstance(step, list):
                steps.append((step[0], 0, step[1]))
            elif callable(step):
                steps.append((_IN_PYTHON, 0, 0))
            else:
                _list_words(step, type(step), words, held)
                assert len(words) - first <= _MOST_WORDS
                kind: Any = type(step)
                steps.append((find_address(kind), first, len(words)))
        return (
            np.array(steps, np.int64).reshape(-1, 3),
            np.array(words, np.int64).reshape(-1, 7),
            held,
        )


class Run:
    """One batch's way through a plan."""

    __slots__ = ("_buffer", "_plan", "n_rows", "n_values")

    def __init__(self, plan: Plan, n_rows: int, n_values: int = 0) -> None:
        self._plan = plan
        self.n_rows = n_rows
        self.n_values = n_values
        self._buffer = np.empty(plan.count_bytes(n_rows, n_values) // 8, np.int64)
        self._buffer[N_ROWS] = n_rows
        self._buffer[FLAGS] = 0

    def __getitem__(self, space: Space) -> Array:
        """Return a view of the buffer. It keeps all of that alive, so results should be copied."""
        (fixed, by_row, by_value), dtype, (one, every, values, rows, pairs), widths, _ = space
        length = one + every * self.n_rows + values * self.n_values
        if rows or pairs:
            length += rows * self._buffer.item(N_ROWS) + pairs * self._buffer.item(N_PAIRS)
        start = fixed + by_row * self.n_rows + by_value * self.n_values
        return np.ndarray((length, *widths), dtype, self._buffer, start)

    def put(self, space: Space, content: bytes) -> None:
        """Write to the start of a space. For a few values that is quicker than a view."""
        fixed, by_row, by_value = space.start
        start = fixed + by_row * self.n_rows + by_value * self.n_values
        self._buffer.data.cast("B")[start : start + len(content)] = content

    def go(self, first: int = 0) -> int:
        """Run the plan from a step to its end, and return the flags."""
        if CONFIG.DISABLE_JIT:
            return self._interpret(first)
        steps, words, _ = self._plan.code
        while (first := _run(steps, words, self._buffer, self.n_rows, self.n_values, first)) >= 0:
            self._plan.steps[first](self)
            first += 1
        return ~first

    def _interpret(self, at: int) -> int:
        """Do what `_run` does, so that stages can be debugged with NUMBA_DISABLE_JIT=1."""
        while at < len(self._plan.steps) and not self._buffer[FLAGS] & FAULT:
            step = self._plan.steps[at]
            at += 1
            if isinstance(step, list):
                at = step[1] if _jumps(step[0], self._buffer) else at
            elif callable(step):
                step(self)
            else:
                STAGES[type(step)](self._resolve(step, type(step)))
        return int(self._buffer[FLAGS])

    def _resolve(self, value: Any, annotation: Any) -> Any:
        if array := describe_array(annotation):
            return self[value] if isinstance(value, Space) else np.asarray(value, array[0])
        if annotation in (int, float):
            return value
        return annotation(*map(self._resolve, value, annotation.__annotations__.values()))


def run_stage(tables: tuple) -> None:
    """Run one stage on arrays of the caller's. Those that it writes must have its very types."""
    plan = Plan()
    plan.add(tables)
    Run(plan, 0).go()


def _at_most(length: Array) -> Array:
    return length + length[3] * (ALL_ROWS - ROWS)


def _list_words(
    value: Any, annotation: Any, words: list[tuple[int, ...]], held: list[Array]
) -> None:
    array = describe_array(annotation)
    numbers: tuple[int, ...] = ()
    if isinstance(value, Space):
        assert array == (value.dtype, 1 + len(value.widths))
        words += [
            (*value.start, 0, 0, 1, value.is_aligned * (_ALIGNMENT - 1)),
            (*value.length, 0, 0),
        ]
        numbers = value.widths
    elif array:
        held.append(np.require(value, array[0], ["C", "A"]))
        assert held[-1].ndim == array[1]
        numbers = (held[-1].ctypes.data, *held[-1].shape)
    elif annotation in (int, float):
        numbers = (int(np.float64(value).view(np.int64) if annotation is float else value),)
    else:
        for field, own in zip(value, annotation.__annotations__.values(), strict=True):
            _list_words(field, own, words, held)
    words += [(number, 0, 0, 0, 0, 0, 0) for number in numbers]


@helper
def _jumps(kind: int, registers: Array) -> bool:
    return registers[N_ROWS] == 0 if kind == _JUMP_UNLESS_ROWS else registers[N_PAIRS] != 0


@compiled
def _run(steps: Array, words: Array, buffer: Array, n_rows: int, n_values: int, at: int) -> int:
    """Return the place of a step that Python must take, or at the end the flags' complement."""
    base = np.int64(buffer.ctypes.data)
    while at < len(steps) and not buffer[FLAGS] & FAULT:
        address = steps[at, 0]
        if address == _IN_PYTHON:
            return at
        if address < 0:
            at = steps[at, 2] if _jumps(address, buffer) else at + 1
            continue
        first = steps[at, 1]
        for k in range(first, steps[at, 2]):
            word = words[k, 0] + words[k, 1] * n_rows + words[k, 2] * n_values
            word += words[k, 3] * buffer[N_ROWS] + words[k, 4] * buffer[N_PAIRS]
            word += words[k, 5] * base + words[k, 6]
            buffer[_N_REGISTERS + k - first] = word & ~words[k, 6]
        call_stage(address, base + 8 * _N_REGISTERS)
        at += 1
    return ~buffer[FLAGS]
