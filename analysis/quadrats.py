"""Where the quadrats lie, from polygons, points or a table of coordinates."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely

from ..engine.vectors import GDAL_ERRORS, Layer, moved, valid_polygons
from ..errors import InputError
from ..jobs.feedback import Feedback
from ..jobs.parameters import split_layer
from ..jobs.quadrats import QuadratRequest
from .fields import key
from .grids import squares
from .layers import parse_crs, read_features
from .objects import Objects
from .overlay import clip
from .sheets import TEXT_SUFFIXES, Sheet, read_sheet

_X_WORDS = {"x", "easting", "east", "lon", "long", "lng", "longitude", "xcoord", "utmx", "utme"}
_Y_WORDS = {"y", "northing", "north", "lat", "latitude", "ycoord", "utmy", "utmn"}
# A record of the whole quadrat cannot be compared with a map of part of it.
_SURVEYED_SHARE = 0.98


@dataclass(frozen=True)
class Quadrats:
    """One polygon, in the objects' CRS, for each row of the sheet."""

    sheet: Sheet
    polygons: np.ndarray
    metadata: dict[str, Any]

    def select(self, rows: np.ndarray) -> "Quadrats":
        return Quadrats(self.sheet.select(rows), self.polygons[rows], self.metadata)


def words(name: str) -> list[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).replace("²", "2")
    return re.findall(r"[^\W_]+|%", spaced.casefold())


def _axis(names: Iterable[str], chosen: str | None, usual: set[str]) -> list[str]:
    if chosen:
        return [name for name in names if key(name) == key(chosen)]
    return [name for name in names if usual & set(words(name)) and len(words(name)) <= 3]


def _coordinates(request: QuadratRequest, feedback: Feedback) -> tuple[Sheet, np.ndarray]:
    wanted = (request.x_field, _X_WORDS), (request.y_field, _Y_WORDS)

    def is_header(cells: Iterable[str]) -> bool:
        x, y = (_axis(cells, *axis) for axis in wanted)
        return bool(x and y and x != y)

    sheet = read_sheet(request.quadrats, request.encoding, is_header)
    if sheet is None:
        raise InputError(
            f"{request.quadrats} has no columns '{request.x_field or 'x'}' and "
            f"'{request.y_field or 'y'}'. Name the coordinate columns as 'X field' and 'Y field'."
        )
    x, y = (_axis(sheet.columns, *axis) for axis in wanted)
    if len(x) > 1 or len(y) > 1:
        raise InputError(
            f"Any of {', '.join(x + y)} in {request.quadrats} could be the coordinates. Name the "
            "right two as 'X field' and 'Y field'."
        )
    unplaced = sheet.is_blank(x[0]) & sheet.is_blank(y[0])
    if unplaced.any():
        places = [sheet.places[row] for row in np.flatnonzero(unplaced)]
        feedback.warning(f"Rows without coordinates are left out: {_some(places)}.")
        sheet = sheet.select(np.flatnonzero(~unplaced))
    for name in x + y:
        for row in np.flatnonzero(sheet.is_blank(name))[:1]:
            raise sheet.error(row, name, "is half a position. Fill it in, or remove the row")
    return sheet, shapely.points(sheet.numbers(x[0]), sheet.numbers(y[0]))


def _some(places: list[str]) -> str:
    return ", ".join(places[:5]) + (f" and {len(places) - 5:,} more" if len(places) > 5 else "")


def _is_spatial(source: str) -> bool:
    path, name = split_layer(source)
    if Path(path).suffix.lower() in TEXT_SUFFIXES:
        return False
    try:
        return any(shape for one, shape in pyogrio.list_layers(path) if name in (None, one))
    except GDAL_ERRORS as error:
        raise InputError(f"Could not read {source}: {error}") from error


def _as_polygons(request: QuadratRequest, objects: Objects, shapes: np.ndarray) -> np.ndarray:
    polygons = valid_polygons(shapes)
    points = (shapely.get_dimensions(shapes) == 0) & ~shapely.is_empty(shapes)
    if points.any():
        if request.quadrat_size is None:
            raise InputError(
                f"{request.quadrats} gives only positions. Also give the 'Side of a quadrat'."
            )
        objects.require_scale("the side of a quadrat")
        places = shapely.get_coordinates(shapely.centroid(shapes[points]))
        polygons[points] = squares(places, objects.ground, request.quadrat_size, request.anchor)
    return polygons


def read_quadrats(
    request: QuadratRequest, objects: Objects, surveyed: shapely.Geometry, feedback: Feedback
) -> Quadrats:
    """Return the quadrats that lie wholly on surveyed ground."""
    source, crs = request.quadrats, parse_crs(request.quadrat_crs)
    if _is_spatial(source):
        layer = read_features(source, "quadrats", with_fids=True)
        places = [f"feature {fid}" for fid in layer.fields.pop("fid")]
        sheet = Sheet(source, layer.fields, places)
        layer = Layer(layer.geometries, {}, crs or layer.crs, layer.metadata)
    else:
        sheet, points = _coordinates(request, feedback)
        if crs is None and objects.crs is not None:
            raise InputError(
                f"{source} does not say which CRS its coordinates are in. Give the 'CRS of the "
                "quadrats', for example EPSG:4326 for a GPS's degrees."
            )
        layer = Layer(points, {}, crs)
    if not len(layer):
        raise InputError(f"{source} holds no quadrats.")
    polygons = _as_polygons(request, objects, moved(layer, objects.crs, source).geometries)
    seen = shapely.area(clip(polygons, surveyed)) > _SURVEYED_SHARE * shapely.area(polygons)
    if not seen.any():
        raise InputError(
            f"No quadrat of {source} is on surveyed ground. Check the 'CRS of the quadrats', and "
            "that x and y are not swapped."
        )
    if not seen.all():
        places = [sheet.places[row] for row in np.flatnonzero(~seen)]
        feedback.warning(f"Quadrats not wholly on surveyed ground are left out: {_some(places)}.")
    return Quadrats(sheet, polygons, layer.metadata).select(np.flatnonzero(seen))
