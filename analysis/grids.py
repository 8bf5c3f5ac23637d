"""Squares and hexagons whose size is given in ground metres."""

import math

import numpy as np
import shapely

from ..engine.ground import Ground
from ..errors import InputError
from .overlay import SLIVER, clip

MOST_CELLS = 1_000_000
_UNIT_CELLS = {
    "square": np.array([(0, 0), (1, 0), (1, 1), (0, 1)]),
    # In half widths and thirds of a row, so that neighbours share their corners exactly.
    "hexagon": np.array([(1, -1), (2, 0), (2, 2), (1, 3), (0, 2), (0, 0)]) / (2, 3),
}


def metres_per_unit(ground: Ground, region: shapely.Geometry) -> np.ndarray:
    """Return the length of a step in x and in y. It is rounded, so that grids can be repeated."""
    west, south, east, north = region.bounds
    a, _, c = ground.metric(np.array([(west + east) / 2]), np.array([(south + north) / 2]))
    measured = np.sqrt([a[0], c[0]])
    if ground.crs is not None and not ground.crs.is_geographic:
        nominal = ground.crs.axis_info[0].unit_conversion_factor
        if np.allclose(measured, nominal, rtol=0.002):
            return np.full(2, nominal)
    return np.array([float(f"{step:.4g}") for step in measured])


def grid(
    region: shapely.Geometry, ground: Ground, size: float, shape: str = "square"
) -> np.ndarray:
    """Return the cells that share area with the region, row by row from the north-west."""
    hexagons = shape == "hexagon"
    step = size / metres_per_unit(ground, region) * (1, math.sqrt(3) / 2 if hexagons else 1)
    bounds = shapely.bounds(shapely.get_parts(region))
    first, last = (
        np.floor(bounds[:, :2] / step) - hexagons,
        np.ceil(bounds[:, 2:] / step) + hexagons,
    )
    if region.area / step.prod() > MOST_CELLS or (last - first).prod(1).sum() > 4 * MOST_CELLS:
        raise InputError(
            f"Cells of {size:g} m would number over {MOST_CELLS:,}. Choose a larger size."
        )
    blocks = [
        np.mgrid[-high[1] + 1 : -low[1] + 1, low[0] : high[0]].reshape(2, -1).T
        for low, high in zip(first, last, strict=True)
    ]
    down, column = np.unique(np.concatenate(blocks), axis=0).T
    corner = np.c_[column + hexagons * (down % 2) / 2, -down]
    sixths = np.round((corner[:, None] + _UNIT_CELLS[shape]) * 6)
    cells = shapely.polygons(sixths / 6 * step)
    return cells[shapely.area(clip(cells, region)) > SLIVER * step.prod()]


def squares(points: np.ndarray, ground: Ground, size: float, anchor: str = "centre") -> np.ndarray:
    """Return a square at each x and y, which is its centre or a corner such as "south-west"."""
    a, _, c = ground.metric(*points.T)
    sides = size / np.sqrt(np.c_[a, c])
    offset = (
        (0.5, 0.5) if anchor == "centre" else (anchor.endswith("east"), anchor.startswith("north"))
    )
    low = points - sides * offset
    return shapely.box(*low.T, *(low + sides).T)
