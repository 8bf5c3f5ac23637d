"""A graph whose convolutions run in fp16, for a GPU."""

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

# All else stays in fp32: sums over a tile overflow fp16, and boxes would lose half a pixel.
_IN_HALF = {"Conv", "ConvTranspose", "Relu", "Clip", "MaxPool", "Resize", "DepthToSpace"}
_BETWEEN_THEM = {"Add", "Mul", "Concat", "Sigmoid", "Slice", "Split", "Reshape", "Pad", "Transpose"}


def halved(graph: bytes) -> bytes:
    model = onnx.load_from_string(graph)
    feeds_convolution: set[str] = set()
    exact = []
    for number, node in reversed(list(enumerate(model.graph.node))):
        node.name = f"node_{number}"
        is_inner = not feeds_convolution.isdisjoint(node.output)
        if is_inner or node.op_type in ("Conv", "ConvTranspose"):
            feeds_convolution.update(node.input)
        follows_input = model.graph.input[0].name in node.input
        allowed = _IN_HALF | _BETWEEN_THEM if is_inner else {"Conv", "ConvTranspose"}
        if follows_input or node.op_type not in allowed:
            exact.append(node.name)
    converted = convert_float_to_float16(
        model, keep_io_types=True, op_block_list=[], node_block_list=exact
    )
    return converted.SerializeToString()
