"""The ground that was asked for, and the ground that was really examined."""

import numpy as np
import pyproj
import rasterio.features
import shapely
import shapely.geometry
from rasterio.transform import Affine

from ..errors import InputError
from ..jobs.segment import Segment
from .blocks import BlockResult
from .scale import WorkingImage
from .sweep import box
from .vectors import Layer, read_layer, valid_polygons


def requested_area(request: Segment, crs: pyproj.CRS | None) -> Layer | None:
    """Return the extent and the mask as one geometry, or None if there is neither."""
    parts = [shapely.box(*request.extent)] if request.extent else []
    if request.mask:
        polygons = valid_polygons(read_layer(request.mask).to_crs(crs).geometries)
        if shapely.is_empty(polygons).all():
            raise InputError(f"The mask {request.mask} has no polygons. Choose a polygon layer.")
        parts.append(shapely.union_all(polygons))
    return Layer(np.array([shapely.intersection_all(parts)]), {}, crs) if parts else None


def area_in_pixels(area: Layer, image: WorkingImage) -> shapely.Geometry:
    asked = valid_polygons(np.array([image.to_pixels(area.to_crs(image.crs).geometries[0])]))
    return valid_polygons(asked & shapely.box(0, 0, *image.imagery.shape[::-1]))[0]


class Footprint:
    """Gathers, block by block, where there was imagery."""

    def __init__(self) -> None:
        self._parts: list[shapely.Geometry] = []

    def add(self, result: BlockResult) -> None:
        if result.valid is None:
            self._parts.append(box(result.block))
        elif result.valid.any():
            corner = Affine.translation(result.block.left, result.block.top)
            shapes = rasterio.features.shapes(result.valid.view(np.uint8), result.valid, 4, corner)
            self._parts += [shapely.geometry.shape(shape) for shape, _ in shapes]

    def within(self, area: shapely.Geometry | None) -> shapely.Geometry:
        whole = shapely.simplify(
            shapely.union_all(valid_polygons(np.array(self._parts, object))), 0
        )
        return valid_polygons(np.array([whole if area is None else whole & area]))[0]
