"""Requests of the jobs that work on a trained model."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .imagery import ImageryRequest
from .parameters import Kind, parameter, resolution_parameter
from .request import Request

_MODEL_HELP = "An .onnx file that Tussock trained, or the name of such a model."


@dataclass(frozen=True, kw_only=True)
class Export(Request):
    """Write a model as a plain fp32 file that Deepness and GeoDeep run.

    Keep the original: the new file cannot be trained further, and Tussock maps better with the
    original.
    """

    command = "export"
    title = "Export a model"
    group = "Models"
    function = "training.export_deepness:export"
    extra = "training"
    in_qgis = False

    model: str = parameter(Kind.MODEL, "Model", _MODEL_HELP, positional=True)
    deepness: bool = parameter(
        Kind.FLAG, "For Deepness", "Write Deepness's format, which GeoDeep reads too.", False
    )
    resolution: float | None = parameter(
        Kind.NUMBER,
        "Working resolution (m per pixel)",
        "The pixel size at which the other program should work. By default the model's own.",
        None,
        minimum=1e-6,
        advanced=True,
    )
    output: Path = parameter(Kind.FILE_OUT, "Exported model", "The file to write.", suffix=".onnx")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.deepness:
            raise InputError("Say which program the model is for: add --deepness.")


@dataclass(frozen=True, kw_only=True)
class Explain(ImageryRequest):
    """Draw what a model takes as evidence for each class and for the background.

    The picture shows one tile of the imagery with Grad-CAM heat maps. Heat on the plants means the
    model looks at them; heat on their shadows or the soil means it may fail on other imagery.
    """

    command = "explain"
    title = "Explain a model"
    group = "Models"
    function = "training.explain:explain"
    extra = "training"
    in_qgis = False

    raster: str = parameter(Kind.RASTER, "Orthomosaic", "The imagery.", positional=True)
    model: str = parameter(Kind.MODEL, "Model", _MODEL_HELP)
    at: tuple[float, ...] = parameter(
        Kind.NUMBER,
        "Place",
        "X and Y of the place to explain in the raster's CRS, or its column and row if the raster "
        "has no georeferencing. By default the fullest of up to 25 tiles across the raster.",
        (),
        many=True,
    )
    resolution: float | None = resolution_parameter()
    output: Path = parameter(Kind.FILE_OUT, "Picture", "The PNG file to write.", suffix=".png")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.at) not in (0, 2):
            raise InputError("The place to explain must be two numbers, X and Y.")
