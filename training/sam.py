"""Outlines from boxes or points, with SAM 2.1. Arrays in, polygons in pixels out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import contourpy
import cv2
import numpy as np
import shapely
import torch
import transformers
from numpy.typing import NDArray
from safetensors import SafetensorError

from ..errors import DeviceError, ModelError

REPOSITORY = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"  # pragma: allowlist secret
SIDE = 1024
"""The network sees every image scaled to this many pixels across."""

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_PROMPTS_AT_ONCE = 4
_SURELY_OUTSIDE = -32.0


class Candidate(NamedTuple):
    outline: shapely.Polygon
    """Valid and without holes; empty if the network saw nothing."""
    quality: float
    """The network's own estimate of the outline's IoU with the truth."""


@dataclass(frozen=True)
class Encoded:
    """An image that is ready for any number of prompts."""

    features: list[torch.Tensor]
    image: NDArray[np.uint8]

    @property
    def shape(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[2]


class Sam:
    """Coordinates are in pixels: x to the right and y down from the image's top left corner."""

    def __init__(self, folder: Path | None = None, device: str = "auto") -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise DeviceError("No NVIDIA GPU can be used here. Choose the device 'cpu' or 'auto'.")
        self._device = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
        self._bf16 = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self._device == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )
        self._model = _load(folder).to(self._device).eval()
        self._latest: Encoded | None = None

    def _reduced_precision(self) -> torch.autocast:
        return torch.autocast(self._device, torch.bfloat16, enabled=self._bf16)

    @torch.inference_mode()
    def encode(self, image: NDArray[np.uint8]) -> Encoded:
        """Do the slow part, once for an image of red, green and blue bands, rows and columns."""
        if self._latest and np.array_equal(self._latest.image, image):
            return self._latest
        _, height, width = image.shape
        scale = SIDE / max(height, width)
        rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
        method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        scaled = cv2.resize(image.transpose(1, 2, 0), (columns, rows), interpolation=method)
        square = np.zeros((SIDE, SIDE, 3), np.float32)
        square[:rows, :columns] = (scaled / np.float32(255) - _MEAN) / _DEVIATION
        batch = torch.from_numpy(square).permute(2, 0, 1)[None].to(self._device)
        with self._reduced_precision():
            self._latest = Encoded(self._model.get_image_embeddings(batch), image.copy())
        return self._latest

    def from_boxes(self, encoded: Encoded, boxes: np.ndarray) -> list[Candidate]:
        """Outline the object in each row of xmin, ymin, xmax, ymax, clipped to that box."""
        outlines = []
        for box, (logits, quality) in zip(boxes, self._decode(encoded, boxes), strict=True):
            parts = shapely.intersection(_traced(logits[0], encoded.shape), shapely.box(*box))
            outlines.append(Candidate(largest_part(parts), float(quality[0])))
        return outlines

    def from_points(self, encoded: Encoded, points: np.ndarray) -> list[list[Candidate]]:
        """Return three readings of each row of x, y: a click may mean a part or a whole."""
        readings = []
        for point, (logits, quality) in zip(points, self._decode(encoded, points), strict=True):
            outlines = (_part_at(_traced(one, encoded.shape), point) for one in logits)
            readings.append(list(map(Candidate, outlines, quality.tolist())))
        return readings

    @torch.inference_mode()
    def _decode(self, encoded: Encoded, prompts: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        # The network counts from the first pixel's centre.
        scaled = np.asarray(prompts, np.float32) * (SIDE / max(encoded.shape)) - 0.5
        positions = self._model.get_image_wide_positional_embeddings()
        decoded: list[tuple[np.ndarray, np.ndarray]] = []
        for start in range(0, len(scaled), _PROMPTS_AT_ONCE):
            batch = torch.from_numpy(scaled[None, start : start + _PROMPTS_AT_ONCE])
            batch = batch.to(self._device)
            clicks = batch.shape[-1] == 2
            # In full precision, because bf16 would move a prompt by several pixels.
            if clicks:
                inside = torch.ones_like(batch[..., :1], dtype=torch.long)
                sparse, dense = self._model.get_prompt_embeddings(batch[:, :, None], inside)
            else:
                sparse, dense = self._model.get_prompt_embeddings(input_boxes=batch)
            with self._reduced_precision():
                logits, quality, *_ = self._model.mask_decoder(
                    image_embeddings=encoded.features[-1],
                    image_positional_embeddings=positions,
                    sparse_prompt_embeddings=sparse,
                    dense_prompt_embeddings=dense,
                    multimask_output=clicks,
                    high_resolution_features=encoded.features[:-1],
                )
            arrays = (tensor[0].float().cpu().numpy() for tensor in (logits, quality))
            decoded += zip(*arrays, strict=True)
        return decoded


def _load(folder: Path | None) -> Any:
    if folder is not None and not (folder / "model.safetensors").is_file():
        raise ModelError(f"{folder} must hold config.json and model.safetensors of {REPOSITORY}.")
    # The checkpoint also holds a video tracker, and leaving that out is reported at length.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    architecture: Any = transformers.Sam2Model
    try:
        model, loaded = architecture.from_pretrained(
            folder or REPOSITORY, revision=REVISION, use_safetensors=True, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise ModelError(
            f"Could not load SAM 2.1 from {folder or 'huggingface.co'}. Check the connection, or "
            f"save config.json and model.safetensors of {REPOSITORY} in a folder and give that as "
            f"'SAM folder' (--sam). The cause: {error}"
        ) from error
    if loaded["missing_keys"]:
        raise ModelError(
            f"{folder} holds another model than SAM 2.1. Use the files of {REPOSITORY}."
        )
    return model


def _traced(logits: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the regions where the logits are positive, with their holes filled."""
    height, width = shape
    padded = np.pad(np.pad(logits, 1, "edge"), 1, constant_values=_SURELY_OUTSIDE)
    centres = (np.arange(len(padded)) - 1.5) * max(shape) / len(logits)
    tracer = contourpy.contour_generator(centres, centres, padded, fill_type="OuterOffset")
    rings = [points[: ends[1]] for points, ends in zip(*tracer.filled(0, np.inf), strict=True)]
    regions = np.array([shapely.Polygon(ring) for ring in rings if len(ring) > 3], object)
    return shapely.intersection(shapely.make_valid(regions), shapely.box(0, 0, width, height))


def largest_part(geometries: np.ndarray | shapely.Geometry) -> shapely.Polygon:
    """Return the largest polygon in the geometries, or an empty one."""
    parts = shapely.get_parts(shapely.get_parts(geometries))
    parts = parts[shapely.area(parts) > 0]
    return parts[shapely.area(parts).argmax()] if len(parts) else shapely.Polygon()


def _part_at(regions: np.ndarray, point: np.ndarray) -> shapely.Polygon:
    regions = regions[shapely.area(regions) > 0]
    distances = shapely.distance(regions, shapely.Point(point))
    return largest_part(regions[distances == distances.min(initial=np.inf)])
