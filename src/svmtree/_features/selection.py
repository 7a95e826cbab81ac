"""The pipeline step that gives a tree only some of the features."""

from dataclasses import dataclass
from typing import Self

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Matrix
from svmtree._utils.fields import Fields
from svmtree._utils.onnx_graph import Tensor


@dataclass(frozen=True)
class Selection:
    """Keeps the features from `start` up to `stop`."""

    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start

    def transform(self, X: Matrix) -> Matrix:
        return X[:, self.start : self.stop]

    def output_names(self, names: list[str]) -> list[str]:
        return names[self.start : self.stop]

    def to_onnx(self, X: Tensor) -> Tensor:
        return X.cut(self.start, self.stop, 1)

    def serialize(self) -> Content:
        return {"kind": "selection", "start": self.start, "stop": self.stop}

    @classmethod
    def deserialize(cls, fields: Fields, width: int) -> Self:
        start = fields.whole("start", 0, width)
        return cls(start, fields.whole("stop", start, width))
