"""Small operations on arrays of shapely geometries."""

from typing import Any

import numpy as np
import shapely
from rasterio.transform import Affine


def moved(geometries: Any, transform: Affine) -> Any:
    return shapely.transform(geometries, lambda x, y: transform @ (x, y), interleaved=False)


def diameters(polygons: np.ndarray) -> np.ndarray:
    """Return the diameters of the discs of equal area."""
    return 2 * np.sqrt(shapely.area(polygons) / np.pi)


def centres(geometries: np.ndarray) -> np.ndarray:
    return shapely.get_coordinates(shapely.centroid(geometries))


def merged_boxes(geometries: np.ndarray, margin: float) -> np.ndarray:
    """Return separate rectangles that cover the geometries and a margin around them."""
    bounds = shapely.bounds(geometries[shapely.area(geometries) > 0])
    boxes = shapely.box(*(bounds + np.array([-1, -1, 1, 1]) * margin).T)
    while True:
        merged = shapely.envelope(shapely.get_parts(shapely.union_all(boxes)))
        if len(merged) == len(boxes):
            return merged[np.lexsort(shapely.bounds(merged).T)]
        boxes = merged


def is_rectangle(polygons: np.ndarray) -> np.ndarray:
    """Four corners that fill their envelope, which may be turned, as it is after reprojection."""
    found = shapely.get_num_coordinates(polygons) == 5
    four = polygons[found]
    origins = shapely.bounds(four)[:, :2].repeat(5, axis=0)
    four = shapely.transform(four, lambda points: points - origins)
    found[found] = shapely.area(four) > 0.98 * shapely.area(shapely.oriented_envelope(four))
    return found
