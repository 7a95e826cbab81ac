"""Build an ONNX graph by writing arithmetic on its tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from svmtree import __version__
from svmtree._utils.arrays import Array
from svmtree._utils.extras import import_extra

_OPSET, _IR_VERSION = 17, 8
_MOST_BYTES = 1_900_000_000  # Protocol buffers end at 2 GiB.

Operand: TypeAlias = "Tensor | ArrayLike"  # Anything but a tensor becomes a constant.


class Graph:
    """An ONNX graph under construction. Its inputs and outputs have one row for each sample."""

    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self._parts: dict[str, list[object]] = {
            part: [] for part in ("nodes", "inputs", "outputs", "initializer")
        }
        self._bytes = 0

    def input(self, name: str, dtype: DTypeLike, width: int) -> "Tensor":
        """Declare an input of shape (n_samples, width), and return its tensor."""
        self._parts["inputs"].append(self._declare_value(name, dtype, [width]))
        return Tensor(self, name)

    def output(self, name: str, tensor: "Tensor", dtype: DTypeLike, shape: list[int]) -> None:
        """Declare `tensor` as an output of shape (n_samples, *shape)."""
        self._parts["nodes"].append(self.onnx.helper.make_node("Identity", [tensor.name], [name]))
        self._parts["outputs"].append(self._declare_value(name, dtype, shape))

    def op(self, kind: str, *inputs: Operand, **attributes: object) -> "Tensor":
        """Add an operator with one output, and return that output."""
        return self.ops(kind, 1, inputs, attributes)[0]

    def ops(
        self, kind: str, count: int, inputs: Sequence[Operand], attributes: dict[str, object]
    ) -> list["Tensor"]:
        """Add an operator and return its `count` outputs. Plain values become constants."""
        names = [x.name if isinstance(x, Tensor) else self._add_constant(x) for x in inputs]
        outputs = [f"{kind}_{len(self._parts['nodes'])}_{k}" for k in range(count)]
        self._parts["nodes"].append(self.onnx.helper.make_node(kind, names, outputs, **attributes))
        return [Tensor(self, name) for name in outputs]

    def reserve(self, n_bytes: int) -> None:
        """Count a large constant before it is made, and raise if the file would grow too large."""
        self._bytes += n_bytes
        if self._bytes > _MOST_BYTES:
            raise ValueError(
                "This model is too large for ONNX, whose standard operators need its coefficients "
                "as dense matrices and whose files end at 2 GiB."
            )

    def element_type(self, dtype: DTypeLike) -> int:
        """Return ONNX's code for a NumPy type."""
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def serialize(self, metadata: dict[str, str]) -> bytes:
        """Return the bytes of the ONNX file."""
        helper = self.onnx.helper
        model = helper.make_model(
            helper.make_graph(name="svmtree", **self._parts),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="svmtree",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()

    def _add_constant(self, value: ArrayLike) -> str:
        """Store a constant in the graph, and return its name."""
        constants = self._parts["initializer"]
        name = f"constant_{len(constants)}"
        constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _declare_value(self, name: str, dtype: DTypeLike, shape: list[int]) -> object:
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
        flat, size = self.graph.op("Identity", edges.ravel()), edges.shape[1]
        at = (self >= np.inf).cast(np.int64) * 0 + np.arange(len(edges)) * size
        while size > 1:
            at += (self >= flat.op("Gather", at + size // 2)).cast(np.int64) * (size // 2)
            size -= size // 2
        return at

    def sum(self, axis: int = 1, keep: bool = True) -> "Tensor":
        """Return the sums along an axis, which stays with length 1 if `keep` is set."""
        return self.op("ReduceSum", [axis], keepdims=int(keep))

    def max(self) -> "Tensor":
        """Return each row's largest value, shape (n_samples, 1)."""
        return self.op("ReduceMax", axes=[1])
