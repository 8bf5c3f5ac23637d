"""Cards for segmentation models in the formats of Deepness and Ultralytics."""

import ast
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, version_converter

from ..errors import ModelError
from .card import Card
from .graph import GraphEditor, dimensions, real_inputs

_SLICES_SINCE_OPSET = 13
_LONGEST_VALUE = 100_000
_BACKGROUND_NAMES = ("background", "bg")


@dataclass(frozen=True)
class Adapted:
    """A graph that gives what its card's layout promises."""

    graph: onnx.ModelProto
    card: Card
    context: int = 0
    """The input is wider than the output by this many pixels on each side."""
    lists_detections: bool = False
    """Instances come as rows of corners, score, class and coefficients, with a fixed cap."""


def _value(text: str) -> Any:
    """Deepness writes JSON, and Ultralytics Python literals or bare words."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text[:_LONGEST_VALUE])
        except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            continue
    return text


def adapt(model: onnx.ModelProto) -> Adapted:
    keys = {entry.key: _value(entry.value) for entry in model.metadata_props}
    bands, tile = _input_size(model, keys)
    opset = max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    if opset < _SLICES_SINCE_OPSET:
        model = version_converter.convert_version(model, _SLICES_SINCE_OPSET)
    model.ir_version = max(model.ir_version, 4)
    outputs = _trial(model, bands, tile)
    editor = GraphEditor(model)
    if "standardization_mean" in keys and "standardization_std" in keys:
        for operator, key in [("Div", "standardization_std"), ("Sub", "standardization_mean")]:
            editor.prepend(operator, editor.constant(np.reshape(keys[key], (1, bands, 1, 1))))
    shared = {
        "resolution_m": float(keys["resolution"]) / 100 if keys.get("resolution") else None,
        "licence": str(keys.get("license", "")),
        **({} if bands == 3 else {"bands": [f"band {band + 1}" for band in range(bands)]}),
    }
    kind = keys.get("model_type", keys.get("task"))
    if sorted(output.ndim for output in outputs.values()) == [3, 4] and kind != "Segmentor":
        return _instances(model, outputs, keys, tile, shared)
    if kind not in (None, "Segmentor") or not all(map(_is_map, outputs.values())):
        raise ModelError(
            f"it gives no outlines (its kind is {kind or 'unknown'}). Use a segmentation model."
        )
    return _class_maps(model, outputs, keys, tile, shared)


def _is_map(output: np.ndarray) -> bool:
    return output.ndim in (3, 4) and output.shape[-1] == output.shape[-2] > 1


def _input_size(model: onnx.ModelProto, keys: dict[str, Any]) -> tuple[int, int]:
    inputs = real_inputs(model)
    shape = dimensions(inputs[0]) if len(inputs) == 1 else []
    if len(shape) != 4 or shape[2] != shape[3] or (shape[1] or 3) > 32:
        raise ModelError(
            "it must take one input of square tiles, ordered batch, bands, rows, columns. "
            "Export it again that way."
        )
    stated = keys.get("tile_size") or keys.get("tiles_size") or np.max(keys.get("imgsz", 512))
    tile = shape[2] or int(stated)
    if not 16 <= tile <= 4096:
        raise ModelError(f"its tile of {tile} px is outside 16 to 4096. Export it again.")
    return shape[1] or 3, tile


def _trial(model: onnx.ModelProto, bands: int, tile: int) -> dict[str, np.ndarray]:
    """Run one tile, because few exporters record their outputs' shapes and none their range."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    image = real_inputs(model)[0]
    dtype = helper.tensor_dtype_to_np_dtype(image.type.tensor_type.elem_type)
    noise = np.random.default_rng(0).random((dimensions(image)[0] or 1, bands, tile, tile))
    if dtype.kind != "f" and dtype != np.uint8:
        raise ModelError(f"it takes {dtype} values. Export it again with a float32 input.")
    noise *= 255 if dtype == np.uint8 else 1
    outputs = session.run(None, {image.name: noise.astype(dtype)})
    return dict(zip((output.name for output in model.graph.output), outputs, strict=True))


def _names(keys: dict[str, Any], output: int, count: int) -> list[str]:
    names = keys.get("class_names", keys.get("names", {}))
    if isinstance(names, list):
        names = names[output] if names and isinstance(names[0], dict) else dict(enumerate(names))
    by_id = {int(key): str(name) for key, name in dict(names).items()}
    return [by_id.get(index, f"class {index}") for index in range(max(count, len(by_id)))]


