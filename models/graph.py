"""Small, exact edits at the two ends of an ONNX graph."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def dimensions(value: onnx.ValueInfoProto) -> list[int | None]:
    """Return a tensor's shape, with None for each axis that is not fixed."""
    return [axis.dim_value or None for axis in value.type.tensor_type.shape.dim]


def real_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights among the inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


class GraphEditor:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._graph = model.graph
        self._image = real_inputs(model)[0]
        taken = {name for node in self._graph.node for name in (*node.input, *node.output)}
        taken |= {tensor.name for tensor in self._graph.initializer}
        self._names = (name for number in count() if (name := f"tussock_{number}") not in taken)

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        name = next(self._names)
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def append(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = next(self._names)
        self._graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def prepend(self, operator: str, *operands: str, **attributes: Any) -> None:
        """Pass the input through one more operator before anything else."""
        name = next(self._names)
        node = helper.make_node(operator, [name, *operands], [self._image.name], **attributes)
        self._graph.node.insert(0, node)
        self._image.name = name

    def take_bytes(self) -> None:
        """Accept 0 to 255 as uint8, a quarter of the bytes to copy, in place of 0 to 1."""
        tensor = self._image.type.tensor_type
        if tensor.elem_type == TensorProto.UINT8:
            return
        if tensor.elem_type != TensorProto.FLOAT:
            self.prepend("Cast", to=tensor.elem_type)
        self.prepend("Mul", self.constant(1 / 255))
        self.prepend("Cast", to=TensorProto.FLOAT)
        tensor.elem_type = TensorProto.UINT8

    def channels(self, tensor: str, start: int, stop: int) -> str:
        bounds = (self.constant([value], np.int64) for value in (start, stop, 1))
        return self.append("Slice", tensor, *bounds)

    def producer(self, tensor: str) -> onnx.NodeProto | None:
        return next((node for node in self._graph.node if tensor in node.output), None)

    def set_outputs(self, tensors: Sequence[str]) -> None:
        """Give these as float32, and drop the nodes that only served the earlier outputs."""
        names = [self.append("Cast", tensor, to=TensorProto.FLOAT) for tensor in tensors]
        used = {name for node in self._graph.node for name in node.input}
        for old in self._graph.output:
            node = self.producer(old.name)
            if node is not None and used.isdisjoint(node.output):
                self._graph.node.remove(node)
        del self._graph.output[:]
        self._graph.output.extend(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names
        )
