"""The request to check a model in reduced precision."""

from dataclasses import dataclass
from pathlib import Path

from .imagery import ImageryRequest
from .parameters import Kind, parameter


@dataclass(frozen=True, kw_only=True)
class Accelerate(ImageryRequest):
    """Let a model run about twice as fast, if its results stay the same.

    Runs the model in fp32 and in each reduced precision that this computer has, on
    imagery that holds at least 300 objects; no labels are
    needed. A precision is kept if count and total area stay within 0.5% and the mask IoU is at
    least 0.98. Training does this by itself when it has 300 labels.
    """

    command = "accelerate"
    title = "Speed up a model"
    group = "Train"
    function = "analysis.accelerate:accelerate"

    model: str = parameter(Kind.MODEL, "Model", "A model that Tussock trained.", positional=True)
    images: tuple[str, ...] = parameter(
        Kind.RASTER, "Orthomosaic", "Imagery like that which the model will map.", many=True
    )
    output: Path = parameter(
        Kind.FILE_OUT, "Faster model", "The .onnx file to write.", suffix=".onnx"
    )
