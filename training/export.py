"""A trained network as one ONNX file, and back again for fine-tuning."""

import copy
import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import torch.nn.functional as F
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from ..engine.outputs import atomic_file
from ..errors import ModelError
from ..models.card import CARD_KEY, Card
from ..models.load import read_card, with_card
from .networks import build_network
from .networks.base import Network, Predictor

INPUT = "image"
_OUTPUTS = {"classes": ["maps"], "cores": ["maps"], "instances": ["detections", "prototypes"]}
_OPSET = 17
_IR_VERSION = 8
_TOLERANCE = 2e-3


def export_model(
    network: Network, card: Card, path: Path, sample_tiles: np.ndarray | Tensor
) -> None:
    """Write the folded network, its card and the weights that fine-tuning needs.

    `sample_tiles` is [N, 3, tile, tile], from 0 to 1 or 8-bit; a few will do.
    """
    save_model(build_model(network, sample_tiles), card, path)


def build_model(network: Network, sample_tiles: np.ndarray | Tensor) -> onnx.ModelProto:
    """Return the checked model without a card. The network is left as it is."""
    tiles = torch.as_tensor(sample_tiles).cpu()
    tiles = (tiles / 255 if tiles.dtype == torch.uint8 else tiles.float()).contiguous()
    network = copy.deepcopy(network).cpu().float().eval()
    folded = network.folded(tiles.shape[-1])
    model = checked_graph(folded, Predictor(network), tiles, _OUTPUTS[network.layout])
    # Runtimes skip `training_info`, and tensors are plain data, so nothing is ever unpickled.
    stored = model.training_info.add().initialization
    stored.name = "unfolded weights"
    stored.initializer.extend(
        numpy_helper.from_array(_compact(tensor).numpy(), name)
        for name, tensor in network.state_dict().items()
    )
    return model


def save_model(model: onnx.ModelProto, card: Card, path: Path) -> None:
    with atomic_file(path) as draft:
        draft.write_bytes(with_card(model, card))


def load_network(path: Path) -> tuple[Network, Card]:
    """Return the network in a file that `export_model` wrote, unfolded and in eval mode."""
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except (OSError, DecodeError) as error:
        raise ModelError(
            f"Could not read the model {path}: {error}. Choose an .onnx file that Tussock trained."
        ) from error
    if not model.training_info or all(entry.key != CARD_KEY for entry in model.metadata_props):
        raise ModelError(
            f"{path} does not hold the weights that this needs. Choose a model that Tussock "
            "trained, not one from other software or one exported for Deepness."
        )
    card = read_card(model)
    network = build_network(card.network, len(card.classes), card.switches)
    try:
        network.load_state_dict(
            {
                tensor.name: torch.tensor(numpy_helper.to_array(tensor))
                for tensor in model.training_info[0].initialization.initializer
                if not onnx.external_data_helper.uses_external_data(tensor)
            }
        )
    except (RuntimeError, ValueError, TypeError) as error:
        raise ModelError(
            f"The weights in {path} do not fit the network {card.network}. The file is damaged "
            "or from another version of Tussock: copy it again, or train a new model."
        ) from error
    return network.eval(), card


def count_flops(network: Network, tile: int) -> int:
    """Return twice the multiply-adds in the convolutions and matrix products for one tile."""
    twin = copy.deepcopy(network).cpu().float().eval().requires_grad_(False)
    with FlopCounterMode(display=False) as counter:
        twin(torch.zeros(1, 3, tile, tile))
    return counter.get_total_flops()


def checked_graph(
    module: nn.Module, reference: nn.Module, tiles: Tensor, outputs: list[str]
) -> onnx.ModelProto:
    """Convert `module`, and refuse it unless ONNX Runtime gives what `reference` gives in torch."""
    file = io.BytesIO()
    # The tracer warns of every size that it fixes, and all but the batch's are meant to be.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            (tiles[:1],),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in [INPUT, *outputs]},
            opset_version=_OPSET,
            dynamo=False,
        )
        expected = reference.eval()(tiles)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    results = session.run(None, {INPUT: tiles.numpy()})

    model = onnx.load_model_from_string(file.getvalue())
    model.ir_version = _IR_VERSION
    for output, result, wanted in zip(model.graph.output, results, expected, strict=True):
        _check_agreement(torch.from_numpy(result), wanted)
        # The tracer leaves some sizes open, and other programs read them from here.
        for axis, size in zip(output.type.tensor_type.shape.dim[1:], result.shape[1:], strict=True):
            axis.dim_value = size
    return model


def _check_agreement(result: Tensor, wanted: Tensor) -> None:
    if not wanted.isfinite().all():
        raise ModelError(
            "The network gives values that are not numbers, so training has diverged. "
            "Train again with another seed or a lower learning rate."
        )
    if result.shape[2:] != wanted.shape[2:]:
        result = F.interpolate(result, wanted.shape[2:], mode="bilinear")
    difference = float(((result - wanted).abs() / wanted.abs().clamp(min=1)).max())
    if not difference <= _TOLERANCE:
        raise ModelError(
            f"The exported model differs from the trained network by {difference:.2g}, so it was "
            "not saved. Install the versions of torch and ONNX Runtime that Tussock asks for."
        )


def _compact(tensor: Tensor) -> Tensor:
    """Halve the size of a kernel, if fp16 keeps each of its filters to a thousandth."""
    if tensor.ndim < 2 or not tensor.is_floating_point():
        return tensor
    error = (tensor.half().float() - tensor).flatten(1).norm(dim=1)
    return tensor.half() if (error <= 1e-3 * tensor.flatten(1).norm(dim=1)).all() else tensor
