"""Areas and lengths in metres on the ellipsoid, whatever the CRS and its unit."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray

from ..errors import InputError

Floats = NDArray[np.float64]
MEASURES = ("area_m2", "perimeter_m", "shape_index", "diameter_m")


@lru_cache(maxsize=16)
def transformer(source: pyproj.CRS | str, target: pyproj.CRS | str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@dataclass(frozen=True)
class Ground:
    """Converts map units to ground metres."""

    crs: pyproj.CRS | None
    metres_per_unit: float | None = None
    """The scale of coordinates that have no CRS. Without it, measures in metres are NaN."""

    @property
    def has_scale(self) -> bool:
        return self.crs is not None or self.metres_per_unit is not None

    @cached_property
    def _to_degrees(self) -> pyproj.Transformer | None:
        if self.crs is None or self.crs.geodetic_crs is None:
            return None
        degrees = pyproj.crs.GeographicCRS(datum=self.crs.geodetic_crs.datum)
        return pyproj.Transformer.from_crs(self.crs.to_2d(), degrees, always_xy=True)

    def metric(self, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """Return a, b, c such that a short step at (x, y) is √(a·dx² + 2b·dx·dy + c·dy²) metres."""
        unit = self.crs.axis_info[0].unit_conversion_factor if self.crs else self.metres_per_unit
        ellipsoid = self.crs.get_geod() if self.crs else None
        if self.crs is None or ellipsoid is None or self._to_degrees is None:
            square = np.full(len(x), (unit or np.nan) ** 2)
            return square, np.zeros(len(x)), square
        step = (1e-6 if self.crs.is_geographic else 5.0) / (unit or 1)
        here, east, north = (
            self._to_degrees.transform(x + dx, y + dy) for dx, dy in [(0, 0), (step, 0), (0, step)]
        )
        a, c, across = (
            (ellipsoid.inv(*start, *end)[2] / step) ** 2
            for start, end in [(here, east), (here, north), (east, north)]
        )
        if np.any(~np.isfinite(a + c) & np.isfinite(x)):
            raise InputError(
                f"The coordinates do not fit their CRS, {self.crs.name}. Assign the right CRS."
            )
        return a, (a + c - across) / 2, c

    def _metric_at(self, geometries: np.ndarray) -> tuple[Floats, Floats, Floats]:
        west, south, east, north = shapely.bounds(geometries).T
        return self.metric((west + east) / 2, (south + north) / 2)

    def area(self, geometries: np.ndarray) -> Floats:
        """Return each geometry's area in square metres; 0 for an empty one."""
        a, b, c = self._metric_at(geometries)
        planar = shapely.area(geometries)
        return np.where((planar == 0) & self.has_scale, 0, planar * np.sqrt(a * c - b * b))

    def measures(self, polygons: np.ndarray) -> dict[str, Floats]:
        """Return the fields in `MEASURES` for polygons or multipolygons."""
        # The shape index needs no scale, so an image without one still gets it.
        a, b, c = (self if self.has_scale else Ground(None, 1))._metric_at(polygons)
        area = shapely.area(polygons) * np.sqrt(a * c - b * b)
        parts, owner = polygons, np.arange(len(polygons))
        if np.any(shapely.get_type_id(polygons) != shapely.GeometryType.POLYGON):
            parts, owner = shapely.get_parts(polygons, return_index=True)
        points, ring = shapely.get_coordinates(shapely.get_exterior_ring(parts), return_index=True)
        dx, dy = np.diff(points, axis=0).T
        of = owner[ring[1:]]
        steps = np.sqrt(a[of] * dx * dx + 2 * b[of] * dx * dy + c[of] * dy * dy)
        perimeter = np.bincount(of, steps * (ring[1:] == ring[:-1]), len(polygons))
        with np.errstate(invalid="ignore", divide="ignore"):
            shape_index = perimeter / (2 * np.sqrt(np.pi * area))
        known = 1 if self.has_scale else np.nan
        values = area * known, perimeter * known, shape_index, 2 * np.sqrt(area / np.pi) * known
        return dict(zip(MEASURES, values, strict=True))
