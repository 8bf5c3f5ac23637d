"""Where a raster lies, and at what scale."""

import math
from typing import NamedTuple

import pyproj
import rasterio.transform
from rasterio.io import DatasetReader
from rasterio.transform import Affine

from ...errors import InputError
from ...jobs.feedback import Feedback
from ...jobs.imagery import ImageryRequest
from ..ground import Ground

PIXEL_GRID = Affine.scale(1, -1)
"""Where QGIS draws an image that has no georeferencing."""


class Placement(NamedTuple):
    transform: Affine
    ground: Ground
    is_photo: bool = False


def map_placement(
    dataset: DatasetReader, name: str, request: ImageryRequest, feedback: Feedback
) -> Placement | None:
    """Return the raster's georeferencing, or None if it has none."""
    transform, definition = dataset.transform, dataset.crs
    if transform.is_identity and dataset.gcps[0]:
        transform, definition = _from_control_points(dataset, name), dataset.gcps[1]
    # A CRS alone gives no scale: the pixels would pass for one metre, or one degree.
    if transform.is_identity or transform == PIXEL_GRID:
        return None
    if transform.is_degenerate or not all(map(math.isfinite, transform)):
        raise InputError(f"The georeferencing of {name} gives its pixels no size. Export it again.")
    pixel = math.sqrt(abs(transform.determinant))
    crs = _parsed(request.crs or (definition.to_wkt() if definition else None))
    if crs is None:
        return Placement(transform, Ground(None, request.gsd and request.gsd / pixel))
    _check_units(name, crs, transform @ (dataset.width / 2, dataset.height / 2), pixel)
    if request.gsd or request.height:
        feedback.warning("Georeferenced rasters keep their own scale, despite --gsd or --height.")
    return Placement(transform, Ground(crs))


def _parsed(definition: str | None) -> pyproj.CRS | None:
    try:
        crs = pyproj.CRS(definition) if definition else None
    except pyproj.exceptions.CRSError as error:
        raise InputError(
            f"{definition!r} is not a known CRS. Give --crs a code such as EPSG:32633."
        ) from error
    return None if crs is None or crs.axis_info[0].unit_name.lower() == "unknown" else crs


def _from_control_points(dataset: DatasetReader, name: str) -> Affine:
    points = dataset.gcps[0]
    fitted = rasterio.transform.from_gcps(points)
    if (
        len(points) < 3
        or fitted.is_degenerate
        or any(math.dist(~fitted @ (p.x, p.y), (p.col, p.row)) > 2 for p in points)
    ):
        raise InputError(
            f"{name} is placed by control points that bend it, so its scale varies. Rectify it "
            "first, in QGIS with Raster > Projections > Warp."
        )
    return fitted


def _check_units(name: str, crs: pyproj.CRS, centre: tuple[float, float], pixel: float) -> None:
    could_be_degrees = abs(centre[0]) <= 360 and abs(centre[1]) <= 90
    if crs.is_geographic and (not could_be_degrees or pixel > 0.002):
        found, expected = "metres or feet", "degrees"
    elif not crs.is_geographic and could_be_degrees and pixel < 2e-5:
        found, expected = "degrees (EPSG:4326)", crs.axis_info[0].unit_name
    else:
        return
    raise InputError(
        f"The coordinates of {name} (x {centre[0]:.8g}, y {centre[1]:.8g}, pixel size {pixel:.3g}) "
        f"look like {found}, but the unit of its CRS, {crs.name}, is {expected}. Give the right "
        "CRS with --crs, or set it on the layer in QGIS."
    )
