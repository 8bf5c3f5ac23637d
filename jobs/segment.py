"""The main job's request."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from .imagery import ImageryRequest
from .parameters import Kind, device_parameter, parameter, resolution_parameter
from .request import OutputLayer


@dataclass(frozen=True, kw_only=True)
class Segment(ImageryRequest):
    """Find and measure the plants or other objects in an orthomosaic.

    Gives one polygon per object, with its class, score, area, perimeter and shape index in ground
    metres, and the outline of the ground that was examined.

    The bundled model, tree-crowns, finds the crowns of trees and large bushes. Any other target,
    such as low shrubs, cushion plants or mounds, needs a model trained on a few labels of your own.
    """

    command = "segment"
    title = "Segment objects"
    group = "Map"
    function = "engine.segment:segment"
    layers = (
        OutputLayer("objects", "OUTPUT", "Objects"),
        OutputLayer("surveyed", "SURVEYED", "Surveyed ground"),
        OutputLayer("review", "REVIEW", "Areas to review", advanced=True),
    )
    figures: ClassVar[dict[str, str]] = {
        "count": "Number of objects",
        "surveyed_m2": "Surveyed area (m²)",
    }

    rasters: tuple[str, ...] = parameter(
        Kind.RASTER,
        "Orthomosaic",
        "The imagery. Adjacent files are treated as one mosaic.",
        many=True,
        positional=True,
        qgis_name="INPUT",
    )
    model: str = parameter(
        Kind.MODEL,
        "Model",
        "An .onnx file, or the name of a model. The bundled 'tree-crowns' finds crowns of trees "
        "and large bushes; other targets need a model trained on a few labels of your own.",
    )
    extent: tuple[float, float, float, float] | None = parameter(
        Kind.EXTENT,
        "Only this extent",
        "Survey only this rectangle. Objects that cross its edge are kept whole.",
        None,
        parent="rasters",
    )
    mask: str | None = parameter(
        Kind.VECTOR,
        "Only inside these polygons",
        "Survey only the ground inside this layer. Objects that cross its edge are kept whole.",
        None,
        geometry="polygon",
    )
    output: Path = parameter(
        Kind.GEOPACKAGE_OUT, "Objects", "The GeoPackage to write.", suffix=".gpkg"
    )
    threshold: float | None = parameter(
        Kind.NUMBER,
        "Probability threshold",
        "Outlines are drawn at this probability; lower gives larger and more objects. By "
        "default the model's own.",
        None,
        minimum=0.01,
        maximum=0.99,
        advanced=True,
    )
    min_score: float | None = parameter(
        Kind.NUMBER,
        "Lowest score",
        "Objects with a lower score are left out. By default the model's own.",
        None,
        minimum=0,
        maximum=1,
        advanced=True,
    )
    min_area: float | None = parameter(
        Kind.NUMBER,
        "Smallest area (m²)",
        "Smaller objects are left out. By default only specks are.",
        None,
        minimum=0,
        advanced=True,
    )
    max_area: float | None = parameter(
        Kind.NUMBER,
        "Largest area (m²)",
        "Larger objects are left out.",
        None,
        minimum=0,
        advanced=True,
    )
    resolution: float | None = resolution_parameter()
    device: str = device_parameter(
        "'auto' takes an NVIDIA GPU if it works, else another GPU if WebGPU is set up and "
        "measures faster, else the CPU. 'cuda' and 'webgpu' fail if they cannot run.",
        "webgpu",
    )
    precision: str = parameter(
        Kind.CHOICE,
        "Precision",
        "'auto' uses faster arithmetic where it was shown to give this model's objects unchanged.",
        "auto",
        choices=("auto", "fp32"),
        advanced=True,
    )
    probability: Path | None = parameter(
        Kind.RASTER_OUT,
        "Probability raster",
        "Also write the probability, in percent, that a pixel belongs to an object.",
        None,
        suffix=".tif",
        advanced=True,
    )
    review_areas: int = parameter(
        Kind.INTEGER,
        "Number of areas to review",
        "Propose this many small squares where the model is least sure, in the layer 'review'. "
        "Correct the objects there and train again from the same model.",
        0,
        minimum=0,
        maximum=1000,
        advanced=True,
    )
    scheduler: str | None = parameter(
        Kind.TEXT,
        "Dask scheduler",
        "The address of your own Dask scheduler, such as tcp://127.0.0.1:8786. Its workers need "
        "Tussock, and must find the imagery under the same path.",
        None,
        advanced=True,
    )

    def written_layers(self) -> list[str]:
        return [name for name in super().written_layers() if name != "review" or self.review_areas]

    def located_rasters(self) -> list[str]:
        """Return the rasters as they can be found from any folder."""
        return [
            str(Path(name).absolute()) if Path(name).exists() else name for name in self.rasters
        ]

    def imagery_settings(self) -> dict[str, object]:
        names = ImageryRequest.parameters().keys() - {"overwrite"}
        return {name: getattr(self, name) for name in sorted(names)}
