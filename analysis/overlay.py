"""Overlays of many small polygons that never build one large union. Any planar unit."""

import numpy as np
import shapely
from numpy.typing import NDArray

from .parallel import by_rows

Indices = NDArray[np.intp]

SLIVER = 1e-6
"""Less than this share of a polygon is the rounding of a reprojected edge, not an overlap."""
# Every overlay with a polygon takes time in proportion to its vertices.
_MOST_VERTICES = 256


def overlapping_pairs(
    polygons: np.ndarray, start: int = 0, owner: Indices | None = None
) -> tuple[Indices, Indices]:
    """Return the pairs that share area: a later index, rising from `start`, and an earlier one.

    Pieces of one `owner` are known not to overlap.
    """
    later, earlier = shapely.STRtree(polygons).query(polygons)
    once = (earlier < later) & (later >= start)
    if owner is not None:
        once &= owner[later] != owner[earlier]
    later, earlier = later[once], earlier[once]
    share = by_rows(_interiors_meet, polygons[later], polygons[earlier])
    return later[share], earlier[share]


def _interiors_meet(first: np.ndarray, second: np.ndarray) -> NDArray[np.bool_]:
    return shapely.relate_pattern(first, second, "T********")


def subtract(polygons: np.ndarray, later: Indices, earlier: Indices) -> np.ndarray:
    """Cut each `earlier` polygon out of its `later` one; `later` is sorted."""
    pieces = polygons.copy()
    turn = np.arange(len(later)) - np.searchsorted(later, later)
    order = np.argsort(turn, kind="stable")
    for pairs in np.split(order, np.flatnonzero(np.diff(turn[order])) + 1):
        rows = later[pairs]
        pieces[rows] = by_rows(shapely.difference, pieces[rows], polygons[earlier[pairs]])
    return pieces


def without_overlaps(polygons: np.ndarray) -> np.ndarray:
    """Give each piece of shared ground to the first polygon that covers it."""
    return subtract(polygons, *overlapping_pairs(polygons))


def areal(geometries: np.ndarray) -> np.ndarray:
    """Drop the stray lines and points that an intersection leaves where outlines touch."""
    polygons = geometries.copy()
    polygons[shapely.area(polygons) == 0] = shapely.Polygon()
    mixed = shapely.get_type_id(polygons) == shapely.GeometryType.GEOMETRYCOLLECTION
    for row in np.flatnonzero(mixed):
        parts = shapely.get_parts(shapely.get_parts(polygons[row]))
        polygons[row] = shapely.multipolygons(parts[shapely.area(parts) > 0])
    return polygons


def subdivide(polygons: np.ndarray) -> tuple[np.ndarray, Indices]:
    """Halve intricate polygons until all are simple. Return the parts and their owners."""
    parts, owner = polygons, np.arange(len(polygons))
    # Bounded, because vertices that pile up in one place never thin out.
    for _ in range(32):
        large = shapely.get_num_coordinates(parts) > _MOST_VERTICES
        if not large.any():
            break
        west, south, east, north = shapely.bounds(parts[large]).T
        wide = east - west > north - south
        x, y = (west + east) / 2, (south + north) / 2
        first = shapely.box(west, south, np.where(wide, x, east), np.where(wide, north, y))
        second = shapely.box(np.where(wide, x, west), np.where(wide, south, y), east, north)
        halves = areal(shapely.intersection(np.tile(parts[large], 2), np.r_[first, second]))
        cut, of = shapely.get_parts(halves, return_index=True)
        parts = np.r_[parts[~large], cut]
        owner = np.r_[owner[~large], np.tile(owner[large], 2)[of]]
    solid = shapely.area(parts) > 0
    return parts[solid], owner[solid]


def shared_areas(first: np.ndarray, second: np.ndarray) -> NDArray[np.float64]:
    """Return the area that the two polygons of each row share."""
    return by_rows(_shared_areas, first, second)


def _shared_areas(first: np.ndarray, second: np.ndarray) -> NDArray[np.float64]:
    one, other = shapely.bounds(first), shapely.bounds(second)
    sides = np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])
    areas = np.fmax(sides, 0).prod(axis=1)
    rest = (areas > 0) & ~(_is_box(first, one) & _is_box(second, other))
    areas[rest] = shapely.area(shapely.intersection(first[rest], second[rest]))
    return areas


def _is_box(polygons: np.ndarray, bounds: np.ndarray) -> NDArray[np.bool_]:
    return shapely.area(polygons) >= (bounds[:, 2:] - bounds[:, :2]).prod(axis=1) * (1 - 1e-12)


def clip(polygons: np.ndarray, region: shapely.Geometry) -> np.ndarray:
    """Return each polygon's part inside the region, which is empty for one outside."""
    shapely.prepare(region)
    clipped = polygons.copy()
    rows = np.flatnonzero(~shapely.contains_properly(region, polygons))
    clipped[rows] = shapely.Polygon()
    rows = rows[shapely.intersects(region, polygons[rows])]
    clipped[rows] = areal(shapely.intersection(polygons[rows], region))
    return clipped


def centred_in(polygons: np.ndarray, region: shapely.Geometry) -> NDArray[np.bool_]:
    shapely.prepare(region)
    return shapely.intersects(region, shapely.centroid(polygons))


class Zones:
    """Plots or tiles, in simple pieces."""

    def __init__(self, ground: np.ndarray) -> None:
        self._parts, self._plot = subdivide(ground)
        self._tree = shapely.STRtree(self._parts)
        shapely.prepare(self._parts)

    def reach(self, bounds: np.ndarray) -> Indices:
        return np.unique(self._tree.query(shapely.box(*bounds.T))[0])

    def locate(self, points: np.ndarray) -> tuple[Indices, Indices]:
        """Return pairs of a point and a plot that holds it."""
        # Nudged, so that a centroid on the line between two plots counts in just one.
        nudged = points + np.spacing(np.abs(points).max(initial=1)) * np.array([37, 23])
        point, part = self._tree.query(shapely.points(nudged))
        inside = shapely.intersects_xy(self._parts[part], *nudged[point].T)
        return point[inside], self._plot[part[inside]]

    def areas(self, polygons: np.ndarray) -> tuple[Indices, Indices, np.ndarray]:
        """Return triples of a polygon, a plot, and area in map units that they share."""
        polygon, part = self._tree.query(polygons)
        area = shapely.area(polygons)[polygon]
        cut = ~shapely.contains_properly(self._parts[part], polygons[polygon])
        area[cut] = shared_areas(polygons[polygon[cut]], self._parts[part[cut]])
        return polygon, self._plot[part], area
