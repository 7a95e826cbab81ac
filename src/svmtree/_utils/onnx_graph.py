"""Build an ONNX graph by writing arithmetic on its tensors."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from svmtree import __version__
from svmtree._utils.arrays import Array, segment_ids
from svmtree._utils.csr import Csr
from svmtree._utils.extras import import_extra

USUAL_OPSET = 17  # Kept low, so that older runtimes load the file.
STRING_OPSET = 20  # Has the operators that take a date apart.
_MOST_BYTES = 1_900_000_000  # Protocol buffers end at 2 GiB.
# A chunk of rows is sized so that its largest tensor takes about 32 MB in float64.
_CHUNK_VALUES = 4e6
_MOST_CHUNK_ROWS = 512
_MOST_UNPACKED = 1 << 24  # Values of a sparse matrix that the runtime may hold in full.
_DENSE_BELOW = 1 << 16  # A matrix of fewer values is small enough to write out, however sparse.
_DENSE_FROM = 0.3  # The share of stored values from which a matrix is written out in full.

Operand: TypeAlias = "Tensor | ArrayLike"  # Anything but a tensor becomes a constant.


class Graph:
    """An ONNX graph under construction. Its inputs and outputs have one row for each sample."""

    def __init__(self, opset: int = USUAL_OPSET) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.opset = opset
        self._parts: dict[str, list[Any]] = {
            part: [] for part in ("nodes", "inputs", "outputs", "initializer")
        }
        self._domains = {"": opset}
        self._numbers = itertools.count()
        self._bytes = 0
        self.values_per_row = 1.0  # Of the largest tensor, as far as `expect` has been told.

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> "Tensor":
        """Declare an input of shape (n_samples, *shape), and return its tensor."""
        self._parts["inputs"].append(self._declare_value(name, dtype, shape))
        return Tensor(self, name)

    def output(self, name: str, tensor: "Tensor", dtype: DTypeLike, shape: list[int]) -> None:
        """Declare `tensor` as an output of shape (n_samples, *shape)."""
        while name in [each.name for each in self._parts["inputs"]]:  # A column has that name.
            name += "_"
        self._add_node("Identity", [tensor.name], [name])
        self._parts["outputs"].append(self._declare_value(name, dtype, shape))

    def one_row_at_a_time(self) -> None:
        """Make every chunk a single row, for operators that would mix the rows of one."""
        self.values_per_row = _CHUNK_VALUES

    def expect(self, values_per_row: float) -> None:
        """Note how large a tensor is for each sample, which decides the size of a chunk."""
        self.values_per_row = max(self.values_per_row, values_per_row)

    def in_chunks(
        self,
        inputs: list["Tensor"],
        body: Callable[[list["Tensor"]], list["Tensor"]],
        dtypes: list[DTypeLike],
    ) -> list["Tensor"]:
        """Return the joined results of `body` on a few rows at a time, so memory stays bounded."""
        helper = self.onnx.helper
        outer = self._parts["nodes"]
        self._parts["nodes"] = []
        size = Tensor(self, self._name("loop"))  # Rows in a chunk: known once `body` has run.
        turn = Tensor(self, self._name("loop"))
        going = Tensor(self, self._name("loop"))
        gathered = [Tensor(self, self._name("loop")) for _ in dtypes]
        start = turn.reshape(1) * size
        results = body([each.op("Slice", start, start + size, [0]) for each in inputs])
        longer = [old.op("SequenceInsert", new) for old, new in zip(gathered, results, strict=True)]
        still = going.op("Identity")

        def declare(scalars: dict[str, DTypeLike], sequences: list[Tensor]) -> list[object]:
            pairs = zip(sequences, map(self.element_type, dtypes), strict=True)
            declared = []
            for name, dtype in scalars.items():
                declared.append(helper.make_tensor_value_info(name, self.element_type(dtype), []))
            for each, kind in pairs:
                declared.append(helper.make_tensor_sequence_value_info(each.name, kind, None))
            return declared

        signature = (
            declare({turn.name: np.int64, going.name: bool}, gathered),
            declare({still.name: bool}, longer),
        )
        step = helper.make_graph(self._parts["nodes"], "chunk", *signature)
        self._parts["nodes"] = outer
        count = int(np.clip(_CHUNK_VALUES / self.values_per_row, 1, _MOST_CHUNK_ROWS))
        self._parts["initializer"].append(
            self.onnx.numpy_helper.from_array(np.array([count]), size.name)
        )
        turns = ((inputs[0].length() + (count - 1)) / count).op("Max", 1).op("Squeeze")
        empty = [self.op("SequenceEmpty", dtype=self.element_type(kind)) for kind in dtypes]
        found = self.ops("Loop", len(dtypes), [turns, np.True_, *empty], {"body": step})
        return [each.op("ConcatFromSequence", axis=0) for each in found]

    def if_any(
        self, marks: "Tensor", work: Callable[[], "Tensor"], otherwise: "Tensor"
    ) -> "Tensor":
        """Return the whole numbers of `work`, whose operators run only if some mark is set."""
        helper = self.onnx.helper
        is_needed = marks.cast(np.int64).op("ReduceSum", keepdims=0).cast(bool)
        outer = self._parts["nodes"]
        branches: dict[str, object] = {}
        for name, make in ("then_branch", work), ("else_branch", lambda: otherwise):
            self._parts["nodes"] = []
            result = make().op("Identity")
            declared = helper.make_tensor_value_info(result.name, self.element_type(np.int64), None)
            branches[name] = helper.make_graph(self._parts["nodes"], name, [], [declared])
        self._parts["nodes"] = outer
        return self.ops("If", 1, [is_needed], branches)[0]

    def include(self, content: bytes, inputs: dict[str, "Tensor"], output: str) -> "Tensor":
        """Add another ONNX model's operators, fed by `inputs`, and return one of its outputs."""
        self.reserve(len(content))
        model = self.onnx.load_from_string(content)
        prefix = self._name("part") + "/"
        model = self.onnx.compose.add_prefix(
            self.onnx.version_converter.convert_version(model, self.opset), prefix
        )
        for each in model.graph.input:
            given = inputs[each.name.removeprefix(prefix)].name
            self._add_node("Identity", [given], [each.name])
        for node in model.graph.node:
            node.name = self._name("node")
            node.doc_string = ""  # PyTorch leaves stack traces there, with their paths.
        self._parts["nodes"] += model.graph.node
        self._parts["initializer"] += model.graph.initializer
        return Tensor(self, prefix + output)

    def op(self, kind: str, *inputs: Operand, **attributes: object) -> "Tensor":
        """Add an operator with one output, and return that output."""
        return self.ops(kind, 1, inputs, attributes)[0]

    def ops(
        self, kind: str, count: int, inputs: Sequence[Operand], attributes: dict[str, object]
    ) -> list["Tensor"]:
        """Add an operator and return its `count` outputs. Plain values become constants."""
        names = [x.name if isinstance(x, Tensor) else self._add_constant(x) for x in inputs]
        outputs = [self._name(kind) for _ in range(count)]
        if "domain" in attributes:
            self._domains["ai.onnx.ml"] = 2
        self._add_node(kind, names, outputs, **attributes)
        return [Tensor(self, name) for name in outputs]

    def check(self, index: "Tensor", fault: str) -> "Tensor":
        """Return 0.0 if the scalar `index` is 0. Otherwise fail, in a node named `fault`."""
        zero = self.op("Gather", [0.0], index)
        self._parts["nodes"][-1].name += f": {fault}"
        return zero

    def reserve(self, n_bytes: int) -> None:
        """Count a large constant before it is made, and raise if the file would grow too large."""
        self._bytes += n_bytes
        if self._bytes > _MOST_BYTES:
            raise ValueError("This model is too large for ONNX, whose files end at 2 GiB.")

    def element_type(self, dtype: DTypeLike) -> int:
        """Return ONNX's code for a NumPy type."""
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def serialize(self, metadata: dict[str, str]) -> bytes:
        """Return the bytes of the ONNX file."""
        helper = self.onnx.helper
        model = helper.make_model(
            helper.make_graph(name="svmtree", **self._parts),
            opset_imports=[helper.make_opsetid(*each) for each in self._domains.items()],
            ir_version=8 if self.opset == USUAL_OPSET else 9,
            producer_name="svmtree",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()

    def _add_node(
        self, kind: str, inputs: list[str], outputs: list[str], **options: object
    ) -> None:
        # Up to version 1.21, ONNX Runtime's optimiser trips over nodes without a name.
        node = self.onnx.helper.make_node(kind, inputs, outputs, self._name("node"), **options)
        self._parts["nodes"].append(node)

    def _add_constant(self, value: ArrayLike) -> str:
        """Store a constant in the graph, and return its name."""
        array = np.asarray(value)
        name = self._name("constant")
        array = array.astype(object) if array.dtype.kind == "U" else array
        self._parts["initializer"].append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def _name(self, kind: str) -> str:
        return f"svmtree/{kind}_{next(self._numbers)}"

    def _declare_value(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> object:
        """Return the declaration of an input or output of shape (n_samples, *shape)."""
        element = self.element_type(dtype)
        return self.onnx.helper.make_tensor_value_info(name, element, ["rows", *shape])


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Arithmetic on it adds operators and returns their outputs."""

    graph: Graph
    name: str

    def op(self, kind: str, *others: Operand, **attributes: object) -> "Tensor":
        """Add an operator whose first input is this tensor, and return its output."""
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Operand) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Operand) -> "Tensor":
        return self.op("MatMul", other)

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __ge__(self, other: Operand) -> "Tensor":
        return self.op("Less", other).op("Not")

    def __and__(self, other: Operand) -> "Tensor":
        return self.op("And", other)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        """Return the values converted to a NumPy type."""
        return self.op("Cast", to=self.graph.element_type(dtype))

    def where(self, yes: Operand, no: Operand) -> "Tensor":
        """Return `yes` where this boolean tensor is true, and `no` elsewhere."""
        return self.op("Where", yes, no)

    def require(self, good: "Tensor", fault: str) -> "Tensor":
        """Return these floats, but fail at run time unless all of `good` are true.

        ONNX has no assertion. An index that is out of bounds fails, in a node named `fault`.
        """
        all_good = good.cast(np.int64).op("ReduceMin", keepdims=0) >= 1
        index = all_good.op("Not").cast(np.int64)
        return self + self.graph.check(index, fault)

    def require_within(self, limit: float) -> "Tensor":
        """Return these rows, but fail on NaN or on a row whose sizes add up to `limit`."""
        sizes = self.op("Abs").sum()
        return self.require(sizes.op("Less", limit), "a value is missing or too large")

    def clip(self, least: float, most: float) -> "Tensor":
        """Return the values limited to the range from `least` to `most`."""
        return self.op("Max", least).op("Min", most)

    def columns(self, places: ArrayLike) -> "Tensor":
        """Return the columns at the given indices, shape (n_samples, len(places))."""
        return self.op("Gather", np.asarray(places, np.int64), axis=1)

    def locate(self, edges: Array) -> "Tensor":
        """Return for each value in column k the flat index of the last of `edges[k]` not above it.

        The rows of `edges` are sorted. A value below them all gets the first. ONNX has no such
        operator, so this is a binary search, written out.
        """
        flat = self.graph.op("Identity", edges.ravel())
        size = edges.shape[1]
        at = self.graph.op("Expand", np.arange(len(edges)) * size, self.op("Shape"))
        while size > 1:
            middle = at + size // 2
            at = self.op("Less", flat.op("Gather", middle)).where(at, middle)
            size -= size // 2
        return at

    def sum(self, axis: int = 1, keep: bool = True) -> "Tensor":
        """Return the sums along an axis, which stays with length 1 if `keep` is set."""
        return self.op("ReduceSum", [axis], keepdims=int(keep))

    def max(self) -> "Tensor":
        """Return each row's largest value, shape (n_samples, 1)."""
        if self.graph.opset == USUAL_OPSET:  # Later opsets take the axes as an input.
            return self.op("ReduceMax", axes=[1])
        return self.op("ReduceMax", [1])

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", list(shape))

    def length(self) -> "Tensor":
        """Return the size of the first axis, shape (1,)."""
        return self.op("Shape", end=1)

    def cut(self, start: int, stop: int | None = None, axis: int = 0) -> "Tensor":
        """Return a slice along one axis."""
        return self.op("Slice", [start], [2**62 if stop is None else stop], [axis])

    def take(self, places: Operand) -> "Tensor":
        """Return the entries at some indices along the first axis."""
        return self.op("Gather", places)

    def keep(self, marks: "Tensor") -> "Tensor":
        """Return the flattened entries that a boolean tensor marks."""
        return self.op("Compress", marks.reshape(-1))

    def equals(self, other: Operand) -> "Tensor":
        return self.op("Equal", other)

    def times(self, matrix: Csr, full: bool = False) -> "Tensor":
        """Return the products with each row of a matrix, shape (n_samples, len(matrix)).

        A sparse matrix is stored by column, and only the columns that a sample uses are read.
        That is slow if the samples are `full`, so then a matrix of modest size is unpacked.
        """
        graph = self.graph
        count = len(matrix)
        graph.expect(count)
        dense = matrix.values.size >= _DENSE_FROM * count * matrix.width
        if dense or count * matrix.width < _DENSE_BELOW:
            graph.reserve(4 * count * matrix.width)
            return self @ graph.op("Identity", matrix.to_scipy().toarray().T).cast(np.float64)
        graph.reserve(8 * matrix.values.size)
        if full and count * matrix.width <= _MOST_UNPACKED:
            value_rows = segment_ids(matrix.offsets).astype(np.int32)
            at = matrix.indices.astype(np.int32) * count + value_rows
            zeros = graph.op("Expand", np.float32(0), [count * matrix.width])
            unpacked = zeros.op("ScatterElements", at, matrix.values).reshape(-1, count)
            return self @ unpacked.cast(np.float64)
        graph.expect(matrix.values.size / 2)
        by_column = matrix.to_scipy().tocsc()
        used = self.cast(bool).op("NonZero")
        rows = used.take(0)
        columns = used.take(1)
        offsets = graph.op("Identity", by_column.indptr.astype(np.int32))
        first, last = (offsets.take(columns + k).cast(np.int64) for k in (0, 1))
        owners, places = expand_ranges(first, last - first)
        values = self.reshape(-1).take(rows * matrix.width + columns).take(owners)
        products = values * graph.op("Gather", by_column.data, places).cast(np.float64)
        targets = graph.op("Gather", by_column.indices.astype(np.int32), places).cast(np.int64)
        return sum_into(self.length(), count, rows.take(owners), targets, products)


def sum_into(n_rows: Tensor, width: int, rows: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """Return the sums of float64 values by row and column, shape (n_rows, width)."""
    n_rows.graph.expect(width)
    zeros = n_rows.graph.op("Expand", 0.0, n_rows * width)
    sums = zeros.op("ScatterElements", rows * width + columns, values, reduction="add")
    return sums.reshape(-1, width)


def count_up(count: Tensor) -> Tensor:
    """Return 0, 1 and so on, given their number in shape (1,)."""
    return count.graph.op("Range", 0, count.op("Squeeze"), 1)


def expand_ranges(first: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Return what `segment_ids` and `concatenate_ranges` would."""
    ends = sizes.op("CumSum", 0)
    total = sizes.sum(0)
    zeros = first.graph.op("Expand", 0, total + 1)
    ones = ends * 0 + 1
    steps = zeros.op("ScatterElements", ends, ones, reduction="add")
    owners = steps.op("CumSum", 0).cut(0, -1)
    return owners, count_up(total) + (first + sizes - ends).take(owners)
