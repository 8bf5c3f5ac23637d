"""The `measure` job."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from ..engine.geopackage import atomic_geopackage, has_content
from ..engine.ground import MEASURES
from ..engine.vectors import Layer, recorded_metadata, valid_polygons, write_layer
from ..errors import OutputError
from ..jobs.feedback import Feedback, Result
from ..jobs.measure import Measure
from .fields import Fields, beside
from .layers import layer_in, no_polygons, parse_crs, read_features
from .objects import BATCH
from .tables import plain, shown, write_csv


def _measured(layer: Layer, feedback: Feedback, names: tuple[str, ...] = MEASURES) -> Layer:
    polygons = valid_polygons(layer.geometries)
    solid = np.flatnonzero(~shapely.is_empty(polygons))
    measures: Fields = {name: np.full(len(layer), np.nan) for name in names}
    ground = layer.ground
    for start in range(0, len(solid), BATCH):
        feedback.progress(start / len(solid), "Measuring")
        rows = solid[start : start + BATCH]
        measured = ground.measures(polygons[rows])
        for name in names:
            measures[name][rows] = measured[name]
    # A measure that the layer already has keeps its place among the fields.
    fields = {
        name.casefold() if name.casefold() in names else name: values
        for name, values in layer.fields.items()
    }
    return replace(layer, geometries=polygons, fields=beside(fields | measures, {}, "old"))


def _refuse_other_ground(output: Path, layer: Layer) -> None:
    """The analyses would take another survey's ground for that of these objects."""
    if has_content(output) and layer_in(str(output), "surveyed"):
        theirs = recorded_metadata(str(output), "surveyed")
        if "rasters" in theirs and theirs != layer.metadata:
            raise OutputError(
                f"{output} holds the surveyed ground of another survey, and these polygons bring "
                "none to replace it. Choose another file."
            )


def measure(request: Measure, feedback: Feedback) -> Result:
    layer = read_features(request.polygons, "objects")
    layer = _measured(replace(layer, crs=layer.crs or parse_crs(request.layer_crs)), feedback)
    empty = int(shapely.is_empty(layer.geometries).sum())
    if empty and empty == len(layer):
        raise no_polygons(request.polygons)
    if empty:
        feedback.warning(f"Features without area, whose measures are empty: {empty:,}.")
    if not layer.ground.has_scale:
        feedback.warning(
            f"{request.polygons} has no CRS, so the measures in metres are empty. Give the 'CRS "
            "of objects that have none' to fill them."
        )
    surveyed = layer_in(request.polygons, "surveyed")
    with atomic_geopackage(request.output) as draft:
        if not surveyed:
            _refuse_other_ground(request.output, layer)
        write_layer(draft, "objects", layer)
        if surveyed:
            ground = read_features(surveyed)
            ground = replace(ground, crs=ground.crs or layer.crs)
            write_layer(draft, "surveyed", _measured(ground, feedback, ("area_m2",)))
        if request.table:
            write_csv(request.table, layer.fields)
    count = len(layer) - empty
    area = np.nansum(layer.fields["area_m2"]) if layer.ground.has_scale else None
    total = "" if area is None else f", with a summed area of {shown(area)} m²"
    return Result(f"Measured {count:,} polygons{total}.", plain({"count": count, "area_m2": area}))
