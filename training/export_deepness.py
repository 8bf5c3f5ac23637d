"""The `export` job: a model in the form that Deepness and GeoDeep read."""

import json

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..engine.outputs import atomic_file
from ..jobs.feedback import Feedback, Result
from ..jobs.model_tools import Export
from ..models.card import Card
from ..models.load import find_model
from .export import checked_graph, load_network
from .networks.base import Network, Predictor


class _WithBackground(nn.Module):
    """Full-size probabilities, the background's first."""

    def __init__(self, network: Network, card: Card) -> None:
        super().__init__()
        self.predictor, self._card = Predictor(network), card

    def forward(self, images: Tensor) -> tuple[Tensor]:
        card = self._card
        objects = self.predictor(images)[0][:, : len(card.classes)]
        if objects.shape[-1] != card.tile:
            objects = F.interpolate(objects, (card.tile, card.tile), mode="bilinear")
        # Both programs take the likeliest class, so the odds are moved to put the threshold there.
        odds = card.threshold / (1 - card.threshold)
        shares = torch.cat([odds * (1 - objects.sum(1, keepdim=True)).clamp(min=0), objects], 1)
        return (shares / shares.sum(1, keepdim=True),)


def _settings(card: Card, resolution_m: float | None) -> dict[str, object]:
    settings: dict[str, object] = {
        # Deepness's code reads the first spelling, and its documentation gives the second.
        "tile_size": card.tile,
        "tiles_size": card.tile,
        "tiles_overlap": round(100 * card.overlap / card.tile),
        "tussock.licence": card.licence,
        "tussock.credit": card.credit,
    }
    if resolution_m:
        settings["resolution"] = round(100 * resolution_m, 6)
    if card.layout == "instances":
        return settings | {
            "model_type": "Detector",
            "class_names": dict(enumerate(card.classes)),
            "det_type": "YOLO_Ultralytics_segmentation",
            "det_conf": card.min_score or 0.25,
            "det_iou_thresh": 0.7,
        }
    return settings | {
        "model_type": "Segmentor",
        "class_names": dict(enumerate(["background", *card.classes])),
        "seg_thresh": 0.5 / len(card.classes),
        # A median filter, which would erase small plants.
        "seg_small_segment": 0,
    }


def export(request: Export, feedback: Feedback) -> Result:
    network, card = load_network(find_model(request.model))
    plain: nn.Module
    if card.layout == "instances":
        plain, outputs, readers = Predictor(network), ["output0", "output1"], "Deepness"
        feedback.warning("GeoDeep cannot read instance masks, so use this file in Deepness only.")
    else:
        plain, outputs, readers = _WithBackground(network, card), ["maps"], "Deepness and GeoDeep"
    if card.layout == "cores":
        feedback.warning("Only Tussock splits touching objects; other programs will join them.")
    resolution_m = request.resolution or card.resolution_m
    if resolution_m is None:
        feedback.warning(
            "The model was trained on images without a scale. In the other program, set the "
            f"resolution to {card.pixel_step:.3g} times the pixel size of those images."
        )

    tiles = torch.rand(2, 3, card.tile, card.tile, generator=torch.Generator().manual_seed(0))
    model = checked_graph(plain, plain, tiles, outputs)
    settings = _settings(card, resolution_m)
    onnx.helper.set_model_props(model, {key: json.dumps(one) for key, one in settings.items()})
    with atomic_file(request.output) as draft:
        draft.write_bytes(model.SerializeToString())
    return Result(f"Wrote {request.output} for {readers}.", {"output": str(request.output)})
