"""A graph's dense convolutions marked for 8-bit arithmetic."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .graph import GraphEditor

# Thin convolutions, among them the first and the last, gain little and lose the most.
_FEWEST_INPUTS, _FEWEST_OUTPUTS = 16, 16


def dense_convolutions(model: onnx.ModelProto, least_kernel: int = 1) -> list[onnx.NodeProto]:
    shapes = {tensor.name: tensor.dims for tensor in model.graph.initializer}
    return [
        node
        for node in model.graph.node
        if node.op_type == "Conv"
        and (shape := shapes.get(node.input[1]))
        and shape[0] >= _FEWEST_OUTPUTS
        and shape[1] >= _FEWEST_INPUTS
        and shape[-1] >= least_kernel
    ]


def quantised(graph: bytes, ranges: Mapping[str, tuple[float, float]]) -> bytes:
    """Round the weights, and those inputs whose range is known, to 256 levels."""
    model = onnx.load_from_string(graph)
    editor = GraphEditor(model)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    added: dict[str, list[onnx.NodeProto]] = {}
    rounded: set[str] = set()
    for node in dense_convolutions(model):
        source, kernel = node.input[:2]
        if source not in ranges:
            continue
        nodes = added[node.output[0]] = []
        node.input[0], node.input[1] = f"{source}/rounded", f"{node.output[0]}/kernel"
        if source not in rounded:
            rounded.add(source)
            low, high = min(ranges[source][0], 0), max(ranges[source][1], 1e-6)
            step = (high - low) / 255
            levels = editor.constant(step), editor.constant(round(-low / step), np.uint8)
            nodes += [
                helper.make_node("QuantizeLinear", [source, *levels], [f"{source}/bytes"]),
                helper.make_node("DequantizeLinear", [f"{source}/bytes", *levels], [node.input[0]]),
            ]
        values = numpy_helper.to_array(weights[kernel])
        steps = np.maximum(np.abs(values).max(axis=(1, 2, 3)), 1e-12) / 127
        stored = [
            editor.constant(np.rint(values / steps[:, None, None, None]), np.int8),
            editor.constant(steps),
            editor.constant(np.zeros(len(steps)), np.int8),
        ]
        nodes.append(helper.make_node("DequantizeLinear", stored, [node.input[1]], axis=0))
    ordered = [one for node in model.graph.node for one in (*added.get(node.output[0], ()), node)]
    del model.graph.node[:]
    model.graph.node.extend(ordered)
    return model.SerializeToString()
