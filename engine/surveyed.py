"""The ground that was asked for."""

import numpy as np
import pyproj
import shapely

from ..errors import InputError
from ..jobs.segment import Segment
from .scale import WorkingImage
from .vectors import Layer, moved, read_layer, valid_polygons


def requested_area(request: Segment, crs: pyproj.CRS | None) -> Layer | None:
    """Return the extent and the mask as one geometry, or None if there is neither."""
    parts = [shapely.box(*request.extent)] if request.extent else []
    if request.mask:
        polygons = valid_polygons(moved(read_layer(request.mask), crs, request.mask).geometries)
        if shapely.is_empty(polygons).all():
            raise InputError(f"The mask {request.mask} has no polygons. Choose a polygon layer.")
        parts.append(shapely.union_all(polygons))
    return Layer(np.array([shapely.intersection_all(parts)]), {}, crs) if parts else None


def area_in_pixels(area: Layer, image: WorkingImage) -> shapely.Geometry:
    placed = moved(area, image.crs, "the extent or mask").geometries[0]
    asked = valid_polygons(np.array([image.to_pixels(placed)]))
    return valid_polygons(asked & shapely.box(0, 0, *image.imagery.shape[::-1]))[0]