def _overlap(keys: dict[str, Any], tile: int, default_percent: float) -> int:
    return min(round(tile * float(keys.get("tiles_overlap", default_percent)) / 100), tile // 2)


def _class_maps(
    model: onnx.ModelProto,
    outputs: dict[str, np.ndarray],
    keys: dict[str, Any],
    tile: int,
    shared: dict[str, Any],
) -> Adapted:
    editor = GraphEditor(model)
    maps, classes = [], []
    threshold = float(keys.get("seg_thresh") or 0.5)
    named = keys.get("class_names")
    # An output without names of its own is a by-product of training, such as torchvision's "aux".
    heads = len(named) if isinstance(named, list) and named and isinstance(named[0], dict) else 1
    for index, (tensor, output) in enumerate(list(outputs.items())[:heads]):
        if output.ndim == 3:
            tensor = editor.append("Unsqueeze", tensor, editor.constant([1], np.int64))
            output = output[:, None]
        tensor, names = _targets(editor, tensor, output, _names(keys, index, output.shape[1]))
        maps.append(tensor)
        classes += names
        if output.shape[1] > 1:
            # Deepness also takes the likeliest class, so a lower threshold has no effect there.
            threshold = max(threshold, 0.5)
    tensor = editor.append("Concat", *maps, axis=1) if maps[1:] else maps[0]
    first = next(iter(outputs.values()))
    is_shared = _are_logits(first) or np.allclose(first.sum(axis=1), 1, atol=0.01)
    if classes[1:] and (maps[1:] or not is_shared):
        tensor = _only_likeliest(editor, tensor, len(classes))
    editor.set_outputs([tensor])
    size = min(first.shape[-1], tile)
    # A size that divides the tile is a coarser map; any other is its middle, as in Deepness.
    covered = tile if tile % size == 0 else size
    card = Card(
        network="deepness",
        layout="classes",
        classes=tuple(classes),
        tile=covered,
        overlap=_overlap(keys, covered, 6.25),
        threshold=min(threshold, 0.99),
        **shared,
    )
    return Adapted(model, card, context=(tile - covered) // 2)


def _are_logits(output: np.ndarray) -> bool:
    return output.dtype.kind == "f" and bool(output.min() < -0.01 or output.max() > 1.01)


def _targets(
    editor: GraphEditor, tensor: str, output: np.ndarray, names: list[str]
) -> tuple[str, list[str]]:
    """Return one output as a probability map for each class but the background, and their names."""
    count = output.shape[1]
    if count == 1 and (output.dtype.kind == "f" or len(names) == 1):
        return editor.append("Sigmoid", tensor) if _are_logits(output) else tensor, names[-1:]
    names = names[:count] if count > 1 else names
    is_background = [name.strip("_ ").lower() in _BACKGROUND_NAMES for name in names]
    background = is_background.index(True) if any(is_background) else 0
    kept = [index for index in range(len(names)) if index != background]
    if count == 1:
        numbers = editor.constant(np.reshape(kept, (1, -1, 1, 1)), np.int64)
        tensor = editor.append("Cast", tensor, to=onnx.TensorProto.INT64)
        tensor = editor.append("Equal", tensor, numbers)
    else:
        if _are_logits(output):
            tensor = editor.append("Softmax", tensor, axis=1)
        if background == 0:
            tensor = _without_first(editor, tensor, count)
        else:
            tensor = editor.append("Gather", tensor, editor.constant(kept, np.int64), axis=1)
    return editor.append("Cast", tensor, to=onnx.TensorProto.FLOAT), [names[at] for at in kept]


def _only_likeliest(editor: GraphEditor, tensor: str, count: int) -> str:
    """The engine adds up the classes, which is wrong for probabilities that are independent."""
    likeliest = editor.append("ArgMax", tensor, axis=1)
    numbers = editor.constant(np.arange(count).reshape(1, -1, 1, 1), np.int64)
    chosen = editor.append("Equal", likeliest, numbers)
    return editor.append("Mul", tensor, editor.append("Cast", chosen, to=onnx.TensorProto.FLOAT))


def _without_first(editor: GraphEditor, tensor: str, count: int) -> str:
    last = editor.producer(tensor)
    over_classes = last and last.op_type == "Softmax" and [a.i for a in last.attribute] == [1]
    if last and over_classes and count == 2:
        # The same numbers; ONNX Runtime transposes twice for a softmax over channels.
        target, background = (editor.channels(last.input[0], i, i + 1) for i in (1, 0))
        return editor.append("Sigmoid", editor.append("Sub", target, background))
    return editor.channels(tensor, 1, count)


def _instances(
    model: onnx.ModelProto,
    outputs: dict[str, np.ndarray],
    keys: dict[str, Any],
    tile: int,
    shared: dict[str, Any],
) -> Adapted:
    names = sorted(outputs, key=lambda name: outputs[name].ndim)
    _, rows, columns = outputs[names[0]].shape
    prototypes = outputs[names[1]].shape[1]
    listed = columns == 6 + prototypes
    if not listed and not 4 + prototypes < rows <= 4 + prototypes + 255:
        raise ModelError("its boxes are in an unknown layout. Export it again with Ultralytics.")
    GraphEditor(model).set_outputs(names)
    count = 1 if listed else rows - 4 - prototypes
    classes = _names(keys, 0, count)
    card = Card(
        network="ultralytics",
        layout="instances",
        classes=tuple(classes if listed else classes[:count]),
        tile=tile,
        overlap=_overlap(keys, tile, 20),
        min_score=keys.get("det_conf", 0.25),
        **shared,
    )
    return Adapted(model, card, lists_detections=listed)
