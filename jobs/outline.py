"""The request for outlines from clicks or boxes."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from .imagery import ImageryRequest
from .parameters import Kind, device_parameter, parameter
from .request import OutputLayer


@dataclass(frozen=True, kw_only=True)
class Outline(ImageryRequest):
    """Turn one point or box per object into its outline, to train on.

    Put one point near the middle of each object, or a box around it. SAM 2.1 draws the outlines on
    this computer; its weights (156 MB) are downloaded on first use.

    The outlines keep the prompts' fields and do not overlap. They are model-labelled: look through
    them, lowest 'quality' first, and edit any that are wrong before you train.
    """

    command = "outline"
    title = "Outline objects"
    group = "Train"
    function = "training.outline.job:outline"
    extra = "training"
    layers = (OutputLayer("outlines", "OUTPUT", "Outlines"),)
    figures: ClassVar[dict[str, str]] = {"count": "Number of new outlines"}

    rasters: tuple[str, ...] = parameter(
        Kind.RASTER,
        "Orthomosaic",
        "The imagery that the prompts were drawn on.",
        many=True,
        positional=True,
        qgis_name="INPUT",
    )
    prompts: str = parameter(
        Kind.VECTOR,
        "Points or boxes",
        "A layer with one point or box per object; any other shape stands for its bounding box. "
        "Or boxes or points in COCO, LabelMe or YOLO files.",
        or_file="COCO, LabelMe or YOLO file",
    )
    drawn: str | None = parameter(
        Kind.VECTOR,
        "Outlines drawn already",
        "These are copied into the result, so that one layer holds every object. By default the "
        "layer 'labels' of the prompts' GeoPackage, if it has one.",
        None,
        geometry="polygon",
    )
    size: float | None = parameter(
        Kind.NUMBER,
        "Typical diameter (m)",
        "Tells a point's object from its parts and from the clump around it; in pixels for an "
        "image without a scale. By default it is estimated for each class.",
        None,
        minimum=1e-6,
    )
    output: Path = parameter(
        Kind.GEOPACKAGE_OUT, "Outlines", "The GeoPackage to write.", suffix=".gpkg"
    )
    sam: Path | None = parameter(
        Kind.FOLDER,
        "SAM folder",
        "A folder with config.json and model.safetensors of SAM 2.1, to use without a download.",
        None,
        advanced=True,
    )
    device: str = device_parameter(
        "'auto' takes an NVIDIA GPU if PyTorch can use one, and the CPU otherwise."
    )
