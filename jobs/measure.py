"""The request to measure polygons."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from .request import OutputLayer, Request
from .survey import geopackage_parameter, layer_crs_parameter, objects_parameter, table_parameter


@dataclass(frozen=True, kw_only=True)
class Measure(Request):
    """Measure any polygons, or refresh the measures of edited ones.

    Copies the layer with its area, perimeter, shape index and diameter in ground metres, whatever
    its CRS. Other fields are kept, and invalid outlines are repaired.
    """

    command = "measure"
    title = "Measure polygons"
    group = "Analyse"
    function = "analysis.measure:measure"
    layers = (OutputLayer("objects", "OUTPUT", "Measured polygons"),)
    figures: ClassVar[dict[str, str]] = {"count": "Number of polygons"}

    polygons: str = objects_parameter("Polygons", "Any polygon layer, in any CRS.")
    layer_crs: str | None = layer_crs_parameter()
    output: Path = geopackage_parameter("Measured polygons")
    table: Path | None = table_parameter()
