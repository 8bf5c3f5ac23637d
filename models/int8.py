"""A graph's convolutions marked for 8-bit arithmetic."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .card import Method
from .graph import GraphEditor

_FEWEST_CHANNELS = 16


def convolutions(
    model: onnx.ModelProto, only_dense: bool = False, least_kernel: int = 1
) -> list[onnx.NodeProto]:
    """Return those that may be rounded: all but the depthwise ones with a wide kernel."""
    shapes = {tensor.name: tensor.dims for tensor in model.graph.initializer}

    def is_chosen(outputs: int, inputs: int, kernel: int) -> bool:
        if only_dense:
            return min(outputs, inputs) >= _FEWEST_CHANNELS
        return inputs > 1 or kernel == 3

    return [
        node
        for node in model.graph.node
        if node.op_type == "Conv"
        and (shape := shapes.get(node.input[1]))
        and shape[-1] >= least_kernel
        and is_chosen(shape[0], shape[1], shape[-1])
    ]


def balanced(weights: np.ndarray) -> np.ndarray:
    """Round so that the errors of each kernel, or each 1 × 1 filter, add up to under a half.

    Neighbouring inputs are alike, so errors of one sign would shift the whole map.
    """
    taps = weights.shape[2] * weights.shape[3]
    rows = weights.reshape(-1, taps if taps > 1 else weights.shape[1])
    whole = np.rint(rows)
    missing = np.rint((rows - whole).sum(axis=1))
    while len(uneven := np.flatnonzero(missing)):
        way = np.sign(missing[uneven])
        nearest = ((rows[uneven] - whole[uneven]) * way[:, None]).argmax(axis=1)
        whole[uneven, nearest] += way
        missing[uneven] -= way
    return whole.clip(-127, 127).reshape(weights.shape)


def quantised(graph: bytes, ranges: Mapping[str, tuple[float, float]], method: Method) -> bytes:
    """Round the weights, and those inputs whose range is known, to 256 levels."""
    rounding = balanced if method == "balanced" else np.rint
    model = onnx.load_from_string(graph)
    editor = GraphEditor(model)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    added: dict[str, list[onnx.NodeProto]] = {}
    rounded: set[str] = set()
    for node in convolutions(model, only_dense=method == "nearest"):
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
            editor.constant(rounding(values / steps[:, None, None, None]), np.int8),
            editor.constant(steps),
            editor.constant(np.zeros(len(steps)), np.int8),
        ]
        nodes.append(helper.make_node("DequantizeLinear", stored, [node.input[1]], axis=0))
    ordered = [one for node in model.graph.node for one in (*added.get(node.output[0], ()), node)]
    del model.graph.node[:]
    model.graph.node.extend(ordered)
    return model.SerializeToString()


def saturating_graph() -> tuple[bytes, np.ndarray]:
    """Return a mean of the largest 8-bit products, and the input for which it should give 1."""
    ones = np.ones((1, _FEWEST_CHANNELS, 4, 4), np.float32)
    weights = np.full((_FEWEST_CHANNELS, _FEWEST_CHANNELS, 1, 1), 1 / _FEWEST_CHANNELS, np.float32)
    x, y = (helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, ones.shape) for end in "xy")
    mean = helper.make_node("Conv", ["x", "w"], ["y"])
    graph = helper.make_graph([mean], "mean", [x], [y], [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    return quantised(model.SerializeToString(), {"x": (0, 1)}, "balanced"), ones
