"""The few squares where checking by eye teaches a model most."""

import numpy as np
import shapely

from .blocks import DOUBT_CELL
from .vectors import valid_polygons

_CELLS_PER_SIDE = 2


def doubtful_squares(
    doubts: list[np.ndarray], count: int, surveyed: shapely.Geometry
) -> tuple[np.ndarray, np.ndarray]:
    """Return squares that do not overlap, in working pixels, and each one's share of doubt."""
    rows = np.concatenate([np.empty((0, 3), np.int64), *doubts])
    shifts = np.argwhere(np.ones((_CELLS_PER_SIDE, _CELLS_PER_SIDE)))
    corners = (rows[:, None, :2] - shifts).reshape(-1, 2)
    corners, square = np.unique(corners, axis=0, return_inverse=True)
    doubt = np.bincount(square.ravel(), np.repeat(rows[:, 2], len(shifts)), len(corners))
    side = _CELLS_PER_SIDE * DOUBT_CELL
    top, left = corners.T * DOUBT_CELL
    shapely.prepare(surveyed)
    doubt[~shapely.contains_xy(surveyed, left + side / 2, top + side / 2)] = 0
    chosen: list[int] = []
    for at in np.argsort(-doubt, kind="stable").tolist():
        if len(chosen) == count or not doubt[at]:
            break
        if np.all(np.abs(corners[chosen] - corners[at]).max(axis=1) >= _CELLS_PER_SIDE):
            chosen.append(at)
    squares = shapely.box(left, top, left + side, top + side)[chosen]
    return valid_polygons(squares & surveyed), doubt[chosen] / side**2
