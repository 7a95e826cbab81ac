"""Build an ONNX graph by writing arithmetic on its tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtree import __version__
from svmtree._utils.extras import import_extra

_OPSET, _IR_VERSION = 17, 8
_MOST_BYTES = 1_900_000_000  # Protocol buffers end at 2 GiB.


class Graph:
    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self._parts: dict[str, list[Any]] = {
            "nodes": [],
            "inputs": [],
            "outputs": [],
            "initializer": [],
        }
        self._bytes = 0

    def input(self, name: str, dtype: Any, width: int) -> "Tensor":
        self._parts["inputs"].append(self._declared(name, dtype, [width]))
        return Tensor(self, name)

    def output(self, name: str, tensor: "Tensor", dtype: Any, shape: list[int]) -> None:
        self._parts["nodes"].append(self.onnx.helper.make_node("Identity", [tensor.name], [name]))
        self._parts["outputs"].append(self._declared(name, dtype, shape))

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> "Tensor":
        return self.ops(kind, 1, inputs, attributes)[0]

    def ops(
        self, kind: str, count: int, inputs: Sequence[Any], attributes: dict[str, Any]
    ) -> list["Tensor"]:
        """Inputs that are not tensors become constants."""
        names = [each.name if isinstance(each, Tensor) else self._constant(each) for each in inputs]
        outputs = [f"{kind}_{len(self._parts['nodes'])}_{k}" for k in range(count)]
        self._parts["nodes"].append(self.onnx.helper.make_node(kind, names, outputs, **attributes))
        return [Tensor(self, name) for name in outputs]

    def reserve(self, n_bytes: int) -> None:
        """Call this before making a large constant."""
        self._bytes += n_bytes
        if self._bytes > _MOST_BYTES:
            raise ValueError(
                "This model is too large for ONNX, whose standard operators need its coefficients "
                "as dense matrices and whose files end at 2 GiB."
            )

    def type_of(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def serialize(self, metadata: dict[str, str]) -> bytes:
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

    def _constant(self, value: Any) -> str:
        constants = self._parts["initializer"]
        constants.append(
            self.onnx.numpy_helper.from_array(np.asarray(value), f"constant_{len(constants)}")
        )
        return constants[-1].name

    def _declared(self, name: str, dtype: Any, shape: list[int]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.type_of(dtype), ["rows", *shape])


@dataclass(frozen=True, eq=False)
class Tensor:
    graph: Graph
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __ge__(self, other: Any) -> "Tensor":
        return self.op("Less", other).op("Not")

    def __and__(self, other: Any) -> "Tensor":
        return self.op("And", other)

    def cast(self, dtype: Any) -> "Tensor":
        return self.op("Cast", to=self.graph.type_of(dtype))

    def where(self, yes: Any, no: Any) -> "Tensor":
        return self.op("Where", yes, no)

    def clip(self, least: float, most: float) -> "Tensor":
        return self.op("Max", least).op("Min", most)

    def columns(self, places: Any) -> "Tensor":
        return self.op("Gather", np.asarray(places, np.int64), axis=1)

    def sum(self, axis: int = 1, keep: bool = True) -> "Tensor":
        return self.op("ReduceSum", [axis], keepdims=int(keep))

    def max(self) -> "Tensor":
        return self.op("ReduceMax", axes=[1])
